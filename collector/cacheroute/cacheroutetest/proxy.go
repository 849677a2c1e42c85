package cacheroutetest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

// The paths of a Proxy's control plane.
const (
	StatusPath    = "/debug/status"
	ListPath      = "/v1/instance/list"
	ResourcesPath = "/debug/instance_resources"
	LoadsPath     = "/debug/instance_loads"
	PoolPath      = "/debug/pool_resource"
	LinksPath     = "/v1/topology/kdn_links"
)

// ProxyID is what every Proxy calls itself.
const ProxyID = "edge-proxy"

const ttl = 30 * time.Second

// Instance is what a test chooses about an Instance. With only an ID it is alive and idle, and has
// no resource agent.
type Instance struct {
	ID string
	// Host defaults to an address that is reserved for documentation.
	Host string
	Tags []string
	// Silent is how long ago it was last heard from. Past 30 s it is stale.
	Silent            time.Duration
	Inflight, Waiting int
	Agent             *Agent
	// Edit changes its row of the list last. The light route's row is made from the result.
	Edit func(row Object)
}

// Agent is a resource report, which is always as recent as its Instance.
type Agent struct {
	CPUPct float64
	// MemoryMiB defaults to 512 GiB. Half of it is in use.
	MemoryMiB int
	Interface string
	// GPUs are UUIDs. Each is an L40S at GPUPct.
	GPUs   []string
	GPUPct float64
}

// Proxy is a current Proxy's control plane, with one KDN link.
type Proxy struct {
	*Server
	instances atomic.Pointer[[]Instance]
}

// NewProxy returns a Proxy on the real clock.
func NewProxy(t testing.TB, instances ...Instance) *Proxy {
	return NewProxyOn(t, time.Now, instances...)
}

// NewProxyOn returns a Proxy on another clock.
func NewProxyOn(t testing.TB, clock func() time.Time, instances ...Instance) *Proxy {
	p := &Proxy{Server: NewServer(t)}
	p.Set(instances...)
	rows := func(row func(Instance, time.Time) Object, now time.Time) []Object {
		all := []Object{}
		for _, in := range *p.instances.Load() {
			all = append(all, row(in, now))
		}
		return all
	}
	link := Object{"bandwidth_mbps": 25000, "latency_ms": 0.75, "measured_by": "prober"}
	for path, answer := range map[string]func(now time.Time) any{
		StatusPath: func(time.Time) any {
			return Object{"ttl_s": ttl.Seconds(), "total_instances": len(*p.instances.Load())}
		},
		ListPath:      func(now time.Time) any { return rows(Instance.listRow, now) },
		ResourcesPath: func(now time.Time) any { return Object{"instances": rows(Instance.resourceRow, now)} },
		LoadsPath: func(now time.Time) any {
			return Object{"generated_at": float64(now.UnixMilli()) / 1000, "instances": rows(Instance.loadRow, now)}
		},
		PoolPath:  func(time.Time) any { return Object{"pool_resource": Object{"proxy_id": ProxyID}} },
		LinksPath: func(time.Time) any { return Object{"kdn_links": Object{"library": link, "kdn://192.0.2.9:9101": link}} },
	} {
		p.Handle(path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			now := clock()
			w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
			JSON(answer(now)).ServeHTTP(w, r)
		}))
	}
	return p
}

// Set replaces the Instances.
func (p *Proxy) Set(instances ...Instance) { p.instances.Store(&instances) }

// Fleet returns n healthy Instances named node-000 and up, each on a host of its own with two GPUs.
func Fleet(n int) []Instance {
	instances := make([]Instance, n)
	for i := range instances {
		id := fmt.Sprintf("node-%03d", i)
		instances[i] = Instance{ID: id, Agent: &Agent{CPUPct: 40, GPUs: []string{id + "-a", id + "-b"}, GPUPct: 70}}
	}
	return instances
}

func (in Instance) listRow(now time.Time) Object {
	seen := now.Add(-in.Silent)
	row := Object{
		"instance_id": in.ID, "host": cmp.Or(in.Host, "192.0.2.1"), "port": 9001, "tags": in.Tags, "weight": 1,
		"registered_at": 1_700_000_000, "last_seen_at": seen.Unix(), "is_alive": in.Silent <= ttl,
		"load": Object{"inflight": in.Inflight}, "resource": in.Agent.resource(seen),
	}
	if in.Edit != nil {
		in.Edit(row)
	}
	return row
}

func (in Instance) resourceRow(now time.Time) Object {
	row := in.listRow(now)
	if resource, ok := row["resource"].(Object); ok {
		delete(resource, "raw_resource")
	}
	maps.DeleteFunc(row, func(name string, _ any) bool {
		return name != "instance_id" && name != "host" && name != "port" && name != "last_seen_at" && name != "resource"
	})
	return row
}

func (in Instance) loadRow(time.Time) Object {
	return Object{"instance_id": in.ID, "is_alive": in.Silent <= ttl, "inflight": in.Inflight, "pending_prefill_count": in.Waiting}
}

func (a *Agent) resource(at time.Time) Object {
	if a == nil {
		return Object{"cpu_util": nil, "raw_resource": Object{}}
	}
	gpus := []Object{}
	for i, uuid := range a.GPUs {
		gpus = append(gpus, Object{
			"index": i, "uuid": uuid, "name": "NVIDIA L40S", "utilization_pct": a.GPUPct,
			"memory_used_mb": 36_000, "memory_total_mb": 48_000, "temperature_c": 55,
		})
	}
	memory := cmp.Or(a.MemoryMiB, 512<<10)
	resource := Object{
		"cpu_util": a.CPUPct, "memory_used_mb": memory / 2, "memory_total_mb": memory,
		"network_rx_mbps": 100, "network_tx_mbps": 20, "admission_state": "accepting",
		"resource_reported_at": at.Unix(), "resource_ts_ms": at.UnixMilli(),
		"raw_resource": Object{"devices": Object{"gpu": gpus, "network": []Object{{"iface": cmp.Or(a.Interface, "bond0")}}}},
	}
	if len(gpus) > 0 {
		resource["gpu_util_avg"] = a.GPUPct
		resource["gpu_mem_used_mb"], resource["gpu_mem_total_mb"] = 36_000*len(gpus), 48_000*len(gpus)
	}
	return resource
}

// The paths of the Scheduler's control plane.
const (
	ProxiesPath = "/v1/proxy/list"
	KDNsPath    = "/v1/kdn/list"
)

// NewScheduler returns a Scheduler that lists a Proxy and its KDN, library.
func NewScheduler(t testing.TB) *Server {
	s := NewServer(t)
	s.Handle(ProxiesPath, JSON([]Object{{"proxy_id": ProxyID, "host": "192.0.2.8", "port": 8001, "is_alive": true}}))
	s.Handle(KDNsPath, JSON([]Object{{"kdn_id": "library", "host": "192.0.2.9", "port": 9101, "is_alive": true}}))
	return s
}
