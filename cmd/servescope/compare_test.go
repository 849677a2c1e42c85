package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"servescope/collector/run/aiperf/aiperftest"
	"servescope/collector/sampletest"
	"servescope/handlers/consoletest"
)

// compareAsProcess returns the exit status of the real program, and what it printed.
func compareAsProcess(t *testing.T, dataDir string, args ...string) (status int, stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	process := asProcess(t, append([]string{os.Args[0], "compare", "--data-dir", dataDir}, args...)...)
	process.Stdout, process.Stderr = &out, &errs
	_ = process.Run() // the status tells
	return process.ProcessState.ExitCode(), out.String(), errs.String()
}

func TestCompareExitsByItsResult(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	dataDir := filepath.Join(dir, "data")
	base := consoletest.WriteNoisyRun(t, filepath.Join(dir, "base"), 1, 100)
	again := consoletest.WriteNoisyRun(t, filepath.Join(dir, "again"), 2, 103)
	slow := consoletest.WriteNoisyRun(t, filepath.Join(dir, "slow"), 3, 150)
	notes := filepath.Join(dir, "notes.txt")
	writeFile(t, notes, "not a benchmark\n")
	const slower = "--fail-if=ttft_p50>+10%"
	for _, test := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{base, again}, 0, "95 % interval"},
		{[]string{base, again, slower}, 0, "Passed: no condition holds."},
		{[]string{slow, base, slower}, 0, "better"},
		{[]string{base, slow, slower, "--fail-if", "output_tokens_per_s<-5%"}, 2, "Failed checks: 1 of 2."},
		{[]string{base, slow, slower, "--fail-if", "preemptions>0"}, 2, "Could not tell: preemptions>0"},
		{[]string{base, again, "--fail-if", "ttft_p50>+0.1%"}, 1, "past the limit, but within noise"},
		{[]string{base, again, "--fail-if", "preemptions>0"}, 1, "neither run has preemptions"},
		{[]string{base, slow, slower, "--fail-if", "ttf_p50>+10%"}, 1, "ttft_p99"},
		{[]string{base, slow, "--fail-if", ""}, 1, "write a figure"},
		{[]string{base, slow, "--fail-if", "ttft_p50", "+10%"}, 1, "in quotes"},
		{[]string{base, notes, slower}, 1, "notes.txt"},
		{[]string{base, t.TempDir(), slower}, 1, "servescope: "},
		{[]string{base, "", slower}, 1, "is empty"},
		{[]string{base, filepath.Join(dir, "typo"), slower}, 1, "neither a path nor a run"},
		{[]string{base}, 1, "name two runs"},
	} {
		status, stdout, stderr := compareAsProcess(t, dataDir, test.args...)
		if status != test.status || !strings.Contains(stdout+stderr, test.want) || (stderr != "") != (status == 1) {
			t.Errorf("%q exits %d, want %d and %q:\n%s%s", test.args, status, test.status, test.want, stdout, stderr)
		}
	}
	if _, err := os.Stat(dataDir); err == nil {
		t.Error("comparing made a data folder")
	}
}

func TestCompareTakesStoredRunsAndAgreesWithThePage(t *testing.T) {
	t.Parallel()
	s, dir := testSettings(t), t.TempDir()
	base, slow := consoletest.WriteNoisyRun(t, filepath.Join(dir, "base"), 1, 100), consoletest.WriteNoisyRun(t, filepath.Join(dir, "slow"), 3, 150)
	var stored [2]consoletest.Run
	for i, path := range []string{base, slow} {
		line := must(runCommand(t, "import", "--json", "--data-dir", s.dataDir, path))(t)
		consoletest.Check(t, json.Unmarshal([]byte(line), &stored[i]))
	}
	c := startWith(t, s)
	var page struct{ Figures json.RawMessage }
	c.Decode("/api/v1/runs/compare?run="+stored[0].ID()+","+stored[1].ID(), &page)

	for _, names := range [][2]string{{base, slow}, {stored[0].ID(), "slow"}, {c.URL + "/runs/" + stored[0].ID(), slow}} {
		status, stdout, _ := compareAsProcess(t, s.dataDir, names[0], names[1], "--json", "--fail-if", "ttft_p50 > +10%")
		var report struct {
			Comparisons []struct{ Figures json.RawMessage }
		}
		consoletest.Check(t, json.Unmarshal([]byte(stdout), &report))
		wantPhrases(t, stdout, `{"result":"fail"`, `{"condition":"ttft_p50 > +10%","figure":"ttft_p50","result":"fail"`)
		if status != 2 || string(report.Comparisons[0].Figures) != string(page.Figures) {
			t.Errorf("%q exits %d with\n%s\nand the page has\n%s", names, status, report.Comparisons[0].Figures, page.Figures)
		}
	}

	must(runCommand(t, "import", "--data-dir", s.dataDir, consoletest.WriteNoisyRun(t, filepath.Join(t.TempDir(), "slow"), 4, 100)))(t)
	_, stdout, stderr := compareAsProcess(t, s.dataDir, "base", "slow", "--json")
	wantPhrases(t, stderr, `2 runs are called "slow"`)
	wantPhrases(t, stdout, `{"result":"unknown"`)
}

func TestCompareMatchesSweepsAndTakesConditionsFromAVariable(t *testing.T) {
	base, next := t.TempDir(), t.TempDir()
	for dir, levels := range map[string][]int{base: {1, 4, 16}, next: {1, 4}} {
		for _, level := range levels {
			writeFile(t, filepath.Join(dir, fmt.Sprint("c", level), consoletest.RunStatistics), aiperftest.Statistics(fmt.Sprint(dir, level), level))
		}
	}
	t.Setenv("SERVESCOPE_FAIL_IF", "ttft_p50 > +10%, output_tokens_per_s < -5%")
	if _, err := runCommand(t, "compare", base, next); err == nil || !strings.Contains(err.Error(), "NEW has no run at concurrency 16") {
		t.Errorf("without one level: %v", err)
	}
	text := must(runCommand(t, "compare", base, next, "--load", "1,4"))(t)
	wantPhrases(t, text, "(concurrency 1)", "(concurrency 4)", "Noise is unknown: no per-request data.", "ok  output_tokens_per_s < -5%", "Passed")
	if _, err := runCommand(t, "compare", base, next, "--load", "16"); err == nil || !strings.Contains(err.Error(), "no run has a concurrency or a request rate of 16") {
		t.Errorf("at the missing level: %v", err)
	}
}

func TestCompareCannotTellWhenEveryRequestFailed(t *testing.T) {
	t.Parallel()
	good, dead := sampletest.Path(t, "aiperf/dynamo-disagg"), sampletest.Path(t, "aiperf/all-errors")
	for condition, want := range map[string]int{"ttft_p50>+10%": 1, "output_tokens_per_s<-5%": 1, "errors>+10%": 2} {
		if status, stdout, stderr := compareAsProcess(t, t.TempDir(), good, dead, "--fail-if", condition); status != want || !strings.Contains(stdout, "Every request failed") {
			t.Errorf("%s exits %d, want %d:\n%s%s", condition, status, want, stdout, stderr)
		}
	}
}

func TestCompareDoesNotPassABenchmarkThatEndedEarly(t *testing.T) {
	t.Parallel()
	base := consoletest.WriteNoisyRun(t, t.TempDir(), 1, 100)
	records := string(must(os.ReadFile(filepath.Join(base, consoletest.RequestRecords)))(t))
	summary := strings.Replace(aiperftest.Statistics("b", 4), `"request_count":{"avg":8}`, `"request_count":{"avg":900}`, 1)
	for name, files := range map[string]map[string]string{
		"cut off":       {consoletest.RequestRecords: records[:len(records)-100]},
		"fewer records": {consoletest.RequestRecords: records, consoletest.RunStatistics: summary},
		"cancelled":     {consoletest.RunStatistics: strings.Replace(summary, "{", `{"was_cancelled":true,`, 1)},
	} {
		dir := t.TempDir()
		for file, text := range files {
			writeFile(t, filepath.Join(dir, file), text)
		}
		if _, err := runCommand(t, "compare", base, dir, "--fail-if", "ttft_p50>+10%"); err == nil || !strings.Contains(err.Error(), "NEW is incomplete") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestCompareTakesTheFilesOfEveryTool(t *testing.T) {
	t.Parallel()
	sample := func(name string) string { return sampletest.Path(t, "benchmarks/"+name) }
	for name, levels := range map[string]int{
		"vllm-bench-serve.json": 1, "sglang-bench-serving.jsonl": 7, "guidellm-0.2.json": 1, "guidellm-0.8-mock.json": 2, "profile_export_aiperf.csv": 1,
	} {
		text, err := runCommand(t, "compare", sample(name), sample(name), "--fail-if", "ttft_p50>+0%,output_tokens_per_s<-0%")
		if err != nil || strings.Count(text, "ok  ttft_p50") != levels {
			t.Errorf("%s against itself: %v\n%s", name, err, text)
		}
	}
	text := must(runCommand(t, "compare", sample("vllm-bench-serve.json"), sample("guidellm-0.2.json")))(t)
	wantPhrases(t, text, "138.2", "16.4", "Settings that differ", "vllm bench serve", "GuideLLM", "TTFT differs: in vllm bench serve,", "Noise is unknown")
}

func TestCompareReadsARepeatedRunOnce(t *testing.T) {
	t.Parallel()
	const result = `{"date": "20260101-120000", "backend": "openai", "duration": 4.0, "completed": 2, "median_ttft_ms": 200.0}`
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "run=0.json"), result)
	writeFile(t, filepath.Join(dir, "summary.json"), "[\n"+result+"\n]")
	if status, _, stderr := compareAsProcess(t, t.TempDir(), filepath.Join(dir, "run=0.json"), dir); status != 0 {
		t.Errorf("it exits %d: %s", status, stderr)
	}
}
