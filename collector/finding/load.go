package finding

import (
	"fmt"
	"math"
	"slices"

	"servescope/collector/fleet"
)

const (
	// maxWaiting is the number of requests that may wait without remark.
	maxWaiting = 5
	// An Instance is hot at hotFactor times its peers' load, with at least minHotInflight requests.
	hotFactor      = 2
	minHotInflight = 5
)

// peerGroup is equal for Instances that should carry like loads.
type peerGroup struct {
	proxy, model string
	role         fleet.Role
}

func peerGroupOf(in *fleet.Instance) peerGroup { return peerGroup{in.Proxy, in.Model, in.Role()} }

// peers holds the sorted loads of a group's alive Instances.
type peers struct{ waiting, inflight []float64 }

func groupPeers(instances []*fleet.Instance) map[peerGroup]peers {
	groups := map[peerGroup]peers{}
	for _, in := range instances {
		if in.State != fleet.Alive {
			continue
		}
		group := groups[peerGroupOf(in)]
		// An Instance that was never routed a request has nothing waiting.
		if v, ok := in.Backlog().Get(); ok || in.Backlog().Why() == fleet.NoTraffic {
			group.waiting = append(group.waiting, v)
		}
		if v, ok := in.Inflight().Get(); ok {
			group.inflight = append(group.inflight, v)
		}
		groups[peerGroupOf(in)] = group
	}
	for _, group := range groups {
		slices.Sort(group.waiting)
		slices.Sort(group.inflight)
	}
	return groups
}

// medianOfOthers returns the median of sorted values without one occurrence of own.
func medianOfOthers(sorted []float64, own float64) (median float64, ok bool) {
	if len(sorted) < 2 {
		return 0, false
	}
	middle := (len(sorted) - 1) / 2
	if sorted[middle] >= own {
		middle++
	}
	return sorted[middle], true
}

// backlog goes by requests that really wait, never by the Proxy's predicted backlog, which has
// read 13 ms with half a minute of work queued.
func backlog(e evidence) fleet.Finding {
	// A router's queue is every request in prefill on any of its workers.
	if e.State != fleet.Alive || e.Role() == fleet.RoleRouter {
		return fleet.Finding{}
	}
	if waiting, _ := e.Backlog().Get(); waiting > maxWaiting {
		found := fleet.Finding{
			Rule: "queue_buildup", Severity: fleet.Warning, Label: "backlog", Rank: magnitude(waiting),
			Summary: fmt.Sprintf("%.0f requests wait for a first token", waiting),
		}
		if usual, ok := medianOfOthers(e.peers.waiting, waiting); ok && waiting >= hotFactor*usual {
			found.Rule, found.Severity = "hot_instance", fleet.Critical
			found.Summary += fmt.Sprintf(" (peers: %.0f)", usual)
		}
		return found
	}
	inflight, _ := e.Inflight().Get()
	if usual, ok := medianOfOthers(e.peers.inflight, inflight); ok && inflight >= minHotInflight && inflight >= hotFactor*usual {
		return fleet.Finding{
			Rule: "hot_instance", Severity: fleet.Warning, Label: "busy", Rank: magnitude(inflight),
			Summary: fmt.Sprintf("%.0f requests in flight (peers: %.0f)", inflight, usual),
		}
	}
	return fleet.Finding{}
}

// magnitude ranks a count by its power of two, so that the order holds still while counts wobble.
func magnitude(count float64) float64 { return math.Floor(math.Log2(count)) / 64 }

func admission(e evidence) fleet.Finding {
	state := e.Report.Admission
	if !e.Reporting() || state != "rejecting" && state != "degraded" {
		return fleet.Finding{}
	}
	found := fleet.Finding{Rule: "admission", Severity: fleet.Warning, Label: state, Summary: "Admission is " + state}
	if used, ok := e.Machine.Memory.UsedPct().Get(); ok && state == "rejecting" {
		found.Rank = 0.5
		found.Summary += fmt.Sprintf(": memory at %.0f %%", used)
	} else if cpu, ok := e.Machine.CPU.UsagePct.Get(); ok {
		found.Summary += fmt.Sprintf(": CPU at %.0f %%", cpu)
	}
	if state == "rejecting" && e.Load.Inflight.AtLeast(1) {
		found.Severity = fleet.Critical
		found.Summary += ", yet it is sent requests"
	}
	return found
}
