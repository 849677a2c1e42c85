package trend

import (
	"slices"
	"time"

	"servescope/collector/fleet"
)

// harmCharts show what users feel, the worst kind first.
var harmCharts = []string{"errors", "tpot", "ttft", "queue_time"}

// ForFinding returns the charts that prove a finding: its own, and then that of the harm which it causes.
func ForFinding(found fleet.Finding) (specs []Spec) {
	if spec, ok := Named(found.Chart); ok {
		specs = append(specs, spec)
	}
	for _, name := range harmCharts {
		if slices.Contains(harmCharts, found.Chart) {
			break
		}
		if spec, _ := Named(name); slices.ContainsFunc(found.Symptoms, func(f fleet.Finding) bool { return f.Chart == name }) {
			return append(specs, spec)
		}
	}
	return specs
}

// SubjectOf returns what the charts of a finding are about. An Instance is drawn against the peers that
// it has had since a time.
func SubjectOf(s *fleet.Snapshot, found fleet.Finding, since time.Time) Subject {
	subject := Subject{Snapshot: s, Scope: s.ScopeOf(found.Place)}
	if subject.Scope.Kind != fleet.InstanceScope {
		return subject
	}
	if subject.Instance = s.Instance(found.Place.Instance); subject.Instance == nil {
		subject.Instance = &fleet.Instance{Key: found.Place.Instance, State: fleet.Gone}
		return subject
	}
	return subject.AgainstPeers(since)
}

// leastMargin is the least time that a finding's charts show before its start, and after its end.
const leastMargin = 5 * time.Minute

// Around returns a range that shows a finding, and how things were before and after it.
func Around(began, ended time.Time) (from, to time.Time) {
	margin := max(leastMargin, ended.Sub(began)/2)
	return began.Add(-margin), ended.Add(margin)
}
