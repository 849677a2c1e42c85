// Package history keeps time series, in an embedded Prometheus TSDB or in a remote store that
// several consoles may share. Both are read with the same PromQL.
//
// A series is named servescope_<metric> and labelled scope, name, proxy and part, and in a remote
// store also console. Series that are about more than one Instance also get rollups, named
// servescope_<metric>:<fold>5m.
package history

import (
	"context"
	"errors"
	"fmt"
	"time"

	"servescope/collector/fleet"
)

// ErrUnavailable marks a failed read whose message is fit for a page.
var ErrUnavailable = errors.New("history is unavailable")

// Store is the history. Append is for one goroutine; everything else is for any.
type Store struct {
	backend   backend
	retention time.Duration
	// console is the zero value unless the store is remote.
	console  Console
	ledger   *ledger
	rosters  rosterCache
	newest   time.Time
	behindAt time.Time
}

// backend is where the samples are.
type backend interface {
	write(ctx context.Context, at time.Time, samples []fleet.Sample) error
	// rewind makes room for samples from a time on, although later ones have been written.
	rewind(to time.Time) error
	// evaluate runs a PromQL range query, and returns its series with points at the steps' times.
	evaluate(ctx context.Context, expression string, first, last time.Time, step time.Duration) ([]share, error)
	// horizon says up to when, for a read that ends at a time, samples and rollups can be relied on.
	horizon(to time.Time) (samples, rollups time.Time)
	// oldest is the time of the first sample, if there is any.
	oldest() (time.Time, bool)
	close() error
}

// Close writes out what it can, and lets go of the store.
func (s *Store) Close() error { return s.backend.close() }

// Oldest returns the time of the first sample still on offer at now, or now if there is none.
func (s *Store) Oldest(now time.Time) time.Time {
	oldest, ok := s.backend.oldest()
	if !ok {
		return now
	}
	return fleet.Later(oldest, now.Add(-s.retention))
}

// Append writes samples taken at one instant. Once it returns they survive a kill of the process,
// unless the store is remote: then they wait in a buffer, and Append never waits for the network.
func (s *Store) Append(ctx context.Context, at time.Time, samples []fleet.Sample) error {
	// Times are even milliseconds and ranges odd ones, so no sample lies on a range's left edge,
	// which Prometheus 2 includes and the other stores do not.
	at = time.UnixMilli(at.UnixMilli() &^ 1)
	s.ledger.tick(at)
	if err := s.followClock(at); err != nil {
		s.ledger.lose(ClockSetBack, len(samples))
		return err
	}
	s.newest, s.behindAt = at, time.Time{}
	return s.backend.write(ctx, at, samples)
}

// clockPatience is how long a clock may be behind the newest sample before it is believed. A
// machine that has just booted is often wrong for a while.
const clockPatience = 10 * time.Minute

func (s *Store) followClock(now time.Time) error {
	if !now.Before(s.newest) {
		return nil
	}
	if s.behindAt.IsZero() || now.Before(s.behindAt) {
		s.behindAt = now
	}
	if now.Sub(s.behindAt) < clockPatience {
		return fmt.Errorf("the clock was set back from %s, and recording resumes within %.0f minutes",
			s.newest.UTC().Format(time.RFC3339), clockPatience.Minutes())
	}
	if err := s.backend.rewind(now); err != nil {
		s.behindAt = now
		return fmt.Errorf("follow a clock that was set back: %w", err)
	}
	return nil
}

func unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }
