package main

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	fake "servescope/collector/cacheroute/cacheroutetest"
)

func TestBadSettingsAreRefused(t *testing.T) {
	t.Parallel()
	refused, file := fake.RefusedAddress(t), filepath.Join(t.TempDir(), "file")
	writeFile(t, file, "")
	busy := testSettings(t)
	startWith(t, busy)
	for _, test := range [][]string{
		{"at least 200ms", "--poll", "199ms"},
		{"--retention", "--retention", "0"},
		{"--retention-size", "--retention-size", "plenty"},
		{"host:port", "--listen", "8202"},
		{"choose another address", "--listen", fake.NewServer(t).Address},
		{"contradict", "--token", "hunter2", "--no-auth"},
		{`"--token" flag: it is empty`, "--token", ""},
		{`"--data-dir" flag: it is empty`, "--data-dir", " "},
		{"1 to 10000", "--demo=10001"},
		{"--demo=40", "--demo", "40"},
		{"never mixed", "--demo", "--proxy", refused},
		{"--proxy: scheme", "--proxy", "ftp://ops:hunter2@" + refused},
		{"--scheduler: the port", "--scheduler", "ops:hunter2@127.0.0.1:0"},
		{"choose another folder", "--data-dir", filepath.Join(file, "data")},
		{"another servescope", "--data-dir", busy.dataDir},
	} {
		_, err := launch(t, testSettings(t), test[1:]...)
		if text := fmt.Sprint(err); !strings.Contains(text, test[0]) || strings.Contains(text, "hunter2") {
			t.Errorf("servescope %q: %v, want %q", test[1:], err, test[0])
		}
	}
}

func TestOtherAddressesThanLoopbackNeedADecision(t *testing.T) {
	for _, test := range []struct {
		listen, token string
		open, ok      bool
	}{
		{listen: "localhost:8202", ok: true},
		{listen: "[::1]:8202", ok: true},
		{listen: ":8202"},
		{listen: "0.0.0.0:8202"},
		{listen: "console.test:8202"},
		{listen: ":8202", token: "t", ok: true},
		{listen: ":8202", open: true, ok: true},
	} {
		s := defaultSettings()
		s.listen, s.access.Token, s.access.Open = test.listen, test.token, test.open
		if err := s.validate(); (err == nil) != test.ok {
			t.Errorf("%+v: %v", test, err)
		}
	}
}

func TestVariablesStandInForFlags(t *testing.T) {
	a, b := fake.NewProxy(t, fake.Instance{ID: "a"}), fake.NewProxy(t, fake.Instance{ID: "b"})
	dir := t.TempDir()
	t.Setenv("SERVESCOPE_PROXY", a.Address+", "+b.Address)
	t.Setenv("SERVESCOPE_DATA_DIR", dir)
	t.Setenv("SERVESCOPE_RETENTION", "14d")
	t.Setenv("SERVESCOPE_RETENTION_SIZE", "1GiB")
	start(t, "--retention-size", "2GiB").waitForText("/", "2 / 2 alive", "History is kept in "+dir+" for 14d, up to 2GiB")

	t.Setenv("SERVESCOPE_POLL", "often")
	_, err := launch(t, testSettings(t))
	wantPhrases(t, fmt.Sprint(err), "SERVESCOPE_POLL", "often")
}

func TestWhoIsServed(t *testing.T) {
	t.Parallel()
	proxy := fake.NewProxy(t, fake.Fleet(1)...).Address
	local, guarded, open := start(t, "--proxy", proxy), start(t, "--proxy", proxy, "--token", "s3:cret"), start(t, "--proxy", proxy, "--no-auth")
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("anyone:s3:cret"))
	for _, test := range []struct {
		console     *console
		header, has string
		want        int
	}{
		{local, "Host", "LOCALHOST:1234", http.StatusOK},
		{local, "Host", "[::1]", http.StatusOK},
		{local, "Host", "console.test", http.StatusForbidden},
		{local, "Host", "127.0.0.1.console.test", http.StatusForbidden},
		{open, "Host", "console.test", http.StatusOK},
		{guarded, "Authorization", "Bearer s3:cret", http.StatusOK},
		{guarded, "Authorization", basic, http.StatusOK},
		{guarded, "Authorization", "Bearer s3", http.StatusUnauthorized},
		{guarded, "Host", "localhost", http.StatusUnauthorized},
	} {
		for _, path := range []string{"/", "/fragments/instances", "/charts/cpu.svg", "/api/v1/instances", "/api/v1/diagnostics"} {
			reply := test.console.get(path, test.header, test.has)
			if reply.status != test.want || test.want != http.StatusOK && strings.Contains(reply.body, "node-000") {
				t.Errorf("GET %s with %s: %s is %d, want %d", path, test.header, test.has, reply.status, test.want)
			}
		}
	}
	guarded.body("/healthz")
}
