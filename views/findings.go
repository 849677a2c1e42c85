package views

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"
	"github.com/prometheus/common/model"

	"servescope/collector/fleet"
)

// findingForm is how much of a Finding is shown.
type findingForm int

const (
	inFull    findingForm = iota
	onOwnPage             // in full, without the name of its Place
	inShort               // with its symptoms by their labels, so that its height does not change
	inBrief               // one line
)

const (
	// maxLeading is how many places lead the overview.
	maxLeading       = 4
	maxInstanceLinks = 8
	// More symptoms than maxOpenSymptoms are folded.
	maxOpenSymptoms   = 2
	dateTimeAttribute = time.RFC3339
)

// leadingFindings returns the worst Finding of each of the worst places, and how many Findings need attention.
func (v View) leadingFindings() (leading []fleet.Finding, all int) {
	for _, found := range v.Findings {
		if found.Severity < fleet.Warning {
			continue
		}
		if all++; len(leading) < maxLeading && !slices.ContainsFunc(leading, func(f fleet.Finding) bool { return f.Place == found.Place }) {
			leading = append(leading, found)
		}
	}
	return leading, all
}

func leadingForm(index int) findingForm {
	if index == 0 {
		return inShort
	}
	return inBrief
}

func findingID(found fleet.Finding) string {
	return domID("finding", found.Rule, found.Place.Name, found.Place.Instance.Proxy, found.Place.Instance.ID, found.Since.String())
}

func (v View) placeURL(found fleet.Finding) templ.SafeURL {
	switch scope := v.ScopeOf(found.Place); {
	case scope.Kind == fleet.InstanceScope:
		return v.instanceURL(found.Place.Instance)
	case v.Model(found.Place.Name) != nil:
		return v.modelURL(found.Place.Name)
	case scope.Kind == fleet.ModelScope, found.Rule != "source_down" && found.Rule != "pool_empty":
		return v.enginesURL(scope)
	}
	return v.pageURL("/") + "#sources-panel"
}

// findingChartURL leads to one of a finding's charts, from before its start.
func (v View) findingChartURL(found fleet.Finding, name string) templ.SafeURL {
	scope := v.ScopeOf(found.Place)
	return v.chartURL(name, scope, "range", rangeShowing(v.At.Sub(found.Since)), "since", "", "peers", toggled(scope.Kind != fleet.InstanceScope))
}

// reportMargin is how much a report shows before a finding, and after it.
const reportMargin = 10 * time.Minute

// reportURL leads to the report of a finding's time. The View of a past finding is of its end.
func (v View) reportURL(found fleet.Finding) templ.SafeURL {
	from, to := Timestamp(cmp.Or(found.Since, v.At).Add(-reportMargin).Truncate(time.Second)), ""
	if v.Past != nil && v.Past.Now.IsZero() {
		to = Timestamp(v.At.Add(reportMargin))
	} else if v.Past != nil { // the page is of an earlier time, and nothing later is to show
		to = Timestamp(v.Past.Asked)
	}
	return v.URL("/report.html", "from", from, "to", to,
		"place", found.Place.Name, "instance", found.Place.Instance.ID, "proxy", found.Place.Instance.Proxy, "tz", v.Zone.String())
}

// placeModel returns the model that a finding's Instance serves.
func (v View) placeModel(found fleet.Finding) string {
	if in := v.Instance(found.Place.Instance); in != nil {
		return in.Model
	}
	return ""
}

// rangeShowing returns the shortest of the picker's ranges that also shows some time before a start.
func rangeShowing(age time.Duration) string {
	for _, r := range ranges {
		if length, _ := model.ParseDuration(r.value); age <= time.Duration(length)*3/4 {
			return r.value
		}
	}
	return ranges[len(ranges)-1].value
}

// timeOfDay adds the date only if that is not the Snapshot's.
func (v View) timeOfDay(t time.Time) string {
	t = t.In(v.Zone)
	if t.Format(time.DateOnly) == v.At.In(v.Zone).Format(time.DateOnly) {
		return t.Format("15:04")
	}
	return t.Format("Jan 2 15:04")
}

// gaps lists the times in which a finding had no evidence.
func (v View) gaps(gaps []fleet.Gap) string {
	texts := make([]string, len(gaps))
	for i, gap := range gaps {
		texts[i] = fleet.FormatDuration(gap.To.Sub(gap.From).Seconds()) + " from " + v.timeOfDay(gap.From)
	}
	return "For " + strings.Join(texts, ", ") + "."
}

func symptomLabels(found fleet.Finding) string {
	labels := make([]string, len(found.Symptoms))
	for i, symptom := range found.Symptoms {
		labels[i] = symptom.Label
	}
	return strings.Join(labels, ", ")
}

func summaries(findings []fleet.Finding) string {
	texts := make([]string, len(findings))
	for i, found := range findings {
		if texts[i] = found.Summary; !found.UnconfirmedSince.IsZero() {
			texts[i] = "Unconfirmed: " + found.Summary
		}
	}
	return strings.Join(texts, " · ")
}
