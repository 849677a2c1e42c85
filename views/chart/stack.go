package chart

import (
	"io"
	"slices"
	"time"
)

// Stack is a chart of areas piled on each other, the first at the bottom. Layers need not share
// their times. Where one has a gap it has no area, and the layers above rest on those below.
// Only the Label and the Points of a layer count.
type Stack struct {
	From, To time.Time
	Axis     Axis
	Layers   []Line
	// Elapsed is as for Lines.
	Elapsed bool
}

// SVG draws the chart.
func (c Stack) SVG(o Options) ([]byte, error) {
	t := newTimeChart(newWindow(c.From, c.To, c.Layers), c.Axis, c.Elapsed, o)
	layers := make([][]sample, len(c.Layers))
	for i, layer := range c.Layers {
		layers[i] = t.samples(layer.Points)
	}
	times := instants(layers...)
	cumulative := make([]sample, len(times))
	for i, at := range times {
		cumulative[i].at = at
	}
	for i, values := range layers {
		top, bottom := resample(values, times), slices.Clone(cumulative)
		for j, s := range top {
			if !s.isGap() {
				cumulative[j].value = clampFinite(cumulative[j].value + s.value)
				top[j] = cumulative[j]
			}
		}
		t.series = append(t.series, drawnSeries{
			label: c.Layers[i].Label, colour: colour(i), stroke: "chart-edge", fill: "chart-area",
			values: values, line: top, top: top, bottom: bottom,
		})
	}
	return t.svg(o)
}

// CSV writes each layer's own values, not their running sum.
func (c Stack) CSV(w io.Writer) error {
	return writeSeries(w, newWindow(c.From, c.To, c.Layers), c.Elapsed, c.Axis.Unit, c.Layers)
}
