package aiperf

import (
	"cmp"
	"slices"
	"sort"

	"servescope/collector/engine"
	"servescope/collector/fleet"
	"servescope/collector/run"
)

type shape uint8

const (
	gauge shape = iota
	counter
	histogram
)

// series is one series of a server export, in either format.
type series struct {
	family, endpoint string
	labels           map[string]string
	shape            shape

	// whole is a gauge's mean, or the increase of a counter or of a histogram's sum, over seconds.
	whole, seconds fleet.Reading
	wholeBuckets   []fleet.Bucket

	// spans, values and buckets have an entry for each time slice. Series share equal spans.
	spans   []span
	values  run.Column
	buckets *run.Buckets
}

type span struct{ start, end int64 }

func (s span) seconds() float64 { return float64(s.end-s.start) / 1e9 }

func (s *series) recorded() (engine.Recorded, bool) {
	switch s.shape {
	case counter:
		return engine.RecordedCounter(s.family, s.labels)
	case histogram:
		return engine.RecordedHistogram(s.family, s.labels)
	}
	return engine.RecordedGauge(s.family, s.labels)
}

func (s *series) add(at span, value fleet.Reading, buckets []fleet.Bucket) {
	if len(buckets) > 0 {
		if s.buckets == nil {
			s.buckets = &run.Buckets{}
		}
		s.buckets.Set(len(s.spans), buckets)
	}
	s.values, s.spans = s.values.With(len(s.spans), value), append(s.spans, at)
}

// pick returns a series of some of the slices, without the statistics of them all.
func (s *series) pick(slices []int) *series {
	picked := &series{family: s.family, endpoint: s.endpoint, labels: s.labels, shape: s.shape}
	for _, i := range slices {
		picked.add(s.spans[i], s.values.At(i), s.buckets.Histogram(i, i+1, 0).Buckets)
	}
	return picked
}

func (s *series) indexes() []int {
	all := make([]int, len(s.spans))
	for i := range all {
		all[i] = i
	}
	return all
}

// inOrder puts the slices in time order, each once.
func (s *series) inOrder() {
	order := s.indexes()
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(s.spans[a].start, s.spans[b].start) })
	order = slices.CompactFunc(order, func(a, b int) bool { return s.spans[a].start == s.spans[b].start })
	if len(order) < len(s.spans) || !slices.IsSorted(order) {
		sorted := s.pick(order)
		s.spans, s.values, s.buckets = sorted.spans, sorted.values, sorted.buckets
	}
}

// cut separates the slices that have ended by a time from the rest.
func (s *series) cut(at int64) (before, after *series) {
	if len(s.spans) == 0 {
		return s.pick(nil), s
	}
	all, n := s.indexes(), sort.Search(len(s.spans), func(i int) bool { return s.spans[i].end > at })
	before = s.pick(all[:n])
	if n == 0 && s.shape != gauge {
		before.whole = fleet.Known(0) // it had not appeared yet
	}
	return before, s.pick(all[n:])
}

// total returns the statistics of the whole phase: AIPerf's own, else those of the slices.
func (s *series) total() (fleet.Reading, fleet.Histogram) {
	var all fleet.Tally
	for i := range s.values {
		all.Add(s.values.At(i))
	}
	if s.shape == gauge {
		return s.whole.Or(all.Mean()), fleet.Histogram{}
	}
	value := s.whole.Or(all.Sum())
	sum, _ := value.Get()
	if len(s.wholeBuckets) > 0 {
		return value, fleet.NewHistogram(s.wholeBuckets, sum)
	}
	return value, s.buckets.Histogram(0, len(s.spans), sum)
}

// bound is a histogram's cumulative count up to le.
type bound struct{ le, count float64 }

// appendBuckets takes cumulative counts apart. What the bounds leave of count lies above them.
func appendBuckets(buckets []fleet.Bucket, bounds []bound, count fleet.Reading) []fleet.Bucket {
	slices.SortFunc(bounds, func(a, b bound) int { return cmp.Compare(a.le, b.le) })
	var low, counted float64
	for _, b := range bounds {
		if b.count > counted {
			buckets = append(buckets, fleet.Bucket{Low: min(low, b.le), High: b.le, Count: b.count - counted})
			counted = b.count
		}
		low = b.le
	}
	if all, _ := count.Get(); all > counted && low < infinity {
		buckets = append(buckets, fleet.Bucket{Low: low, High: infinity, Count: all - counted})
	}
	return buckets
}
