package chart

import (
	"io"
	"math"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// Weight is how strongly a Line is drawn.
type Weight int

// The Weights.
const (
	Normal     Weight = iota
	Thin              // one of many
	Bold              // their summary, drawn on top
	Dashed            // a limit or a reference
	Faint             // a jagged line that must not hide the others
	Background        // what the others are compared with: grey, and drawn first
)

func (w Weight) class() string {
	switch w {
	case Thin:
		return "chart-thin"
	case Bold:
		return "chart-bold"
	case Dashed:
		return "chart-dashed"
	case Faint:
		return "chart-faint"
	case Background:
		return "chart-background"
	default:
		return "chart-normal"
	}
}

// Line is one series. It breaks at a Point without a value, and a value between gaps is a dot.
type Line struct {
	Label  string
	Points []fleet.Point
	Weight Weight
	// Low and High are the edges of an optional faint band, such as the minimum and the maximum.
	Low, High []fleet.Point
}

// Lines is a line chart of the time between From and To.
type Lines struct {
	From, To time.Time
	Axis     Axis
	Lines    []Line
	// Elapsed counts time from From, in place of the wall clock.
	Elapsed bool
}

// SVG draws the chart. Among several lines, the first Bold one is neutral in colour.
func (c Lines) SVG(o Options) ([]byte, error) {
	t := newTimeChart(newWindow(c.From, c.To, c.Lines), c.Axis, c.Elapsed, o)
	neutral := slices.IndexFunc(c.Lines, func(l Line) bool { return l.Weight == Bold })
	coloured := 0
	for i, line := range c.Lines {
		values := t.samples(line.Points)
		series := drawnSeries{
			label: line.Label, colour: "chart-neutral", stroke: line.Weight.class(), fill: "chart-band",
			values: values, line: values,
		}
		if line.Weight == Background {
			series.colour = "chart-grey"
		} else if i != neutral || len(c.Lines) == 1 {
			series.colour = colour(coloured)
			coloured++
		}
		series.top, series.bottom = band(t.samples(line.High), t.samples(line.Low))
		t.series = append(t.series, series)
	}
	return t.svg(o)
}

// band aligns two edges. It has a gap wherever either has one.
func band(high, low []sample) (top, bottom []sample) {
	times := instants(high, low)
	top, bottom = resample(high, times), resample(low, times)
	for i, s := range bottom {
		if s.isGap() {
			top[i].value = math.NaN()
		}
	}
	return top, bottom
}

// CSV writes every point of the chart, with one column for each line and each edge of a band.
func (c Lines) CSV(w io.Writer) error {
	return writeSeries(w, newWindow(c.From, c.To, c.Lines), c.Elapsed, c.Axis.Unit, c.Lines)
}
