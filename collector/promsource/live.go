package promsource

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"servescope/collector"
	"servescope/collector/fleet"
	"servescope/collector/internal/promapi"
	"servescope/collector/source"
)

const (
	// The warm-up at the start is shorter for more than warmUpEngines, and is given up after warmUpTimeout.
	warmUpEngines, shortestWarmUp, warmUpTimeout = 40, 5 * time.Minute, 30 * time.Second
	// After an outage, and for samples that come late, at most catchUpLimit is read back.
	catchUpLimit = 5 * time.Minute
	// rediscoverEvery is how often new engines are looked for.
	rediscoverEvery = 15 * time.Second
	// The store counts as down once a poll has lasted slowAfter. Its query stays open until liveTimeout.
	slowAfter, liveTimeout = 10 * time.Second, 30 * time.Second
)

// live follows the store in real time.
type live struct {
	// These are Poll's.
	fetcher      *fetcher
	retries      promapi.BackOff
	due          time.Time
	discoveredAt time.Time

	mu   sync.Mutex
	feed *feed
	err  error
	// askedAt is when the poll that is running began, or zero.
	askedAt time.Time
}

// Follow adds the store to a loop's sources. It first shows the loop's Assessor the hours before, back to
// an earlier run's last poll at most. A store that cannot be read is that source's status.
func (s *Store) Follow(ctx context.Context, loop *collector.Options, lastPoll time.Time) {
	ctx, cancel := context.WithTimeout(ctx, warmUpTimeout)
	defer cancel()
	now, past := s.config.Now(), s.newReplay(0, loop.Assessor)
	engines, err := s.countEngines(ctx, now)
	if err == nil {
		length := max(min(warmUp*warmUpEngines/time.Duration(max(engines, 1)), warmUp, now.Sub(lastPoll)), shortestWarmUp)
		err = past.run(ctx, promapi.Range{From: now.Add(-length), To: now})
	}
	past.fetcher.client.Timeout = liveTimeout
	l := &live{fetcher: past.fetcher, feed: past.feed}
	if err != nil {
		l.err, l.due = err, s.config.Now().Add(l.retries.After(err))
	}
	loop.Sources = append(loop.Sources, l)
	// The engines that are there already do not join now.
	for _, t := range past.feed.inOrder {
		if t.InstanceID != "" {
			joined := fleet.Event{At: t.first, Place: fleet.Place{Instance: fleet.Key{ID: t.InstanceID}}, Kind: fleet.Joined}
			loop.Previous.StateChanges = append(loop.Previous.StateChanges, joined)
		}
	}
}

func (s *Store) countEngines(ctx context.Context, now time.Time) (int, error) {
	f := s.newFetcher(0, slowAfter)
	err := f.discover(ctx, promapi.Range{From: now.Add(-warmUp), To: now})
	return len(f.found.instances), err
}

func (l *live) Pollers() []source.Poller { return []source.Poller{l} }

// Poll asks for what is new, up to three times for each scrape of the engines.
func (l *live) Poll(ctx context.Context) {
	now := l.feed.config.Now()
	if now.Before(l.due) {
		return
	}
	l.mu.Lock()
	l.askedAt = now
	rest := promapi.Range{From: fleet.Later(l.feed.resumeFrom(), now.Add(-catchUpLimit)), To: now}
	l.mu.Unlock()

	if found := &l.fetcher.found; now.Sub(l.discoveredAt) < rediscoverEvery && len(found.names) > 0 {
		found.Range = rest
	} else {
		found.Range, l.discoveredAt, l.fetcher.lookBack = promapi.Range{}, now, catchUpLimit
	}
	var err error
	for err == nil && rest.From.Before(rest.To) {
		var next slice
		if next, err = l.fetcher.next(ctx, rest); err == nil {
			l.mu.Lock()
			l.feed.load(next)
			l.feed.advance(next.To)
			l.mu.Unlock()
			rest.From = next.To
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.askedAt = (time.Time{}); ctx.Err() != nil {
		return
	}
	if l.err = err; err != nil {
		l.due = l.feed.config.Now().Add(l.retries.After(err))
	} else {
		l.retries, l.due = promapi.BackOff{}, now.Add(min(l.feed.shortestInterval()/3, slowAfter)*9/10)
	}
}

func (l *live) Observe(now time.Time, _ []*fleet.Instance) source.Observation {
	l.mu.Lock()
	defer l.mu.Unlock()
	var slow error
	if waited := now.Sub(l.askedAt); !l.askedAt.IsZero() && waited >= slowAfter {
		slow = fmt.Errorf("%s: timed out: no answer for %s", l.feed.Store, fleet.FormatDuration(waited.Seconds()))
	}
	return l.feed.observe(now, cmp.Or(l.err, slow))
}
