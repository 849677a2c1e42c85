package handlers_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"servescope/collector/trace/slime/slimetest"
)

// seriousViolations is the expression for what some of axe-core's rules hold against the page.
func seriousViolations(rules string) string {
	return `axe.run({resultTypes: ["violations"], runOnly: ` + rules + `}).then((result) => result.violations
		.filter((v) => ["serious", "critical"].includes(v.impact)).map((v) => v.id + ": " + v.nodes[0].html.slice(0, 200)))`
}

const (
	// seriousRules are axe-core's default rules, without those that cannot report anything serious.
	seriousRules = `axe._audit.rules.filter((rule) => rule.enabled && !["minor", "moderate"].includes(rule.impact) &&
		!rule.tags.some((tag) => axe._audit.tagExclude.includes(tag))).map((rule) => rule.id)`
	// colourRules are those that a change of theme can affect.
	colourRules = `["color-contrast", "link-in-text-block"]`
	loadAxe     = `new Promise((onload, onerror) => document.head.append(Object.assign(document.createElement("script"), {src: "/axe.js", onload, onerror})))`
)

// serveAxe adds axe-core to the console's routes, so that Chromium compiles it once and not for each page.
func (c *console) serveAxe() {
	c.intercept("/axe.js", func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		w.Header().Set("Cache-Control", "max-age=3600")
		http.ServeFile(w, r, "testdata/third_party/axe.min.js")
	})
}

func TestEveryPagePassesAxeAndListsItsKeys(t *testing.T) {
	t.Parallel()
	full := newConsole(t)
	full.addProxy(mixedFleet...)
	full.addScheduler()
	full.addWebhook().Refuse(http.StatusGone)
	engine := full.addEngine(vllm("m", 0.95, 100, 5, 5))
	full.start().run(burstDelay)
	must(full.PostRequest(1, "slow", full.now()))(t)
	runs := full.uploadRuns(writeRun(t, t.TempDir(), 1), writeRun(t, t.TempDir(), 2))
	dump := full.uploadTraces(writeDump(t, t.TempDir(), "0.pt", slimetest.Rollout(0, 4)))[0]
	empty := startWithProxyDown(t)
	full.serveAxe()
	empty.serveAxe()

	screens := []string{"/", "/findings", "/models", "/engines", "/runs", "/traces", "/alerts"}
	for name, group := range map[string]struct {
		*console
		paths []string
	}{
		"screens":      {full, screens},
		"empty":        {empty, screens},
		"of the fleet": {full, []string{"/?view=table", fmt.Sprintf("/?at=%.0f", full.unixNow()), "/instances/slow", "/instances/" + engine.Address, "/models/m", "/charts/ttft", "/share/trends"}},
		"of imports": {full, []string{
			"/runs/" + runs[0].ID(), strings.TrimPrefix(dump.URL, full.URL), "/traces/live", "/runs/compare?run=" + runs[0].ID() + "&run=" + runs[1].ID(),
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := openTab(t, "about:blank")
			for _, path := range group.paths {
				b.wantAccessible(group.URL + path)
			}
		})
	}
}

func (b tab) wantAccessible(page string) {
	b.t.Helper()
	b.Open(page)
	b.Eval(loadAxe, nil)
	for _, rules := range []string{seriousRules, colourRules} {
		b.Click("#theme")
		if found := b.value(seriousViolations(rules)); found != "" {
			b.t.Errorf("%s, %s: %s", page, b.value("document.documentElement.dataset.theme"), found)
		}
	}
	b.Type("?")
	b.waitForText("dialog[open]", "Search")
	b.Eval(one("dialog[open]")+".close()", nil)
	b.Type("/")
	if b.value(`document.activeElement.type === "search"`) != "true" {
		b.t.Errorf("on %s, / leads to no search", page)
	}
}

func TestAPageWithoutASearchFindsInstancesToo(t *testing.T) {
	t.Parallel()
	b := openTab(t, startOnMixedFleet(t).URL+"/runs")
	b.Type("/")
	b.Eval(`document.activeElement.select()`, nil) // chromedp types the slash whatever the page says
	b.Type("slow\r")
	b.WaitFor(`location.search === "?q=slow"`)
	b.waitForList("slow")
}
