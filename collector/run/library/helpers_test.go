package library

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/history"
	"servescope/collector/run"
)

const (
	serverJSON = "server_metrics_export.json"
	serverCSV  = "server_metrics_export.csv"
	records    = "profile_export.jsonl"
	statistics = "profile_export_aiperf.json"
)

var epoch = time.Unix(1_790_000_000, 1)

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
	jobs, _ := Plan(t.Context(), must(Find(path)))
	for _, job := range jobs {
		result, err := l.Import(t.Context(), job, nil)
		if err != nil {
			return results, err
		}
		results = append(results, result)
	}
	return results, nil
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
	series := must(v.Read(t.Context(), history.Query{Metric: s.Metric(), Scope: scope, Window: v.Window()}))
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

type object = map[string]any

// sliced is a series of a composed export, with a slice of one second for each value but NaN.
type sliced struct {
	family, host string
	labels       map[string]string
	// field is "avg" for a gauge, "total" for a counter, and "sum" for a histogram of one
	// observation to a slice.
	field  string
	offset time.Duration
	values []float64
}

func repeat(v float64, n int) []float64 { return slices.Repeat([]float64{v}, n) }

func families(all []sliced) object {
	byFamily := map[string][]object{}
	for _, s := range all {
		var timeslices []object
		for i, v := range s.values {
			start := epoch.Add(s.offset + time.Duration(i)*time.Second)
			slice := object{"start_ns": start.UnixNano(), "end_ns": start.Add(time.Second).UnixNano(), s.field: v}
			if s.field == "sum" {
				slice["count"], slice["buckets"] = 1, object{"0.1": 0, "0.5": 1, "+Inf": 1}
			}
			if !math.IsNaN(v) {
				timeslices = append(timeslices, slice)
			}
		}
		byFamily[s.family] = append(byFamily[s.family], object{"endpoint_url": "http://" + s.host + "/metrics", "labels": s.labels, "timeslices": timeslices})
	}
	metrics := object{}
	for family := range maps.Keys(byFamily) {
		metrics[family] = object{"series": byFamily[family]}
	}
	return metrics
}

func export(profiling []sliced, warmup ...sliced) string {
	return string(must(json.MarshalIndent(object{"benchmark_id": "b-1", "metrics": families(profiling), "warmup_metrics": families(warmup)}, "", " ")))
}

// vllm is an engine under a steady load for ten seconds.
func vllm(host string, offset time.Duration, load float64) []sliced {
	one := func(family, field string, v float64) sliced {
		return sliced{"vllm:" + family, host, map[string]string{"engine": "0", "model_name": "m"}, field, offset, repeat(v, 10)}
	}
	return []sliced{
		one("kv_cache_usage_perc", "avg", 0.2*load), one("num_requests_running", "avg", 4*load),
		one("prompt_tokens", "total", 1000*load), one("generation_tokens", "total", 100*load),
		one("prefix_cache_hits", "total", 750*load), one("prefix_cache_queries", "total", 1000*load),
		one("time_to_first_token_seconds", "sum", 0.25),
	}
}

func record(phase string, second int, ttft float64) string {
	start := epoch.Add(time.Duration(second) * time.Second).UnixNano()
	return fmt.Sprintf(`{"metadata":{"benchmark_phase":%q,"request_start_ns":%d,"request_end_ns":%d,"conversation_id":"c"},`+
		`"metrics":{"time_to_first_token":{"value":%v,"unit":"ms"},"inter_token_latency":{"value":20,"unit":"ms"},"inter_chunk_latency":{"value":[1,2]},`+
		`"input_sequence_length":{"value":500,"unit":"tokens"},"output_sequence_length":{"value":50,"unit":"tokens"}},"error":null}`+"\n",
		phase, start, start+1e9, ttft)
}

var threeRecords = record("profiling", 0, 100) + record("profiling", 1, 200) + record("profiling", 2, 400)

func statisticsOf(id string, concurrency int) string {
	return fmt.Sprintf(`{"benchmark_id":%q,"request_count":{"avg":8},"error_request_count":{"avg":2},"benchmark_duration":{"unit":"sec","avg":4},
"total_osl":{"unit":"tokens","avg":%d},"time_to_first_token":{"unit":"ms","avg":30,"p50":20},"inter_token_latency":{"unit":"ms","p90":25},
"error_summary":[{"error_details":{"code":503,"type":"Unavailable","message":"<h1>no</h1>"},"count":2}],
"input_config":{"endpoint":{"model_names":["m"]},"loadgen":{"concurrency":%d}}}`, id, 400*concurrency, concurrency)
}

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
