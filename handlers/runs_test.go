package handlers_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"servescope/collector/run/aiperf/aiperftest"
	"servescope/collector/sampletest"
	"servescope/handlers"
	"servescope/handlers/consoletest"
)

// lastRow returns the heading and the last line of a chart's CSV.
func (c *console) lastRow(chart, query string) string {
	c.T.Helper()
	lines := strings.Split(strings.TrimSpace(c.Body("/charts/"+chart+".csv?"+query)), "\n")
	return lines[0] + " | " + lines[len(lines)-1]
}

func TestEveryChartOfARun(t *testing.T) {
	t.Parallel()
	c, reports := withRuns(t, writeRun(t, t.TempDir(), 1))
	id := reports[0].ID()
	page := c.Page("/runs/" + id)
	for chart, want := range map[string]string{
		"client_ttft":      "elapsed (s),Last 50 requests (ms),Cumulative (ms) | 10,100,100",
		"interactivity":    "| 10,50,50",
		"tokens_in_flight": "| 10,500,500",
		"isl_in_flight":    "| 10,500",
		"osl_in_flight":    "| 10,50",
		"isl_distribution": "low (tokens),high (tokens),count",
		"osl_distribution": "low (tokens),high (tokens),count",
		"kv_usage":         "GPU mean (%),0 (a:1) (%),0 (b:1) (%)",
		"queue":            "Running (requests),Waiting (requests),Total (requests) | 9,12,3,15",
		"completed":        "| 9,20",
		"hit_rate":         "| 9,75",
		"throughput":       "Input (tokens/s),Output (tokens/s) | 9,3000,300",
		"prompt_shares":    "GPU hit (%),Computed (%) | 9,75,25",
		"unique_tokens":    "| 9,7500",
		"ttft":             "mean (ms) | 9,",
	} {
		figure := page.First("#chart-" + chart)
		if len(figure.All("svg")) != 1 {
			t.Errorf("the page does not draw %s", chart)
			continue
		}
		wantPhrases(t, c.lastRow(chart, "run="+id), want)
		for _, download := range c.follow(figure.First("a")).First(".large").First("nav").All("a") {
			wantPhrases(t, c.Body(download.Attribute("href")), map[string]string{"SVG": reports[0].Name + ", profiling", "CSV": "("}[download.Text()])
		}
	}
	wantPhrases(t, page.First("#chart-isl_distribution").Text(), "p50 500 tokens", "p95 500 tokens")
	wantPhrases(t, page.First("#aggregates-panel").Text(), "KV cache usage, % 30.0 30.0 30.0 30.0 30.0 10", "ISL, tokens 500 500 500 500 500 10")
	wantPhrases(t, page.First("#run-charts-panel").Text(), "vLLM: looked for vllm:num_preemptions")

	worker := "&worker=" + url.QueryEscape("http://b:1/metrics")
	wantPhrases(t, c.lastRow("queue", "run="+id+worker), "| 9,8,2,10")
	wantPhrases(t, c.lastRow("queue", "phase=warmup&run="+id+worker), "| 9,4,1,5")
	wantPhrases(t, c.Body("/api/v1/runs/"+id+"?phase=warmup"+worker), `"phase":"warmup"`, `"ttft_ms":{"mean":9000`, `"prompt_tokens":10000`)
	wantFigure(t, "the first point", c.History("signal=throughput&run=" + id)[0][1], 3000)
}

func TestRunsThatLackSomethingSayWhy(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	failed := strings.Replace(aiperftest.Record("profiling", 0, 1), `"error":null`, `"error":{"code":503,"type":"Busy","message":"<script>no</script>"}`, 1)
	writeFile(t, filepath.Join(dir, "a", consoletest.RequestRecords), failed+failed)
	writeFile(t, filepath.Join(dir, "b", "server_metrics_export.csv"), "Endpoint,Type,Metric,avg\nh:1,gauge,vllm:kv_cache_usage_perc,0.1250\n")
	c, reports := withRuns(t, dir)
	wantPhrases(t, c.Page("/runs/"+reports[0].ID()).Text(), "Every request failed", "2 503 Busy <script>no</script>", "--server-metrics")
	wantPhrases(t, c.Page("/runs/"+reports[1].ID()).Text(), "12.5 %", "--slice-duration 1", consoletest.RequestRecords)
	wantPhrases(t, c.Body("/charts/kv_usage.svg?run="+reports[1].ID()), "--slice-duration")
	wantPhrases(t, c.Page("/runs/"+reports[1].ID()+"?phase=warmup").Text(), "no warmup data")
	wantPhrases(t, c.Page("/runs/compare?run="+reports[0].ID()+","+reports[1].ID()).Text(), "None of these runs has the time series", "KV usage mean % – 12.5")
}

func TestComparison(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeRun(t, filepath.Join(dir, "c1"), 1)
	writeRun(t, filepath.Join(dir, "c2"), 2)
	writeFile(t, filepath.Join(dir, "=c3", consoletest.RunStatistics), aiperftest.Statistics("b-3", 3))
	c, reports := withRuns(t, dir)
	query := "run=" + reports[1].ID() + "&run=" + reports[0].ID() + "," + reports[2].ID()
	wantPhrases(t, c.Page("/runs/compare?"+query).Text(), "3 runs compared", "TTFT p50 ms 100.0 20.0 −80.0 % better 200.0 × 2 worse")
	wantPhrases(t, c.lastRow("output_rate", query), "c1 (tokens/s),'=c3 (no data) (tokens/s),c2 (tokens/s) | 9,300,,600")
	wantPhrases(t, c.Body("/charts/frontier.csv?"+query), ",c1,50,50\n", ",c2,50,50\n", ",'=c3,40,300\n")
	wantPhrases(t, c.Body("/api/v1/runs/compare?"+query), `"title":"TTFT p50","unit":"ms","better":-1,"values":[100,20,200],"changes":[null,-0.8,1]`)

	var many []string
	for i := range 14 {
		writeFile(t, filepath.Join(dir, "wide", fmt.Sprint("c", i), consoletest.RequestRecords), aiperftest.Record("profiling", 0, float64(i+1)))
	}
	for _, report := range c.uploadRuns(filepath.Join(dir, "wide")) {
		many = append(many, report.ID())
	}
	wantPhrases(t, c.Page("/runs/compare?run="+strings.Join(many, ",")).Text(), "14 runs compared", "the first 12 of the 14 runs")

	one := "/runs/" + reports[1].ID()
	for path, want := range map[string]string{
		"/runs/compare": "run=", "/runs/compare?run=" + reports[1].ID(): "two or more", "/runs/nothing": `no run "nothing"`,
		"/runs/compare?phase=warmup&" + query: "profiling phase", "/fragments/run?" + query: "one run",
		one + "?phase=cooldown": "warmup", one + "?worker=x": `no worker "x"`, one + "?percentile=100": "limit of 99",
		"/charts/cpu.svg?run=" + reports[1].ID(): "kv_usage", "/charts/queue.svg?" + query: "frontier", "/runs?range=x": "15m",
	} {
		if reply := c.Get(path); reply.Status/100 != 4 || !strings.Contains(parseHTML(reply.Body).Text(), want) {
			t.Errorf("GET %s: %d %.300s, want %q", path, reply.Status, parseHTML(reply.Body).Text(), want)
		}
	}
}

func TestRunPanelsEmbedUnderAToken(t *testing.T) {
	t.Parallel()
	c := startWithAccess(t, handlers.Access{Token: secret})
	reports := c.uploadRuns(writeRun(t, t.TempDir(), 1), writeRun(t, t.TempDir(), 2))
	a, b := reports[0].ID(), reports[1].ID()
	for panel, want := range map[string]string{
		"runs": "2 runs", "run?run=" + a: "TTFT p90", "aggregates?run=" + a: "ISL", "run-charts?run=" + a: "KV cache usage",
		"run-timeline?run=" + a:             "1 conversation",
		"comparison?run=" + a + "&run=" + b: "Differences", "chart?name=queue&phase=warmup&run=" + a: "warmup",
	} {
		for _, signed := range c.snippetURLs(panel, asOperator...) {
			wantPhrases(t, c.Body(signed.RequestURI()), want)
			if status := c.Get(signed.RequestURI() + "&run=" + b + "0").Status; status != http.StatusUnauthorized {
				t.Errorf("%s opens another run: %d", signed, status)
			}
		}
	}
}

func TestRecomputeAndDelete(t *testing.T) {
	t.Parallel()
	files := writeRun(t, t.TempDir(), 1)
	c, reports := withRuns(t, files)
	report := reports[0]
	page := "/runs/" + report.ID()
	kept, _ := filepath.Glob(filepath.Join(c.dataDir, "runs", "import-*[0-9].gz"))
	writeFile(t, kept[0], "damaged")
	wantPhrases(t, c.Submit(page+"/recompute").Body, "the kept copy of", "The old result stays")
	wantPhrases(t, c.Page(page).Text(), "Rebuild failed", "KV cache usage, mean 30.0 %")
	// Importing the files again is what mends it.
	c.uploadRuns(files)
	wantNoPhrases(t, c.Page(page).Text(), "Rebuild failed")
	if reply := c.Submit(page + "/recompute"); reply.Status != http.StatusOK {
		t.Errorf("after importing again: %d", reply.Status)
	}

	wantPhrases(t, c.Submit("/api/v1"+page+"/rename", "name", " ").Body, "1 to 200 characters")
	wantPhrases(t, c.Submit("/api/v1"+page+"/settings", "role:http://a:1/metrics", "chef").Body, "chef")
	wantPhrases(t, c.Submit("/api/v1"+page+"/settings", "ofload", "on").Body, `no setting \"ofload\"`)
	wantPhrases(t, c.Submit("/api/v1"+page+"/settings", "unmerge", "http://typo").Body, `no endpoint \"http://typo\"`)
	if first, again := c.send(http.MethodDelete, "/api/v1"+page), c.send(http.MethodDelete, "/api/v1"+page); first.Status != http.StatusNoContent || again.Status != http.StatusNotFound {
		t.Errorf("deleting gave %d, and again %d", first.Status, again.Status)
	}
	if _, err := os.Stat(kept[1]); err == nil || c.Get("/fragments/run-charts?run="+report.ID()).Status != http.StatusNotFound {
		t.Error("something of the run is left")
	}
}

func TestLiveHistoryIsSavedAndComparedWithABenchmark(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	c.addEngine(func(float64) string {
		return "vllm:kv_cache_usage_perc{model_name=\"m\"} 0.6\nvllm:num_requests_running{model_name=\"m\"} 5\n"
	})
	c.start().run(time.Minute)
	c.wantText("/engines", "60 %")
	var saved consoletest.Run
	reply := c.Submit("/api/v1/runs", "group", "model=m", "range", "1h", "name", "production")
	consoletest.Check(t, json.Unmarshal([]byte(reply.Body), &saved))
	wantPhrases(t, reply.Body, `"saved_history":true`)
	wantFigure(t, "KV usage", saved.KVUsageMean, 0.6)
	wantPhrases(t, c.Page("/runs/"+saved.ID()).Text(), "production", "saved from live history", "no per-request records")
	wantPhrases(t, c.Body("/charts/kv_usage.svg"), "Joined")
	for _, path := range []string{"/runs/" + saved.ID() + "?", "/charts/kv_usage?run=" + saved.ID(), "/charts/kv_usage.svg?run=" + saved.ID()} {
		wantNoPhrases(t, c.Body(path+"&at=1"), "Joined", `class="chart-mark `, "As it looked", "Go to time")
	}
	wantPhrases(t, c.Submit("/runs", "until", "2020-01-01T10:00").Body, "Nothing was saved", "History is kept")
	wantPhrases(t, c.Submit("/runs", "until", "yesterday").Body, "is not a time")
	now := c.now().Add(time.Second).In(time.FixedZone("", 8*3600))
	for _, until := range []string{fmt.Sprint(now.Unix()), now.Format(time.RFC3339), now.Format("2006-01-02T15:04:05 08:00")} {
		wantPhrases(t, c.Submit("/api/v1/runs", "until", until).Body, `"saved_history":true`)
	}

	benchmark := c.uploadRuns(writeRun(t, t.TempDir(), 1))[0]
	compared := c.Page("/runs/compare?run=" + benchmark.ID() + "," + saved.ID())
	wantPhrases(t, compared.Text(), "KV usage mean % 30.0 60.0")
	wantNoPhrases(t, compared.First("#chart-kv_usage").Text(), "no data")
}

func TestSampleRunsInTheirReportsAndPages(t *testing.T) {
	t.Parallel()
	c, reports := withRuns(t, sampletest.Path(t, "aiperf"))
	byName := map[string]consoletest.Run{}
	for _, report := range reports {
		byName[report.Name] = report
	}
	wantFigure(t, "TTFT p90", byName["agentx-vllm-c1"].TTFT.P90, 26_178.687)
	wantFigure(t, "errors", byName["all-errors"].Errors, 233)
	wantFigure(t, "GPU share", byName["agentx-vllm-lmcache-c32"].GPUHitRate, 0.05811)
	wantFigure(t, "external share", byName["agentx-vllm-lmcache-c32"].ExternalHitRate, 0.85761)
	wantFigure(t, "output tokens", byName["agentx-vllm-c8"].OutputTokens, 735_811)
	wantFigure(t, "engines", byName["vllm-dp2-mirrored"].Engines, 2)
	for name, want := range map[string]string{
		// The engines of c1 and c8 never ran more than 1 and 8 requests, while others waited.
		"agentx-vllm-c1": "decode", "agentx-vllm-c8": "decode", "agentx-vllm-lmcache-c32": "kv",
		"dynamo-trtllm-2p1d": "none", "vllm-dp2-mirrored": "none",
	} {
		if got := c.verdictOf(byName[name]); got.Bottleneck != want {
			t.Errorf("the verdict on %s is %+v, want %s", name, got, want)
		}
	}
	wantNoPhrases(t, c.Page("/runs/"+byName["agentx-vllm-c1"].ID()).Text(), "KV-bound", "KV pressure")
	for name, phrases := range map[string][]string{
		"agentx-vllm-lmcache-c32": {"KV pressure with preemption", "KV cache at 96 %", "Preemptions: 95"},
		"agentx-vllm-c1":          {"69.6", "p50 85,373 tokens", "Conversations 17", "17 conversations", "002001…::aux:000", "KV pool size", "--slice-duration"},
		"all-errors":              {"Every request failed", "233 503"},
		"dynamo-trtllm-2p1d":      {"Prefix hit rate: Combined chip + CPU", "43.7 %", "over 6 engines", "All prefill", "CPU pool"},
		"vllm-dp2-mirrored":       {"Merged", "over 2 engines", "CPU or external 15.0 %"},
	} {
		wantPhrases(t, c.Page("/runs/"+byName[name].ID()).Text(), phrases...)
	}
}

func TestARunsTimelineHasABarForEachRequestByConversation(t *testing.T) {
	t.Parallel()
	in := func(conversation string, second int) string {
		return strings.Replace(aiperftest.Record("profiling", second, 250), `"conversation_id":"c"`, `"conversation_id":"`+conversation+`"`, 1)
	}
	failed := strings.Replace(in("<b>two", 3), `"error":null`, `"error":{"code":503,"type":"Busy","message":"<script>no</script>"}`, 1)
	records := filepath.Join(t.TempDir(), consoletest.RequestRecords)
	writeFile(t, records, aiperftest.Record("warmup", -5, 1)+in("one", 0)+in("<b>two", 1)+in("one", 2)+failed+in("one", 4))
	c, reports := withRuns(t, records)
	path := "/runs/" + reports[0].ID()

	for query, want := range map[string]struct {
		bars int
		foot string
	}{"": {5, "2 conversations"}, "failed=1": {2, "1 of 2"}, "q=ONE": {3, "1 of 2"}, "phase=warmup": {1, "1 request"}} {
		timeline := c.Page(path + "?" + query).First("#timeline")
		if wantPhrases(t, timeline.First("#timeline-foot").Text(), want.foot); len(timeline.All(".mark")) != want.bars {
			t.Errorf("%q has %d bars, want %d", query, len(timeline.All(".mark")), want.bars)
		}
	}
	bars := c.Page(path).First("#timeline").All(".mark")
	wantPhrases(t, c.follow(bars[1]).First("#row-details").Text(), "one · 2.000 s to 3.000 s", "to first token 250.0 25.0", "decode 750.0 75.0", "Prompt tokens 1,500")
	wantPhrases(t, c.follow(bars[4]).First("#row-details").Text(), "<b>two", "503 Busy <script>no</script>", "Prompt tokens 500")
	wantPhrases(t, c.Page(path+"?row=3").Text(), "is not kept here")
}

func TestARunThatCannotBeReadSaysHowToMendIt(t *testing.T) {
	t.Parallel()
	c, reports := withRuns(t, writeRun(t, t.TempDir(), 1))
	id := reports[0].ID()
	for _, damage := range []func(string){
		func(path string) { writeFile(t, path, "damaged") },
		func(path string) { consoletest.Check(t, os.Remove(path)) },
	} {
		damage(must(filepath.Glob(filepath.Join(c.dataDir, "runs", "*.run")))(t)[0])
		wantPhrases(t, c.Get("/runs/"+id).Body, "cannot be read until servescope recompute "+id)
		c.want("the status of a recompute", c.Submit("/api/v1/runs/"+id+"/recompute").Status, http.StatusOK)
	}
	c.Body("/runs/" + id)
}
