// Package journal is the sink that archives Instances, events and findings, and reads them back at
// the next start.
package journal

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"servescope/collector/archive"
	"servescope/collector/datadir"
	"servescope/collector/fleet"
	"servescope/collector/internal/transition"
	"servescope/collector/source"
)

const (
	// recalledFor is how long before a start an Instance must have been saved to be listed again.
	recalledFor = 24 * time.Hour
	pruneEvery  = 10 * time.Minute
)

// Sink is a source.Sink.
type Sink struct {
	archive   *archive.Archive
	retention time.Duration
	// started is the time of the first Snapshot.
	started, prunedAt time.Time
	instances         savedInstances
	recallErr         error
}

// NewSink returns the Sink of an archive, and what the previous run left in it. The Sink works even
// if that cannot be read, and says so in its Warnings.
func NewSink(ctx context.Context, to *archive.Archive, retention time.Duration, now time.Time) (*Sink, source.PreviousRun) {
	previous, eventsErr := recallEvents(ctx, to, to.CurrentStates)
	if datadir.IsUnwritable(eventsErr) { // the first Write reports that
		eventsErr = nil
	}
	var instancesErr error
	previous.Instances, instancesErr = recallInstances(ctx, to, now.Add(-min(recalledFor, retention)), previous.Findings)
	return &Sink{archive: to, retention: retention, instances: newSavedInstances(previous.Instances), recallErr: cmp.Or(instancesErr, eventsErr)}, previous
}

func recallEvents(ctx context.Context, from *archive.Archive, states func(context.Context) ([]fleet.Event, error)) (previous source.PreviousRun, err error) {
	if previous.StateChanges, err = states(ctx); err == nil {
		previous.Findings, err = from.InterruptFindings(ctx, transition.ResumeWindow)
	}
	return previous, err
}

// Warnings says why the previous run could not be read, if it could not.
func (s *Sink) Warnings() []string {
	if s.recallErr == nil {
		return nil
	}
	return []string{fmt.Sprintf("Earlier Instances and findings could not be recalled: %s", s.recallErr)}
}

// Failure implements source.Sink.
func (*Sink) Failure() string { return "Instances and events are not being archived" }

// Write implements source.Sink.
func (s *Sink) Write(ctx context.Context, update source.Update) error {
	now := update.Snapshot.At
	s.started = cmp.Or(s.started, now)
	if err := s.instances.save(ctx, s.archive, update); err != nil {
		return err
	}
	if err := s.archive.Record(ctx, archive.Poll{Session: s.started, At: now, Events: update.Events, Findings: update.Findings}); err != nil {
		return err
	}
	for _, key := range update.Merged {
		if update.Snapshot.Instance(key) != nil {
			continue
		}
		if err := s.archive.Forget(ctx, key); err != nil {
			return err
		}
	}
	if now.Sub(s.prunedAt) < pruneEvery {
		return nil
	}
	s.prunedAt = now
	return s.archive.Prune(ctx, now.Add(-s.retention))
}
