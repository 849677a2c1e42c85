package journal

import (
	"cmp"
	"context"

	"servescope/collector/archive"
	"servescope/collector/fleet"
	"servescope/collector/internal/transition"
)

// Journal compares Snapshots and archives the changes, in the caller's goroutine.
//
// Deprecated: Use Sink, to which the collector gives the changes.
type Journal struct {
	archive *archive.Archive
	tracker *transition.Tracker
	// unwritten is what failed calls of Record left.
	unwritten archive.Poll
}

// Open goes on from where the archive's last server stopped. The Journal works despite an error.
//
// Deprecated: Use NewSink.
func Open(ctx context.Context, a *archive.Archive) (*Journal, error) {
	previous, err := recallEvents(ctx, a, a.LastStateChanges) // a Journal saves no Instances
	return &Journal{archive: a, tracker: transition.NewTracker(previous)}, err
}

// Record archives what is new in a Snapshot. After a failure, the next call makes up for it.
func (j *Journal) Record(ctx context.Context, s *fleet.Snapshot) error {
	const maxUnwritten = 100_000
	changes, poll := j.tracker.Next(s, nil), &j.unwritten
	poll.Session, poll.At = cmp.Or(poll.Session, s.At), s.At
	poll.Events = append(poll.Events[max(0, len(poll.Events)-maxUnwritten):], changes.Events...)
	poll.Findings = append(poll.Findings[max(0, len(poll.Findings)-maxUnwritten):], changes.Findings...)
	err := j.archive.Record(ctx, *poll)
	if err == nil {
		poll.Events, poll.Findings = nil, nil
	}
	return err
}
