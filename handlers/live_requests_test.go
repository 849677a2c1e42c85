package handlers_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/handlers/consoletest"
)

// engineCall is what vLLM reports of one request.
type engineCall struct {
	id, instance, failure  string
	start                  time.Time
	queue, prefill, decode time.Duration
}

// quickCall takes 560 ms.
func quickCall(id, instance string, start time.Time) engineCall {
	return engineCall{id: id, instance: instance, start: start, queue: 10 * time.Millisecond, prefill: 50 * time.Millisecond, decode: 500 * time.Millisecond}
}

// sendCalls posts one export, in which each call has a trace id of its own.
func (c *console) sendCalls(calls ...engineCall) {
	c.T.Helper()
	export := ptrace.NewTraces()
	for _, call := range calls {
		resource := export.ResourceSpans().AppendEmpty()
		resource.Resource().Attributes().PutStr("service.instance.id", call.instance)
		span := resource.ScopeSpans().AppendEmpty().Spans().AppendEmpty()
		unique := sha256.Sum256(fmt.Append(nil, call))
		span.SetTraceID(pcommon.TraceID(unique[:16]))
		span.SetSpanID(pcommon.SpanID(unique[16:24]))
		span.SetName("llm_request")
		span.SetStartTimestamp(pcommon.NewTimestampFromTime(call.start))
		span.SetEndTimestamp(pcommon.NewTimestampFromTime(call.start.Add(call.queue + call.prefill + call.decode)))
		span.Attributes().PutStr("gen_ai.request.id", call.id)
		for name, length := range map[string]time.Duration{
			"time_in_queue": call.queue, "time_in_model_prefill": call.prefill, "time_in_model_decode": call.decode, "time_to_first_token": call.queue + call.prefill,
		} {
			span.Attributes().PutDouble("gen_ai.latency."+name, length.Seconds())
		}
		if call.failure != "" {
			span.Status().SetCode(ptrace.StatusCodeError)
			span.Status().SetMessage(call.failure)
		}
	}
	body := must(new(ptrace.ProtoMarshaler).MarshalTraces(export))(c.T)
	if reply := must(c.Try(http.MethodPost, "/v1/traces", bytes.NewReader(body), "Content-Type", "application/x-protobuf"))(c.T); reply.Status != http.StatusOK {
		c.T.Fatalf("the export was answered %d: %s", reply.Status, reply.Body)
	}
}

// quickCalls are named prefix-0 and so on, and begin a millisecond apart.
func quickCalls(n int, prefix, instance string, start time.Time) (calls []engineCall) {
	for i := range n {
		calls = append(calls, quickCall(fmt.Sprint(prefix, "-", i), instance, start.Add(time.Duration(i)*time.Millisecond)))
	}
	return calls
}

func TestASearchFindsRequestsThatAreNoLongerAmongTheLatest(t *testing.T) {
	t.Parallel()
	c, _ := startWithProxy(t, fake.Fleet(2)...)
	early := quickCalls(40, "early", "node-000", c.now().Add(-time.Second))
	early[7].failure = `Échec: "100%" of C:\memory`
	c.sendCalls(early...)
	c.run(30 * time.Second)
	then := url.QueryEscape(c.now().Format(time.RFC3339))
	c.run(30 * time.Second)
	c.sendCalls(quickCalls(2100, "busy", "node-001", c.now().Add(-5*time.Second))...)
	c.sendCalls(quickCall("late", "node-000", c.now().Add(-time.Second)))
	c.step()

	for page, want := range map[string]string{"/instances/node-000": "41 requests", "/instances/node-000?at=" + then: "40 requests"} {
		timeline := c.follow(c.Page(page).First("#requests").First("a"))
		wantPhrases(t, timeline.First("#timeline-foot").Text(), want+" found among all that are kept")
		wantPhrases(t, rowNames(timeline), "early-39 early-38")
	}
	for query, want := range map[string]string{
		"early-23": "early-23", "EARLY-23": "early-23", `"early-2"`: "early-2", "gen_ai.request.id=early-23": "early-23",
		"échec": "early-7", `"100%" of c:\memory`: "early-7", "early_23": "", "gen_ai": "",
	} {
		if got := rowNames(c.Page("/traces/live?q=" + url.QueryEscape(query))); got != want {
			t.Errorf("a search for %s lists %q, want %q", query, got, want)
		}
	}
	wantPhrases(t, rowNames(c.Page("/traces/live?failed=1")), "early-7")
	wantPhrases(t, c.Body("/traces/live/perfetto.json?q=early-23"), "early-23")
	wantPhrases(t, c.Page("/traces/live?q=absent").First("#timeline").Text(), "No request matches")

	many := c.Page("/traces/live?q=busy")
	wantPhrases(t, many.First("#timeline-foot").Text(), "2,000 requests found so far")
	wantPhrases(t, c.follow(many.First("#search-earlier")).First("#timeline-foot").Text(), "100 requests found among all")
}

func TestAnIDThatIsUsedAgainGivesNewRequests(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		instances []string
		apart     time.Duration
		slowest   float64
	}{
		"one server":   {[]string{"a"}, 20 * time.Second, 560},
		"at once":      {[]string{"a"}, time.Millisecond, 560},
		"a PD pair":    {[]string{"prefill-1", "decode-1"}, 20 * time.Second, 1120},
		"PD, and soon": {[]string{"prefill-1", "decode-1"}, 2 * time.Second, 1120},
	} {
		c := start(t)
		// All of one server's spans come before the other's.
		for j, instance := range test.instances {
			for i := range 5 {
				c.sendCalls(quickCall("same", instance, epoch.Add(time.Duration(i)*test.apart+time.Duration(j)*560*time.Millisecond)))
			}
		}
		var live struct {
			Rows int
			Own  struct {
				Max float64 `json:"max_ms"`
			}
		}
		if c.Decode("/api/v1/traces/live", &live); live.Rows != 5 || live.Own.Max != test.slowest {
			t.Errorf("%s: %d rows of up to %v ms, want 5 of %v ms", name, live.Rows, live.Own.Max, test.slowest)
		}
	}
}

// unusualCalls are one that queued, one that was long and one that failed, followed by enough to push them
// out of the recent and the slowest to first token.
func unusualCalls(now time.Time) []engineCall {
	calls := quickCalls(20, "chatcmpl-0123456789abcdef0123456789", "node-000", now.Add(-10*time.Second))
	for i := range calls {
		calls[i].prefill = 100 * time.Millisecond
	}
	long, failed := quickCall("long", "node-000", now.Add(-100*time.Second)), quickCall("broken", "node-000", now.Add(-20*time.Second))
	long.decode, failed.failure = 90*time.Second, "engine <b>died</b>"
	return append(calls, long, failed, engineCall{"queued", "node-000", "", now.Add(-15 * time.Second), 4200 * time.Millisecond, 800 * time.Millisecond, 300 * time.Millisecond})
}

func TestAnInstancesPageHasItsLongAndItsFailedRequests(t *testing.T) {
	t.Parallel()
	c, _ := startWithProxy(t, fake.Fleet(1)...)
	c.sendCalls(unusualCalls(c.now())...)
	c.step()
	wantPhrases(t, c.Page("/instances/node-000").First("#requests").Text(), "90.1 s", "broken engine <b>died</b>", "queued")
}

func TestACaptionNamesThePhaseThatItLiesOn(t *testing.T) {
	t.Parallel()
	captions := func(page element) (all []string) {
		for _, caption := range page.First("#timeline-sheet").All(".on-phase") {
			all = append(all, strings.TrimPrefix(caption.Attribute("class"), "on-phase ")+": "+caption.Text())
		}
		return all
	}
	c, page := withTrace(t, eventfulRollout(true))
	c.sendCalls(unusualCalls(c.now())...)
	for path, want := range map[string]string{
		"/traces/live?q=queued": "[hue-slate: prefill queue 4.20 s of 5.30 s hue-blue: prefill forward 800 ms hue-green: decode forward 300 ms]",
		page + "?q=%230":        "[hue-green: decode forward 280 ms hue-sand: bootstrap queue 820 ms hue-blue: computing 900 ms of 2.50 s hue-amber: transfer queue 400 ms]",
	} {
		if got := fmt.Sprint(captions(c.Page(path))); got != want {
			t.Errorf("%s has the captions %s, want %s", path, got, want)
		}
	}
}

func TestEachSideOfAPDCallShowsItsOwnTime(t *testing.T) {
	t.Parallel()
	c, page := withTrace(t, eventfulRollout(true))
	wantPhrases(t, c.Page(page).First("#where").Text(),
		"Whole calls with prefill and decode 1 2,500.0", "[P] Prefill sum of its phases 1 2,120.0", "[D] Decode sum of its phases 1 2,480.0")
}

func TestRowsDifferOnAPhone(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.sendCalls(unusualCalls(c.now())[:20]...)
	b := openTab(t, c.URL+"/traces/live")
	b.Resize(390, 800)
	b.want(`new Set([...document.querySelectorAll(".row-label .row-name")].map((name) => {
		const text = name.querySelector("bdi").firstChild, box = name.getBoundingClientRect(), range = new Range();
		const edge = Math.min(box.right, name.closest(".row-label").getBoundingClientRect().right);
		return [...text.data].filter((_, i) => {
			range.setStart(text, i);
			range.setEnd(text, i + 1);
			const letter = range.getBoundingClientRect();
			return letter.left >= box.left + 12 && letter.right <= edge + 1;
		}).join("");
	})).size`, "20")
}

func TestAHeldTimelineSaysSoWhereverItIsEmbedded(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.sendCalls(quickCalls(3, "first", "a", c.now())...)
	b := openTab(t, c.URL+"/traces/live")
	b.waitForText("#freshness", "Live")
	b.Click("#zoom-in")
	b.waitForText("#freshness", "Held")
	b.Click("#fit")
	b.WaitFor(`!location.search.includes("from") && !` + one("#embed-timeline") + `.href.includes("from")`)
	held := c.Page(strings.TrimPrefix(b.value(one("#embed-timeline")+".href"), c.URL))
	wantPhrases(t, held.Text(), "This view is held")
	frameOf := func(share element) string { return c.URL + share.First("iframe").Attribute("src") }

	b.Open(frameOf(held))
	b.waitForText("#freshness", "Held")
	b.waitForText("#timeline-tools", "Held: newer requests are left out")
	for _, panel := range []string{"timeline", "trace", "phases"} {
		wantPhrases(t, c.Body("/fragments/"+panel+"?trace=live&until=2"), "Held")
		wantNoPhrases(t, c.Body("/fragments/"+panel+"?trace=live"), "Held")
	}

	b.Open(frameOf(c.follow(held.First("#follow"))))
	c.sendCalls(quickCall("second", "a", c.now()))
	b.pass(poll)
	b.waitForText("#timeline-sheet", "second")
	b.waitForText("#freshness", "Live")
}

func TestPagesSayWhenRequestsAreSampled(t *testing.T) {
	t.Parallel()
	c, _ := startWithProxy(t, fake.Fleet(2)...)
	calls := quickCalls(1500, "request", "node-000", c.now().Add(-5*time.Second))
	calls[3].failure = "out of memory"
	c.sendCalls(calls...)
	c.step()
	pages := []string{"/traces", "/traces/live", "/traces/live?q=absent", "/instances/node-000", "/embed/phases?trace=live"}
	for _, page := range pages {
		wantNoPhrases(t, c.Page(page).Text(), "Sampled")
	}
	wantPhrases(t, c.Page("/traces").Text(), "All requests since")
	wantPhrases(t, c.Page("/instances/node-000").Text(), "All requests since")

	consoletest.Check(t, c.config.Traces.Prune(t.Context(), time.Now().Add(-time.Hour), 600<<10))
	c.step()
	for _, page := range pages {
		wantPhrases(t, c.Page(page).Text(), "Sampled", "the failed, the slow and a sample")
	}
	wantPhrases(t, c.Page("/instances/node-001").Text(), "some that were sampled out")
	wantPhrases(t, c.Page("/traces/live").Text(), "Requests 1,500", "of 1,500 requests")
	wantPhrases(t, rowNames(c.Page("/traces/live?failed=1")), "request-3")
	wantPhrases(t, c.Body("/api/v1/traces/live"), `"own":{"count":1500,"sum_ms":840000,"p50_ms":560,`)
	wantNoPhrases(t, c.Body("/api/v1/traces/live"), `"sampled_out":0`)
}
