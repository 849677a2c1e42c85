package fleet

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func wantNear(t *testing.T, what string, got Reading, want float64) {
	t.Helper()
	if value, ok := got.Get(); !ok || math.Abs(value-want) > 1e-9 {
		t.Errorf("%s = %+v, want %v", what, got, want)
	}
}

func TestHistogramQuantile(t *testing.T) {
	inf := math.Inf(1)
	for name, c := range map[string]struct {
		buckets []Bucket
		q, want float64
	}{
		"within a bucket":         {[]Bucket{{0, 1, 5}, {1, 3, 5}}, 0.75, 2},
		"before empty buckets":    {[]Bucket{{0, 1, 5}, {8, 9, 5}}, 0.5, 1},
		"after empty buckets":     {[]Bucket{{0, 1, 5}, {8, 9, 5}}, 0.6, 8.2},
		"beyond the last bound":   {[]Bucket{{0, 1, 5}, {4, inf, 5}}, 0.9, 4},
		"below the last bound":    {[]Bucket{{0, 4, 5}, {4, inf, 5}}, 0.25, 2},
		"in a bucket of zeros":    {[]Bucket{{0, 0, 9}, {0, 1, 1}}, 0.5, 0},
		"above a bucket of zeros": {[]Bucket{{0, 0, 5}, {0, 1, 5}}, 0.75, 0.5},
		"of two engines' bounds":  {[]Bucket{{0, 2, 10}, {1, 3, 10}}, 0.5, 1.5},
		"of buckets in any order": {[]Bucket{{1, 3, 2}, {0, 1, 5}, {1, 3, 3}, {7, 8, 0}}, 1, 3},
	} {
		wantNear(t, name, NewHistogram(c.buckets, 0).Quantile(c.q), c.want)
	}
	if empty := (Histogram{}); empty.Quantile(0.5) != Missing(NoTraffic) || empty.Mean() != Missing(NoTraffic) {
		t.Error("an empty histogram has a value")
	}
	if got := NewHistogram([]Bucket{{0, inf, 3}}, 6).Quantile(0.5); got.IsKnown() {
		t.Errorf("a histogram without bounds has the median %+v", got)
	}
}

func TestMergedQuantilesRiseAndLieBetweenThoseOfTheParts(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	draw := func() Histogram {
		buckets, low := []Bucket{}, 0.0
		for range 1 + random.IntN(8) {
			high := low + float64(1+random.IntN(3))
			buckets, low = append(buckets, Bucket{low, high, float64(random.IntN(4))}), high
		}
		return NewHistogram(append(buckets, Bucket{low, math.Inf(1), 1}), 1)
	}
	for range 500 {
		a, b := draw(), draw()
		merged := a.Merge(b)
		if want := NewHistogram(slices.Concat(b.Buckets, a.Buckets), 2); !slices.Equal(merged.Buckets, want.Buckets) || merged.Sum != 2 {
			t.Fatalf("%v and %v merged to %v", a, b, merged)
		}
		previous := 0.0
		for q := 0.013; q < 1; q += 0.07 {
			x, y, got := a.Quantile(q).value, b.Quantile(q).value, merged.Quantile(q).value
			if got < previous || got < min(x, y)-1e-9 || got > max(x, y)+1e-9 {
				t.Fatalf("quantile %v of %v and %v is %v", q, a, b, got)
			}
			previous = got
		}
	}
}
