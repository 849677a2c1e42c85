package run

import (
	"cmp"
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

// ending is the value of a request that succeeded.
type ending struct {
	at    int64
	place int
	value float64
}

type endings []ending

func (all *endings) add(place int, at int64, value float64, failed bool) {
	if !failed && !math.IsNaN(value) {
		*all = append(*all, ending{at, place, value})
	}
}

func (t *table) endings(values Column) endings {
	all := make(endings, 0, len(values))
	for place, value := range values {
		all.add(place, t.end[place], value, t.failed[place])
	}
	return all
}

func (all endings) sortedValues() []float64 {
	values := make([]float64, len(all))
	for i, e := range all {
		values[i] = e.value
	}
	slices.Sort(values)
	return values
}

// tails returns a tail for each quantile. It sorts the endings.
func (all endings) tails(f Field, quantiles ...float64) []tail {
	slices.SortFunc(all, func(a, b ending) int {
		if a.at == b.at {
			return a.place - b.place
		}
		return cmp.Compare(a.at, b.at)
	})
	tails := make([]tail, len(quantiles))
	for i, q := range quantiles {
		tails[i] = tail{Field: f, Quantile: q}
	}
	seen := newRankedSet(all.sortedValues())
	for batch := range slices.Chunk(all, 1+len(all)/maxPoints) {
		for _, e := range batch {
			seen.add(e.value)
		}
		at, last := batch[len(batch)-1].at, all[max(0, seen.len-recentRequests):seen.len].sortedValues()
		for i, q := range quantiles {
			tails[i].Recent.add(at, quantile(last, q))
			tails[i].Cumulative.add(at, interpolate(seen.len, seen.at, q))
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
