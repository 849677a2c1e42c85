package journal

import (
	"cmp"
	"time"

	"servescope/collector/archive"
	"servescope/collector/fleet"
)

// settling is how long a server needs before it sees a condition that held all along: a large Proxy
// has to answer, and rates need their minute.
const settling = 2 * time.Minute

func (j *Journal) compareFindings(poll *archive.Poll, s *fleet.Snapshot) {
	j.wakes.follow(s)
	holding := make(map[fleet.FindingKey]bool, len(s.Findings))
	for _, found := range s.Findings {
		if !holding[found.Key()] {
			holding[found.Key()] = true
			j.hold(poll, found)
		}
	}
	// A finding that is folded under its cause has not ended.
	for _, found := range s.Findings {
		for _, symptom := range found.Symptoms {
			holding[fleet.FindingKey{Rule: symptom.Rule, Place: found.Place}] = true
		}
	}
	for key, record := range j.open {
		switch {
		case holding[key]:
		case key.Place.Name == "" && s.Instance(key.Place.Instance) == nil:
			// It never was an Instance, and the archive has forgotten it.
			delete(j.open, key)
		default:
			record.LastSeen = j.previous.At
			poll.Findings = append(poll.Findings, record)
			poll.Events = append(poll.Events, fleet.Event{At: s.At, Place: key.Place, Kind: fleet.FindingEnded, Severity: fleet.Info, Detail: record.Label})
		}
	}
}

// hold adds a finding to the poll if it is new, resumed or worse than before.
func (j *Journal) hold(poll *archive.Poll, found fleet.Finding) {
	found.Since = cmp.Or(found.Since, poll.At)
	record, open := j.open[found.Key()]
	earlier, interrupted := j.interrupted[found.Key()]
	switch {
	case open && !isWorse(found, record.Finding):
		return
	case open:
	case interrupted && found.Since.Sub(j.started) <= settling:
		record = earlier
		record.LastSeen, record.Interrupted = time.Time{}, false
	case j.wakes.has(found, poll.At):
		return
	default:
		record = archive.FindingRecord{Raised: poll.At}
		poll.Events = append(poll.Events, fleet.Event{At: poll.At, Place: found.Place, Kind: fleet.FindingBegan, Severity: found.Severity, Detail: found.Summary})
	}
	if isWorse(found, record.Finding) {
		found.Since = cmp.Or(record.Since, found.Since)
		record.Finding, record.Peak = found, poll.At
	}
	poll.Findings = append(poll.Findings, record)
}

func isWorse(a, b fleet.Finding) bool {
	return cmp.Or(cmp.Compare(a.Severity, b.Severity), len(a.Symptoms)-len(b.Symptoms)) > 0
}

func (j *Journal) followFindings(records []archive.FindingRecord) {
	for _, record := range records {
		delete(j.interrupted, record.Key())
		if record.LastSeen.IsZero() {
			j.open[record.Key()] = record
		} else {
			delete(j.open, record.Key())
		}
	}
}
