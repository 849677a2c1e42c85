package archive

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	// maxPendingAge is how long spans may stay in the inbox if nobody reads them.
	maxPendingAge = 30 * time.Second
	// A step of pruning takes a sixteenth of the requests, within these bounds.
	minPruneStep, maxPruneStep = 16, 2048
)

// budget divides the size that traces.db may have, with its write-ahead log.
type budget struct {
	bytes     int64
	retention time.Duration
}

// batchBytes bounds what is pending, and so what one transaction writes.
func (b budget) batchBytes() int { return int(max(4<<10, min(b.bytes/16, 2<<20))) }

// carriedBytes bounds the requests that a flush leaves in the inbox.
func (b budget) carriedBytes() int { return b.batchBytes() }

// stepBytes bounds the requests of one step of sampling, which may write them all again.
func (b budget) stepBytes() int64 { return b.bytes / 8 }

func (b budget) requestBytes() int { return int(max(16<<10, min(b.bytes/16, 32<<20))) }

func (b budget) logBytes() int64 { return min(b.bytes/10, 16<<20) }

// dataBytes leaves room for the log, and for one more batch.
func (b budget) dataBytes() int64 { return b.bytes - b.logBytes() - int64(b.batchBytes()) }

// Prune deletes the live requests that came before a time, makes the rest fit into maxBytes, and gives free
// space back to the file system. Later writes keep to maxBytes too. It works in short steps, so that it does not
// block exports. It deletes no import.
//
// To fit, it samples the older requests: see sample. It deletes the oldest once only a quarter are not sampled.
func (t *Traces) Prune(ctx context.Context, before time.Time, maxBytes int64) error {
	l := t.writer
	for _, step := range []func(context.Context) (bool, error){
		func(ctx context.Context) (bool, error) { return false, l.setBudget(ctx, before, maxBytes) },
		func(ctx context.Context) (bool, error) { return l.expire(ctx, before) },
		l.freeSome,
		l.shrink,
	} {
		for more := true; more; {
			var err error
			if more, err = l.locked(ctx, step); err != nil {
				return err
			}
		}
	}
	return t.removeUnlisted(ctx)
}

// locked runs a step to its end, unless ctx has ended before.
func (l *liveStore) locked(ctx context.Context, step func(context.Context) (more bool, err error)) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return false, err
	}
	return step(context.WithoutCancel(ctx))
}

func (l *liveStore) setBudget(ctx context.Context, before time.Time, maxBytes int64) error {
	changed := l.budget.bytes != maxBytes
	l.budget = budget{maxBytes, time.Since(before)}
	if changed || l.failing.Load() || time.Since(l.flushedAt) > min(maxPendingAge, l.budget.retention) {
		return l.flush(ctx, 0)
	}
	return nil
}

func (l *liveStore) expire(ctx context.Context, before time.Time) (more bool, err error) {
	const smallestRequest = 512
	step := max(minPruneStep, min(maxPruneStep, l.budget.batchBytes()/smallestRequest))
	deleted, err := l.deleteOldest(ctx, before.UnixMilli(), step)
	return deleted == step, err
}

// deleteOldest deletes up to n of the requests that came before a time.
func (l *liveStore) deleteOldest(ctx context.Context, beforeMs int64, n int) (deleted int, err error) {
	ids, err := collect(ctx, l.main.db, scanValue[int64], `SELECT id FROM requests WHERE kept_ms < ? ORDER BY kept_ms LIMIT ?`, beforeMs, n)
	if err != nil || len(ids) == 0 {
		return 0, err
	}
	if err := l.commit(ctx, func(w *liveWriter) { w.deleteRequests(ids) }); err != nil {
		return 0, err
	}
	l.lastDeleted = max(l.lastDeleted, slices.Max(ids))
	l.stopWaiting(ids)
	return len(ids), nil
}

// makeRoom returns once the requests are within the budget.
func (l *liveStore) makeRoom(ctx context.Context) error {
	for l.grown {
		more, err := l.freeSome(ctx)
		if err != nil {
			return err
		}
		l.grown = more
	}
	return nil
}

// roomPlan is how room is made for the next few steps, since to count the requests takes too long to do at each.
type roomPlan struct {
	sample bool
	// requests is how many there were, and left how many are still to be handled this way.
	requests, left int
}

// freeSome samples or deletes some requests if they are over the budget, and reports whether it did.
func (l *liveStore) freeSome(ctx context.Context) (bool, error) {
	usage, err := l.main.usage(ctx)
	if err != nil || usage.used <= l.budget.dataBytes() {
		return false, err
	}
	if l.pendingBytes > 0 { // the file may not say yet that a request has failed
		return true, l.flush(ctx, l.budget.carriedBytes())
	}
	plan := &l.room
	if plan.left <= 0 {
		var whole int
		if err := l.main.db.QueryRowContext(ctx, `SELECT (SELECT count(*) FROM requests), (SELECT count(*) FROM requests WHERE weight IS NULL)`).
			Scan(&plan.requests, &whole); err != nil || plan.requests == 0 {
			return false, err
		}
		plan.sample, plan.left = whole > plan.requests/4, plan.requests/32
	}
	step := max(minPruneStep, min(maxPruneStep, plan.requests/16))
	plan.left -= step
	switch {
	case len(l.waiting) > plan.requests/2:
		err = l.sampleWaiting(ctx, step)
	case plan.sample:
		err = l.sampleOldest(ctx, step)
	default:
		_, err = l.deleteOldest(ctx, math.MaxInt64, step/4) // each may stand for many, so fewer go at a time
	}
	return true, err
}

// shrink gives some free pages back, and reports whether there may be more. It leaves those that the next
// writes will use.
func (l *liveStore) shrink(ctx context.Context) (more bool, err error) {
	usage, err := l.main.usage(ctx)
	if err != nil {
		return false, err
	}
	if !usage.canShrink {
		return false, l.allowShrinking(ctx, usage)
	}
	batch := int64(l.budget.batchBytes())
	if usage.free == 0 || usage.free <= usage.used/8+batch && usage.used+usage.free <= l.budget.bytes {
		return false, nil
	}
	pages := min(usage.free, batch) / usage.page
	if err := l.commit(ctx, func(w *liveWriter) { w.exec(fmt.Sprintf(`PRAGMA incremental_vacuum(%d)`, max(1, pages))) }); err != nil {
		return false, err
	}
	l.main.emptyLog(ctx) // the file is cut only then
	return true, nil
}

// allowShrinking leaves a large file of version 1 as it is while it fits the budget, since the rewrite takes long.
func (l *liveStore) allowShrinking(ctx context.Context, usage fileUsage) error {
	if fits := usage.used+usage.free-l.budget.bytes <= l.budget.bytes/10; fits && usage.used > smallFileBytes {
		return nil
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.main.allowShrinking(ctx)
}
