package library

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/singleflight"

	"servescope/collector/fleet"
	"servescope/collector/run"
)

var errClosed = errors.New("the runs have been closed")

// sharedWork does once what several viewers wait for. The work belongs to the Library and not to a viewer, so it
// goes on when they leave. A large run then opens at the next attempt, even if it takes longer than a request may.
type sharedWork struct {
	ctx    context.Context
	cancel context.CancelFunc
	calls  singleflight.Group
	// running is read-locked by each piece of work.
	running sync.RWMutex
}

func newSharedWork() *sharedWork {
	s := &sharedWork{}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// stop cancels all work, and waits for it to end.
func (s *sharedWork) stop() {
	s.cancel()
	s.running.Lock()
	defer s.running.Unlock()
}

// share returns the result of work, or of the work that is already running under that key. If the work is
// slow, the wait for it is run.Paused.
func share[T any](ctx context.Context, s *sharedWork, key string, slow bool, work func(context.Context) (T, error)) (result T, err error) {
	done := s.calls.DoChan(key, func() (any, error) {
		s.running.RLock()
		defer s.running.RUnlock()
		var result T
		if s.ctx.Err() != nil {
			return result, errClosed
		}
		err := fleet.CatchPanic(func() (err error) {
			result, err = work(s.ctx)
			return err
		})
		return result, err
	})
	wait := func() error {
		select {
		case shared := <-done:
			result = shared.Val.(T)
			return shared.Err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if slow {
		err = run.Paused(ctx, wait)
	} else {
		err = wait()
	}
	return result, err
}
