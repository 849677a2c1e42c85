package promsource

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/source"
)

// Incident is a finding as it read at its worst, from its first sign to its end.
type Incident struct {
	fleet.Episode
	// Ongoing marks one that still held at the end of the range.
	Ongoing bool
}

const (
	// sameIncident is how soon a finding must come back to be the same incident, and how long a symptom
	// may stand by itself before or after its cause.
	sameIncident = 5 * time.Minute
	maxIncidents = 1000
)

// incidentLog makes one Incident of the findings that a live console would show one after another.
type incidentLog struct {
	from time.Time
	open map[fleet.FindingKey]*openIncident
	// ended are in no order. Those that ended within sameIncident are also in recent.
	ended   []*Incident
	recent  map[fleet.FindingKey]*Incident
	omitted int
	at      time.Time
}

type openIncident struct {
	fleet.Episode
	// since is its first sign, which may be that of a symptom.
	since time.Time
	// alone is how long it held by itself. folded is set once it has been a part of another.
	alone  time.Duration
	folded bool
}

func newIncidentLog(from time.Time) *incidentLog {
	return &incidentLog{from: from, open: map[fleet.FindingKey]*openIncident{}, recent: map[fleet.FindingKey]*Incident{}}
}

func (l *incidentLog) observe(update source.Update) {
	s := update.Snapshot
	var ended []*openIncident
	for _, record := range update.Findings {
		if record.Place == s.Reported[0].Place() { // a time without samples is a gap, and no incident
			continue
		}
		incident := l.open[record.Key()]
		if incident == nil {
			incident = &openIncident{since: record.Since}
			l.open[record.Key()] = incident
		}
		if incident.Episode = record.Episode; !record.LastSeen.IsZero() {
			ended = append(ended, incident)
		}
	}
	for _, found := range s.Findings {
		if incident := l.open[found.Key()]; incident != nil && found.RecoveringSince.IsZero() {
			incident.alone += s.At.Sub(cmp.Or(l.at, s.At))
		}
		for _, symptom := range found.Symptoms {
			// The symptom of a model's finding is on one Instance, and may have been a finding on the model.
			l.fold(symptom.Key(), found)
			l.fold(fleet.FindingKey{Rule: symptom.Rule, Place: found.Place}, found)
		}
	}
	l.foldParts(s)
	for _, incident := range ended {
		l.end(incident, false)
	}
	maps.DeleteFunc(l.recent, func(_ fleet.FindingKey, incident *Incident) bool { return s.At.Sub(incident.LastSeen) > 2*sameIncident })
	l.at = s.At
}

// foldParts handles the findings that belong to an incident in another place.
func (l *incidentLog) foldParts(s *fleet.Snapshot) {
	for _, in := range s.Troubled() {
		for _, part := range in.Findings {
			if part.PartOf == (fleet.Place{}) {
				continue
			}
			if i := slices.IndexFunc(s.Findings, func(whole fleet.Finding) bool { return whole.Place == part.PartOf }); i >= 0 {
				l.fold(part.Key(), s.Findings[i])
			}
		}
	}
}

func (l *incidentLog) fold(key fleet.FindingKey, under fleet.Finding) {
	symptom, cause := l.open[key], l.open[under.Key()]
	if symptom == nil || cause == nil || symptom == cause {
		return
	}
	if symptom.folded = true; symptom.alone <= sameIncident && symptom.Severity >= fleet.Warning {
		cause.since = earlier(cause.since, symptom.since)
	}
}

func (l *incidentLog) end(open *openIncident, ongoing bool) {
	delete(l.open, open.Key())
	if open.folded && open.alone <= sameIncident || !open.End().After(l.from) {
		return
	}
	next := &Incident{open.Episode, ongoing}
	next.Since = open.since
	if before := l.recent[next.Key()]; before != nil && next.Since.Sub(before.End()) <= sameIncident {
		*before = joined(*before, *next)
		return
	}
	if l.ended, l.recent[next.Key()] = append(l.ended, next), next; len(l.ended) >= 2*maxIncidents {
		l.keepWorst()
	}
}

func (l *incidentLog) keepWorst() {
	slices.SortStableFunc(l.ended, worstFirst)
	if extra := len(l.ended) - maxIncidents; extra > 0 {
		l.ended, l.omitted = slices.Delete(l.ended, maxIncidents, len(l.ended)), l.omitted+extra
	}
}

// finish ends what still holds in the last Snapshot, which is nil if there was none.
func (l *incidentLog) finish(last *fleet.Snapshot) (incidents []Incident, omitted int) {
	for key, open := range l.open {
		open.LastSeen = last.At
		if i := slices.IndexFunc(last.Findings, func(f fleet.Finding) bool { return f.Key() == key }); i >= 0 {
			open.RecoveringSince, open.UnconfirmedSince = last.Findings[i].RecoveringSince, last.Findings[i].UnconfirmedSince
		}
		l.end(open, open.End().Equal(last.At))
	}
	l.keepWorst()
	for _, incident := range l.ended {
		incidents = append(incidents, *incident)
	}
	return incidents, l.omitted
}
