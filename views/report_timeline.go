package views

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// timelineEntry is one thing that changed.
type timelineEntry struct {
	at                        time.Time
	shape, what, place, words string
}

// A timeline has the worst of the events and of the incidents, and the effects of the first incident.
const maxTimelineEvents, maxTimelineIncidents = 40, 20

// timeline returns what changed, in order, and how many milder events it leaves out.
func (r Report) timeline() (entries []timelineEntry, omitted int) {
	events := slices.SortedStableFunc(slices.Values(r.Events), func(a, b fleet.Burst) int { return cmp.Compare(b.Severity, a.Severity) })
	for i, burst := range events {
		if i >= maxTimelineEvents {
			omitted += burst.Count
			continue
		}
		entry := timelineEntry{burst.At, eventShape(burst.Event), burst.Kind.Title(), burst.Place.Title(), burst.Detail}
		if burst.Count > 1 {
			entry.place += " and " + whole(burst.Count-1) + " more"
		}
		entries = append(entries, entry)
	}
	for i, incident := range slices.Concat(r.Incidents, r.Others) {
		if i > 0 {
			incident.Symptoms = nil
		}
		if i < len(r.Incidents) || incident.Severity >= fleet.Warning && i < maxTimelineIncidents {
			entries = append(entries, incident.timeline()...)
		}
	}
	for _, gap := range r.Gaps {
		entries = append(entries, timelineEntry{gap.From, "unknown", "No record", "", "Nothing is known until " + r.timeOfDay(gap.To) + "."})
	}
	slices.SortStableFunc(entries, func(a, b timelineEntry) int { return a.at.Truncate(time.Second).Compare(b.at.Truncate(time.Second)) })
	return entries, omitted
}

func (in ReportedIncident) timeline() []timelineEntry {
	place := in.Place.Title()
	entries := []timelineEntry{{in.Since, in.Severity.String(), "Began", place, in.Summary + "."}}
	for _, symptom := range in.Symptoms {
		if !symptom.Since.IsZero() {
			entries = append(entries, timelineEntry{fleet.Later(symptom.Since, in.Since), symptom.Severity.String(), "Effect", cmp.Or(symptom.Place, in.Place).Title(), symptom.Summary + "."})
		}
	}
	for _, gap := range in.Gaps {
		entries = append(entries, timelineEntry{gap.From, "unknown", "Unconfirmed", place, "Its evidence could not be read for " + lasted(gap.From, gap.To) + "."})
	}
	switch {
	case in.recovered():
		entries = append(entries, timelineEntry{in.End(), "alive", "Ended", place, fmt.Sprintf("The finding (%s) ended after %s.", in.Label, lasted(in.Since, in.End()))})
	case in.lostEvidence():
		entries = append(entries, timelineEntry{in.End(), "unknown", "Unconfirmed", place, "Its readings stopped, so its end was not seen."})
	}
	return entries
}
