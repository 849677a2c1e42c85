package run

import (
	"math"
	"slices"

	"servescope/collector/fleet"
)

// Stats are the aggregates of some values. Where only statistics were imported, some are missing.
type Stats struct {
	Mean fleet.Reading `json:"mean"`
	P50  fleet.Reading `json:"p50"`
	P75  fleet.Reading `json:"p75"`
	P90  fleet.Reading `json:"p90"`
	P95  fleet.Reading `json:"p95"`
	P99  fleet.Reading `json:"p99"`
	N    fleet.Reading `json:"n"`
}

func statsOf(sorted []float64) Stats {
	if len(sorted) == 0 {
		return Stats{}
	}
	n := fleet.Known(float64(len(sorted)))
	return Stats{
		Mean: sum(sorted).Over(n), N: n, P50: quantile(sorted, 0.5), P75: quantile(sorted, 0.75),
		P90: quantile(sorted, 0.9), P95: quantile(sorted, 0.95), P99: quantile(sorted, 0.99),
	}
}

func sum(values []float64) fleet.Reading {
	if len(values) == 0 {
		return fleet.Reading{}
	}
	var all float64
	for _, v := range values {
		all += v
	}
	return fleet.Known(all)
}

// sortedValues returns the values that are known.
func sortedValues[T any](items []T, read func(T) fleet.Reading) []float64 {
	values := make([]float64, 0, len(items))
	for _, item := range items {
		if v, ok := read(item).Get(); ok {
			values = append(values, v)
		}
	}
	slices.Sort(values)
	return values
}

func statsOfPoints(points []fleet.Point) Stats {
	return statsOf(sortedValues(points, func(p fleet.Point) fleet.Reading { return p.Value }))
}

func quantile(sorted []float64, q float64) fleet.Reading {
	return interpolate(len(sorted), func(rank int) float64 { return sorted[rank] }, q)
}

// interpolate returns the quantile q of n values, at the rank (n − 1) × q.
func interpolate(n int, at func(rank int) float64, q float64) fleet.Reading {
	if n == 0 {
		return fleet.Missing(fleet.NoTraffic)
	}
	whole, fraction := math.Modf(float64(n-1) * q)
	low, high := at(int(whole)), at(min(int(whole)+1, n-1))
	return fleet.Known(low + (high-low)*fraction)
}

// Named returns the statistic "mean", "p50", "p75", "p90", "p95" or "p99".
func (s Stats) Named(name string) fleet.Reading {
	switch name {
	case "mean":
		return s.Mean
	case "p50":
		return s.P50
	case "p75":
		return s.P75
	case "p90":
		return s.P90
	case "p95":
		return s.P95
	case "p99":
		return s.P99
	}
	return fleet.Reading{}
}
