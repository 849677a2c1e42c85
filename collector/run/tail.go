package run

import (
	"math"
	"math/bits"
	"slices"
)

const (
	// recentRequests is the number of requests in a rolling percentile.
	recentRequests = 50
	// maxPoints is more than a chart has pixels.
	maxPoints = 4000
)

// tail is a quantile of a Field as requests end: over the last 50, and over all so far.
type tail struct {
	Field              Field
	Quantile           float64
	Recent, Cumulative curve
}

// tails returns a tail for each quantile of a Field. sorted is values.sorted(), and is overwritten. Of the table,
// it needs only the ends.
func (t *table) tails(f Field, values Column, sorted []float64, quantiles ...float64) []tail {
	tails := make([]tail, len(quantiles))
	for i, q := range quantiles {
		tails[i] = tail{Field: f, Quantile: q}
	}
	count, seen := len(sorted), newRankedSet(sorted)
	var recent [recentRequests]float64
	for _, place := range t.byEnd {
		if math.IsNaN(values[place]) {
			continue
		}
		recent[seen.len%recentRequests] = values[place]
		if seen.add(values[place]); seen.len%(1+count/maxPoints) > 0 && seen.len < count {
			continue
		}
		last := Column(recent[:min(seen.len, recentRequests)]).sorted()
		for i, q := range quantiles {
			tails[i].Recent.add(t.end[place], quantile(last, q))
			tails[i].Cumulative.add(t.end[place], interpolate(seen.len, seen.at, q))
		}
	}
	return tails
}

// rankedSet is a growing multiset of values that are known beforehand. It is a Fenwick tree of their counts.
type rankedSet struct {
	sorted []float64
	// counts[i] is the number of members among the i&-i values that end at sorted[i-1].
	counts []int32
	len    int
}

func newRankedSet(sorted []float64) *rankedSet {
	sorted = slices.Compact(sorted)
	return &rankedSet{sorted: sorted, counts: make([]int32, len(sorted)+1)}
}

func (s *rankedSet) add(value float64) {
	index, _ := slices.BinarySearch(s.sorted, value)
	for i := index + 1; i < len(s.counts); i += i & -i {
		s.counts[i]++
	}
	s.len++
}

// at returns the member that has rank others before it.
func (s *rankedSet) at(rank int) float64 {
	index := 0
	for step := 1 << bits.Len(uint(len(s.sorted))); step > 0; step /= 2 {
		if next := index + step; next < len(s.counts) && int(s.counts[next]) <= rank {
			index, rank = next, rank-int(s.counts[next])
		}
	}
	return s.sorted[index]
}
