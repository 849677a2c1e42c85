package promsource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"servescope/collector"
	"servescope/collector/finding"
	"servescope/collector/fleet"
	"servescope/collector/internal/promapi"
	"servescope/collector/source"
)

const (
	// warmUp is how long before a range the loop begins, so that baselines are learnt from the hours before.
	warmUp = 2 * time.Hour
	// The loop takes a step for each scrape, within these bounds.
	shortestStep, longestStep = 5 * time.Second, time.Minute
	// goneListedFor bounds the Instances of a fleet whose pods come and go.
	goneListedFor = 15 * time.Minute

	pastTimeout = time.Minute
	// A query is tried maxAttempts times, with a pause that doubles. A store may ask for one of up to longestPause.
	maxAttempts  = 5
	longestPause = time.Minute
)

// replay runs the collector's loop over the past, as fast as the store answers.
type replay struct {
	fetcher  *fetcher
	feed     *feed
	assessor *finding.Assessor
	sinks    []source.Sink
	// reached is told each time up to which the sinks have been given all.
	reached func(time.Time)
}

func (s *Store) newReplay(resolution time.Duration, assessor *finding.Assessor, sinks ...source.Sink) *replay {
	return &replay{fetcher: s.newFetcher(resolution, pastTimeout), feed: s.newFeed(resolution), assessor: assessor, sinks: sinks, reached: func(time.Time) {}}
}

// Pollers implements source.Source. The feed has been advanced before each step.
func (*replay) Pollers() []source.Poller { return nil }

// Observe implements source.Source.
func (r *replay) Observe(now time.Time, _ []*fleet.Instance) source.Observation {
	return r.feed.observe(now, nil)
}

// run fetches each slice while the loop works through the one before.
func (r *replay) run(ctx context.Context, whole promapi.Range) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	slices := make(chan slice)
	var fetchErr error
	go func() {
		defer close(slices)
		fetchErr = fleet.CatchPanic(func() error { return r.fetchAll(ctx, whole, slices) })
	}()
	defer func() {
		cancel()
		for range slices { // waits for the fetcher
		}
		err = cmp.Or(err, fetchErr)
	}()

	now := whole.From
	loop := collector.New(collector.Options{
		Sources: []source.Source{r}, Assessor: r.assessor, Sinks: r.sinks, Retention: goneListedFor,
		Now: func() time.Time { return now }, Log: slog.New(slog.DiscardHandler),
	})
	for next := range slices {
		r.feed.load(next)
		for due := r.stepAfter(now, whole); !due.After(next.To) && due.After(now); due = r.stepAfter(now, whole) {
			now = due
			r.feed.advance(now)
			if r.feed.newest.IsZero() {
				continue
			}
			if warnings := loop.Step(ctx).Warnings; len(warnings) > 0 {
				return errors.New(warnings[0])
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			r.reached(now)
		}
		r.feed.advance(next.To)
		r.reached(now)
	}
	return nil
}

func (r *replay) stepAfter(now time.Time, whole promapi.Range) time.Time {
	step := min(max(cmp.Or(r.feed.shortestInterval(), usualInterval).Round(time.Second), shortestStep), longestStep)
	return earlier(now.Add(cmp.Or(r.feed.resolution, step)), whole.To)
}

func (r *replay) fetchAll(ctx context.Context, rest promapi.Range, slices chan<- slice) error {
	var retries promapi.BackOff
	for answered := false; rest.From.Before(rest.To); {
		next, err := r.fetcher.next(ctx, rest)
		if err == nil {
			rest.From, retries, answered = next.To, promapi.BackOff{}, true
			select {
			case slices <- next:
				continue
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		failure, _ := errors.AsType[promapi.Error](err)
		pause := retries.After(err)
		// An address at which nothing has ever answered is wrong, and not busy.
		if !failure.Temporary || !answered && failure.Unanswered && r.fetcher.found.To.IsZero() || retries.Failures == maxAttempts {
			return err
		}
		if pause > longestPause {
			return fmt.Errorf("%w; it asks for a pause of %s", err, fleet.FormatDuration(pause.Seconds()))
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
