// Package trend defines the charts over history: what each one reads, and what it says when there is
// nothing to draw. Pages, images, CSV and the JSON API all use it.
package trend

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"servescope/collector/fleet"
	"servescope/collector/timeseries"
	"servescope/views/chart"
)

// Subject is what a chart is about.
type Subject struct {
	*fleet.Snapshot
	Scope fleet.Scope
	// Instance is set if Scope is one Instance's.
	Instance *fleet.Instance
	// Runs are set if the chart is of stored runs. The Snapshot then has only the first one's engines.
	Runs []Recording
	// Peers are set by AgainstPeers.
	Peers Peers
	// TroubledEarlier are the Instances whose findings ended within the range. A heatmap of many replicas gives them rows.
	TroubledEarlier []fleet.Key
	labelled
	// withoutBands leaves out the band of each line's own minimum and maximum.
	withoutBands bool
}

// Source is where series are read: live history, or one phase of a run.
type Source interface {
	Read(context.Context, timeseries.Query) ([]fleet.Series, error)
	Rate(context.Context, fleet.Scope, timeseries.Window, fleet.Signal) ([]fleet.Point, error)
	Ratio(context.Context, fleet.Scope, timeseries.Window, fleet.Ratio) ([]fleet.Point, error)
	Mean(context.Context, fleet.Scope, timeseries.Window, fleet.Signal) ([]fleet.Point, error)
	Quantiles(context.Context, fleet.Scope, timeseries.Window, fleet.Signal, ...float64) ([][]fleet.Point, error)
	Histogram(context.Context, fleet.Scope, timeseries.Window, fleet.Signal) (fleet.Histogram, error)
}

// shared is a Source that several consoles may write to.
type shared interface {
	Coverage(context.Context, timeseries.Window) (timeseries.Coverage, error)
}

// Title returns the name of the Subject as a page shows it.
func (s Subject) Title() string {
	if s.Runs != nil {
		return s.runsTitle()
	}
	switch s.Scope.Kind {
	case fleet.FleetScope:
		return cmp.Or(s.selector.String(), "whole fleet")
	case fleet.InstanceScope:
		return s.Scope.Name
	default:
		return strings.TrimSuffix(string(s.Scope.Kind)+" "+s.Scope.Name+", "+s.selector.String(), ", ")
	}
}

// Spec defines one chart.
type Spec struct {
	// Name is part of URLs, so it never changes.
	Name  string
	title string
	axis  chart.Axis
	lines []lineReader
	// aligned is used in place of lines if a line without values must stay in the list, so that the
	// others keep their colours.
	aligned lineReader
	// byGroup is the label of the line that each group gets, if that is not the first.
	byGroup string
	// stacked draws the lines as stacked areas. draw, if set, makes another kind of chart, and returns
	// nil if there is no data.
	stacked bool
	draw    func(reader) (chart.Chart, error)
	// retitle returns a title that depends on the Subject, or "" to keep the usual one.
	retitle func(Subject) string
	// explain returns a note for the chart, such as its coverage, and the reasons to show if the chart
	// is empty. Without reasons, an empty chart says that the range has no samples.
	explain func(Subject) (note string, empty []string)
	// applies, if set, reports whether the Subject should have data for the chart.
	applies func(Subject) bool
	// isHeatmap marks a chart that shows another's measure on each replica. It has only a name, a title and an axis.
	isHeatmap bool
}

// A lineReader reads some of a chart's lines. Lines without values are dropped afterwards.
type lineReader func(reader) ([]chart.Line, error)

// Result is a chart that has been read.
type Result struct {
	Title, Note, Unit string
	Window            timeseries.Window
	Lines             []chart.Line
	// Chart is nil if there is nothing to draw. Empty then says why.
	Chart chart.Chart
	Empty []string
	// Inapplicable marks an empty chart of something that the Subject does not have or use.
	Inapplicable bool
	// Coverage is set only for a group's chart from a remote store.
	Coverage timeseries.Coverage
}

const (
	noSamples = "No samples in this range yet."
	noTraffic = "No traffic in this range yet."
	// partialNote is for a chart with partial lines, unless the present coverage has its own note.
	partialNote = "partial where a target was not reporting"
)

var catalogue = slices.Concat(hostCharts, engineCharts, heatmaps)

// Named returns the chart with this name.
func Named(name string) (Spec, bool) {
	i := slices.IndexFunc(catalogue, func(spec Spec) bool { return spec.Name == name })
	if i < 0 {
		return Spec{}, false
	}
	return catalogue[i], true
}

// Names lists every chart.
func Names() []string {
	names := make([]string, len(catalogue))
	for i, spec := range catalogue {
		names[i] = spec.Name
	}
	return names
}

// Read reads the chart from history.
func (spec Spec) Read(ctx context.Context, store Source, subject Subject, window timeseries.Window) (Result, error) {
	r := reader{ctx, store, subject, window}
	if spec.isHeatmap {
		return spec.readHeatmap(r)
	}
	if spec = spec.grouped(subject).againstPeers(subject); subject.unrecorded != "" && spec.aligned == nil {
		return Result{Title: spec.title, Unit: spec.axis.Unit, Window: window, Empty: []string{subject.unrecorded}}, nil
	}
	lines, err := r.lines(spec.lines...)
	if spec.aligned != nil {
		lines, err = spec.aligned(r)
	}
	lines = splitPartial(lines)
	result := Result{Title: spec.title, Unit: spec.axis.Unit, Window: window, Lines: lines}
	if spec.retitle != nil {
		result.Title = cmp.Or(spec.retitle(subject), spec.title)
	}
	switch {
	case spec.draw != nil:
		result.Chart, err = spec.draw(r)
	case !slices.ContainsFunc(lines, func(l chart.Line) bool { return !isBlank(l) }):
	case spec.stacked:
		shown := inReadableUnit(chart.Lines{Axis: spec.axis, Lines: lines})
		result.Chart = chart.Stack{From: window.From, To: window.To, Axis: shown.Axis, Layers: shown.Lines, Elapsed: subject.Runs != nil}
	default:
		result.Chart = inReadableUnit(chart.Lines{From: window.From, To: window.To, Axis: spec.axis, Lines: lines, Elapsed: subject.Runs != nil})
	}

	if live, ok := store.(shared); ok && err == nil && result.Chart != nil && subject.Instance == nil {
		result.Coverage, err = live.Coverage(ctx, window)
	}

	result.Inapplicable = result.Chart == nil && err == nil && spec.applies != nil && !spec.applies(subject)
	switch note, empty := spec.explain(subject); {
	case result.Chart != nil:
		if note == "" && slices.ContainsFunc(lines, hasPartial) {
			note = partialNote
		}
		result.Note = withCoverage(note, result.Coverage)
	case len(empty) > 0:
		result.Empty = empty
	default:
		result.Empty = []string{noSamples}
	}
	return result, err
}

// withCoverage adjusts a chart's note for a shared store. A missing source replaces the note. Otherwise
// a note on present coverage is marked as being about this console's targets only.
func withCoverage(note string, c timeseries.Coverage) string {
	switch {
	case len(c.Lapses) > 0:
		return fmt.Sprintf("partial: down to %d of %d sources", c.Least, c.Sources)
	case note != "" && note != partialNote && c.Consoles > 1:
		return note + " to this console"
	}
	return note
}
