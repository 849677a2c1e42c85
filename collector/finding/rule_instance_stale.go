package finding

import (
	"fmt"
	"slices"
	"time"

	"servescope/collector/fleet"
)

type instanceStaleLimits struct {
	VanishedForS float64 `yaml:"vanished_for_seconds" default:"900" max:"86400"`
}

func checkInstanceStale(e *evidence) fleet.Finding {
	if e.State == fleet.Gone {
		return vanished(e)
	}
	if e.State != fleet.Stale || !e.Can(fleet.ReportHeartbeats) {
		return fleet.Finding{}
	}
	found := fleet.Finding{
		Severity: fleet.Warning, Label: "stale", Summary: "No heartbeat", Chart: "liveness",
		Evidence: "Its Proxy lists it as not alive.",
		Advice:   "Check that its process runs and can reach the Proxy's control plane.",
	}
	if age, ok := e.Liveness.AgeS.Get(); ok {
		found.Summary += " for " + fleet.FormatDuration(age)
		found.Since = e.Liveness.ReadAt.Add(-duration(age))
	}
	if ttl, ok := e.Liveness.TTLS.Get(); ok {
		found.Evidence = "Its Proxy has not heard from it within the TTL of " + fleet.FormatDuration(ttl) + "."
	}
	if stuck, _ := e.Load.Inflight.Get(); stuck > 0 {
		found.Severity, found.Excess = fleet.Critical, stuck
		found.Summary += fmt.Sprintf(", with %.0f in flight", stuck)
	}
	return found
}

// vanished ends by itself, because a clean shutdown looks the same as a crash.
func vanished(e *evidence) fleet.Finding {
	goneS := e.now.Sub(e.Liveness.GoneAt).Seconds()
	if e.accountedFor || e.Lifecycle == fleet.Finished || goneS > e.limits.InstanceStale.VanishedForS {
		return fleet.Finding{}
	}
	return fleet.Finding{
		Severity: fleet.Warning, Label: "gone", Summary: "Vanished " + fleet.FormatDuration(goneS) + " ago", Since: e.Liveness.GoneAt, Chart: "liveness",
		Evidence: "Its source no longer lists it, and no Instance has taken its place.",
		Advice:   "If it was not stopped on purpose, restart it. After a Proxy restarts, its Instances must register again.",
	}
}

// handover is how long before an Instance vanishes its replacement may have joined, as in a rolling update.
const handover = 2 * time.Minute

// noteTurnover lists the Instance with its peers if it has lately joined or vanished, and has no match yet.
func (a *Assessor) noteTurnover(in *fleet.Instance, state *instanceState, now time.Time) {
	lately := duration(a.limitsOf(in.ModelName()).InstanceStale.VanishedForS)
	if in.State == fleet.Gone {
		if state.goneAt = in.Liveness.GoneAt; !state.replaced && now.Sub(state.goneAt) <= lately {
			state.peers.left = append(state.peers.left, state)
		}
		return
	}
	state.replaced, state.goneAt = false, time.Time{}
	if in.State == fleet.Alive && !state.replaces && state.firstSeen.After(a.started) && now.Sub(state.firstSeen) <= lately+handover {
		state.peers.joined = append(state.peers.joined, state)
	}
}

// matchReplacements pairs each Instance that vanished with one that joined. One that joined earlier
// counts only if the other was old by then: Instances that start together do not replace each other.
func (g *group) matchReplacements() {
	if len(g.left) == 0 {
		return
	}
	slices.SortFunc(g.joined, func(a, b *instanceState) int { return b.firstSeen.Compare(a.firstSeen) })
	slices.SortFunc(g.left, func(a, b *instanceState) int { return b.goneAt.Compare(a.goneAt) })
	candidates := g.joined
	for _, gone := range g.left {
		if len(candidates) == 0 {
			return
		}
		joinedAt := candidates[0].firstSeen
		if !joinedAt.Before(gone.goneAt) || gone.goneAt.Sub(joinedAt) <= handover && joinedAt.Sub(gone.firstSeen) >= handover {
			gone.replaced, candidates[0].replaces, candidates = true, true, candidates[1:]
		}
	}
}

// wasReplacedEarlier reports whether an Instance vanished in the previous run, and had no finding when that stopped.
func (a *Assessor) wasReplacedEarlier(s *fleet.Snapshot, in *fleet.Instance) bool {
	if a.resumed == nil || in.State != fleet.Gone || !in.Liveness.GoneAt.Before(a.started) {
		return false
	}
	if lister := s.Lister(in.Key); lister != nil && a.resumed[fleet.FindingKey{Rule: poolEmpty, Place: lister.Place()}] != nil {
		return false
	}
	return a.resumed[fleet.FindingKey{Rule: instanceStale, Place: fleet.Place{Instance: in.Key}}] == nil
}
