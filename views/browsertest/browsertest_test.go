package browsertest_test

import (
	"bytes"
	"fmt"
	"image/png"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"servescope/views/browsertest"
)

const page = `<!doctype html><link rel="icon" href="data:,"><body style="height: 2000px">
<input style="margin-top: 1500px" onkeydown="window.keys = (window.keys ?? 0) + 1">
<button onclick="console.error('logged'); throw new Error('thrown')">fail</button>`

func TestBrowser(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, page)
	}))
	t.Cleanup(server.Close)
	b := browsertest.New(t)
	b.Resize(390, 700)
	b.Open(server.URL)

	b.Click("input")
	b.Type("abc")
	var typed string
	b.Eval(`Promise.resolve(document.activeElement.value + window.keys)`, &typed)
	if typed != "abc3" {
		t.Errorf("text and key count = %q, want abc3", typed)
	}

	b.Hover("button")
	b.WaitFor(`document.querySelector("button:hover")`)
	if errs := b.Errors(); len(errs) != 0 {
		t.Errorf("errors before any fault: %q", errs)
	}
	b.Click("button")
	b.Eval(`window`, nil)
	if errs := b.Errors(); len(errs) != 2 || !strings.Contains(errs[0], "logged") || !strings.Contains(errs[1], "thrown") {
		t.Errorf("errors = %q, want the logged and the thrown one", errs)
	}

	path := filepath.Join(t.TempDir(), "page.png")
	b.Screenshot(path)
	shot, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if size, err := png.DecodeConfig(bytes.NewReader(shot)); err != nil || size.Height < 2000 {
		t.Errorf("screenshot is %d px high (%v), want the whole page", size.Height, err)
	}
}
