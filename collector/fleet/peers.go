package fleet

import "cmp"

// PeerGroup is equal for peers: Instances of one source, cluster, namespace, model and role.
type PeerGroup struct {
	proxy, cluster, namespace, model string
	role                             Role
}

// PeerGroup returns the group of the Instances that this one is compared with.
func (in *Instance) PeerGroup() PeerGroup {
	return PeerGroup{in.Proxy, in.Labels["cluster"], in.Labels.Namespace(), in.Model, cmp.Or(in.Role(), RoleBoth)}
}

// Proxy returns the source that lists the group's Instances.
func (g PeerGroup) Proxy() string { return g.proxy }

// Model returns the model that they serve.
func (g PeerGroup) Model() string { return g.model }

// OfAnySource returns a group that is equal for Instances that differ only in which source lists them.
func (g PeerGroup) OfAnySource() PeerGroup {
	g.proxy = ""
	return g
}

// Namespace returns the Kubernetes namespace, under any of the names that scrape configurations give it.
func (l Labels) Namespace() string {
	return cmp.Or(l["namespace"], l["kubernetes_namespace"], l["k8s_namespace_name"])
}

// GPUSet is the model and the number of an Instance's GPUs. The zero value is unknown.
type GPUSet struct {
	Model string
	Count int
}

// GPUSet returns the Instance's GPUs.
func (in *Instance) GPUSet() GPUSet {
	if gpus := in.Machine.GPUs.Devices; len(gpus) > 0 {
		return GPUSet{gpus[0].Model, len(gpus)}
	}
	return GPUSet{}
}

// SameCapacity is the factor within which two KV caches are taken for the same hardware and parallelism.
const SameCapacity = 1.3

// ScopeOf returns whose charts show a Place. A deployment is named after its model.
func (s *Snapshot) ScopeOf(place Place) Scope {
	if place.Name == "" {
		return place.Instance.Scope()
	}
	if scope := (Scope{Kind: ModelScope, Name: place.Name}); s.EngineGroup(scope) != nil {
		return scope
	}
	return WholeFleet
}
