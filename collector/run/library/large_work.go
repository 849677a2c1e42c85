package library

import (
	"context"
	"slices"

	"servescope/collector/run"
)

// A run is large from so many requests, or with files of so many bytes, unpacked.
const largeRequests, largeBytes = 100_000, 32 << 20

func isLarge(info run.Info) bool {
	return info.Summary.Client.Requests.AtLeast(largeRequests) || slices.ContainsFunc(info.Originals, func(o run.Original) bool { return o.Bytes > largeBytes })
}

// largeTurn lets one large run at a time be imported, rebuilt or converted, to bound the memory. Small ones never wait.
type largeTurn struct {
	ctx    context.Context
	work   chan struct{}
	held   bool
	parsed int64
}

// newLargeTurn returns a turn that is not yet held. The caller must call release.
func (l *Library) newLargeTurn(ctx context.Context) *largeTurn {
	return &largeTurn{ctx: ctx, work: l.largeWork}
}

// takeIf waits for the turn if the run is large.
func (t *largeTurn) takeIf(large bool) error {
	if !large || t.held {
		return nil
	}
	select {
	case t.work <- struct{}{}:
		t.held = true
		return nil
	case <-t.ctx.Done():
		return t.ctx.Err()
	}
}

// Write counts what is parsed. An import cannot tell its size beforehand: a file may be gzipped, or join a large run.
func (t *largeTurn) Write(p []byte) (int, error) {
	t.parsed += int64(len(p))
	return len(p), t.takeIf(t.parsed > largeBytes)
}

func (t *largeTurn) release() {
	if t.held {
		t.held = false
		<-t.work
	}
}
