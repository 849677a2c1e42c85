package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/views/browsertest"
)

func TestListControls(t *testing.T) {
	t.Parallel()
	c := start(t, "--proxy", fake.NewProxy(t, mixedFleet...).Address)
	c.waitForInstances("", len(mixedFleet))
	b := openTab(t, c.url+"/?limit=3")
	b.Click("#pause") // they all work while paused
	for _, step := range [][2]string{
		{"#next-page", "calm"},
		{`#list-tools [href*="state=stale"]`, "quiet"},
		{`#list-tools [href*="state=alive"]`, "slow,bare,calm"},
		{`#list-tools [href*="resources=1"]`, "slow,calm"},
		{`#list-tools [href*="view=table"]`, "slow,calm"},
		{`#table [href*="sort=cpu"]`, "calm,slow"},
		{`#table [href*="order=reverse"]`, "slow,calm"},
	} {
		b.Click(step[0])
		b.settle()
		b.waitForList(step[1])
	}
	b.Eval("history.back()", nil)
	b.waitForList("calm,slow")
	b.want(one("#search [name=sort]")+".value", "cpu")
	b.choose("#search [name=sort]", "load")
	b.waitForList("slow,calm")

	// Type sends a key's text apart from the key, where a page cannot cancel it.
	b.Run(devtools(input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"}))
	b.Type("北京 calm")
	b.waitForList("calm")
	b.settle()
	filters := "(p => (p.sort(), p))(new URLSearchParams(location.search))"
	before := b.value(filters)
	b.Click("#table tbody a")
	b.waitForText("h1", "calm")
	b.settle()
	b.Click(".back a")
	b.WaitFor(`location.pathname === "/"`)
	b.settle()
	b.want(filters, before)
	b.want(one("#search [name=q]")+".value", "北京 calm")

	b.Type(kb.Escape + "s")
	b.waitForList("slow,calm")
	b.want(one("#search [name=sort]")+".value", "backlog")
	b.Type("?")
	b.WaitFor(one("#keys") + ".open")
}

func TestPollAndHistoryControls(t *testing.T) {
	t.Parallel()
	proxy := fake.NewProxy(t, atCPU("a", 11))
	c := start(t, "--proxy", proxy.Address)
	c.waitForInstances("", 1)
	grow := func(n int) {
		proxy.Set(fake.Fleet(n)...)
		c.waitForInstances("q=node", n)
	}
	b := openTab(t, c.url+"/?q=node")
	b.choose("#interval", "1")
	b.Click("#pause")
	b.settle()
	grow(1)
	b.WaitFor(`/^Paused · ([3-9]|\d\d) s old/.test(` + one("#freshness") + ".textContent)")
	b.waitForList("")
	b.Click("#refresh")
	b.waitForList("node-000")
	b.waitForText("#pause", "Resume")

	b.Type("p")
	b.settle()
	grow(2)
	b.waitForList("node-000,node-001")
	b.Run(chromedp.Reload())
	b.want(one("#interval")+".value", "1")

	// The CPU reading of 11 % is over, so a cleared chart no longer has it.
	hasEarlySamples := `fetch("/api/v1/history?signal=cpu&instance=a&" + location.search.slice(1)).then((r) => r.json()).then((h) => h.points.length > 0)`
	b.settle()
	b.Click(`#trends-panel .hint [href*="since="]`)
	b.waitForText("#trends-panel", "Earlier samples are hidden")
	b.want(hasEarlySamples, "false")
	b.Click("#trends-panel .hint a")
	b.waitForText("#trends-panel", "Clear chart history")
	b.want(hasEarlySamples, "true")
	b.Click(`#trends-panel [href*="range=7d"]`)
	b.waitForText(`#trends-panel [aria-current="true"]`, "7 d")
}

func TestRawJSONAndCopying(t *testing.T) {
	t.Parallel()
	c := start(t, "--proxy", fake.NewProxy(t, fake.Instance{ID: "上海/a800 03"}).Address, "--no-auth")
	c.waitForText("/fragments/sources", fake.LoadsPath, fake.PoolPath, fake.LinksPath)
	// Browsers trust a loopback address as they do HTTPS, but not a name that leads to it.
	b := openTab(t, "about:blank", browsertest.Flag("host-resolver-rules", "MAP console.test 127.0.0.1"), browsertest.Flag("no-proxy-server", true))
	for host, hasClipboard := range map[string]string{"127.0.0.1": "true", "console.test": "false"} {
		b.Open(strings.Replace(c.url, "127.0.0.1", host, 1))
		b.want(`"clipboard" in navigator`, hasClipboard)
		b.Click("#pause")
		b.settle()
		wantPhrases(t, b.copied("#copy-diagnostics"), `"worst_instances"`, "上海/a800 03")

		b.Click("[data-expand=raw]")
		b.WaitFor(`[...document.querySelectorAll("#raw details")].every((d) => d.open && d.querySelector("pre").textContent)`)
		b.settle()
		if text := b.copied("#raw [data-copy-url]"); !json.Valid([]byte(text)) || !strings.Contains(text, "pending_prefill_count") {
			t.Errorf("copied %q, want the loads", text)
		}
		b.Click("[data-expand=raw]")
		b.want(one("#raw details[open]"), "null")

		b.Click(".card")
		b.waitForText("h1", "上海/a800 03")
		b.settle()
		b.Click("#raw-instance summary")
		wantPhrases(t, b.copied("#raw-instance button"), `"instance_id": "上海/a800 03"`)
	}
}

func TestTopologyKeepsItsViewAcrossPolls(t *testing.T) {
	t.Parallel()
	instances := fake.Fleet(3)
	proxy := fake.NewProxy(t, instances...)
	c := start(t, "--proxy", proxy.Address, "--scheduler", fake.NewScheduler(t).Address)
	c.waitForText("/", "3 / 3 alive", "Scheduler registered")
	b := openTab(t, c.url)
	b.settle()
	const (
		node   = `.node-instance[href*="node-001"]`
		places = `[...document.querySelectorAll(".node rect")].map((n) => [n.getBoundingClientRect().x, n.getBoundingClientRect().y - document.querySelector(".viewport").getBoundingClientRect().y].map(Math.round))`
		lit    = `[...document.querySelectorAll(".node[data-lit]")].map((n) => n.querySelector("text").textContent).sort()`
	)
	fitted := b.value(places)
	b.Click("[data-zoom=out]")
	zoomed := b.value(places)

	var at struct{ X, Y float64 }
	b.Eval(one(node)+".getBoundingClientRect().toJSON()", &at)
	b.Run(
		chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, at.X+5, at.Y+5, chromedp.ButtonLeft, chromedp.ClickCount(1)),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, at.X+35, at.Y+15, chromedp.ButtonLeft),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, at.X+35, at.Y+15, chromedp.ButtonLeft, chromedp.ClickCount(1)),
	)
	panned := b.value(places)
	if fitted == zoomed || zoomed == panned {
		t.Fatalf("fitted at %s, zoomed at %s, panned at %s", fitted, zoomed, panned)
	}
	b.Hover(node)
	b.waitForValue(lit, "edge-proxy,node-001")

	// The Proxy's order changes, and so does the order of trouble.
	proxy.Set(fake.Instance{ID: "node-002", Silent: patience}, instances[1], instances[0])
	c.waitForInstances("state=stale", 1)
	b.Type("r")
	b.waitForText("#graph", "stale")
	b.settle()
	b.want(places, panned)
	b.Hover(node)
	b.waitForValue(lit, "edge-proxy,node-001")
	proxy.Set(fake.Instance{ID: "node-002", Waiting: 30}, instances[1], instances[0])
	b.waitForText("#graph", "hot")
	b.want(lit, "edge-proxy,node-001")

	b.Click("[data-zoom=fit]")
	b.want(places, fitted)
	b.Click(node)
	b.waitForText("h1", "node-001")
}
