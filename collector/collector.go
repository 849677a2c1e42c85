// Package collector polls every source once for all viewers, joins what they say into a Snapshot,
// and records it.
package collector

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"servescope/collector/archive"
	"servescope/collector/cacheroute"
	"servescope/collector/datadir"
	"servescope/collector/engine"
	"servescope/collector/finding"
	"servescope/collector/fleet"
	"servescope/collector/history"
	"servescope/collector/host"
	"servescope/collector/journal"
	"servescope/collector/replay"
	"servescope/collector/upstream"
)

// Config is a Collector's sources and stores. The caller closes them, after Run has returned.
type Config struct {
	Proxies []*cacheroute.Proxy
	// Scheduler is nil if none was given.
	Scheduler *cacheroute.Scheduler
	// Host completes the hardware of Instances on this machine. With ShowHost it is an Instance itself.
	Host     *host.Collector
	ShowHost bool
	// Engines is nil if no flag names any. Template, if set, gives it the Proxies' Instances.
	Engines  *engine.Scraper
	Template *engine.Template
	// Agents are read through Client, as are those in the Engines' targets file.
	Agents []upstream.Address
	Client *upstream.Client

	Thresholds *finding.Thresholds
	Interval   time.Duration
	Retention  time.Duration
	Folder     *datadir.Folder
	History    *history.Store
	Archive    *archive.Archive
	Log        *slog.Logger
	Replay     *replay.Recorder
}

const (
	// firstWait is how long start-up waits for sources, so that the first page is not empty.
	firstWait = 2 * time.Second
	// warmUp separates the two samples that this machine's first rates need, and lets first scrapes land.
	warmUp = 200 * time.Millisecond
)

// Collector publishes a new Snapshot at every interval.
type Collector struct {
	config   Config
	local    *localMachine
	sources  []*source
	agents   []*watchedAgent
	polling  sync.WaitGroup
	roster   *roster
	assessor *finding.Assessor
	journal  *journal.Journal
	// recallErr is why the archive could not say what earlier runs knew.
	recallErr error
	snapshot  atomic.Pointer[fleet.Snapshot]
}

// source is polled by one goroutine at a time. A slow one misses rounds and delays no other.
type source struct {
	poll func(context.Context)
	busy atomic.Bool
}

// Start recalls the Instances of earlier runs and publishes the first Snapshot. Call Run next,
// with the same context.
func Start(ctx context.Context, config Config) *Collector {
	c := &Collector{config: config, local: &localMachine{collector: config.Host}, assessor: finding.NewAssessor(config.Thresholds)}
	c.sources = append(c.sources, &source{poll: c.local.poll})
	for _, proxy := range config.Proxies {
		c.sources = append(c.sources, &source{poll: proxy.Poll})
	}
	if config.Scheduler != nil {
		c.sources = append(c.sources, &source{poll: config.Scheduler.Poll})
	}

	var rosterErr, journalErr error
	c.roster, rosterErr = recall(ctx, config.Archive, config.Retention, c.watches)
	c.journal, journalErr = journal.Open(ctx, config.Archive)
	if c.recallErr = rosterErr; !datadir.IsUnwritable(journalErr) {
		c.recallErr = cmp.Or(rosterErr, journalErr)
	}
	if config.Engines != nil {
		c.polling.Go(func() { config.Engines.Run(ctx) })
	}
	if config.ShowHost {
		c.local.poll(ctx)
	}
	if config.ShowHost || config.Engines != nil {
		time.Sleep(warmUp)
	}
	c.round(ctx, firstWait)
	return c
}

// Run polls until ctx ends, and returns once nothing is in flight.
func (c *Collector) Run(ctx context.Context) {
	defer c.polling.Wait()
	ticker := time.NewTicker(c.config.Interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			c.round(ctx, c.config.Interval/3)
		}
	}
}

// Snapshot returns the latest Snapshot. It never waits.
func (c *Collector) Snapshot() *fleet.Snapshot { return c.snapshot.Load() }

// round starts every idle source and publishes once they are done, or after patience. Whatever
// arrives later is in the next round's Snapshot.
func (c *Collector) round(ctx context.Context, patience time.Duration) {
	sources := slices.Concat(c.sources, c.followAgents())
	done := make(chan struct{}, len(sources))
	started := 0
	for _, s := range sources {
		if s.busy.CompareAndSwap(false, true) {
			started++
			c.polling.Go(func() {
				s.poll(ctx)
				s.busy.Store(false)
				done <- struct{}{}
			})
		}
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for range started {
		select {
		case <-done:
		case <-waiting.Done():
		}
	}

	previous, next := c.Snapshot(), c.join(time.Now())
	// A stop must not cut a write short.
	c.store(context.WithoutCancel(ctx), previous, next)
	logChanges(c.config.Log, previous, next)
	c.snapshot.Store(next)
}
