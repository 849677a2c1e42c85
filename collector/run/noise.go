package run

import (
	"math"
	"slices"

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

// newBatches returns nil if there are too few requests.
func newBatches(rs Requests) *batches {
	var parts [batchCount]Requests
	succeeded := 0
	for k := range parts {
		parts[k] = rs[k*len(rs)/batchCount : (k+1)*len(rs)/batchCount].succeeded()
		succeeded += len(parts[k])
	}
	if succeeded < minBatched {
		return nil
	}
	b := &batches{}
	b.addStats(parts, TTFT, func(c *ClientSummary) *Stats { return &c.TTFT })
	b.addStats(parts, TPOT, func(c *ClientSummary) *Stats { return &c.TPOT })
	b.addStats(parts, E2E, func(c *ClientSummary) *Stats { return &c.E2E })

	done := b.addRates(rs)
	for k, part := range parts {
		// The share that failed goes by the order of requests, and the number that succeeded by time.
		kept := len(rs) - ((k+1)*len(rs)/batchCount - k*len(rs)/batchCount)
		good := fleet.Known(float64(succeeded - len(part)))
		c, served := &b.without[k].Client, done[k].Or(good)
		c.Errors = served.Times(float64(kept - succeeded + len(part))).Over(good)
		c.Requests = served.Plus(c.Errors)
	}
	return b
}

func (b *batches) addStats(parts [batchCount]Requests, m Measure, field func(*ClientSummary) *Stats) {
	var sorted [batchCount][]float64
	for k, part := range parts {
		sorted[k] = sortedValues(part, m)
	}
	all := slices.Concat(sorted[:]...)
	slices.Sort(all)
	rest := make([]float64, 0, len(all))
	for k, part := range sorted {
		*field(&b.only[k].Client) = statsOf(part)
		*field(&b.without[k].Client) = statsOf(appendDifference(rest, all, part))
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

// addRates spreads each request and its tokens over the time that it ran. It returns how many
// requests succeeded outside each tenth of the time, which is missing if the requests have no times.
func (b *batches) addRates(rs Requests) (served [batchCount]fleet.Reading) {
	from, to := rs.timeRange()
	step := to.Sub(from) / batchCount
	if step <= 0 {
		return served
	}
	var done, input, output [batchCount]float64
	for _, r := range rs {
		if r.Failure != nil {
			continue
		}
		isl, _ := r.ISL.Get()
		osl, _ := r.OSL.Get()
		start, end := r.Start.Sub(from), max(r.End.Sub(from), r.Start.Sub(from)+1)
		for k := start / step; k < batchCount && k*step < end; k++ {
			share := float64(min(end, (k+1)*step)-max(start, k*step)) / float64(end-start)
			done[k], input[k], output[k] = done[k]+share, input[k]+share*isl, output[k]+share*osl
		}
	}
	for k := range batchCount {
		c := &b.without[k].Client
		c.Seconds = fleet.Known(((batchCount - 1) * step).Seconds())
		c.InputTokens, c.OutputTokens = sumWithout(input, k), sumWithout(output, k)
		served[k] = sumWithout(done, k)
	}
	return served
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
