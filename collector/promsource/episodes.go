package promsource

import (
	"cmp"
	"slices"

	"servescope/collector/fleet"
)

// FoldIncidents does for recorded findings what Diagnose does as it goes. It joins the occurrences of a
// finding that are close in time, and leaves out those that were only a part of another. The worst come first.
// modelOf may return "" for an Instance that it does not know.
func FoldIncidents(recorded []Incident, modelOf func(fleet.Key) string) (incidents []Incident) {
	slices.SortStableFunc(recorded, func(a, b Incident) int { return a.Since.Compare(b.Since) })
	latest := map[fleet.FindingKey]int{}
	for _, next := range recorded {
		if i, seen := latest[next.Key()]; seen && next.Since.Sub(incidents[i].End()) <= sameIncident {
			incidents[i] = joined(incidents[i], next)
		} else {
			latest[next.Key()], incidents = len(incidents), append(incidents, next)
		}
	}
	isPart := make([]bool, len(incidents))
	for i := range incidents {
		part := &incidents[i]
		for j := range incidents {
			if whole := &incidents[j]; i != j && !isPart[j] && whole.spans(part) && whole.explains(part, modelOf) {
				if isPart[i] = true; part.Severity >= fleet.Warning {
					whole.Since = earlier(whole.Since, part.Since)
				}
				break
			}
		}
	}
	var wholes []Incident
	for i, incident := range incidents {
		if !isPart[i] {
			wholes = append(wholes, incident)
		}
	}
	slices.SortStableFunc(wholes, func(a, b Incident) int { return worstFirst(&a, &b) })
	return wholes
}

// joined has the start of the first occurrence, the end of the later, and the wording of the worse.
func joined(first, next Incident) Incident {
	whole, worse := next, next
	if first.End().After(next.End()) {
		whole = first
	}
	if first.Severity > next.Severity {
		worse = first
	}
	found := worse.Finding
	found.Since, found.RecoveringSince, found.UnconfirmedSince = earlier(first.Since, next.Since), whole.RecoveringSince, whole.UnconfirmedSince
	whole.Finding, whole.Peak = found, worse.Peak
	return whole
}

// spans reports whether another Incident overlaps this one, and stood by itself only briefly.
func (in *Incident) spans(other *Incident) bool {
	return !other.Since.After(in.LastSeen) && !other.LastSeen.Before(in.Since) &&
		in.Since.Sub(other.Since) <= sameIncident && other.End().Sub(in.End()) <= sameIncident
}

func (in *Incident) explains(other *Incident, modelOf func(fleet.Key) string) bool {
	at := other.Place.Instance
	onItsInstances := len(in.Instances) > 0 && at.ID != "" && (slices.Contains(in.Instances, at) || modelOf(at) == in.Place.Name)
	return onItsInstances && other.Rule == in.Rule || slices.ContainsFunc(in.Symptoms, func(symptom fleet.Finding) bool {
		return symptom.Rule == other.Rule && (onItsInstances || other.Place == in.Place || other.Place == symptom.Place)
	})
}

func worstFirst(a, b *Incident) int {
	return cmp.Or(cmp.Compare(b.Severity, a.Severity), cmp.Compare(b.Rank, a.Rank), a.Since.Compare(b.Since), a.Place.Instance.Compare(b.Place.Instance))
}
