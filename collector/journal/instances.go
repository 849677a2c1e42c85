package journal

import (
	"context"
	"maps"
	"slices"
	"time"

	"servescope/collector/archive"
	"servescope/collector/fleet"
	"servescope/collector/source"
)

// An unchanged Instance is saved again after refreshAfter, so that its last readings are recent if it
// vanishes while servescope is down. refreshPerPoll bounds that work on a large fleet.
const (
	refreshAfter   = time.Minute
	refreshPerPoll = 20
)

const (
	// savedAtOnce bounds a transaction, after which the archive can make room.
	savedAtOnce = 64
	// While the archive cannot be written, as many gone Instances wait in memory as are listed, and maxUnsaved more.
	maxUnsaved = 1000
)

const poolEmptyRule = "pool_empty"

// recallInstances returns the Instances to list again. Those that are gone are one more than the lists hold, so that
// the first Snapshot can tell that some are left out, and all that a finding rests on.
func recallInstances(ctx context.Context, from *archive.Archive, since time.Time, findings []fleet.FindingRecord) ([]*fleet.Instance, error) {
	instances, err := from.Recall(ctx, since, fleet.GoneListed+1)
	recalled := make(map[fleet.Key]bool, len(instances))
	for _, in := range instances {
		recalled[in.Key] = true
	}
	for i := 0; i < len(findings) && err == nil; i++ {
		var more []*fleet.Instance
		switch found, key := &findings[i], findings[i].Place.Instance; {
		case key.ID != "" && !recalled[key]:
			var in *fleet.Instance
			if in, err = from.Find(ctx, key.ID, key.Proxy); in != nil && in.Key == key && in.Liveness.GoneAt.After(since) {
				more = append(more, in)
			}
		case found.Rule == poolEmptyRule && !found.Since.After(since): // it began when the last of them went
			more, err = from.Recall(ctx, found.Since.Add(-time.Millisecond), 1)
			more = slices.DeleteFunc(more, func(in *fleet.Instance) bool { return recalled[in.Key] || !in.Liveness.GoneAt.Equal(found.Since) })
		}
		for _, in := range more {
			instances, recalled[in.Key] = append(instances, in), true
		}
	}
	return instances, err
}

// savedInstances knows which Instances the archive is behind on.
type savedInstances map[fleet.Key]*savedInstance

type savedInstance struct {
	latest  *fleet.Instance
	savedAt time.Time
	// changed is set while the archive lacks a change of state, identity or hardware.
	changed bool
}

func newSavedInstances(recalled []*fleet.Instance) savedInstances {
	saved := savedInstances{}
	for _, in := range recalled {
		saved[in.Key] = &savedInstance{latest: in}
	}
	return saved
}

// save archives what has changed, and the Instances that were saved longest ago.
func (saved savedInstances) save(ctx context.Context, to *archive.Archive, update source.Update) error {
	s := update.Snapshot
	unlisted := saved.unlisted(update)
	due, aged := slices.Clip(unlisted), []*savedInstance(nil)
	for _, in := range s.Instances {
		entry := saved[in.Key]
		if entry == nil {
			entry = &savedInstance{changed: true}
			saved[in.Key] = entry
		}
		entry.changed = entry.changed || in.State != fleet.Unknown && !sameRecord(entry.latest, in)
		if entry.latest = in; entry.changed {
			due = append(due, entry)
		} else if !in.Outdated() && s.At.Sub(entry.savedAt) >= refreshAfter {
			aged = append(aged, entry)
		}
	}
	slices.SortFunc(aged, func(a, b *savedInstance) int { return a.savedAt.Compare(b.savedAt) })
	for batch := range slices.Chunk(append(due, aged[:min(len(aged), refreshPerPoll)]...), savedAtOnce) {
		instances := make([]*fleet.Instance, len(batch))
		for i, entry := range batch {
			instances[i] = entry.latest
		}
		if err := to.Save(ctx, s.At, instances); err != nil {
			for _, entry := range unlisted[min(len(unlisted), len(s.Instances)+maxUnsaved):] {
				delete(saved, entry.latest.Key)
			}
			return err
		}
		for _, entry := range batch {
			entry.savedAt, entry.changed = s.At, false
		}
	}
	return nil
}

// unlisted returns the Instances that vanished and left the lists while the archive was behind, and forgets
// the others that are no longer listed.
func (saved savedInstances) unlisted(update source.Update) (due []*savedInstance) {
	s := update.Snapshot
	for _, e := range update.Events {
		if entry := saved[e.Place.Instance]; e.Kind == fleet.Vanished && entry != nil && entry.latest.State != fleet.Gone && s.Instance(entry.latest.Key) == nil {
			entry.latest, entry.changed = s.Recalled(entry.latest), true
			entry.latest.State, entry.latest.Liveness.GoneAt = fleet.Gone, e.At
		}
	}
	for key, entry := range saved {
		switch {
		case s.Instance(key) != nil:
		case entry.changed && entry.latest.State == fleet.Gone:
			due = append(due, entry)
		default:
			delete(saved, key)
		}
	}
	return due
}

func sameRecord(a, b *fleet.Instance) bool {
	sameGPU := func(a, b fleet.GPU) bool { return a.UUID == b.UUID && a.Model == b.Model && a.Lost == b.Lost }
	sameNIC := func(a, b fleet.NIC) bool { return a.Model == b.Model }
	return a.State == b.State && a.Lifecycle == b.Lifecycle && a.Host == b.Host && a.Port == b.Port && a.Model == b.Model &&
		slices.Equal(a.Tags, b.Tags) && maps.Equal(a.Labels, b.Labels) && a.Machine.CPU.Model == b.Machine.CPU.Model &&
		slices.EqualFunc(a.Machine.GPUs.Devices, b.Machine.GPUs.Devices, sameGPU) &&
		slices.EqualFunc(a.Machine.NICs.Devices, b.Machine.NICs.Devices, sameNIC)
}
