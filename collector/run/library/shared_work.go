package library

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/singleflight"

	"servescope/collector/fleet"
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

// share returns the result of work, or of the work that is already running under that key.
func share[T any](ctx context.Context, s *sharedWork, key string, work func(context.Context) (T, error)) (none T, _ error) {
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
	select {
	case shared := <-done:
		return shared.Val.(T), shared.Err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
