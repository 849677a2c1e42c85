package chart

import (
	"cmp"
	"slices"
	"time"
)

// drawnSeries is one series of a chart over time, ready to draw.
type drawnSeries struct {
	label        string
	colour       string   // a class
	stroke, fill string   // the classes of its line and of its area
	values       []sample // what the readout says
	line         []sample // where its line runs
	top, bottom  []sample // its area, if any: both have the same times, and top has the gaps
}

// timeChart is what Lines and Stack have in common: series between a time axis and a value axis.
type timeChart struct {
	window
	axis   Axis
	series []drawnSeries
	// elapsed counts time from start, which the window of a zoomed chart leaves out.
	elapsed bool
	start   int64
}

func newTimeChart(w window, axis Axis, elapsed bool, o Options) timeChart {
	t := timeChart{window: w, axis: axis, elapsed: elapsed, start: w.from}
	if elapsed && o.ZoomTo > o.ZoomFrom {
		t.window = window{w.from + o.ZoomFrom.Milliseconds(), w.from + o.ZoomTo.Milliseconds()}
	}
	return t
}

func (t timeChart) svg(o Options) ([]byte, error) {
	s := newCanvas(o.withDefaults())
	low, high, found := t.bounds()
	scale, ticks := t.axis.scale(low, high, s.PlotHeight)
	p := s.newPlot(ticks)
	if s.Standalone && !t.elapsed { // a saved image may be viewed on another day, in another zone
		date := time.UnixMilli(t.to).In(s.Zone).Format("2006-01-02 MST")
		s.renderer.text("chart-end", ellipsise(date, p.Width()/2), p.Right, s.y+ascent)
	}
	s.valueAxis(p, t.axis.Unit, ticks)
	if t.elapsed {
		s.bottomAxis(p, t.elapsedTicks(t.start, p.Width()))
	} else {
		s.bottomAxis(p, t.ticks(s.Zone, p.Width()))
	}
	if !found {
		s.drawNoData(p)
	}

	d := drawer{p, t.window, scale}
	var entries []legendEntry
	for _, series := range t.series {
		d.area(series)
		entries = append(entries, legendEntry{series.label, series.stroke + " " + series.colour})
	}
	layer := map[string]int{Background.class(): -1, Bold.class(): 1}
	for _, series := range slices.SortedStableFunc(slices.Values(t.series), func(a, b drawnSeries) int { return layer[a.stroke] - layer[b.stroke] }) {
		d.line(series)
	}
	s.drawMarks(p, t.window)
	s.legend(p, entries)
	return s.finishPlot(p, t.readout(s.Zone, p.Width()))
}

// bounds returns the range that holds zero and all that is drawn, and whether anything is.
func (t timeChart) bounds() (low, high float64, found bool) {
	for _, series := range t.series {
		for _, samples := range [][]sample{series.line, series.top, series.bottom} {
			if i, j := extremes(samples); i >= 0 {
				low, high, found = min(low, samples[i].value), max(high, samples[j].value), true
			}
		}
	}
	return low, high, found
}

// drawer turns series into paths of a plot.
type drawer struct {
	plot   *plot
	window window
	scale  linear
}

func (d drawer) line(series drawnSeries) {
	var dots []sample
	for segment := range segments(d.thin(series.line)) {
		if span := d.window.position(segment[len(segment)-1].at) - d.window.position(segment[0].at); span*float64(d.plot.Width()) < 1 {
			dots = append(dots, segment...) // too short to be seen as a line
		}
		if len(segment) > 1 {
			d.path("chart-line "+series.stroke+" "+series.colour, segment)
		}
	}
	for _, dot := range dots {
		d.path("chart-dot "+series.colour, []sample{dot, dot}) // its round caps make the dot
	}
}

func (d drawer) area(series drawnSeries) {
	byTime := func(s sample, at int64) int { return cmp.Compare(s.at, at) }
	for segment := range segments(d.thin(series.top)) {
		first, _ := slices.BinarySearchFunc(series.bottom, segment[0].at, byTime)
		last, _ := slices.BinarySearchFunc(series.bottom, segment[len(segment)-1].at, byTime)
		back := slices.DeleteFunc(d.thin(series.bottom[first:last+1]), sample.isGap)
		slices.Reverse(back)
		d.path(series.fill+" "+series.colour, slices.Concat(segment, back))
	}
}

func (d drawer) thin(samples []sample) []sample { return thin(samples, d.window, d.plot.Width()) }

func (d drawer) path(class string, samples []sample) {
	xs, ys := make([]float64, len(samples)), make([]float64, len(samples))
	for i, s := range samples {
		xs[i], ys[i] = d.window.position(s.at), d.scale.position(s.value)
	}
	d.plot.add(class, xs, ys)
}
