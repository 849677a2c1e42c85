package main

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	fake "servescope/collector/cacheroute/cacheroutetest"
)

func TestAnOutageKeepsTheEvidence(t *testing.T) {
	t.Parallel()
	proxy, scheduler := fake.NewProxy(t, fake.Fleet(2)...), fake.NewScheduler(t)
	c := start(t, "--proxy", proxy.Address, "--scheduler", scheduler.Address)
	c.waitForText("/", "2 / 2 alive", "Scheduler registered")

	scheduler.Break(fake.Status(http.StatusBadGateway))
	c.waitForText("/", "Scheduler unreachable", scheduler.Address, "502", "2 / 2 alive")
	wantPhrases(t, c.page("/fragments/topology").text(), "unavailable", "observed", "node-001", "library")

	proxy.Break(fake.Text(`<form id="login">`))
	c.waitForText("/", "Proxy unreachable", proxy.Address, "answered HTML", "Showing its data from", "2 at the last read", "GPU: 2×L40S")
	wantNoPhrases(t, c.page("/").text(), "0 / 0", "0 / 2", "No Instance needs attention")
	c.waitForInstances("state=unknown", 2)
	wantPhrases(t, c.page("/instances/node-001").text(), "State unknown", "answered HTML", "NVIDIA L40S")

	// It comes back restarted, and so has forgotten one.
	proxy.Set(fake.Fleet(1)...)
	proxy.Break(nil)
	c.waitForText("/", "1 / 1 alive", "1 gone")
	wantPhrases(t, c.page("/instances/node-001").text(), "Gone", "NVIDIA L40S")
	wantPhrases(t, c.log.String(), "trouble began", "answered HTML", "trouble ended")
}

func TestAProxyThatNeverAnswersDelaysNothingElse(t *testing.T) {
	t.Parallel()
	refused, dataPlane, hung := fake.RefusedAddress(t), fake.NewServer(t), fake.NewServer(t)
	hung.Break(fake.Hang())
	good := fake.NewProxy(t, fake.Fleet(1)...)
	c := start(t, "--proxy", hung.Address, "--proxy", refused, "--proxy", dataPlane.Address, "--proxy", good.Address)
	good.Set(fake.Fleet(2)...)
	c.waitForText("/fragments/summary", "2 / 2 alive", "1 / 4 up", refused, "connection refused", dataPlane.Address, "data-plane port")
}

func TestViewersCauseNoRequests(t *testing.T) {
	t.Parallel()
	proxy := fake.NewProxy(t, fake.Fleet(3)...)
	c := start(t, "--proxy", proxy.Address, "--poll", "1h")
	eventually(t, func() string { return lacking(fmt.Sprint(proxy.Requests()), fake.LoadsPath) })
	before := len(proxy.Requests())
	for viewer := range 20 {
		for _, path := range []string{"/", "/instances/node-001", "/fragments/sources", "/charts/cpu.svg", "/api/v1/instances", "/api/v1/diagnostics"} {
			c.get(fmt.Sprintf("%s?q=%d", path, viewer))
		}
	}
	if after := len(proxy.Requests()); after != before {
		t.Errorf("viewers caused %d requests", after-before)
	}

	etag := c.get("/fragments/instances").header.Get("ETag")
	if again := c.get("/fragments/instances", "If-None-Match", etag); again.status != http.StatusNotModified {
		t.Errorf("an unchanged panel was sent again, with status %d", again.status)
	}
}

func TestCredentialsGoOnlyToTheirSource(t *testing.T) {
	t.Parallel()
	proxy := fake.NewProxy(t, fake.Fleet(1)...)
	proxy.Handle(fake.LinksPath, fake.Status(http.StatusForbidden))
	proxy.Wrap(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, password, _ := r.BasicAuth(); password != "hunter2" || r.URL.Query().Get("key") != "hunter2" {
				t.Errorf("%s came without its credentials", r.URL.Path)
			}
			next.ServeHTTP(w, r)
		})
	})
	withSecrets := func(address string) string { return "http://hunter2:hunter2@" + address + "/?key=hunter2" }
	s := testSettings(t)
	c := startWith(t, s, "--proxy", withSecrets(proxy.Address), "--scheduler", withSecrets(fake.RefusedAddress(t)))
	c.waitForText("/", "node-000", "403", "connection refused")

	raw := url.Values{"source": {"http://" + proxy.Address}, "route": {fake.StatusPath}}
	for _, path := range []string{
		"/", "/instances/node-000", "/api/v1/instances", "/api/v1/diagnostics", "/api/v1/raw?" + raw.Encode(),
		"/charts/cpu.svg?instance=node-000", "/charts/cpu.csv?instance=node-000",
	} {
		wantNoPhrases(t, c.body(path), "hunter2")
	}
	c.stop()
	stored, err := os.ReadFile(filepath.Join(s.dataDir, "archive.db"))
	if err != nil {
		t.Fatal(err)
	}
	wantPhrases(t, c.log.String(), "connection refused")
	wantNoPhrases(t, c.log.String()+string(stored), "hunter2")
}
