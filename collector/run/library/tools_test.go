package library

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"servescope/collector/run"
)

// Two requests of 5 and 3 tokens succeed, one fails with a traceback, and one is refused without a reason.
const servingDetails = `"input_lens": [10, 20, 30, 40], "output_lens": [5, 0, 3, 0], "ttfts": [0.1, 0.0, 0.3, 0.0],
"itls": [[0.02, 0.06], [], [0.05, 0.05], []], "generated_texts": ["a", "", "b", ""], "errors": ["", "Traceback:\n  File x\nTimeoutError\n", "", ""]`

const (
	vllmSummary = `{"date": "20260101-120000", "backend": "openai-chat", "model_id": "m", "num_prompts": 4, "tp": "4", "request_rate": 2.0,
"burstiness": 1.0, "max_concurrency": null, "duration": 4.0, "completed": 2, "total_input_tokens": 40, "total_output_tokens": 8,
"median_ttft_ms": 200.0, "median_itl_ms": 50.0}`

	sglangLine = `{"backend": "sglang", "dataset_name": "random", "request_rate": Infinity, "max_concurrency": 8, "random_input_len": 10, ` +
		`"server_info": {"model_path": "m", "api_key": "secret", "tp_size": 2}, "duration": 4.0, "completed": 2, "total_input_tokens": 40, ` +
		`"total_output_tokens": 8, "total_output_tokens_retokenized": 7, "median_ttft_ms": 200.0, "median_itl_ms": 50.0}` + "\n"

	guideReport = `{"metadata": {"guidellm_version": "0.5.0"}, "args": {"data": ["prompt_tokens=10,output_tokens=5"], "max_seconds": 4.0},
"benchmarks": [{"type_": "generative_benchmark", "config": {"strategy": {"type_": "concurrent", "streams": 8}, "backend": {"model": "m"}}, "duration": 4.0,
"metrics": {"request_totals": {"successful": 2, "errored": 1, "incomplete": 0}, "output_tokens_per_second": {"successful": {"mean": 2.5}},
"time_to_first_token_ms": {"successful": {"mean": 200.0, "median": 100.0}}},
"requests": {"successful": [
{"request_id": "b", "request_start_time": 1790000001.0, "request_end_time": 1790000001.4, "request_latency": 0.4, "prompt_tokens": 30, "output_tokens": 3,
"time_to_first_token_ms": 300.0, "time_per_output_token_ms": 133.3, "inter_token_latency_ms": 50.0, "info": {"error": null}},
{"request_id": "a", "request_start_time": 1790000000.0, "request_end_time": 1790000000.18, "request_latency": 0.18, "prompt_tokens": 10, "output_tokens": 5,
"time_to_first_token_ms": 100.0, "time_per_output_token_ms": 36.0, "inter_token_latency_ms": 20.0, "info": {"error": null}}],
"errored": [{"request_start_time": null, "request_end_time": 1790000002.0, "info": {"error": "refused"}}], "incomplete": [], "total": null}}]}`

	genaiJSON = `{"request_throughput": {"unit": "requests/sec", "avg": 0.5}, "request_count": {"unit": "count", "avg": 2.0},
"output_token_throughput": {"unit": "tokens/sec", "avg": 2.0}, "time_to_first_token": {"unit": "ms", "avg": 200.0, "p50": 200.0},
"inter_token_latency": {"unit": "ms", "p50": 35.0}, "output_sequence_length": {"unit": "tokens", "avg": 4.0},
"input_config": {"model": ["m"], "formatted_model_name": "m", "endpoint": "v1/chat/completions", "endpoint_type": "chat", "concurrency": 8,
"request_rate": null, "tokenizer": "t", "synthetic_input_tokens_mean": 10, "output_tokens_mean": -1, "input_file": null}}`

	genaiCSV = "Metric,avg,p90,p50\nTime To First Token (ms),\"1,200.00\",N/A,200.00\nOutput Sequence Length (tokens),4.00,4.00,4.00\n\n" +
		"Metric,Value\nOutput Token Throughput (tokens/sec),2.00\nRequest Throughput (per sec),0.50\nRequest Count (count),2.00\n"

	summaryCSV = "Metric,avg,min,p50,p90\nRequest Latency (ms),1435.93,271.78,553.84,581.88\nTime to First Token (ms),33.73,14.50,29.86,35.07\n\n" +
		"Metric,Value\nBenchmark Duration (sec),4.00\nError Request Count,2.00\nMinimum Request Timestamp (ns),1762909943405925120.00\nRequest Count,8.00\n" +
		"Total Output Sequence Length (tokens),1200.00\n\n\nEndpoint,GPU_Index,Metric,avg\nh:1,0,Request Count,99.00\n"
)

func with(object, members string) string {
	return strings.TrimSuffix(strings.TrimSpace(object), "}") + ", " + members + "}\n"
}

func loadText(t *testing.T, content string) *run.Run {
	t.Helper()
	_, r := load(t, tree{"result": content}.write(t))
	return r
}

func wantSettings(t *testing.T, r *run.Run, want string) {
	t.Helper()
	var got []string
	for _, p := range r.Parameters {
		got = append(got, p.Name+"="+p.Value)
	}
	if strings.Join(got, "; ") != want {
		t.Errorf("got  %s\nwant %s", strings.Join(got, "; "), want)
	}
}

func TestTheDetailsOfVLLMAndSGLang(t *testing.T) {
	for name, content := range map[string]string{
		"vLLM":             with(vllmSummary, servingDetails),
		"vLLM with starts": with(vllmSummary, servingDetails+`, "start_times": [500.0, 500.5, 501.0, 501.2]`),
		"SGLang":           with(sglangLine, servingDetails),
	} {
		t.Run(name, func(t *testing.T) {
			r := loadText(t, content)
			c := r.Summary.Client
			equal(t, "requests", c.Requests, 4)
			equal(t, "errors", c.Errors, 2)
			equal(t, "TTFT p90, which the summary lacks", c.TTFT.P90, 280)
			equal(t, "TPOT, by tokens and not by chunks", c.TPOT.Mean, 35)
			equal(t, "E2E", c.E2E.Mean, 290)
			equal(t, "ITL", c.ITL.P50, 50)
			equal(t, "tokens of the successful prompts", c.InputTokens, 40)
			equal(t, "throughput over the tool's duration", r.Summary.OutputRate(), 2)
			if r.View(run.Profiling).Records.Len() != 4 || c.Failures[0].Failure.Message != "TimeoutError" {
				t.Errorf("%d requests, failures %v", r.View(run.Profiling).Records.Len(), c.Failures)
			}
			v := r.View(run.Profiling)
			if timed := strings.Contains(name, "starts"); timed != (len(v.Requests) == 4) || timed && v.To.Sub(v.From).Round(time.Millisecond) != 1400*time.Millisecond {
				t.Errorf("%d timed requests from %v to %v", len(v.Requests), v.From, v.To)
			}
		})
	}
}

func TestSettingsAreNamedAlike(t *testing.T) {
	wantSettings(t, loadText(t, vllmSummary), "Model=m; Concurrency=unlimited; Request rate (1/s)=2; Arrivals=poisson; Requests to send=4; API=chat; tp=4")
	wantSettings(t, loadText(t, strings.NewReplacer("2.0", "2E+00", `"completed": 2`, `"completed": "2"`).Replace(vllmSummary)),
		"Model=m; Concurrency=unlimited; Request rate (1/s)=2; Arrivals=poisson; Requests to send=4; API=chat; tp=4")
	const load = "Model=m; Concurrency=8; Request rate (1/s)=unlimited; "
	wantSettings(t, loadText(t, sglangLine), load+"Dataset=synthetic; Input length (tokens)=10; API=generate; Tensor parallel size=2")
	wantSettings(t, loadText(t, guideReport), load+"Time limit (s)=4; Dataset=synthetic; Input length (tokens)=10; Output length (tokens)=5")
	wantSettings(t, loadText(t, genaiJSON), load+"Dataset=synthetic; Input length (tokens)=10; API=chat")

	aiperf := func(phases string) *run.Run {
		return loadText(t, `{"request_count": {"avg": 2}, "input_config": {"models": {"items": [{"name": "m"}]}, "phases": [`+phases+`],
			"datasets": [{"type": "synthetic", "prompts": {"isl": {"mean": 10.0}}}]}}`)
	}
	wantSettings(t, aiperf(`{"kind": "warmup", "concurrency": 1, "requests": 3}, {"kind": "profiling", "concurrency": 8}`),
		load+"Warmup requests=3; Dataset=synthetic; Input length (tokens)=10")
	steps := aiperf(`{"name": "low", "type": "poisson", "rate": 1.0}, {"name": "high", "type": "poisson", "rate": 9.0}`)
	wantSettings(t, steps, "Model=m; Concurrency=unlimited; Request rate (1/s)=1, 9; Arrivals=poisson; Dataset=synthetic; Input length (tokens)=10")
	missing(t, "one load of several", steps.Benchmark.RequestRate)
}

func TestZerosForNoSuccessAreNotLatencies(t *testing.T) {
	none := strings.NewReplacer(`"completed": 2`, `"completed": 0`, "200.0", "0.0", "50.0", "0.0").Replace
	r := loadText(t, none(vllmSummary))
	equal(t, "errors", r.Summary.Client.Errors, 4)
	missing(t, "TTFT", r.Summary.Client.TTFT.P50)
	missing(t, "throughput", r.Summary.OutputRate())
	wantWarnings(t, loadText(t, none(sglangLine)).Info, "No request succeeded")
}

func TestSGLangsNegativeTPOTIsMissing(t *testing.T) {
	c := loadText(t, with(sglangLine, `"median_tpot_ms": -3e-05, "p99_tpot_ms": 28.3`)).Summary.Client
	missing(t, "the median", c.TPOT.P50)
	equal(t, "p99", c.TPOT.P99, 28.3)
}

func TestTheSettingsThatASweepPicks(t *testing.T) {
	wantSettings(t, loadText(t, with(vllmSummary, `"spec_decode_num_drafts": 9, "run_number": 1, "max_num_seqs": 4`)),
		"Model=m; Concurrency=unlimited; Request rate (1/s)=2; Arrivals=poisson; Requests to send=4; API=chat; max_num_seqs=4; tp=4")
	picked := strings.Replace(guideReport, `"concurrent", "streams": 8`, `"constant", "rate": 7.123456789`, 1)
	wantMade(t, loadText(t, picked).Info, "GuideLLM 0.5.0; m; 7.12 requests/s")
}

func TestTheRequestsOfGuideLLM(t *testing.T) {
	r := loadText(t, guideReport)
	c, v := r.Summary.Client, r.View(run.Profiling)
	equal(t, "errors", c.Errors, 1)
	equal(t, "TTFT, interpolated as for other tools", c.TTFT.P50, 200)
	equal(t, "TPOT", c.TPOT.Mean, 35)
	equal(t, "E2E", c.E2E.Mean, 290)
	equal(t, "its own throughput", r.Summary.OutputRate(), 2.5)
	if len(v.Requests) != 3 || v.Requests[0].ID != "a" || v.To.Sub(v.From) != 2*time.Second || c.Failures[0].Failure.Message != "refused" {
		t.Errorf("requests %v, failures %v", v.Requests, c.Failures)
	}

	sampled := loadText(t, strings.Replace(guideReport, `"successful": 2`, `"successful": 50`, 1))
	equal(t, "the summary's TTFT", sampled.Summary.Client.TTFT.P50, 100)
	if wantWarnings(t, sampled.Info, "3 of its 51"); sampled.View(run.Profiling).Records.Len() > 0 || sampled.Benchmark.Definitions.Percentiles == r.Benchmark.Definitions.Percentiles {
		t.Errorf("a sample is taken for all requests: %+v", sampled.Benchmark.Definitions)
	}
}

func TestTheFilesOfGenAIPerfAreOneRun(t *testing.T) {
	request := func(start, first int64) string {
		chunk := func(content string) string {
			return fmt.Sprintf(`{"response": %q}`, `data: {"choices":[{"delta":{"content":"`+content+`"}}]}`)
		}
		start += 1_790_000_000e9
		return fmt.Sprintf(`{"timestamp": %d, "request_inputs": {}, "response_timestamps": [%d, %d, %d, %d], "response_outputs": [%s, %s, %s, {"response": "data: [DONE]"}]}`,
			start, start+1e6, start+first, start+5e8, start+9e8, chunk(""), chunk("a"), chunk("b"))
	}
	_, r := load(t, tree{
		"profile_export_genai_perf.json": genaiJSON, "profile_export_genai_perf.csv": genaiCSV, "inputs.json": `{"data": []}`,
		"profile_export.json": `{"experiments": [{"experiment": {"mode": "concurrency", "value": 8}, "requests": [` + request(0, 1e8) + "," + request(1e9, 3e8) + `]}]}`,
	}.write(t))
	c := r.Summary.Client
	equal(t, "TTFT, past the empty chunk", c.TTFT.P90, 280)
	equal(t, "E2E, without the end marker", c.E2E.Mean, 500)
	equal(t, "TPOT, from the summary", c.TPOT.P50, 35)
	equal(t, "throughput", r.Summary.OutputRate(), 2)
	missing(t, "errors", c.Errors)

	short := loadText(t, strings.Replace(genaiJSON, `"concurrency"`, `"request_count": 5, "concurrency"`, 1))
	if wantWarnings(t, short.Info, "only 2 of the 5 requests"); !short.Incomplete || r.Incomplete {
		t.Errorf("incomplete: %v with lost requests, %v without", short.Incomplete, r.Incomplete)
	}

	alone := loadText(t, genaiCSV)
	wantMade(t, alone.Info, "genai-perf; ; ")
	equal(t, "TTFT with a thousands separator", alone.Summary.Client.TTFT.Mean, 1200)
	equal(t, "output tokens", alone.Summary.Client.OutputTokens, 8)
}

func TestAIPerfsSummaryAsCSV(t *testing.T) {
	r := loadText(t, summaryCSV)
	equal(t, "requests", r.Summary.Client.Requests, 10)
	equal(t, "throughput", r.Summary.OutputRate(), 300)
	_, both := load(t, tree{"profile_export_aiperf.csv": summaryCSV, statistics: clean[statistics]}.write(t))
	equal(t, "the JSON's TTFT", both.Summary.Client.TTFT.P50, 20)
}

func TestAFileOfSeveralRunsIsASweepThatCanGrow(t *testing.T) {
	level := func(n int) string {
		return strings.Replace(sglangLine, `"max_concurrency": 8`, fmt.Sprint(`"max_concurrency": `, n), 1)
	}
	l, dir := newLibrary(t, t.TempDir()), tree{"online.jsonl": level(1) + level(2)}.write(t)
	first := must(importPath(t, l, dir))
	rerun := strings.Replace(level(2), "200.0", "210.0", 1)
	results, err := importPath(t, l, tree{"online.jsonl": level(1) + level(2) + rerun + `{"backend": "sgl`}.write(t))
	if err == nil || !strings.Contains(err.Error(), "online.jsonl: line 4: it is cut off") {
		t.Errorf("the last line gave %v", err)
	}
	var got []string
	for _, r := range results {
		got = append(got, fmt.Sprint(r.Name, " ", r.Known))
	}
	if want := []string{"online, concurrency 1 true", "online, concurrency 2 true", "online, concurrency 2 (2) false"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	check(t, l.Delete(t.Context(), first[0].ID))
	rebuilt := must(l.Recompute(t.Context(), first[1].ID, nil))
	if equal(t, "its own level", rebuilt.Benchmark.Concurrency, 2); len(run.Siblings(rebuilt, must(l.List(t.Context())))) != 2 {
		t.Error("the new level is not in the sweep")
	}

	listed := must(Read(t.Context(), filepath.Join(tree{"all.json": "[" + level(1) + ",\n" + level(2) + "]"}.write(t), "all.json")))
	if len(listed) != 2 || listed[1].ID != first[1].ID {
		t.Errorf("a list gave %d runs", len(listed))
	}
}

func TestBadResultsAreNamed(t *testing.T) {
	for want, content := range map[string]string{
		`median_ttft_ms: "fast" is not a number`:                  strings.Replace(vllmSummary, "200.0", `"fast"`, 1),
		"ttfts: it has 1 requests where the lists before it have": with(vllmSummary, `"input_lens": [1, 2], "ttfts": [0.1]`),
		"is not a number of 0 or more (run 2 of 2)":               sglangLine + strings.Replace(sglangLine, "4.0", "-4", 1),
		"line 4: it is cut off":                                   strings.Split(guideReport, `"median"`)[0],
		"has no request_totals":                                   strings.Replace(guideReport, "request_totals", "totals", 1),
		"neither a count of requests":                             `{"input_config": {"subcommand": "profile"}}`,
		"line 3: it has 6 cells where its header has 5":           strings.Replace(summaryCSV, "33.73", "33,73", 1),
		"line 10: value of total_osl: a spreadsheet has rounded":  strings.Replace(summaryCSV, "1200.00", "1.2E+07", 1),
	} {
		if _, err := importPath(t, newLibrary(t, t.TempDir()), tree{"result": content}.write(t)); err == nil || !strings.Contains(err.Error(), "/result: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v\nwant %s", err, want)
		}
	}
}

func TestRecomputeCorrectsTheToolOfAStoredRun(t *testing.T) {
	dir := tree{"result": genaiJSON}.write(t)
	l, r := load(t, dir)
	must(l.update(t.Context(), r.ID, func(info *run.Info) error {
		info.Originals[0].Format, info.Benchmark = statistics, run.Benchmark{}
		return nil
	}))
	if again := importOne(t, l, dir); !again.Known {
		t.Error("the same file was imported twice")
	}
	wantMade(t, must(l.Recompute(t.Context(), r.ID, nil)), "genai-perf; m; concurrency 8")
}
