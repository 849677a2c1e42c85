package handlers_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/page"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/handlers"
)

// htmxVersions have the attributes by which a portal's body passes its own settings to all that it holds.
var htmxVersions = map[string]struct{ file, config, inherited string }{
	"htmx 2": {"../assets/third_party/htmx.min.js", `{"selfRequestsOnly":false}`,
		`hx-target="#main" hx-swap="outerHTML" hx-select="#content" hx-push-url="true" hx-replace-url="true" hx-vals='{"csrf":"1"}' hx-boost="true"`},
	"htmx 4": {"testdata/third_party/htmx4.min.js", `{"mode":"cors"}`,
		`hx-target:inherited="#main" hx-swap:inherited="outerHTML" hx-select:inherited="#content" hx-push-url:inherited="true" hx-replace-url:inherited="true"`},
}

// startPortal starts a site that may embed the console's panels. It serves whatever *body holds at the time.
func startPortal(t *testing.T, htmx string, body *string) (url string) {
	version, routes := htmxVersions[htmx], http.NewServeMux()
	routes.HandleFunc("/htmx.js", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, version.file) })
	routes.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!DOCTYPE html><html><head><meta charset="utf-8"><link rel="icon" href="data:,"><meta name="htmx-config" content='%s'>
			<script src="/htmx.js"></script></head><body %s><main id="main">The portal's content</main>%s</body></html>`, version.config, version.inherited, *body)
	})
	portal := httptest.NewServer(routes)
	t.Cleanup(portal.Close)
	return portal.URL
}

// fragmentSnippet is the text that the Embed page gives to copy.
func (c *console) fragmentSnippet(panel string) string {
	return parseHTML(c.Get("/share/"+panel, asOperator...).Body).All("pre")[1].Text()
}

func TestAFragmentStaysInItsPlaceAndSaysWhyItIsGone(t *testing.T) {
	t.Parallel()
	for htmx := range htmxVersions {
		t.Run(htmx, func(t *testing.T) {
			t.Parallel()
			var body string
			b, c := newTab(t), newConsole(t)
			portal, proxy := startPortal(t, htmx, &body), c.addProxy(fake.Fleet(1)...)
			id := path.Base(c.start().uploadTraces(writeDump(t, t.TempDir(), "0.pt", eventfulRollout(true)))[0].URL)
			c.access = handlers.Access{Token: secret, EmbedOrigins: []string{portal}}
			c.restart(0)
			body = `<div id="fleet">` + c.fragmentSnippet("instances") + `</div><div id="dump">` + c.fragmentSnippet("timeline?trace="+id) + `</div>`

			b.Open(portal)
			b.WaitFor(`fleet.textContent.includes("node-000") && dump.textContent.includes("3 samples") && window.servescopeGuest`)
			proxy.Set(fake.Fleet(2)...)
			c.step()
			b.pass(poll)
			b.waitForText("#fleet", "node-001")

			must(c.Try(http.MethodDelete, "/api/v1/traces/"+id, nil, asOperator...))(t)
			b.pass(poll)
			b.waitForText("#dump", "deleted")
			c.access.Token = "another " + secret
			c.restart(0)
			b.pass(poll)
			b.waitForText("#fleet", "revoked")
			wantNoPhrases(t, b.value("document.body.textContent"), "not answering", "node-000", "3 samples")

			c.access.Token = secret
			c.restart(0)
			b.pass(poll)
			b.waitForText("#fleet", "node-001")
			b.want(`[main.textContent, location.href, document.querySelectorAll(".servescope").length]`, "The portal's content,"+portal+"/,2")
		})
	}
}

func TestAFrameSaysWhyItsPanelIsGone(t *testing.T) {
	t.Parallel()
	c, trace := withTrace(t, eventfulRollout(true))
	b := newTab(t)
	b.Open(c.URL + "/embed/timeline?trace=" + path.Base(trace))
	must(c.Try(http.MethodDelete, "/api/v1"+trace, nil))(t)
	b.pass(poll)
	b.waitForText("#outage", "deleted")
	wantNoPhrases(t, b.value("document.body.innerText"), "not answering", "3 samples")

	c.uploadTraces(writeDump(t, t.TempDir(), "rollout_0.pt", eventfulRollout(true)))
	b.pass(poll)
	b.waitForText("#timeline-foot", "3 samples")
	b.WaitFor("outage.hidden")
}

func TestAFramePollsWithoutStorage(t *testing.T) {
	t.Parallel()
	c, proxy := startWithProxy(t, fake.Fleet(1)...)
	b := openTab(t, "about:blank")
	// This is what Chromium does to a frame whose site may not keep data.
	b.Run(devtools(page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: `{
		const deny = () => { throw new DOMException("Access is denied for this document.", "SecurityError"); };
		for (const name of ["localStorage", "sessionStorage"]) Object.defineProperty(window, name, { get: deny });
		Object.defineProperty(document, "cookie", { get: deny, set: deny });
	}`}))
	b.Open(c.URL + "/embed/instances")
	proxy.Set(fake.Fleet(2)...)
	c.step()
	b.pass(poll)
	b.waitForText("#instances-panel", "node-001")
	b.waitForText("#freshness", "Live")

	b.Open(c.URL)
	b.Click("#theme")
	b.choose("#interval", "10")
	b.want("document.documentElement.dataset.theme", "dark")
}

func TestASandboxedFrameThatCannotPollSaysSo(t *testing.T) {
	t.Parallel()
	c, _ := startWithProxy(t, fake.Fleet(1)...)
	// The policy has the effect of the attribute, and leaves the page at the top, where the test can read it.
	c.intercept("/embed/summary", func(w http.ResponseWriter, r *http.Request, routes http.Handler) {
		reply := httptest.NewRecorder()
		routes.ServeHTTP(reply, r)
		maps.Copy(w.Header(), reply.Header())
		w.Header().Add("Content-Security-Policy", "sandbox allow-scripts")
		_, _ = reply.Body.WriteTo(w)
	})
	b := newTab(t)
	b.Open(c.URL + "/embed/summary")
	b.Eval(fmt.Sprintf("passTime(%d)", poll.Milliseconds()), nil)
	b.waitForText("#freshness", "Stale")
	b.waitForText("#outage", "allow-same-origin")
}

func TestEmbedsHaveOnlyControlsThatWorkThere(t *testing.T) {
	t.Parallel()
	c, _ := startWithProxy(t, fake.Fleet(2)...)
	id := path.Base(c.uploadTraces(writeDump(t, t.TempDir(), "0.pt", eventfulRollout(true)))[0].URL)
	for _, panel := range []string{"traces", "senders", "sources", "timeline?trace=" + id, "trace?trace=" + id, "phases?trace=" + id} {
		for _, form := range []string{"/fragments/", "/embed/"} {
			page := c.Page(form + panel)
			shown := page.First(".guest")
			if form == "/embed/" {
				shown = page.First("main").First("div")
			}
			wantNoPhrases(t, shown.Text(), "Delete", "Click", "Wheel", "Expand", "Fit page", "↓")
			for _, control := range []string{"form", "button", "pre", ".move"} {
				if shown.Has(control) || shown.Text() == "" {
					t.Errorf("%s%s has a %s, or is empty", form, panel, control)
				}
			}
		}
	}
	raw := c.Page("/embed/sources").First("#raw").First("a").Attribute("href")
	if !strings.HasPrefix(c.Body(raw), "{") && !strings.HasPrefix(c.Body(raw), "[") {
		t.Errorf("%s is not a raw reply", raw)
	}
}
