package trend

import (
	"context"
	"slices"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/timeseries"
	"servescope/views/chart"
)

func isBlank(line chart.Line) bool {
	return !slices.ContainsFunc(line.Points, func(p fleet.Point) bool { return p.Value.IsKnown() })
}

// reader has the parameters for reading one chart.
type reader struct {
	ctx     context.Context
	store   Source
	subject Subject
	window  timeseries.Window
}

func (r reader) lines(readers ...lineReader) ([]chart.Line, error) {
	var all []chart.Line
	for _, read := range readers {
		lines, err := read(r)
		if err != nil {
			return nil, err
		}
		all = append(all, slices.DeleteFunc(lines, isBlank)...)
	}
	return all, nil
}

func (r reader) query(metric fleet.Metric, fold timeseries.Fold) timeseries.Query {
	return timeseries.Query{Metric: metric, Scope: r.scope(), Window: r.window, Fold: fold}
}

// points reads a Metric that has no parts.
func (r reader) points(metric fleet.Metric, fold timeseries.Fold) ([]fleet.Point, error) {
	series, err := r.store.Read(r.ctx, r.query(metric, fold))
	if len(series) == 0 {
		return nil, err
	}
	return series[0].Points, nil
}

// From steps of bandFromStep up, a mean hides so much that a band from the minimum to the maximum is
// drawn around it.
const bandFromStep = time.Minute

// line reads the mean of each step.
func line(label string, metric fleet.Metric) lineReader {
	return func(r reader) ([]chart.Line, error) {
		points, err := r.points(metric, timeseries.Mean)
		l := chart.Line{Label: label, Points: points}
		if err == nil && len(points) > 0 && r.window.Step >= bandFromStep && !r.subject.withoutBands {
			if l.Low, err = r.points(metric, timeseries.Min); err == nil {
				l.High, err = r.points(metric, timeseries.Max)
			}
		}
		return []chart.Line{l}, err
	}
}

// parts reads a line for each part of a Metric.
func parts(metric fleet.Metric, weight chart.Weight) lineReader {
	return func(r reader) ([]chart.Line, error) {
		series, err := r.store.Read(r.ctx, r.query(metric, timeseries.Mean))
		lines := make([]chart.Line, len(series))
		for i, part := range series {
			lines[i] = chart.Line{Label: part.Name, Points: part.Points, Weight: weight}
		}
		return lines, err
	}
}

// meanAndParts draws a bold mean over a thin line for each part, or only the mean if there are fewer
// than two parts.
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

// dashed makes lines dashed. Use it for a line that often lies exactly on another, so that both show.
func dashed(read lineReader) lineReader {
	return func(r reader) ([]chart.Line, error) {
		lines, err := read(r)
		for i := range lines {
			lines[i].Weight = chart.Dashed
		}
		return lines, err
	}
}

// splitPartial moves the partial points of each line to a dashed line of their own, so that a
// missing target does not look like a fall in traffic. The new lines come last, so the others keep
// their colours and their places in the JSON. A line with only partial points keeps its place too.
func splitPartial(lines []chart.Line) []chart.Line {
	var inPlace, added []chart.Line
	for _, line := range lines {
		if !hasPartial(line) {
			inPlace = append(inPlace, line)
			continue
		}
		complete, partial := filterLine(line, false), filterLine(line, true)
		partial.Label, partial.Weight = line.Label+" (partial)", chart.Dashed
		if isBlank(complete) {
			inPlace = append(inPlace, partial)
		} else {
			inPlace, added = append(inPlace, complete), append(added, partial)
		}
	}
	return append(inPlace, added...)
}

func hasPartial(line chart.Line) bool {
	return slices.ContainsFunc(line.Points, func(p fleet.Point) bool { return p.Partial && p.Value.IsKnown() })
}

// filterLine keeps either the partial or the complete points. Each run of the others becomes a gap.
func filterLine(line chart.Line, partial bool) chart.Line {
	for _, points := range []*[]fleet.Point{&line.Points, &line.Low, &line.High} {
		var kept []fleet.Point
		for _, point := range *points {
			if point.Value.IsKnown() && point.Partial == partial {
				kept = append(kept, point)
			} else if len(kept) > 0 && kept[len(kept)-1].Value.IsKnown() {
				kept = append(kept, fleet.Point{At: point.At})
			}
		}
		*points = kept
	}
	return line
}

// scaled turns stored values into the chart's unit.
func scaled(factor float64, read lineReader) lineReader {
	return func(r reader) ([]chart.Line, error) {
		lines, err := read(r)
		return times(lines, factor), err
	}
}

// inReadableUnit switches from milliseconds to seconds where the axis would read "30k ms". It does not
// modify the lines that it is given.
func inReadableUnit(c chart.Lines) chart.Lines {
	const secondsFromMs = 3000
	isLong := func(p fleet.Point) bool { return p.Value.AtLeast(secondsFromMs) }
	if c.Axis != millisecondsAxis || !slices.ContainsFunc(c.Lines, func(l chart.Line) bool { return slices.ContainsFunc(l.Points, isLong) }) {
		return c
	}
	c.Axis.Unit, c.Lines = "s", times(c.Lines, 0.001)
	return c
}

func times(lines []chart.Line, factor float64) []chart.Line {
	lines = slices.Clone(lines)
	for i := range lines {
		for _, points := range []*[]fleet.Point{&lines[i].Points, &lines[i].Low, &lines[i].High} {
			*points = slices.Clone(*points)
			for j, point := range *points {
				(*points)[j].Value = point.Value.Times(factor)
			}
		}
	}
	return lines
}
