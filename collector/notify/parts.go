package notify

import (
	"slices"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/internal/transition"
)

// part is a finding that is folded under an incident's, or was until lately.
type part struct {
	of *incident
	// until is when it stops counting as one, if it is not folded again.
	until time.Time
}

// noteParts takes the parts of an incident whose finding is a lead.
func (t *tracker) noteParts(in *incident) {
	parts := t.listing.parts[in.key()]
	if slices.ContainsFunc(parts, func(key fleet.FindingKey) bool { return t.parts[key].of != in }) {
		in.stored, t.modified = &stored{in.Alert, parts, in.Evidence}, true
	}
	for _, key := range parts {
		t.parts[key] = part{in, t.At.Add(transition.SymptomLag)}
	}
}

// keepParts is for an incident without evidence. When that comes back, a symptom may be found before its cause.
func (t *tracker) keepParts(in *incident) {
	for _, key := range in.Parts {
		if t.parts[key].of == in {
			t.parts[key] = part{in, t.At.Add(t.timeToResume)}
		}
	}
}

// isUnlistedGroup reports whether an incident is on a model or a source, and its finding is not in this Snapshot.
func (t *tracker) isUnlistedGroup(in *incident) bool {
	return in.key().Place.Name != "" && !t.listing.has(in.key())
}

// foldGroups lists a model's open finding as a part of the lead that has taken over its Instances' findings.
// A Snapshot has such symptoms only on the Instances.
func (t *tracker) foldGroups() {
	for _, in := range t.inOrder(t.isUnlistedGroup) {
		for _, key := range in.Parts {
			if lead, isListed := t.listing.leadOf[key]; isListed && lead != key && key.Rule == in.key().Rule && t.parts[key].of == in {
				t.listing.addPart(in.key(), lead)
			}
		}
	}
}

// formerPart says which incident a lead was a part of until lately. A model's finding was, if its Instances' were.
func (t *tracker) formerPart(lead fleet.FindingKey) (p part, wasPart bool) {
	if p, wasPart = t.parts[lead]; wasPart {
		return p, true
	}
	for _, key := range t.listing.parts[lead] {
		if p, wasPart = t.parts[key]; wasPart && key.Rule == lead.Rule && t.isUnlistedGroup(p.of) {
			return p, true
		}
	}
	return part{}, false
}
