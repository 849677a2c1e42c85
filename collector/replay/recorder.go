// Package replay keeps Snapshots, so that a page can be shown as it looked at an earlier time.
//
// A whole frame holds every Instance, and is written as often as the room on disk allows. Between
// two of them, partial frames hold the Instances whose state or findings changed, and the worst few.
package replay

import (
	"context"
	"sync/atomic"
	"time"

	"servescope/collector/archive"
	"servescope/collector/fleet"
)

// Limits say how much may be kept.
type Limits struct {
	Poll, Retention time.Duration
	Bytes           int64
}

const (
	// pollsPerFrame is the least distance between whole frames, and the most by which the readings of
	// the closelyFollowed worst Instances lag.
	pollsPerFrame   = 10
	closelyFollowed = 24
	// Whole frames may fill wholeShare of the room, and partial ones the rest.
	wholeShare = 0.75
	// A storm of changes may spend ahead the room of this share of the retention.
	stormShare = 0.05
	pruneEvery = 10 * time.Minute
)

// Recorder writes frames in the background, since a large one takes longer than a poll may.
type Recorder struct {
	offered chan *fleet.Snapshot
	stopped chan struct{}
	failure atomic.Pointer[error]
}

// NewRecorder starts a Recorder, which runs until Close.
func NewRecorder(ctx context.Context, to *archive.Archive, limits Limits) *Recorder {
	r := &Recorder{offered: make(chan *fleet.Snapshot, 1), stopped: make(chan struct{})}
	r.failure.Store(new(error))
	go func() {
		defer close(r.stopped)
		w := writer{archive: to, Limits: limits}
		for s := range r.offered {
			r.failure.Store(new(w.write(context.WithoutCancel(ctx), s)))
		}
	}()
	return r
}

// Offer never waits: a Snapshot takes the place of one that is still waiting. It is for one goroutine.
func (r *Recorder) Offer(s *fleet.Snapshot) {
	select {
	case <-r.offered:
	default:
	}
	r.offered <- s
}

// Err returns why the last Snapshot was not recorded, or nil.
func (r *Recorder) Err() error { return *r.failure.Load() }

// Close records what is still waiting, and stops.
func (r *Recorder) Close() error {
	close(r.offered)
	<-r.stopped
	return nil
}

// writer decides what to keep of each Snapshot.
type writer struct {
	Limits
	archive *archive.Archive
	// looks and sourcesLook are as of the last frame.
	looks       map[fleet.Key]look
	sourcesLook look
	// Each frame is paid for with the time in which its size becomes free. paidUntil is for partial ones.
	nextWhole, paidUntil  time.Time
	refreshedAt, prunedAt time.Time
}

func (w *writer) write(ctx context.Context, s *fleet.Snapshot) error {
	if !s.At.Before(w.nextWhole) {
		return w.writeWhole(ctx, s)
	}
	if w.paidUntil.Sub(s.At) > time.Duration(stormShare*float64(w.Retention)) {
		return nil
	}
	// Following the worst must leave the room for storms alone.
	refresh := s.At.Sub(w.refreshedAt) >= pollsPerFrame*w.Poll && !s.At.Before(w.paidUntil)
	var changed []*fleet.Instance
	for i, in := range s.Instances {
		if w.looks[in.Key] != lookOf(in) || refresh && i < closelyFollowed && in.Troubled() {
			changed = append(changed, in)
		}
	}
	dropped := w.dropped(s)
	if len(changed)+len(dropped) == 0 && w.sourcesLook == lookOfSources(s) {
		return nil
	}
	size, err := w.add(ctx, s, false, changed, dropped)
	if err != nil {
		return err
	}
	if w.paidUntil.Before(s.At) {
		w.paidUntil = s.At
	}
	w.paidUntil = w.paidUntil.Add(w.cost(size, 1-wholeShare))
	if refresh {
		w.refreshedAt = s.At
	}
	return nil
}

func (w *writer) writeWhole(ctx context.Context, s *fleet.Snapshot) error {
	size, err := w.add(ctx, s, true, s.Instances, w.dropped(s))
	if err != nil {
		return err
	}
	w.nextWhole, w.refreshedAt = s.At.Add(max(pollsPerFrame*w.Poll, w.cost(size, wholeShare))), s.At
	if s.At.Sub(w.prunedAt) < pruneEvery {
		return nil
	}
	w.prunedAt = s.At
	return w.archive.PruneFrames(ctx, s.At.Add(-w.Retention), w.Bytes)
}

func (w *writer) add(ctx context.Context, s *fleet.Snapshot, whole bool, instances []*fleet.Instance, dropped []fleet.Key) (size int, err error) {
	data, err := encode(newFrame(s, instances, dropped))
	if err != nil {
		return 0, err
	}
	if err := w.archive.AddFrame(ctx, archive.Frame{At: s.At, Whole: whole, Data: data}); err != nil {
		return 0, err
	}
	if w.looks == nil {
		w.looks = make(map[fleet.Key]look, len(instances))
	}
	for _, in := range instances {
		w.looks[in.Key] = lookOf(in)
	}
	for _, key := range dropped {
		delete(w.looks, key)
	}
	w.sourcesLook = lookOfSources(s)
	return len(data), nil
}

func (w *writer) dropped(s *fleet.Snapshot) (keys []fleet.Key) {
	for key := range w.looks {
		if s.Instance(key) == nil {
			keys = append(keys, key)
		}
	}
	return keys
}

// cost returns how long a frame has to last, if frames are to fill a share of the room in the retention.
func (w *writer) cost(size int, share float64) time.Duration {
	return time.Duration(min(1, float64(size)/(share*float64(w.Bytes))) * float64(w.Retention))
}
