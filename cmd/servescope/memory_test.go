package main

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/spf13/pflag"
)

// At 10,000 Instances, a Snapshot and the Proxy's reply behind it take 200 MiB.
func TestNothingKeepsTheSnapshotThatTheLastViewerSaw(t *testing.T) {
	t.Parallel()
	clock := newSimulatedClock()
	simulated := simulate(t, clock, 4, 4)
	s, flags := defaultSettings(), pflag.NewFlagSet("", pflag.ContinueOnError)
	s.register(flags)
	args := []string{"--data-dir", t.TempDir(), "--proxy", simulated.Proxies[0]}
	for _, e := range simulated.Engines {
		args = append(args, "--engine", e.URL)
	}
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	var cleanup closers
	t.Cleanup(func() { _ = cleanup.close() })
	loop, routes, err := connectStepped(s, clock, &cleanup)
	if err != nil {
		t.Fatal(err)
	}
	poll := func(times int) {
		for range times {
			clock.ns.Add(int64(10 * time.Second))
			loop.Step(t.Context())
		}
	}

	poll(6)
	viewed := loop.Snapshot()
	for _, path := range []string{"/", "/engines", "/findings", "/instances/" + url.PathEscape(viewed.Instances[0].ID), "/api/v1/models"} {
		reply := httptest.NewRecorder()
		if routes.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1"+path, nil)); reply.Code != http.StatusOK {
			t.Fatalf("%s: %d %.300s", path, reply.Code, reply.Body)
		}
	}
	snapshot, targets := weak.Make(viewed), weak.Make(&viewed.EngineGroups[0].Members[0])
	var replies []weak.Pointer[byte]
	for _, in := range viewed.Instances {
		if in.Raw != nil {
			replies = append(replies, weak.Make(&in.Raw[0]))
		}
	}
	poll(3)

	eventually(t, func() string {
		switch runtime.GC(); {
		case snapshot.Value() != nil:
			return "the Snapshot is still in memory"
		case targets.Value() != nil:
			return "its targets are still in memory"
		case len(replies) == 0 || replies[0].Value() != nil:
			return "the Proxy's reply is still in memory, or was not read"
		}
		return ""
	})
	runtime.KeepAlive(routes)
	runtime.KeepAlive(loop)
}
