package main

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"servescope/views/browsertest"
)

// The budgets that docs/performance.md states.
const (
	maxPollBytes    = 25_000
	maxPageElements = 4_000
	maxPageSlowdown = 2
	maxProxyBusyPct = 3
	maxSoakGrowth   = 1.1
)

// report records a figure, and fails the benchmark if it is over its budget. A budget of 0 is none.
func report(b *testing.B, unit string, value, budget float64) {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(value, unit)
	if budget > 0 && value > budget {
		b.Errorf("%.4g %s is over the budget of %g", value, unit, budget)
	}
}

// browserMs is the time from the start of navigation to the first frame with every card on it.
func browserMs(browser *browsertest.Browser, url string) (ms float64) {
	browser.Open(url)
	browser.Eval(`new Promise((done) => new PerformanceObserver((paints) => done(Math.max(
		paints.getEntries().at(-1).startTime, performance.getEntriesByType("navigation")[0].domContentLoadedEventEnd,
	))).observe({type: "largest-contentful-paint", buffered: true}))`, &ms)
	return ms
}

func BenchmarkScale(b *testing.B) {
	binary := buildProgram(b)
	var serverAt100, browserAt100 float64
	for _, size := range []struct {
		instances, proxies int
		budgetMiB          float64
	}{{10, 1, 80}, {100, 1, 0}, {1000, 1, 250}, {10_000, 1, 1536}, {10_000, 10, 1536}} {
		b.Run(fmt.Sprintf("%d-instances-%d-proxies", size.instances, size.proxies), func(b *testing.B) {
			w := watchFleet(b, binary, size.instances, size.proxies)
			w.measureUpkeep(b)
			for _, view := range []string{"cards", "table"} {
				report(b, "B/poll-"+view, float64(w.poll(w.polledPaths("view="+view))), maxPollBytes)
				report(b, "elements-"+view, float64(len(w.Page("/?view="+view).All("*"))), maxPageElements)
			}
			report(b, "search-ms", w.renderMs("/fragments/instances?q=8x+1"), 0)
			report(b, "sort-ms", w.renderMs("/fragments/instances?sort=gpu"), 0)

			browser := browsertest.New(b)
			serverMs := w.renderMs("/?q=8x")
			shownMs := medianOf(9, func() float64 { return browserMs(browser, w.URL+w.unseen("/?view=cards")) })
			report(b, "page-ms", serverMs, 0)
			report(b, "browser-ms", shownMs, 0)
			if size.instances == 100 {
				serverAt100, browserAt100 = serverMs, shownMs
			} else if size.instances > 100 && serverAt100 > 0 {
				report(b, "page/at-100", serverMs/serverAt100, maxPageSlowdown)
				report(b, "browser/at-100", shownMs/browserAt100, maxPageSlowdown)
			}
			_, peak := w.residentMiB()
			report(b, "peak-RSS-MiB", peak, size.budgetMiB)
		})
	}
}

// measureUpkeep watches for a minute at least, and from one read of the heavy list to a later one.
func (w *watchedFleet) measureUpkeep(b *testing.B) {
	first := w.meters[0]
	started, cpu, busy := time.Now(), w.cpuSeconds(), first.busy.Load()
	w.view(time.Minute)
	for lists := first.lists.Load(); first.lists.Load() == lists; {
		w.view(time.Second)
	}
	took := time.Since(started)
	report(b, "%core", 100*(w.cpuSeconds()-cpu)/took.Seconds(), 0)
	report(b, "%proxy", 100*float64(first.busy.Load()-busy)/float64(took), maxProxyBusyPct)
}

// BenchmarkViewers counts what the Proxy is asked while one browser polls, and then 500.
func BenchmarkViewers(b *testing.B) {
	const rounds, interval = 10, 3 * time.Second
	w := watchFleet(b, buildProgram(b), 100, 1)
	paths := w.polledPaths("view=cards")
	asked := &w.meters[0].requests
	upstreamRequests := func(viewers int) float64 {
		var viewing sync.WaitGroup
		for viewer := range viewers {
			viewing.Go(func() {
				time.Sleep(interval * time.Duration(viewer) / time.Duration(viewers))
				for range rounds + 2 {
					next := time.After(interval)
					w.poll(paths)
					<-next
				}
			})
		}
		defer viewing.Wait()
		// The count begins and ends halfway between two of the console's own polls.
		for idle := asked.Load(); asked.Load() == idle; {
			time.Sleep(interval / 100)
		}
		time.Sleep(interval / 2)
		before := asked.Load()
		time.Sleep(rounds * interval)
		return float64(asked.Load() - before)
	}
	one := upstreamRequests(1)
	started, cpu := time.Now(), w.cpuSeconds()
	report(b, "upstream/one-viewer", upstreamRequests(500)/one, 1)
	report(b, "%core", 100*(w.cpuSeconds()-cpu)/time.Since(started).Seconds(), 0)
}

// BenchmarkSoak compares resident memory in the last and the second quarter of a run of 8 minutes.
// For a longer one, give -benchtime 15x, say.
func BenchmarkSoak(b *testing.B) {
	w := watchFleet(b, buildProgram(b), 1000, 1, "--poll", minPoll.String())
	var resident []float64
	for b.Loop() {
		for range 8 * 12 {
			w.view(5 * time.Second)
			now, _ := w.residentMiB()
			resident = append(resident, now)
		}
	}
	quarter := len(resident) / 4
	second, last := slices.Max(resident[quarter:2*quarter]), slices.Max(resident[3*quarter:])
	report(b, "RSS-MiB", last, 250)
	report(b, "last/second-quarter", last/second, maxSoakGrowth)
}
