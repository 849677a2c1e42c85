package history

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"

	"servescope/collector/fleet"
)

// rollupWindow is the span of one rollup sample, which is stamped with the window's end.
const rollupWindow = 5 * time.Minute

func rollupName(series string, fold Fold) string { return series + ":" + string(fold) + "5m" }

// windowStart returns the start of the window that holds a time. Like a PromQL range, a window
// includes its end and not its start.
func windowStart(ms int64) int64 { return (ms - 1) - (ms-1)%rollupWindow.Milliseconds() }

// rollUp summarises the window that the previous Append fell in, once now has left it. It reads
// the samples back instead of keeping running totals, so a restart loses no part of a window.
func (s *Store) rollUp(ctx context.Context, nowMs int64) error {
	start := s.rolledUpTo.Load()
	end := start + rollupWindow.Milliseconds()
	if nowMs <= end {
		return nil
	}
	defer s.rolledUpTo.Store(windowStart(nowMs))

	querier, err := s.db.Querier(start+1, end)
	if err != nil {
		return fmt.Errorf("roll up: %w", err)
	}
	defer querier.Close()
	set := querier.Select(ctx, false, nil,
		labels.MustNewMatcher(labels.MatchNotEqual, scopeLabel, ""),
		labels.MustNewMatcher(labels.MatchNotEqual, scopeLabel, string(fleet.InstanceScope)),
		labels.MustNewMatcher(labels.MatchNotRegexp, "__name__", ".*:.*"))

	appender := s.db.Appender(ctx)
	for err == nil && set.Next() {
		err = appendRollups(appender, set.At(), end)
	}
	if err = errors.Join(err, set.Err()); err != nil {
		return errors.Join(fmt.Errorf("roll up: %w", err), appender.Rollback())
	}
	return appender.Commit()
}

func appendRollups(appender storage.Appender, series storage.Series, end int64) error {
	var tally fleet.Tally
	samples := series.Iterator(nil)
	for samples.Next() == chunkenc.ValFloat {
		_, v := samples.At()
		tally.Add(fleet.Known(v))
	}
	if tally.Reporting == 0 {
		return samples.Err()
	}
	builder := labels.NewBuilder(series.Labels())
	for _, fold := range []Fold{Min, Mean, Max, Sum} {
		builder.Set("__name__", rollupName(series.Labels().Get("__name__"), fold))
		v, _ := fold.of(tally).Get()
		if _, err := appender.Append(0, builder.Labels(), end, v); err != nil {
			return err
		}
	}
	return samples.Err()
}
