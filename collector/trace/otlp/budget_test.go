package otlp

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"servescope/collector/archive"
	"servescope/collector/trace"
)

// folderBytes counts the database with its write-ahead log.
func folderBytes(dir string) (bytes int64) {
	for _, name := range must(filepath.Glob(dir + "/traces.db*")) {
		bytes += must(os.Stat(name)).Size()
	}
	return bytes
}

func wantNear(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if math.Abs(got-want) > tolerance*want {
		t.Errorf("%s: got %.4g, want %.4g within %.0f %%", what, got, want, 100*tolerance)
	}
}

// mixed adds requests of which a few fail, are long or queue. It returns the ids of those, and the sorted
// lengths of all with their sum.
func (l *load) mixed(requests int, add func(*load, simulated)) (notable []string, lengths []float64, sum float64) {
	for i := range requests {
		r := l.request(i)
		switch i % 200 {
		case 7:
			r.failure, notable = "out of memory", append(notable, r.id)
		case 90:
			r.decode, notable = 10, append(notable, r.id)
		case 150:
			r.queue, notable = 0.8, append(notable, r.id)
		}
		add(l, r)
		lengths, sum = append(lengths, r.length()), sum+r.length()
	}
	slices.Sort(lengths)
	return notable, lengths, sum
}

// allKept summarizes every live request, and counts the spans of each by its name.
func allKept(t *testing.T, store *archive.Traces) (trace.Summary, map[string]int) {
	summarizer, spans := trace.NewSummarizer(), map[string]int{}
	for until := int64(math.MaxInt64); until > 0; {
		view := must(store.Live(t.Context(), until))
		for row, err := range view.All(t.Context(), trace.Query{}) {
			summarizer.Add(must(row, err))
			spans[row.Name] = len(slices.DeleteFunc(slices.Clone(row.Spans), func(s trace.Span) bool { return s.Kind == trace.Envelope }))
		}
		until = view.FirstRow - 1
	}
	return summarizer.Summary(trace.Origin{}), spans
}

func TestAnOverloadStaysWithinTheBudgetAndKeepsWhatMatters(t *testing.T) {
	const budget, requests = 1 << 20, 6000
	for name, test := range map[string]struct {
		add   func(*load, simulated)
		spans int
	}{"vLLM": {(*load).vllm, 1}, "SGLang": {func(l *load, r simulated) { l.sglang(r, 0) }, 12}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, dir, l := t.Context(), t.TempDir(), newLoad()
			notable, lengths, sum := l.mixed(requests, test.add)
			// A request's spans come over a few seconds, so the budget must hold those of that time.
			store, budget := openStore(t, dir), int64(budget*min(test.spans, 4))
			equal(t, "prune", store.Prune(ctx, time.Now().Add(-7*24*time.Hour), budget), nil)
			bodies, _ := l.exports(512)
			receiver := NewReceiver(store, nil)
			for i, body := range bodies {
				if post(t, receiver, body); i%3 == 0 {
					must(store.Kept(ctx))
				}
				if size := folderBytes(dir); size > budget*5/4 {
					t.Fatalf("after %d exports the files have %d bytes, with a budget of %d", i+1, size, budget)
				}
			}

			all, spans := allKept(t, store)
			for _, id := range notable {
				equal(t, "the spans of a failed or slow request", spans[id], test.spans)
			}
			equal(t, "sampled, and said to be", []bool{all.Rows < requests/2, !must(store.Kept(ctx)).SampledUntil.IsZero()}, "[true true]")
			equal(t, "failures", all.ErrorSpans, requests/200)
			wantNear(t, "requests", float64(all.Own.Count), requests, 0.02)
			wantNear(t, "their time", all.Own.SumMs/1000, sum, 0.05)
			wantNear(t, "p50", all.Own.P50.Seconds(), lengths[requests/2], 0.15)
			wantNear(t, "max", all.Own.Max.Seconds(), lengths[requests-1], 0.001)

			equal(t, "prune", store.Prune(ctx, time.Now().Add(time.Hour), budget), nil)
			if size := folderBytes(dir); size > budget/4 {
				t.Errorf("the files still have %d bytes once all requests have expired", size)
			}
		})
	}
}

func TestOneLargeExportAndOneLargeRequestStayWithinTheBudget(t *testing.T) {
	t.Parallel()
	const budget = 1 << 20
	dir, l := t.TempDir(), newLoad()
	store := openStore(t, dir)
	equal(t, "prune", store.Prune(t.Context(), time.Now().Add(-time.Hour), budget), nil)
	for i := range 8000 {
		r := l.request(4 * i)
		r.failure = "all fail, so none is sampled out"
		l.vllm(r)
	}
	traceID := l.newTraceID()
	for range 2000 {
		l.span("vllm-0", l.request(0), traceID, [8]byte{}, "one of many", 0, 1, nil)
	}
	bodies, _ := l.exports(math.MaxInt)
	receiver := NewReceiver(store, nil)
	post(t, receiver, bodies[0])
	live, sender := must(store.Live(t.Context(), 0)), receiver.Senders()[0]
	equal(t, "size, and the latest requests", []any{folderBytes(dir) <= budget*5/4, live.LastRow, live.SampledOut}, "[true 8000 0]")
	equal(t, "sender", []any{sender.Spans, sender.LastRejection[38:]},
		"[8000 : its spans are larger than the limit of 64 KiB for one request, which grows with --retention-size]")
}

// The store is never closed, as after kill -9.
func TestRequestsAreWholeAcrossKills(t *testing.T) {
	t.Parallel()
	dir, l := t.TempDir(), newLoad()
	for i := range 40 {
		l.sglang(l.request(i), 5)
	}
	bodies, spans := l.exports(32)
	for i, body := range bodies {
		store := openStore(t, dir)
		if post(t, NewReceiver(store, nil), body); i%4 == 0 {
			must(store.Live(t.Context(), 0))
		}
		if i%5 == 0 { // the reply was lost
			post(t, NewReceiver(openStore(t, dir), nil), body)
		}
	}
	live := must(openStore(t, dir).Live(t.Context(), 0))
	equal(t, "requests", []any{live.Rows, live.Spans, live.Calls.Count, len(live.Sides)}, []any{40, spans, 40, 2})
}

// A request that is written for each export, or a statement for each span, shows as allocations.
func TestASpanCostsFewAllocations(t *testing.T) {
	for i, limit := range []float64{150, 40, 40, 20} {
		w, l := workloads[i], newLoad()
		for i := range w.requests / 8 {
			w.add(l, l.request(i))
		}
		bodies, spans := l.exports(w.batch)
		var store *archive.Traces
		perSpan := testing.AllocsPerRun(1, func() {
			store = openStore(t, t.TempDir())
			receiver := NewReceiver(store, nil)
			for _, body := range bodies {
				post(t, receiver, body)
			}
			must(store.Kept(t.Context()))
		}) / float64(spans)
		if perSpan > limit {
			t.Errorf("%s: %.0f allocations for each span, want at most %.0f", w.name, perSpan, limit)
		}
	}
}

// peakBytes watches the files during some work, since the log is cut after a large transaction.
func peakBytes(dir string, work func()) (peak int64) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for {
		select {
		case <-done:
			return max(peak, folderBytes(dir))
		case <-time.After(200 * time.Microsecond):
			peak = max(peak, folderBytes(dir))
		}
	}
}

func TestNoShapeOfLoadPassesTheBudget(t *testing.T) {
	const budget = 4 << 20
	large := map[string]any{}
	for i := range 55 {
		large[fmt.Sprint(i)] = strings.Repeat("x", 4000)
	}
	calls := func(o *overloaded, server, failure string, traces, each int) {
		for i := range traces {
			r, traceID := o.request(i), o.newTraceID()
			r.failure = failure
			r.markFailure(o.span(server, r, traceID, [8]byte{}, "agent", 0, 1, map[string]any{"rid": strings.Repeat(r.id, 6)}))
			for range each {
				o.span(server, r, traceID, [8]byte{}, "llm_request", 1, 2, nil)
			}
		}
		o.send(512)
	}
	for name, send := range map[string]func(*overloaded){
		"one endless trace with a long error": func(o *overloaded) { calls(o, "a", strings.Repeat("e", 4000), 1, 5000) },
		"many calls of a long name":           func(o *overloaded) { calls(o, strings.Repeat("a", 250), strings.Repeat("e", 4000), 60, 100) },
		"large requests": func(o *overloaded) {
			for i := range 60 {
				r := o.request(i)
				r.failure = strings.Repeat("lost", i/20%2)
				r.markFailure(o.span("a", r, o.newTraceID(), [8]byte{}, "llm_request", 0, r.length(), large))
			}
			o.send(4)
		},
		"requests of all sizes that wait, and then grow": func(o *overloaded) {
			var traceIDs [][16]byte
			for i := range 400 {
				attrs := map[string]any{"note": strings.Repeat("x", 10*i)}
				if i%10 == 0 {
					attrs = large
				}
				traceIDs = append(traceIDs, o.span("a", o.request(i), o.newTraceID(), [8]byte{1}, "llm_request", 0, 1, attrs).TraceID())
				o.span("a", o.request(i), traceIDs[max(0, i-30)], [8]byte{1}, "more", 0, 1, nil)
			}
			o.send(16)
		},
		"one export that adds to many large requests": func(o *overloaded) {
			var traceIDs [][16]byte
			for i := range 15 {
				traceIDs = append(traceIDs, o.span("a", o.request(i), o.newTraceID(), [8]byte{}, "llm_request", 0, 1, large).TraceID())
			}
			o.send(1)
			for i, traceID := range traceIDs {
				o.span("a", o.request(i), traceID, [8]byte{}, "more", 0, 1, nil)
			}
			o.send(512)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o, spans := newOverloaded(t, budget), 0
			peak := peakBytes(o.dir, func() {
				send(o)
				spans = must(o.store.Live(t.Context(), 0)).Spans
			})
			if peak > budget*5/4 || spans == 0 {
				t.Errorf("the files had %d bytes and %d spans, with a budget of %d", peak, spans, budget)
			}
			equal(t, "prune", o.store.Prune(t.Context(), time.Now().Add(time.Hour), budget), nil)
			equal(t, "the space is given back", folderBytes(o.dir) < budget/4, true)
		})
	}
}
