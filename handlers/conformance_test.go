package handlers_test

import (
	"fmt"
	"math"
	"net/url"
	"testing"

	"github.com/google/go-cmp/cmp"

	fake "servescope/collector/cacheroute/cacheroutetest"
)

// startOnSamples watches a recorded Proxy and Scheduler until their findings have fired. date is when they were recorded.
func startOnSamples(t *testing.T, folder, date string) *console {
	t.Helper()
	c := newConsole(t)
	c.proxies, c.scheduler = []string{fake.Replay(t, folder+"/proxy", date).Address}, fake.Replay(t, folder+"/scheduler", date).Address
	c.start().run(fireDelay)
	c.wantSourceUp(c.proxies[0], true)
	c.wantSourceUp(c.scheduler, true)
	return c
}

const samplesDate = "Fri, 25 Dec 2026 16:23:49 GMT"

func wantInstances(t *testing.T, c *console, want ...string) {
	t.Helper()
	var got []string
	for _, in := range c.Instances("") {
		line := fmt.Sprintf("%s: %s [%s|%s|%s]", in.ID, in.State, in.Badges.CPU, in.Badges.GPU, in.Badges.NIC)
		for _, found := range in.Findings {
			line += " " + found.Rule
		}
		got = append(got, line)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestRecordedFleet(t *testing.T) {
	t.Parallel()
	c := startOnSamples(t, ".", samplesDate)
	wantInstances(t, c,
		"h100-node-01: alive [|8×H100|] hot_instance gpu_hot",
		"a800-node-02: stale [|8×A800|] instance_stale",
		"上海/a800 03: alive [|8×A800|] admission",
		"hp_127.0.0.15:18905: alive [||] admission",
		"a800-node-01: alive [EPYC 7763|8×A800|]",
		"cpu-only-01: alive [||]",
		"hp_127.0.0.1:9001: alive [|1×RTX 4090|]",
		"mixed-node-01: alive [|2×A100 + 1×L40S + 1×RTX 3090|]",
		"no-agent-01: alive [||]",
	)

	overview := c.Page("/")
	wantPhrases(t, overview.First("#summary-panel").Text(),
		"8 / 9 alive", "1 stale", "Scheduler registered", "KDNs 2 / 2 alive", "18 waiting", "18 in flight", "7 / 8 from 6 hosts")
	wantPhrases(t, overview.First("#findings-panel").First("li").Text(), "critical h100-node-01 meta-llama/Meta-Llama-3-70B-Instruct 18 requests wait")
	wantPhrases(t, overview.First("#sources-panel").Text(), "hp_127.0.0.1:18011 not observed", "a800-node-02 (stale)", "bandwidth_tier 3")
	wantNoPhrases(t, overview.Text(), "kdn://", "×unknown", "0×", "partly read")
	for class, want := range map[string]int{".node-scheduler": 1, ".node-proxy": 2, ".node-kdn": 2, ".node-instance": 9} {
		if got := len(overview.All(class)); got != want {
			t.Errorf("%d of %s, want %d", got, class, want)
		}
	}

	for id, phrases := range map[string][]string{
		"h100-node-01":        {"NVIDIA H100 80GB HBM3", "Waiting for a first token 18", "Parts of the routing score"},
		"a800-node-01":        {"机房-北京", "rack R12", "AMD EPYC 7763 64-Core Processor", "QPS, 1 min (heartbeat) 3.4"},
		"a800-node-02":        {"State stale", "TTL of 30 s"},
		"hp_127.0.0.15:18905": {"device: unknown", "nvidia-smi failed"},
		"no-agent-01":         {"device: unknown", "No resource report"},
		"上海/a800 03":          {"rejecting", "Identity", "Liveness", "Load", "Resources", "Hardware", "History", "KDN links", "Raw JSON"},
	} {
		wantPhrases(t, c.Page("/instances/"+url.PathEscape(id)).Text(), phrases...)
	}
	if in := c.Instances("q=18905")[0]; in.GPUUsage != nil || in.GPUMemoryUsage != nil {
		t.Errorf("the placeholder GPU has readings: %+v", in)
	}

	// The two alive A800 Instances share their GPUs' UUIDs, so they are one host. Either's report may stand for it.
	const otherHosts = 1452.806 + 196.147 + 41.786
	if rx := *c.History("signal=network")[0][1]; math.Abs(rx-otherHosts-3033.123) > 0.01 && math.Abs(rx-otherHosts-2502.546) > 0.01 {
		t.Errorf("the fleet receives %v Mbps, which does not count each host once", rx)
	}
}

func TestRecordedOlderFleet(t *testing.T) {
	t.Parallel()
	c := startOnSamples(t, "older", "Fri, 25 Dec 2026 16:28:05 GMT")
	wantInstances(t, c,
		"a800-node-02: stale [|8×A800|] instance_stale",
		"a800-node-01: alive [|8×A800|]",
		"hp_127.0.0.1:9001: alive [|1×RTX 4090|]",
		"no-agent-01: alive [||]",
		"no-smi-01: alive [||]",
	)
	overview := c.Page("/").Text()
	wantPhrases(t, overview, "4 / 5 alive", "needs a newer Proxy", "older Proxy build does not count load")
	wantNoPhrases(t, overview, "0 in flight", "0 waiting", "partly read", "404", "not registered")
	if in := c.Instances("")[1]; in.Inflight != nil || in.GPUUsage == nil {
		t.Errorf("got %+v, want no load and a GPU reading", in)
	}
}

func TestRecordedEmptyFleet(t *testing.T) {
	t.Parallel()
	c := startOnSamples(t, "empty", samplesDate)
	overview := c.Page("/").Text()
	wantPhrases(t, overview, "none registered", "No Instance is registered", "No KDN is registered", "no Instance is alive")
	wantNoPhrases(t, overview, "0 / 0", "No Instance needs attention", "unreachable")
	wantPhrases(t, c.Body("/api/v1/instances"), `"total":0`, `"instances":[]`)
}
