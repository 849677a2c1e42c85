package main

import (
	"bytes"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"

	"servescope/collector/cacheroute/cacheroutetest"
	"servescope/collector/trace/slime/slimetest"
)

const (
	// rolloutBegan is when eventfulRollout begins, in Unix seconds.
	rolloutBegan = 1_700_000_000
	toolError    = "TimeoutError: no answer <b>in time</b>"
)

// eventfulRollout has one of everything that a timeline draws. Sample 0 is a PD call of 2.5 s, sample 1
// fails and is retried, and sample 2 has a span without an end and an end without a span.
func eventfulRollout(withPD bool) slimetest.Dict {
	type dict = slimetest.Dict
	event := func(kind, name, id string, at float64, attempt int, attrs ...any) dict {
		return dict{"type", kind, "name", name, "span_id", id, "ts", rolloutBegan + at, "attempt", attempt, "attrs", dict(attrs)}
	}
	sample := func(index int, reward float64, events ...any) dict {
		return dict{
			"index", index, "group_index", index / 2, "status", "completed", "reward", reward, "prompt", "<i>why?</i>", "response", fmt.Sprint("answer ", index),
			"trace", dict{"version", 1, "trace_id", fmt.Sprint("t", index), "events", slimetest.List(events)},
		}
	}
	result := []any{"finish_reason", "length", "sglang_request_id", "req-7f"}
	if withPD {
		result = append(result,
			"pd_prefill_bootstrap_queue_duration", 0.82, "pd_prefill_forward_duration", 1.3, "pd_prefill_transfer_queue_duration", 0.4,
			"pd_decode_prealloc_duration", 0.8, "pd_decode_transfer_duration", 1.4, "pd_decode_forward_duration", 0.28)
	}
	return dict{"rollout_id", 0, "samples", slimetest.List{
		sample(0, 0.5,
			event("span_start", "sglang_generate", "call", 0, 0, "finish_reason", "not yet"), event("span_end", "sglang_generate", "call", 2.5, 0, result...)),
		sample(1, 1,
			event("span_start", "tool_call", "first", 0.5, 0),
			event("span_end", "tool_call", "first", 0.75, 0, "error_type", "TimeoutError", "error_message", "no answer <b>in time</b>"),
			event("event", "attempt_start", "retry", 1, 1),
			event("span_start", "tool_call", "second", 1, 1), event("span_end", "tool_call", "second", 1.25, 1)),
		sample(2, 0,
			event("span_start", "sandbox", "open", 3, 0), event("span_end", "verifier", "orphan", 4, 0)),
	}}
}

// withTrace starts a console that has a dump, and returns the path of its page.
func withTrace(t testing.TB, dump slimetest.Dict) (*console, string) {
	t.Helper()
	c := start(t)
	report := importTraces(t, "--server", c.url, writeDump(t, t.TempDir(), "rollout_0.pt", dump))[0]
	return c, strings.TrimPrefix(report.URL, c.url)
}

// rowNames are those of a timeline's rows, joined by spaces.
func rowNames(page element) string {
	var names []string
	for _, label := range page.first("#timeline-sheet").all("a") {
		if label.attribute("class") == "row-label" {
			name, _, _ := strings.Cut(label.attribute("title"), " ")
			names = append(names, name)
		}
	}
	return strings.Join(names, " ")
}

func TestTheTimelineFiltersAndSorts(t *testing.T) {
	t.Parallel()
	c, page := withTrace(t, eventfulRollout(true))
	for query, want := range map[string]string{
		"":                        "#0 #1 #2",
		"order=desc":              "#2 #1 #0",
		"sort=duration":           "#0 #2 #1",
		"sort=reward":             "#1 #0 #2",
		"sort=open&limit=1":       "#2",
		"limit=2&page=2":          "#2",
		"limit=2&row=2":           "#2",
		"failed=1":                "#1",
		"attempt=1":               "#1",
		"attempt=1&highlight=1":   "#0 #1 #2",
		"q=%232":                  "#2",
		"q=TIMEOUT":               "#1",
		"q=sandbox":               "#2",
		"q=%22group+0%22":         "#0 #1",
		"q=finish_reason=length":  "#0",
		"q=finish_reason=not+yet": "",
		"q=req-7f":                "#0",
	} {
		if got := rowNames(c.page(page + "?" + query)); got != want {
			t.Errorf("?%s lists %q, want %q", query, got, want)
		}
	}
	for class, hide := range map[string]string{".open-span": "no_open", ".orphan": "no_orphans", ".sign": "no_orphans=1&no_instants"} {
		shown, hidden := c.page(page).first("#timeline-sheet"), c.page(page+"?"+hide+"=1").first("#timeline-sheet")
		if len(shown.all(class)) == 0 || len(hidden.all(class)) > 0 {
			t.Errorf("%s: %d shown, and %d with %s", class, len(shown.all(class)), len(hidden.all(class)), hide)
		}
	}
	for _, query := range []string{"sort=size", "from=5", "from=9&to=8", "at=NaN", "lane=99", "limit=501", "attempt=x"} {
		if reply := c.get(page + "?" + query); reply.status != http.StatusBadRequest {
			t.Errorf("?%s: status %d", query, reply.status)
		}
	}
}

func TestATracesPageAndJSONAgree(t *testing.T) {
	t.Parallel()
	c, page := withTrace(t, eventfulRollout(true))
	opened := c.page(fmt.Sprintf("%s?row=0&span=call&at=%d.1", page, rolloutBegan+1))
	wantPhrases(t, opened.first("#verdict").text(), "Decode-bound", "memory wait on decode 32 %", "Not seen decode queue")
	wantPhrases(t, opened.first("#census").text(), "1 not started 2 running 0 ended", "1 in tool_call")
	wantPhrases(t, opened.first("#row-details").text(), "transfer 1,400.0 56.0", "finish_reason length", "<i>why?</i>", "answer 0", "Reward 0.5")
	wantPhrases(t, opened.first("#where").text(), "computing 36.0 % 1 900.0", toolError+" 1", "#0 group 0 1.25 s")
	wantNoPhrases(t, c.body("/embed/timeline?trace="+path.Base(page)), "Wheel", "Click a point")
	wantNoPhrases(t, c.body(page+"?row=1&span=first"), "<b>in time", "<i>why")
	wantPhrases(t, c.page("/traces").first("#imports").text(), "rollout_0.pt slime dump PD decode-bound")

	wantPhrases(t, c.body("/api/v1"+page),
		`"rows":3,"spans":4,"open_spans":1,"error_spans":1,"wall_ms":4000,`, `"verdict":{"bottleneck":"decode",`, `"unseen":["decode queue"]`,
		`{"phase":"prefill_compute","side":"P","part_of":"prefill_forward","count":1,"sum_ms":900,"p50_ms":900,`,
		`"stragglers":[{"row":0,"name":"#0","group":"0","time_ms":1250}]`)
	wantPhrases(t, c.body("/api/v1/traces"), `"total":1,`, `"file":"rollout_0.pt"`, `"bottleneck":"decode"`)
	wantPhrases(t, c.body("/api/v1/traces/live"), `"verdict":null`, `"own":null`, `"began_at":null`)
	printed, _ := runCommand(t, "import", "--json", "--data-dir", t.TempDir(), writeDump(t, t.TempDir(), "0.pt", eventfulRollout(false)))
	wantPhrases(t, printed, `"bottleneck":"none"`, `"unseen":["prefill queue","prefill time","decode time",`)

	var exported struct{ TraceEvents []struct{ Name, Cat string } }
	c.decode(page+"/perfetto.json?failed=1", &exported)
	wantPhrases(t, fmt.Sprint(exported), "{tool_call span}", "{attempt_start span}")
	wantNoPhrases(t, fmt.Sprint(exported), "sglang_generate")
}

// postFile sends a file as the upload form does, and follows the redirect.
func (c *console) postFile(name string, content []byte) response {
	c.t.Helper()
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	part, _ := form.CreateFormFile("file", name) // a bytes.Buffer takes everything
	_, _ = part.Write(content)
	_ = form.Close()
	reply, err := client.Post(c.url+"/imports", form.FormDataContentType(), &body) //nolint:noctx // the client has a timeout
	if err != nil {
		c.t.Fatal(err)
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body) // a short one fails the test's own checks
	return response{reply.StatusCode, reply.Header, string(text)}
}

func TestUploadingAndDeletingATrace(t *testing.T) {
	t.Parallel()
	c := start(t)
	wantPhrases(t, c.page("/traces").text(), "Nothing has been imported yet", "None has come yet", c.url+"/v1/traces")
	dump, _ := os.ReadFile(writeDump(t, t.TempDir(), "0.pt", eventfulRollout(true)))

	refused := c.postFile("cut.pt", dump[:len(dump)/2])
	wantPhrases(t, fmt.Sprint(refused.status, parseHTML(refused.body).text()), "400", "cut.pt: ", "cut off")
	for range 2 {
		if got := rowNames(parseHTML(c.postFile("no extension", dump).body)); got != "#0 #1 #2" {
			t.Errorf("the upload leads to the rows %q", got)
		}
	}
	listed := c.page("/traces").first("#imports").first("tbody").all("tr")
	if len(listed) != 1 {
		t.Fatalf("%d imports are listed, want 1", len(listed))
	}
	wantPhrases(t, c.submit(listed[0].first("form").attribute("action")).body, "Nothing has been imported yet")
	if reply := c.get(listed[0].first("a").attribute("href")); reply.status != http.StatusNotFound {
		t.Errorf("a deleted trace answers %d", reply.status)
	}
}

func TestATrainingRunLeadsFromItsTrendToOneSample(t *testing.T) {
	t.Parallel()
	c, dumps := start(t), t.TempDir()
	for step := range 20 {
		writeDump(t, dumps, fmt.Sprintf("rollout_%d.pt", step), slimetest.Rollout(step, 4))
	}
	importTraces(t, "--server", c.url, dumps)
	importTraces(t, "--server", c.url, writeDump(t, t.TempDir(), "a lone one.pt", eventfulRollout(true)))
	trend := c.page("/traces").first("#training")
	wantPhrases(t, trend.text(), "20 dumps", "Step 12: 0.375")
	step := c.page(trend.first(".steps").all("a")[12].attribute("href"))
	wantPhrases(t, step.text(), "rollout_12.pt", "← Step 11", "Step 13 →")
	sample := c.page(step.first("#row-2").first("a").attribute("href"))
	wantPhrases(t, sample.first("#row-details").text(), "#50", "question 2", "so so", "Reward 0.5")
}

func TestLiveRequestsReachTheirInstancesPage(t *testing.T) {
	t.Parallel()
	ctx, engine, log := t.Context(), cacheroutetest.RefusedAddress(t), filepath.Join(t.TempDir(), "proxy.log")
	id := strings.TrimPrefix(engine, "http://")
	c := start(t, "--engine", "http://"+id, "--otlp-listen", "127.0.0.1:0", "--proxy-log", log)
	c.waitForText("/traces", "no such file")
	overGRPC, err := otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL("http://"+c.page("/traces").first("#connect").first("code").text()))
	if err != nil {
		t.Fatal(err)
	}
	overHTTP, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(c.url+"/v1/traces"))
	if err != nil {
		t.Fatal(err)
	}
	for name, exporter := range map[string]sdk.SpanExporter{"by-grpc": overGRPC, "by-http": overHTTP} {
		provider := sdk.NewTracerProvider(sdk.WithSyncer(exporter), sdk.WithResource(resource.NewSchemaless(attribute.String("service.instance.id", id))))
		_, span := provider.Tracer("").Start(ctx, "llm_request")
		span.SetAttributes(attribute.String("gen_ai.request.id", name), attribute.Float64("gen_ai.latency.time_to_first_token", 0.25))
		span.End()
		if err := provider.Shutdown(ctx); err != nil {
			t.Fatal(err)
		}
	}
	now := time.Now().UnixMilli()
	writeFile(t, log, fmt.Sprintf("INFO:proxy.queue:[Timing] rid=9 instance=%s injection_mode=text timeline(proxy_enqueue/ready_enqueue)=%d/%d "+
		"actual(total/know_prepare/ready_queue/vllm_internal)=900/5/3/892 ms\n", id, now, now+5))

	instance := "/instances/" + url.PathEscape(id)
	c.waitForInstances("", 1)
	c.waitForText(instance, "by-grpc", "by-http", "rid 9", "TTFT of traced requests")
	c.waitForText("/traces", "2 spans 0 exports", "1 request 0 lines")
	slowest := c.page(instance).first("#requests").all("tbody")[1].first("a")
	wantPhrases(t, c.page(slowest.attribute("href")).first("#row-details").text(), "rid 9", id, "TTFT 900.0 ms")
}
