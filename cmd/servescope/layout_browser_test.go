package main

import (
	"net/url"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"

	fake "servescope/collector/cacheroute/cacheroutetest"
)

// inView is the expression for whether all of an element is on the screen.
func inView(selector string) string {
	return "((box) => box.height > 0 && box.top >= 0 && box.bottom <= innerHeight)(" + one(selector) + ".getBoundingClientRect())"
}

func TestPagesFitBothScreensInBothThemes(t *testing.T) {
	t.Parallel()
	instances := append(awkwardFleet(), mixedFleet...)
	full := start(t, "--proxy", fake.NewProxy(t, instances...).Address, "--scheduler", fake.NewScheduler(t).Address)
	empty, down := start(t, "--proxy", fake.NewProxy(t).Address), start(t, "--proxy", fake.RefusedAddress(t))
	full.waitForInstances("", len(instances))

	b := openTab(t, "about:blank")
	for _, address := range []string{
		full.url + "/", full.url + "/?view=table", full.url + "/charts/network", empty.url + "/", down.url + "/", start(t).url + "/",
		full.url + "/instances/bare", full.url + "/instances/" + url.PathEscape(awkwardIDs[len(awkwardIDs)-1]),
	} {
		for _, width := range []int{1440, 390} {
			b.Resize(width, 900)
			b.Open(address)
			b.Type("p")
			b.settle()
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
	b.Open(full.url)
	b.want(`document.documentElement.dataset.theme`, map[string]string{"dark": "light", "light": "dark"}[theme])

	b.Resize(1440, 900)
	b.Open(full.url)
	b.want(one(".findings li strong")+".textContent", "slow")
	b.want(inView(".findings li"), "true")
	b.want(one("#trends-panel")+".getBoundingClientRect().right <= "+one("#topology-panel")+".getBoundingClientRect().left", "true")
}

func TestTheRecordedFleetsSlowInstanceShowsAtAGlance(t *testing.T) {
	t.Parallel()
	b := openTab(t, startOnSamples(t, ".", samplesDate).url)
	b.settle()
	for _, selector := range []string{".findings li.critical strong", ".card.critical strong"} {
		b.want(one(selector)+".textContent", "h100-node-01")
		b.want(inView(selector), "true")
	}
}

func TestChartsReadOutInTheViewersZone(t *testing.T) {
	t.Parallel()
	c := start(t, "--proxy", fake.NewProxy(t, atCPU("a", 37)).Address)
	c.waitForSamples("signal=cpu", 2)
	b := openTab(t, "about:blank")
	b.Run(devtools(emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Australia/Darwin"}))
	b.Open(c.url + "/?range=10s")
	b.waitForText("#trends-panel", "Times are in Australia/Darwin")
	b.Hover("#chart-cpu .chart-plot")
	b.waitForText(".chart-readout", "37 %")

	darwin := time.FixedZone("ACST", int((9*time.Hour + 30*time.Minute).Seconds()))
	shown, err := time.ParseInLocation(time.DateTime+" MST", b.value(one(".chart-readout-note")+".textContent"), darwin)
	if err != nil || shown.Location() != darwin || time.Since(shown).Abs() > 10*time.Minute {
		t.Errorf("the readout says %s (%v), want about %s", shown, err, time.Now().In(darwin))
	}
	b.Open(c.url + "/instances/a")
	b.want("document.body.dataset.zone", "Australia/Darwin")
}

func TestPagesWorkWithoutJavaScript(t *testing.T) {
	t.Parallel()
	c := start(t, "--proxy", fake.NewProxy(t, mixedFleet...).Address)
	c.waitForInstances("", len(mixedFleet))
	b := openTab(t, "about:blank")
	b.Run(devtools(emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true}))
	b.Open(c.url + "/?state=alive")
	b.want(`[typeof htmx, document.querySelectorAll("#trends-panel svg").length, `+one("#graph")+`.checkVisibility()]`, "undefined,6,true")
	b.want(`[...document.querySelectorAll("button[type=button], #interval")].some((e) => e.checkVisibility())`, "false")

	b.Eval(one("[name=q]")+".focus()", nil)
	b.Type("l40s\r")
	b.WaitFor(`location.search.includes("q=l40s") && location.search.includes("state=alive") && document.readyState === "complete"`)
	b.waitForList("slow,calm")
}
