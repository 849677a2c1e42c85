package run

import (
	"math"
	"time"

	"servescope/collector/fleet"
)

// Requests that run at the same time share a queue and a batch, so they are not independent samples.
// Noise is therefore measured between long stretches of a run, as in the method of batch means.
const (
	batchCount = 10
	// studentT is the 97.5th percentile of Student's t with batchCount − 1 degrees of freedom.
	studentT = 2.262
	// minBatched is the fewest successful requests from which noise is estimated.
	minBatched = 30
)

// batches summarises each tenth of a run, and the run without that tenth. Latencies are divided by
// the order of the requests, and rates by time.
type batches struct {
	only, without [batchCount]Summary
}

// batches returns nil if there are too few requests.
func (rs *Records) batches() *batches {
	if len(rs.digest.OnlyBatch) != batchCount {
		return nil
	}
	b := &batches{}
	for k := range batchCount {
		b.only[k].Client, b.without[k].Client = rs.digest.OnlyBatch[k], rs.digest.WithoutBatch[k]
	}
	return b
}

// batcher derives the batches, one Field at a time.
type batcher struct {
	*table
	only, without [batchCount]ClientSummary
	// from and step divide the time. step is 0 if the requests have no times.
	from, step int64
}

func tenth[T any](all []T, k int) []T { return all[k*len(all)/batchCount : (k+1)*len(all)/batchCount] }

func countSucceeded(failed []bool) (n int) {
	for _, f := range failed {
		if !f {
			n++
		}
	}
	return n
}

func newBatcher(t *table) *batcher {
	from, to := t.timeRange(nil)
	b := &batcher{table: t, from: from, step: (to - from) / batchCount}
	done, succeeded := b.spread(countOne), countSucceeded(t.failed)
	for k := range batchCount {
		// The share that failed goes by the order of requests, and the number that succeeded by time.
		part := tenth(t.failed, k)
		kept, good := len(t.failed)-len(part), succeeded-countSucceeded(part)
		c, served := &b.without[k], sumWithout(done, k).Or(fleet.Known(float64(good)))
		c.Errors = served.Times(float64(kept - good)).Over(fleet.Known(float64(good)))
		c.Requests = served.Plus(c.Errors)
		if b.step > 0 {
			c.Seconds = fleet.Known(time.Duration((batchCount - 1) * b.step).Seconds())
		}
	}
	return b
}

func (b *batcher) addLatency(f Field, values Column, sorted []float64) {
	rest := make([]float64, 0, len(sorted))
	for k := range batchCount {
		part := Column(tenth(values, k)).sorted()
		*b.only[k].stats(f), *b.without[k].stats(f) = statsOf(part), statsOf(appendDifference(rest, sorted, part))
	}
}

func (b *batcher) addTokens(f Field, values Column) {
	tokens := b.spread(values.value)
	for k := range batchCount {
		*b.without[k].tokens(f) = sumWithout(tokens, k)
	}
}

// appendDifference appends the values of a sorted list that are left when a sorted part of it is removed.
func appendDifference(to, all, part []float64) []float64 {
	for _, v := range all {
		if len(part) > 0 && part[0] == v {
			part = part[1:]
		} else {
			to = append(to, v)
		}
	}
	return to
}

// spread divides an amount of each request that succeeded over the time that it ran, and returns the total in
// each tenth of the time.
func (b *batcher) spread(amount func(place int) float64) (totals [batchCount]float64) {
	if b.step <= 0 {
		return totals
	}
	for place, failed := range b.failed {
		value := amount(place)
		if failed || math.IsNaN(value) {
			continue
		}
		start, end := b.start[place]-b.from, max(b.end[place], b.start[place]+1)-b.from
		for k := start / b.step; k < batchCount && k*b.step < end; k++ {
			totals[k] += float64(min(end, (k+1)*b.step)-max(start, k*b.step)) / float64(end-start) * value
		}
	}
	return totals
}

// sumWithout is missing if there is nothing at all, as when the records have no token counts.
func sumWithout(values [batchCount]float64, k int) fleet.Reading {
	if values == [batchCount]float64{} {
		return fleet.Reading{}
	}
	values[k] = 0
	return sum(values[:])
}

// Interval is a 95 % confidence interval.
type Interval struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

// Has reports whether v lies in the Interval.
func (i Interval) Has(v float64) bool { return i.Low <= v && v <= i.High }

// differenceInterval returns the Interval of other − base, which are a figure's values in two runs, or nil
// if the batches lack the figure.
//
// Each tenth is set against the same tenth of the other run, so that what both have, such as a ramp-up
// or the same prompts, is not taken for noise. Of two estimates of the variance the larger counts. The
// jackknife sees a percentile that rests on one burst, and the batches' own values are steadier where a
// percentile rests on few requests.
func differenceInterval(read func(Summary) fleet.Reading, base, other float64, a, b *batches) *Interval {
	if left, ok := paired(read, &a.without, &b.without, math.Log); ok && base > 0 && other > 0 {
		variance := (batchCount - 1) * meanSquare(left)
		if own, ok := paired(read, &a.only, &b.only, math.Log); ok {
			variance = max(variance, meanSquare(own)/(batchCount-1))
		}
		spread := math.Exp(studentT * math.Sqrt(variance*driftFactor(left)))
		if !math.IsInf(other*spread, 0) {
			return &Interval{other/spread - base, other*spread - base}
		}
	}
	// A figure that can be zero, such as the error rate, has no logarithm.
	left, ok := paired(read, &a.without, &b.without, func(v float64) float64 { return v })
	half := studentT * math.Sqrt((batchCount-1)*meanSquare(left)*driftFactor(left))
	if !ok || !fleet.Known(half).IsKnown() {
		return nil
	}
	return &Interval{max(other-half, 0) - base, other + half - base}
}

// paired returns each batch's difference between two runs on a scale, less the mean of those differences.
func paired(read func(Summary) fleet.Reading, a, b *[batchCount]Summary, scale func(float64) float64) (residuals [batchCount]float64, ok bool) {
	var mean float64
	for k := range residuals {
		base, baseKnown := read(a[k]).Get()
		other, otherKnown := read(b[k]).Get()
		if residuals[k] = scale(other) - scale(base); !baseKnown || !otherKnown || !fleet.Known(residuals[k]).IsKnown() {
			return residuals, false
		}
		mean += residuals[k] / batchCount
	}
	for k := range residuals {
		residuals[k] -= mean
	}
	return residuals, true
}

func meanSquare(residuals [batchCount]float64) (mean float64) {
	for _, r := range residuals {
		mean += r * r / batchCount
	}
	return mean
}

// driftFactor widens the variance if neighbouring batches are alike, which means that even a tenth of
// the run is too short to be independent of the next.
func driftFactor(residuals [batchCount]float64) float64 {
	var lagged float64
	for k := 1; k < batchCount; k++ {
		lagged += residuals[k-1] * residuals[k] / batchCount
	}
	if lagged <= 0 {
		return 1
	}
	correlation := lagged / meanSquare(residuals)
	return (1 + correlation) / (1 - correlation)
}
