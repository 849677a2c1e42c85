package trace

import (
	"cmp"
	"slices"
	"time"
)

// durations is a set in which a member may count several times. Those that count once take half the memory.
type durations struct {
	single   []time.Duration
	weighted []weightedDuration
}

type weightedDuration struct {
	time.Duration
	weight int
}

// with is like append.
func (d durations) with(length time.Duration, weight int) durations {
	if weight == 1 {
		d.single = append(d.single, length)
	} else {
		d.weighted = append(d.weighted, weightedDuration{length, weight})
	}
	return d
}

// ascending yields each duration and its weight, the shortest first. Both lists must be sorted.
func (d durations) ascending(yield func(time.Duration, int) bool) {
	for len(d.single)+len(d.weighted) > 0 {
		var next weightedDuration
		if len(d.weighted) == 0 || len(d.single) > 0 && d.single[0] < d.weighted[0].Duration {
			next, d.single = weightedDuration{d.single[0], 1}, d.single[1:]
		} else {
			next, d.weighted = d.weighted[0], d.weighted[1:]
		}
		if !yield(next.Duration, next.weight) {
			return
		}
	}
}

func spread(d durations) Spread {
	slices.Sort(d.single)
	slices.SortFunc(d.weighted, func(a, b weightedDuration) int { return cmp.Compare(a.Duration, b.Duration) })
	s := Spread{Count: len(d.single)}
	for _, w := range d.weighted {
		s.Count += w.weight
	}
	var sum float64
	var shorter int
	for length, weight := range d.ascending {
		// A nearest-rank percentile is the last duration with fewer than that share before it.
		if 100*shorter < 50*s.Count {
			s.P50 = length
		}
		if 100*shorter < 90*s.Count {
			s.P90 = length
		}
		if 100*shorter < 99*s.Count {
			s.P99 = length
		}
		s.Max, sum, shorter = length, sum+float64(length)*float64(weight), shorter+weight
	}
	s.SumMs = sum / float64(time.Millisecond)
	return s
}
