package finding

import (
	"fmt"

	"servescope/collector/fleet"
)

// A tail is the slow end of a latency.
type tail int

const (
	firstTokenTail tail = iota
	perTokenTail
	queueTail
)

var tails = [...]fleet.Signal{firstTokenTail: fleet.TTFT, perTokenTail: fleet.TPOT, queueTail: fleet.QueueTime}

func (t *limits) p95(of tail) float64 {
	return [...]float64{firstTokenTail: t.SlowFirstToken.P95S, perTokenTail: t.SlowDecode.P95S, queueTail: t.QueueBuildup.P95S}[of]
}

const (
	tailShare = 0.05
	// fewestSlow keeps one or two outliers in a quiet minute from being its p95.
	fewestSlow = 3
)

func (m *instanceState) observeTails(latest *fleet.ActivityView, limits *limits) {
	for of, signal := range tails {
		h, limit := latest.Histogram(signal), limits.p95(tail(of))
		if all, beyond := countBeyond(h, limit); beyond > tailShare*all || h.Sum > limit*all {
			m.fastSince[of] = 0
		} else {
			m.fastSince[of] += all
		}
	}
}

// slow returns the last minute's p95 if that is over the limit. A burst stays in that figure for a
// minute after it has passed, so it does not begin to count while new requests are fast.
func (e *evidence) slow(of tail) (_ slowTail, slow bool) {
	minute := e.activeMinute()
	if minute == nil || e.firing == fleet.Healthy && e.fastSince[of] >= 1/tailShare {
		return slowTail{}, false
	}
	return tailOver(minute.Histogram(tails[of]), e.threshold(e.limits.p95(of)))
}

// tailOver does not trust a p95 that is only interpolated past the limit: vLLM has one bucket from
// 1 to 2.5 s. Either whole buckets or the exact mean must lie beyond it.
func tailOver(h fleet.Histogram, limit float64) (_ slowTail, over bool) {
	all, beyond := countBeyond(h, limit)
	if byBuckets, byMean := beyond >= fewestSlow && beyond > tailShare*all, all >= fewestSlow && h.Sum > limit*all; !byBuckets && !byMean {
		return slowTail{}, false
	}
	t := slowTail{h.Percentile(1 - tailShare), h.Sum / all}
	return t, t.seconds() > limit
}

// slowTail is a p95, and the mean of the same requests.
type slowTail struct {
	fleet.Percentile
	meanS float64
}

func (t slowTail) seconds() float64 { return orZero(t.Estimate) }

func countBeyond(h fleet.Histogram, limit float64) (all, beyond float64) {
	for _, b := range h.Buckets {
		all += b.Count
		if b.Low >= limit {
			beyond += b.Count
		}
	}
	return all, beyond
}

// overLimit adds the mean, which is exact, to a p95 that is only a range.
func overLimit(what string, p95 slowTail, limit float64) string {
	if p95.Coarse() {
		return fmt.Sprintf("%s p95 is %s over the last minute (limit %s), with a mean of %s.", what, p95, latency(limit), latency(p95.meanS))
	}
	return fmt.Sprintf("%s p95 is %s over the last minute (limit %s).", what, p95, latency(limit))
}
