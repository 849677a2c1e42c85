package join

import (
	"cmp"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// Needed reports whether an Instance that is gone must stay listed, however long ago it went and however
// many have gone since.
type Needed func(in *fleet.Instance, now time.Time) bool

func (r *instanceRegistry) isNeeded(in *fleet.Instance, now time.Time) bool {
	return r.needed != nil && r.needed(in, now)
}

// surplus returns the gone Instances that are not among their source's latest fleet.GoneListed.
func (r *instanceRegistry) surplus() (surplus []*fleet.Instance) {
	bySource := map[string][]*fleet.Instance{}
	for _, in := range r.latest {
		// A pod that has ended is listed by its source until it is deleted.
		if in.State == fleet.Gone && in.Pod == nil {
			bySource[in.Proxy] = append(bySource[in.Proxy], in)
		}
	}
	for _, gone := range bySource {
		if len(gone) > fleet.GoneListed {
			slices.SortFunc(gone, func(a, b *fleet.Instance) int {
				return cmp.Or(b.Liveness.GoneAt.Compare(a.Liveness.GoneAt), a.Compare(b.Key))
			})
			surplus = append(surplus, gone[fleet.GoneListed:]...)
		}
	}
	return surplus
}

// dropSurplus returns the time up to which gone Instances are missing from the lists, or zero if none is.
func (r *instanceRegistry) dropSurplus(now time.Time) time.Time {
	for _, in := range r.surplus() {
		if !r.isNeeded(in, now) {
			delete(r.latest, in.Key)
			r.noteOmitted(in)
		}
	}
	if now.Sub(r.omittedUntil) > r.listedFor {
		r.omittedUntil = time.Time{}
	}
	return r.omittedUntil
}

func (r *instanceRegistry) noteOmitted(in *fleet.Instance) {
	r.omittedUntil = fleet.Later(r.omittedUntil, in.Liveness.GoneAt)
}
