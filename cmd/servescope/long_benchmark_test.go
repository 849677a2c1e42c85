package main

import (
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/collector/demo"
)

var (
	longHours  = flag.Int("long.hours", 6, "how many simulated hours BenchmarkHours runs")
	longPeriod = flag.Duration("long.period", time.Hour, "the part of those hours that each figure covers, such as 24h")
	longFull   = flag.Bool("long.full", false, "BenchmarkHours polls at the default interval throughout")
	longGone   = flag.Int("long.gone", 50_000, "how many pods BenchmarkChurn replaces")
)

const (
	defaultPoll = 3 * time.Second
	// maxChurnCost is the budget for each figure with churn, over that without.
	maxChurnCost = 1.5
	maxLateCost  = 1.25
)

func simulate(t testing.TB, clock *simulatedClock, instances, engines int) *demo.Fleet {
	simulated := must(demo.Start(demo.Config{Instances: instances, Uniform: true, Engines: &demo.Engines{Scraped: engines}, Now: clock.now}))(t)
	t.Cleanup(func() { simulated.Close() })
	return simulated
}

func simulateTargets(t testing.TB, clock *simulatedClock, engines int) *churningTargets {
	targets := &churningTargets{t: t, path: filepath.Join(t.TempDir(), "targets.json")}
	for _, e := range simulate(t, clock, engines, engines).Engines {
		targets.addresses = append(targets.addresses, e.URL)
	}
	targets.replaceUpTo(0)
	return targets
}

// BenchmarkHours runs large fleets through many compactions. It polls every slowPoll, but at the default interval
// at the end of each period: for long enough to fill the head's chunks, and then through a compaction.
func BenchmarkHours(b *testing.B) {
	const afterCompaction = 45 * time.Second
	fast := 9 * time.Minute
	if *longFull {
		fast = *longPeriod
	}
	for _, size := range []struct {
		instances, engines int
		budgetMiB          float64
	}{{1000, 0, 300}, {0, 1000, 600}, {10_000, 0, 1536}} {
		b.Run(fmt.Sprintf("%d-instances-%d-engines", size.instances, size.engines), func(b *testing.B) {
			clock, args := newSimulatedClock(), []string{"--data-dir", b.TempDir()}
			if size.engines > 0 {
				args = append(args, "--targets", simulateTargets(b, clock, size.engines).path)
			} else {
				args = append(args, "--proxy", simulate(b, clock, size.instances, 0).Proxies[0])
			}
			c := startStepped(b, clock, args...)
			c.run(afterCompaction, defaultPoll) // the clock starts on the hour, so periods now end that long after one
			var peaks, seconds []float64
			for period := range int(time.Duration(*longHours) * time.Hour / *longPeriod) {
				before := c.cpuSeconds()
				c.run(*longPeriod-fast, slowPoll)
				c.run(fast, defaultPoll)
				c.body("/?range=7d")
				peaks, seconds = append(peaks, c.takePeakMiB()), append(seconds, c.cpuSeconds()-before)
				b.Logf("up to %s: %.0f MiB at the peak, %.1f CPU seconds", time.Duration(period+1)**longPeriod, peaks[period], seconds[period])
			}
			c.stop()
			report(b, "peak-RSS-MiB", slices.Max(peaks), size.budgetMiB)
			if half := len(peaks) / 2; half > 0 {
				report(b, "late/early-RSS", slices.Max(peaks[half:])/slices.Max(peaks[:half]), maxLateCost)
				report(b, "late/early-CPU", slices.Min(seconds[half:])/slices.Min(seconds[:half]), maxLateCost)
			}
		})
	}
}

// A churningFleet starts a simulated fleet, and returns the flag that watches it and a function that replaces
// its oldest Instances until so many have gone.
type churningFleet func(t testing.TB, clock *simulatedClock, live int) (flag string, replaceUpTo func(gone int))

func churningEngines(t testing.TB, clock *simulatedClock, live int) (string, func(int)) {
	targets := simulateTargets(t, clock, live)
	return "--targets=" + targets.path, targets.replaceUpTo
}

func churningProxy(t testing.TB, clock *simulatedClock, live int) (string, func(int)) {
	proxy := fake.NewProxyOn(t, clock.now)
	return "--proxy=" + proxy.Address, func(gone int) {
		instances := fake.Fleet(live)
		for n := gone; n < gone+live; n++ {
			instances[n%live].ID, instances[n%live].Host = podName(n), podName(n)+".invalid"
		}
		proxy.Set(instances...)
	}
}

// BenchmarkChurn compares 200 Instances of which 30 are replaced each minute with 200 that stay. It measures
// a further quarter of an hour at the default poll, and then restarts.
func BenchmarkChurn(b *testing.B) {
	b.Run("engines", func(b *testing.B) { compareChurn(b, churningEngines) })
	b.Run("proxy", func(b *testing.B) { compareChurn(b, churningProxy) })
}

func compareChurn(b *testing.B, startFleet churningFleet) {
	const live, perMinute, measured = 200, 30, 15 * time.Minute
	units := []string{"peak-RSS-MiB", "CPU-s", "restart-CPU-s"}
	var steady []float64
	for _, churn := range []int{0, perMinute} {
		b.Run(fmt.Sprint(churn, "-a-minute"), func(b *testing.B) {
			clock, dir := newSimulatedClock(), b.TempDir()
			source, replaceUpTo := startFleet(b, clock, live)
			began := clock.now()
			replaceUpTo(0)
			c := startStepped(b, clock, "--data-dir", dir, source)
			c.beforePoll = func() { replaceUpTo(int(clock.now().Sub(began).Minutes() * float64(churn))) }
			c.run(time.Duration(*longGone/perMinute)*time.Minute+slowPoll, slowPoll)
			before := c.cpuSeconds()
			c.run(measured, defaultPoll)
			c.body("/?range=7d")
			figures := []float64{c.takePeakMiB(), c.cpuSeconds() - before}
			c.body("/instances/" + podName(0))
			c.stop()
			figures = append(figures, medianOf(3, func() float64 {
				c = startStepped(b, clock, "--data-dir", dir, source)
				defer c.stop()
				return c.cpuSeconds()
			}))

			report(b, "folder-MiB", float64(folderBytes(dir))/(1<<20), 0)
			for i, unit := range units {
				if report(b, unit, figures[i], 0); churn > 0 && steady != nil {
					report(b, unit+"/steady", figures[i]/steady[i], maxChurnCost)
				}
			}
			b.Logf("%s: %.2f", units, figures)
			steady = figures
		})
	}
}
