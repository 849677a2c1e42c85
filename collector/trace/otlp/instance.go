package otlp

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"weak"

	"servescope/collector/fleet"
	"servescope/collector/trace"
)

var (
	// defaultServices are the engines' default service names, which do not identify a server.
	defaultServices = []string{"sglang", "dynamo", "trt-server", "unknown_service"}
	// uuid is what an SDK makes up for a process that was given no service.instance.id.
	uuid = regexp.MustCompile(`^(?i)[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$`)
)

// instanceIDs maps each name that stands for one known Instance to its id. Nil knows none.
type instanceIDs map[string]string

func newInstanceIDs(instances []*fleet.Instance) instanceIDs {
	owners := map[string]*fleet.Instance{} // nil if several share the name
	copies := map[string]int{}
	for _, in := range instances {
		if copies[in.ID]++; in.State == fleet.Gone { // its address may have gone to another pod
			continue
		}
		for _, name := range []string{in.Host, in.Labels["pod"]} {
			if owner, taken := owners[name]; !taken {
				owners[name] = in
			} else if owner != in {
				owners[name] = nil
			}
		}
	}
	ids := instanceIDs{}
	for name, in := range owners {
		if in != nil && copies[in.ID] == 1 {
			ids[name] = in.ID
		} else if in != nil { // two Proxies use the id, so only the name tells which is meant
			ids[name] = name
		}
	}
	for id := range copies {
		ids[id] = id
	}
	delete(ids, "")
	return ids
}

// instanceOf names the Instance that a resource describes. sender is the address that sent it, if any.
func (ids instanceIDs) instanceOf(resource trace.Attrs, sender string) string {
	id, pod, host, service := resource.Text("service.instance.id"), resource.Text("k8s.pod.name"), resource.Text("host.name"), resource.Text("service.name")
	if name, _, _ := strings.Cut(service, ":"); slices.Contains(defaultServices, name) {
		service = ""
	}
	if given := cmp.Or(resource.Text("instance_id"), ids[id], ids[pod]); given != "" {
		return given
	}
	if id != "" && !uuid.MatchString(id) {
		return id
	}
	if pod != "" || host != "" {
		sender = "" // it may be a collector that forwards for another host
	}
	return cmp.Or(ids[host], ids[service], ids[sender], pod, host, service, sender, id)
}

// MatchInstances makes the Receiver look up the names in spans among a Snapshot's Instances. Call it before the first export.
func (r *Receiver) MatchInstances(snapshot func() *fleet.Snapshot) { r.snapshot = snapshot }

func (r *Receiver) knownInstances() instanceIDs {
	if r.snapshot == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if latest := r.snapshot(); latest != r.indexed.Value() {
		r.indexed, r.ids = weak.Make(latest), newInstanceIDs(latest.Instances)
	}
	return r.ids
}
