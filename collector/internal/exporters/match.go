package exporters

import (
	"cmp"
	"net"
	"slices"
	"strings"

	"servescope/collector/fleet"
	"servescope/collector/internal/scraped"
)

// pod is a container of a Kubernetes pod. Only its name is always known.
type pod struct{ namespace, name, container string }

// podOf prefers the exported_ labels, under which Prometheus keeps those that clash with its own.
func podOf(s scraped.Sample) pod {
	if name := s.Labels.Get("exported_pod"); name != "" {
		return pod{s.Labels.Get("exported_namespace"), name, s.Labels.Get("exported_container")}
	}
	return pod{label(s, "namespace", "pod_namespace"), label(s, "pod", "pod_name"), label(s, "container", "container_name")}
}

func (p pod) is(other pod) bool {
	return p.name == other.name && compatible(p.namespace, other.namespace)
}

func compatible(a, b string) bool { return a == b || a == "" || b == "" }

// Place is where an Instance or an exporter runs.
type Place struct {
	id, cluster string
	pod         pod
	hosts       []string
}

const loopback = "127.0.0.1"

// PlaceOf takes an Instance's id and labels, and the addresses and names of its host.
func PlaceOf(id string, labels fleet.Labels, addresses ...string) Place {
	p := Place{id: id, cluster: labels["cluster"], pod: pod{labels.Namespace(), Pod(labels), labels["container"]}}
	p.hosts = hostNames(labels["node"], labels["nodename"], labels["node_name"], labels["kubernetes_node"], labels["hostname"], labels["host"])
	named := len(p.hosts) > 0
	for _, host := range hostNames(addresses...) {
		// Tunnels put many hosts on loopback, so a name is better evidence.
		if host != loopback || !named {
			p.hosts = append(p.hosts, host)
		}
	}
	return p
}

// Pod returns the pod that a target's labels name, under any usual label.
func Pod(labels fleet.Labels) string {
	return cmp.Or(labels["pod"], labels["pod_name"], labels["kubernetes_pod_name"], labels["k8s_pod_name"])
}

func hostNames(addresses ...string) (names []string) {
	for _, name := range addresses {
		if host, _, err := net.SplitHostPort(name); err == nil {
			name = host
		}
		if name = strings.ToLower(strings.Trim(name, "[]")); name == "localhost" || name == "::1" {
			name = loopback
		}
		if name != "" {
			names = append(names, name)
		}
	}
	return names
}

// shortName drops the domain of a host name.
func shortName(host string) string {
	if last := host[len(host)-1]; last >= '0' && last <= '9' { // an address, or a name without a domain
		return host
	}
	short, _, _ := strings.Cut(host, ".")
	return short
}

// isNameOf lets a name match without its domain, unless both sides have one.
func isNameOf(name string, host []string) bool {
	short := shortName(name)
	inDomain := slices.ContainsFunc(host, func(own string) bool { return own != short && shortName(own) == short })
	return slices.Contains(host, name) || name == short && inDomain || slices.Contains(host, short) && !inDomain
}

// Index finds the Reports that describe a Place.
type Index struct {
	// byName is by the name of a pod or a container, and by the instance_id label.
	byName, byHost map[string][]*Report
	hosts          map[*Report][]string
}

// NewIndex indexes some Reports.
func NewIndex(reports []*Report) Index {
	x := Index{map[string][]*Report{}, map[string][]*Report{}, map[*Report][]string{}}
	add := func(index map[string][]*Report, key string, r *Report) {
		if list := index[key]; key != "" && (len(list) == 0 || list[len(list)-1] != r) {
			index[key] = append(list, r)
		}
	}
	for _, r := range reports {
		add(x.byName, r.Labels["instance_id"], r)
		for _, g := range r.gpus {
			for _, part := range g.partitions {
				for _, p := range part.pods {
					add(x.byName, p.name, r)
				}
			}
		}
		for _, c := range r.containers {
			add(x.byName, cmp.Or(c.pod.name, c.name), r)
		}
		x.hosts[r] = append(PlaceOf("", r.Labels).hosts, hostNames(r.Address, r.hostname)...)
		if r.Given || r.containers == nil {
			for _, host := range x.hosts[r] {
				add(x.byHost, shortName(host), r)
			}
		}
	}
	return x
}

// Find returns the Reports that name a Place's pod or id, and those of the same host.
func (x Index) Find(place Place) (found []*Report) {
	for _, r := range slices.Concat(x.byName[place.id], x.byName[place.pod.name]) {
		if !slices.Contains(found, r) && compatible(r.Labels["cluster"], place.cluster) && r.names(place) {
			found = append(found, r)
		}
	}
	// One exporter's other names may lead to the next, as a node's name does to its address.
	hosts := slices.Clone(place.hosts)
	for asked, followed := 0, 0; asked < len(hosts) || followed < len(found); {
		if followed < len(found) {
			for _, host := range x.hosts[found[followed]] {
				if host != loopback && !slices.Contains(hosts, host) {
					hosts = append(hosts, host)
				}
			}
			followed++
			continue
		}
		for _, r := range x.onHost(hosts[asked], place.cluster) {
			if !slices.Contains(found, r) && !slices.ContainsFunc(found, r.contradicts) {
				found = append(found, r)
			}
		}
		asked++
	}
	return found
}

// onHost returns nothing for a name that several machines have.
func (x Index) onHost(host, cluster string) []*Report {
	found := slices.DeleteFunc(slices.Clone(x.byHost[shortName(host)]), func(r *Report) bool {
		return !compatible(r.Labels["cluster"], cluster) || !isNameOf(host, x.hosts[r])
	})
	for _, r := range found {
		if slices.ContainsFunc(found, r.contradicts) {
			return nil
		}
	}
	return found
}

// contradicts reports whether two Reports cannot be of one host. A GPU exporter's host name may be its pod's.
func (r *Report) contradicts(other *Report) bool {
	if len(r.gpus) > 0 && len(other.gpus) > 0 {
		return !slices.ContainsFunc(r.gpus, func(g *gpu) bool { return other.gpu(g.key) != nil })
	}
	return r.host != nil && other.host != nil && !compatible(r.hostname, other.hostname)
}

func (r *Report) gpu(key string) *gpu {
	if i := slices.IndexFunc(r.gpus, func(g *gpu) bool { return g.key == key }); i >= 0 {
		return r.gpus[i]
	}
	return nil
}

func (r *Report) names(place Place) bool {
	return r.Labels["instance_id"] == place.id && place.id != "" || len(r.gpusOf(place.ownPod())) > 0 || slices.ContainsFunc(r.containers, place.owns)
}

// ownPod takes the id for the pod's name where no label gives that.
func (p Place) ownPod() pod { return pod{p.pod.namespace, cmp.Or(p.pod.name, p.id), p.pod.container} }

func (p Place) owns(c container) bool {
	return c.pod.name == "" && c.name == p.id || c.pod.name != "" && c.pod.is(p.ownPod())
}
