package gate_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"servescope/cmd/internal/gate"
	"servescope/collector/fleet"
	"servescope/collector/run"
)

// summaryRun has 100 requests in 10 s, with a median TTFT in ms and a concurrency, which 0 leaves out.
func summaryRun(name string, concurrency, ttft float64, changes ...func(*run.Info)) *run.Run {
	info := run.Info{Name: name, Originals: make([]run.Original, 1)}
	if concurrency > 0 {
		info.Benchmark.Concurrency = fleet.Known(concurrency)
	}
	info.Summary.Client = run.ClientSummary{
		Requests: fleet.Known(100), Errors: fleet.Known(0), Seconds: fleet.Known(10), OutputTokens: fleet.Known(1e6 / ttft),
		TTFT: run.Stats{P50: fleet.Known(ttft), Mean: fleet.Known(ttft)},
	}
	for _, change := range changes {
		change(&info)
	}
	return run.New(info, &run.Data{})
}

func failing(n float64) func(*run.Info) {
	return func(in *run.Info) { in.Summary.Client.Errors = fleet.Known(n) }
}

func decide(t *testing.T, base, next []*run.Run, condition string) gate.Report {
	t.Helper()
	var conditions []gate.Condition
	if condition != "" {
		var err error
		if conditions, err = gate.ParseConditions(condition); err != nil {
			t.Fatalf("%s: %v", condition, err)
		}
	}
	return gate.Decide(base, next, conditions)
}

func TestConditionsAsPeopleTypeThem(t *testing.T) {
	// TTFT goes from 100 to 110 ms, throughput from 1,000 to 909 tokens/s, and errors from 0 to 2 %.
	base, next := []*run.Run{summaryRun("a", 8, 100)}, []*run.Run{summaryRun("b", 8, 110, failing(2))}
	for want, conditions := range map[gate.Result][]string{
		gate.Fail: {
			"ttft_p50>+9%", "ttft_p50>=+10%", "  TTFT_P50  >=  + 10 % ", "ttft p50 ≥ 10%", "median_ttft_ms>+9.5%", "ttft_ms.p50>+9%", "mean_ttft>+9%",
			"ttft_p50>105", "ttft_p50>105ms", "ttft_p50 > 0.105 s", "ttft_p50>.1s", "ttft_p50>+9ms", "ttft_p50>1e2ms", "ttft_p50>105000µs",
			"output_tokens_per_s<-5%", "output_throughput < −5 %", "output_tokens_per_s<950 tokens/s", "output_tokens_per_s<1k", "output_tokens_per_s<-50",
			"errors>0", "errors>+1000%", "error_rate>1%", "error_rate>0.01", "error_rate>+1pp", "requests<200", "requests_per_s<10 req/s",
			"ttft_p50>+50%, errors>0", "e2e_p99>+1%,errors>0",
		},
		gate.Pass: {
			"ttft_p50>+10%", "ttft_p50>110ms", "ttft_p50>1s", "ttft_p50>+10ms", "ttft_p50<-1%", "output_tokens_per_s<-10%", "output_tokens_per_s<=900",
			"errors>2", "error_rate>2%", "error_rate>0.05", "error_rate>+2pp", "requests<100", "",
		},
		gate.Unknown: {"e2e_p99>+10%", "p99_e2el_ms>1s", "ttft_p99>1s", "kv_usage_mean>90%", "ttft_p50>+50%,preemptions>0"},
	} {
		for _, condition := range conditions {
			if got := decide(t, base, next, condition); got.Result != want {
				t.Errorf("%q gives %s, want %s: %+v", condition, got.Result, want, got.Levels[0].Checks)
			}
		}
	}
}

func TestABadConditionSaysHowToWriteIt(t *testing.T) {
	for condition, want := range map[string]string{
		"": "ttft_p99", "ttft>+10%": `no figure "ttft"`, "latency>+10%": "output_tokens_per_s", "ttft_p50": "in quotes", "ttft_p50=10": "one of > >=",
		"ttft_p50=>10": "one of > >=", "ttft_p50>": "a limit", "ttft_p50>nan": "a limit", "ttft_p50>1e999": "out of range", "ttft_p50>+10%,": "a figure",
		"ttft_p50>+10% errors>0": "a figure", "ttft_p50>1,500ms": "without commas", "ttft_p50>5 tokens": "is in ms", "errors>5ms": "a count",
		"output_tokens_per_s<5%": "output_tokens_per_s<-5%", "output_tokens_per_s>5%": "its sign", "ttft_p50>110%": "its sign",
		"output_tokens_per_s<-105%": "more than 100%", "error_rate>5": "5% or 0.05", "error_rate>1": "1% or 100%",
		"errors>1%": "'error_rate>1%'",
	} {
		if _, err := gate.ParseConditions(condition); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", condition, err, want)
		}
	}
}

func TestEveryFigureCanBeNamed(t *testing.T) {
	for _, m := range run.Metrics() {
		report := decide(t, []*run.Run{summaryRun("a", 8, 100)}, []*run.Run{summaryRun("b", 8, 100)}, m.Name+">+1%")
		if got := report.Levels[0].Checks[0].Figure; got != m.Name || !strings.Contains(gate.FigureList(), m.Name) {
			t.Errorf("%s is read as %s, or not listed", m.Name, got)
		}
	}
}

func TestAGateNeverPassesForWantOfData(t *testing.T) {
	good, dead := summaryRun("good", 8, 100), summaryRun("dead", 8, 1, failing(100))
	uncounted := func(name string, requests, ttft float64) *run.Run {
		return summaryRun(name, 8, ttft, func(in *run.Info) {
			in.Summary.Client.Requests, in.Summary.Client.Errors = fleet.Known(requests), fleet.Reading{}
		})
	}
	blank := summaryRun("blank", 8, 1, func(in *run.Info) { in.Summary = run.Summary{} })
	for _, test := range []struct {
		base, next      *run.Run
		condition, want string
	}{
		{good, dead, "ttft_p50>+10%", "unknown [every request of NEW failed]"},
		{good, dead, "ttft_p50>1s", "unknown [every request of NEW failed]"},
		{good, dead, "", "unknown [every request of NEW failed]"},
		{good, dead, "errors>0", "fail [every request of NEW failed]"},
		{dead, good, "errors>0", "unknown [every request of BASE failed]"},
		{good, summaryRun("sick", 8, 50, failing(60)), "ttft_p50>+10%", "unknown [half or more of the requests of NEW failed]"},
		{good, summaryRun("idle", 8, 1, func(in *run.Info) { in.Summary.Client.Requests = fleet.Known(0) }), "errors>0", "unknown [NEW has no requests]"},
		{uncounted("all", 100, 100), uncounted("few", 50, 100), "ttft_p50>+10%", "unknown [NEW has at most half the requests of BASE"},
		{uncounted("all", 100, 100), uncounted("few", 50, 200), "ttft_p50>+10%", "fail ["},
		{uncounted("all", 100, 100), uncounted("most", 80, 100), "ttft_p50>+10%", "pass []"},
		{good, summaryRun("short", 8, 100, func(in *run.Info) { in.Summary.Client.Requests = fleet.Known(10) }), "ttft_p50>+10%", "pass []"},
		{good, blank, "", "unknown [the runs have no figure in common]"},
		{good, blank, "errors>0", "unknown [errors>0: NEW has no errors"},
		{blank, good, "ttft_p50>+10%", "unknown [ttft_p50>+10%: BASE has no ttft_p50"},
	} {
		report := decide(t, []*run.Run{test.base}, []*run.Run{test.next}, test.condition)
		if got := fmt.Sprint(report.Result, " ", report.Doubts); !strings.HasPrefix(got, test.want) {
			t.Errorf("%s against %s, %q: %s, want %s", test.next.Name, test.base.Name, test.condition, got, test.want)
		}
	}
}

func rate(name string, perS float64) *run.Run {
	return summaryRun(name, 0, 100, func(in *run.Info) { in.Benchmark.RequestRate = fleet.Known(perS) })
}

func TestLoadsAreChosenAsTheyWereAskedFor(t *testing.T) {
	sweep := []*run.Run{summaryRun("c1", 1, 100), rate("r7.6", 7.6), rate("r8.3", 8.3), summaryRun("max", 0, 100)}
	for level, want := range map[float64]string{1: "c1", 7.6: "r7.6", 8: "r8.3", math.Inf(1): "max", 20: "", 0: ""} {
		runs, err := gate.AtLoads(sweep, []float64{level})
		if want == "" && err == nil || want != "" && (len(runs) != 1 || runs[0].Name != want) {
			t.Errorf("%g gives %d runs and %v, want %q", level, len(runs), err, want)
		}
	}
}

// serverRun has 100 first tokens in one bucket of the engine's histogram, with a mean in seconds.
func serverRun(low, high, mean float64) *run.Run {
	engine := fleet.Target{URL: "engine"}
	engine.Pools = make([]fleet.Pool, 1)
	engine.Latest.Seconds = 10
	engine.SetFoundIn(fleet.TTFT, "ttft")
	engine.Latest.SetHistogram(fleet.TTFT, fleet.Histogram{Buckets: []fleet.Bucket{{Low: low, High: high, Count: 100}}, Sum: 100 * mean})
	data := &run.Data{}
	data.Servers[run.Profiling].Endpoints = []*run.Endpoint{run.NewEndpoint(&engine, fleet.Known(10))}
	return run.New(run.Info{Name: fmt.Sprint(mean), Summary: run.New(run.Info{}, data).View(run.Profiling).Summary(fleet.WholeFleet)}, data)
}

func TestAWideBucketHidesNoRegression(t *testing.T) {
	base, doubled, far := serverRun(1, 2.5, 1.1), serverRun(1, 2.5, 2.3), serverRun(5, 10, 6)
	for _, test := range []struct {
		next      *run.Run
		condition string
		want      gate.Result
	}{
		{doubled, "server_ttft_p90>+10%", gate.Unknown}, {doubled, "server_ttft_p90>+500ms", gate.Unknown}, {doubled, "server_ttft_p90>2s", gate.Unknown},
		{doubled, "server_ttft_p90>2.5s", gate.Pass}, {doubled, "server_ttft_mean>+10%", gate.Fail}, {far, "server_ttft_p90>+10%", gate.Fail},
	} {
		report := decide(t, []*run.Run{base}, []*run.Run{test.next}, test.condition)
		if text := report.Text(); report.Result != test.want || !strings.Contains(text, "≈2350") || !strings.Contains(text, "1–2.5 s for 1.1") {
			t.Errorf("%s gives %s, want %s:\n%s", test.condition, report.Result, test.want, text)
		}
	}
}

func TestSweepsAreMatchedByLoad(t *testing.T) {
	at := func(name string, concurrency float64) *run.Run { return summaryRun(name, concurrency, 100) }
	of := func(name, model string) *run.Run {
		return summaryRun(name, 8, 100, func(in *run.Info) { in.Benchmark.Model = model })
	}
	for want, sides := range map[string][2][]*run.Run{
		"pass a=b":                             {{at("a", 1)}, {at("b", 64)}},
		"pass a4=b4 a16=b16":                   {{at("a16", 16), at("a4", 4)}, {at("b4", 4), at("b16", 16)}},
		"pass a=d b=c":                         {{of("a", "m1"), of("b", "m2")}, {of("c", "m2"), of("d", "m1")}},
		"pass a=c b=d inf=max":                 {{at("inf", 0), rate("a", 3.2), rate("b", 6.4)}, {rate("c", 3.3), rate("d", 6.6), at("max", 0)}},
		"pass tp4=tp4 tp8=tp8":                 {{at("tp4", 8), at("tp8", 8)}, {at("tp8", 8), at("tp4", 8)}},
		"pass a=c b=d":                         {{rate("a", 70), rate("b", 80)}, {rate("c", 72.8), rate("d", 83.2)}},
		"pass a, c8=b, c8 a, c8 (2)=b, c8 (2)": {{at("a, c8", 8), at("a, c8 (2)", 8)}, {at("b, c8", 8), at("b, c8 (2)", 8)}},
		"fail a4=b4 a8=b8":                     {{at("a4", 4), at("a8", 8)}, {at("b4", 4), summaryRun("b8", 8, 200)}},

		"unknown a4=b4 NEW has no run at concurrency 8 to set against a8":                                          {{at("a4", 4), at("a8", 8)}, {at("b4", 4)}},
		"unknown a4=b4 BASE has no run at concurrency 8 to set against b8":                                         {{at("a4", 4)}, {at("b4", 4), at("b8", 8)}},
		"unknown the runs at concurrency 8 are ambiguous: BASE has a, b, and NEW has c. Name one of each":          {{at("a", 8), at("b", 8)}, {at("c", 8)}},
		"unknown tp4=tp4 the runs at concurrency 8 are ambiguous: BASE has tp8, and NEW has tp2. Name one of each": {{at("tp4", 8), at("tp8", 8)}, {at("tp4", 8), at("tp2", 8)}},
	} {
		report := decide(t, sides[0], sides[1], "ttft_p50>+10%")
		got := []string{string(report.Result)}
		for _, level := range report.Levels {
			got = append(got, level.Runs[0].Name+"="+level.Runs[1].Name)
		}
		if got := strings.Join(append(got, report.Doubts...), " "); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestANameCannotSteerTheTerminal(t *testing.T) {
	text := decide(t, []*run.Run{summaryRun("a\x1b[2J\nPassed", 8, 100)}, []*run.Run{summaryRun("b", 8, 100)}, "").Text()
	if strings.Contains(text, "\x1b") || strings.Contains(text, "\nPassed") {
		t.Errorf("%q", text)
	}
}
