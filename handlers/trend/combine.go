package trend

import (
	"slices"
	"time"

	"servescope/collector/fleet"
	"servescope/views/chart"
)

// combine returns a point for each time at which any of the lines has one. summarize is given the lines'
// values at that time, in ascending order, and is not called without any.
func combine(lines []chart.Line, summarize func(sorted []float64) fleet.Reading) []fleet.Point {
	var times []time.Time
	for _, line := range lines {
		for _, point := range line.Points {
			times = append(times, point.At)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	times = slices.CompactFunc(times, time.Time.Equal)

	points := make([]fleet.Point, len(times))
	var values []float64
	for i, at := range times {
		points[i].At, values = at, values[:0]
		for _, line := range lines {
			point := pointAt(line.Points, at)
			if value, known := point.Value.Get(); known {
				values, points[i].Partial = append(values, value), points[i].Partial || point.Partial
			}
		}
		if slices.Sort(values); len(values) > 0 {
			points[i].Value = summarize(values)
		}
	}
	return points
}

// pointAt returns the last point at or before a time. Replicas are read at different instants, so a value
// holds until the next one, or until the point that begins a gap.
func pointAt(points []fleet.Point, at time.Time) fleet.Point {
	i, found := slices.BinarySearchFunc(points, at, func(p fleet.Point, at time.Time) int { return p.At.Compare(at) })
	if !found {
		i--
	}
	if i < 0 {
		return fleet.Point{}
	}
	return points[i]
}

func tallied(pick func(fleet.Tally) fleet.Reading) func([]float64) fleet.Reading {
	return func(values []float64) fleet.Reading {
		var all fleet.Tally
		for _, value := range values {
			all.Add(fleet.Known(value))
		}
		return pick(all)
	}
}

// median is the mean of the middle two values if there is no middle one.
func median(sorted []float64) fleet.Reading {
	return fleet.Known((sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2)
}

// lowerMedian is always one of the values. Of two replicas, it takes the one with the lower value for the usual one.
func lowerMedian(sorted []float64) fleet.Reading { return fleet.Known(sorted[(len(sorted)-1)/2]) }

// withoutPartial turns the totals that lack a target into gaps, since they would pass for low values.
func withoutPartial(line chart.Line) chart.Line { return filterLine(line, false) }
