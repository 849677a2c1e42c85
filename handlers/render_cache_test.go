package handlers

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/labstack/echo/v4"

	"servescope/collector/fleet"
)

// heldRenders serves /charts/held, whose renders last until release is closed or they are stopped.
type heldRenders struct {
	routes           *echo.Echo
	release          chan struct{}
	begun, cancelled atomic.Int64
	log              strings.Builder
}

func newHeldRenders(queues workQueues) *heldRenders {
	h, snapshot := &heldRenders{routes: echo.New(), release: make(chan struct{})}, &fleet.Snapshot{At: time.Now()}
	s := &server{queues: queues, Config: Config{
		Snapshot: func() *fleet.Snapshot { return snapshot }, Now: time.Now,
		Log: slog.New(slog.NewTextHandler(&h.log, nil)),
	}}
	h.routes.HTTPErrorHandler = s.handleError
	h.routes.GET("/", s.perSnapshot(func(context.Context, *request) (*document, error) { return newDocument(htmlType, nil), nil }))
	h.routes.GET("/charts/held", s.perSnapshot(func(ctx context.Context, _ *request) (*document, error) {
		h.begun.Add(1)
		select {
		case <-h.release:
			return newDocument(svgType, []byte("drawn")), nil
		case <-ctx.Done():
			h.cancelled.Add(1)
			return nil, ctx.Err()
		}
	}))
	return h
}

// view asks for a path, and returns once the request has ended or waits.
func (h *heldRenders) view(t *testing.T, path string) (reply *httptest.ResponseRecorder, leave func()) {
	ctx, cancel := context.WithCancel(t.Context())
	reply = httptest.NewRecorder()
	reply.Code = 0
	go h.routes.ServeHTTP(reply, httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil))
	synctest.Wait()
	return reply, func() { cancel(); synctest.Wait() }
}

func (h *heldRenders) want(t *testing.T, when string, begun, cancelled int64) {
	t.Helper()
	if h.begun.Load() != begun || h.cancelled.Load() != cancelled {
		t.Errorf("%s, %d renders have begun and %d were stopped, want %d and %d", when, h.begun.Load(), h.cancelled.Load(), begun, cancelled)
	}
}

func TestARenderStopsWhenItsLastViewerLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHeldRenders(newWorkQueues(false))
		_, firstLeaves := h.view(t, "/charts/held")
		_, secondLeaves := h.view(t, "/charts/held")
		firstLeaves()
		h.want(t, "while one viewer waits", 1, 0)
		secondLeaves()
		h.want(t, "once both have left", 1, 1)

		_, thirdLeaves := h.view(t, "/charts/held")
		fourth, _ := h.view(t, "/charts/held")
		thirdLeaves()
		close(h.release)
		synctest.Wait()
		fifth, _ := h.view(t, "/charts/held")
		h.want(t, "after three more viewers", 2, 1)
		if fourth.Body.String() != "drawn" || fifth.Body.String() != "drawn" || h.log.Len() > 0 {
			t.Errorf("the viewers who stayed got %q and %q, and the log has %q", fourth.Body, fifth.Body, h.log.String())
		}
	})
}

func TestLongChartsWaitInABoundedQueueOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queues := newWorkQueues(false)
		h, atOnce := newHeldRenders(queues), int64(cap(queues.heavy.running))
		var leaving []func()
		for i := range atOnce + maxWaitingRenders {
			_, leave := h.view(t, fmt.Sprintf("/charts/held?range=7d&width=%d", i))
			leaving = append(leaving, leave)
		}
		h.want(t, "with a full queue", atOnce, 0)
		if reply, _ := h.view(t, "/charts/held?zoom=0-86400"); reply.Code != http.StatusServiceUnavailable || !strings.Contains(reply.Body.String(), "limit of 1000") {
			t.Errorf("one more got %d", reply.Code)
		}
		if reply, _ := h.view(t, "/"); reply.Code != http.StatusOK {
			t.Errorf("the overview got %d", reply.Code)
		}
		for _, leave := range leaving[atOnce:] {
			leave()
		}
		for _, leave := range leaving[:atOnce] {
			leave()
		}
		h.want(t, "once all have left", atOnce, atOnce)
	})
}
