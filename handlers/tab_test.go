package handlers_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"servescope/views/browsertest"
)

// tab is a browser with the steps that the console's pages need.
type tab struct {
	*browsertest.Browser
	t *testing.T
}

// pageClock stops Date.now, every interval and each timeout of a second or more, until passTime moves
// them. So a page polls only when the test says so, and no reply can shift what is about to be clicked.
const pageClock = `(() => {
	const { setTimeout: realTimeout, clearTimeout: realClear } = window;
	const timers = new Map();
	let now = Date.now(), lastID = 1e9;
	const add = (call, delay, every) => (timers.set(++lastID, { call, at: now + delay, every }), lastID);
	Date.now = () => now;
	window.setInterval = (call, every) => add(call, every, every);
	window.setTimeout = (call, delay, ...args) => (delay >= 1000 ? add(() => call(...args), delay) : realTimeout(call, delay, ...args));
	window.clearInterval = window.clearTimeout = (id) => timers.delete(id) || realClear(id);
	window.passTime = (ms) => {
		const end = now + ms;
		for (;;) {
			const [id, timer] = [...timers].sort(([, a], [, b]) => a.at - b.at)[0] ?? [];
			if (!(timer?.at <= end)) break;
			now = timer.at;
			if (timer.every) timer.at += timer.every;
			else timers.delete(id);
			timer.call();
		}
		now = end;
		for (let i = 0; i < frames.length; i++) frames[i].postMessage({ passTime: ms }, "*");
	};
	addEventListener("message", ({ data }) => data?.passTime && passTime(data.passTime));
})()`

// newTab returns a tab whose pages are on pageClock.
func newTab(t *testing.T) tab {
	t.Helper()
	b := tab{browsertest.New(t), t}
	b.Run(devtools(page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: pageClock}))
	return b
}

// openTab opens a page. An error in the browser's console fails the test.
func openTab(t *testing.T, url string) tab {
	t.Helper()
	b := newTab(t)
	t.Cleanup(func() {
		if errs := b.Errors(); len(errs) > 0 {
			t.Errorf("console errors: %q", errs)
		}
	})
	if url != "about:blank" {
		b.Open(url)
	}
	return b
}

// Open returns once the page has also redrawn its charts at their real width.
func (b tab) Open(url string) {
	b.t.Helper()
	b.Browser.Open(url)
	b.settle()
}

// Click first waits for any reply, which could move the element between aiming and clicking.
func (b tab) Click(selector string) {
	b.t.Helper()
	b.settle()
	b.Browser.Click(selector)
}

// Hover waits as Click does.
func (b tab) Hover(selector string) {
	b.t.Helper()
	b.settle()
	b.Browser.Hover(selector)
}

// Drag waits as Click does.
func (b tab) Drag(selector string, right float64) {
	b.t.Helper()
	b.settle()
	b.Browser.Drag(selector, right)
}

// Type waits as Click does, since a page that is still loading takes no keys.
func (b tab) Type(text string) {
	b.t.Helper()
	b.settle()
	b.Browser.Type(text)
}

// pass moves the page's clock, and returns once the polls that fell due are done.
func (b tab) pass(d time.Duration) {
	b.t.Helper()
	b.settle()
	b.Eval(fmt.Sprintf("passTime(%d)", d.Milliseconds()), nil)
	b.settle()
}

func quoted(text string) string {
	literal, _ := json.Marshal(text) // a string always encodes
	return string(literal)
}

// one is the expression for the first element that a selector matches.
func one(selector string) string { return "document.querySelector(" + quoted(selector) + ")" }

// value returns an expression as text.
func (b tab) value(js string) (text string) {
	b.t.Helper()
	b.Eval("(async () => String(await ("+js+")))()", &text)
	return text
}

func (b tab) want(js, want string) {
	b.t.Helper()
	if got := b.value(js); got != want {
		b.t.Errorf("%s = %q, want %q", js, got, want)
	}
}

func (b tab) waitForValue(js, want string) {
	b.t.Helper()
	// WaitFor reports what was thrown last.
	b.WaitFor("((got) => { if (got !== " + quoted(want) + ") throw got; return true })(String(await (" + js + ")))")
}

func (b tab) waitForText(selector, phrase string) {
	b.t.Helper()
	b.WaitFor(one(selector) + ".textContent.includes(" + quoted(phrase) + ")")
}

// waitForList returns once the cards or rows are these ids, joined by commas.
func (b tab) waitForList(ids string) {
	b.t.Helper()
	b.waitForValue(`[...document.querySelectorAll(".card-title strong, #table tbody th")].map((e) => e.textContent)`, ids)
}

// settle returns once no panel is being fetched or swapped. It looks only after a timer has fired, since
// the toggle event that starts a section's request comes later than the click.
func (b tab) settle() {
	b.t.Helper()
	b.WaitFor(`new Promise((done) => {
		const look = () => (document.readyState === "complete" && !document.querySelector(".htmx-request, .htmx-swapping, .htmx-settling") ? done(true) : setTimeout(look, 5));
		setTimeout(look, 1);
	})`)
}

// submitBy clicks a form's button, and returns once the page that answers has loaded.
func (b tab) submitBy(button string) {
	b.t.Helper()
	b.Eval(`window.left = false`, nil)
	b.Click(button)
	b.WaitFor(`window.left === undefined`)
	b.settle()
}

// choose picks an option, as the native list would.
func (b tab) choose(selector, value string) {
	b.t.Helper()
	b.Eval(one(selector)+".value = "+quoted(value)+`; for (const name of ["input", "change"]) `+one(selector)+".dispatchEvent(new Event(name, {bubbles: true}))", nil)
}

// copied clicks a copy button, and returns what a paste then gives.
func (b tab) copied(button string) string {
	b.t.Helper()
	b.Click(button)
	b.WaitFor(one(button) + `.dataset.copied === "Copied"`)
	b.Eval(`window.pasted = null; addEventListener("paste", (e) => (pasted = e.clipboardData.getData("text")), {once: true})`, nil)
	b.Run(chromedp.KeyEvent("v", chromedp.KeyModifiers(chromedp.ModifierCtrl)))
	b.WaitFor("pasted")
	return b.value("pasted")
}

// devtools is one command of the DevTools protocol, as an action.
func devtools[P, R any](command cdp.Command[P, R], params P) browsertest.Action {
	return chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, command, params)
		return err
	})
}
