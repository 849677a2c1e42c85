package chart

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"servescope/collector/fleet"
)

// Sparkline is a line without axes, small enough to stand beside a figure.
type Sparkline struct {
	From, To time.Time
	// Step is the usual time between Points. The line breaks where more than two are missing.
	Step   time.Duration
	Points []fleet.Point
	// Top is the least value that the top edge stands for, so that noise in a small figure stays flat.
	Top float64
}

// SparklineBox is the viewBox that Path draws in.
const (
	SparklineBox                    = "-1 -1 62 18"
	sparklineWidth, sparklineHeight = 60, 16
)

// Path returns the line as SVG path data, or "" if it is too short to show a trend. The bottom edge is zero.
func (s Sparkline) Path() string {
	var values fleet.Tally
	var first, last time.Time
	for _, point := range s.Points {
		if values.Add(point.Value); point.Value.IsKnown() {
			first, last = cmp.Or(first, point.At), point.At
		}
	}
	if last.Sub(first) < s.To.Sub(s.From)/10 {
		return ""
	}
	highest, _ := values.Max().Get()
	lowest, _ := values.Min().Get()
	// A flat line stays clear of the top edge, where it would look like a border.
	top := max(highest, 1.6*lowest, s.Top, math.SmallestNonzeroFloat64)
	var path strings.Builder
	var lastX, lastY int
	var lastAt time.Time
	for _, point := range s.Points {
		value, known := point.Value.Get()
		if !known || point.At.Before(s.From) {
			lastAt = time.Time{}
			continue
		}
		x := int(math.Round(sparklineWidth * point.At.Sub(s.From).Seconds() / s.To.Sub(s.From).Seconds()))
		y := sparklineHeight - int(math.Round(max(0, value)/top*sparklineHeight))
		// Relative steps repeat, and so compress well. A step of no length makes a lone point a dot.
		if point.At.Sub(lastAt) > 3*s.Step {
			fmt.Fprintf(&path, "M%d %dl0 0", x, y)
		} else {
			fmt.Fprintf(&path, " %d %d", x-lastX, y-lastY)
		}
		lastX, lastY, lastAt = x, y, point.At
	}
	return path.String()
}
