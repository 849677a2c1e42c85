package demo_test

import (
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"servescope/collector/demo"
)

// row has the fields that the tests read from any of a Proxy's lists.
type row struct {
	ID       string `json:"instance_id"`
	Host     string
	Tags     []string
	Alive    bool  `json:"is_alive"`
	LastSeen int64 `json:"last_seen_at"`
	Inflight float64
	Pending  float64 `json:"pending_prefill_count"`
	Load     struct{ Inflight float64 }
	Resource struct {
		CPU *float64 `json:"cpu_util"`
		GPU float64  `json:"gpu_util_avg"`
		Raw struct {
			Devices struct{ GPU []gpu }
		} `json:"raw_resource"`
	}
}

type gpu struct {
	UUID        string
	Pct         float64 `json:"utilization_pct"`
	Temperature float64 `json:"temperature_c"`
}

type pool struct {
	ProxyID   string `json:"proxy_id"`
	Instances struct{ Total, Alive int }
	Load      struct {
		Inflight float64 `json:"inflight_total"`
	}
	Utilization struct {
		CPU float64 `json:"cpu_max"`
	}
}

func everyInstance(t *testing.T, proxy string) []row {
	t.Helper()
	return decode[[]row](t, get(t, proxy+"/v1/instance/list?include_dead=true"))
}

func debugRows(t *testing.T, url string) []row {
	t.Helper()
	return decode[struct{ Instances []row }](t, get(t, url)).Instances
}

// checkedPool compares a Proxy's lists row by row, and returns what they add up to.
func checkedPool(t *testing.T, proxy string, now time.Time) (sum pool) {
	t.Helper()
	loads, resources := debugRows(t, proxy+"/debug/instance_loads"), debugRows(t, proxy+"/debug/instance_resources")
	for i, in := range everyInstance(t, proxy) {
		if load := loads[i]; load.ID != in.ID || load.Alive != in.Alive || load.Inflight != in.Load.Inflight || load.Pending > load.Inflight {
			t.Errorf("%s: load row %+v disagrees with the list", in.ID, load)
		}
		if r := resources[i]; r.ID != in.ID || r.LastSeen != in.LastSeen || !cmp.Equal(r.Resource.CPU, in.Resource.CPU) {
			t.Errorf("%s: resource row %+v disagrees with the list", in.ID, r)
		}
		if age := now.Unix() - in.LastSeen; age < 0 || in.Alive != (age <= 30) {
			t.Errorf("%s: alive is %t at an age of %d s", in.ID, in.Alive, age)
		}
		var mean float64
		for _, g := range in.Resource.Raw.Devices.GPU {
			mean += g.Pct / float64(len(in.Resource.Raw.Devices.GPU))
		}
		if math.Abs(mean-in.Resource.GPU) > 1e-9 {
			t.Errorf("%s: GPU average %v, but its GPUs average %v", in.ID, in.Resource.GPU, mean)
		}
		sum.Instances.Total++
		if in.Alive {
			sum.Instances.Alive++
			sum.Load.Inflight += in.Load.Inflight
		}
		if in.Alive && in.Resource.CPU != nil {
			sum.Utilization.CPU = max(sum.Utilization.CPU, *in.Resource.CPU)
		}
	}
	return sum
}

func TestRoutesAgree(t *testing.T) {
	for _, config := range []demo.Config{{}, {Instances: 20, Proxies: 3}, {Instances: 1, Proxies: 2}} {
		s := start(t, config)
		for range 3 {
			s.advance(95 * time.Second) // on a heartbeat, when the Scheduler's copy is current
			scheduled := decode[[]struct {
				ID   string `json:"proxy_id"`
				Pool pool   `json:"pool_resource"`
			}](t, get(t, s.Scheduler+"/v1/proxy/list"))
			for i, proxy := range s.Proxies {
				want := checkedPool(t, proxy, s.now())
				want.ProxyID = scheduled[i].ID
				own := decode[struct {
					Pool pool `json:"pool_resource"`
				}](t, get(t, proxy+"/debug/pool_resource")).Pool
				if own != want || scheduled[i].Pool != want {
					t.Errorf("the Proxy's pool is %+v and the Scheduler's copy %+v, want %+v", own, scheduled[i].Pool, want)
				}
				status := decode[struct {
					Total int `json:"total_instances"`
					Alive int `json:"alive_instances"`
				}](t, get(t, proxy+"/debug/status"))
				if status.Total != want.Instances.Total || status.Alive != want.Instances.Alive {
					t.Errorf("status is %+v, want %+v", status, want.Instances)
				}
			}
		}
	}
}

func TestIncludeDead(t *testing.T) {
	s := start(t, demo.Config{})
	s.inject(t, demo.Crash, "a800-07")
	proxy := s.Proxies[0]
	for route, want := range map[string]int{
		"/v1/instance/list":                            11,
		"/v1/instance/list?include_dead=true":          12,
		"/debug/instance_loads":                        12,
		"/debug/instance_loads?include_dead=false":     11,
		"/debug/instance_resources":                    12,
		"/debug/instance_resources?include_dead=false": 11,
	} {
		if got := strings.Count(string(get(t, proxy+route)), `{"instance_id"`); got != want {
			t.Errorf("%s has %d rows, want %d", route, got, want)
		}
	}
	if r, err := ask(t, proxy+"/v1/instance/list?include_dead=perhaps"); err != nil || r.status != http.StatusUnprocessableEntity {
		t.Errorf("a bad include_dead gave status %d, error %v", r.status, err)
	}
}

// troubles lists what is wrong behind a Proxy, by Instance.
func troubles(t *testing.T, proxy string) map[string]string {
	t.Helper()
	found := map[string]string{}
	loads := debugRows(t, proxy+"/debug/instance_loads")
	for i, in := range everyInstance(t, proxy) {
		note := func(holds bool, what string) {
			if holds {
				found[in.ID] = strings.TrimSpace(found[in.ID] + " " + what)
			}
		}
		note(!in.Alive, "stale")
		note(in.Resource.CPU == nil, "no-agent")
		note(loads[i].Pending > 5, "backlog")
		for _, g := range in.Resource.Raw.Devices.GPU {
			note(g.Temperature >= 80, "hot")
		}
	}
	return found
}

func TestOnlyInjectedTroubleShows(t *testing.T) {
	want := map[string]string{"h100-03": "hot", "a800-07": "stale", "a800-09": "no-agent"}
	for seed := range uint64(3) {
		s := start(t, demo.Config{Seed: seed})
		s.inject(t, demo.PoorCooling, "h100-03")
		s.inject(t, demo.Crash, "a800-07")
		for range 20 {
			if diff := cmp.Diff(want, troubles(t, s.Proxies[0])); diff != "" {
				t.Fatalf("seed %d at %v (-want +got):\n%s", seed, s.now(), diff)
			}
			s.advance(101 * time.Second)
		}
	}
}

func TestLargeFleetIsLabelledDistinctAndHealthy(t *testing.T) {
	proxy := start(t, demo.Config{Instances: 300}).Proxies[0]
	if found := troubles(t, proxy); !cmp.Equal(found, map[string]string{"a800-09": "no-agent"}) {
		t.Errorf("a fleet without faults has %v", found)
	}
	uses := map[string]int{}
	for _, in := range everyInstance(t, proxy) {
		if !slices.Contains(in.Tags, "simulated") {
			t.Errorf("%s is not tagged as simulated", in.ID)
		}
		if !strings.HasPrefix(in.Host, "192.0.2.") && !strings.HasSuffix(in.Host, ".invalid") {
			t.Errorf("%s could be a real host", in.Host)
		}
		uses["id "+in.ID]++
		uses["host "+in.Host]++
		for _, g := range in.Resource.Raw.Devices.GPU {
			uses[g.UUID]++
		}
	}
	for name, count := range uses {
		if count > 1 {
			t.Errorf("%s is used %d times", name, count)
		}
	}
}

func TestUniformFleetHasEightGPUsEverywhere(t *testing.T) {
	instances := everyInstance(t, start(t, demo.Config{Instances: 30, Uniform: true}).Proxies[0])
	for i := range 30 {
		if gpus := len(instances[i].Resource.Raw.Devices.GPU); gpus != 8 {
			t.Errorf("%s has %d GPUs", instances[i].ID, gpus)
		}
	}
}

func TestReadingsMoveSmoothlyUnlessStale(t *testing.T) {
	s := start(t, demo.Config{})
	s.inject(t, demo.Crash, "a800-07")
	before := everyInstance(t, s.Proxies[0])
	s.advance(3 * time.Second)
	for i, in := range everyInstance(t, s.Proxies[0]) {
		if in.Resource.CPU == nil {
			continue
		}
		if step := math.Abs(*in.Resource.CPU - *before[i].Resource.CPU); step > 5 || in.Alive != (step > 0) {
			t.Errorf("%s (alive: %t): CPU moved by %v points in 3 s", in.ID, in.Alive, step)
		}
	}
}
