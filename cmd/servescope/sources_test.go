package main

import (
	"os"
	"slices"
	"testing"

	fake "servescope/collector/cacheroute/cacheroutetest"
)

func TestWithoutSourcesItShowsThisMachine(t *testing.T) {
	t.Parallel()
	hostname, _ := os.Hostname()
	c := start(t)
	if in := c.waitForInstances("", 1)[0]; in.ID != hostname || in.State != "alive" || in.Badges.CPU != "EPYC 7763" {
		t.Errorf("got %+v, want %s, alive, with its CPU", in, hostname)
	}
	overview := c.page("/").text()
	wantPhrases(t, overview, "this machine", "Memory 75 %", "add one with --proxy")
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
	card := c.page("/").first(".card").attribute("href")
	for _, path := range []string{"/", card, "/charts/cpu", "/instances/nobody"} {
		wantPhrases(t, c.get(path).body, "Demo: simulated fleet")
	}
	wantPhrases(t, c.body("/charts/cpu.svg"), "Simulated")
	wantPhrases(t, c.get("/charts/cpu.csv").header.Get("Content-Disposition"), "simulated")
	for _, path := range []string{"/api/v1/instances", "/api/v1/history?signal=cpu", "/api/v1/diagnostics"} {
		wantPhrases(t, c.body(path), `"simulated":true`)
	}
	if written, _ := os.ReadDir(s.dataDir); len(written) > 0 {
		t.Errorf("the demo wrote %v into the real data folder", written)
	}
}

func TestHardwareIsFilledInOnlyOnEvidence(t *testing.T) {
	t.Parallel()
	onLoopback := func(id string, agent *fake.Agent) fake.Instance {
		return fake.Instance{ID: id, Host: "127.0.0.1", Agent: agent}
	}
	named := onLoopback("other host name", &fake.Agent{MemoryMiB: ownMemoryMiB, Interface: ownInterface})
	named.Edit = func(row fake.Object) {
		row["resource"].(fake.Object)["raw_resource"].(fake.Object)["hostname"] = "elsewhere.test"
	}
	c := start(t, "--proxy", fake.NewProxy(t,
		fake.Instance{ID: "here", Agent: &fake.Agent{MemoryMiB: ownMemoryMiB, Interface: ownInterface}},
		onLoopback("tunnel", &fake.Agent{}),
		onLoopback("no agent", nil),
		onLoopback("same memory", &fake.Agent{MemoryMiB: ownMemoryMiB}),
		onLoopback("same interface", &fake.Agent{Interface: ownInterface}),
		named,
	).Address)
	c.waitForInstances("", 6)
	c.waitForText("/instances/here", "CPU: EPYC 7763", "AMD EPYC 7763 64-Core Processor")
	if got := c.ids("q=epyc"); !slices.Equal(got, []string{"here"}) {
		t.Errorf("this machine's CPU went to %q, want here alone", got)
	}
}
