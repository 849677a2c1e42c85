package library

import (
	"fmt"
	"strings"
	"testing"

	"servescope/collector/fleet"
	"servescope/collector/run"
	"servescope/collector/sampletest"
)

func sampleRuns(t *testing.T, want int, path ...string) []Result {
	t.Helper()
	results, err := importPath(t, newLibrary(t, t.TempDir()), sampletest.Path(t, path...))
	if err != nil || len(results) != want {
		t.Fatalf("%d runs, want %d: %v", len(results), want, err)
	}
	return results
}

// wantMade checks the tool, the model and the load.
func wantMade(t *testing.T, in run.Info, want string) {
	t.Helper()
	if got := fmt.Sprint(in.Benchmark.Tool, "; ", in.Benchmark.Model, "; ", in.Benchmark.Load()); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func wantWarnings(t *testing.T, in run.Info, phrases ...string) {
	t.Helper()
	got := in.Report("").Warnings
	if len(got) != len(phrases) {
		t.Fatalf("warnings = %q, want %q", got, phrases)
	}
	for i, phrase := range phrases {
		if !strings.Contains(got[i], phrase) {
			t.Errorf("the warning %q lacks %q", got[i], phrase)
		}
	}
}

func TestSampleOfVLLM(t *testing.T) {
	r := sampleRuns(t, 1, "benchmarks", "vllm-bench-serve.json")[0]
	c := r.Summary.Client
	wantMade(t, r.Info, "vllm bench serve; MiniMaxAI/MiniMax-M2.5; concurrency 64")
	equal(t, "requests", c.Requests, 640)
	equal(t, "errors", c.Errors, 0)
	equal(t, "tokens in", c.InputTokens, 590_227)
	equal(t, "tokens out", c.OutputTokens, 589_961)
	near(t, "throughput", r.Summary.OutputRate(), 4863.10, 0.005)
	near(t, "TTFT", c.TTFT.P50, 138.24, 0.005)
	near(t, "TPOT", c.TPOT.P50, 11.53, 0.005)
	near(t, "ITL", c.ITL.P50, 20.10, 0.005)
	near(t, "E2E", c.E2E.P90, 16_123.47, 0.005)
	missing(t, "a percentile that was not asked for", c.TTFT.P95)
}

func TestSampleOfSGLang(t *testing.T) {
	runs := sampleRuns(t, 7, "benchmarks", "sglang-bench-serving.jsonl")
	c := runs[0].Summary.Client
	wantMade(t, runs[0].Info, "sglang.bench_serving; ; 1 requests/s")
	equal(t, "requests", c.Requests, 300)
	near(t, "throughput", runs[0].Summary.OutputRate(), 537.41, 0.005)
	near(t, "TTFT", c.TTFT.P50, 85.75, 0.005)
	missing(t, "errors", c.Errors)
	missing(t, "TPOT", c.TPOT.P50)
	names := map[string]bool{}
	for _, r := range runs {
		if names[r.Name] || r.Sweep != runs[0].Sweep {
			t.Errorf("%q is not a name of its own in the sweep %q", r.Name, runs[0].Sweep)
		}
		names[r.Name] = true
	}
}

func TestSamplesOfGuideLLM(t *testing.T) {
	r := sampleRuns(t, 1, "benchmarks", "guidellm-0.2.json")[0]
	wantMade(t, r.Info, "GuideLLM; example_model; concurrency 1")
	wantWarnings(t, r.Info, "1 of its 46 requests", "still running at the end are left out: 1")
	equal(t, "requests", r.Summary.Client.Requests, 46)
	equal(t, "errors", r.Summary.Client.Errors, 0)
	near(t, "throughput", r.Summary.OutputRate(), 198.13, 0.005)
	near(t, "TTFT", r.Summary.Client.TTFT.P50, 16.381, 0.0005)
	near(t, "TPOT, without the first token", r.Summary.Client.TPOT.P50, 4.924, 0.0005)
	near(t, "E2E in ms", r.Summary.Client.E2E.P50, 642.457, 0.0005)

	runs := sampleRuns(t, 2, "benchmarks", "guidellm-0.8-mock.json")
	wantMade(t, runs[0].Info, "GuideLLM 0.8.0.dev18; e2e-mock-model; 2 requests/s")
	wantMade(t, runs[1].Info, "GuideLLM 0.8.0.dev18; e2e-mock-model; 4 requests/s")
	equal(t, "requests", runs[0].Summary.Client.Requests, 2)
}

func TestSampleOfGenAIPerf(t *testing.T) {
	r := sampleRuns(t, 1, "reported", "genai-perf.json")[0]
	wantMade(t, r.Info, "genai-perf; chat-model; concurrency 4")
	equal(t, "throughput", r.Summary.OutputRate(), 400)
	equal(t, "requests", r.Summary.Client.Requests, 40)
	equal(t, "input throughput", r.Summary.InputRate(), 1000)
}

func TestSamplesOfAIPerfsLayouts(t *testing.T) {
	c := sampleRuns(t, 1, "benchmarks", "profile_export_aiperf.csv")[0].Summary.Client
	equal(t, "CSV requests", c.Requests, 234)
	equal(t, "CSV tokens in", c.InputTokens, 87_500)
	equal(t, "CSV tokens out", c.OutputTokens, 17_212)
	equal(t, "CSV TTFT", c.TTFT.P50, 29.86)
	equal(t, "CSV seconds", c.Seconds, 59.56)

	old := sampleRuns(t, 1, "reported", "aiperf-2025-summary.json")[0]
	wantMade(t, old.Info, "AIPerf; chat-model; ")
	equal(t, "2025 requests", old.Summary.Client.Requests, 10)
	equal(t, "2025 TTFT", old.Summary.Client.TTFT.P90, 40)

	sweep := sampleRuns(t, 2, "reported", "aiperf-current", "sweep")
	wantMade(t, sweep[0].Info, "AIPerf; my-model; concurrency 16")
	wantMade(t, sweep[1].Info, "AIPerf; my-model; concurrency 4")

	equal(t, "requests of all phases", sampleRuns(t, 1, "reported", "aiperf-current", "phases")[0].Summary.Client.Requests, 200)
	equal(t, "running, from scrapes", sampleRuns(t, 1, "reported", "aiperf-current", "raw")[0].Targets[0].Gauges[fleet.Running], 1)
}

func TestSamplesOfReplicasAndMirrors(t *testing.T) {
	replicas := sampleRuns(t, 1, "reported", "replicas8.json.gz")[0]
	equal(t, "replicas' engines", replicas.Summary.Server.Engines, 16)
	equal(t, "replicas' prompt tokens", replicas.Summary.Server.PromptTokens, 4_800_000)
	wantWarnings(t, replicas.Info)

	mirror := sampleRuns(t, 1, "reported", "mirror-half.json.gz")[0]
	equal(t, "mirrors' engines", mirror.Summary.Server.Engines, 2)
	equal(t, "mirrors' prompt tokens", mirror.Summary.Server.PromptTokens, 690_000)
	wantWarnings(t, mirror.Info, "are not counted: 1")
}
