package library

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"servescope/collector/fleet"
	"servescope/collector/internal/files"
	"servescope/collector/internal/format"
	"servescope/collector/run"
	"servescope/collector/run/aiperf/aiperftest"
	"servescope/collector/timeseries"
)

const (
	serverJSON = "server_metrics_export.json"
	serverCSV  = "server_metrics_export.csv"
	records    = "profile_export.jsonl"
	statistics = "profile_export_aiperf.json"
)

func repeat(v float64, n int) []float64 { return slices.Repeat([]float64{v}, n) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newLibrary(t testing.TB, dir string) *Library {
	l := must(Open(t.Context(), dir))
	t.Cleanup(func() { check(t, l.Close()) })
	return l
}

// tree is files by their relative paths.
type tree map[string]string

func (files tree) write(t testing.TB) string {
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, []byte(content), 0o600))
	}
	return dir
}

func importPath(t testing.TB, l *Library, path string) (results []Result, err error) {
	var found []format.File
	for _, file := range must(files.Walk(path)) {
		if detected := format.Detect(t.Context(), file); detected.Run != nil {
			found = append(found, detected)
		}
	}
	return l.Store(t.Context(), found, nil)
}

func importOne(t testing.TB, l *Library, path string) Result {
	t.Helper()
	results, err := importPath(t, l, path)
	if err != nil || len(results) != 1 {
		t.Fatalf("imported %d runs, want 1: %v", len(results), err)
	}
	return results[0]
}

// load imports a path, and reads the run back from disk.
func load(t testing.TB, path string) (*Library, *run.Run) {
	t.Helper()
	l := newLibrary(t, t.TempDir())
	return l, must(l.Get(t.Context(), importOne(t, l, path).ID))
}

func near(t testing.TB, what string, got fleet.Reading, want, tolerance float64) {
	t.Helper()
	if v, ok := got.Get(); !ok || math.Abs(v-want) > tolerance {
		t.Errorf("%s = %s, want %v", what, must(got.MarshalJSON()), want)
	}
}

func equal(t testing.TB, what string, got fleet.Reading, want float64) {
	t.Helper()
	near(t, what, got, want, 1e-9*max(1, want))
}

func missing(t testing.TB, what string, got fleet.Reading) {
	t.Helper()
	if v, ok := got.Get(); ok {
		t.Errorf("%s = %v, want no data", what, v)
	}
}

func read(t testing.TB, v *run.View, scope fleet.Scope, s fleet.Signal) []fleet.Point {
	series := must(v.Read(t.Context(), timeseries.Query{Metric: s.Metric(), Scope: scope, Window: v.Window()}))
	if len(series) == 0 {
		return nil
	}
	return series[0].Points
}

// constant checks every point of a series.
func constant(t testing.TB, what string, points []fleet.Point, want float64) {
	t.Helper()
	if len(points) == 0 {
		t.Errorf("%s has no points", what)
	}
	for i, point := range points {
		near(t, fmt.Sprintf("%s[%d]", what, i), point.Value, want, 1e-6)
	}
}

func gzipped(content string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	must(w.Write([]byte(content)))
	must(0, w.Close())
	return packed.String()
}

var threeRecords = aiperftest.Record("profiling", 0, 100) + aiperftest.Record("profiling", 1, 200) + aiperftest.Record("profiling", 2, 400)

var table = strings.Join([]string{
	"# AIPerf Server Metrics Export (CSV)",
	"# benchmark_id: b-1",
	"Endpoint,Type,Metric,Unit,avg,max,engine,Description",
	"h:1,gauge,vllm:kv_cache_usage_perc,ratio,0.1250,0.5000,0,Usage",
	"",
	"Endpoint,Type,Metric,Unit,total,rate,engine,type,Description",
	"h:1,counter,vllm:prompt_tokens,tokens,1234567.0000,123456.7000,0,a,Prompt",
	"h:1,counter,vllm:generation_tokens,tokens,4500.0000,450.0000,0,a,Output",
	"",
	"Endpoint,Type,Metric,Unit,count,sum,engine,Description,buckets",
	`h:1,histogram,vllm:time_to_first_token_seconds,seconds,4,1.0000,0,TTFT,"0.1=0;0.5=4;+Inf=4"`,
	"",
	"Endpoint,Metric,Key,Value,Description",
	"h:1,vllm:cache_config_info,engine,0,Config",
	"h:1,vllm:cache_config_info,kv_cache_size_tokens,64000,Config",
	"",
}, "\n")
