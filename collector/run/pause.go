package run

import "context"

// A Pause calls slow, and lets its caller's other work go first meanwhile.
type Pause func(ctx context.Context, slow func() error) error

type pauseKey struct{}

// WithPause returns a context under which the slow work of a large run, and any wait for it, goes through pause.
// A server uses it to keep such waits from filling its queue.
func WithPause(ctx context.Context, pause Pause) context.Context {
	return context.WithValue(ctx, pauseKey{}, pause)
}

// Paused calls slow through the context's Pause, if it has one.
func Paused(ctx context.Context, slow func() error) error {
	if pause, ok := ctx.Value(pauseKey{}).(Pause); ok {
		return pause(ctx, slow)
	}
	return slow()
}
