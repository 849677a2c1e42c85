// Package browsertest drives a headless Chromium from a test.
package browsertest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/css"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// stepTimeout bounds each step. It is generous because only a failing test waits that long.
const stepTimeout = time.Minute

// Action is a step that Browser has no method for.
type Action = chromedp.Action[chromedp.Void]

// Option changes how Chromium starts.
type Option = chromedp.ExecAllocatorOption

// Flag passes --name=value to Chromium, or --name for true.
func Flag(name string, value any) Option { return chromedp.Flag(name, value) }

// Browser is one tab. Its methods end the test when they fail.
type Browser struct {
	t   testing.TB
	tab context.Context

	mu     sync.Mutex
	errors []string
}

// shared returns the Chromium of a package that calls Main. It is nil in any other.
var shared func() (context.Context, error)

// Main runs a package's tests, from its TestMain. Those that call New without options then share one
// Chromium, which starts with these options when the first of them needs it.
func Main(m *testing.M, options ...Option) {
	allocator, stop := newAllocator(append([]Option{
		// No test needs these, and they cost a process for each window or a new frame for each page.
		Flag("disable-features", "Translate,WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,RenderDocument,BackForwardCache"),
		Flag("in-process-gpu", true),
	}, options...))
	defer stop()
	shared = sync.OnceValues(func() (context.Context, error) {
		browser, _ := chromedp.NewContext(allocator) // it ends with the allocator
		defer time.AfterFunc(stepTimeout, stop).Stop()
		return browser, chromedp.Do(browser)
	})
	m.Run()
}

// New opens a 1440×900 window with its own cookies and storage, and closes it when the test ends. It runs the
// program that SERVESCOPE_CHROMIUM names, or else chromium. Without one the test is skipped, except in CI.
func New(t testing.TB, options ...Option) *Browser {
	t.Helper()
	if testing.Short() {
		t.Skip("a browser is slow")
	}
	if _, err := exec.LookPath(program()); err != nil {
		stop := t.Skipf
		if os.Getenv("CI") != "" {
			stop = t.Fatalf
		}
		stop("this test needs Chromium, on PATH or in SERVESCOPE_CHROMIUM: %v", err)
	}

	b, setUp := &Browser{t: t}, []Action{chromedp.EmulateViewport(1440, 900)}
	var closeTab context.CancelFunc
	if shared == nil || len(options) > 0 {
		allocator, stop := newAllocator(options)
		t.Cleanup(stop)
		b.tab, closeTab = chromedp.NewContext(allocator, chromedp.WithListener(b.record))
	} else {
		browser, err := shared()
		if err != nil {
			t.Fatalf("start %s: %v", program(), err)
		}
		b.tab, closeTab = chromedp.NewContext(browser, chromedp.WithListener(b.record), chromedp.WithNewBrowserContext())
		setUp = append(setUp, chromedp.Func(prepareSharedWindow))
	}
	t.Cleanup(closeTab)

	// The tab lives as long as the context of its first step, so that one has no deadline.
	defer time.AfterFunc(stepTimeout, closeTab).Stop()
	if err := chromedp.Do(b.tab, setUp...); err != nil {
		t.Fatalf("start %s: %v", program(), err)
	}
	return b
}

// prepareSharedWindow makes a page act as the front one, whichever windows other tests open. It also
// turns off the reports of requests and style sheets, which chromedp asks for and nothing here reads.
func prepareSharedWindow(ctx context.Context, _ *chromedp.Target) error {
	_, focusErr := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	_, networkErr := chromedp.Call(ctx, network.Disable, cdp.Empty{})
	_, cssErr := chromedp.Call(ctx, css.Disable, cdp.Empty{})
	return errors.Join(focusErr, networkErr, cssErr)
}

func program() string { return cmp.Or(os.Getenv("SERVESCOPE_CHROMIUM"), "chromium") }

// newAllocator does not use a test's context: that ends before its cleanups run, and they may still use the browser.
func newAllocator(options []Option) (context.Context, context.CancelFunc) {
	return chromedp.NewExecAllocator(context.Background(), slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []Option{
		chromedp.ExecPath(program()),
		chromedp.DisableGPU,
		Flag("disable-background-networking", true),
		Flag("disable-component-update", true),
		Flag("disable-quic", true),
		Flag("no-sandbox", os.Geteuid() == 0), // Chromium will not start as root otherwise
	}, options)...)
}

// Open loads a page.
func (b *Browser) Open(url string) {
	b.t.Helper()
	run(b, "open "+url, chromedp.Navigate(url))
}

// Resize sets the size of the viewport.
func (b *Browser) Resize(width, height int) {
	b.t.Helper()
	run(b, "resize", chromedp.EmulateViewport(int64(width), int64(height)))
}

// Eval runs a script, awaits it if it is a promise, and decodes its value into out unless that is nil.
func (b *Browser) Eval(js string, out any) {
	b.t.Helper()
	if out == nil {
		run(b, "evaluate "+js, chromedp.Evaluate[*runtime.RemoteObject](js, chromedp.EvalAwaitPromise))
		return
	}
	value := run(b, "evaluate "+js, chromedp.Evaluate[[]byte](js, chromedp.EvalAwaitPromise))
	if err := json.Unmarshal(value, out); err != nil {
		b.t.Fatalf("evaluate %s: got %s: %v", js, cmp.Or(string(value), "undefined"), err)
	}
}

// WaitFor returns once an expression is truthy. Until then it may throw, and the page may navigate.
func (b *Browser) WaitFor(js string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, stepTimeout)
	defer cancel()
	check := chromedp.Evaluate[bool]("(async () => !!(await ("+js+")))()", chromedp.EvalAwaitPromise)
	var last any
	for ctx.Err() == nil {
		switch ok, err := chromedp.Run(ctx, check); {
		case ok:
			return
		case err == nil:
			last = "false"
		case ctx.Err() == nil:
			last = err
		}
		time.Sleep(50 * time.Millisecond)
	}
	b.t.Fatalf("wait for %s: still %v; console errors: %q", js, last, b.Errors())
}

// Click waits for an element, scrolls it into view if need be, and clicks its middle.
func (b *Browser) Click(selector string) {
	b.t.Helper()
	x, y := b.middle(selector)
	run(b, "click "+selector, chromedp.Steps(moveTo(x, y), chromedp.MouseClickXY(x, y)))
}

// Hover is like Click, but only moves the mouse there.
func (b *Browser) Hover(selector string) {
	b.t.Helper()
	run(b, "hover over "+selector, moveTo(b.middle(selector)))
}

// Drag presses the mouse in an element's middle, and releases it so many pixels to the right.
func (b *Browser) Drag(selector string, right float64) {
	b.t.Helper()
	x, y := b.middle(selector)
	run(b, "drag across "+selector, chromedp.Steps(
		moveTo(x, y), chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, x, y, chromedp.ButtonLeft),
		moveTo(x+right, y), chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, x+right, y, chromedp.ButtonLeft),
	))
}

// Type sends key events to the focused element. chromedp's package kb names the special keys.
func (b *Browser) Type(text string) {
	b.t.Helper()
	run(b, "type "+text, chromedp.KeyEvent(text))
}

// Run performs chromedp actions.
func (b *Browser) Run(actions ...Action) {
	b.t.Helper()
	run(b, "run", chromedp.Steps(actions...))
}

// Screenshot saves the whole page as a PNG.
func (b *Browser) Screenshot(path string) {
	b.t.Helper()
	if err := os.WriteFile(path, run(b, "screenshot", chromedp.FullScreenshot(100)), 0o644); err != nil {
		b.t.Fatal(err)
	}
}

// Errors returns the console's errors so far, which include uncaught exceptions, failed requests
// and breaches of the content security policy.
func (b *Browser) Errors() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.errors)
}

func (b *Browser) record(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		b.errors = append(b.errors, (&chromedp.ExceptionError{ExceptionDetails: e.ExceptionDetails}).Error())
	case *runtime.EventConsoleAPICalled:
		if e.Type == "error" {
			var words []string
			for _, arg := range e.Args {
				words = append(words, cmp.Or(arg.Description, string(arg.Value)))
			}
			b.errors = append(b.errors, strings.Join(words, " "))
		}
	case *log.EventEntryAdded:
		if e.Entry.Level == log.EntryLevelError {
			b.errors = append(b.errors, e.Entry.Text+" "+e.Entry.URL)
		}
	}
}

func (b *Browser) middle(selector string) (x, y float64) {
	b.t.Helper()
	quoted, _ := json.Marshal(selector) // a string always encodes
	element := fmt.Sprintf("document.querySelector(%s)", quoted)
	b.WaitFor(element + "?.checkVisibility()")
	var at [2]float64
	b.Eval(`(async () => {
		`+element+`.scrollIntoViewIfNeeded();
		await new Promise(requestAnimationFrame); // by now the scroll event has fired
		const box = `+element+`.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})()`, &at)
	return at[0], at[1]
}

func moveTo(x, y float64) Action {
	return chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y)
}

func run[T any](b *Browser, what string, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, stepTimeout)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatalf("%s: %v", what, err)
	}
	return result
}
