// Package collector is the loop that serves all viewers: discover, read, join, assess, publish, then
// record. Sources, discoverers and sinks plug into it through the interfaces of package source.
package collector

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"servescope/collector/finding"
	"servescope/collector/fleet"
	"servescope/collector/internal/join"
	"servescope/collector/internal/transition"
	"servescope/collector/source"
)

// Options are what a Collector is made of. The caller closes any of it after Run has returned.
type Options struct {
	Discoverers []source.Discoverer
	Sources     []source.Source
	// Assessor is nil where only the readings are wanted.
	Assessor *finding.Assessor
	Sinks    []source.Sink
	// Previous is what an earlier run left.
	Previous source.PreviousRun
	// Warnings return servescope's own problems, for each Snapshot. They must not wait.
	Warnings []func() []string

	Interval, Retention time.Duration
	// Now is the clock that dates the Snapshots.
	Now func() time.Time
	Log *slog.Logger
}

const (
	// firstReadTimeout is how long Start waits for sources, so that the first page is not empty.
	firstReadTimeout = 2 * time.Second
	// runnerStartDelay lets the first reads of a source.Runner finish.
	runnerStartDelay = 200 * time.Millisecond
	// flushTimeout is how long the sinks get to empty their queues at shutdown.
	flushTimeout = 10 * time.Second
)

// Collector publishes a new Snapshot in each round. Snapshot is safe for concurrent use; the other
// methods are for one goroutine.
type Collector struct {
	options     Options
	polls       pollGroup
	runners     sync.WaitGroup
	discoveries []source.Discovery
	joiner      *join.Joiner
	transitions *transition.Tracker
	sinks       *sinkSet
	snapshot    atomic.Pointer[fleet.Snapshot]
}

// New returns a Collector that has read nothing yet. Call Start and then Run, or else only Step.
func New(options Options) *Collector {
	var needed join.Needed
	if options.Assessor != nil {
		needed = options.Assessor.Needs
	}
	return &Collector{
		options:     options,
		joiner:      join.New(options.Retention, needed),
		transitions: transition.NewTracker(options.Previous),
		sinks:       newSinkSet(options.Sinks),
	}
}

// Snapshot returns the latest Snapshot. It never waits.
func (c *Collector) Snapshot() *fleet.Snapshot { return c.snapshot.Load() }

// Start publishes the first Snapshot. Call Run next, with the same context.
func (c *Collector) Start(ctx context.Context) {
	deadline, cancel := context.WithTimeout(ctx, firstReadTimeout)
	defer cancel()
	runners := slices.Concat(runnersAmong(c.options.Discoverers), runnersAmong(c.options.Sources))
	for _, runner := range runners {
		c.runners.Go(func() { runner.Run(ctx) })
	}
	c.discover(ctx, deadline.Done())
	if len(runners) > 0 {
		time.Sleep(runnerStartDelay)
	}
	c.readAndPublish(ctx, deadline.Done())
	c.sinks.wait(deadline.Done())
}

// Run starts a round at every interval until ctx ends, and returns once nothing is in flight.
func (c *Collector) Run(ctx context.Context) {
	defer c.sinks.close(flushTimeout)
	defer c.polls.wait()
	defer c.runners.Wait()
	for ticks := time.Tick(c.options.Interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		// What takes longer than this is in the next round's Snapshot.
		deadline, cancel := context.WithTimeout(ctx, c.options.Interval/3)
		c.discover(ctx, deadline.Done())
		c.readAndPublish(ctx, deadline.Done())
		cancel()
	}
}

// Step runs one round to its end, waiting for every read and every sink. It takes the place of Start
// and Run where the clock is not the real one, and so starts no source.Runner.
func (c *Collector) Step(ctx context.Context) *fleet.Snapshot {
	c.discover(ctx, nil)
	c.readAndPublish(ctx, nil)
	c.sinks.wait(ctx.Done())
	return c.Snapshot()
}

// known returns the Instances of the last Snapshot, or before the first those of the previous run.
func (c *Collector) known() []*fleet.Instance {
	if s := c.Snapshot(); s != nil {
		return s.Instances
	}
	return c.options.Previous.Instances
}

func (c *Collector) discover(ctx context.Context, deadline <-chan struct{}) {
	c.polls.start(ctx, pollersOf(c.options.Discoverers), deadline)
	var known []*fleet.Instance
	// Those of the previous run may be of a source that the operator no longer names.
	if c.Snapshot() != nil {
		known = c.known()
	}
	var targets []source.Target
	c.discoveries = c.discoveries[:0]
	for _, discoverer := range c.options.Discoverers {
		found := discoverer.Discover(known)
		c.discoveries, targets = append(c.discoveries, found), append(targets, found.Targets...)
	}
	for _, s := range c.options.Sources {
		if reader, ok := s.(source.TargetReader); ok {
			reader.SetTargets(targets)
		}
	}
}

func (c *Collector) readAndPublish(ctx context.Context, deadline <-chan struct{}) {
	c.polls.start(ctx, pollersOf(c.options.Sources), deadline)
	previous, now := c.Snapshot(), c.options.Now()
	observations := make([]source.Observation, len(c.options.Sources))
	for i, s := range c.options.Sources {
		observations[i] = s.Observe(now, c.known())
	}
	if previous == nil {
		c.joiner.Remember(join.Watched(c.known(), observations, len(c.options.Discoverers) > 0))
		c.options.Previous = source.PreviousRun{}
	}
	next := c.joiner.Join(now, observations, c.discoveries)

	if c.options.Assessor != nil {
		c.options.Assessor.Assess(next.Snapshot)
	}
	next.Warnings = c.sinks.warnings()
	for _, warnings := range c.options.Warnings {
		next.Warnings = append(next.Warnings, warnings()...)
	}
	next.Seal(next.Engines)
	c.snapshot.Store(next.Snapshot)

	c.sinks.offer(source.Update{Snapshot: next.Snapshot, Transitions: c.transitions.Next(next.Snapshot, next.Merged)})
	logChanges(c.options.Log, previous, next.Snapshot)
}

func runnersAmong[T any](parts []T) (runners []source.Runner) {
	for _, part := range parts {
		if runner, ok := any(part).(source.Runner); ok {
			runners = append(runners, runner)
		}
	}
	return runners
}

func pollersOf[T interface{ Pollers() []source.Poller }](parts []T) (pollers []source.Poller) {
	for _, part := range parts {
		pollers = append(pollers, part.Pollers()...)
	}
	return pollers
}
