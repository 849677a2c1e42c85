package main

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/chromedp"

	"servescope/views/browsertest"
)

// tab is a browser with the steps that the console's pages need.
type tab struct {
	*browsertest.Browser
	t *testing.T
}

// openTab opens a page. An error in the browser's console fails the test.
func openTab(t *testing.T, url string, options ...browsertest.Option) tab {
	t.Helper()
	b := tab{browsertest.New(t, options...), t}
	t.Cleanup(func() {
		if errs := b.Errors(); len(errs) > 0 {
			t.Errorf("console errors: %q", errs)
		}
	})
	b.Open(url)
	return b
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
	eventually(b.t, func() string {
		if got := b.value(js); got != want {
			return fmt.Sprintf("%s = %q, want %q", js, got, want)
		}
		return ""
	})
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

// settle returns once no panel is being fetched or swapped.
func (b tab) settle() {
	b.t.Helper()
	b.WaitFor(`document.readyState === "complete" && !document.querySelector(".htmx-request, .htmx-swapping, .htmx-settling")`)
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
