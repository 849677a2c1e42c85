package main

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
)

func wantCannotTell(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.HasPrefix(err.Error(), "cannot tell: ") || !strings.Contains(err.Error(), cause) {
		t.Errorf("got the error %v, want that it cannot tell because of %q", err, cause)
	}
}

func TestStatusPrintsModelsAndFindingsAndExitsAsDiagnoseDoes(t *testing.T) {
	t.Parallel()
	proxy, s := fake.NewProxy(t, silent("a\x1b[2J"), atCPU("b", 1)), testSettings(t)
	c := startWith(t, s, "--proxy", proxy.Address, "--engine", newEngine(t, 0.5).Address, "--token", "hunter")
	_, err := runCommand(t, "status", "--server", c.URL, "--wait", "1h")
	wantCannotTell(t, err, "--token")

	// It finds the console by its data folder.
	text, err := runCommand(t, "status", "--data-dir", s.dataDir, "--token", "hunter")
	if !errors.Is(err, foundWarnings) {
		t.Errorf("with a warning: %v", err)
	}
	wantPhrases(t, text, "1 incident on 3 Instances (2 alive)", "Requests/s", "WARNING  a", "[instance_stale]", "Advice:", "Not checked: ")
	wantNoPhrases(t, text, "\x1b")

	proxy.Set(atCPU("a\x1b[2J", 1), atCPU("b", 1))
	text, err = runCommand(t, "status", "--server", c.URL, "--token", "hunter", "--json", "--wait", "1m", "--for", "1s")
	var status struct {
		AllClear bool `json:"all_clear"`
		Models   []struct{ Model string }
	}
	if err != nil || json.Unmarshal([]byte(text), &status) != nil || !status.AllClear || len(status.Models) != 2 {
		t.Errorf("after the recovery: %v: %s", err, text)
	}
}

func TestStatusCannotTellWithoutEvidence(t *testing.T) {
	t.Parallel()
	s := testSettings(t)
	writeFile(t, s.thresholds, "delays: {fire_after_seconds: 3600}\n")
	early := startWith(t, s, "--proxy", fake.RefusedAddress(t))
	text, err := runCommand(t, "status", "--server", early.URL)
	wantCannotTell(t, err, "cannot be read")
	wantPhrases(t, text, "Cannot tell on 0 Instances")

	_, err = runCommand(t, "status", "--data-dir", t.TempDir())
	wantCannotTell(t, err, "no console runs on")

	other, stuck := fake.NewServer(t), fake.NewServer(t)
	other.Break(fake.Text("{}"))
	stuck.Break(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Servescope-Age-Ms", "600000")
		_, _ = io.WriteString(w, `{"all_clear":true}`)
	}))
	for server, cause := range map[string]string{fake.RefusedAddress(t): "connection refused", other.Address: "not a console's", stuck.Address: "10 min ago"} {
		text, err := runCommand(t, "status", "--server", server, "--json")
		if wantCannotTell(t, err, cause); text != "" {
			t.Errorf("%s: it printed %q", cause, text)
		}
	}
}

func TestStatusWaitsForAnAllClearThatLasts(t *testing.T) {
	t.Parallel()
	const wait, hold = time.Minute, 30 * time.Second
	for name, test := range map[string]struct {
		troubleFrom, troubleTo, wantTook time.Duration
		wantClear                        bool
	}{
		"a healthy fleet":             {0, 0, hold, true},
		"a fault that is yet to fire": {15 * time.Second, time.Hour, wait, false},
		"a late recovery":             {15 * time.Second, 50 * time.Second, 50*time.Second + hold, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			status, err := awaitAllClear(t.Context(), wait, hold, func() (*consoleStatus, error) {
				return &consoleStatus{AllClear: new(time.Since(began) < test.troubleFrom || time.Since(began) >= test.troubleTo)}, nil
			})
			if took := time.Since(began); err != nil || *status.AllClear != test.wantClear || took != test.wantTook {
				t.Errorf("%s: all-clear %t after %s (%v), want %t after %s", name, *status.AllClear, took, err, test.wantClear, test.wantTook)
			}
		})
	}
}
