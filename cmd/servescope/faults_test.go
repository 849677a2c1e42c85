package main

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"servescope/collector/cacheroute"
	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/handlers/access"
	"servescope/handlers/agentapi"
)

// everySource is a console that watches one source of each kind, and a Proxy that stays healthy.
type everySource struct {
	*console
	// servers are the Proxy, the Scheduler, and the engine and the agent of one Instance.
	servers []*fake.Server
	proxy   *fake.Proxy
	healthy *fake.Proxy
	// scrapes drives the engine's counters.
	scrapes atomic.Int64
}

func watchEverySource(t *testing.T) *everySource {
	e := &everySource{proxy: fake.NewProxy(t, atCPU("routed", 11)), healthy: fake.NewProxy(t, atCPU("healthy", 11))}
	scheduler, engine, agent := fake.NewScheduler(t), fake.NewServer(t), newAgent(t, "measured", agentHost("rack7", "GPU-a"))
	engine.Handle("/metrics", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, vllm("m", 0.5, 100, 5, 5)(float64(e.scrapes.Add(1))))
	}))
	e.servers = []*fake.Server{e.proxy.Server, scheduler, engine, agent}
	e.console = start(t, "--proxy", e.proxy.Address, "--proxy", e.healthy.Address, "--scheduler", scheduler.Address,
		"--engine", "http://"+engine.Address+"/metrics", "--agent", agent.Address)
	e.waitForRecovery()
	return e
}

func (e *everySource) waitForRecovery() {
	e.t.Helper()
	e.waitForInstances("state=alive", 3)
	e.waitForNoText("/fragments/summary", "unreachable")
}

func (e *everySource) breakAll(fault http.Handler) {
	for _, server := range e.servers {
		server.Break(fault)
	}
}

// waitForFailures returns once every source is reported as down, for this cause.
func (e *everySource) waitForFailures(cause string) {
	e.t.Helper()
	for _, server := range e.servers {
		failure := regexp.MustCompile(server.Address + `/[^"]*` + cause)
		eventually(e.t, func() string {
			if diagnostics := e.body("/api/v1/diagnostics"); !failure.MatchString(diagnostics) {
				return fmt.Sprintf("no %s in %s", failure, diagnostics)
			}
			return ""
		})
	}
}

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
			e := watchEverySource(t)
			e.breakAll(test.fault)
			e.healthy.Set(atCPU("healthy", 22))
			e.waitForCurve("signal=cpu&instance=healthy", having("22"))
			e.waitForFailures(test.cause)
			wantPhrases(t, e.page("/instances/routed").text(), "State unknown", "NVIDIA L40S")
			e.breakAll(nil)
			e.waitForRecovery()
		})
	}
}

func TestSourcesThatFlapInventNoValuesAndLoseNoInstance(t *testing.T) {
	t.Parallel()
	e := watchEverySource(t)
	for range 5 {
		e.breakAll(fake.Status(http.StatusBadGateway))
		e.waitForFailures("502")
		e.breakAll(nil)
		e.waitForRecovery()
	}
	for query, want := range map[string]float64{"cpu&instance=routed": 11, "cpu&instance=" + e.servers[2].Address: 25, "kv_usage": 50} {
		e.waitForSamples("signal="+query, 1)
		for _, point := range e.history("signal=" + query) {
			if point[1] != nil && *point[1] != want {
				t.Errorf("%s has the value %v, want only %v", query, *point[1], want)
			}
		}
	}
	wantNoPhrases(t, e.page("/instances/routed").text(), "Vanished", "Went stale")
}

func TestSourcesThatRestartEmptyKeepTheirInstancesPages(t *testing.T) {
	t.Parallel()
	e := watchEverySource(t)
	e.waitForSamples("signal=throughput", 1)
	e.scrapes.Store(0)
	e.proxy.Set()
	e.servers[1].Handle(fake.ProxiesPath, fake.Text("[]"))
	e.servers[1].Handle(fake.KDNsPath, fake.Text("[]"))
	e.waitForText("/instances/routed", "Gone", "NVIDIA L40S")
	e.waitForText("/", "not registered")
	e.waitForCurve("signal=cpu&instance=routed", having("11"))

	e.proxy.Set(atCPU("routed", 22))
	e.waitForRecovery()
	e.waitForCurve("signal=cpu&instance=routed", having("22"))
	for _, point := range e.history("signal=throughput") {
		if point[1] != nil && *point[1] < 0 {
			t.Errorf("counters that began again gave a throughput of %v", *point[1])
		}
	}
}

func TestOtherHostsClocksChangeNoStateAgeOrChart(t *testing.T) {
	t.Parallel()
	for _, skew := range []time.Duration{-3 * time.Hour, 3 * time.Hour} {
		clock := func() time.Time { return time.Now().Add(skew) }
		proxy := fake.NewProxyOn(t, clock, atCPU("alive", 11), fake.Instance{ID: "stale", Silent: time.Minute})
		agent := fake.NewServer(t)
		agent.Handle(cacheroute.SnapshotRoute, agentapi.New(agentapi.Config{Access: access.Rule{}, Latest: func() *cacheroute.Sample {
			return &cacheroute.Sample{InstanceID: "measured", At: clock(), Machine: agentHost("rack7", "GPU-a")}
		}}))
		c := start(t, "--proxy", proxy.Address, "--agent", agent.Address)
		c.waitForInstances("state=alive", 2)
		c.waitForInstances("state=stale", 1)
		c.waitForCurve("signal=cpu&range=5m&instance=alive", having("11"))
		c.waitForCurve("signal=cpu&range=5m&instance=measured", having("25"))

		var reply struct {
			Instances []struct {
				ID        string
				ReportAge *float64 `json:"report_age_s"`
			}
		}
		c.decode("/api/v1/instances?state=alive", &reply)
		for _, in := range reply.Instances {
			if in.ReportAge == nil || *in.ReportAge < 0 || *in.ReportAge > patience.Seconds() {
				t.Errorf("with a skew of %s, the report of %s is not new: %s", skew, in.ID, c.body("/api/v1/instances"))
			}
		}
	}
}
