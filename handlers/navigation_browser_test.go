package handlers_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
)

// param is the expression for one of the page's parameters.
func param(name string) string {
	return "new URLSearchParams(location.search).get(" + quoted(name) + ")"
}

func TestDraggingOnAChartZoomsEveryChart(t *testing.T) {
	t.Parallel()
	c, fleet := startOnReplicas(t, 3)
	fleet.setTPOT(1, 60)
	c.run(5 * time.Minute)
	const windows = `[...new Set([...document.querySelectorAll("svg[data-readout]")].map((svg) => JSON.parse(svg.dataset.readout))
		.map(({ from, span }) => from / 1000 + "-" + (from + span) / 1000))]`
	b := openTab(t, "about:blank")
	for _, page := range []struct{ path, chart string }{{"/?range=5m", "#heatmap"}, {"/instances/chat-0001?range=5m", "#chart-tpot"}} {
		b.Open(c.URL + page.path)
		whole := b.value(windows)
		b.Click(page.chart + " .chart-plot")
		b.want(param("zoom"), "null")

		b.Drag(page.chart+" .chart-plot", 5000) // past the chart's edge
		b.settle()
		var from, to int64
		if _, err := fmt.Sscanf(b.value(param("zoom")), "%d-%d", &from, &to); err != nil || to != c.now().Unix() || to-from < 148 || to-from > 152 {
			t.Fatalf("%s: the zoom is %d-%d (%v), want the last 150 s up to %d", page.path, from, to, err, c.now().Unix())
		}
		b.waitForValue(windows, b.value(param("zoom")))

		b.Click(`[id^="unzoom"]`)
		b.waitForValue(windows, whole)
	}
}

func TestFiltersAndRangeOutlastTheWayThereAndBack(t *testing.T) {
	t.Parallel()
	c := startOnMixedFleet(t)
	b := openTab(t, c.URL+"/?q=l40s&state=alive")
	b.Click(`#trends-panel a[href*="range=1h"]`)
	for _, link := range []string{".card", "#chart-cpu figcaption a"} {
		b.submitBy(link)
	}
	b.Click(`a[data-view][href*="range=6h"]`)
	b.submitBy(".back a")
	b.waitForText("h1", "slow")
	b.submitBy(".back a")
	b.waitForList("slow,calm")
	b.want("["+param("q")+","+param("state")+","+param("range")+"]", "l40s,alive,6h")

	b.Click(`#trends-panel a[href*="range=24h"]`)
	b.submitBy(`.top nav a[href*="/findings"]`)
	b.want("[location.pathname,"+param("range")+"]", "/findings,24h")
}

func TestSearchingFromAPastPageStaysAtThatTime(t *testing.T) {
	t.Parallel()
	c, proxy := startWithProxy(t, atCPU("then", 10))
	c.run(time.Minute)
	at := fmt.Sprint(c.now().Unix())
	c.step()
	proxy.Set(atCPU("then", 10), atCPU("then-and-now", 10))
	c.run(time.Minute)
	b := openTab(t, c.URL+"/instances/then?at="+at)
	b.Click(`a[data-view][href*="range=1h"]`)
	b.Type("/")
	b.Eval(one("#finder[open] [name=q]")+`.value = "then"`, nil)
	b.submitBy("#finder button")
	b.want("["+param("at")+","+param("range")+","+param("q")+"]", at+",1h,then")
	b.waitForList("then")
}

func TestTheFocusStaysNearAControlThatGoes(t *testing.T) {
	t.Parallel()
	c, _ := startWithProxy(t, fake.Fleet(4)...)
	b := openTab(t, c.URL+"/?limit=2")
	b.Click("#next-page")
	b.waitForValue("document.activeElement.id", "previous-page")

	b.Open(c.URL + "/?q=nothing")
	b.Click("#instances .empty a")
	b.waitForList("node-000,node-001,node-002,node-003")
	b.want(`document.activeElement.closest("#instances-panel") !== null`, "true")
}

func TestDraggingZoomsARunsChartsToo(t *testing.T) {
	t.Parallel()
	c, runs := withRuns(t, writeRun(t, t.TempDir(), 1))
	const windows = `[...new Set([...document.querySelectorAll("#run-charts-panel svg[data-readout]")].map((svg) => JSON.parse(svg.dataset.readout))
		.filter(({ span }) => span).map(({ skipped = 0, span }) => skipped / 1000 + "-" + (skipped + span) / 1000))]`
	b := openTab(t, c.URL+"/runs/"+runs[0].ID()+"?elapsed=2-62")
	b.want(windows, "2-62")
	b.Drag("#chart-kv_usage .chart-plot", 5000)
	b.waitForValue(windows, "32-62")
	b.want(param("elapsed"), "32-62")
	b.Click(`[id^="unzoom"]`)
	b.waitForValue(windows+`.some((shown) => !shown.startsWith("0-"))`, "false")
	c.want("an empty part", c.Get("/runs/"+runs[0].ID()+"?elapsed=5-5").Status, http.StatusBadRequest)
}
