package main

import (
	"fmt"
	"os"
	"testing"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/collector/trace/slime/slimetest"
)

// seriousViolations is the expression for what axe-core holds against the page.
const seriousViolations = `axe.run({resultTypes: ["violations"]}).then((result) => result.violations
	.filter((v) => ["serious", "critical"].includes(v.impact)).map((v) => v.id + ": " + v.nodes[0].html.slice(0, 200)))`

func TestEveryPagePassesAxeAndListsItsKeys(t *testing.T) {
	t.Parallel()
	axe := string(must(os.ReadFile("testdata/third_party/axe.min.js"))(t))
	engine := newFakeEngine(t, vllm("m", 0.95, 100, 5, 5))
	full := start(t, "--proxy", fake.NewProxy(t, mixedFleet...).Address, "--scheduler", fake.NewScheduler(t).Address, "--engine", engine.address)
	full.waitForSamples("signal=ttft", 2)
	then := time.Now().UnixMilli()
	must(full.postRequest(1, "slow"))(t)
	runs := importRuns(t, "--server", full.url, writeRun(t, t.TempDir(), 1), writeRun(t, t.TempDir(), 2))
	dump := importTraces(t, "--server", full.url, writeDump(t, t.TempDir(), "0.pt", slimetest.Rollout(0, 4)))[0]
	empty := start(t, "--proxy", fake.RefusedAddress(t))

	pages := []string{runs[0].URL, dump.URL}
	for _, path := range []string{"/", "/findings", "/engines", "/runs", "/traces"} {
		pages = append(pages, full.url+path, empty.url+path)
	}
	for _, path := range []string{
		"/?view=table", fmt.Sprintf("/?at=%.3f", float64(then)/1000), "/instances/slow", "/instances/" + engine.address, "/charts/ttft",
		"/traces/live", "/share/trends", "/runs/compare?run=" + runs[0].id() + "&run=" + runs[1].id(),
	} {
		pages = append(pages, full.url+path)
	}

	b := openTab(t, "about:blank")
	for _, page := range pages {
		b.Open(page)
		b.Type("p")
		b.settle()
		b.Eval(axe, nil)
		for range 2 {
			b.Click("#theme")
			if found := b.value(seriousViolations); found != "" {
				t.Errorf("%s, %s: %s", page, b.value("document.documentElement.dataset.theme"), found)
			}
		}
		b.Type("?")
		b.waitForText("dialog[open]", "Search")
		b.Eval(one("dialog[open]")+".close()", nil)
		b.Type("/")
		if b.value(`document.activeElement.type === "search"`) != "true" {
			t.Errorf("on %s, / leads to no search", page)
		}
	}

	b.Open(full.url + "/runs")
	b.Type("/")
	b.Eval(`document.activeElement.select()`, nil) // chromedp types the slash whatever the page says
	b.Type("slow\r")
	b.WaitFor(`location.search === "?q=slow"`)
	b.waitForList("slow")
}
