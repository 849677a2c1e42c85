package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
)

// behind returns the URL of a gateway to the store. answer reports whether it has answered a request itself.
func (s filledStore) behind(t *testing.T, answer func(w http.ResponseWriter, query url.Values) bool) string {
	store := s.Handler()
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the store refuses one that is cut off
		query, _ := url.ParseQuery(string(body))
		if r.Body = io.NopCloser(bytes.NewReader(body)); !answer(w, query) {
			store.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(gateway.Close)
	return gateway.URL
}

var sliceLength = regexp.MustCompile(`\[(\d+ms)\]$`)

func (s filledStore) testSmallerSlices(t *testing.T) {
	var refused atomic.Int64
	gateway := s.behind(t, func(w http.ResponseWriter, query url.Values) bool {
		match := sliceLength.FindStringSubmatch(query.Get("query"))
		if match == nil || must(time.ParseDuration(match[1]))(t) <= 10*time.Minute {
			return false
		}
		refused.Add(1)
		http.Error(w, "too many samples", http.StatusUnprocessableEntity)
		return true
	})
	d := runDiagnose(t, s.lastHourOf(gateway, "hang-15s")...)
	d.want(t, 2, "stalled on b")
	s.wantTime(t, "its start", d.Findings[0].SinceS, incident.from, 15*time.Second)
	if n := refused.Load(); n == 0 || n > 4 {
		t.Errorf("%d queries were refused, where halving 2 h takes 4", n)
	}
}

func (s filledStore) testBackOff(t *testing.T) {
	var busyUntil atomic.Pointer[time.Time]
	gateway := s.behind(t, func(w http.ResponseWriter, _ url.Values) bool {
		if busyUntil.CompareAndSwap(nil, new(time.Now().Add(2*time.Second))) {
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusTooManyRequests)
			return true
		}
		if time.Now().Before(*busyUntil.Load()) {
			t.Error("a request came before the time that the store gave")
		}
		return false
	})
	runDiagnose(t, s.lastHourOf(gateway, "healthy")...).want(t, 0)
}

func (s filledStore) testFailure(t *testing.T) {
	gateway := s.behind(t, func(w http.ResponseWriter, query url.Values) bool {
		if query.Get("time") < s.at(-time.Minute) {
			return false
		}
		http.Error(w, "the tenant is suspended", http.StatusForbidden)
		return true
	})
	d := runDiagnose(t, inNamespace(gateway, "night", "--from", s.at(-4*time.Hour), "--to", s.at(0))...)
	d.want(t, 1)
	wantPhrases(t, d.Doubt, "403", "the tenant is suspended")
	d = runDiagnose(t, inNamespace(gateway, "night", "--from", s.at(-6*time.Hour), "--to", s.at(0))...)
	if d.want(t, 2, "stalled on b"); d.Doubt == "" {
		t.Error("it should say that the end was not read")
	}
}

func (s filledStore) testOutage(t *testing.T) {
	var down atomic.Bool
	gateway := s.behind(t, func(w http.ResponseWriter, _ url.Values) bool {
		if !down.Load() {
			return false
		}
		w.WriteHeader(http.StatusBadGateway)
		return true
	})
	c := watch(t, gateway, "exported")
	before := c.Findings("rule=gpu_fault")
	down.Store(true)
	c.waitForSource(gateway, "502")
	c.waitForText("/fragments/findings", "Unconfirmed")
	for _, in := range c.Instances("") {
		if in.State != "unknown" {
			t.Errorf("%s is %s while the store is down", in.ID, in.State)
		}
	}
	down.Store(false)
	c.waitForSource(gateway, "")
	if after := c.Findings("rule=gpu_fault&state=all"); len(before) != 1 || len(after) != 1 || after[0].State != "current" || after[0].SinceS != before[0].SinceS {
		t.Errorf("the finding should go on: %+v, then %+v", before, after)
	}
}

func TestDiagnoseCannotTellFromWhatIsNoStore(t *testing.T) {
	t.Parallel()
	answering := func(status int, body string) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body) // the command's error shows a failure
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	for address, cause := range map[string]string{
		"user:secret@" + fake.RefusedAddress(t):                    "connection refused",
		answering(http.StatusOK, "<html>Grafana"):                  "not that of a Prometheus query API",
		answering(http.StatusOK, `{"status":"success","data":{}}`): "not that of a Prometheus query API",
		answering(http.StatusNotFound, ""):                         "ends in /prometheus",
		answering(http.StatusUnauthorized, ""):                     "401",
	} {
		d := runDiagnose(t, "--prometheus", address)
		d.want(t, 1)
		wantPhrases(t, d.Doubt, cause)
		wantNoPhrases(t, d.Doubt, "secret")
	}
}

func TestDiagnoseRefusesBadFlags(t *testing.T) {
	t.Parallel()
	store := "--prometheus " + fake.RefusedAddress(t)
	for line, want := range map[string]string{
		"--since 1h": "--prometheus URL",
		store + " --since 1h --from 2026-03-14T02:00": "either --since or --from",
		store + " --from yesterday":                   "--from: \"yesterday\" is not a time",
		store + " --from 2000 --to 1000":              "must begin before it ends",
		store + " --from 2999-01-01T00:00":            "in the future",
		store + " --report .":                         "is a folder",
		store + " --report nowhere/report.html":       "--report: ",
		store + " --since 401d":                       "limit of 400d",
		store + " --prometheus-selector {a=}":         "--prometheus-selector: ",
	} {
		if _, err := runCommand(t, append([]string{"diagnose"}, strings.Fields(line)...)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}
