package history

import (
	"context"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/source"
)

// sink turns Snapshots into samples.
type sink struct {
	store *Store
	// previous is the last Snapshot given to Write, whether or not its samples could be stored.
	previous     *fleet.Snapshot
	labelsReadAt map[fleet.Scope]time.Time
	buffer       sampleSet
}

// NewSink returns a Sink that appends to store whatever is new in each Snapshot. Nothing else may
// append to that store.
func NewSink(store *Store) source.Sink { return &sink{store: store} }

func (*sink) Failure() string { return "History is not being recorded" }

func (s *sink) Write(ctx context.Context, update source.Update) error {
	next := update.Snapshot
	samples := newSamples(s.buffer[:0], s.previous, next)
	s.previous = next
	if local, ok := s.store.backend.(*embedded); ok {
		local.noteFleet(next.Summary.Listed(), countVanished(update.Events))
	}
	remote := s.store.Status().Remote
	var ofLabels sampleSet
	if len(samples) > 0 {
		ofLabels, s.labelsReadAt = labelSamples(next, s.labelsReadAt, remote)
	}
	if remote {
		samples.addWeights(next)
		samples.addWatched(next)
	}
	samples = append(samples, ofLabels...)
	s.buffer = samples
	return s.store.Append(ctx, next.At, samples)
}

func countVanished(events []fleet.Event) (n int) {
	for i := range events {
		if events[i].Kind == fleet.Vanished {
			n++
		}
	}
	return n
}
