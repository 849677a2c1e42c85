package otlp

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"servescope/collector/archive"
	"servescope/collector/trace"
)

// overloaded is a store with a small budget, and a load to send to it.
type overloaded struct {
	*load
	t     *testing.T
	dir   string
	store *archive.Traces
}

func newOverloaded(t *testing.T, budget int64) *overloaded {
	o := &overloaded{load: newLoad(), t: t, dir: t.TempDir()}
	o.store = openStore(t, o.dir)
	o.prune(budget)
	return o
}

func (o *overloaded) prune(budget int64) {
	equal(o.t, "prune", o.store.Prune(o.t.Context(), time.Now().Add(-7*24*time.Hour), budget), nil)
}

// send exports the spans that have been added, and returns the exports.
func (o *overloaded) send(batchSize int) [][]byte {
	bodies, _ := o.exports(batchSize)
	o.post(bodies)
	return bodies
}

func (o *overloaded) post(bodies [][]byte) {
	for _, body := range bodies {
		post(o.t, NewReceiver(o.store, nil), body)
	}
}

// engine adds a request's span, and returns its ids.
func (l *load) engine(r simulated, parent pcommon.SpanID) (pcommon.TraceID, pcommon.SpanID) {
	s := l.span("vllm", r, l.newTraceID(), parent, "llm_request", 0, r.length(), map[string]any{
		"gen_ai.request.id": r.id, "gen_ai.latency.time_to_first_token": r.queue + r.prefill, "note": strings.Repeat("x", 300),
	})
	r.markFailure(s)
	return s.TraceID(), s.SpanID()
}

func TestSpansThatComeAfterTheSamplingDoNotChangeTheEstimates(t *testing.T) {
	t.Parallel()
	const requests = 3000
	o := newOverloaded(t, 1<<20)
	var addLate []func()
	for i := range requests {
		r := o.request(i)
		traceID, spanID := o.engine(r, pcommon.SpanID{})
		addLate = append(addLate, func() { o.span("vllm", r, traceID, spanID, "detokenize", 0.5, 0.51, nil) })
	}
	bodies := o.send(64)
	for _, add := range addLate {
		add()
	}
	o.send(64)
	o.post(bodies[:len(bodies)/2]) // their replies were lost
	all, _ := allKept(t, o.store)
	equal(t, "sampled; requests, calls and spans", []any{all.Rows < requests/2, all.Own.Count, all.Calls.Count, all.Spans}, []any{true, requests, requests, 2 * requests})
	wantNear(t, "p50", all.Own.P50.Seconds(), 2.17, 0.25)
}

func TestAFailureThatComesAfterTheSamplingIsKeptAndCountedOnce(t *testing.T) {
	t.Parallel()
	o := newOverloaded(t, 1<<20)
	var addLate []func()
	for i := range 3000 {
		r := o.request(i)
		traceID, spanID := o.engine(r, pcommon.SpanID{})
		r.failure = "lost"
		addLate = append(addLate, func() { r.markFailure(o.span("vllm", r, traceID, spanID, "detokenize", 0.5, 0.51, nil)) })
	}
	o.send(64)
	for _, add := range addLate[:300] {
		add()
	}
	o.send(64)
	all, _ := allKept(t, o.store)
	equal(t, "failures", all.ErrorSpans, 300)
}

func TestARequestIsNotSampledWhileAPartOfItIsMissing(t *testing.T) {
	// Each adds a request that fails in the spans of a server that is named late.
	for name, test := range map[string]struct {
		add   func(*load, simulated)
		spans int
	}{
		"SGLang's prefill server": {func(l *load, r simulated) {
			r.failure = ""
			l.sglang(r, 0)
			prefill := fmt.Sprint("prefill-", r.number%2)
			l.byServer[prefill][0].Status().SetCode(ptrace.StatusCodeError)
			l.byServer["late"] = append(l.byServer["late"], l.byServer[prefill]...)
			delete(l.byServer, prefill)
		}, 12},
		"vLLM's decode server": {func(l *load, r simulated) {
			l.span("a", r, l.newTraceID(), pcommon.SpanID{}, "llm_request", 0, 0.2, map[string]any{"gen_ai.request.id": r.id, "gen_ai.request.max_tokens": 1})
			r.markFailure(l.span("late", r, l.newTraceID(), pcommon.SpanID{}, "llm_request", 0.2, 2, map[string]any{"gen_ai.request.id": r.id}))
		}, 2},
		"a gateway": {func(l *load, r simulated) {
			gateway := l.span("late", r, pcommon.TraceID{}, pcommon.SpanID{}, "POST", 0, 4, nil)
			r.markFailure(gateway)
			r.failure = ""
			traceID, _ := l.engine(r, gateway.SpanID())
			gateway.SetTraceID(traceID)
		}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOverloaded(t, 1<<20)
			var failed []string
			for i := range 2500 {
				if r := o.request(i); i < 400 && i%20 == 0 {
					r.failure, failed = "lost", append(failed, r.id)
					test.add(o.load, r)
				} else {
					o.engine(r, pcommon.SpanID{})
				}
			}
			late := map[string][]ptrace.Span{"late": o.byServer["late"]}
			delete(o.byServer, "late")
			o.send(8)
			maps.Copy(o.byServer, late)
			o.send(8)
			all, spans := allKept(t, o.store)
			equal(t, "sampled; requests and failures", []any{all.SampledOut > 0, all.Own.Count, all.ErrorSpans}, []any{true, 2500, len(failed)})
			for _, id := range failed {
				equal(t, "the spans of a failed request", spans[id], test.spans)
			}
		})
	}
}

// Its failures would be deleted to make room for the requests that wait.
func TestRequestsWhoseOtherSpansNeverComeAreSampled(t *testing.T) {
	t.Parallel()
	const requests = 5000
	o := newOverloaded(t, 2<<20)
	o.mixed(requests, func(l *load, r simulated) {
		r.markFailure(l.span("prefill", r, l.newTraceID(), pcommon.SpanID{}, "prefill Req 1", 0, r.length(), map[string]any{"note": strings.Repeat("x", 400)}))
	})
	o.send(64)
	all, _ := allKept(t, o.store)
	equal(t, "requests and failures", []int{all.Own.Count, all.ErrorSpans}, []int{requests, requests / 200})
}

func TestAFailedStepFailsItsRequest(t *testing.T) {
	t.Parallel()
	o := newOverloaded(t, 1<<30)
	o.sglang(o.request(0), 5)
	steps := o.byServer["decode-0"]
	simulated{failure: "lost"}.markFailure(steps[len(steps)-1])
	o.send(4)
	equal(t, "errors", must(o.store.Live(t.Context(), 0)).Errors, "[{lost 1}]")
}

func TestTheMeanTTFTOfAnInstanceIsNotThatOfItsSlowRequests(t *testing.T) {
	t.Parallel()
	o := newOverloaded(t, 1<<20)
	for i := range 4000 {
		r := o.request(i)
		if i%200 < 4 {
			r.queue = 5
		}
		o.vllm(r)
	}
	o.send(16)
	var known int
	for i := range 4 {
		from := o.start.Add(-time.Millisecond)
		q := archive.VisitQuery{Names: []string{fmt.Sprint("vllm-", i)}, From: from, To: from.Add(20 * time.Second)}
		series := must(o.store.TTFT(t.Context(), q, 20))
		for step, mean := range series[0].Points {
			// One in 50 takes 5,150 ms, and the others 170.
			if mean.Value.AtLeast(5000) || !series[1].Points[step].Value.AtLeast(5000) {
				t.Errorf("%s, second %d: the mean is %v and the highest %v", q.Names, step, mean.Value, series[1].Points[step].Value)
			} else if mean.Value.IsKnown() {
				known++
			}
		}
	}
	equal(t, "enough means are known", known >= 20, true)
}

// The store is never closed, as after kill -9.
func TestAFailureInTheInboxKeepsItsRequestFromTheSampling(t *testing.T) {
	t.Parallel()
	const budget = 1 << 20
	o, failed := newOverloaded(t, budget), map[string]func(){}
	for i := range 800 {
		r := o.request(i)
		traceID, spanID := o.engine(r, pcommon.SpanID{})
		if r.failure = "lost"; i < 20 {
			failed[r.id] = func() { r.markFailure(o.span("vllm", r, traceID, spanID, "detokenize", 0.5, 0.51, nil)) }
		}
	}
	o.send(64)
	o.prune(budget + 1) // a new budget empties the inbox
	equal(t, "nothing is sampled so far", must(o.store.Kept(t.Context())).SampledUntil.IsZero(), true)
	for _, add := range failed {
		add()
	}
	o.send(64)
	var log []*trace.Row
	for i := range 1000 {
		now := trace.Stamp(time.Now().UnixNano())
		log = append(log, &trace.Row{Name: fmt.Sprint(i), Start: now, Own: time.Second, Spans: []trace.Span{{ID: "request", Start: now, End: now.Add(time.Second)}}})
	}
	equal(t, "a Proxy's log fills the space", o.store.Add(t.Context(), log), nil)
	all, spans := allKept(t, openStore(t, o.dir))
	equal(t, "sampled; requests", []any{all.SampledOut > 0, all.Own.Count}, "[true 1800]")
	for id := range failed {
		equal(t, "the spans of a failed request", spans[id], 2)
	}
}

// The store is never closed, as after kill -9.
func TestRequestsThatWaitInTheInboxSurviveKills(t *testing.T) {
	t.Parallel()
	const budget, requests = 4 << 20, 600
	o := newOverloaded(t, budget)
	for i := range requests {
		o.sglang(o.request(i), 2)
	}
	bodies, spans := o.exports(64)
	for some := range slices.Chunk(bodies, 35) {
		o.post(some)
		o.store = openStore(t, o.dir)
		o.prune(budget)
	}
	live := must(o.store.Live(t.Context(), 0))
	equal(t, "requests, spans and calls", []int{live.Rows, live.Spans, live.Calls.Count}, []int{requests, spans, requests})
}
