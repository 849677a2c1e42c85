package history

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/prometheus/prometheus/tsdb"
)

const (
	// The head, with its WAL, may take 1/headDivisor of Limits.Bytes.
	headDivisor = 8
	// The series of vanished Instances leave memory early once those are a quarter of the fleet, and leastVanished.
	leastVanished        = 25
	retryCompactionAfter = time.Minute
)

// compaction moves samples from the head into blocks, and merges those, in the background. The TSDB's own
// schedule goes by time alone, which bounds neither the WAL nor the series of Instances that have gone.
type compaction struct {
	// ctx ends when the store is closed.
	ctx    context.Context
	cancel context.CancelFunc
	// done is closed when the latest run has ended. Only the writer uses it.
	done chan struct{}
	// vanished counts the Instances that have gone since the last block, and listed those that are left.
	vanished, listed atomic.Int64
	// pauseUntil is the time of the sample at which to try again after a failure.
	pauseUntil atomic.Int64
}

func (c *compaction) isRunning() bool {
	select {
	case <-c.done:
		return false
	default:
		return c.done != nil
	}
}

func (c *compaction) wait() {
	if c.done != nil {
		<-c.done
	}
}

func (e *embedded) noteFleet(listed, vanished int) {
	e.compaction.listed.Store(int64(listed))
	e.compaction.vanished.Add(int64(vanished))
}

// compactIfDue starts a run. It waits for the previous one only while the head is too large.
func (e *embedded) compactIfDue() {
	c := &e.compaction
	if e.limits.Sparse || c.isRunning() && !e.headIsTooLarge() {
		return
	}
	c.wait()
	if _, due := e.nextBlockEnd(); !due {
		return
	}
	done := make(chan struct{})
	c.done = done
	go func() {
		defer close(done)
		if err := e.compact(); err != nil && c.ctx.Err() == nil {
			e.log.Error("history could not be compacted", "error", err)
			e.tracker.warn(compactionWarning, "History could not be compacted, so it may outgrow --retention-size. The log says why.")
			c.pauseUntil.Store(e.db.Head().MaxTime() + retryCompactionAfter.Milliseconds())
		}
	}()
}

// compact returns once no block is due and none can be merged.
func (e *embedded) compact() (err error) {
	for merged := false; err == nil; {
		switch end, due := e.nextBlockEnd(); {
		case due:
			e.compaction.vanished.Store(0)
			merged, err = false, e.db.CompactHead(tsdb.NewRangeHead(e.db.Head(), e.db.Head().MinTime(), end-1))
		case merged:
			return nil
		default:
			merged, err = true, e.db.Compact(e.compaction.ctx)
		}
	}
	return err
}

// nextBlockEnd returns the time before which the head's samples should now become a block.
func (e *embedded) nextBlockEnd() (ms int64, due bool) {
	first, last, rolledUpTo := e.db.Head().MinTime(), e.db.Head().MaxTime(), e.rolledUpTo.Load()
	if first == math.MaxInt64 || last < e.compaction.pauseUntil.Load() {
		return 0, false
	}
	// Nothing can be written before a block's end, and the next rollup is dated at the end of its window.
	latest := min(last, rolledUpTo+rollupWindow.Milliseconds())
	if end := alignedEnd(first, blockSpan.Milliseconds()); end <= latest {
		return end, true
	}
	if e.headIsTooLarge() {
		return latest, latest > first
	}
	hasChurned := e.compaction.vanished.Load() >= max(leastVanished, e.compaction.listed.Load()/4)
	return rolledUpTo, hasChurned && first < rolledUpTo && rolledUpTo <= latest
}

func (e *embedded) headIsTooLarge() bool {
	return e.limits.Bytes > 0 && e.db.Head().Size() > e.limits.Bytes/headDivisor
}

// alignedEnd returns the first multiple of span after ms.
func alignedEnd(ms, span int64) int64 { return ms - ms%span + span }
