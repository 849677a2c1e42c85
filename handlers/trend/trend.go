// Package trend is the catalogue of charts over history: what each one reads, and what it says when
// there is nothing to draw. Pages, images, CSV and the JSON API all go through it.
package trend

import (
	"context"
	"slices"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/history"
	"servescope/views/chart"
)

// Subject is what a chart is about.
type Subject struct {
	*fleet.Snapshot
	Scope fleet.Scope
	// Instance is set if Scope is one Instance's.
	Instance *fleet.Instance
}

// Title names the Subject for people.
func (s Subject) Title() string {
	switch s.Scope.Kind {
	case fleet.FleetScope:
		return "whole fleet"
	case fleet.InstanceScope:
		return s.Scope.Name
	default:
		return string(s.Scope.Kind) + " " + s.Scope.Name
	}
}

// Spec defines one chart.
type Spec struct {
	// Name is part of URLs, so it never changes.
	Name  string
	title string
	axis  chart.Axis
	lines []lineReader
	// explain returns a remark on the chart, and why it would be empty if that is more than a lack
	// of samples in the range.
	explain func(Subject) (note string, empty []string)
}

// A lineReader reads some of a chart's lines. One without values is left out.
type lineReader func(reader) ([]chart.Line, error)

// Result is a chart that has been read.
type Result struct {
	Title, Note, Unit string
	Lines             []chart.Line
	// Chart is nil if there is nothing to draw. Empty then says why.
	Chart chart.Chart
	Empty []string
}

var catalogue = hostCharts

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
func (spec Spec) Read(ctx context.Context, store *history.Store, subject Subject, window history.Window) (Result, error) {
	result := Result{Title: spec.title, Unit: spec.axis.Unit}
	for _, read := range spec.lines {
		lines, err := read(reader{ctx, store, subject, window})
		if err != nil {
			return result, err
		}
		result.Lines = append(result.Lines, slices.DeleteFunc(lines, isBlank)...)
	}

	note, empty := spec.explain(subject)
	switch {
	case len(result.Lines) > 0:
		result.Note = note
		result.Chart = chart.Lines{From: window.From, To: window.To, Axis: spec.axis, Lines: result.Lines}
	case len(empty) > 0:
		result.Empty = empty
	default:
		result.Empty = []string{"No samples in this range yet."}
	}
	return result, nil
}

func isBlank(line chart.Line) bool {
	return !slices.ContainsFunc(line.Points, func(p fleet.Point) bool { return p.Value.IsKnown() })
}

// reader is one read of one chart.
type reader struct {
	ctx     context.Context
	store   *history.Store
	subject Subject
	window  history.Window
}

func (r reader) query(metric fleet.Metric, fold history.Fold) history.Query {
	return history.Query{Metric: metric, Scope: r.subject.Scope, Window: r.window, Fold: fold}
}

// points reads a Metric that has no parts.
func (r reader) points(metric fleet.Metric, fold history.Fold) ([]fleet.Point, error) {
	series, err := r.store.Read(r.ctx, r.query(metric, fold))
	if len(series) == 0 {
		return nil, err
	}
	return series[0].Points, nil
}

// bandFromStep is the step from which a mean hides enough that its range is drawn around it.
const bandFromStep = time.Minute

// line reads the mean of each step.
func line(label string, metric fleet.Metric) lineReader {
	return func(r reader) ([]chart.Line, error) {
		points, err := r.points(metric, history.Mean)
		l := chart.Line{Label: label, Points: points}
		if err == nil && len(points) > 0 && r.window.Step >= bandFromStep {
			if l.Low, err = r.points(metric, history.Min); err == nil {
				l.High, err = r.points(metric, history.Max)
			}
		}
		return []chart.Line{l}, err
	}
}

// parts reads a line for each part of a Metric.
func parts(metric fleet.Metric, weight chart.Weight) lineReader {
	return func(r reader) ([]chart.Line, error) {
		series, err := r.store.Read(r.ctx, r.query(metric, history.Mean))
		lines := make([]chart.Line, len(series))
		for i, part := range series {
			lines[i] = chart.Line{Label: part.Name, Points: part.Points, Weight: weight}
		}
		return lines, err
	}
}

// meanAndParts draws a bold mean over its thin parts, or the mean alone if it has only one.
func meanAndParts(mean lineReader, each fleet.Metric) lineReader {
	return func(r reader) ([]chart.Line, error) {
		lines, err := mean(r)
		if err != nil {
			return nil, err
		}
		thin, err := parts(each, chart.Thin)(r)
		if len(thin) < 2 {
			return lines, err
		}
		lines[0].Weight = chart.Bold
		return append(lines, thin...), nil
	}
}

// dashed is for a line that often lies exactly on another, which would otherwise hide it.
func dashed(read lineReader) lineReader {
	return func(r reader) ([]chart.Line, error) {
		lines, err := read(r)
		for i := range lines {
			lines[i].Weight = chart.Dashed
		}
		return lines, err
	}
}
