package archive

import (
	"cmp"
	"context"
	"database/sql"
	"maps"
	"math"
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
	// unfinishedFor is the age up to which the sampling passes over a request that may get more spans.
	unfinishedFor = 10 * time.Minute
)

// measures say how slow a request is. They are 0 where they are unknown.
type measures struct{ own, ttftMs float64 }

func measure(row *trace.Row) measures {
	m := measures{own: float64(row.Own)}
	for _, v := range row.Visits {
		ttft, _ := v.TTFTms.Get()
		m.ttftMs = max(m.ttftMs, ttft)
	}
	return m
}

func (limits measures) exceededBy(m measures) bool {
	return m.own > limits.own || m.ttftMs > limits.ttftMs
}

// candidate is a request that has not been sampled.
type candidate struct {
	id, keptMs, bytes int64
	state             requestState
	measures
}

// sample decides which requests to keep, and how many each stands for. Those that are slow stand for themselves.
// The rest are sorted by duration and cut into groups of oneIn, of which a random member stands for all. So the
// weights add up to the number of requests, and any weighted sum is unbiased. slow is slowFactor times the medians.
func sample(requests []candidate, oneIn int) (weights map[int64]int, slow measures) {
	var limits measures
	slow.own, limits.own = slowLimits(requests, func(c candidate) float64 { return c.own })
	slow.ttftMs, limits.ttftMs = slowLimits(requests, func(c candidate) float64 { return c.ttftMs })
	weights = map[int64]int{}
	var ordinary []candidate
	for _, c := range requests {
		if limits.exceededBy(c.measures) {
			weights[c.id] = 1
		} else {
			ordinary = append(ordinary, c)
		}
	}
	slices.SortFunc(ordinary, func(a, b candidate) int { return cmp.Compare(a.own, b.own) })
	for group := range slices.Chunk(ordinary, min(oneIn, len(ordinary)/minGroups+1)) {
		weights[group[rand.IntN(len(group))].id] = len(group)
	}
	return weights, slow
}

// slowLimits returns the value of one measure above which a request is slow by the median, and by either rule.
func slowLimits(requests []candidate, measure func(candidate) float64) (byMedian, byEither float64) {
	var values []float64
	for _, c := range requests {
		if measure(c) > 0 {
			values = append(values, measure(c))
		}
	}
	if len(values) < 2 {
		return 0, 0
	}
	slices.Sort(values)
	byMedian = slowFactor * values[len(values)/2]
	return byMedian, min(byMedian, values[len(values)-2-len(values)/slowestOneIn])
}

// sampleOldest samples the oldest n requests that have not been.
func (l *liveStore) sampleOldest(ctx context.Context, n int) error {
	requests, err := l.candidates(ctx, `weight IS NULL ORDER BY id LIMIT ?`, n)
	if err != nil {
		return err
	}
	return l.sampleAll(ctx, requests, time.Now().Add(-unfinishedFor).UnixMilli())
}

// sampleWaiting gives up on the oldest n requests that wait for spans, which may never come.
func (l *liveStore) sampleWaiting(ctx context.Context, n int) error {
	ids := slices.Sorted(maps.Keys(l.waiting))
	ids = ids[:min(n, len(ids))]
	list, err := encode(ids)
	if err != nil {
		return err
	}
	requests, err := l.candidates(ctx, `id IN (SELECT value FROM json_each(?)) ORDER BY id`, list)
	if err != nil {
		return err
	}
	if len(requests) > 0 {
		ids = ids[:slices.Index(ids, requests[len(requests)-1].id)+1]
	}
	l.stopWaiting(ids)
	return l.sampleAll(ctx, requests, math.MaxInt64)
}

func (l *liveStore) stopWaiting(ids []int64) {
	for _, id := range ids {
		delete(l.waiting, id)
	}
}

// candidates returns as many of the requests that pass a condition as one step may take.
func (l *liveStore) candidates(ctx context.Context, condition string, arg any) ([]candidate, error) {
	requests, err := collect(ctx, l.main.db, func(rows *sql.Rows) (c candidate, err error) {
		err = rows.Scan(&c.id, &c.keptMs, &c.bytes, &c.state, &c.own, &c.ttftMs)
		return c, err
	}, `SELECT id, kept_ms, coalesce(length(spans), octet_length(record)), state, own_ns, ttft_ms FROM requests WHERE `+condition, arg)
	var bytes int64
	for i, c := range requests {
		if bytes += c.bytes; i > 0 && bytes > l.budget.stepBytes() {
			return requests[:i], err
		}
	}
	return requests, err
}

// sampleAll samples requests at a rate at which the space would last for the retention. It keeps those that have
// failed, and those that came after waitAfterMs and may get more spans.
func (l *liveStore) sampleAll(ctx context.Context, requests []candidate, waitAfterMs int64) error {
	if len(requests) == 0 {
		return nil
	}
	byAge := func(a, b candidate) int { return cmp.Compare(a.keptMs, b.keptMs) }
	first, last := slices.MinFunc(requests, byAge).keptMs, slices.MaxFunc(requests, byAge).keptMs
	inRetention := float64(len(requests)) / float64(last-first+1) * float64(l.budget.retention.Milliseconds())
	oneIn := int(max(2, min(maxWeight, 1+inRetention/float64(max(1, l.room.requests*3/4)))))

	var whole, partial []candidate // a part of a request is shorter, so each kind has its own median
	weights, waiting := map[int64]int{}, map[int64]bool{}
	for _, c := range requests {
		switch {
		case c.state == ended:
			whole = append(whole, c)
		case c.state == failed:
			weights[c.id] = 1
		case c.keptMs > waitAfterMs:
			weights[c.id], waiting[c.id] = 1, true
		default:
			partial = append(partial, c)
		}
	}
	ofWhole, slow := sample(whole, oneIn)
	ofPartial, _ := sample(partial, oneIn)
	maps.Copy(weights, ofWhole)
	maps.Copy(weights, ofPartial)
	if err := l.commit(ctx, func(w *liveWriter) { w.setWeights(requests, weights, last) }); err != nil {
		return err
	}
	maps.Copy(l.waiting, waiting)
	l.slow = cmp.Or(slow, l.slow)
	return nil
}

// setWeights deletes the requests that have none.
func (w *liveWriter) setWeights(requests []candidate, weights map[int64]int, untilMs int64) {
	var dropped []int64
	for _, c := range requests {
		switch weight := weights[c.id]; weight {
		case 0:
			dropped = append(dropped, c.id)
		case 1:
			w.exec(`UPDATE requests SET weight = 1 WHERE id = ?`, c.id)
		default:
			w.exec(`UPDATE requests SET weight = ?, revision = revision + sign(revision) WHERE id = ?`, weight, c.id)
			w.exec(`UPDATE visits SET weight = ? WHERE request = ?`, weight, c.id)
		}
	}
	if w.deleteRequests(dropped); len(dropped) > 0 {
		w.exec(`UPDATE sampling SET until_ms = max(until_ms, ?)`, untilMs)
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
