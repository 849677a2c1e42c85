package join

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"time"

	"servescope/collector/fleet"
)

// joinEngines returns the placeholders that are no longer needed.
func (j *Joiner) joinEngines(s *fleet.Snapshot, targets []fleet.Target) (merged []fleet.Key) {
	if len(targets) == 0 {
		return nil
	}
	known := newInstanceIndex(s.Instances)
	// A target that is scraped before its Proxy has answered is an Instance of its own until then.
	merged = j.registry.remove(func(in *fleet.Instance) bool {
		return in.Origin == fleet.FromEngine && known.find(fleet.Owner{InstanceID: in.ID}, in.Address()) != nil
	})
	for _, in := range known.join(targets) {
		setLivenessFromScrapes(in, s.At)
		// One that has been down since the start is still missing from the model that it served.
		if latest := j.registry.latest[in.Key]; latest != nil && in.Engine.ReadAt().IsZero() {
			in.Model = cmp.Or(in.Model, latest.Model)
		}
		s.Instances = append(s.Instances, in)
	}
	return merged
}

// instanceIndex finds the Instance that a target means.
type instanceIndex struct {
	byKey     map[fleet.Key]*fleet.Instance
	byID      map[string][]*fleet.Instance
	byAddress map[string]*fleet.Instance
}

func newInstanceIndex(instances []*fleet.Instance) instanceIndex {
	d := instanceIndex{map[fleet.Key]*fleet.Instance{}, map[string][]*fleet.Instance{}, map[string]*fleet.Instance{}}
	// Later entries win, so an Instance that is listed goes before one that vanished.
	for _, in := range slices.Backward(instances) {
		d.add(in)
	}
	return d
}

func (d instanceIndex) add(in *fleet.Instance) {
	d.byKey[in.Key], d.byAddress[in.Address()] = in, in
	d.byID[in.ID] = append(d.byID[in.ID], in)
}

func (d instanceIndex) find(owner fleet.Owner, hostPort string) *fleet.Instance {
	if owner.Proxy != "" {
		return d.byKey[fleet.Key{Proxy: owner.Proxy, ID: owner.InstanceID}]
	}
	withSameID := d.byID[owner.InstanceID]
	if len(withSameID) == 0 {
		return d.byAddress[owner.InstanceID]
	}
	// Two Proxies may use one id. The Instance on the target's own host is the likelier.
	host, _ := splitAddress(hostPort)
	if i := slices.IndexFunc(withSameID, func(in *fleet.Instance) bool { return in.Host == host }); i >= 0 {
		return withSameID[i]
	}
	return slices.MinFunc(withSameID, func(a, b *fleet.Instance) int { return a.Compare(b.Key) })
}

// join gives each target to its Instance, and returns new Instances for those without one.
// It rewrites each target's Owner to the Instance that it went to.
func (d instanceIndex) join(targets []fleet.Target) (created []*fleet.Instance) {
	owners := map[string]fleet.Owner{}
	for i := range targets {
		owners[targets[i].URL] = targets[i].Owner
	}
	members := map[*fleet.Instance][]fleet.Target{}
	for i := range targets {
		t := &targets[i]
		// A mirror without an id of its own is the same serving process.
		if original, ok := owners[t.MirrorOf]; ok && t.InstanceID == t.HostPort {
			t.Owner = original
		}
		in := d.find(t.Owner, t.HostPort)
		if in == nil && t.Proxy != "" {
			// Its Instance is no longer listed, and discovery drops the target at the next poll.
			continue
		}
		if in == nil {
			in = &fleet.Instance{Key: fleet.Key{ID: t.InstanceID}, Origin: fleet.FromEngine, Abilities: []fleet.Ability{fleet.ReportMetrics}}
			in.Host, in.Port = splitAddress(t.HostPort)
			d.add(in)
			created = append(created, in)
		}
		t.Owner = fleet.Owner{Proxy: in.Proxy, InstanceID: in.ID}
		members[in] = append(members[in], *t)
		for _, owner := range t.OtherOwners {
			if other := d.find(owner, t.HostPort); other != nil && other != in {
				members[other] = append(members[other], *t)
			}
		}
	}
	for in, own := range members {
		in.Engine = fleet.NewEngineGroup(in.Scope(), own)
		// The engine knows its model. A Proxy has only what the Instance was told to declare.
		in.Model = cmp.Or(own[0].Model, in.Model)
		for i := range own {
			addLabels(in, own[i].Labels)
		}
	}
	return created
}

// setLivenessFromScrapes gives an Instance that is only a target the liveness of its scrapes.
func setLivenessFromScrapes(in *fleet.Instance, now time.Time) {
	in.State = fleet.Unknown
	for i := range in.Engine.Members {
		health := in.Engine.Members[i].Health
		if health.Up() {
			in.State = fleet.Alive
		} else if health.Down() && in.State != fleet.Alive {
			in.State = fleet.Stale
		}
		if health.CheckedAt.After(in.Liveness.ReadAt) {
			in.Liveness.ReadAt = health.CheckedAt
		}
	}
	if seen := in.Engine.ReadAt(); !seen.IsZero() {
		in.Liveness.LastSeenAt, in.Liveness.AgeS = seen, fleet.Known(max(0, now.Sub(seen).Seconds()))
	}
}

func splitAddress(hostPort string) (host string, port int) {
	host, portText, err := net.SplitHostPort(hostPort)
	if err != nil {
		return hostPort, 0
	}
	port, _ = strconv.Atoi(portText) // the address has been validated
	return host, port
}
