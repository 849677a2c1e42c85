// Package journal compares each Snapshot with the one before, and archives what happened between
// them: events, and the findings that began or ended.
package journal

import (
	"cmp"
	"context"
	"time"

	"servescope/collector/archive"
	"servescope/collector/fleet"
)

// Journal is for one goroutine.
type Journal struct {
	archive *archive.Archive
	// started is the time of the first Snapshot, and previous the last one that was recorded.
	started  time.Time
	previous *fleet.Snapshot
	// states has Alive or Stale for each Instance that has joined and not vanished.
	states map[fleet.Key]fleet.State
	// open are the findings that hold, and interrupted those that held when the last server stopped.
	open, interrupted map[fleet.FindingKey]archive.FindingRecord
	wakes             wakes
}

// Open goes on from where the archive's last server stopped. The Journal works despite an error,
// knowing less of that.
func Open(ctx context.Context, a *archive.Archive) (*Journal, error) {
	j := &Journal{
		archive: a, previous: &fleet.Snapshot{}, states: map[fleet.Key]fleet.State{}, wakes: wakes{},
		open: map[fleet.FindingKey]archive.FindingRecord{}, interrupted: map[fleet.FindingKey]archive.FindingRecord{},
	}
	changes, err := a.LastStateChanges(ctx)
	if err != nil {
		return j, err
	}
	j.followStates(changes)
	interrupted, err := a.InterruptFindings(ctx, settling)
	for _, record := range interrupted {
		j.interrupted[record.Key()] = record
	}
	return j, err
}

// Record archives what is new in a Snapshot. After a failure, the next call makes up for it.
func (j *Journal) Record(ctx context.Context, s *fleet.Snapshot) error {
	j.started = cmp.Or(j.started, s.At)
	poll := archive.Poll{Session: j.started, At: s.At}
	for _, in := range s.Instances {
		poll.Events = j.appendStateChanges(poll.Events, in, s.At)
		poll.Events = j.appendFaults(poll.Events, in)
	}
	j.compareFindings(&poll, s)
	if err := j.archive.Record(ctx, poll); err != nil {
		return err
	}
	j.previous = s
	j.followStates(poll.Events)
	j.followFindings(poll.Findings)
	return nil
}
