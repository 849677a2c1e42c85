// Package history keeps time series in an embedded Prometheus TSDB.
//
// A series is named servescope_<metric> and labelled scope, name, proxy and part. Series that are
// about more than one Instance also get rollups, named servescope_<metric>:<fold>5m.
package history

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/tsdb"
	"github.com/prometheus/prometheus/util/compression"

	"servescope/collector/fleet"
)

// Limits bound what is kept. The TSDB drops whole blocks, oldest first, when either is passed.
type Limits struct {
	Retention time.Duration
	Bytes     int64
}

// Store is the history in one folder. Append is for one goroutine; reads are for any.
type Store struct {
	db     *tsdb.DB
	promql *promql.Engine
	limits Limits
	// rolledUpTo is the end of the last rolled-up window, in Unix milliseconds.
	rolledUpTo atomic.Int64
	// absent is why there is no history at all, or nil.
	absent error
}

var (
	// ErrInUse is the failure of Open that says nothing against the stored data.
	ErrInUse = errors.New("in use by another servescope")
	// ErrUnavailable marks a failed read whose message is fit for a page.
	ErrUnavailable = errors.New("history is unavailable")
)

// Unavailable returns a Store that keeps nothing. Append reports cause, and so do reads, as ErrUnavailable.
func Unavailable(cause error) *Store { return &Store{absent: cause} }

// Open opens or creates the store in dir, and locks it.
func Open(dir string, limits Limits, log *slog.Logger) (*Store, error) {
	options := tsdb.DefaultOptions()
	options.RetentionDuration = limits.Retention.Milliseconds()
	options.MaxBytes = limits.Bytes
	options.MaxBlockDuration = max(options.MinBlockDuration, options.RetentionDuration/10)
	options.WALCompression = compression.Snappy
	// The defaults suit millions of series, and cost tens of megabytes before the first sample.
	options.WALSegmentSize = 16 << 20
	options.StripeSize = 1 << 10
	options.HeadChunksWriteBufferSize = 256 << 10

	db, err := tsdb.Open(dir, log, nil, options, nil)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("the history in %s is %w: stop it, or choose another data folder", dir, ErrInUse)
	}
	if err != nil {
		return nil, fmt.Errorf("open the history in %s: %w", dir, err)
	}
	s := &Store{
		db:     db,
		limits: limits,
		promql: promql.NewEngine(promql.EngineOpts{Logger: log, MaxSamples: 5_000_000, Timeout: 20 * time.Second}),
	}
	// The window that the last run was in when it stopped is still to be rolled up.
	s.rolledUpTo.Store(windowStart(max(0, db.Head().MaxTime())))
	return s, nil
}

// Close flushes and unlocks the store.
func (s *Store) Close() error {
	if s.absent != nil {
		return nil
	}
	return errors.Join(s.promql.Close(), s.db.Close())
}

// Oldest returns the time of the first sample still on offer at now, or now if there is none.
func (s *Store) Oldest(now time.Time) time.Time {
	if s.absent != nil {
		return now
	}
	oldest := s.db.Head().MinTime()
	if blocks := s.db.Blocks(); len(blocks) > 0 {
		oldest = blocks[0].MinTime()
	}
	if oldest == math.MaxInt64 {
		return now
	}
	return time.UnixMilli(max(oldest, now.Add(-s.limits.Retention).UnixMilli()))
}

// Append writes samples taken at one instant. Once it returns they survive a kill of the process.
func (s *Store) Append(ctx context.Context, at time.Time, samples []fleet.Sample) error {
	if s.absent != nil {
		return s.absent
	}
	rollupErr := s.rollUp(ctx, at.UnixMilli())

	appender := s.db.Appender(ctx)
	var builder labels.ScratchBuilder
	for _, sample := range samples {
		builder.Reset()
		for _, label := range selector(seriesName(sample.Metric), sample.Scope) {
			if label.Value != "" {
				builder.Add(label.Name, label.Value)
			}
		}
		if sample.Part != "" {
			builder.Add(partLabel, sample.Part)
		}
		builder.Sort()
		if _, err := appender.Append(0, builder.Labels(), at.UnixMilli(), sample.Value); err != nil {
			return errors.Join(fmt.Errorf("append %s: %w", sample.Metric, err), appender.Rollback())
		}
	}
	return errors.Join(rollupErr, appender.Commit())
}

const (
	scopeLabel = "scope"
	partLabel  = "part"
)

func seriesName(metric fleet.Metric) string { return "servescope_" + string(metric) }

// selector returns the labels that pick out all the parts of one series.
func selector(name string, scope fleet.Scope) [4]labels.Label {
	return [...]labels.Label{
		{Name: "__name__", Value: name},
		{Name: "name", Value: scope.Name},
		{Name: "proxy", Value: scope.Proxy},
		{Name: scopeLabel, Value: string(scope.Kind)},
	}
}
