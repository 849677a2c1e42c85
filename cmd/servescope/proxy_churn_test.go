package main

import (
	"fmt"
	"testing"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
)

// BenchmarkProxyChurn compares a Proxy's 200 Instances of which 30 a minute are replaced under new ids with 200 that
// stay. It measures a further five minutes at the default poll, and then restarts. -long.gone sets its length.
func BenchmarkProxyChurn(b *testing.B) {
	const live, perMinute, measured = 200, 30, 5 * time.Minute
	units := []string{"peak-RSS-MiB", "CPU-s", "restart-CPU-s"}
	var steady []float64
	for _, churn := range []int{0, perMinute} {
		b.Run(fmt.Sprint(churn, "-a-minute"), func(b *testing.B) {
			clock, dir := newSimulatedClock(), b.TempDir()
			proxy, began := fake.NewProxyOn(b, clock.now), clock.now()
			replace := func() {
				gone, instances := int(clock.now().Sub(began).Minutes()*float64(churn)), fake.Fleet(live)
				for n := gone; n < gone+live; n++ {
					instances[n%live].ID, instances[n%live].Host = podName(n), podName(n)+".invalid"
				}
				proxy.Set(instances...)
			}
			replace()
			args := []string{"--data-dir", dir, "--proxy", proxy.Address}
			c := startStepped(b, clock, args...)
			c.beforePoll = replace
			c.run(time.Duration(*longGone/perMinute)*time.Minute+slowPoll, slowPoll)
			before := c.cpuSeconds()
			c.run(measured, defaultPoll)
			figures := []float64{c.takePeakMiB(), c.cpuSeconds() - before}
			c.body("/instances/" + podName(0))
			c.stop()
			figures = append(figures, medianOf(3, func() float64 {
				c = startStepped(b, clock, args...)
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
