// Package aiperftest composes AIPerf's files for tests.
package aiperftest

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"
)

// Epoch is when every composed run starts. As a float64 it would lose its last nanosecond.
var Epoch = time.Unix(1_790_000_000, 1)

type object = map[string]any

// Series has a time slice of one second for each value but NaN.
type Series struct {
	family, host string
	labels       map[string]string
	// field is "avg" for a gauge, "total" for a counter, and "sum" for a histogram with one observation per slice.
	field  string
	offset time.Duration
	values []float64
}

// Gauge is a Series of readings.
func Gauge(family, host string, values []float64) Series {
	return Series{family: family, host: host, field: "avg", values: values}
}

// Counter is a Series of increases.
func Counter(family, host string, values []float64) Series {
	return Series{family: family, host: host, field: "total", values: values}
}

// From returns the Series with its first slice so long after Epoch.
func (s Series) From(offset time.Duration) Series {
	s.offset = offset
	return s
}

// VLLM is an engine under a steady load for ten seconds.
func VLLM(host string, offset time.Duration, load float64) []Series {
	one := func(family, field string, v float64) Series {
		return Series{"vllm:" + family, host, map[string]string{"engine": "0", "model_name": "m"}, field, offset, slices.Repeat([]float64{v}, 10)}
	}
	return []Series{
		one("kv_cache_usage_perc", "avg", 0.2*load), one("num_requests_running", "avg", 4*load), one("num_requests_waiting", "avg", load),
		one("prompt_tokens", "total", 1000*load), one("generation_tokens", "total", 100*load), one("request_success", "total", 1),
		one("prefix_cache_hits", "total", 750*load), one("prefix_cache_queries", "total", 1000*load),
		one("time_to_first_token_seconds", "sum", 0.25),
	}
}

// Export is a server_metrics_export.json of the benchmark with this id.
func Export(id string, profiling []Series, warmup ...Series) string {
	text, _ := json.MarshalIndent(object{"benchmark_id": id, "metrics": families(profiling), "warmup_metrics": families(warmup)}, "", " ") // no NaN is left
	return string(text)
}

func families(all []Series) map[string]map[string][]object {
	metrics := map[string]map[string][]object{}
	for _, s := range all {
		var timeslices []object
		for i, v := range s.values {
			start := Epoch.Add(s.offset + time.Duration(i)*time.Second)
			slice := object{"start_ns": start.UnixNano(), "end_ns": start.Add(time.Second).UnixNano(), s.field: v}
			if s.field == "sum" {
				slice["count"], slice["buckets"] = 1, object{"0.1": 0, "0.5": 1, "+Inf": 1}
			}
			if !math.IsNaN(v) {
				timeslices = append(timeslices, slice)
			}
		}
		series := object{"endpoint_url": "http://" + s.host + "/metrics", "labels": s.labels, "timeslices": timeslices}
		metrics[s.family] = map[string][]object{"series": append(metrics[s.family]["series"], series)}
	}
	return metrics
}

// Record is a line of profile_export.jsonl: a request of one second, 500 tokens in and 50 out.
func Record(phase string, second int, ttft float64) string {
	start := Epoch.Add(time.Duration(second) * time.Second).UnixNano()
	return fmt.Sprintf(`{"metadata":{"benchmark_phase":%q,"request_start_ns":%d,"request_end_ns":%d,"conversation_id":"c"},`+
		`"metrics":{"time_to_first_token":{"value":%v,"unit":"ms"},"inter_token_latency":{"value":20,"unit":"ms"},"inter_chunk_latency":{"value":[1,2]},`+
		`"input_sequence_length":{"value":500,"unit":"tokens"},"output_sequence_length":{"value":50,"unit":"tokens"}},"error":null}`+"\n",
		phase, start, start+1e9, ttft)
}

// Statistics is a profile_export_aiperf.json of 8 good requests and 2 failed, over 4 s.
func Statistics(id string, concurrency int) string {
	return fmt.Sprintf(`{"benchmark_id":%q,"request_count":{"avg":8},"error_request_count":{"avg":2},"benchmark_duration":{"unit":"sec","avg":4},
"total_osl":{"unit":"tokens","avg":%d},"time_to_first_token":{"unit":"ms","avg":30,"p50":20},"inter_token_latency":{"unit":"ms","p90":25},
"error_summary":[{"error_details":{"code":503,"type":"Unavailable","message":"<h1>no</h1>"},"count":2}],
"input_config":{"endpoint":{"model_names":["m"]},"loadgen":{"concurrency":%d}}}`, id, 400*concurrency, concurrency)
}
