package chart

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// Lengths of time in ms, the unit of every instant in this package.
const (
	second = 1000
	minute = 60 * second
	hour   = 60 * minute
	day    = 24 * hour
)

// window is the stretch of time that a chart shows.
type window struct{ from, to int64 }

// newWindow takes a missing from or to from the lines, and widens an empty range to a minute.
func newWindow(from, to time.Time, lines []Line) window {
	first, last := extent(lines)
	to = cmp.Or(to, last, from)
	from = cmp.Or(from, first, to)
	w := window{from.UnixMilli(), to.UnixMilli()}
	if w.to <= w.from {
		return window{w.to - minute/2, w.to + minute/2}
	}
	return w
}

func extent(lines []Line) (first, last time.Time) {
	for _, line := range lines {
		if len(line.Points) == 0 {
			continue
		}
		if at := line.Points[0].At; first.IsZero() || at.Before(first) {
			first = at
		}
		if at := line.Points[len(line.Points)-1].At; at.After(last) {
			last = at
		}
	}
	return first, last
}

func (w window) position(at int64) float64 { return float64(at-w.from) / float64(w.to-w.from) }

// samples returns the points inside the window, in time order.
func (w window) samples(points []fleet.Point) []sample {
	samples := make([]sample, 0, len(points))
	for _, p := range points {
		value, known := p.Value.Get()
		if !known {
			value = math.NaN()
		}
		if at := p.At.UnixMilli(); w.from <= at && at <= w.to {
			samples = append(samples, sample{at, value})
		}
	}
	slices.SortStableFunc(samples, func(a, b sample) int { return cmp.Compare(a.at, b.at) })
	return samples
}

// zonePeriod is a part of a window in which the zone's UTC offset does not change.
type zonePeriod struct {
	window
	offset int64 // from UTC
	name   string
}

func (w window) periods(zone *time.Location) []zonePeriod {
	var periods []zonePeriod
	for from := w.from; from <= w.to; {
		start := time.UnixMilli(from).In(zone)
		name, offset := start.Zone()
		to := w.to
		if _, end := start.ZoneBounds(); end.After(start) {
			to = min(to, end.UnixMilli()-1)
		}
		periods = append(periods, zonePeriod{window{from, to}, int64(offset) * second, name})
		from = to + 1
	}
	return periods
}

var clockSteps = []int64{
	second, 2 * second, 5 * second, 10 * second, 15 * second, 30 * second,
	minute, 2 * minute, 5 * minute, 10 * minute, 15 * minute, 30 * minute,
	hour, 2 * hour, 3 * hour, 6 * hour, 12 * hour,
}

// tickStep returns a round length of time that spaces the ticks of a plot of this width.
func (w window) tickStep(width int) int64 {
	spacing := clamp(width/12, 54, 100)
	least := (w.to - w.from) * int64(spacing) / int64(max(width, 2*spacing))
	if i, _ := slices.BinarySearch(clockSteps, least); i < len(clockSteps) {
		return clockSteps[i]
	}
	return (least/day + 1) * day
}

// elapsedTicks returns round times since start, all in one unit.
func (w window) elapsedTicks(start int64, width int) []tick {
	step, length, unit := w.tickStep(width), int64(second), "s"
	switch {
	case step >= day:
		length, unit = day, "d"
	case step >= hour:
		length, unit = hour, "h"
	case step >= minute:
		length, unit = minute, "min"
	}
	var ticks []tick
	for at := (w.from - start + step - 1) / step * step; at <= w.to-start; at += step {
		ticks = append(ticks, tick{w.position(start + at), fmt.Sprint(at/length, " ", unit)})
	}
	return ticks
}

// ticks returns round times on the zone's wall clock.
func (w window) ticks(zone *time.Location, width int) []tick {
	step := w.tickStep(width)
	var ticks []tick
	for _, p := range w.periods(zone) {
		untilRound := (step - (p.from+p.offset)%step) % step
		for at := p.from + untilRound; at <= p.to; at += step {
			layout := "15:04"
			if step < minute {
				layout = time.TimeOnly
			} else if (at+p.offset)%day == 0 {
				layout = "Jan 2"
			}
			ticks = append(ticks, tick{w.position(at), time.UnixMilli(at).In(zone).Format(layout)})
		}
	}
	return ticks
}
