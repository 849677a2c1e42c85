package handlers

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"servescope/collector/run"
)

const (
	// A page of up to shortRange is light work.
	shortRange = time.Hour
	// maxWaitingRenders may wait for their turn in each queue.
	maxWaitingRenders = 1000
	// Renders mostly wait if history is in another program, so then this many times more run at once.
	remoteFactor                     = 4
	longTimelinesAtOnce              = 2
	uploadsAtOnce, maxWaitingUploads = 2, 16
)

// workQueue bounds how much of one kind of work runs at once, and how much waits.
type workQueue struct {
	// kind names the work in the plural.
	kind       string
	running    chan struct{}
	waiting    atomic.Int64
	maxWaiting int64
}

func newWorkQueue(kind string, atOnce int, maxWaiting int64) *workQueue {
	return &workQueue{kind: kind, running: make(chan struct{}, atOnce), maxWaiting: maxWaiting}
}

// turn is one piece of work's place in a workQueue. One goroutine uses it.
type turn struct {
	queue *workQueue
	held  bool
}

// enter waits for a turn. The caller must call leave.
func (q *workQueue) enter(ctx context.Context) (*turn, error) {
	t := &turn{queue: q}
	return t, t.take(ctx)
}

func (t *turn) take(ctx context.Context) error { return t.pause(ctx, func() error { return nil }) }

// pause gives up the turn, calls slow, and waits for another turn. All of that counts as waiting.
func (t *turn) pause(ctx context.Context, slow func() error) error {
	q := t.queue
	defer q.waiting.Add(-1)
	if q.waiting.Add(1) > q.maxWaiting {
		return refusal{
			status:  http.StatusServiceUnavailable,
			message: fmt.Sprintf("servescope is busy: the limit of %d %s are waiting. Try again in a moment.", q.maxWaiting, q.kind),
		}
	}
	t.leave()
	err := slow()
	select {
	case q.running <- struct{}{}:
		t.held = true
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *turn) leave() {
	if t.held {
		t.held = false
		<-t.queue.running
	}
}

// workQueues keep the live pages quick, whatever else is asked for.
type workQueues struct{ light, heavy, imports, timelines, uploads *workQueue }

func newWorkQueues(remoteHistory bool) workQueues {
	cores := runtime.GOMAXPROCS(0)
	light, heavy := max(4, cores), max(2, cores/2)
	if remoteHistory {
		light, heavy = remoteFactor*light, remoteFactor*heavy
	}
	return workQueues{
		light:     newWorkQueue("pages", light, maxWaitingRenders),
		heavy:     newWorkQueue("pages of long ranges or earlier times", heavy, maxWaitingRenders),
		imports:   newWorkQueue("pages of runs and traces", max(8, cores), maxWaitingRenders),
		timelines: newWorkQueue("long timelines", longTimelinesAtOnce, maxWaitingRenders),
		uploads:   newWorkQueue("uploads and rebuilds", uploadsAtOnce, maxWaitingUploads),
	}
}

// render runs a renderer in its turn.
func (q workQueues) render(ctx context.Context, r *request, render renderer) (*document, error) {
	queue := q.light
	if r.showsImports() {
		queue = q.imports
	} else if r.isHeavy() {
		queue = q.heavy
	}
	turn, err := queue.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer turn.leave()
	if r.showsImports() {
		ctx = run.WithPause(ctx, turn.pause)
	}
	return render(ctx, r)
}

// isHeavy reports whether a reply reads much of the history, or rebuilds an earlier Snapshot.
func (r *request) isHeavy() bool {
	span, _ := r.rangeParam() // a bad one is refused in its turn
	if from, to, err := r.zoomParam(); err == nil {
		span = to.Sub(from)
	}
	return span > shortRange || r.Params.Get("at") != "" || strings.HasPrefix(r.path, "/report")
}
