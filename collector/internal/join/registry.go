package join

import (
	"cmp"
	"time"

	"servescope/collector/fleet"
)

// goneListedFor is how long a vanished Instance stays in the lists, unless it is Needed. Its page stays for the retention.
const goneListedFor = 24 * time.Hour

// instanceRegistry remembers every Instance, because a source that restarts may forget them all.
type instanceRegistry struct {
	listedFor time.Duration
	latest    map[fleet.Key]*fleet.Instance
	needed    Needed
	// recalled are those of the previous run that no source has listed in this one.
	recalled map[fleet.Key]bool
	// omittedUntil is when the last Instance went that has left the lists before its time.
	omittedUntil time.Time
}

// absent returns copies of the wanted Instances that are not in s yet, and drops those that are long gone.
func (r *instanceRegistry) absent(s *fleet.Snapshot, wanted func(*fleet.Instance) bool) (absent []*fleet.Instance) {
	present := make(map[fleet.Key]bool, len(s.Instances))
	for _, in := range s.Instances {
		present[in.Key] = true
		delete(r.recalled, in.Key)
	}
	for key, latest := range r.latest {
		switch {
		case present[key], !wanted(latest):
		case latest.State == fleet.Gone && s.At.Sub(latest.Liveness.GoneAt) > r.listedFor && !r.isNeeded(latest, s.At):
			delete(r.latest, key)
		default:
			in := s.Recalled(latest)
			// A source of targets keeps its list while it is down. So one that has left was taken off by a source that is up.
			if in.State == fleet.Unknown && isPlaceholder(in) && !r.recalled[key] {
				in.State = fleet.Gone
				in = s.Recalled(in)
			}
			if in.State == fleet.Gone && in.Liveness.GoneAt.IsZero() {
				in.Liveness.GoneAt = s.At
			}
			absent = append(absent, in)
		}
	}
	return absent
}

// completePods gives the pods that have no engine now what was known of them.
func (r *instanceRegistry) completePods(s *fleet.Snapshot) {
	for _, in := range s.Instances {
		if in.Pod == nil || in.Engine != nil {
			continue
		}
		if latest := r.latest[in.Key]; latest != nil {
			in.Model, in.Liveness = cmp.Or(in.Model, latest.Model), latest.Liveness
			in.Host, in.Port = cmp.Or(in.Host, latest.Host), cmp.Or(in.Port, latest.Port)
		}
		if in.State != fleet.Gone {
			in.Liveness.GoneAt = time.Time{}
		} else if in.Liveness.GoneAt.IsZero() {
			in.Liveness.GoneAt = s.At
		}
	}
}

// remove deletes the Instances that match, and returns their Keys.
func (r *instanceRegistry) remove(matches func(*fleet.Instance) bool) (removed []fleet.Key) {
	for key, in := range r.latest {
		if matches(in) {
			delete(r.latest, key)
			removed = append(removed, key)
		}
	}
	return removed
}

func (r *instanceRegistry) update(instances []*fleet.Instance) {
	for _, in := range instances {
		r.latest[in.Key] = in
	}
}
