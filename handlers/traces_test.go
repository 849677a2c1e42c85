package handlers_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path"
	"strings"
	"testing"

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

// rowNames are those of a timeline's rows, joined by spaces.
func rowNames(page element) string {
	var names []string
	for _, label := range page.First("#timeline-sheet").All("a") {
		if label.Attribute("class") == "row-label" {
			name, _, _ := strings.Cut(label.Attribute("title"), " ")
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
		if got := rowNames(c.Page(page + "?" + query)); got != want {
			t.Errorf("?%s lists %q, want %q", query, got, want)
		}
	}
	for class, hide := range map[string]string{".open-span": "no_open", ".orphan": "no_orphans", ".sign": "no_orphans=1&no_instants"} {
		shown, hidden := c.Page(page).First("#timeline-sheet"), c.Page(page+"?"+hide+"=1").First("#timeline-sheet")
		if len(shown.All(class)) == 0 || len(hidden.All(class)) > 0 {
			t.Errorf("%s: %d shown, and %d with %s", class, len(shown.All(class)), len(hidden.All(class)), hide)
		}
	}
	for _, query := range []string{"sort=size", "from=5", "from=9&to=8", "at=NaN", "lane=99", "limit=501", "attempt=x"} {
		if reply := c.Get(page + "?" + query); reply.Status != http.StatusBadRequest {
			t.Errorf("?%s: status %d", query, reply.Status)
		}
	}
}

func TestATracesPageAndJSONAgree(t *testing.T) {
	t.Parallel()
	c, page := withTrace(t, eventfulRollout(true))
	opened := c.Page(fmt.Sprintf("%s?row=0&span=call&at=%d.1", page, rolloutBegan+1))
	wantPhrases(t, opened.First("#verdict").Text(), "Decode-bound", "memory wait on decode 32 %", "Not seen decode queue")
	wantPhrases(t, opened.First("#census").Text(), "1 not started 2 running 0 ended", "1 in tool_call")
	wantPhrases(t, opened.First("#row-details").Text(), "transfer 1,400.0 56.0", "finish_reason length", "<i>why?</i>", "answer 0", "Reward 0.5")
	wantPhrases(t, opened.First("#where").Text(), "computing 36.0 % 1 900.0", toolError+" 1", "#0 group 0 1.25 s")
	wantNoPhrases(t, c.Body("/embed/timeline?trace="+path.Base(page)), "Wheel", "Click a point")
	wantNoPhrases(t, c.Body(page+"?row=1&span=first"), "<b>in time", "<i>why")
	wantPhrases(t, c.Page("/traces").First("#imports").Text(), "rollout_0.pt slime dump PD decode-bound")

	wantPhrases(t, c.Body("/api/v1"+page),
		`"rows":3,"spans":4,"open_spans":1,"error_spans":1,"wall_ms":4000,`, `"verdict":{"bottleneck":"decode",`, `"unseen":["decode queue"]`,
		`{"phase":"prefill_compute","side":"P","part_of":"prefill_forward","count":1,"sum_ms":900,"p50_ms":900,`,
		`"stragglers":[{"row":0,"name":"#0","group":"0","time_ms":1250}]`)
	wantPhrases(t, c.Body("/api/v1/traces"), `"total":1,`, `"file":"rollout_0.pt"`, `"bottleneck":"decode"`)
	wantPhrases(t, c.Body("/api/v1/traces/live"), `"verdict":null`, `"own":null`, `"began_at":null`)
	printed := string(upload[json.RawMessage](c, writeDump(t, t.TempDir(), "0.pt", eventfulRollout(false)))[0])
	wantPhrases(t, printed, `"bottleneck":"none"`, `"unseen":["prefill queue","prefill time","decode time",`)

	var exported struct{ TraceEvents []struct{ Name, Cat string } }
	c.Decode(page+"/perfetto.json?failed=1", &exported)
	wantPhrases(t, fmt.Sprint(exported), "{tool_call span}", "{attempt_start span}")
	wantNoPhrases(t, fmt.Sprint(exported), "sglang_generate")
}

func TestUploadingAndDeletingATrace(t *testing.T) {
	t.Parallel()
	c := start(t)
	wantPhrases(t, c.Page("/traces").Text(), "Nothing has been imported yet", "None has come yet", c.URL+"/v1/traces")
	dump, _ := os.ReadFile(writeDump(t, t.TempDir(), "0.pt", eventfulRollout(true)))

	refused := c.PostFile("/imports", "cut.pt", dump[:len(dump)/2])
	wantPhrases(t, fmt.Sprint(refused.Status, parseHTML(refused.Body).Text()), "400", "cut.pt: ", "cut off")
	if got := rowNames(parseHTML(c.PostFile("/imports", "no extension", dump).Body)); got != "#0 #1 #2" {
		t.Errorf("the upload leads to the rows %q", got)
	}
	wantPhrases(t, parseHTML(c.PostFile("/imports", "copy.pt", dump).Body).Text(), "Imported before, as no extension")
	listed := c.Page("/traces").First("#imports").First("tbody").All("tr")
	if len(listed) != 1 {
		t.Fatalf("%d imports are listed, want 1", len(listed))
	}
	wantPhrases(t, c.Submit(listed[0].First("form").Attribute("action")).Body, "Nothing has been imported yet")
	if reply := c.Get(listed[0].First("a").Attribute("href")); reply.Status != http.StatusNotFound {
		t.Errorf("a deleted trace answers %d", reply.Status)
	}
}

func TestATrainingRunLeadsFromItsTrendToOneSample(t *testing.T) {
	t.Parallel()
	c, dumps := start(t), t.TempDir()
	for step := range 20 {
		writeDump(t, dumps, fmt.Sprintf("rollout_%d.pt", step), slimetest.Rollout(step, 4))
	}
	c.uploadTraces(dumps)
	c.uploadTraces(writeDump(t, t.TempDir(), "a lone one.pt", eventfulRollout(true)))
	trend := c.Page("/traces").First("#training")
	wantPhrases(t, trend.Text(), "20 dumps", "Step 12: 0.375")
	step := c.Page(trend.First(".steps").All("a")[12].Attribute("href"))
	wantPhrases(t, step.Text(), "rollout_12.pt", "← Step 11", "Step 13 →")
	sample := c.Page(step.First("#row-2").First("a").Attribute("href"))
	wantPhrases(t, sample.First("#row-details").Text(), "#50", "question 2", "so so", "Reward 0.5")
}
