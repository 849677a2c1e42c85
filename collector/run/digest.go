package run

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// storedQuantiles are those that a page offers. Of a phase of up to maxUnstoredTails requests none is stored,
// since it takes milliseconds to compute one, and all would take more space than the requests.
var storedQuantiles = []float64{0.5, 0.75, 0.9, 0.99}

const maxUnstoredTails = 10_000

// derive fills in the figures and the charts, and the rest of the table.
func (d *digest) derive(ctx context.Context, all *spooled, t *table) error {
	if err := d.countRequests(ctx, all, t); err != nil {
		return err
	}
	noise, values := newBatcher(t), make(Column, d.Count)
	for f := range fieldCount {
		err := all.scan(ctx, func(place int, r record) { values[place] = r.measured(f) })
		if err != nil {
			return err
		}
		sorted := values.sorted()
		*d.Summary.stats(f) = statsOf(sorted)
		if f == ISLField || f == OSLField {
			*d.Summary.tokens(f), d.Lengths[f].Bins = sum(sorted), evenBins(sorted)
			d.Lengths[f].InFlight = t.meanInFlight(values)
			noise.addTokens(f, values)
		} else {
			noise.addLatency(f, values, sorted)
			if d.Count > maxUnstoredTails {
				d.Tails = append(d.Tails, t.tails(f, values, sorted, storedQuantiles...)...)
			}
		}
		if f == ISLField {
			d.UniqueRecent, d.UniqueRunning = t.uniqueInFlight(values)
		}
	}
	if d.Succeeded >= minBatched {
		d.OnlyBatch, d.WithoutBatch = noise.only[:], noise.without[:]
	}
	return nil
}

func (d *digest) countRequests(ctx context.Context, all *spooled, t *table) error {
	d.Count = len(t.start)
	t.end, t.failed = make([]int64, d.Count), make([]bool, d.Count)
	var failures []failureKey
	var subAgents int
	err := all.scan(ctx, func(place int, r record) {
		if t.end[place], t.failed[place] = r.end(), r.has(failedFlag); t.failed[place] {
			failures = append(failures, failureKey{maphash.Comparable(hashSeed, *r.request().Failure), int32(place), 1})
		}
		if r.has(subAgentFlag) {
			subAgents++
		}
	})
	if err != nil {
		return err
	}
	t.byEnd, d.Succeeded = sortedIndexes(t.end), d.Count-len(failures)
	count := func(n int) fleet.Reading { return fleet.Known(float64(n)) }
	from, to := t.timeRange(nil)
	d.Summary = ClientSummary{
		Requests: count(d.Count), Errors: count(len(failures)), Seconds: fleet.Known(time.Duration(to - from).Seconds()),
		Conversations: count(t.conversations.len()), SubAgentRequests: count(subAgents),
	}
	d.Summary.Failures, err = commonestFailures(ctx, all, failures)
	d.Summary.PeakInFlight = t.peakInFlight()
	return err
}

// failureKey stands for count equal Failures, the first of which is that of the request at place.
type failureKey struct {
	hash         uint64
	place, count int32
}

// commonestFailures is Commonest without holding every Failure, all of which may differ.
func commonestFailures(ctx context.Context, all *spooled, keys []failureKey) (commonest []FailureCount, _ error) {
	slices.SortFunc(keys, func(a, b failureKey) int { return cmp.Or(cmp.Compare(a.hash, b.hash), int(a.place-b.place)) })
	distinct := keys[:0]
	for _, key := range keys {
		if last := len(distinct) - 1; last >= 0 && distinct[last].hash == key.hash {
			distinct[last].count++
		} else {
			distinct = append(distinct, key)
		}
	}
	slices.SortFunc(distinct, func(a, b failureKey) int { return int(cmp.Or(b.count-a.count, a.place-b.place)) })
	var places []int32
	for _, key := range distinct[:min(len(distinct), maxFailures)] {
		places = append(places, key.place)
	}
	err := all.visitInOrder(ctx, places, func(_ int, r record) error {
		commonest = append(commonest, FailureCount{*r.request().Failure, int(distinct[len(commonest)].count)})
		return nil
	})
	return commonest, err
}

func (c *ClientSummary) stats(f Field) *Stats {
	return [fieldCount]*Stats{&c.ISL, &c.OSL, &c.TTFT, &c.TPOT, &c.E2E}[f]
}

// tokens returns the total of ISLField or OSLField.
func (c *ClientSummary) tokens(f Field) *fleet.Reading {
	return [...]*fleet.Reading{ISLField: &c.InputTokens, OSLField: &c.OutputTokens}[f]
}
