package views

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"

	"servescope/collector/fleet"
	"servescope/views/chart"
)

// leadingModels is how many rows the overview has. The rest are on their own page.
const leadingModels = 6

// ModelDetail is what the lower part of a model's page shows.
type ModelDetail struct {
	*fleet.Model
	Listed Paged[*fleet.Instance]
	// Trends has no charts if the model has no history of its own.
	Trends Trends
}

// percentile writes a latency's percentile, as its bucket's range where that is wide.
func percentile(p fleet.Percentile) Figure {
	return format(p.Estimate, func(float64) string { return p.String() })
}

// modelURL leads to a model's page.
func (v View) modelURL(name string, pairs ...string) templ.SafeURL {
	// Browsers resolve dot segments even when they are percent-encoded.
	if name == "." || name == ".." {
		return v.pageURL("/models/", append(pairs, "model", name)...)
	}
	return v.pageURL("/models/"+url.PathEscape(name), pairs...)
}

// modelFigure is one cell of a model's row.
type modelFigure struct {
	Figure
	// name heads the cell where the table has no heading row.
	name string
	// shape is the class of its status mark, if it has one, and note its tooltip.
	shape, note string
	trend       func(fleet.ModelPoint) fleet.Reading
	// top is chart.Sparkline.Top.
	top float64
}

var modelColumns = []string{"Replicas", "Requests/s", "Output tokens/s", "Errors", "TTFT p90", "TPOT mean", "SLO", "Headroom"}

// modelFigures returns a cell for each of modelColumns.
func modelFigures(m *fleet.Model) []modelFigure {
	minute := m.Minute()
	ofEngines := func(f Figure, signal fleet.Signal, trend func(fleet.ModelPoint) fleet.Reading) modelFigure {
		return withEngineCoverage(modelFigure{Figure: f, trend: trend}, m, signal)
	}
	failures := modelFigure{Figure: errorPercent(m.ErrorRate(), "%"), note: "as its routers count", top: 0.02, trend: func(p fleet.ModelPoint) fleet.Reading { return p.ErrorRate }}
	if !m.ErrorsAreRouted() {
		failures.note = ""
		failures = withEngineCoverage(failures, m, fleet.RequestsFailed)
	}
	figures := []modelFigure{
		replicasFigure(m),
		ofEngines(perSecond(m.RequestsPerS(), ""), fleet.RequestsDone, func(p fleet.ModelPoint) fleet.Reading { return p.RequestsPerS }),
		ofEngines(count(minute.Rate(fleet.OutputTokens)), fleet.OutputTokens, func(p fleet.ModelPoint) fleet.Reading { return p.OutputTokensPerS }),
		failures,
		ofEngines(percentile(minute.Percentile(fleet.TTFT, 0.9)), fleet.TTFT, func(p fleet.ModelPoint) fleet.Reading { return p.TTFT }),
		ofEngines(meanLatency(minute.Mean(fleet.TPOT)), fleet.TPOT, func(p fleet.ModelPoint) fleet.Reading { return p.TPOT }),
		sloFigure(m),
		headroomFigure(m),
	}
	for i := range figures {
		figures[i].name = modelColumns[i]
	}
	return figures
}

// withEngineCoverage says why a figure is missing, or marks one that lacks some replicas.
func withEngineCoverage(f modelFigure, m *fleet.Model, signal fleet.Signal) modelFigure {
	switch {
	case m.Engines == nil:
		f.Text = "no engine is scraped"
	case m.Engines.Up == 0:
		f.Text = "no engine answers"
	case !f.Missing:
		reporting, of := m.Engines.CoverageOf(signal)
		if f.note = coverage(reporting, of+m.Unscraped); f.note != "" {
			f.Text += "*"
		}
	}
	return f
}

func replicasFigure(m *fleet.Model) modelFigure {
	c := m.Replicas
	f := modelFigure{Figure: Figure{Text: whole(c.Alive)}, trend: func(p fleet.ModelPoint) fleet.Reading { return p.Replicas }}
	switch {
	case c.Listed()+c.Gone == 0:
		return modelFigure{Figure: Figure{Text: "only its router is scraped", Missing: true}}
	case c.Alive < c.Listed():
		f.Text, f.note = f.Text+" of "+whole(c.Listed()), "alive, of those listed"
		if c.Alive+c.InTransition < c.Listed() {
			f.shape = "unknown"
		}
	}
	return f
}

// sloShapes never gives the healthy mark to an SLO that is not known to be met.
var sloShapes = map[fleet.SLOState]string{fleet.SLOMet: "alive", fleet.SLOAtRisk: "warning", fleet.SLOMissed: "warning", fleet.SLOBurning: "critical"}

func sloShape(s *fleet.SLO) string { return cmp.Or(sloShapes[s.State], "unknown") }

func sloWord(s *fleet.SLO) string {
	switch {
	case s.State == fleet.SLOPartial && s.Reporting < s.Of:
		return "met on " + whole(s.Reporting) + " of " + whole(s.Of)
	case s.State == fleet.SLOPartial:
		return "met in part"
	case s.State == fleet.SLOUnknown:
		return "not measured"
	default:
		return strings.ReplaceAll(string(s.State), "_", " ")
	}
}

func sloFigure(m *fleet.Model) modelFigure {
	s := m.WorstSLO()
	if s == nil {
		return modelFigure{Figure: Figure{Text: "none set", Missing: true}}
	}
	f := modelFigure{Figure: Figure{Text: sloWord(s)}, shape: sloShape(s), top: 2, trend: func(p fleet.ModelPoint) fleet.Reading { return p.Burn }}
	// It names the signal where the others may be in a better state.
	if s.State.IsBad() || slices.ContainsFunc(m.SLOs, func(other fleet.SLO) bool { return other.State != s.State }) {
		f.Text = s.Signal.Title() + " " + f.Text
	}
	f.note = strings.TrimSpace(fmt.Sprintf("%s: %s. %s", s.Objective, attainment(s).Text, s.Why))
	return f
}

func headroomFigure(m *fleet.Model) modelFigure {
	f := modelFigure{Figure: Figure{Text: cmp.Or(m.NoCapacity, "not known"), Missing: true}, top: 1, trend: func(p fleet.ModelPoint) fleet.Reading { return p.Headroom }}
	if c := m.Capacity; c != nil {
		f.Figure, f.note = timesLoad(c), "It can take "+capacityRange(c)
		if m.Unscraped > 0 {
			f.Text += "*"
		}
	}
	return f
}

// timesLoad writes how many times the present load a model can take.
func timesLoad(c *fleet.Capacity) Figure {
	least, most := c.TimesLoad()
	low, _ := least.Get()
	high, bounded := most.Get()
	switch {
	case !least.IsKnown():
		return Figure{Text: "idle"}
	case bounded && high < 1:
		return Figure{Text: "past its limit"}
	case low >= 10:
		return Figure{Text: ">10×"}
	case !bounded:
		return Figure{Text: fmt.Sprintf(">%.1f×", math.Floor(10*low)/10)}
	}
	return Figure{Text: fmt.Sprintf("%.1f–%.1f×", low, high)}
}

func capacityRange(c *fleet.Capacity) string {
	least := perSecond(fleet.Known(c.Least), "").Text
	if !c.Most.IsKnown() {
		return "more than " + least + " requests/s"
	}
	return least + " to " + perSecond(c.Most, "requests/s").Text
}

// sparkline returns a figure's trend as path data. A model that a filter has cut has none, since its past is that of the whole.
func (v View) sparkline(m *fleet.Model, now fleet.ModelPoint, f modelFigure) string {
	if f.trend == nil || m.Filtered || len(m.Trend) == 0 {
		return ""
	}
	line := chart.Sparkline{From: v.trendStart(), To: v.At, Step: fleet.TrendStep, Top: f.top}
	for _, p := range append(slices.Clip(m.Trend), now) {
		line.Points = append(line.Points, fleet.Point{At: p.At, Value: f.trend(p)})
	}
	return line.Path()
}

// trendStart is the same for all rows, and stretches a history that is still short.
func (v View) trendStart() time.Time {
	start := v.At.Add(-4 * fleet.TrendStep)
	for _, m := range v.Models {
		if len(m.Trend) > 0 && m.Trend[0].At.Before(start) {
			start = m.Trend[0].At
		}
	}
	return fleet.Later(start, v.At.Add(-fleet.TrendLength))
}

// hasFigures is false of a model that only a Proxy reports, whose row says so in place of many dashes.
func hasFigures(m *fleet.Model) bool { return m.Engines != nil || m.ErrorsAreRouted() }

// modelHeads leaves out the columns if no model has a figure for them.
func modelHeads(models []*fleet.Model) []string {
	if !slices.ContainsFunc(models, hasFigures) {
		return []string{modelColumns[0], "Engine figures"}
	}
	return modelColumns
}

// shownFigures returns the cells of a model's row.
func shownFigures(m *fleet.Model) []modelFigure {
	if !hasFigures(m) {
		return modelFigures(m)[:1]
	}
	return modelFigures(m)
}

func (v View) trendLength() string {
	return fleet.FormatDuration(v.At.Sub(v.trendStart()).Round(time.Minute).Seconds())
}

func modelClass(m *fleet.Model) string {
	if worst := m.Worst(); worst.Severity >= fleet.Warning {
		return worst.Severity.String()
	}
	return ""
}

func (v View) hasSLOs() bool {
	return len(v.Unmatched.SLOs) > 0 || slices.ContainsFunc(slices.Collect(maps.Values(v.Services)), func(s fleet.Service) bool { return len(s.SLOs) > 0 })
}

// modelNotes are the sentences under a table of models.
func (v View) modelNotes(shown []*fleet.Model) (notes []string) {
	some := func(has func(*fleet.Model) bool) bool { return slices.ContainsFunc(shown, has) }
	if some(func(m *fleet.Model) bool {
		return slices.ContainsFunc(modelFigures(m), func(f modelFigure) bool { return strings.HasSuffix(f.Text, "*") })
	}) {
		notes = append(notes, "* Some replicas are not in this figure.")
	}
	if some(func(m *fleet.Model) bool { return m.Filtered }) {
		notes = append(notes, "SLOs and headroom are those of the whole model, without the filter.")
	}
	if v.OmittedModels > 0 {
		notes = append(notes, fmt.Sprintf("%s over the limit of %d, and not shown.", plural(v.OmittedModels, "small model is", "small models are"), fleet.MaxModels))
	}
	return notes
}

// unmatchedText words the entries of the thresholds file that apply to no model, or is empty.
func (v View) unmatchedText() string {
	var entries []string
	for _, o := range v.Unmatched.SLOs {
		if o.Model != "" {
			entries = append(entries, fmt.Sprintf("the %s SLO for “%s”", o.Signal.Title(), o.Model))
		} else {
			entries = append(entries, "the "+o.Signal.Title()+" SLO")
		}
	}
	for _, pattern := range v.Unmatched.Limits {
		entries = append(entries, "the limits for “"+pattern+"”")
	}
	const named = 3
	if len(entries) > named {
		entries = append(entries[:named], whole(len(entries)-named)+" more")
	}
	if len(entries) == 0 {
		return ""
	}
	return "No model matches " + strings.Join(entries, ", ") + "."
}
