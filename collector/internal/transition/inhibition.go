package transition

import (
	"maps"
	"time"

	"servescope/collector/fleet"
)

// SymptomLag is how long a symptom may stay listed after its cause has ended: rates cover a minute,
// and a finding takes time to clear.
const SymptomLag = 2 * time.Minute

// recentlyInhibited has the last time at which each symptom was folded under a cause. Those of a
// deployment have the zero Place, as they may reappear on any of its workers.
type recentlyInhibited map[fleet.FindingKey]time.Time

func (r recentlyInhibited) update(s *fleet.Snapshot) {
	maps.DeleteFunc(r, func(_ fleet.FindingKey, folded time.Time) bool { return s.At.Sub(folded) > SymptomLag })
	for _, cause := range s.Findings {
		for _, symptom := range cause.Symptoms {
			r[fleet.FindingKey{Rule: symptom.Rule, Place: fleet.Place{Instance: cause.Place.Instance}}] = s.At
		}
	}
}

// has reports whether a finding is the symptom of a cause that has just ended.
func (r recentlyInhibited) has(found fleet.Finding, now time.Time) bool {
	outlasts := func(folded time.Time) bool { return folded.Before(now) && !found.Since.After(folded) }
	return outlasts(r[found.Key()]) || outlasts(r[fleet.FindingKey{Rule: found.Rule}])
}
