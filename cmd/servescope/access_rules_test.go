package main

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/labstack/echo/v4"

	"servescope/collector/cacheroute/cacheroutetest"
	"servescope/handlers"
)

const secret = "correct horse"

var asOperator = []string{"Authorization", "Bearer " + secret}

// everyRoute returns a request for each entry of the real route table.
func everyRoute(t *testing.T) (routes []echo.Route) {
	t.Helper()
	for _, route := range handlers.New(handlers.Config{}).Routes() {
		path := regexp.MustCompile(`:\w+|\*`).ReplaceAllString(route.Path, "summary")
		routes = append(routes, echo.Route{Method: route.Method, Path: path})
	}
	if len(routes) < 30 {
		t.Fatalf("the route table has only %d entries", len(routes))
	}
	return routes
}

func isPublic(path string) bool { return path == "/healthz" || strings.HasPrefix(path, "/assets/") }

// snippetURLs returns the URLs that the Embed page offers: iframe, fragment and, for a chart, image.
func (c *console) snippetURLs(panel string, headers ...string) (urls []*url.URL) {
	c.t.Helper()
	for _, snippet := range parseHTML(c.get("/share/"+panel, headers...).body).all("pre") {
		tag := parseHTML(snippet.text()).first("body").first("*")
		address, err := url.Parse(tag.attribute("src") + tag.attribute("hx-get"))
		if err != nil {
			c.t.Fatal(err)
		}
		urls = append(urls, address)
	}
	if len(urls) < 2 {
		c.t.Fatalf("%s has %d snippets", panel, len(urls))
	}
	return urls
}

func TestEveryRouteNeedsTheToken(t *testing.T) {
	c := start(t, "--proxy", cacheroutetest.NewProxy(t, cacheroutetest.Fleet(2)...).Address, "--token", secret)
	for _, route := range append(everyRoute(t), echo.Route{Method: http.MethodGet, Path: "/no/such/route"}) {
		want := http.StatusUnauthorized
		if isPublic(route.Path) {
			want = http.StatusOK
		}
		for _, credentials := range [][]string{nil, {"Authorization", "Bearer wrong"}} {
			if got := c.send(route.Method, route.Path, credentials...); got.status != want || strings.Contains(got.body, "node-000") {
				t.Errorf("%s %s with %q: status %d, want %d", route.Method, route.Path, credentials, got.status, want)
			}
		}
		if got := c.send(route.Method, route.Path, asOperator...); got.status == http.StatusUnauthorized {
			t.Errorf("%s %s refuses the token", route.Method, route.Path)
		}
	}
}

func TestSignedURLOpensOnePanelAndNothingElse(t *testing.T) {
	c := start(t, "--proxy", cacheroutetest.NewProxy(t, cacheroutetest.Fleet(2)...).Address, "--token", secret)
	eventually(t, func() string { return lacking(c.get("/api/v1/instances", asOperator...).body, "node-001") })

	for _, signed := range append(c.snippetURLs("instance?id=node-000", asOperator...), c.snippetURLs("chart?name=cpu&instance=node-000", asOperator...)...) {
		own := signed.RequestURI()
		for _, looks := range []string{"", "&theme=dark&width=400", "&poll=1"} {
			got := c.get(own + looks)
			if got.status != http.StatusOK {
				t.Errorf("%s: status %d", own+looks, got.status)
			}
			wantNoPhrases(t, got.body, secret, "/share/")
			for _, link := range parseHTML(got.body).all("a") {
				wantNoPhrases(t, link.attribute("href"), "sig=")
			}
		}
		others := []string{strings.Replace(own, "node-000", "node-001", 1), own + "&own=1", own + "&id=node-001", own + "&instance=node-001"}
		for _, other := range others {
			if got := c.get(other); got.status != http.StatusUnauthorized {
				t.Errorf("%s: status %d", other, got.status)
			}
		}
		for _, route := range everyRoute(t) {
			if got := c.send(route.Method, route.Path+"?"+signed.RawQuery); !isPublic(route.Path) && got.status != http.StatusUnauthorized {
				t.Errorf("%s %s opens with the signature of %s: status %d", route.Method, route.Path, signed.Path, got.status)
			}
		}
	}
}

func TestWritesFromAnotherSiteAreRefused(t *testing.T) {
	c := start(t, "--embed-origin", "http://portal.test")
	for _, route := range everyRoute(t) {
		for _, headers := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Origin", "http://portal.test"}} {
			if got := c.send(http.MethodPost, route.Path, headers...); !isPublic(route.Path) && got.status != http.StatusForbidden {
				t.Errorf("POST %s with %q: status %d", route.Path, headers, got.status)
			}
		}
	}
}

func TestOnlyEmbedOriginsMayFetchOrFrame(t *testing.T) {
	c := start(t, "--embed-origin", "HTTPS://Portal.test:443/")
	for _, tc := range []struct {
		path, origin string
		granted      bool
	}{
		{"/fragments/summary", "https://portal.test", true},
		{"/charts/cpu.svg", "https://portal.test", true},
		{"/fragments/summary", "https://portal.test:8443", false},
		{"/fragments/summary", "null", false},
		{"/api/v1/instances", "https://portal.test", false},
		{"/share/summary", "https://portal.test", false},
	} {
		for _, method := range []string{http.MethodOptions, http.MethodGet} {
			got := c.send(method, tc.path, "Origin", tc.origin, "Access-Control-Request-Headers", "hx-request")
			if granted := got.header.Get("Access-Control-Allow-Origin") != ""; granted != tc.granted {
				t.Errorf("%s %s from %s: granted = %v", method, tc.path, tc.origin, granted)
			}
		}
	}
	wantPhrases(t, c.get("/embed/summary").header.Get("Content-Security-Policy"), "default-src 'self'", "frame-ancestors 'self' https://portal.test")
	wantNoPhrases(t, c.get("/").header.Get("Content-Security-Policy"), "portal.test", "unsafe")
}

func TestBadAccessURLsAreRefused(t *testing.T) {
	for _, args := range [][]string{
		{"--embed-origin", "*"}, {"--embed-origin", "https://*.test"}, {"--embed-origin", "https://portal.test/page"},
		{"--public-url", "ops.test/scope"}, {"--public-url", "https://user:hunter2@ops.test"},
	} {
		if _, err := launch(t, testSettings(t), args...); err == nil || !strings.Contains(err.Error(), args[0]) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", args, err)
		}
	}
}

// Reverse proxies differ in whether they strip the prefix and whether they decode %2F.
func TestEveryLinkWorksUnderAPathPrefix(t *testing.T) {
	for name, rewrite := range map[string]func(*url.URL){
		"kept":     func(*url.URL) {},
		"stripped": func(u *url.URL) { u.Path, u.RawPath = strings.TrimPrefix(u.Path, "/ops/scope"), "" },
	} {
		t.Run(name, func(t *testing.T) {
			gateway := httptest.NewUnstartedServer(nil)
			public := "http://" + gateway.Listener.Addr().String()
			proxy := cacheroutetest.NewProxy(t, cacheroutetest.Instance{ID: "上海/a800 03"}, cacheroutetest.Instance{ID: ".."})
			direct := start(t, "--proxy", proxy.Address, "--public-url", public+"/ops/scope/")
			direct.waitForInstances("", 2)
			gateway.Config.Handler = &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
				r.Out.URL.Scheme, r.Out.URL.Host = "http", strings.TrimPrefix(direct.url, "http://")
				rewrite(r.Out.URL)
			}}
			gateway.Start()
			defer gateway.Close()

			c := &console{t: t, url: public}
			for _, page := range []string{"/", "/engines", "/instances/%E4%B8%8A%E6%B5%B7%2Fa800%2003", "/charts/cpu", "/share/summary", "/embed/instances", "/fragments/topology"} {
				for _, tag := range c.page("/ops/scope" + page).all("*") {
					link := tag.attribute("href") + tag.attribute("src") + tag.attribute("action") + tag.attribute("hx-get") + tag.attribute("data-copy-url")
					if link = strings.TrimPrefix(link, public); link == "" || strings.Contains(link, proxy.Address+"/debug") {
						continue
					}
					if got := c.get(link); !strings.HasPrefix(link, "/ops/scope/") || got.status != http.StatusOK {
						t.Errorf("%s links to %s: status %d", page, link, got.status)
					}
				}
			}
		})
	}
}

func TestPublicHostNameIsServedWithoutAToken(t *testing.T) {
	c := start(t, "--public-url", "https://ops.test/scope")
	for host, want := range map[string]int{"ops.test": 200, "OPS.test:443": 200, "ops.test.example": 403} {
		if got := c.get("/scope", "Host", host); got.status != want {
			t.Errorf("Host %s: status %d, want %d", host, got.status, want)
		}
	}
}
