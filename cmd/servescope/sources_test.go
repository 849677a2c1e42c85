package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"servescope/collector/cacheroute"
	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/handlers/consoletest"
)

func TestWithoutSourcesItShowsThisMachine(t *testing.T) {
	t.Parallel()
	hostname, _ := os.Hostname()
	c := start(t)
	if in := c.waitForInstances("", 1)[0]; in.ID != hostname || in.State != "alive" || in.Badges.CPU != "EPYC 7763" {
		t.Errorf("got %+v, want %s, alive, with its CPU", in, hostname)
	}
	overview := c.Page("/").Text()
	wantPhrases(t, overview, "this machine", "Memory 75 %", "For a CacheRoute fleet, add --proxy")
	wantNoPhrases(t, overview+c.log.String(), "unreachable", "refused", "imulated")
}

func TestDefaultPortsAreTriedOnlyWithoutSources(t *testing.T) {
	t.Parallel()
	guessed, scheduler := fake.NewProxy(t, fake.Instance{ID: "guessed"}), fake.NewScheduler(t)
	guessing := func() *settings {
		s := testSettings(t)
		s.guessedProxy, s.guessedScheduler = guessed.Address, scheduler.Address
		return s
	}

	given := startWith(t, guessing(), "--proxy", fake.NewProxy(t, fake.Instance{ID: "given"}).Address)
	if in := given.waitForInstances("", 1)[0]; in.ID != "given" {
		t.Errorf("listed %q, want given", in.ID)
	}
	if asked := slices.Concat(guessed.Requests(), scheduler.Requests()); len(asked) > 0 {
		t.Errorf("the default ports were asked %q", asked)
	}
	startWith(t, guessing()).waitForText("/", "this machine", "guessed", "Scheduler registered")
}

func TestOneProxyUnderSeveralSpellings(t *testing.T) {
	t.Parallel()
	address := fake.NewProxy(t, fake.Fleet(2)...).Address
	c := start(t, "--proxy", address, "--proxy", "http://"+address+"/", "--proxy", " "+address+"/ ")
	c.waitForText("/fragments/summary", "2 / 2 alive", "Proxy up")
}

func TestDemoIsLabelledAndKeptApart(t *testing.T) {
	t.Parallel()
	s := testSettings(t)
	c := startWith(t, s, "--demo")
	c.waitForText("/fragments/summary", "registered")
	card := c.Page("/").First(".card").Attribute("href")
	for _, path := range []string{"/", card, "/charts/cpu", "/instances/nobody"} {
		wantPhrases(t, c.Get(path).Body, "Demo: simulated fleet")
	}
	wantPhrases(t, c.Body("/charts/cpu.svg"), "Simulated")
	wantPhrases(t, c.Get("/charts/cpu.csv").Header.Get("Content-Disposition"), "simulated")
	for _, path := range []string{"/api/v1/instances", "/api/v1/history?signal=cpu", "/api/v1/diagnostics", "/api/v1/alerts"} {
		wantPhrases(t, c.Body(path), `"simulated":true`)
	}
	wantPhrases(t, c.Body("/metrics"), `servescope_build_info{simulated="true"`)
	eventually(t, func() string { return lacking(c.Body("/api/v1/diagnostics"), `"kind":"engine"`, `"kind":"agent"`) })
	if written, _ := os.ReadDir(s.dataDir); len(written) > 0 {
		t.Errorf("the demo wrote %v into the real data folder", written)
	}
}

func newEngine(t testing.TB, kvUsage float64) *fake.Server {
	engine := fake.NewServer(t)
	engine.Handle("/metrics", consoletest.Metrics(consoletest.VLLM("m", kvUsage, 100, 5, 5)))
	return engine
}

func newAgent(t *testing.T, id, token string) *fake.Server {
	agent := fake.NewServer(t)
	agent.Handle(cacheroute.SnapshotRoute, consoletest.Agent(id, consoletest.AgentHost(id, "GPU-"+id), token, time.Now))
	return agent
}

func TestTargetsComeFromFlagsAFileAndTheTemplate(t *testing.T) {
	t.Parallel()
	flagged, listed, templated, agent := newEngine(t, 0.1), newEngine(t, 0.2), newEngine(t, 0.3), newAgent(t, "rack7", "sesame")
	file := filepath.Join(t.TempDir(), "targets.yml")
	writeFile(t, file, fmt.Sprintf("- {targets: [%q], labels: {instance_id: listed, role: decode}}", listed.Address))
	c := start(t, "--proxy", fake.NewProxy(t, fake.Instance{ID: "templated", Host: "127.0.0.1"}).Address, "--engine", "prefill="+flagged.Address,
		"--targets", file, "--engine-template", "http://"+strings.Replace(templated.Address, "127.0.0.1", "{host}", 1), "--agent", "http://:sesame@"+agent.Address)
	eventually(t, func() string {
		var reply struct {
			Targets []struct {
				URL, Instance, Role string
				Up                  bool
			}
		}
		c.Decode("/api/v1/engines", &reply)
		return lacking(fmt.Sprint(reply.Targets), fmt.Sprintf("{http://%s/metrics %[1]s prefill true}", flagged.Address),
			"{http://"+listed.Address+"/metrics listed decode true}", "{http://"+templated.Address+"/metrics templated  true}")
	})
	c.waitForSource(agent.Address, "")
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
		wantNoPhrases(t, c.Body(path), "hunter2")
	}
	c.stop()
	stored, err := os.ReadFile(filepath.Join(s.dataDir, "archive.db"))
	if err != nil {
		t.Fatal(err)
	}
	wantPhrases(t, c.log.String(), "connection refused")
	wantNoPhrases(t, c.log.String()+string(stored), "hunter2")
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

// A stepped loop waits for every read, so only the running program can show this.
func TestSourcesThatHangDripOrBreakOffAreNamedAndHoldUpNoOther(t *testing.T) {
	t.Parallel()
	drip := func(w http.ResponseWriter, r *http.Request) {
		for ; r.Context().Err() == nil; time.Sleep(50 * time.Millisecond) {
			_, _ = io.WriteString(w, " ")
			w.(http.Flusher).Flush()
		}
	}
	breakOff := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "1000")
		_, _ = io.WriteString(w, "[")
	}
	for name, test := range map[string]struct {
		fault http.Handler
		cause string
	}{
		"hang":      {fake.Hang(), "timed out"},
		"drip":      {http.HandlerFunc(drip), "timed out"},
		"break off": {http.HandlerFunc(breakOff), "cut off"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy, healthy := fake.NewProxy(t, atCPU("routed", 11)), fake.NewProxy(t, atCPU("healthy", 11))
			scheduler, engine, agent := fake.NewScheduler(t), newEngine(t, 0.5), newAgent(t, "measured", "")
			c := start(t, "--proxy", proxy.Address, "--proxy", healthy.Address, "--scheduler", scheduler.Address,
				"--engine", "http://"+engine.Address+"/metrics", "--agent", agent.Address)
			c.waitForInstances("state=alive", 3)
			servers := []*fake.Server{proxy.Server, scheduler, engine, agent}
			for _, server := range servers {
				c.waitForSource(server.Address, "")
				server.Break(test.fault)
			}
			healthy.Set(atCPU("healthy", 22))
			c.waitForCurve("signal=cpu&instance=healthy", having("22"))
			for _, server := range servers {
				c.waitForSource(server.Address, server.Address)
				c.waitForSource(server.Address, test.cause)
			}
			wantPhrases(t, c.Page("/instances/routed").Text(), "State unknown", "NVIDIA L40S")
			for _, server := range servers {
				server.Break(nil)
			}
			for _, server := range servers {
				c.waitForSource(server.Address, "")
			}
			c.waitForInstances("state=alive", 3)
		})
	}
}
