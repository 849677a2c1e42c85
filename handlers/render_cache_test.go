package handlers

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/labstack/echo/v4"

	"servescope/collector/fleet"
	"servescope/collector/run"
)

// heldRenders serves /charts/held and /runs/large, whose renders last until release is closed or they are stopped.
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
	quick := s.perSnapshot(func(context.Context, *request) (*document, error) { return newDocument(htmlType, nil), nil })
	held := func(ctx context.Context, _ *request) (*document, error) {
		h.begun.Add(1)
		select {
		case <-h.release:
			return newDocument(svgType, []byte("drawn")), nil
		case <-ctx.Done():
			h.cancelled.Add(1)
			return nil, ctx.Err()
		}
	}
	h.routes.GET("/", quick)
	h.routes.GET("/runs/small", quick)
	h.routes.GET("/charts/held", s.perSnapshot(held))
	h.routes.GET("/runs/large", s.perSnapshot(func(ctx context.Context, r *request) (*document, error) {
		return s.runCharts.get(ctx, nil, r.cacheKey(), func(ctx context.Context) (doc *document, err error) {
			err = run.Paused(ctx, func() (err error) {
				doc, err = held(ctx, r)
				return err
			})
			return doc, err
		})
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

func TestViewersOfALargeRunBlockNoOtherRun(t *testing.T) {
	for name, pages := range map[string]int{"who share a render": 1, "who have their own": 100} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				queues := newWorkQueues(false)
				h := newHeldRenders(queues)
				_, firstLeaves := h.view(t, "/runs/large?percentile=0")
				var replies []*httptest.ResponseRecorder
				for i := range 2 * cap(queues.imports.running) {
					reply, _ := h.view(t, fmt.Sprint("/runs/large?percentile=", i%pages))
					replies = append(replies, reply)
				}
				if reply, _ := h.view(t, "/runs/small"); reply.Code != http.StatusOK {
					t.Errorf("the other run got %d", reply.Code)
				}
				firstLeaves()
				close(h.release)
				synctest.Wait()
				for i, reply := range replies {
					if reply.Body.String() != "drawn" {
						t.Errorf("viewer %d got %d %q", i, reply.Code, reply.Body)
					}
				}
				if running, waiting := len(queues.imports.running), queues.imports.waiting.Load(); running > 0 || waiting != 0 {
					t.Errorf("%d still run, and %d wait", running, waiting)
				}
			})
		})
	}
}

func TestAPageOfARunMayOutlastTheServersDeadline(t *testing.T) {
	h := newHeldRenders(newWorkQueues(false))
	close(h.release)
	server := httptest.NewUnstartedServer(h.routes)
	server.Config.WriteTimeout = time.Nanosecond
	server.Start()
	defer server.Close()
	reply, err := server.Client().Get(server.URL + "/runs/large") //nolint:noctx // the render does not wait
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		t.Errorf("got %d", reply.StatusCode)
	}
}

func TestRendersThatEndTogetherDoNotOverfillTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache renderCache[*document]
		release, doc := make(chan struct{}), &document{body: make([]byte, maxCachedBytes/4)}
		for i := range 20 {
			go func() {
				_, _ = cache.get(t.Context(), nil, fmt.Sprint(i), func(context.Context) (*document, error) {
					<-release
					return doc, nil
				})
			}()
		}
		synctest.Wait()
		close(release)
		if synctest.Wait(); len(cache.renders) != 4 {
			t.Errorf("the cache keeps %d results, each a quarter of its size", len(cache.renders))
		}
	})
}

// A context wakes its waiters before it tells its children, so a viewer can return before an AfterFunc is due.
func TestAViewerWhoLeavesIsAlwaysCountedOut(t *testing.T) {
	for range 10 {
		synctest.Test(t, func(t *testing.T) {
			var cache renderCache[*document]
			var viewers sync.WaitGroup
			ctx, leave := context.WithCancel(t.Context())
			for range 500 {
				viewers.Go(func() {
					_, _ = cache.get(ctx, nil, "", func(ctx context.Context) (*document, error) {
						<-ctx.Done()
						return nil, ctx.Err()
					})
				})
			}
			synctest.Wait()
			leave()
			if synctest.Wait(); len(cache.renders) > 0 {
				t.Errorf("the render goes on for %d viewers", cache.renders[""].viewers)
				cache.renders[""].cancel()
			}
			viewers.Wait()
		})
	}
}
