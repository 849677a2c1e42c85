package aiperf

import (
	"cmp"
	"slices"
	"sort"

	"github.com/prometheus/prometheus/model/labels"

	"servescope/collector/engine"
	"servescope/collector/fleet"
	"servescope/collector/run"
)

type metricType uint8

const (
	gauge metricType = iota
	counter
	histogram
)

// series is one series of a server export, in either format.
type series struct {
	family, endpoint string
	labels           map[string]string
	metricType       metricType

	// overall is a gauge's mean, or the increase of a counter or of a histogram's sum. seconds is the time
	// that it covers.
	overall, seconds fleet.Reading
	overallBuckets   []fleet.Bucket

	// intervals, values and buckets have an entry for each time slice. Series with equal intervals share one list.
	intervals []interval
	values    run.Column
	buckets   *run.Buckets
}

type interval struct{ start, end int64 }

func (s interval) seconds() float64 { return float64(s.end-s.start) / 1e9 }

// key tells the series from the others of its endpoint.
func (s *series) key() string { return s.family + labels.FromMap(s.labels).String() }

func (s *series) bucketCount() int {
	if s.buckets == nil {
		return 0
	}
	return len(s.buckets.Bounds)
}

func (s *series) recorded() (engine.Recorded, bool) {
	switch s.metricType {
	case counter:
		return engine.RecordedCounter(s.family, s.labels)
	case histogram:
		return engine.RecordedHistogram(s.family, s.labels)
	}
	return engine.RecordedGauge(s.family, s.labels)
}

func (s *series) add(at interval, value fleet.Reading, buckets []fleet.Bucket) {
	if len(buckets) > 0 {
		if s.buckets == nil {
			s.buckets = &run.Buckets{}
		}
		s.buckets.Set(len(s.intervals), buckets)
	}
	s.values, s.intervals = s.values.With(len(s.intervals), value), append(s.intervals, at)
}

// subset returns a series with only the given slices, and without the overall statistics.
func (s *series) subset(slices []int) *series {
	picked := &series{family: s.family, endpoint: s.endpoint, labels: s.labels, metricType: s.metricType}
	for _, i := range slices {
		picked.add(s.intervals[i], s.values.At(i), s.buckets.Histogram(i, i+1, 0).Buckets)
	}
	return picked
}

func (s *series) indexes() []int {
	all := make([]int, len(s.intervals))
	for i := range all {
		all[i] = i
	}
	return all
}

// sortSlices sorts the slices by time and drops duplicates.
func (s *series) sortSlices() {
	order := s.indexes()
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(s.intervals[a].start, s.intervals[b].start) })
	order = slices.CompactFunc(order, func(a, b int) bool { return s.intervals[a].start == s.intervals[b].start })
	if len(order) < len(s.intervals) || !slices.IsSorted(order) {
		sorted := s.subset(order)
		s.intervals, s.values, s.buckets = sorted.intervals, sorted.values, sorted.buckets
	}
}

// splitAt separates the slices that end by a time from the later ones.
func (s *series) splitAt(at int64) (before, after *series) {
	if len(s.intervals) == 0 {
		return s.subset(nil), s
	}
	all, n := s.indexes(), sort.Search(len(s.intervals), func(i int) bool { return s.intervals[i].end > at })
	before = s.subset(all[:n])
	if n == 0 && s.metricType != gauge {
		before.overall = fleet.Known(0) // it had not appeared yet
	}
	return before, s.subset(all[n:])
}

// total returns the statistics of the whole phase: AIPerf's own, else those of the slices.
func (s *series) total() (fleet.Reading, fleet.Histogram) {
	var all fleet.Tally
	for i := range s.values {
		all.Add(s.values.At(i))
	}
	if s.metricType == gauge {
		return s.overall.Or(all.Mean()), fleet.Histogram{}
	}
	value := s.overall.Or(all.Sum())
	sum, _ := value.Get()
	if len(s.overallBuckets) > 0 {
		return value, fleet.NewHistogram(s.overallBuckets, sum)
	}
	return value, s.buckets.Histogram(0, len(s.intervals), sum)
}

// bound is a histogram's cumulative count up to le.
type bound struct{ le, count float64 }

// appendBuckets converts cumulative counts to counts per bucket. Any rest of count goes into a +Inf bucket.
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
