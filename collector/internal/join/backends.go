package join

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"servescope/collector/fleet"
	"servescope/collector/internal/exporters"
)

// joinBackends gives each Instance what the routers in front of it say about it.
func joinBackends(instances []*fleet.Instance) {
	var routers []*fleet.Instance
	for _, in := range instances {
		// A remembered Instance still has its last figures.
		if len(in.Load.Routes) > 0 && !in.Can(fleet.ReportLoad) {
			in.Load.Inflight, in.Load.PendingPrefill = fleet.Reading{}, fleet.Reading{}
		}
		in.Load.Routes = nil
		if t := in.RouterTarget(); t != nil && t.MirrorOf == "" && in.State != fleet.Gone {
			routers = append(routers, in)
		}
	}
	if len(routers) == 0 {
		return
	}
	slices.SortFunc(routers, func(a, b *fleet.Instance) int { return a.Compare(b.Key) })
	index := newBackendIndex(instances)
	for _, router := range routers {
		index.join(router)
	}
	for _, in := range instances {
		if len(in.Load.Routes) > 0 && !in.Can(fleet.ReportLoad) {
			fillInLoad(in)
		}
	}
}

// fillInLoad uses the routers' figures only where the engine has none. The engine's are newer, and a
// router's count may include requests that broke off long ago.
func fillInLoad(in *fleet.Instance) {
	if !in.Inflight().IsKnown() {
		in.Load.Inflight = in.Load.Routes.Inflight()
	}
	if !in.Backlog().IsKnown() {
		in.Load.PendingPrefill = in.Load.Routes.Waiting()
	}
}

// backendIndex has the Instances that may be behind a router, under each name that a router may use.
type backendIndex struct {
	byAddress, byID, byPod, byHost map[string][]*fleet.Instance
}

func newBackendIndex(instances []*fleet.Instance) backendIndex {
	type names = map[string][]*fleet.Instance
	x := backendIndex{names{}, names{}, names{}, names{}}
	for _, in := range instances {
		if in.State == fleet.Gone || in.Role() == fleet.RoleRouter || in.Origin == fleet.FromExporter {
			continue
		}
		add := func(to names, name string) {
			if others := to[name]; name != "" && (len(others) == 0 || others[len(others)-1] != in) {
				to[name] = append(others, in)
			}
		}
		addresses := []string{in.Address()}
		if in.Engine != nil {
			for _, t := range in.Engine.MemberList() {
				addresses = append(addresses, t.HostPort)
			}
		}
		for _, address := range addresses {
			_, port := splitAddress(address)
			add(x.byAddress, fleet.JoinAddress(hostName(address), port))
			add(x.byHost, hostName(address))
		}
		add(x.byID, in.ID)
		add(x.byPod, exporters.Pod(in.Labels))
	}
	return x
}

func (x backendIndex) join(router *fleet.Instance) {
	t := router.RouterTarget()
	t.Backends = slices.Clone(t.Backends) // the source may give the same list to the next Snapshot
	// namesOn has the first two backends of each host.
	namesOn := map[string][]string{}
	for _, b := range t.Backends {
		if host, _ := locateBackend(b.Name, t); len(namesOn[host]) < 2 && !slices.Contains(namesOn[host], b.Name) {
			namesOn[host] = append(namesOn[host], b.Name)
		}
	}
	for i := range t.Backends {
		b := &t.Backends[i]
		host, _ := locateBackend(b.Name, t)
		in := x.find(b, t, len(namesOn[host]) == 1)
		if in == nil {
			continue
		}
		b.Instance = in.Key
		route := fleet.Route{Router: router.Key, Backend: *b}
		if t.Health.Up() {
			route.ReadAt = t.Health.ReadAt
		}
		in.Load.Routes = append(in.Load.Routes, route)
	}
}

// locateBackend returns a backend's host and port. A loopback address is on the router's host, which need not be ours.
func locateBackend(name string, router *fleet.Target) (host string, port int) {
	_, port = splitAddress(name)
	if host = hostName(name); host == loopback || host == "0.0.0.0" {
		host = hostName(router.HostPort)
	}
	return host, port
}

// find returns nil if there is any doubt, since figures on the wrong Instance would give it a false finding.
func (x backendIndex) find(b *fleet.Backend, router *fleet.Target, aloneOnHost bool) *fleet.Instance {
	host, port := locateBackend(b.Name, router)
	// A pod's DNS name starts with the pod's name.
	pod := host
	if _, err := netip.ParseAddr(host); err != nil {
		pod, _, _ = strings.Cut(host, ".")
	}
	inCluster := func(candidates []*fleet.Instance) []*fleet.Instance {
		return withSame(candidates, router.Labels, func(l fleet.Labels) string { return l["cluster"] })
	}
	inNamespace := func(candidates []*fleet.Instance) []*fleet.Instance {
		return withSame(inCluster(candidates), router.Labels, fleet.Labels.Namespace)
	}
	if found := inCluster(x.byAddress[fleet.JoinAddress(host, port)]); len(found) > 0 {
		return only(found)
	}
	if found := inNamespace(x.byPod[b.Name]); len(found) > 0 {
		return ofRank(found, b.Rank)
	}
	if found := inNamespace(x.byID[b.Name]); len(found) > 0 {
		return only(found)
	}
	// A sidecar's port differs from the engine's. But of a router's several backends on one host, any may be the one that is scraped.
	if !aloneOnHost {
		return nil
	}
	if found := inCluster(x.byHost[host]); len(found) > 0 {
		return only(found)
	}
	return only(inNamespace(x.byPod[pod]))
}

// withSame leaves out the candidates that are known to have another value of a label than the router.
func withSame(candidates []*fleet.Instance, router fleet.Labels, label func(fleet.Labels) string) []*fleet.Instance {
	wanted := label(router)
	if wanted == "" {
		return candidates
	}
	return slices.DeleteFunc(slices.Clone(candidates), func(in *fleet.Instance) bool { return cmp.Or(label(in.Labels), wanted) != wanted })
}

func only(candidates []*fleet.Instance) *fleet.Instance {
	if len(candidates) != 1 {
		return nil
	}
	return candidates[0]
}

// ofRank is for a pod whose data-parallel ranks are each an Instance. They have consecutive ports.
func ofRank(ofPod []*fleet.Instance, rank string) *fleet.Instance {
	number, err := strconv.Atoi(rank)
	if len(ofPod) == 1 || err != nil || slices.ContainsFunc(ofPod, func(in *fleet.Instance) bool { return in.Host != ofPod[0].Host }) {
		return only(ofPod)
	}
	first := slices.MinFunc(ofPod, func(a, b *fleet.Instance) int { return a.Port - b.Port })
	return only(slices.DeleteFunc(slices.Clone(ofPod), func(in *fleet.Instance) bool { return in.Port != first.Port+number }))
}
