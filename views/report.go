package views

import (
	_ "embed" // for the stylesheet
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"servescope/collector/fleet"
	"servescope/views/chart"
)

//go:embed report.css
var reportStyle string

// reportPolicy is in the file itself, so that a saved copy keeps it.
const reportPolicy = "default-src 'none'; style-src 'unsafe-inline'"

// Report is one range of time, with all that its file shows.
type Report struct {
	From, To, MadeAt time.Time
	Zone             *time.Location
	// Source says what it was made from.
	Version, Source string
	Demo            bool
	Instances       int
	// Incidents are shown in full, and Others in a line each. Omitted counts the rest.
	Incidents, Others []ReportedIncident
	Omitted           int
	// Warnings counts the incidents that needed attention.
	Warnings int
	// Charts are of the whole fleet.
	Charts []Trend
	Events []fleet.Burst

	Checked, InPart, Unchecked, Notes []string
	Gaps                              []fleet.Gap
	// Doubt says why there may have been more than was found.
	Doubt string
}

// ReportedIncident is a finding as it read at its worst.
type ReportedIncident struct {
	fleet.Episode
	// Ongoing marks one whose end has not been seen yet.
	Ongoing bool
	// Instance is the one that it is on, if any, as it was then.
	Instance *fleet.Instance
	Charts   []Trend
}

// Marks returns its start and its end, for a chart.
func (in ReportedIncident) Marks() []chart.Mark {
	detail := in.Place.Title() + ", " + in.Label
	marks := []chart.Mark{{At: in.Since, Severity: in.Severity, Count: 1, Kind: "Began", Detail: detail}}
	if in.recovered() {
		marks = append(marks, chart.Mark{At: in.End(), Severity: fleet.Info, Count: 1, Kind: "Ended", Detail: detail})
	}
	return marks
}

// lostEvidence reports whether it was last seen without the readings that could confirm it.
func (in ReportedIncident) lostEvidence() bool {
	return in.RecoveringSince.IsZero() && !in.UnconfirmedSince.IsZero()
}

func (in ReportedIncident) recovered() bool {
	return !in.Ongoing && !in.Interrupted && !in.lostEvidence()
}

func (in ReportedIncident) facts() (facts []string) {
	if in.Instance == nil {
		return nil
	}
	badges, labels := in.Instance.Machine.Badges(), in.Instance.Labels
	facts = []string{in.Instance.Model, string(in.Instance.Role()), badges.GPU, in.Instance.Machine.Hostname}
	if in.Instance.Role() == fleet.RoleBoth {
		facts[1] = ""
	}
	if in.Instance.Proxy != "" {
		facts = append(facts, "Proxy "+in.Instance.Proxy)
	}
	const maxLabels = 12
	for _, name := range slices.Sorted(maps.Keys(labels))[:min(len(labels), maxLabels)] {
		facts = append(facts, name+"="+labels[name])
	}
	return slices.DeleteFunc(facts, func(fact string) bool { return fact == "" || fact == in.Instance.ID })
}

func (in ReportedIncident) instanceIDs() string {
	ids := make([]string, len(in.Instances))
	for i, key := range in.Instances {
		ids[i] = key.ID
	}
	return strings.Join(ids, ", ")
}

func (r Report) verdict() (shape, words string) {
	on := " on " + plural(r.Instances, "Instance", "Instances")
	if r.Instances == 0 {
		on = ""
	}
	worst := fleet.Healthy
	for _, incident := range slices.Concat(r.Incidents, r.Others) {
		worst = max(worst, incident.Severity)
	}
	switch {
	case r.Warnings > 0:
		return worst.String(), plural(r.Warnings, "incident", "incidents") + on
	case r.Doubt != "":
		return "unknown", "Cannot tell"
	}
	return "alive", "No warning" + on
}

// unrecorded words the length of the Gaps.
func (r Report) unrecorded() string {
	var length time.Duration
	for _, gap := range r.Gaps {
		length += gap.To.Sub(gap.From)
	}
	return fleet.FormatDuration(length.Seconds())
}

func (r Report) title() string {
	_, words := r.verdict()
	return words + ", " + r.rangeText()
}

func (r Report) rangeText() string {
	from, to := r.From.In(r.Zone), r.To.In(r.Zone)
	layout := "15:04 MST"
	if from.Format(time.DateOnly) != to.Format(time.DateOnly) {
		layout = "Jan 2 " + layout
	}
	return from.Format("2006 Jan 2 15:04") + " to " + to.Format(layout)
}

// timeOfDay adds the date unless the whole range is on that day.
func (r Report) timeOfDay(t time.Time) string {
	day := func(t time.Time) string { return t.In(r.Zone).Format(time.DateOnly) }
	if day(t) == day(r.From) && day(t) == day(r.To) {
		return t.In(r.Zone).Format(time.TimeOnly)
	}
	return t.In(r.Zone).Format("Jan 2 15:04:05")
}

func (r Report) span(from, to time.Time) string {
	return fmt.Sprintf("%s to %s (%s)", r.timeOfDay(from), r.timeOfDay(to), lasted(from, to))
}

// lasted counts whole seconds, so that it agrees with the two times as they are shown.
func lasted(from, to time.Time) string { return fleet.FormatDuration(float64(to.Unix() - from.Unix())) }

// when says how long an incident lasted, and whether it was seen to end.
func (r Report) when(in ReportedIncident) string {
	switch span := r.span(in.Since, in.End()); {
	case in.lostEvidence():
		return span + ", when its readings stopped"
	case in.Interrupted:
		return span + ", when servescope stopped"
	case in.Ongoing:
		return span + ", and not over then"
	default:
		return span
	}
}

// extent returns where an incident lies within the range, in per cent of its length.
func (r Report) extent(in ReportedIncident) (left, width string) {
	const leastWidth = 1.0
	position := func(t time.Time) float64 {
		return min(max(100*t.Sub(r.From).Seconds()/r.To.Sub(r.From).Seconds(), 0), 100)
	}
	start := min(position(in.Since), 100-leastWidth)
	return fmt.Sprintf("%.1f%%", start), fmt.Sprintf("%.1f%%", max(position(in.End())-start, leastWidth))
}

func incidentAnchor(index int) string { return fmt.Sprint("incident-", index+1) }
