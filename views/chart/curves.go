package chart

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"image"
	"io"
	"slices"
)

// Spot is a labelled point of a Curve.
type Spot struct {
	Label string
	X, Y  float64
	// Short, if set, is drawn in place of the Label, which the CSV still has.
	Short string
}

// Curve joins Spots in their order.
type Curve struct {
	Label string
	Spots []Spot
}

// Curves is a chart of one value against another. Each Axis' Unit is also its title.
type Curves struct {
	X, Y   Axis
	Curves []Curve
}

func (c Curve) placeable() []Spot {
	return slices.DeleteFunc(slices.Clone(c.Spots), func(s Spot) bool { return !isFinite(s.X) || !isFinite(s.Y) })
}

// SVG draws the chart. A label covers no spot and no other label. One that has no room is left out, with a note.
func (c Curves) SVG(o Options) ([]byte, error) {
	s := newCanvas(o.withDefaults())
	var spots []Spot
	var most Spot
	for _, curve := range c.Curves {
		spots = append(spots, curve.placeable()...)
	}
	for _, spot := range spots {
		most.X, most.Y = max(most.X, spot.X), max(most.Y, spot.Y)
	}
	y, yTicks := c.Y.scale(0, most.Y, s.PlotHeight)
	p := s.newPlot(yTicks)
	x, xTicks := c.X.scale(0, most.X, p.Width()/3) // labels are wider than they are high
	s.valueAxis(p, c.Y.Unit, yTicks)
	s.bottomAxis(p, xTicks)
	s.bottomUnit(p, c.X.Unit)
	if len(spots) == 0 {
		s.drawNoData(p)
	}

	var entries []legendEntry
	for i, curve := range c.Curves {
		var xs, ys []float64
		for _, spot := range curve.placeable() {
			xs, ys = append(xs, x.position(spot.X)), append(ys, y.position(spot.Y))
		}
		if len(xs) > 1 {
			p.add("chart-line "+Normal.class()+" "+colour(i), xs, ys)
		}
		for j := range xs {
			p.add("chart-dot chart-spot "+colour(i), []float64{xs[j], xs[j]}, []float64{ys[j], ys[j]})
		}
		entries = append(entries, legendEntry{curve.Label, Normal.class() + " " + colour(i)})
	}
	labels, points := make([]string, len(spots)), make([]image.Point, len(spots))
	for i, spot := range spots {
		labels[i], points[i] = cmp.Or(spot.Short, spot.Label), image.Pt(p.pixelX(x.position(spot.X)), p.pixelY(y.position(spot.Y)))
	}
	unlabelled := s.labelSpots(p, Shorten(labels, p.Width()/3), points)
	s.legend(p, entries)
	if unlabelled > 0 {
		for _, line := range wrap(fmt.Sprintf("No room for %d of %d labels. The CSV has every point.", unlabelled, len(spots)), s.right-p.Left) {
			s.renderer.text("chart-caption", line, p.Left, s.y+ascent+1)
			s.y += lineHeight
		}
	}
	return s.finishPlot(p, readout{})
}

// CSV writes a row for each Spot.
func (c Curves) CSV(w io.Writer) error {
	rows := [][]string{{"curve", "point", heading(c.X.Unit, ""), heading(c.Y.Unit, "")}}
	for _, curve := range c.Curves {
		for _, spot := range curve.Spots {
			rows = append(rows, []string{heading(curve.Label, ""), heading(spot.Label, ""), cell(spot.X), cell(spot.Y)})
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}
