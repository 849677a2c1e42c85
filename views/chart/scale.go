package chart

import (
	"math"
	"strconv"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// tick is a labelled position on an axis, from 0 to 1.
type tick struct {
	at    float64
	label string
}

// linear maps the values from low to high onto the positions from 0 to 1.
type linear struct{ low, high float64 }

// position works on halves, since the difference of two finite numbers may overflow.
func (l linear) position(v float64) float64 {
	return clamp((v/2-l.low/2)/(l.high/2-l.low/2), 0, 1)
}

// roundStep returns the smallest of 1, 2 or 5 times a power of ten that crosses the range in so
// many steps.
func (l linear) roundStep(steps int) float64 {
	least := l.high/float64(steps) - l.low/float64(steps)
	power := math.Pow10(int(math.Floor(math.Log10(least))))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= least*(1-slack) {
			return finite(factor * power)
		}
	}
	return finite(10 * power)
}

// slack forgives the rounding of decimal fractions, by which 0.3 is not quite 3 × 0.1.
const slack = 1e-9

// multiples returns the multiples of step within the range.
func (l linear) multiples(step float64) []float64 {
	first, last := math.Ceil(l.low/step-slack), math.Floor(l.high/step+slack)
	var values []float64
	for i := range int(last-first) + 1 {
		values = append(values, finite((first+float64(i))*step))
	}
	return values
}

// scale fits the axis to the values from low to high, in a plot of this height.
func (a Axis) scale(low, high float64, height int) (linear, []tick) {
	const tiny = 1e-12 // less is rounding noise around zero
	l := linear{min(low, 0), max(high, 0)}
	if a.Max > 0 {
		l.high = max(l.high, finite(a.Max))
	}
	if l.high-l.low < tiny || a.Whole && l.high-l.low < 1 {
		l.high = 1
	}
	step := l.roundStep(clamp(height/20, 2, 6))
	if a.Whole {
		step = max(step, 1)
	}
	l.low = finite(math.Floor(l.low/step+slack) * step)
	if !(a.Max > 0) {
		l.high = finite(math.Ceil(l.high/step-slack) * step)
	}
	var ticks []tick
	for _, v := range l.multiples(step) {
		ticks = append(ticks, tick{l.position(v), compact(v)})
	}
	return l, ticks
}

func isFinite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

// finite turns an overflow into the largest number there is.
func finite(v float64) float64 { return clamp(v, -math.MaxFloat64, math.MaxFloat64) }

// compact writes a round number briefly: 0.25, 800, 1.2k, 30M.
func compact(v float64) string {
	size := math.Abs(v)
	switch {
	case size == 0:
		return "0"
	case size < 1e-4 || size >= 1e15:
		return strconv.FormatFloat(v, 'g', 3, 64)
	}
	thousands := max(0, int(math.Log10(size)+slack)/3)
	digits := strconv.FormatFloat(v/math.Pow10(3*thousands), 'g', 6, 64)
	return digits + []string{"", "k", "M", "G", "T", "P"}[thousands]
}

// precise writes a measured value with three significant digits, or all of its whole ones. The
// result is also a JSON number.
func precise(v float64) string {
	if size := math.Abs(v); size >= 100 && size < 1e15 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	if v == 0 {
		return "0" // never -0
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

var english = message.NewPrinter(language.English)

// grouped is precise for a label, where six digits in a row are hard to read.
func grouped(v float64) string {
	if size := math.Abs(v); size >= 1000 && size < 1e15 {
		return english.Sprintf("%.0f", v)
	}
	return precise(v)
}
