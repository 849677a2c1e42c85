package promsource

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"time"

	"servescope/collector/finding"
	"servescope/collector/fleet"
	"servescope/collector/internal/promapi"
	"servescope/collector/source"
)

// Diagnosis is what the rules say of a time in the past.
type Diagnosis struct {
	From, To time.Time
	// Instances counts all that were there at any time.
	Instances int
	// Incidents are worst first. Omitted counts the mildest, which are over the limit.
	Incidents []Incident
	Omitted   int
	// Checks count seconds of Instances, and not Instances.
	Checks []fleet.Check
	// Gaps are the first of the times without a sample of any engine.
	Gaps []fleet.Gap
	// Notes are sentences on anything else that it could not check.
	Notes []string
	// Doubt says why the absence of a warning means nothing. It is empty if it means that all was well.
	Doubt string
	moments
}

// Warnings counts the Incidents that need attention.
func (d *Diagnosis) Warnings() (n int) {
	for _, incident := range d.Incidents {
		if incident.Severity >= fleet.Warning {
			n++
		}
	}
	return n
}

// Coverage words the Checks. Those that were made in part, or never, have a line for each thing that they need.
func (d *Diagnosis) Coverage() (checked, inPart, unchecked []string) {
	// A check that was made for mostOfTheTime needs no figure. The rest is the first minutes of new Instances.
	const mostOfTheTime = 0.98
	var needs []string
	some, none := map[string][]string{}, map[string][]string{}
	for _, check := range d.Checks {
		switch share := float64(check.Checked) / float64(max(check.Applies, 1)); {
		case share >= mostOfTheTime:
			checked = append(checked, check.Name)
		case share > 0:
			some[check.Needs] = append(some[check.Needs], fmt.Sprintf("%s for %.0f %%", check.Name, max(100*share, 1)))
		default:
			none[check.Needs] = append(none[check.Needs], check.Name)
		}
		if !slices.Contains(needs, check.Needs) {
			needs = append(needs, check.Needs)
		}
	}
	for _, need := range needs {
		if some[need] != nil {
			inPart = append(inPart, fmt.Sprintf("%s of the Instances' time (needs %s)", strings.Join(some[need], ", "), need))
		}
		if none[need] != nil {
			unchecked = append(unchecked, fmt.Sprintf("%s (needs %s)", strings.Join(none[need], ", "), need))
		}
	}
	return checked, inPart, unchecked
}

const (
	// There is doubt if samples cover under leastCovered of the range, or gaps are over mostMissing of the time since the first.
	leastCovered, mostMissing = 0.5, 0.1
	// So there is if the samples end over longestTail before the range does.
	longestTail = 5 * time.Minute
	// So there is if most Instances, and at least leastLost, leave within lostWithin, as they do when a scraper stops.
	leastLost, lostWithin = 3, 2 * time.Minute
	maxGapsListed         = 20
	maxInstancesCounted   = 1 << 20
)

// Diagnose runs the loop from one time to another, and tells progress the share that it has done. If
// the store fails on the way, it returns what it found until then, and the error is the Doubt.
func (s *Store) Diagnose(ctx context.Context, from, to time.Time, thresholds *finding.Thresholds, progress func(share float64)) *Diagnosis {
	sink := &diagnosisSink{Diagnosis: Diagnosis{From: from, To: to}, coveredTo: from, seen: map[uint64]bool{}, incidents: newIncidentLog(from)}
	whole := promapi.Range{From: from.Add(-warmUp), To: to}
	run := s.newReplay(0, finding.NewAssessor(thresholds), sink)
	run.reached = func(at time.Time) { progress(at.Sub(whole.From).Seconds() / to.Sub(whole.From).Seconds()) }
	err := run.run(ctx, whole)
	if err == nil && sink.covered == 0 {
		err = fmt.Errorf("%w in that time", s.noEngines())
	}
	if ids := slices.Sorted(maps.Keys(run.feed.unanswered)); len(ids) > 0 {
		sink.Notes = append(sink.Notes, fmt.Sprintf("Some targets in the engines' jobs failed every scrape, and may be engines that did not start: %s.", someOf(ids, len(ids))))
	}
	return sink.finish(err)
}

// diagnosisSink sums up the Snapshots of a range.
type diagnosisSink struct {
	Diagnosis
	incidents *incidentLog
	// seen has a hash of each Instance's Key.
	seen map[uint64]bool
	// covered is the time with samples. It began at coveredFrom, and last went on until coveredTo.
	covered                time.Duration
	coveredFrom, coveredTo time.Time
	left                   []string
	leftCount              int
	// leftAt are the times at which Instances left lately, and loss is a sentence if that was once most of them.
	leftAt        []time.Time
	loss, problem string
}

var keySeed = maphash.MakeSeed()

func (*diagnosisSink) Failure() string { return "The diagnosis failed" }

func (d *diagnosisSink) Write(_ context.Context, update source.Update) error {
	s, before := update.Snapshot, d.last
	d.incidents.observe(update)
	d.keepPeaks(update, d.From)
	d.addEvents(update.Events, d.From, max(d.To.Sub(d.From)/EventSteps, time.Second))
	if d.last = s; !s.At.After(d.From) {
		return nil
	}
	for _, event := range update.Events {
		if event.Kind == fleet.Vanished {
			d.leftAt = append(d.leftAt, s.At)
			if d.leftCount++; len(d.left) < maxNamed {
				d.left = append(d.left, event.Place.Instance.ID)
			}
		}
	}
	d.leftAt = slices.DeleteFunc(d.leftAt, func(at time.Time) bool { return s.At.Sub(at) > lostWithin })
	if lost, remain := len(d.leftAt), s.Summary.Listed(); lost >= leastLost && lost > 2*remain {
		d.loss = fmt.Sprintf("the samples of %d of %d Instances stopped at once, %s before the end", lost, lost+remain, fleet.FormatDuration(d.To.Sub(s.At).Seconds()))
	}
	store := s.Reported[0]
	if len(store.Problems) > 0 {
		d.problem = store.Problems[0]
	}
	if before == nil || !store.Health.Up() {
		return nil
	}
	from := fleet.Later(before.At, d.From)
	d.addGap(from)
	d.covered, d.coveredFrom, d.coveredTo = d.covered+s.At.Sub(from), cmp.Or(d.coveredFrom, from), s.At
	for _, in := range s.Instances {
		if in.State != fleet.Gone && len(d.seen) < maxInstancesCounted {
			d.seen[maphash.Comparable(keySeed, in.Key)] = true
		}
	}
	d.AddChecks(s.Checks, int(s.At.Sub(from).Seconds()))
	return nil
}

// addGap notes the time before a stretch with samples. The first step after an edge is no gap.
func (d *diagnosisSink) addGap(until time.Time) {
	if until.Sub(d.coveredTo) > longestStep && len(d.Gaps) < maxGapsListed {
		d.Gaps = append(d.Gaps, fleet.Gap{From: d.coveredTo, To: until})
	}
}

// AddChecks adds those of a Snapshot that stands for so many seconds.
func (d *Diagnosis) AddChecks(checks []fleet.Check, seconds int) {
	for _, check := range checks {
		i := slices.IndexFunc(d.Checks, func(c fleet.Check) bool { return c.Name == check.Name })
		if i < 0 {
			i, d.Checks = len(d.Checks), append(d.Checks, fleet.Check{Name: check.Name})
		}
		total := &d.Checks[i]
		total.Checked, total.Applies, total.Needs = total.Checked+seconds*check.Checked, total.Applies+seconds*check.Applies, check.Needs
	}
}

const maxNamed = 3

func someOf(names []string, count int) string {
	list := strings.Join(names[:min(len(names), maxNamed)], ", ")
	if count > maxNamed {
		return fmt.Sprintf("%s and %d more", list, count-maxNamed)
	}
	return list
}

func (d *diagnosisSink) finish(err error) *Diagnosis {
	d.addGap(d.To)
	d.Instances = len(d.seen)
	d.Incidents, d.Omitted = d.incidents.finish(d.last)
	if d.leftCount > 0 {
		d.Notes = append(d.Notes, fmt.Sprintf("The samples of some Instances stopped, as they do when one is shut down: %s.", someOf(d.left, d.leftCount)))
	}
	if d.problem != "" {
		d.Notes = append(d.Notes, "Hardware was not checked all the time: "+d.problem+".")
	}
	if d.last != nil && d.last.Suspect.Label != "" {
		d.Notes = append(d.Notes, fmt.Sprintf("At the end, %s had a condition (%s) that was too young to tell from a burst.", d.last.Suspect.Instance.ID, d.last.Suspect.Label))
	}
	covered, length, sinceFirst := d.covered.Seconds(), d.To.Sub(d.From).Seconds(), d.To.Sub(d.coveredFrom).Seconds()
	switch {
	case err != nil:
		d.Doubt = err.Error()
	case covered < leastCovered*length || sinceFirst-covered > mostMissing*sinceFirst:
		d.Doubt = fmt.Sprintf("the store has samples for only %s of the %s", fleet.FormatDuration(covered), fleet.FormatDuration(length))
	case d.To.Sub(d.coveredTo) > longestTail:
		d.Doubt = "the store has no samples for the last " + fleet.FormatDuration(d.To.Sub(d.coveredTo).Seconds())
	case d.loss != "":
		d.Doubt = d.loss
	case len(d.Checks) > 0 && !slices.ContainsFunc(d.Checks[1:], func(c fleet.Check) bool { return c.Checked > 0 }):
		d.Doubt = "the store has too few of the engines' metrics to check more than " + d.Checks[0].Name
	}
	return &d.Diagnosis
}
