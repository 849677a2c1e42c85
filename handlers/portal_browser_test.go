package handlers_test

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/handlers"
	"servescope/handlers/consoletest"
)

const portalPage = `<!DOCTYPE html><html><head><meta charset="utf-8"><link rel="icon" href="data:,">
<meta name="htmx-config" content='%s'><script src="/htmx.js"></script></head><body>
<h2 id="own" class="box card status critical">The portal's own heading</h2><p id="cards">The portal's own id</p>
<div id="first" hx-get="%[2]s" hx-trigger="load"></div><div id="second" hx-get="%[2]s" hx-trigger="load"></div>
<div id="detail" hx-get="%s" hx-trigger="load"></div>
<iframe src="%s" onload="window.framed = true"></iframe><img id="chart" src="%s"></body></html>`

func TestPortalOnAnotherPort(t *testing.T) {
	t.Parallel()
	for name, htmx := range htmxVersions {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newTab(t)
			routes := http.NewServeMux()
			portal := httptest.NewServer(routes)
			t.Cleanup(portal.Close)
			c := newConsole(t)
			proxy := c.addProxy(fake.Fleet(1)...)
			c.access = handlers.Access{Token: secret, EmbedOrigins: []string{portal.URL}}
			gateway := startBehindGateway(c, portal.URL)

			snippet := func(panel string, i int) string {
				return html.EscapeString(c.snippetURLs(panel, asOperator...)[i].String())
			}
			page := fmt.Sprintf(portalPage, htmx.config, snippet("instances", 1), snippet("instance?id=node-000", 1), snippet("summary", 0), snippet("chart?name=cpu", 2))
			routes.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, page) })
			routes.HandleFunc("/htmx.js", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, htmx.file) })

			b.Open(portal.URL)
			b.WaitFor(`getComputedStyle(document.querySelector("#second .card")).display === "flex" && window.framed && chart.naturalWidth === 720 && window.servescopeGuest`)
			b.Click("#detail .raw summary")
			proxy.Set(fake.Fleet(2)...)
			c.step()
			b.pass(poll)
			b.WaitFor(`[first, second].every(panel => panel.querySelectorAll(".card").length === 2)`)
			b.Eval(`void (detail.querySelector("h1").old = true)`, nil)
			b.pass(poll)
			b.WaitFor(`!detail.querySelector("h1").old`)
			select {
			case <-gateway.framePolled:
			case <-time.After(consoletest.Timeout):
				t.Error("the iframe does not poll")
			}
			for claim, js := range map[string]string{
				"links lead to the console":    fmt.Sprintf(`[...document.querySelectorAll("a")].every(a => a.getAttribute("href").startsWith(%q))`, gateway.url+"/scope/"),
				"no id clashes":                `!document.querySelector(".servescope [id]")`,
				"no style leaks out":           `(s => s.fontSize + s.color + s.paddingLeft)(getComputedStyle(own)) === "24pxrgb(0, 0, 0)0px" && getComputedStyle(document.body).margin === "8px"`,
				"an open section stays open":   `detail.querySelector(".raw").open`,
				"each panel is there once":     `document.querySelectorAll(".servescope").length === 3`,
				"a live panel does not say so": `getComputedStyle(detail.querySelector(".stale-mark")).visibility === "hidden"`,
			} {
				var holds bool
				if b.Eval(js, &holds); !holds {
					t.Errorf("not so: %s", claim)
				}
			}
			if errors := b.Errors(); len(errors) > 0 {
				t.Errorf("console errors: %q", errors)
			}

			gateway.dead.Store(true)
			b.pass(poll)
			b.Eval(`document.getAnimations().forEach((animation) => (animation.currentTime += 10000))`, nil)
			b.WaitFor(`getComputedStyle(first.querySelector(".stale-mark")).visibility === "visible"`)
			b.WaitFor(`first.querySelectorAll(".card").length === 2 && !document.body.innerText.includes("Please log in")`)
			gateway.dead.Store(false)
			b.pass(poll)
			b.WaitFor(`getComputedStyle(first.querySelector(".stale-mark")).visibility === "hidden"`)
		})
	}
}

// gateway is a reverse proxy that serves the console under /scope, or a login page while dead is set.
type gateway struct {
	url  string
	dead atomic.Bool
	// framePolled gets a value when a framed panel polls.
	framePolled chan struct{}
}

func startBehindGateway(c *console, portal string) *gateway {
	t := c.T
	t.Helper()
	server := httptest.NewUnstartedServer(nil)
	g := &gateway{url: "http://" + server.Listener.Addr().String(), framePolled: make(chan struct{}, 100)}
	c.access.PublicURL = *must(url.Parse(g.url + "/scope"))(t)
	c.start()
	relay := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: strings.TrimPrefix(c.URL, "http://")})
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/embed/") && r.URL.Query().Has("poll") {
			g.framePolled <- struct{}{}
		}
		if !g.dead.Load() {
			relay.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Access-Control-Allow-Origin", portal)
		w.Header().Set("Access-Control-Allow-Headers", "*")
		fmt.Fprint(w, "<form>Please log in</form>")
	})
	server.Start()
	t.Cleanup(server.Close)
	return g
}
