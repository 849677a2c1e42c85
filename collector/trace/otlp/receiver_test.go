package otlp

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdk "go.opentelemetry.io/otel/sdk/trace"

	"servescope/collector/archive"
	"servescope/collector/demo"
	"servescope/collector/internal/spans"
	"servescope/collector/trace"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func serve(t *testing.T) (*archive.Traces, *Receiver, string) {
	store := must(archive.OpenTraces(t.Context(), t.TempDir()))
	receiver := NewReceiver(store, func(header string) bool { return header == "Bearer secret" })
	server := httptest.NewServer(receiver)
	t.Cleanup(func() { server.Close(); equal(t, "close", store.Close(), nil) })
	return store, receiver, server.URL + "/v1/traces"
}

func serveGRPC(t *testing.T, receiver *Receiver) (url string) {
	listener, server := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")), receiver.GRPCServer()
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return "http://" + listener.Addr().String()
}

func TestTheSDKDeliversOverBothProtocols(t *testing.T) {
	store, receiver, url := serve(t)
	grpcURL := serveGRPC(t, receiver)
	ctx, token := t.Context(), map[string]string{"authorization": "Bearer secret"}
	overGRPC := func(headers map[string]string) sdk.SpanExporter {
		return must(otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL(grpcURL), otlptracegrpc.WithHeaders(headers), otlptracegrpc.WithCompressor("gzip")))
	}
	for role, exporter := range map[string]sdk.SpanExporter{
		"prefill":  overGRPC(token),
		"decode":   must(otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(url), otlptracehttp.WithHeaders(token), otlptracehttp.WithCompression(otlptracehttp.GzipCompression))),
		"stranger": overGRPC(nil),
	} {
		provider := sdk.NewTracerProvider(sdk.WithSyncer(exporter))
		inside, root := provider.Tracer("").Start(ctx, role+" Req 1")
		root.SetAttributes(attribute.String("bootstrap_room", "0x2a"))
		_, stage := provider.Tracer("").Start(inside, role+"_forward")
		stage.End()
		root.End()
		equal(t, "shutdown", provider.Shutdown(ctx), nil)
	}
	live, sender := must(store.Live(ctx, 0)), receiver.Senders()[0]
	equal(t, "one PD request", []any{live.Rows, live.Spans, live.Calls.Count, len(live.Phases), live.HasPD()}, "[1 4 1 2 true]")
	equal(t, "sender", []any{sender.Address, sender.Spans, sender.Rejections}, "[127.0.0.1 4 2]")
}

// The exporters retry only what OTLP calls retryable, so that a span arrives proves the answer was.
func TestTheSDKRetriesThroughAnOverload(t *testing.T) {
	const pause, timeout = 10 * time.Millisecond, time.Minute
	token := map[string]string{"authorization": "Bearer secret"}
	for _, protocol := range []string{"gRPC", "HTTP"} {
		t.Run(protocol, func(t *testing.T) {
			store, receiver, url := serve(t)
			ctx := t.Context()
			exporter := must(otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(url), otlptracehttp.WithHeaders(token), otlptracehttp.WithTimeout(timeout),
				otlptracehttp.WithRetry(otlptracehttp.RetryConfig{Enabled: true, InitialInterval: pause, MaxInterval: pause, MaxElapsedTime: timeout})))
			if protocol == "gRPC" {
				exporter = must(otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL(serveGRPC(t, receiver)), otlptracegrpc.WithHeaders(token), otlptracegrpc.WithTimeout(timeout),
					otlptracegrpc.WithRetry(otlptracegrpc.RetryConfig{Enabled: true, InitialInterval: pause, MaxInterval: pause, MaxElapsedTime: timeout})))
			}
			for range maxExports {
				receiver.acquireSlot()
			}
			go func() {
				for len(receiver.Senders()) == 0 && ctx.Err() == nil {
					time.Sleep(pause)
				}
				receiver.releaseSlot()
			}()
			provider := sdk.NewTracerProvider(sdk.WithSyncer(exporter))
			_, span := provider.Tracer("").Start(ctx, "llm_request")
			span.End()
			equal(t, "shutdown", provider.Shutdown(ctx), nil)
			equal(t, "stored after a refusal", []any{must(store.Live(ctx, 0)).Spans, receiver.Senders()[0].LastRejection}, []any{1, errBusy})
		})
	}
}

func TestSpansInAnyOrderAndRepeatedGiveOneRequest(t *testing.T) {
	span := func(traceID, id, parent, name string, start, end trace.Stamp, attrs ...trace.Attr) trace.Piece {
		p := trace.Piece{TraceID: traceID, Step: name == "decode_loop", Span: trace.Span{ID: id, Parent: parent, Name: name, Start: start * 1e6, End: end * 1e6, Attrs: attrs}}
		if strings.Contains(name, " Req ") {
			p.Clues = []string{"room 1"}
		}
		return p
	}
	label := trace.Attr{Key: "thread_label", Value: "Prefill Scheduler"}
	all := []trace.Piece{
		span("P", "p", "absent", "prefill Req a", 0, 40),
		span("P", "p0", "p", "rank", 0, 40, label, trace.Attr{Key: "tp_rank", Value: "0"}), span("P", "f0", "p0", "prefill_forward", 5, 30),
		span("P", "p1", "p", "rank", 0, 40, label, trace.Attr{Key: "tp_rank", Value: "1"}), span("P", "f1", "p1", "prefill_forward", 4, 31),
		span("D", "d", "", "decode Req b", 0, 100), span("D", "f", "d", "decode_forward", 40, 100),
		span("D", "f-loop", "f", "decode_loop", 40, 70), span("D", "f-loop", "f", "decode_loop", 70, 100),
	}
	for seed := range uint64(10) {
		store, _, _ := serve(t)
		for _, i := range rand.New(rand.NewPCG(seed, 0)).Perm(2 * len(all)) {
			refused, _, err := store.Merge(t.Context(), all[i/2:i/2+1], spans.Assemble)
			equal(t, "merge", []any{refused, err}, "[0 <nil>]")
			must(store.Live(t.Context(), 0))
		}
		refused, _, _ := store.Merge(t.Context(), []trace.Piece{span("D", "x", "x", "own parent", 1, 2)}, spans.Assemble)
		live := must(store.Live(t.Context(), 0))
		equal(t, "request", []any{refused, live.Rows, live.Spans, live.Report("").PhaseMs}, "[1 1 9 map[decode_forward:60 prefill_forward:25]]")
	}
}

func TestHTTPAnswers(t *testing.T) {
	_, receiver, _ := serve(t)
	post := func(media, body string) string {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(body))
		r.Header = http.Header{"Content-Type": {media}, "Authorization": {"Bearer secret"}}
		receiver.ServeHTTP(w, r)
		return fmt.Sprint(w.Code, " ", w.Header().Get("Retry-After"), strings.Contains(w.Body.String(), "rejectedSpans"))
	}
	equal(t, "no ids", post(jsonType, `{"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"a"}]}]}]}`), "200 true")
	equal(t, "garbage", post(protobufType, "\xff"), "400 false")
	equal(t, "text", post("text/plain", ""), "415 false")
	equal(t, "large", post(protobufType, strings.Repeat(" ", maxRequestBytes+1)), "413 false")
	for range maxExports {
		receiver.acquireSlot()
	}
	equal(t, "overload", post(protobufType, ""), "503 1false")
	equal(t, "rejections", receiver.Senders()[0].Rejections, 5)
}

func TestDemoRequestsReachTheirInstancesAndExpire(t *testing.T) {
	store, _, url := serve(t)
	ctx, start := t.Context(), time.Unix(1_700_000_000, 0)
	now := start
	fleet := must(demo.Start(demo.Config{Now: func() time.Time { return now }}))
	defer fleet.Close()
	for range 15 {
		now = now.Add(time.Second)
		equal(t, "send", fleet.SendTraces(ctx, url, "secret"), nil)
	}
	live := must(store.Live(ctx, 0))
	equal(t, "live", []any{live.HasPD(), live.Overruns, live.Select(trace.Query{Text: "simulated"}).Matching}, []any{true, 0, live.Rows})
	q := archive.VisitQuery{Names: []string{"sglang-decode-1"}, From: start.Add(-time.Hour), To: now}
	slowest, ttft := must(store.SlowestVisits(ctx, q, 1))[0], must(store.TTFT(ctx, q, 2))[1].Points
	equal(t, "TTFT", []any{ttft[0].Value.IsKnown(), ttft[1].Value}, []any{false, slowest.TTFTms})
	equal(t, "its request", len(must(live.Row(ctx, slowest.Row)).Visits), 2)

	left := func(before time.Time, bytes int64) int {
		equal(t, "prune", store.Prune(ctx, before, bytes), nil)
		return must(store.Live(ctx, 0)).Rows
	}
	equal(t, "within both limits", left(start, 1<<30), live.Rows)
	some := left(start, 100<<10)
	equal(t, "by size", 0 < some && some < live.Rows, true)
	equal(t, "by age", []int{left(time.Now().Add(time.Hour), 1<<30), len(must(store.RecentVisits(ctx, q, 9)))}, "[0 0]")

	line := *must(live.Row(ctx, slowest.Row))
	equal(t, "add", store.Add(ctx, []*trace.Row{&line, &line}), nil)
	equal(t, "a line read twice", len(must(store.RecentVisits(ctx, q, 9))), 1)
}
