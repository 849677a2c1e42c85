package archive

import (
	"cmp"
	"context"
	"database/sql"
	"math/rand/v2"
	"slices"
	"time"

	"servescope/collector/trace"
)

const (
	// maxWeight is the most requests that one may stand for.
	maxWeight = 128
	// minGroups keeps the estimates close where few requests are sampled at a time.
	minGroups = 4
	// A request is slow if its duration or its TTFT is slowFactor times the median of those that came with
	// it, or among the highest one in slowestOneIn.
	slowFactor   = 3
	slowestOneIn = 500
	// unfinishedFor is how long a request that may get more spans is left out of the sampling.
	unfinishedFor = 10 * time.Minute
)

// candidate is a request that has not been sampled.
type candidate struct {
	id, keptMs  int64
	state       requestState
	own, ttftMs float64
}

// sample decides which requests to keep, and how many each stands for. Those that failed, are slow or are
// unfinished stand for themselves. The rest are sorted by duration and cut into groups of oneIn, of which a
// random member stands for all. So the weights add up to the number of requests, and any weighted sum is unbiased.
func sample(requests []candidate, oneIn int, now time.Time) (weights map[int64]int) {
	isLong := slowTest(requests, func(c candidate) float64 { return c.own })
	isLate := slowTest(requests, func(c candidate) float64 { return c.ttftMs })
	weights = map[int64]int{}
	var ordinary []candidate
	for _, c := range requests {
		if c.state == failed || c.state == unfinished && now.Sub(time.UnixMilli(c.keptMs)) < unfinishedFor || isLong(c) || isLate(c) {
			weights[c.id] = 1
		} else {
			ordinary = append(ordinary, c)
		}
	}
	slices.SortFunc(ordinary, func(a, b candidate) int { return cmp.Compare(a.own, b.own) })
	for group := range slices.Chunk(ordinary, min(oneIn, len(ordinary)/minGroups+1)) {
		weights[group[rand.IntN(len(group))].id] = len(group)
	}
	return weights
}

// slowTest returns a test for whether a request is slow by one measure, which is 0 where it is unknown.
func slowTest(requests []candidate, measure func(candidate) float64) func(candidate) bool {
	var values []float64
	for _, c := range requests {
		if c.state == ended && measure(c) > 0 {
			values = append(values, measure(c))
		}
	}
	if len(values) < 2 {
		return func(c candidate) bool { return measure(c) > 0 }
	}
	slices.Sort(values)
	limit := min(slowFactor*values[len(values)/2], values[len(values)-2-len(values)/slowestOneIn])
	return func(c candidate) bool { return measure(c) > limit }
}

// sampleOldest samples the oldest n requests that have not been, at a rate at which capacity requests would last
// for the retention.
func (w *liveWriter) sampleOldest(n, capacity int, retention time.Duration) {
	requests := query(w, func(rows *sql.Rows) (c candidate, err error) {
		err = rows.Scan(&c.id, &c.keptMs, &c.state, &c.own, &c.ttftMs)
		return c, err
	}, `SELECT id, kept_ms, state, own_ns, ttft_ms FROM requests WHERE weight IS NULL ORDER BY id LIMIT ?`, n)
	if len(requests) == 0 {
		return
	}
	byAge := func(a, b candidate) int { return cmp.Compare(a.keptMs, b.keptMs) }
	first, last := slices.MinFunc(requests, byAge).keptMs, slices.MaxFunc(requests, byAge).keptMs
	inRetention := float64(len(requests)) / float64(last-first+1) * float64(retention.Milliseconds())
	weights := sample(requests, int(max(2, min(maxWeight, 1+inRetention/float64(max(1, capacity))))), time.Now())

	var dropped []int64
	for _, c := range requests {
		weight, kept := weights[c.id]
		if !kept {
			dropped = append(dropped, c.id)
			continue
		}
		if w.exec(`UPDATE requests SET weight = ?, revision = revision + sign(revision) WHERE id = ?`, weight, c.id); weight > 1 {
			w.exec(`UPDATE visits SET weight = ? WHERE request = ?`, weight, c.id)
		}
	}
	if w.deleteRequests(dropped); len(dropped) > 0 {
		w.exec(`UPDATE sampling SET until_ms = max(until_ms, ?)`, last)
	}
}

// Kept says how far back the live requests reach.
func (t *Traces) Kept(ctx context.Context) (kept trace.Kept, err error) {
	var oldest sql.NullInt64
	var sampledUntil int64
	err = t.reader(ctx).QueryRowContext(ctx, `SELECT (SELECT min(kept_ms) FROM requests), until_ms FROM sampling`).Scan(&oldest, &sampledUntil)
	if oldest.Valid {
		kept.Since = time.UnixMilli(oldest.Int64)
	}
	if oldest.Valid && sampledUntil >= max(1, oldest.Int64) {
		kept.SampledUntil = time.UnixMilli(sampledUntil)
	}
	return kept, err
}
