package notify

import (
	"cmp"
	"slices"

	"servescope/collector/fleet"
)

// listing is the warnings of one Snapshot, arranged by cause.
type listing struct {
	// leads are the findings that are no part of another, worst first.
	leads []fleet.Finding
	// leadOf has every warning's lead, which for a lead is itself.
	leadOf map[fleet.FindingKey]fleet.FindingKey
	// parts has each lead's symptoms, and the findings in other places that belong to it.
	parts map[fleet.FindingKey][]fleet.FindingKey
}

func newListing(s *fleet.Snapshot) *listing {
	l := &listing{leadOf: map[fleet.FindingKey]fleet.FindingKey{}, parts: map[fleet.FindingKey][]fleet.FindingKey{}}
	worstIn := map[fleet.Place]fleet.FindingKey{}
	for _, found := range s.Findings {
		if key := found.Key(); found.Severity >= fleet.Warning && !l.has(key) {
			l.leads, l.leadOf[key], worstIn[key.Place] = append(l.leads, found), key, cmp.Or(worstIn[key.Place], key)
		}
	}
	for _, lead := range l.leads {
		l.addSymptoms(lead, lead.Key())
	}
	for _, in := range s.Troubled() {
		for _, found := range in.Findings {
			if found.PartOf == (fleet.Place{}) || found.Severity < fleet.Warning {
				continue
			}
			place := outermost(s, found.PartOf, worstIn)
			lead := cmp.Or(l.leadOf[fleet.FindingKey{Rule: found.Rule, Place: place}], worstIn[place])
			l.addPart(found.Key(), lead)
			l.addSymptoms(found, lead)
		}
	}
	return l
}

// outermost follows an Instance without a lead of its own to the Place that its finding is a part of.
func outermost(s *fleet.Snapshot, place fleet.Place, leads map[fleet.Place]fleet.FindingKey) fleet.Place {
	if in := s.Instance(place.Instance); in != nil && leads[place].Rule == "" {
		if i := slices.IndexFunc(in.Findings, func(f fleet.Finding) bool { return f.PartOf != (fleet.Place{}) }); i >= 0 {
			return in.Findings[i].PartOf
		}
	}
	return place
}

func (l *listing) addSymptoms(of fleet.Finding, lead fleet.FindingKey) {
	for _, symptom := range of.Symptoms {
		if symptom.Severity >= fleet.Warning {
			l.addPart(fleet.FindingKey{Rule: symptom.Rule, Place: cmp.Or(symptom.Place, of.Place)}, lead)
		}
	}
}

func (l *listing) addPart(part, lead fleet.FindingKey) {
	if !l.has(part) {
		l.leadOf[part], l.parts[lead] = lead, append(l.parts[lead], part)
	}
}

func (l *listing) has(key fleet.FindingKey) bool {
	_, listed := l.leadOf[key]
	return listed
}
