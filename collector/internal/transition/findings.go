package transition

import (
	"cmp"
	"slices"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/source"
)

// ResumeWindow is how long after a start a finding of the previous run may still be found again: a
// large Proxy has to answer, and rates need their minute.
const ResumeWindow = 2 * time.Minute

func (t *Tracker) compareFindings(changes *source.Transitions, s *fleet.Snapshot) {
	t.inhibited.update(s)
	listed := make(map[fleet.FindingKey]bool, len(s.Findings))
	for _, found := range s.Findings {
		if !listed[found.Key()] {
			listed[found.Key()] = true
			t.follow(changes, found, s.At)
		}
	}
	// A finding that is folded under its cause has not ended.
	for _, found := range s.Findings {
		for _, symptom := range found.Symptoms {
			listed[fleet.FindingKey{Rule: symptom.Rule, Place: cmp.Or(symptom.Place, found.Place)}] = true
			// A model's finding has its symptoms on one Instance. They may have been findings on the model.
			listed[fleet.FindingKey{Rule: symptom.Rule, Place: found.Place}] = true
		}
	}
	// Nor has one that has become part of a wider incident.
	for _, in := range s.Troubled() {
		for _, found := range in.Findings {
			listed[found.Key()] = true
		}
	}
	for key, record := range t.open {
		if listed[key] {
			continue
		}
		delete(t.open, key)
		// A placeholder's findings are deleted with it.
		if key.Place.Name != "" || s.Instance(key.Place.Instance) != nil {
			record.LastSeen = t.previous.At
			changes.Findings = append(changes.Findings, record)
			changes.Events = append(changes.Events, fleet.Event{At: s.At, Place: key.Place, Kind: fleet.FindingEnded, Severity: fleet.Info, Detail: record.Label})
		}
	}
}

// follow updates a finding's record, and reports it if it began, resumed, peaked or had a gap.
func (t *Tracker) follow(changes *source.Transitions, found fleet.Finding, now time.Time) {
	found.Since = cmp.Or(found.Since, now)
	record, open := t.open[found.Key()]
	earlier, interrupted := t.interrupted[found.Key()]
	switch {
	case open:
	case interrupted && found.Since.Sub(t.started) <= ResumeWindow:
		record = earlier
		record.LastSeen, record.Interrupted = time.Time{}, false
	// One that is first listed while it recovers was a part of another, and has no wording of its own left.
	case t.inhibited.has(found, now), !found.RecoveringSince.IsZero():
		return
	default:
		record = fleet.FindingRecord{Raised: now}
		changes.Events = append(changes.Events, fleet.Event{At: now, Place: found.Place, Kind: fleet.FindingBegan, Severity: found.Severity, Detail: found.Summary})
	}
	delete(t.interrupted, found.Key())

	changed := !open || !slices.Equal(found.Gaps, record.Gaps)
	if record.Rule == "" || found.RecoveringSince.IsZero() && found.UnconfirmedSince.IsZero() && isWorse(found, record.Finding) {
		found.Since = cmp.Or(record.Since, found.Since)
		record.Finding, record.Peak, changed = found, now, true
	}
	record.Gaps, record.RecoveringSince, record.UnconfirmedSince = found.Gaps, time.Time{}, time.Time{}
	if changed {
		changes.Findings = append(changes.Findings, record)
	}
	// These two are stored only with the end, where they say how it ended.
	record.RecoveringSince, record.UnconfirmedSince = found.RecoveringSince, found.UnconfirmedSince
	t.open[found.Key()] = record
}

func isWorse(a, b fleet.Finding) bool {
	return cmp.Or(cmp.Compare(a.Severity, b.Severity), cmp.Compare(totalExcess(a), totalExcess(b))) > 0
}

// totalExcess grows with each symptom, and with how far each reading is over its limit.
func totalExcess(found fleet.Finding) float64 {
	total := max(found.Excess, 1)
	for _, symptom := range found.Symptoms {
		total += max(symptom.Excess, 1)
	}
	return total
}
