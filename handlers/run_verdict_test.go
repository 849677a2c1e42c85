package handlers_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"servescope/handlers/consoletest"
)

type runVerdict struct {
	Bottleneck, Summary string
	Unseen              []string
}

// verdictOf returns a run's verdict, and checks that its page states the same.
func (c *console) verdictOf(report consoletest.Run) runVerdict {
	c.T.Helper()
	var reply struct{ Verdict runVerdict }
	c.Decode("/api/v1/runs/"+report.ID(), &reply)
	wantPhrases(c.T, c.Page("/runs/"+report.ID()).First("#verdict").Text(), append(reply.Verdict.Unseen, reply.Verdict.Summary)...)
	return reply.Verdict
}

// workerMeans are a vLLM worker's over 1,000 requests. Times are in seconds.
type workerMeans struct{ kv, running, waiting, preemptions, queue, prefill, decode float64 }

// writeStatistics composes a server_metrics_export.csv of the workers w0:1, w1:1 and so on.
func writeStatistics(t *testing.T, dir string, workers ...workerMeans) string {
	t.Helper()
	gauges, counters, histograms := "Endpoint,Type,Metric,avg\n", "\nEndpoint,Type,Metric,total,rate\n", "\nEndpoint,Type,Metric,count,sum\n"
	for i, w := range workers {
		for name, mean := range map[string]float64{"kv_cache_usage_perc": w.kv, "num_requests_running": w.running, "num_requests_waiting": w.waiting} {
			gauges += fmt.Sprintf("w%d:1,gauge,vllm:%s,%.4f\n", i, name, mean)
		}
		for name, total := range map[string]float64{"num_preemptions": w.preemptions, "request_success": 1000} {
			counters += fmt.Sprintf("w%d:1,counter,vllm:%s,%.4f,%.4f\n", i, name, total, total/100)
		}
		for name, mean := range map[string]float64{
			"request_queue_time": w.queue, "time_to_first_token": w.queue + w.prefill, "e2e_request_latency": w.queue + w.prefill + w.decode,
		} {
			histograms += fmt.Sprintf("w%d:1,histogram,vllm:%s_seconds,1000,%.4f\n", i, name, 1000*mean)
		}
	}
	writeFile(t, filepath.Join(dir, "server_metrics_export.csv"), gauges+counters+histograms)
	return dir
}

func TestARunsVerdict(t *testing.T) {
	t.Parallel()
	calm := workerMeans{kv: 0.3, running: 8, queue: 0.01, prefill: 0.2, decode: 5}
	full := workerMeans{kv: 0.97, running: 20, waiting: 9, queue: 4, prefill: 0.2, decode: 5}
	prompts := workerMeans{kv: 0.2, running: 3, waiting: 12, queue: 6, prefill: 2, decode: 1}
	c := start(t)
	for name, test := range map[string]struct {
		workers []workerMeans
		roles   []string
		want    string
	}{
		"calm":                {[]workerMeans{calm}, nil, "none No clear bottleneck"},
		"full":                {[]workerMeans{full}, nil, "kv KV-bound: KV pressure, the cache stayed full"},
		"full and preempting": {[]workerMeans{{kv: 0.97, preemptions: 80}}, nil, "kv KV-bound: KV pressure with preemption"},
		"full at times":       {[]workerMeans{{kv: 0.7, preemptions: 80}}, nil, "kv KV-bound: KV pressure in bursts"},
		"one burst":           {[]workerMeans{{kv: 0.7, preemptions: 4}}, nil, "none"},
		"one full of three":   {[]workerMeans{calm, full, {kv: 0.5}}, nil, "none"},
		"long prompts":        {[]workerMeans{prompts}, nil, "prefill Prefill-bound: requests wait behind"},
		"small batch":         {[]workerMeans{{kv: 0.2, running: 4, waiting: 12, queue: 6, prefill: 0.1, decode: 5}}, nil, "decode Decode-bound: requests wait for a place"},
		"either":              {[]workerMeans{{kv: 0.5, running: 60, waiting: 12, queue: 6, prefill: 0.5, decode: 15}}, nil, "none"},
		"prefill queues":      {[]workerMeans{prompts, calm}, []string{"prefill", "decode"}, "prefill Prefill-bound: requests wait for prefill"},
		"decode is full":      {[]workerMeans{calm, full}, []string{"prefill", "decode"}, "decode Decode-bound: decode is out of KV memory"},
	} {
		report := c.uploadRuns(writeStatistics(t, t.TempDir(), test.workers...))[0]
		if test.roles != nil {
			c.Submit("/runs/"+report.ID()+"/settings", "role:http://w0:1/metrics", test.roles[0], "role:http://w1:1/metrics", test.roles[1])
		}
		if got := c.verdictOf(report); !strings.HasPrefix(got.Bottleneck+" "+got.Summary, test.want) {
			t.Errorf("%s: %+v, want %q", name, got, test.want)
		}
	}
}

func TestARunsVerdictFollowsTheThresholdsAndSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	c, clientOnly := newConsole(t), filepath.Join(writeRun(t, t.TempDir(), 1), consoletest.RequestRecords)
	c.thresholds = "kv_pressure:\n  usage: 0.6\n"
	c.start()
	full := c.uploadRuns(writeStatistics(t, t.TempDir(), workerMeans{kv: 0.7}))[0]
	blind := c.uploadRuns(clientOnly)[0]
	if got := c.verdictOf(full); got.Bottleneck != "kv" {
		t.Errorf("at 70 %% with a limit of 60 %%: %+v", got)
	}
	c.want("the verdict in the report", full.Verdict.Bottleneck, "kv")
	wantPhrases(t, c.Body("/api/v1/runs/"+blind.ID()), `"bottleneck":"none","summary":"No verdict: the run has no server metrics"`, `"unseen":[`)
	wantPhrases(t, c.Page("/runs/compare?run="+full.ID()+","+blind.ID()).First("#verdicts").Text(), "KV-bound no server metrics")
}
