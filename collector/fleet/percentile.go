package fleet

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Percentile is a latency's quantile in seconds, with the bounds that its buckets put on it.
type Percentile struct {
	// Estimate spreads each bucket's observations evenly, as Prometheus does.
	Estimate Reading
	// The true value lies between Low and High. High is +Inf in the last bucket.
	Low, High float64
}

// Percentile is Quantile with its bounds.
func (h Histogram) Percentile(q float64) Percentile {
	p := Percentile{Estimate: h.Quantile(q)}
	if h = h.withoutUnbounded(); p.Estimate.known {
		p.Low, p.High = h.boundAt(q, func(b Bucket) float64 { return b.Low }), h.boundAt(q, func(b Bucket) float64 { return b.High })
	}
	return p
}

// boundAt returns the quantile that results if every observation sits on one bound of its bucket.
func (h Histogram) boundAt(q float64, bound func(Bucket) float64) (value float64) {
	rank := q * h.Count()
	for _, b := range slices.SortedFunc(slices.Values(h.Buckets), func(a, b Bucket) int { return cmp.Compare(bound(a), bound(b)) }) {
		if value, rank = bound(b), rank-b.Count; rank <= 0 {
			break
		}
	}
	return value
}

// Percentile is the Histogram's, but tells a missing latency from one without traffic.
func (a *Activity) Percentile(s Signal, q float64) Percentile {
	if count := a.View().Increase(s); !count.known {
		return Percentile{Estimate: count}
	}
	return a.View().Histogram(s).Percentile(q)
}

// Coarse reports whether the bounds are so far apart that the Estimate alone would mislead.
func (p Percentile) Coarse() bool { return p.Estimate.known && p.High > 1.5*p.Low }

// String writes the Estimate, or the bounds if it is Coarse: "620 ms", "1–2.5 s", "≤300 ms" or ">10 s".
// It is empty if there is no Estimate.
func (p Percentile) String() string {
	perSecond, unit := 1.0, " s"
	if p.High < 1 || math.IsInf(p.High, 1) && p.Low < 1 {
		perSecond, unit = 1000, " ms"
	}
	bound := func(seconds float64) string {
		return strconv.FormatFloat(math.Round(seconds*perSecond*100)/100, 'f', -1, 64)
	}
	switch {
	case !p.Estimate.known:
		return ""
	case !p.Coarse():
		return FormatLatency(p.Estimate.value)
	case math.IsInf(p.High, 1):
		return ">" + bound(p.Low) + unit
	case p.Low <= 0:
		return "≤" + bound(p.High) + unit
	}
	return bound(p.Low) + "–" + bound(p.High) + unit
}

// FormatLatency writes seconds as "620 ms" or "2.1 s".
func FormatLatency(seconds float64) string {
	if seconds < 0.9995 {
		return fmt.Sprintf("%.0f ms", 1000*seconds)
	}
	return fmt.Sprintf("%.1f s", seconds)
}
