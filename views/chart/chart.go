// Package chart draws line charts, stacked areas, distributions, heatmaps and curves as SVG, with go-chart.
//
// An inline chart has no styles and no ids, so a page with a strict content security policy can
// hold any number of them. That page loads [Stylesheet] and, for the hover readout, [Script].
package chart

import (
	"cmp"
	_ "embed" // for the stylesheet and the script
	"io"
	"time"

	"servescope/collector/fleet"
)

// Stylesheet colours inline charts. It follows the page's color-scheme.
//
//go:embed chart.css
var Stylesheet string

// Script adds a crosshair and a readout to every inline chart, including those added later.
//
//go:embed chart.js
var Script string

// Chart is data that can be drawn or downloaded.
type Chart interface {
	SVG(Options) ([]byte, error)
	CSV(io.Writer) error
}

// Options say how a Chart is drawn.
type Options struct {
	// Width is that of the whole image, 160 to 4000 px, and PlotHeight that of the area between the axes,
	// 40 to 2000 px. Other sizes are clamped. Labels and legend add height.
	Width, PlotHeight int
	// Zone is the wall clock of the time axis. Nil means UTC.
	Zone *time.Location
	// Standalone makes an image that needs no page: it has its own styles, background and title.
	Standalone bool
	// Theme is "light" or "dark" for a Standalone image. Anything else follows the viewer's system.
	Theme string
	// Title and Caption name the image for screen readers. Only a Standalone image draws them.
	Title, Caption string
	// Marks are drawn on a chart over time.
	Marks []Mark
	// ZoomFrom and ZoomTo narrow a chart of elapsed time to that part, unless ZoomTo is 0.
	ZoomFrom, ZoomTo time.Duration
	// LinkTo gives the URL of a replica that an inline Heatmap names. It may be nil.
	LinkTo func(fleet.Key) string
}

func (o Options) withDefaults() Options {
	o.Width = clamp(cmp.Or(o.Width, 720), 160, 4000)
	o.PlotHeight = clamp(cmp.Or(o.PlotHeight, 200), 40, 2000)
	o.Zone = cmp.Or(o.Zone, time.UTC)
	return o
}

// Axis describes the values of a chart over time. It always includes zero.
type Axis struct {
	Unit string
	// Max is the top of the axis, or 0 to fit the data. A greater value is never cut off.
	Max float64
	// Whole keeps the ticks on integers.
	Whole bool
}

// Message returns an image that says, in place of a chart, why there is nothing to draw.
func Message(text string, o Options) []byte {
	s := newCanvas(o.withDefaults())
	lines := wrap(text, s.right-s.left-2*padding)
	height := max(unitRow+s.PlotHeight+tickRow, len(lines)*lineHeight+2*padding)
	y := s.y + (height-len(lines)*lineHeight)/2
	for i, line := range lines {
		s.renderer.text("chart-middle", line, (s.left+s.right)/2, y+i*lineHeight+ascent)
	}
	s.y += height
	return s.finish(text, nil, nil)
}

func clamp[T cmp.Ordered](v, low, high T) T { return max(low, min(v, high)) }
