package handlers

import (
	"context"
	"sync"
	"weak"

	"servescope/collector/fleet"
	"servescope/collector/run"
)

// A renderCache starts again when it holds so many results or bytes.
const (
	maxCachedResults = 2000
	maxCachedBytes   = 32 << 20
)

// sized says roughly how many bytes it holds.
type sized interface{ size() int }

// renderCache holds what has been made of the latest Snapshot: documents, or parts that several of them share.
// Viewers who ask for the same one share its render.
type renderCache[T sized] struct {
	mutex sync.Mutex
	// snapshot is weak, since that of a large fleet would otherwise keep hundreds of megabytes after the last
	// viewer has left. So a result must not point into it either.
	snapshot weak.Pointer[fleet.Snapshot]
	renders  map[string]*sharedRender[T]
	bytes    int
}

// sharedRender is a result, or the work on it.
type sharedRender[T any] struct {
	// viewers are waiting for it. When the last one leaves, cancel ends the work.
	viewers int
	cancel  context.CancelFunc
	// done is closed once result or err is set.
	done   chan struct{}
	result T
	err    error
}

// get returns the result for a key. The first viewer's goroutine renders it, even if only others still wait.
func (c *renderCache[T]) get(ctx context.Context, snapshot *fleet.Snapshot, key string, render func(context.Context) (T, error)) (T, error) {
	renderCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	shared, isFirst := c.join(snapshot, key, cancel)
	leave := sync.OnceFunc(func() { c.leave(key, shared) })
	defer leave()
	if isFirst {
		defer context.AfterFunc(ctx, leave)()
		shared.err = fleet.CatchPanic(func() (err error) {
			shared.result, err = render(renderCtx)
			return err
		})
		c.finish(key, shared)
	}
	if err := shared.wait(ctx); err != nil {
		var none T
		return none, err
	}
	return shared.result, shared.err
}

// wait pauses a page of runs, since the render may need the viewer's turn to go on after a pause of its own.
func (shared *sharedRender[T]) wait(ctx context.Context) error {
	select {
	case <-shared.done:
		return nil
	default:
	}
	return run.Paused(ctx, func() error {
		select {
		case <-shared.done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func (c *renderCache[T]) join(snapshot *fleet.Snapshot, key string, cancel context.CancelFunc) (shared *sharedRender[T], isFirst bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if of := weak.Make(snapshot); c.renders == nil || c.snapshot != of || len(c.renders) >= maxCachedResults || c.bytes >= maxCachedBytes {
		c.snapshot, c.renders, c.bytes = of, map[string]*sharedRender[T]{}, 0
	}
	if shared = c.renders[key]; shared == nil {
		shared, isFirst = &sharedRender[T]{cancel: cancel, done: make(chan struct{})}, true
		c.renders[key] = shared
	}
	shared.viewers++
	return shared, isFirst
}

// leave ends a render that nobody waits for any more, and keeps later viewers from joining it.
func (c *renderCache[T]) leave(key string, shared *sharedRender[T]) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	select {
	case <-shared.done:
	default:
		if shared.viewers--; shared.viewers == 0 {
			shared.cancel()
			c.forget(key, shared)
		}
	}
}

// finish keeps a result, but not an error, which may have passed by the next request. Nor does it keep one in a
// full cache, as when many renders were waiting.
func (c *renderCache[T]) finish(key string, shared *sharedRender[T]) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if shared.err != nil || c.bytes >= maxCachedBytes {
		c.forget(key, shared)
	} else if c.renders[key] == shared {
		c.bytes += len(key) + shared.result.size()
	}
	close(shared.done)
}

func (c *renderCache[T]) forget(key string, shared *sharedRender[T]) {
	if c.renders[key] == shared {
		delete(c.renders, key)
	}
}
