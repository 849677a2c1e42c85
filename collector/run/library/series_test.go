package library

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"servescope/collector/fleet"
	"servescope/collector/history"
	"servescope/collector/run"
	"servescope/collector/run/aiperf/aiperftest"
	"servescope/collector/timeseries"
)

var all = fleet.WholeFleet

func TestServerSeries(t *testing.T) {
	profiling := slices.Concat(aiperftest.VLLM("user:secret@a:1", 0, 1), aiperftest.VLLM("b:1", 400*time.Millisecond, 2))
	_, r := load(t, tree{serverJSON: aiperftest.Export("b-1", profiling, aiperftest.VLLM("a:1", -time.Minute, 0.5)...)}.write(t))
	v := r.View(run.Profiling)
	w := v.Window()

	constant(t, "running", read(t, v, all, fleet.Running), 12)
	constant(t, "one worker", read(t, v, fleet.Scope{Kind: run.WorkerScope, Name: "http://a:1/metrics"}, fleet.Running), 4)
	constant(t, "warmup", read(t, r.View(run.Warmup), all, fleet.Running), 2)
	constant(t, "input", must(v.Rate(t.Context(), all, w, fleet.PromptTokens)), 3000)
	constant(t, "hit rate", must(v.Ratio(t.Context(), all, w, fleet.HitRate)), 0.75)
	constant(t, "mean TTFT", must(v.Mean(t.Context(), all, w, fleet.TTFT)), 0.25)
	constant(t, "median TTFT", must(v.Quantiles(t.Context(), all, w, fleet.TTFT, 0.5))[0], 0.3)
	each := must(v.Read(t.Context(), timeseries.Query{Metric: fleet.EachKVUsage, Scope: all, Window: w}))
	if len(each) != 2 || each[1].Name != "0 (b:1)" {
		t.Fatalf("engines = %v", each)
	}
	constant(t, "second engine", each[1].Points, 0.4)
	sources := v.SourceShares(all)
	constant(t, "GPU share", sources[0].Points, 0.75)
	constant(t, "computed share", sources[1].Points, 0.25)
	equal(t, "unique tokens after 4 s", v.UniqueTokens(all)[3].Value, 4*750)
	equal(t, "prompt tokens", r.Summary.Server.PromptTokens, 30_000)
	equal(t, "observations", r.Summary.Server.TTFT.N, 20)
	if first := v.Elapsed(read(t, v, all, fleet.Running), time.Unix(0, 0))[0].At; first.UnixNano() != 0 {
		t.Errorf("an overlay starts at %v", first)
	}
}

func TestValuesHoldBrieflyAndThenLeaveAGap(t *testing.T) {
	values := slices.Concat(repeat(1, 10), repeat(math.NaN(), 7), repeat(3, 10))
	_, r := load(t, tree{serverJSON: aiperftest.Export("b-1", []aiperftest.Series{aiperftest.Gauge("vllm:num_requests_running", "a:1", values)})}.write(t))
	var shape strings.Builder
	for _, point := range read(t, r.View(run.Profiling), all, fleet.Running) {
		shape.Write(must(point.Value.MarshalJSON())[:1])
	}
	if want := "11111111111111nnn3333333333"; shape.String() != want {
		t.Errorf("got %s, want %s", &shape, want)
	}
}

func TestAnExportWithoutAWarmupBlockIsCutAtTheFirstRequest(t *testing.T) {
	series := []aiperftest.Series{aiperftest.Counter("vllm:prompt_tokens", "a:1", slices.Concat(repeat(10, 4), repeat(100, 70)))}
	_, r := load(t, tree{serverJSON: aiperftest.Export("b-1", series), records: aiperftest.Record("warmup", 0, 9000) + aiperftest.Record("profiling", 4, 100)}.write(t))
	equal(t, "profiling", r.Summary.Server.PromptTokens, 7000)
	equal(t, "warmup", r.View(run.Warmup).Summary(all).Server.PromptTokens, 40)
	equal(t, "TTFT", r.Summary.Client.TTFT.P99, 100)
	mean := r.View(run.Profiling).RunningThroughput(all)
	if constant(t, "running mean", mean, 100); len(mean) != 10 {
		t.Errorf("the running mean has %d points, want the 10 after the first minute", len(mean))
	}
}

func TestMirrorsRolesAndOffloadCanBeSet(t *testing.T) {
	const a, b = "http://a:1/metrics", "http://b:1/metrics"
	l, r := load(t, tree{serverJSON: aiperftest.Export("b-1", slices.Concat(aiperftest.VLLM("a:1", 0, 1), aiperftest.VLLM("b:1", 0, 1.01)))}.write(t))
	if got := r.View(run.Profiling).Targets[1].MirrorOf; got != a || r.Summary.Server.Merged != 1 {
		t.Errorf("b mirrors %q, and %d are merged", got, r.Summary.Server.Merged)
	}
	equal(t, "merged", r.Summary.Server.PromptTokens, 10_000)

	equal(t, "unmerged", must(l.Configure(t.Context(), r.ID, run.Settings{Unmerged: []string{b}})).Summary.Server.PromptTokens, 20_100)
	constant(t, "unmerged chart", read(t, must(l.Get(t.Context(), r.ID)).View(run.Profiling), all, fleet.PromptTokens), 2010)

	roles := map[string]fleet.Role{a: fleet.RolePrefill, b: fleet.RoleDecode}
	s := must(l.Configure(t.Context(), r.ID, run.Settings{Roles: roles, Offload: new(true)})).Summary.Server
	equal(t, "input of the prefill side", s.PromptTokens, 10_000)
	equal(t, "output of the decode side", s.OutputTokens, 1010)
	if s.Combined {
		t.Error("vLLM tells its tiers apart, whether it offloads or not")
	}
	if _, err := l.Configure(t.Context(), r.ID, run.Settings{Roles: map[string]fleet.Role{a: "chef"}}); err == nil {
		t.Error("an unknown role was accepted")
	}

	var tensorRT []aiperftest.Series
	for _, host := range []string{"a:1", "b:1"} {
		tensorRT = append(tensorRT,
			aiperftest.Counter("trtllm_prompt_tokens", host, repeat(10, 5)),
			aiperftest.Counter("trtllm_prompt_cached_tokens", host, repeat(5, 5)))
	}
	l, r = load(t, tree{serverJSON: aiperftest.Export("b-1", tensorRT)}.write(t))
	equal(t, "TensorRT-LLM replicas", r.Summary.Server.Engines, 2)
	if r.Summary.Server.Combined || !must(l.Configure(t.Context(), r.ID, run.Settings{Offload: new(true)})).Summary.Server.Combined {
		t.Error("the combined title does not follow the setting")
	}
}

func TestStatisticsWithoutSlices(t *testing.T) {
	_, r := load(t, tree{serverCSV: table, statistics: aiperftest.Statistics("b-1", 1)}.write(t))
	v, report := r.View(run.Profiling), r.Report("/runs/x")
	if v.Sliced() || !strings.Contains(v.NoServerSeries(), "--slice-duration") || !strings.Contains(v.NoRequests(), records) {
		t.Errorf("the advice is %q and %q", v.NoServerSeries(), v.NoRequests())
	}
	equal(t, "requests", report.Requests, 10)
	equal(t, "errors", report.Errors, 2)
	equal(t, "TTFT", report.TTFT.P50, 20)
	equal(t, "the server's output tokens", report.OutputTokens, 4500)
	equal(t, "KV usage", report.KVUsageMean, 0.125)
	missing(t, "hit rate", report.GPUHitRate)
	equal(t, "capacity", r.Summary.Server.KVCapacity, 64_000)
	equal(t, "seconds", r.Summary.Server.Seconds, 10)
	equal(t, "histogram", must(v.Histogram(t.Context(), all, v.Window(), fleet.TTFT)).Quantile(0.5), 0.3)
}

func TestEveryRequestFailed(t *testing.T) {
	failed := strings.ReplaceAll(threeRecords, `"error":null`, `"error":{"code":503,"type":"Unavailable","message":"<b>"}`)
	_, r := load(t, tree{records: failed}.write(t))
	want := []run.FailureCount{{Failure: run.Failure{Code: 503, Type: "Unavailable", Message: "<b>"}, Count: 3}}
	if !slices.Equal(r.Summary.Client.Failures, want) || r.View(run.Profiling).NoRequests() != "Every request failed." {
		t.Errorf("failures = %v", r.Summary.Client.Failures)
	}
	missing(t, "TTFT", r.Summary.Client.TTFT.P50)
}

func TestScrapeOffsetsNeverChangeASum(t *testing.T) {
	check(t, flag.Set("rapid.seed", "1"))
	check(t, flag.Set("rapid.checks", "15"))
	rapid.Check(t, func(r *rapid.T) {
		var series []aiperftest.Series
		var sum float64
		for i, ms := range rapid.SliceOfN(rapid.IntRange(0, 999), 1, 5).Draw(r, "offsets") {
			series, sum = append(series, aiperftest.VLLM(fmt.Sprint("h:", i+1), time.Duration(ms)*time.Millisecond, float64(i+1))...), sum+float64(i+1)
		}
		_, imported := load(t, tree{serverJSON: aiperftest.Export("b-1", series)}.write(t))
		constant(t, "rate", read(t, imported.View(run.Profiling), all, fleet.PromptTokens), 1000*sum)
		equal(t, "total", imported.Summary.Server.PromptTokens, 10_000*sum)
	})
}

func TestSavedHistory(t *testing.T) {
	store := must(history.Open(t.TempDir(), history.Limits{Retention: time.Hour}, slog.New(slog.DiscardHandler)))
	defer store.Close()
	start, bucket := aiperftest.Epoch.Truncate(time.Minute), fleet.Bucket{Low: 0.1, High: 0.5}
	for second := 3; second <= 120; second += 3 {
		check(t, store.Append(t.Context(), start.Add(time.Duration(second)*time.Second), []fleet.Sample{
			{Metric: fleet.KVUsage.Metric(), Scope: all, Value: 0.3},
			{Metric: fleet.EachKVUsage, Scope: all, Part: "0", Value: 0.2}, {Metric: fleet.EachKVUsage, Scope: all, Part: "1", Value: 0.4},
			{Metric: fleet.OutputTokens.Metric(), Scope: all, Value: 50},
			{Metric: fleet.TTFT.SumMetric(), Scope: all, Value: 0.5}, {Metric: fleet.TTFT.BucketMetric(), Scope: all, Part: bucket.Part(), Value: 2},
		}))
	}
	l, group := newLibrary(t, t.TempDir()), fleet.NewEngineGroup(all, nil)
	saved := must(l.SaveHistory(t.Context(), "production", store, group, start, start.Add(2*time.Minute)))
	for _, s := range []run.Summary{saved.Summary, must(l.Recompute(t.Context(), saved.ID, nil)).Summary} {
		equal(t, "output rate", s.OutputRate(), 50)
		equal(t, "KV usage", s.Server.KVUsage.Mean, 0.3)
		equal(t, "engines", s.Server.Engines, 2)
		equal(t, "observations", s.Server.TTFT.N, 80)
		equal(t, "mean TTFT", s.Server.TTFT.Mean, 250)
		missing(t, "requests", s.Client.Requests)
	}
	if _, err := l.SaveHistory(t.Context(), "", store, group, start.Add(-time.Minute), start); !errors.Is(err, run.ErrNoHistory) {
		t.Errorf("an empty range gave %v", err)
	}
}

func TestSavedHistoryCountsABurstAtASlowPoll(t *testing.T) {
	store := must(history.Open(t.TempDir(), history.Limits{Retention: time.Hour}, slog.New(slog.DiscardHandler)))
	defer store.Close()
	start := aiperftest.Epoch.Truncate(time.Minute)
	// Each rate is that of the ten seconds before it.
	for i, rate := range []float64{30, 0, 0, 0, 500} {
		check(t, store.Append(t.Context(), start.Add(time.Duration(i+2)*10*time.Second), []fleet.Sample{{Metric: fleet.OutputTokens.Metric(), Scope: all, Value: rate}}))
	}
	for _, after := range []time.Duration{0, 70 * time.Millisecond, 7 * time.Second} {
		saved := must(newLibrary(t, t.TempDir()).SaveHistory(t.Context(), "", store, fleet.NewEngineGroup(all, nil), start, start.Add(time.Minute+after)))
		equal(t, fmt.Sprint("saved after ", after), saved.Summary.Server.OutputTokens, 5300)
	}
}
