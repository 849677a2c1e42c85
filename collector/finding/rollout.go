package finding

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"servescope/collector/fleet"
)

const (
	// A revision is remembered for revisionKept after its last Instance, so that it can be named as the one before.
	revisionKept = 24 * time.Hour
	maxRevisions = 8
	// maxIdleRollouts bounds the workloads without an Instance, where each has a new name.
	maxIdleRollouts = 200
)

// rolloutKey is equal for Instances that differ, if at all, by their revision.
type rolloutKey struct {
	peers    fleet.PeerGroup
	workload string
	gpus     fleet.GPUSet
}

// rollout is the revisions of one workload.
type rollout struct {
	revisions map[string]*revision
	seen      time.Time
	// newest and previous are nil unless there are two whose order is known.
	newest, previous *revision
}

type revision struct {
	name string
	// began is its first Instance's creation, and busySince its first traffic.
	began, busySince, seen time.Time
	members                []*instanceState
	// medians has the lower and the upper median of each measure.
	medians [measureCount][2]fleet.Reading
	// slow counts the members that are slow for their load.
	slow int
}

// revisionOf also knows the labels as Prometheus spells them.
func revisionOf(in *fleet.Instance) string {
	if len(in.Labels) == 0 {
		return ""
	}
	return cmp.Or(in.Labels["revision"], in.Labels["pod_template_hash"], in.Labels["controller_revision_hash"], in.Labels["version"])
}

func (a *Assessor) addToRollout(in *fleet.Instance, state *instanceState, now time.Time) {
	name := revisionOf(in)
	if state.rollout = nil; name == "" || in.Engine == nil || in.Model == "" || in.Role() == fleet.RoleRouter {
		return
	}
	key := rolloutKey{in.PeerGroup().OfAnySource(), in.Labels["workload"], in.GPUSet()}
	if a.rollouts[key] == nil {
		a.rollouts[key] = &rollout{revisions: map[string]*revision{}}
	}
	state.rollout = a.rollouts[key]
	state.rollout.seen = now
	r := state.rollout.revisions[name]
	if r == nil {
		r = &revision{name: name, began: now}
		state.rollout.revisions[name] = r
	}
	if in.Pod != nil && !in.Pod.CreatedAt.IsZero() && in.Pod.CreatedAt.Before(r.began) {
		r.began = in.Pod.CreatedAt
	}
	if !r.seen.Equal(now) {
		r.seen, r.members = now, r.members[:0]
	}
	if state.metrics[tokenTime].IsKnown() {
		r.members, r.busySince = append(r.members, state), cmp.Or(r.busySince, now)
	}
}

func (a *Assessor) forgetIdleRollouts(now time.Time) {
	var idle []rolloutKey
	for key, ro := range a.rollouts {
		if !ro.seen.Equal(now) {
			idle = append(idle, key)
		}
	}
	if len(idle) > maxIdleRollouts {
		slices.SortFunc(idle, func(x, y rolloutKey) int { return a.rollouts[y].seen.Compare(a.rollouts[x].seen) })
		for _, key := range idle[maxIdleRollouts:] {
			delete(a.rollouts, key)
		}
	}
}

func (a *Assessor) measureRollouts(now time.Time) {
	a.forgetIdleRollouts(now)
	for key, ro := range a.rollouts {
		maps.DeleteFunc(ro.revisions, func(_ string, r *revision) bool { return now.Sub(r.seen) > revisionKept })
		all := slices.SortedFunc(maps.Values(ro.revisions), func(a, b *revision) int { return b.began.Compare(a.began) })
		for _, r := range all {
			if !r.seen.Equal(now) {
				if r.members = nil; len(ro.revisions) > maxRevisions && r != all[1] {
					delete(ro.revisions, r.name)
				}
			}
		}
		if ro.newest, ro.previous = nil, nil; len(all) > 1 && all[0].began.After(all[1].began) {
			// The previous one is the one that ran last, since a later one may have been rolled back.
			ro.newest, ro.previous = all[0], slices.MaxFunc(all[1:], func(a, b *revision) int { return a.seen.Compare(b.seen) })
			ro.newest.measure(a.limitsOf(key.peers.Model()).SlowForLoad)
			ro.previous.measure(a.limitsOf(key.peers.Model()).SlowForLoad)
		} else if len(all) == 0 {
			delete(a.rollouts, key)
		}
	}
}

func (r *revision) measure(limits slowForLoadLimits) {
	r.slow = 0
	for _, m := range r.members {
		if m.speed.isSlow(limits) {
			r.slow++
		}
	}
	for _, of := range []measure{tokenTime, firstTokenTime, outputRate, promptSize, outputSize} {
		var values []float64
		for _, m := range r.members {
			if value, ok := m.metrics[of].Get(); ok {
				values = append(values, value)
			}
		}
		if r.medians[of] = [2]fleet.Reading{}; len(values) > 0 {
			slices.Sort(values)
			r.medians[of] = [2]fleet.Reading{fleet.Known(values[(len(values)-1)/2]), fleet.Known(values[len(values)/2])}
		}
	}
}

// compare takes the medians that are closest to each other, so that one bad Instance of two proves nothing.
func (ro *rollout) compare(of measure) (newer, older float64, ok bool) {
	newer, known := ro.newest.medians[of][0].Get()
	older, alsoKnown := ro.previous.medians[of][1].Get()
	return newer, older, known && alsoKnown && older > 0
}

func (ro *rollout) exceeds(of measure, factor float64) bool {
	newer, older, ok := ro.compare(of)
	return ok && newer >= factor*older
}
