package fleet

import (
	"math"
	"testing"
)

func TestAPercentileInAWideBucketIsWrittenAsItsRange(t *testing.T) {
	inf := math.Inf(1)
	for want, buckets := range map[string][]Bucket{
		"1–2.5 s":    {{0.75, 1, 60}, {1, 2.5, 40}},
		"100–250 ms": {{0.1, 0.25, 10}},
		"0.5–1 s":    {{0.5, 1, 10}},
		"≤300 ms":    {{0, 0.3, 10}},
		">10 s":      {{5, 10, 1}, {10, inf, 9}},
		"725 ms":     {{0.5, 0.75, 10}},
		// The last bucket holds exactly the tenth that lies beyond the p90.
		"750 ms": {{0.5, 0.75, 90}, {0.75, 5, 10}},
		// Two layouts: 90 of 100 are above 0.4 s at the least, and within 2 s at the most.
		"0.4–2 s": {{0.25, 0.5, 50}, {0.4, 2, 50}},
		"":        {{0, inf, 10}},
	} {
		if got := NewHistogram(buckets, 0).Percentile(0.9).String(); got != want {
			t.Errorf("the p90 of %v reads %q, want %q", buckets, got, want)
		}
	}
}
