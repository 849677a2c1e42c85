package otlp

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"syscall"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"servescope/collector/archive"
)

// load makes up the spans of a fleet that starts 200 requests a second, and exports them as its servers would.
type load struct {
	random   *rand.Rand
	start    time.Time
	byServer map[string][]ptrace.Span
}

func newLoad() *load {
	return &load{rand.New(rand.NewPCG(1, 2)), time.Now().Add(-time.Hour), map[string][]ptrace.Span{}}
}

// simulated is one request, with its times in seconds.
type simulated struct {
	number                 int
	id, failure            string
	queue, prefill, decode float64
}

func (r simulated) length() float64 { return r.queue + r.prefill + r.decode }

func (l *load) request(number int) simulated {
	id := fmt.Sprintf("chatcmpl-%016x%016x", l.random.Uint64(), l.random.Uint64())
	return simulated{number, id, "", 0.01 + 0.02*l.random.Float64(), 0.1 + 0.1*l.random.Float64(), 1 + 2*l.random.Float64()}
}

func (l *load) newTraceID() (id pcommon.TraceID) {
	binary.BigEndian.PutUint64(id[:], l.random.Uint64())
	binary.BigEndian.PutUint64(id[8:], l.random.Uint64())
	return id
}

// span adds a span of a server. Its times are seconds from the request's start.
func (l *load) span(server string, r simulated, traceID pcommon.TraceID, parent pcommon.SpanID, name string, from, to float64, attrs map[string]any) ptrace.Span {
	at := func(seconds float64) pcommon.Timestamp {
		return pcommon.NewTimestampFromTime(l.start.Add(time.Duration(r.number)*5*time.Millisecond + time.Duration(seconds*1e9)))
	}
	s := ptrace.NewSpan()
	s.SetName(name)
	s.SetTraceID(traceID)
	s.SetSpanID(pcommon.SpanID(binary.BigEndian.AppendUint64(nil, l.random.Uint64())))
	s.SetParentSpanID(parent)
	s.SetStartTimestamp(at(from))
	s.SetEndTimestamp(at(to))
	_ = s.Attributes().FromRaw(attrs) // they are all of types that it takes
	l.byServer[server] = append(l.byServer[server], s)
	return s
}

func (r simulated) markFailure(s ptrace.Span) {
	if r.failure != "" {
		s.Status().SetCode(ptrace.StatusCodeError)
		s.Status().SetMessage(r.failure)
	}
}

// vllm adds the request's one span, on one of four servers.
func (l *load) vllm(r simulated) {
	r.markFailure(l.span(fmt.Sprint("vllm-", r.number%4), r, l.newTraceID(), pcommon.SpanID{}, "llm_request", 0, r.length(), map[string]any{
		"gen_ai.request.id": r.id, "gen_ai.request.max_tokens": 512, "gen_ai.request.temperature": 0.7, "gen_ai.request.top_p": 0.95,
		"gen_ai.usage.prompt_tokens": int(5000 * r.prefill), "gen_ai.usage.completion_tokens": int(50 * r.decode),
		"gen_ai.latency.time_in_queue": r.queue, "gen_ai.latency.time_in_model_prefill": r.prefill, "gen_ai.latency.time_in_model_decode": r.decode,
		"gen_ai.latency.time_to_first_token": r.queue + r.prefill, "gen_ai.latency.e2e": r.length(),
	}))
}

// sglang adds the request's 12 spans, of a prefill and a decode server with trace ids of their own, and a
// span for each of some decode steps.
func (l *load) sglang(r simulated, steps int) {
	firstToken := r.queue + r.prefill
	side := func(role, label string, stages []string, ends ...float64) (last ptrace.Span) {
		server, traceID, end := fmt.Sprint(role, "-", r.number%2), l.newTraceID(), ends[len(ends)-1]
		root := l.span(server, r, traceID, pcommon.SpanID{}, role+" Req "+r.id[9:17], 0, end, map[string]any{
			"rid": r.id, "bootstrap_room": fmt.Sprintf("%#x", r.number+1), "gen_ai.latency.time_to_first_token": firstToken,
			"gen_ai.usage.prompt_tokens": int(5000 * r.prefill), "gen_ai.usage.completion_tokens": int(50 * r.decode),
		})
		process := l.span(server, r, traceID, root.SpanID(), label+" [TP 0]", 0, end, map[string]any{"thread_label": label, "tp_rank": 0, "pid": 4242, "host_id": "9f3c"})
		var from float64
		for i, stage := range stages {
			last, from = l.span(server, r, traceID, process.SpanID(), role+"_"+stage, from, ends[i], nil), ends[i]
		}
		if role == "decode" {
			r.markFailure(process)
		}
		return last
	}
	side("prefill", "Prefill Scheduler", []string{"bootstrap", "waiting", "forward", "transfer_kv_cache"}, 0.005, r.queue, firstToken-0.02, firstToken)
	forward := side("decode", "Decode Scheduler", []string{"bootstrap", "transferred", "waiting", "forward"}, 0.005, firstToken, firstToken+0.002, r.length())
	for i := range steps {
		each := r.decode / float64(steps+1)
		l.span(fmt.Sprint("decode-", r.number%2), r, forward.TraceID(), forward.SpanID(), "decode_loop", firstToken+float64(i)*each, firstToken+float64(i+1)*each, nil)
	}
}

// exports returns each server's spans in batches, in the order in which they end, and counts the spans.
func (l *load) exports(batchSize int) (bodies [][]byte, spans int) {
	type export struct {
		sent pcommon.Timestamp
		body []byte
	}
	var all []export
	for server, ended := range l.byServer {
		slices.SortStableFunc(ended, func(a, b ptrace.Span) int { return cmp.Compare(a.EndTimestamp(), b.EndTimestamp()) })
		for batch := range slices.Chunk(ended, batchSize) {
			traces, sent := ptrace.NewTraces(), batch[len(batch)-1].EndTimestamp()
			resource := traces.ResourceSpans().AppendEmpty()
			resource.Resource().Attributes().PutStr("service.instance.id", server)
			into := resource.ScopeSpans().AppendEmpty().Spans()
			for _, s := range batch {
				s.MoveTo(into.AppendEmpty())
			}
			all, spans = append(all, export{sent, must(new(ptrace.ProtoMarshaler).MarshalTraces(traces))}), spans+len(batch)
		}
	}
	clear(l.byServer)
	slices.SortFunc(all, func(a, b export) int { return cmp.Compare(a.sent, b.sent) })
	for _, e := range all {
		bodies = append(bodies, e.body)
	}
	return bodies, spans
}

func post(tb testing.TB, receiver *Receiver, body []byte) {
	tb.Helper()
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(tb.Context(), http.MethodPost, "/", bytes.NewReader(body))
	r.Header.Set("Content-Type", protobufType)
	if receiver.ServeHTTP(w, r); w.Code != http.StatusOK {
		tb.Fatalf("status %d: %s", w.Code, w.Body)
	}
}

// workloads have about 24,000 spans each.
var workloads = []struct {
	name            string
	requests, batch int
	add             func(*load, simulated)
}{
	{"vLLM", 24_000, 512, (*load).vllm},
	{"SGLang", 2000, 512, func(l *load, r simulated) { l.sglang(r, 0) }},
	{"SGLang in batches of 64", 2000, 64, func(l *load, r simulated) { l.sglang(r, 0) }},
	{"SGLang with steps", 400, 64, func(l *load, r simulated) { l.sglang(r, 48) }},
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// BenchmarkLiveSpans measures all from an export's body to its commit.
func BenchmarkLiveSpans(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			l := newLoad()
			for i := range w.requests {
				w.add(l, l.request(i))
			}
			bodies, spans := l.exports(w.batch)
			began := cpuSeconds()
			for b.Loop() {
				receiver := NewReceiver(openStore(b, b.TempDir()), nil)
				for _, body := range bodies {
					post(b, receiver, body)
				}
			}
			b.ReportMetric(float64(b.N*spans)/(cpuSeconds()-began), "spans/CPU-s")
		})
	}
}

func openStore(tb testing.TB, dir string) *archive.Traces {
	store := must(archive.OpenTraces(tb.Context(), dir))
	tb.Cleanup(func() { _ = store.Close() }) // a test may have closed it
	return store
}
