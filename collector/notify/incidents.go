package notify

import (
	"cmp"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"servescope/collector/fleet"
)

// easeAfter is how long a critical incident must have been only a warning before its alert says so.
const easeAfter = 5 * time.Minute

// incident is one problem, from its first warning to its end, whichever finding leads it.
type incident struct {
	// stored is replaced, and never changed, so that a new pointer means a record to save.
	*stored
	// latest is its finding as of listedAt, and heldAt the last poll at which that held.
	latest fleet.Finding
	heldAt time.Time
	// severeAt is when it last had the severity of its alert.
	severeAt time.Time
	// listedAt is the last poll of this run at which its finding was a lead.
	listedAt time.Time
	// observableSince is when the evidence for a recalled incident came back.
	observableSince time.Time
	// symptomAt is the last poll at which one of its symptoms stood by itself, which keeps it open.
	symptomAt time.Time
}

// stored is what a restart keeps of an incident.
type stored struct {
	Alert *alert
	// Parts are the findings that have lately been folded under it.
	Parts    []fleet.FindingKey `json:",omitempty"`
	Evidence evidence
}

func (in *incident) key() fleet.FindingKey { return in.Alert.Finding.Key() }

// isRecalled reports whether it is of the previous run, and has not been found again.
func (in *incident) isRecalled() bool { return in.listedAt.IsZero() }

// tracker turns Snapshots into the changes of incidents. It does no I/O.
type tracker struct {
	timeToResume time.Duration
	open         map[fleet.FindingKey]*incident
	parts        map[fleet.FindingKey]part

	// These belong to the Snapshot that is being observed.
	*places
	listing  *listing
	changes  []*change
	modified bool
}

func newTracker(timeToResume time.Duration) *tracker {
	return &tracker{timeToResume: timeToResume, open: map[fleet.FindingKey]*incident{}, parts: map[fleet.FindingKey]part{}}
}

// recall adds an incident of the previous run.
func (t *tracker) recall(s *stored, now time.Time) {
	in := &incident{stored: s, latest: s.Alert.Finding, severeAt: now}
	t.open[in.key()] = in
	for _, key := range s.Parts {
		t.parts[key] = part{in, now.Add(t.timeToResume)}
	}
}

// observe returns what has changed since the last Snapshot, and whether there is anything to store.
func (t *tracker) observe(s *fleet.Snapshot) (changes []*change, modified bool) {
	t.places, t.listing, t.changes, t.modified = newPlaces(s), newListing(s), nil, false
	t.foldGroups()
	for _, found := range t.listing.leads {
		if in := t.open[found.Key()]; in != nil {
			t.follow(in, found)
		} else if in = t.adopt(found); in != nil {
			t.follow(in, found)
		}
	}
	for _, in := range t.inOrder(func(in *incident) bool { return !in.listedAt.Equal(s.At) }) {
		t.checkEnd(in)
	}
	maps.DeleteFunc(t.parts, func(_ fleet.FindingKey, p part) bool {
		return t.open[p.of.key()] != p.of || s.At.After(p.until) && !p.of.isRecalled()
	})
	changes, t.places, t.listing, t.changes = t.changes, nil, nil, nil
	return changes, t.modified || len(changes) > 0
}

// inOrder returns the open incidents that match, the oldest first.
func (t *tracker) inOrder(matches func(*incident) bool) (all []*incident) {
	for _, in := range t.open {
		if matches(in) {
			all = append(all, in)
		}
	}
	slices.SortFunc(all, olderFirst)
	return all
}

func olderFirst(a, b *incident) int {
	x, y := &a.Alert.Finding, &b.Alert.Finding
	return cmp.Or(x.Since.Compare(y.Since), x.Place.Instance.Compare(y.Place.Instance), cmp.Compare(x.Place.Name, y.Place.Name), cmp.Compare(x.Rule, y.Rule))
}

// adopt returns the incident of a lead that has none yet, or nil if it gets none for now.
func (t *tracker) adopt(found fleet.Finding) *incident {
	if !found.RecoveringSince.IsZero() {
		return nil
	}
	// A cause takes over the oldest incident among its symptoms. checkEnd merges the others.
	var symptoms []*incident
	for _, key := range t.listing.parts[found.Key()] {
		if in := t.open[key]; in != nil {
			symptoms = append(symptoms, in)
		}
	}
	if len(symptoms) > 0 {
		return t.lead(slices.MinFunc(symptoms, olderFirst), found, changed)
	}
	// A symptom may outlast its cause for a while, and after a restart it may be found first.
	if p, wasPart := t.formerPart(found.Key()); wasPart {
		switch {
		case !t.At.After(p.until) && found.Severity <= p.of.Alert.Finding.Severity:
			p.of.symptomAt = t.At
			return nil
		case !t.listing.has(p.of.key()) && t.canObserve(p.of):
			return t.lead(p.of, found, changed)
		}
	}
	return t.lead(&incident{stored: &stored{}}, found, began)
}

// lead makes a finding the one that an incident is known by.
func (t *tracker) lead(in *incident, found fleet.Finding, why event) *incident {
	id := strings.ToLower(rand.Text()[:16])
	if in.Alert != nil {
		id = in.Alert.Incident
		delete(t.open, in.key())
	}
	t.open[found.Key()] = in
	delete(t.parts, found.Key())
	t.tell(in, why, &alert{Incident: id, Finding: found, Labels: t.labelsOf(found, t.listing.parts[found.Key()]), At: t.At})
	return in
}

func (t *tracker) tell(in *incident, what event, next *alert) {
	t.changes = append(t.changes, &change{Event: what, At: t.At, Before: in.Alert, After: next})
	in.stored, in.severeAt, in.heldAt = &stored{next, in.Parts, in.Evidence}, t.At, t.At
}

// follow updates an incident from its lead. One that is unconfirmed or recovering keeps its severity.
func (t *tracker) follow(in *incident, found fleet.Finding) {
	in.latest, in.listedAt = found, t.At
	t.noteParts(in)
	if !found.RecoveringSince.IsZero() || !found.UnconfirmedSince.IsZero() {
		in.severeAt = t.At
		return
	}
	in.heldAt = t.At
	if now := t.evidenceOf(found.Place); now != in.Evidence {
		in.stored, t.modified = &stored{in.Alert, in.Parts, now}, true
	}
	switch told := in.Alert.Finding.Severity; {
	case found.Severity > told:
		t.tell(in, worsened, in.Alert.withSeverityOf(found, t.At))
	case found.Severity == told:
		in.severeAt = t.At
	case t.At.Sub(in.severeAt) >= easeAfter:
		t.tell(in, eased, in.Alert.withSeverityOf(found, t.At))
	}
}

// withSeverityOf keeps the other labels, so that a silence on them goes on matching.
func (a *alert) withSeverityOf(found fleet.Finding, at time.Time) *alert {
	labels := maps.Clone(a.Labels)
	labels[severityLabel] = found.Severity.String()
	return &alert{Incident: a.Incident, Finding: found, Labels: labels, At: at}
}

// checkEnd looks at an incident whose finding is not a lead in this Snapshot.
func (t *tracker) checkEnd(in *incident) {
	last := &change{Event: ended, At: t.At, Before: in.Alert, Until: cmp.Or(in.latest.RecoveringSince, in.heldAt)}
	lead, isFolded := t.listing.leadOf[in.key()]
	switch {
	case isFolded && t.open[lead] != nil:
		last.Event, last.After, last.Until = merged, t.open[lead].Alert, time.Time{}
	case isFolded, in.symptomAt.Equal(t.At):
		return
	case !t.canObserve(in):
		in.observableSince = time.Time{}
		t.keepParts(in)
		return
	case !in.isRecalled():
		last.Ending = t.endingOf(in, recovered)
	default:
		if in.observableSince = cmp.Or(in.observableSince, t.At); t.At.Sub(in.observableSince) < t.timeToFindAgain(in) {
			return
		}
		last.Ending = t.endingOf(in, notFoundAgain)
	}
	delete(t.open, in.key())
	t.changes = append(t.changes, last)
}

// timeToFindAgain is short for a rule that needs no rates: a source that answers has disproved it.
func (t *tracker) timeToFindAgain(in *incident) time.Duration {
	const fewPolls = 10 * time.Second
	if found := in.Alert.Finding; slices.Contains(livenessRules, found.Rule) && len(found.Instances) == 0 {
		return fewPolls
	}
	return t.timeToResume
}
