package collector

import (
	"context"
	"slices"
	"time"

	"servescope/collector/archive"
	"servescope/collector/fleet"
)

const (
	// goneListedFor is how long a vanished Instance stays in the lists. Its page stays for the retention.
	goneListedFor = 24 * time.Hour
	// An unchanged Instance is saved again after refreshAfter, so that its last readings are recent
	// if it vanishes while servescope is down. refreshPerPoll bounds that work on a large fleet.
	refreshAfter   = time.Minute
	refreshPerPoll = 20
	pruneEvery     = 10 * time.Minute
)

// roster remembers every Instance, because a Proxy that restarts forgets them all.
type roster struct {
	archive   *archive.Archive
	retention time.Duration
	entries   map[fleet.Key]*entry
	// forgotten are still to be deleted from the archive.
	forgotten []fleet.Key
	prunedAt  time.Time
}

type entry struct {
	latest  *fleet.Instance
	savedAt time.Time
	// changed is set while the archive lacks a change of state, identity or hardware.
	changed bool
}

func recall(ctx context.Context, from *archive.Archive, retention time.Duration, watched func(*fleet.Instance) bool) (*roster, error) {
	r := &roster{archive: from, retention: retention, entries: map[fleet.Key]*entry{}}
	saved, err := from.SavedSince(ctx, time.Now().Add(-r.listedFor()))
	for _, in := range saved {
		if watched(in) {
			r.entries[in.Key] = &entry{latest: in}
		}
	}
	return r, err
}

func (r *roster) listedFor() time.Duration { return min(goneListedFor, r.retention) }

func (r *roster) remembers(proxy string) bool {
	for key := range r.entries {
		if key.Proxy == proxy {
			return true
		}
	}
	return false
}

// reportedByAgents returns a remembered Instance for each agent that has reported one, by its URL.
func (r *roster) reportedByAgents() map[string]*fleet.Instance {
	reported := map[string]*fleet.Instance{}
	for _, e := range r.entries {
		if url := e.latest.Report.AgentURL; url != "" {
			reported[url] = e.latest
		}
	}
	return reported
}

// absent returns copies of the remembered Instances of one origin that are not in s yet.
func (r *roster) absent(s *fleet.Snapshot, origin fleet.Origin) []*fleet.Instance {
	present := make(map[fleet.Key]bool, len(s.Instances))
	for _, in := range s.Instances {
		present[in.Key] = true
	}
	var absent []*fleet.Instance
	for key, e := range r.entries {
		switch {
		case present[key], e.latest.Origin != origin:
		case e.latest.State == fleet.Gone && s.At.Sub(e.latest.Liveness.GoneAt) > r.listedFor():
			delete(r.entries, key)
		default:
			in := s.Recalled(e.latest)
			if in.State == fleet.Gone && in.Liveness.GoneAt.IsZero() {
				in.Liveness.GoneAt = s.At
			}
			absent = append(absent, in)
		}
	}
	return absent
}

// forget drops Instances that never were any.
func (r *roster) forget(mistaken func(*fleet.Instance) bool) {
	for key, e := range r.entries {
		if mistaken(e.latest) {
			delete(r.entries, key)
			r.forgotten = append(r.forgotten, key)
		}
	}
}

func (r *roster) update(instances []*fleet.Instance) {
	for _, in := range instances {
		e, known := r.entries[in.Key]
		if !known {
			r.entries[in.Key] = &entry{latest: in, changed: true}
			continue
		}
		e.changed = e.changed || in.State != fleet.Unknown && !sameRecord(e.latest, in)
		e.latest = in
	}
}

func sameRecord(a, b *fleet.Instance) bool {
	sameGPU := func(a, b fleet.GPU) bool { return a.UUID == b.UUID && a.Model == b.Model && a.Lost == b.Lost }
	sameNIC := func(a, b fleet.NIC) bool { return a.Model == b.Model }
	return a.State == b.State && a.Host == b.Host && a.Port == b.Port && a.Model == b.Model &&
		slices.Equal(a.Tags, b.Tags) && a.Machine.CPU.Model == b.Machine.CPU.Model &&
		slices.EqualFunc(a.Machine.GPUs.Devices, b.Machine.GPUs.Devices, sameGPU) &&
		slices.EqualFunc(a.Machine.NICs.Devices, b.Machine.NICs.Devices, sameNIC)
}

// save archives what has changed, and the Instances that were saved longest ago.
func (r *roster) save(ctx context.Context, now time.Time) error {
	for ; len(r.forgotten) > 0; r.forgotten = r.forgotten[1:] {
		if err := r.archive.Forget(ctx, r.forgotten[0]); err != nil {
			return err
		}
	}
	var due, aged []*entry
	for _, e := range r.entries {
		if e.changed {
			due = append(due, e)
		} else if !e.latest.Outdated() && now.Sub(e.savedAt) >= refreshAfter {
			aged = append(aged, e)
		}
	}
	slices.SortFunc(aged, func(a, b *entry) int { return a.savedAt.Compare(b.savedAt) })
	due = append(due, aged[:min(len(aged), refreshPerPoll)]...)

	if len(due) > 0 {
		instances := make([]*fleet.Instance, len(due))
		for i, e := range due {
			instances[i] = e.latest
		}
		if err := r.archive.Save(ctx, now, instances); err != nil {
			return err
		}
		for _, e := range due {
			e.savedAt, e.changed = now, false
		}
	}
	if now.Sub(r.prunedAt) < pruneEvery {
		return nil
	}
	r.prunedAt = now
	return r.archive.Prune(ctx, now.Add(-r.retention))
}
