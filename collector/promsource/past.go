package promsource

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"servescope/collector/finding"
	"servescope/collector/fleet"
	"servescope/collector/internal/promapi"
	"servescope/collector/timeseries"
)

const (
	// A Period of records is a day long, or shorter for more than dayEngines.
	dayEngines = 50
	// At most maxPeriods are kept, and maxReading are read at once. One that nobody asks for is dropped after keptFor.
	maxPeriods, maxReading = 8, 3
	keptFor                = 30 * time.Minute
	// retryAfter is how long a Period that failed keeps its error.
	retryAfter = 15 * time.Second
	// From steps of coarseFrom up, a chart needs only one sample for each step.
	coarseFrom = 2 * time.Minute
)

// PastConfig says where a Past works.
type PastConfig struct {
	// Dir is a folder of its own, which is emptied at the start and at the end.
	Dir        string
	Thresholds *finding.Thresholds
	// First is the console's first Snapshot.
	First *fleet.Snapshot
	// Learnt is given the Assessor that has seen the hours before First.
	Learnt func(*finding.Assessor)
	Log    *slog.Logger
}

// Past works out, when asked, what the console would have recorded had it been running. It is safe for concurrent use.
type Past struct {
	store  *Store
	config PastConfig
	ctx    context.Context
	stop   context.CancelFunc
	// length is that of a Period of records.
	length  time.Duration
	reading chan struct{}
	work    sync.WaitGroup

	mu      sync.Mutex
	periods []*Period
}

// OpenPast begins to read the hours before the console's start, since those are the most wanted.
func (s *Store) OpenPast(config PastConfig) *Past {
	p := s.OpenCharts(config)
	p.length = max(24*time.Hour*dayEngines/time.Duration(max(len(config.First.Instances), dayEngines)), time.Hour).Truncate(time.Hour)
	if err := os.RemoveAll(config.Dir); err != nil {
		config.Log.Warn("could not delete what an earlier run read from the store", "error", err)
	}
	if latest, err := p.Records(config.First.At); err == nil {
		latest.Release()
	}
	return p
}

// OpenCharts returns a Past that reads nothing until it is asked for Charts. It needs only Dir, First and Log.
func (s *Store) OpenCharts(config PastConfig) *Past {
	p := &Past{store: s, config: config, reading: make(chan struct{}, maxReading)}
	p.ctx, p.stop = context.WithCancel(context.Background())
	return p
}

// Close stops all reading, and deletes what was read.
func (p *Past) Close() error {
	p.stop()
	p.work.Wait()
	return os.RemoveAll(p.config.Dir)
}

// Started returns the time from which the console has records of its own.
func (p *Past) Started() time.Time { return p.config.First.At }

// Records returns the Period that has the findings, events and pages of a time. Release it after use.
func (p *Past) Records(at time.Time) (*Period, error) {
	// Periods are counted from the start, so that one of them ends where the console's own records begin.
	to := p.Started().Add(-p.Started().Sub(at).Truncate(p.length))
	if to.Before(at) {
		to = to.Add(p.length)
	}
	wanted := &Period{From: to.Add(-p.length), To: earlier(to, p.store.config.Now()), records: true}
	wanted.start = wanted.From.Add(-min(warmUp, p.length))
	return p.hold(wanted, func(kept *Period) bool { return kept.records && kept.From.Equal(wanted.From) && !kept.To.Before(at) })
}

// Charts returns a Period whose history has a Window. Release it after use.
func (p *Past) Charts(w timeseries.Window) (*Period, error) {
	// The margin lets the viewer step back and forth without another read.
	margin := w.To.Sub(w.From) / 4
	wanted := &Period{From: w.From.Add(-margin), To: earlier(w.To.Add(margin), fleet.Later(w.To, p.Started()))}
	wanted.start = wanted.From.Add(-3 * longestInterval)
	if w.Step >= coarseFrom {
		wanted.resolution, wanted.From, wanted.To = w.Step, w.From, w.To.Truncate(w.Step).Add(w.Step)
		wanted.start = w.From.Truncate(w.Step).Add(-2 * w.Step)
	}
	return p.hold(wanted, func(kept *Period) bool {
		if kept.records { // it has the finest samples, but may be far from reaching these
			return !kept.start.After(w.From) && kept.hasReached(w.To)
		}
		return kept.resolution == wanted.resolution && !kept.From.After(w.From) && !kept.To.Before(w.To)
	})
}

var errBusy = errors.New("too many different times are being read from the store at once")

// hold returns a kept Period that will do, or else starts the wanted one.
func (p *Past) hold(wanted *Period, willDo func(*Period) bool) (*Period, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.store.config.Now()
	p.drop(func(kept *Period) bool {
		return kept.failedBefore(now.Add(-retryAfter)) || now.Sub(kept.usedAt) > keptFor && !p.isLatest(kept)
	})
	period := wanted
	if i := slices.IndexFunc(p.periods, willDo); i >= 0 {
		period = p.periods[i]
	} else {
		if len(p.periods) == maxPeriods {
			p.dropLeastUsed()
		}
		if len(p.periods) == maxPeriods || p.ctx.Err() != nil {
			return nil, errBusy
		}
		p.start(period)
	}
	period.users, period.usedAt = period.users+1, now
	return period, nil
}

func (p *Past) isLatest(period *Period) bool { return period.records && period.To.Equal(p.Started()) }

func (p *Past) dropLeastUsed() {
	var least *Period
	for _, kept := range p.periods {
		if kept.users == 0 && !p.isLatest(kept) && (least == nil || kept.usedAt.Before(least.usedAt)) {
			least = kept
		}
	}
	p.drop(func(kept *Period) bool { return kept == least })
}

// drop deletes the Periods that match, unless they are in use.
func (p *Past) drop(matches func(*Period) bool) {
	p.periods = slices.DeleteFunc(p.periods, func(kept *Period) bool {
		if kept.users > 0 || !matches(kept) {
			return false
		}
		kept.cancel()
		return true
	})
}

func (p *Past) start(period *Period) {
	var ctx context.Context
	ctx, period.cancel = context.WithCancel(p.ctx)
	period.past, period.changed = p, make(chan struct{})
	p.periods = append(p.periods, period)
	p.work.Go(func() {
		defer period.close()
		select {
		case p.reading <- struct{}{}:
			period.fail(fleet.CatchPanic(func() error { return period.read(ctx, promapi.Range{From: period.start, To: period.To}) }))
			<-p.reading
		case <-ctx.Done():
			period.fail(ctx.Err())
		}
		<-ctx.Done()
	})
}
