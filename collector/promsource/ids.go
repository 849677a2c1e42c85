package promsource

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"sync"

	"servescope/collector/fleet"
	"servescope/collector/internal/exporters"
)

func idOf(labels fleet.Labels) string {
	return cmp.Or(labels["instance_id"], exporters.Pod(labels), labels["instance"], labels["host"], labels["hostname"], labels["job"], "unnamed")
}

func splitAddress(address string) (host, port string) {
	if host, port, err := net.SplitHostPort(address); err == nil {
		return host, port
	}
	return address, ""
}

// site is where an id is unique.
type site struct{ cluster, namespace string }

func siteOf(labels fleet.Labels) site { return site{labels["cluster"], labels.Namespace()} }

// idOwners says which site an id is in, so that it means the same pod in the present and in every time of the past.
type idOwners struct {
	mu   sync.Mutex
	byID map[string]site
}

// claim returns the site that has an id. One that has none goes to the given site.
func (o *idOwners) claim(id string, to site) site {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byID == nil || len(o.byID) >= 5*maxListed {
		o.byID = map[string]site{}
	}
	if _, taken := o.byID[id]; !taken {
		o.byID[id] = to
	}
	return o.byID[id]
}

// newID tells a target from another process with the same name, such as a pod in another namespace.
func (f *feed) newID(t *target) string {
	id, own := idOf(t.Labels), siteOf(t.Labels)
	if owner := f.owners.claim(id, own); owner.cluster != own.cluster {
		id = cmp.Or(own.cluster, "other") + "/" + id
	}
	if owner := f.owners.claim(id, own); owner.namespace != own.namespace {
		id = cmp.Or(own.namespace, "other") + "/" + id
	}
	host, port := splitAddress(t.Address)
	for _, other := range f.inOrder {
		if other.InstanceID != id || other == t {
			continue
		}
		var differing []string
		switch otherHost, otherPort := splitAddress(other.Address); {
		case t.Labels["instance_id"] != "": // the operator says that they are one
		case host == otherHost && port != otherPort:
			return id + ":" + port
		case exporters.Pod(t.Labels) != "": // it has come back with a new address
		case other.nextGroup() != nil: // both are scraped at once
			differing = slices.Sorted(maps.Keys(t.Labels))
		default:
			differing = []string{"job"}
		}
		if i := slices.IndexFunc(differing, func(name string) bool { return t.Labels[name] != other.Labels[name] }); i >= 0 {
			return cmp.Or(t.Labels[differing[i]], "other") + "/" + id
		}
	}
	return id
}
