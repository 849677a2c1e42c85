package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"github.com/prometheus/prometheus/util/compression"

	"servescope/collector/datadir"
	"servescope/collector/fleet"
	"servescope/collector/timeseries"
)

// Limits bound what is kept. When either is exceeded, the TSDB deletes whole blocks, oldest first. Bytes
// covers the WAL and the head's files too, and 0 is no limit.
type Limits struct {
	Retention time.Duration
	Bytes     int64
	// Sparse is for a store with few samples in each series. They all stay in memory.
	Sparse bool
}

const (
	// blockSpan is the time that a new block covers at most.
	blockSpan = 30 * time.Minute
	// flushEvery is how often the head's full chunks move from memory to disk.
	flushEvery = time.Minute
	// Nothing is written unless the disk has minFreeBytes free, plus freeBytesPerSeries for each series
	// in the head.
	minFreeBytes, freeBytesPerSeries = 16 << 20, 1 << 10
	// bytesPerSeries is what a series takes in the WAL and in the indexes of a few blocks, before any samples.
	bytesPerSeries = 512
	// totalsOnlyFor keeps the smaller polls of a fleet that does not fit from being recorded by themselves.
	totalsOnlyFor = 10 * time.Minute
)

// embedded is the TSDB in one folder.
type embedded struct {
	dir     string
	limits  Limits
	log     *slog.Logger
	tracker *statusTracker
	promql  *promql.Engine
	// rolledUpTo is the end of the last rolled-up window, in Unix milliseconds.
	rolledUpTo atomic.Int64
	flushedAt  time.Time
	// totalsOnlyUntil is when the series of Instances are recorded again, if they fit by then.
	totalsOnlyUntil time.Time
	compaction      compaction

	// mutex blocks reads while db is being replaced. openErr is set while db cannot be opened.
	mutex   sync.RWMutex
	db      *tsdb.DB
	openErr error
}

// Open opens or creates the store in dir, which no other process may use. If the folder cannot be
// written, Open still succeeds: each Append then reports that, and tries to open it again.
func Open(dir string, limits Limits, log *slog.Logger) (*Store, error) {
	e := &embedded{dir: dir, limits: limits, log: log, tracker: &statusTracker{}}
	e.compaction.ctx, e.compaction.cancel = context.WithCancel(context.Background())
	if e.openErr = e.open(); e.openErr != nil && !datadir.IsUnwritable(e.openErr) {
		e.compaction.cancel()
		return nil, fmt.Errorf("open the history in %s: %w", dir, e.openErr)
	}
	e.promql = promql.NewEngine(promql.EngineOpts{Logger: log, MaxSamples: 5_000_000, Timeout: 20 * time.Second, EnableNegativeOffset: true})
	store := &Store{backend: e, retention: limits.Retention, tracker: e.tracker}
	if e.openErr == nil {
		store.newest = time.UnixMilli(e.newest())
	}
	return store, nil
}

func (e *embedded) open() (err error) {
	options := tsdb.DefaultOptions()
	options.RetentionDuration = e.limits.Retention.Milliseconds()
	options.MaxBytes = e.limits.Bytes
	options.MinBlockDuration = blockSpan.Milliseconds()
	if e.limits.Sparse {
		options.MinBlockDuration = options.RetentionDuration
	} else {
		options.NewCompactorFunc = e.newCompactor
	}
	options.MaxBlockDuration = max(options.MinBlockDuration, options.RetentionDuration/10)
	options.WALCompression = compression.Snappy
	// The defaults suit millions of series, and cost tens of megabytes before the first sample.
	options.WALSegmentSize = int(e.segmentBytes(headDivisor * 16))
	options.MaxBlockChunkSegmentSize = e.segmentBytes(32) // allocated in full while it is written
	options.StripeSize = 1 << 10
	options.HeadChunksWriteBufferSize = 256 << 10
	// A periodic reload flushes the head, and panics if the disk is full. So reloads are off, and
	// prepareWrite flushes after checking for space.
	options.BlockReloadInterval = math.MaxInt64
	options.NoLockfile = true

	if err := os.MkdirAll(e.dir, 0o750); err != nil {
		return err
	}
	if err := datadir.CheckRoom(e.dir, minFreeBytes); err != nil {
		return err
	}
	if e.db, err = e.openWithoutDamage(options); err != nil {
		return err
	}
	if !e.limits.Sparse {
		e.db.DisableCompactions() // compactIfDue starts them
	}
	// The window in which the last run stopped has not been rolled up yet.
	e.rolledUpTo.Store(windowStart(e.newest()))
	return nil
}

// segmentBytes returns a size for files that is a small share of Limits.Bytes, in whole pages of the WAL.
func (e *embedded) segmentBytes(divisor int64) int64 {
	const page, largest = 32 << 10, 16 << 20
	return max(page, min(cmp.Or(e.limits.Bytes, math.MaxInt64)/divisor, largest)/page*page)
}

// checkFreeSpace must be called before anything that may flush the head.
func (e *embedded) checkFreeSpace() error {
	return datadir.CheckRoom(e.dir, minFreeBytes+freeBytesPerSeries*e.db.Head().NumSeries())
}

// newest returns the earliest time that a new sample may have, in Unix milliseconds.
func (e *embedded) newest() int64 {
	newest := max(0, e.db.Head().MaxTime())
	for _, block := range e.db.Blocks() {
		newest = max(newest, block.MaxTime())
	}
	return newest
}

func (e *embedded) close() error {
	e.compaction.cancel()
	e.compaction.wait()
	// Closing flushes the head, so on a full disk the TSDB is left as after a kill. That loses nothing.
	if e.openErr != nil || e.checkFreeSpace() != nil {
		return e.promql.Close()
	}
	return errors.Join(e.promql.Close(), e.db.Close())
}

func (e *embedded) oldest() (time.Time, bool) {
	e.mutex.RLock()
	defer e.mutex.RUnlock()
	if e.openErr != nil {
		return time.Time{}, false
	}
	oldest := e.db.Head().MinTime()
	if blocks := e.db.Blocks(); len(blocks) > 0 {
		oldest = blocks[0].MinTime()
	}
	return time.UnixMilli(oldest), oldest != math.MaxInt64
}

func (e *embedded) completeUntil(to time.Time) (samples, rollups time.Time) {
	return to, time.UnixMilli(e.rolledUpTo.Load())
}

// write counts the samples that it cannot store as refused.
func (e *embedded) write(ctx context.Context, at time.Time, samples []fleet.Sample) error {
	var rollupErr error
	err := e.prepareWrite(at)
	if err == nil {
		rollupErr = e.rollUp(ctx, at.UnixMilli())
		samples = e.thatFit(at, samples)
		err = e.commit(ctx, at.UnixMilli(), samples)
		e.compactIfDue()
	}
	if err != nil {
		e.tracker.countLost(timeseries.Refused, len(samples))
	}
	return errors.Join(rollupErr, err)
}

// thatFit leaves out the samples of Instances while their series alone would fill Limits.Bytes.
func (e *embedded) thatFit(at time.Time, samples []fleet.Sample) []fleet.Sample {
	if e.limits.Bytes > 0 && int64(len(samples)) > e.limits.Bytes/bytesPerSeries {
		e.totalsOnlyUntil = at.Add(totalsOnlyFor)
		e.tracker.warn(totalsOnlyWarning, "--retention-size is too small for this fleet, so only its totals are being recorded.")
	}
	if !at.Before(e.totalsOnlyUntil) {
		return samples
	}
	totals := slices.DeleteFunc(slices.Clone(samples), func(s fleet.Sample) bool { return s.Scope.Kind == fleet.InstanceScope })
	e.tracker.countLost(timeseries.Refused, len(samples)-len(totals))
	return totals
}

// prepareWrite opens the TSDB if that has failed so far, checks for disk space, and flushes the
// head if that is due.
func (e *embedded) prepareWrite(at time.Time) error {
	if e.openErr != nil {
		e.mutex.Lock()
		e.openErr = e.open()
		e.mutex.Unlock()
	}
	if e.openErr != nil {
		return e.openErr
	}
	if err := e.checkFreeSpace(); err != nil {
		return err
	}
	if at.Sub(e.flushedAt).Abs() >= flushEvery {
		e.flushedAt = at
		e.db.ForceHeadMMap()
	}
	return nil
}

func (e *embedded) commit(ctx context.Context, ms int64, samples []fleet.Sample) error {
	appender := e.db.Appender(ctx)
	var builder labels.ScratchBuilder
	var series []labels.Label
	var scratch labels.Labels
	for _, sample := range samples {
		builder.Reset()
		series = Console{}.appendLabels(series[:0], sample)
		for _, label := range series {
			builder.Add(label.Name, label.Value)
		}
		// Labels are allocated only for a new series.
		builder.Overwrite(&scratch)
		ref, kept := appender.(storage.GetRef).GetRef(scratch, scratch.Hash())
		if ref == 0 {
			kept = builder.Labels()
		}
		if _, err := appender.Append(ref, kept, ms, sample.Value); err != nil {
			return errors.Join(fmt.Errorf("append %s: %w", sample.Metric, err), appender.Rollback())
		}
	}
	return appender.Commit()
}

// rollUp writes the rollups of the oldest window that has none, once that window has ended. It
// reads the samples back instead of keeping running totals, so a kill loses no part of a window.
// After a failure the next write tries again, until the following window has ended too.
func (e *embedded) rollUp(ctx context.Context, nowMs int64) error {
	length := rollupWindow.Milliseconds()
	start := e.rolledUpTo.Load()
	end := start + length
	if nowMs <= end {
		return nil
	}
	window, err := e.readWindow(ctx, start, end)
	if err == nil {
		err = e.commit(ctx, end, window.rollups())
	}
	switch newest := e.newest(); {
	case err == nil && newest <= end: // any windows since then are empty
		e.rolledUpTo.Store(windowStart(nowMs))
	case err == nil || newest > end+length:
		e.rolledUpTo.Store(max(end, windowStart(newest)-length))
	}
	if err != nil {
		return fmt.Errorf("roll up: %w", err)
	}
	return nil
}

func (e *embedded) readWindow(ctx context.Context, start, end int64) (rollupTallies, error) {
	querier, err := e.db.Querier(start+1, end)
	if err != nil {
		return nil, err
	}
	defer querier.Close()
	set := querier.Select(ctx, false, nil,
		labels.MustNewMatcher(labels.MatchRegexp, scopeLabel, string(fleet.FleetScope+"|"+fleet.ModelScope+"|"+fleet.RoleScope+"|"+fleet.LabelScope)),
		labels.MustNewMatcher(labels.MatchNotRegexp, metricLabel, ".*:.*"))
	window := rollupTallies{}
	for set.Next() {
		if err := addToTallies(window, set.At()); err != nil {
			return nil, err
		}
	}
	return window, set.Err()
}

func addToTallies(window rollupTallies, series storage.Series) error {
	label := series.Labels().Get
	sample := fleet.Sample{
		Metric: fleet.Metric(label(metricLabel)[len(seriesName("")):]),
		Scope:  fleet.Scope{Kind: fleet.ScopeKind(label(scopeLabel)), Name: label(nameLabel)},
		Part:   label(partLabel),
	}
	values := series.Iterator(nil)
	for values.Next() == chunkenc.ValFloat {
		_, sample.Value = values.At()
		window.add(sample)
	}
	return values.Err()
}

func (e *embedded) evaluate(ctx context.Context, expression string, first, last time.Time, step time.Duration) ([]consoleSeries, error) {
	e.mutex.RLock()
	defer e.mutex.RUnlock()
	if e.openErr != nil {
		return nil, unavailable(e.openErr)
	}
	query, err := e.promql.NewRangeQuery(ctx, e.db, nil, expression, first, last, step)
	if err != nil {
		return nil, fmt.Errorf("read history: %w", err)
	}
	defer query.Close()
	matrix, err := query.Exec(ctx).Matrix()
	if err != nil {
		return nil, fmt.Errorf("read history: %w", err)
	}
	all := make([]consoleSeries, len(matrix))
	for i, series := range matrix {
		all[i] = consoleSeries{seriesKey: seriesKey{part: series.Metric.Get(partLabel)}, points: make([]fleet.Point, len(series.Floats))}
		for j, point := range series.Floats {
			all[i].points[j] = fleet.Point{At: time.UnixMilli(point.T), Value: fleet.Known(point.F)}
		}
	}
	return all, nil
}
