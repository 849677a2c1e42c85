package main

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"servescope/collector/cacheroute"
	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/collector/fleet"
	"servescope/handlers/access"
	"servescope/handlers/agentapi"
)

// agentHost is a machine at 25 % CPU with one H100, and as much memory as the fake Proxy's agents report.
func agentHost(name, gpuUUID string) fleet.Machine {
	n := fleet.Known
	return fleet.Machine{
		Hostname: name,
		CPU:      fleet.CPU{Model: "Intel(R) Xeon(R) Platinum 8558", UsagePct: n(25)},
		Memory:   fleet.Memory{UsedMiB: n(1 << 17), TotalMiB: n(1 << 19)},
		GPUs: fleet.Inventory[fleet.GPU]{Known: true, Devices: []fleet.GPU{{
			UUID: gpuUUID, Model: "NVIDIA H100 80GB HBM3", TemperatureC: n(60),
			Clock:        fleet.Clock{MHz: n(990), MaxMHz: n(1980), Throttles: []fleet.Throttle{fleet.ThrottlePowerBrake}},
			MemoryErrors: fleet.MemoryErrors{Corrected: n(12), Uncorrected: n(2), RemapPending: true},
		}}},
		NICs: fleet.Inventory[fleet.NIC]{Known: true, Devices: []fleet.NIC{
			{Model: "MT2910 Family [ConnectX-7]", Ports: []fleet.Port{{Interface: "ib0"}, {Interface: "ib1"}}},
		}},
	}
}

func agentRoutes(instanceID string, m fleet.Machine, rule access.Rule) http.Handler {
	return agentapi.New(agentapi.Config{Access: rule, Latest: func() *cacheroute.Sample {
		return &cacheroute.Sample{InstanceID: instanceID, At: time.Now(), Machine: m}
	}})
}

// newAgent serves a machine through the real agent's routes.
func newAgent(t *testing.T, instanceID string, m fleet.Machine) *fake.Server {
	server := fake.NewServer(t)
	server.Handle(cacheroute.SnapshotRoute, agentRoutes(instanceID, m, access.Rule{}))
	return server
}

// waitForHosts returns once the Instances are exactly these, each as "id@host name".
func (c *console) waitForHosts(want ...string) {
	c.t.Helper()
	slices.Sort(want)
	eventually(c.t, func() string {
		var got []string
		for _, id := range c.ids("") {
			_, facts, _ := strings.Cut(c.page("/instances/?id="+id).text(), "Host name ")
			name, _, _ := strings.Cut(facts, " CPU ")
			got = append(got, id+"@"+strings.TrimPrefix(name, "not reported"))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Sprintf("the Instances are %q, want %q", got, want)
		}
		return ""
	})
}

func TestAnAgentAloneIsAnInstanceAndOutlastsOutages(t *testing.T) {
	t.Parallel()
	agent, s := fake.NewServer(t), testSettings(t)
	agent.Handle(cacheroute.SnapshotRoute, agentRoutes("gpu-01", agentHost("rack7", "GPU-a"), access.Rule{Token: "sesame"}))
	agent.Break(fake.Status(http.StatusBadGateway))
	args := []string{"--agent", "http://:sesame@" + agent.Address + cacheroute.SnapshotRoute, "--agent", agent.Address}
	c := startWith(t, s, args...)
	c.waitForText("/", "Agent unreachable", "502", agent.Address)

	agent.Break(nil)
	c.waitForHosts("gpu-01@rack7")
	c.waitForText("/instances/gpu-01", "alive", "CPU: Xeon 8558", "NIC: 1×ConnectX-7", "990 of 1,980 MHz", "power brake", "2 uncorrected", "12 corrected", "awaits a reset")
	c.waitForText("/fragments/topology", "Read directly", "gpu-01")
	c.waitForLatest("signal=cpu&instance=gpu-01", "CPU", 25, 0)

	agent.Break(fake.Status(http.StatusServiceUnavailable))
	c.waitForText("/instances/gpu-01", "stale", "Cannot read the agent at http://"+agent.Address, "503", "NIC: 1×ConnectX-7")
	diagnostics := c.body("/api/v1/diagnostics")
	wantPhrases(t, diagnostics, `"url":"http://`+agent.Address+`","up":false`)
	wantNoPhrases(t, diagnostics+c.body("/")+c.body("/metrics")+c.log.String(), "sesame", "No heartbeat")

	c.stop()
	again := testSettings(t)
	again.dataDir = s.dataDir
	startWith(t, again, args...).waitForHosts("gpu-01@rack7")
}

func TestAgentsJoinTheirInstances(t *testing.T) {
	t.Parallel()
	proxy := fake.NewProxy(t,
		fake.Instance{ID: "labelled"},
		fake.Instance{ID: "named"},
		fake.Instance{ID: "same-gpu", Agent: &fake.Agent{GPUs: []string{"GPU-c"}}},
		fake.Instance{ID: "same-gpu-too", Agent: &fake.Agent{GPUs: []string{"GPU-c"}}},
		fake.Instance{ID: "same-name", Host: "RACK4"},
		fake.Instance{ID: "copied", Agent: &fake.Agent{GPUs: []string{"GPU-elsewhere"}}},
		// Many machines answer on loopback here, so that address proves nothing.
		fake.Instance{ID: "loopback", Host: "127.0.0.1"},
	)
	labelled, copied := newAgent(t, "named", agentHost("rack1", "GPU-a")), newAgent(t, "copied", agentHost("rack5", "GPU-e"))
	targets := filepath.Join(t.TempDir(), "targets.yml")
	writeFile(t, targets, fmt.Sprintf("- {targets: [%q], labels: {kind: agent, instance_id: labelled}}", labelled.Address))
	c := start(t, "--proxy", proxy.Address, "--targets", targets, "--agent", copied.Address,
		"--agent", newAgent(t, "named", agentHost("rack2", "GPU-b")).Address,
		"--agent", newAgent(t, "unknown", agentHost("rack3", "GPU-c")).Address,
		"--agent", newAgent(t, "unknown", agentHost("rack4", "GPU-d")).Address)
	rest := []string{"named@rack2", "same-gpu@rack3", "same-gpu-too@rack3", "same-name@rack4", "copied@", copied.Address + "@rack5", "loopback@"}
	c.waitForHosts(append(rest, "labelled@rack1")...)

	writeFile(t, targets, "[]")
	c.waitForHosts(append(rest, "labelled@")...)
}

func TestOneAgentServesTheEnginesOnItsHost(t *testing.T) {
	t.Parallel()
	first, second := newFakeEngine(t, vllm("a", 0.5, 0, 1, 1)), newFakeEngine(t, vllm("b", 0.5, 0, 1, 1))
	agent := strings.Replace(newAgent(t, "unknown", agentHost("rack7", "GPU-a")).Address, "127.0.0.1", "localhost", 1)
	c := start(t, "--engine", first.address, "--engine", second.address, "--agent", agent)
	c.waitForHosts(first.address+"@rack7", second.address+"@rack7")
	c.waitForText("/fragments/summary", "2 / 2", "from 1 host")
	c.waitForLatest("signal=cpu&instance="+second.address, "CPU", 25, 0)
}

func TestTheFresherReportWins(t *testing.T) {
	t.Parallel()
	agent := newAgent(t, "one", agentHost("rack7", "GPU-a"))
	proxy := fake.NewProxy(t, fake.Instance{ID: "one", Agent: &fake.Agent{CPUPct: 90, GPUs: []string{"GPU-a"}}})
	c := start(t, "--proxy", proxy.Address, "--agent", agent.Address)
	c.waitForText("/instances/one", "CPU 25 %", "read from its agent")

	agent.Break(fake.Status(http.StatusBadGateway))
	c.waitForText("/instances/one", "CPU 90 %", "Cannot read the agent", "CPU: Xeon 8558", "NIC: 1×ConnectX-7")

	agent.Break(nil)
	proxy.Set()
	c.waitForText("/instances/one", "Gone")
	c.waitForInstances("state=alive", 0)
}

func TestAnAgentsKeysRideThroughAProxy(t *testing.T) {
	t.Parallel()
	relayed := fake.Instance{ID: "one", Agent: &fake.Agent{}, Edit: func(row fake.Object) {
		row["resource"].(fake.Object)["raw_resource"] = &cacheroute.Sample{At: time.Now(), Machine: agentHost("rack7", "GPU-a")}
	}}
	c := start(t, "--proxy", fake.NewProxy(t, relayed).Address)
	c.waitForInstances("", 1)
	c.waitForText("/instances/one", "CPU: Xeon 8558", "GPU: 1×H100", "NIC: 1×ConnectX-7", "power brake")
}
