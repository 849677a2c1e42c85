package handlers_test

import (
	"net/url"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
)

// inView is the expression for whether all of an element is on the screen.
func inView(selector string) string {
	return "((box) => box.height > 0 && box.top >= 0 && box.bottom <= innerHeight)(" + one(selector) + ".getBoundingClientRect())"
}

func TestPagesFitBothScreensInBothThemes(t *testing.T) {
	t.Parallel()
	full, own := newConsole(t), newConsole(t)
	full.addProxy(append(awkwardFleet(), mixedFleet...)...)
	full.addScheduler()
	full.start().run(fireDelay)
	own.showOwnMachine = true
	empty, _ := startWithProxy(t)
	down := startWithProxyDown(t)

	b := openTab(t, "about:blank")
	for _, address := range []string{
		full.URL + "/", full.URL + "/?view=table", full.URL + "/charts/network", empty.URL + "/", down.URL + "/", own.start().URL + "/",
		full.URL + "/instances/bare", full.URL + "/instances/" + url.PathEscape(awkwardIDs[len(awkwardIDs)-1]),
	} {
		for _, width := range []int{1440, 390} {
			b.Resize(width, 900)
			b.Open(address)
			grounds := map[string]bool{}
			for range 2 {
				b.Click("#theme")
				grounds[b.value(`[document.documentElement, document.body].map((e) => getComputedStyle(e).backgroundColor)`)] = true
				if over := b.value(`document.documentElement.scrollWidth - document.documentElement.clientWidth`); over != "0" {
					t.Errorf("%.80s at %d px scrolls sideways by %s px", address, width, over)
				}
			}
			if len(grounds) != 2 {
				t.Errorf("%.80s has one background in both themes: %v", address, grounds)
			}
		}
	}

	theme := b.value(`document.documentElement.dataset.theme`)
	b.Click("#theme")
	b.Open(full.URL)
	b.want(`document.documentElement.dataset.theme`, map[string]string{"dark": "light", "light": "dark"}[theme])

	b.Resize(1440, 900)
	b.Open(full.URL)
	b.want(one(".findings li strong")+".textContent", "slow")
	b.want(inView(".findings li"), "true")
	b.want(one("#trends-panel")+".getBoundingClientRect().right <= "+one("#topology-panel")+".getBoundingClientRect().left", "true")
}

func TestTheRecordedFleetsSlowInstanceShowsAtAGlance(t *testing.T) {
	t.Parallel()
	b := openTab(t, startOnSamples(t, ".", samplesDate).URL)
	for _, selector := range []string{".findings li.critical strong", "#findings-panel .place", "#heatmap svg a"} {
		b.waitForText(selector, "h100-node-01")
		b.want(inView(selector), "true")
	}
	b.want(one(".card.critical:first-child strong")+".textContent", "h100-node-01")
}

func TestChartsReadOutInTheViewersZone(t *testing.T) {
	t.Parallel()
	c, _ := startWithProxy(t, atCPU("a", 37))
	c.run(5 * poll)
	b := openTab(t, "about:blank")
	b.Run(devtools(emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Australia/Darwin"}))
	b.Open(c.URL + "/?range=10s")
	b.waitForText("#trends-panel", "Times are in Australia/Darwin")
	b.Hover("#chart-cpu .chart-plot")
	b.waitForText(".chart-readout", "37 %")

	darwin := time.FixedZone("ACST", int((9*time.Hour + 30*time.Minute).Seconds()))
	shown, err := time.ParseInLocation(time.DateTime+" MST", b.value(one(".chart-readout-note")+".textContent"), darwin)
	if err != nil || shown.Location() != darwin || c.now().Sub(shown).Abs() > 10*time.Second {
		t.Errorf("the readout says %s (%v), want about %s", shown, err, c.now().In(darwin))
	}
	b.Open(c.URL + "/instances/a")
	b.want("document.body.dataset.zone", "Australia/Darwin")
}

func TestPagesWorkWithoutJavaScript(t *testing.T) {
	t.Parallel()
	c := startOnMixedFleet(t)
	b := openTab(t, "about:blank")
	b.Run(devtools(emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true}))
	b.Browser.Open(c.URL + "/?state=alive") // without scripts no timer fires, so settle would not return
	b.want(`[typeof htmx, document.querySelectorAll("#trends-panel svg").length, `+one("#graph")+`.checkVisibility()]`, "undefined,6,true")
	b.want(`[...document.querySelectorAll("button[type=button], #interval")].some((e) => e.checkVisibility())`, "false")

	b.Eval(one("[name=q]")+".focus()", nil)
	b.Browser.Type("l40s\r")
	b.WaitFor(`location.search.includes("q=l40s") && location.search.includes("state=alive") && document.readyState === "complete"`)
	b.waitForList("slow,calm")
}

func TestEnginePagesInTheBrowser(t *testing.T) {
	t.Parallel()
	b := openTab(t, "about:blank")
	c := startDemo(t)
	c.run(3 * poll)
	for _, width := range []int{1440, 390} {
		b.Resize(width, 900)
		for _, path := range []string{"/engines?theme=dark", "/instances/sglang-decode-1?theme=light", "/charts/prompt_sources?role=prefill"} {
			b.Open(c.URL + path)
			b.WaitFor(`document.querySelector(".demo") && [...document.querySelectorAll("figure > svg")].some(svg => svg.viewBox.baseVal.width > svg.parentElement.clientWidth - 10)`)
			b.WaitFor(`document.documentElement.scrollWidth <= innerWidth`)
		}
	}
	b.Open(c.URL + "/engines")
	b.Click(`[aria-label="Role"] a[href$="role=decode"]`)
	b.WaitFor(`document.querySelector(".trends h2").textContent === "Engines: role decode" && document.querySelectorAll(".target").length === 2`)
	b.Click("#chart-kv_usage figcaption a")
	b.WaitFor(`location.pathname + location.search === "/charts/kv_usage?role=decode" && document.querySelector("figure").textContent.includes("sglang-decode-2 #1")`)
}
