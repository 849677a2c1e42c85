package journal

import (
	"maps"
	"time"

	"servescope/collector/fleet"
)

// wakeLength is how long a symptom may outlast its cause by itself: rates cover a minute, and a
// finding takes time to clear.
const wakeLength = 2 * time.Minute

// wakes has the last time at which each symptom was folded under a cause. Those of a deployment have
// the zero Place, as they may surface on any of its workers.
type wakes map[fleet.FindingKey]time.Time

func (w wakes) follow(s *fleet.Snapshot) {
	maps.DeleteFunc(w, func(_ fleet.FindingKey, folded time.Time) bool { return s.At.Sub(folded) > wakeLength })
	for _, cause := range s.Findings {
		for _, symptom := range cause.Symptoms {
			w[fleet.FindingKey{Rule: symptom.Rule, Place: fleet.Place{Instance: cause.Place.Instance}}] = s.At
		}
	}
}

// has reports whether a finding is only what is left of a cause that has just ended.
func (w wakes) has(found fleet.Finding, now time.Time) bool {
	outlasts := func(folded time.Time) bool { return folded.Before(now) && !found.Since.After(folded) }
	return outlasts(w[found.Key()]) || outlasts(w[fleet.FindingKey{Rule: found.Rule}])
}
