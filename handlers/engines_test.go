package handlers_test

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/collector/sampletest"
)

func TestEnginesAloneGetEveryPage(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	a, b := c.addEngine(vllm("small", 0.2, 900, 90, 0)), newEngine(t, vllm("large", 0.6, 100, 0, 10))
	c.watchEngine("http://" + b.Address + "/v1")
	c.start().run(2 * poll)
	c.wantStates(a.Address+":alive", b.Address+":alive")

	c.wantText("/", "2 / 2 alive", "2 / 2 up", "KV cache usage")
	c.wantText("/instances/"+url.PathEscape(a.Address), "vLLM", "small", "Prefix hit rate, 1 min 90 %", "http://"+a.Address+"/metrics")
	c.wantLatest("signal=kv_usage", "GPU mean", 40, 1e-6)
	c.wantLatest("signal=kv_usage", b.Address, 60, 1e-6)
	c.wantLatest("signal=queue", "Running", 6, 0)
	c.wantLatest("signal=hit_rate&model=small", "Hit rate", 90, 1e-6)
	c.wantLatest("signal=hit_rate&instance="+url.QueryEscape(b.Address), "Hit rate", 10, 1e-6)
	c.wantLatest("signal=ttft&model=large", "p50", 550, 1e-6)
	c.wantLatest("signal=ttft", "mean", 250, 1e-6)
	// Merged, 50 of 100 requests reach 5/9 of the first bucket. The mean of the two medians would be 300 ms.
	c.wantLatest("signal=ttft", "p50", 55.6, 0.1)

	var reply struct {
		Totals  map[string]any
		Targets []struct {
			URL, Kind string
			Up        bool
		}
	}
	c.Decode("/api/v1/engines", &reply)
	if got := reply.Totals; got["engines"] != 2.0 || got["running"] != 6.0 || got["waiting"] != 2.0 || got["kv_capacity_tokens"] != nil {
		t.Errorf("totals: %v", got)
	}
	if len(reply.Targets) != 2 || reply.Targets[1].URL != "http://"+b.Address+"/metrics" || reply.Targets[1].Kind != "vllm" || !reply.Targets[1].Up {
		t.Errorf("targets: %+v", reply.Targets)
	}
}

func TestDownEngineLeavesAGapAndIsNamed(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	e := c.addEngine(vllm("m", 0.5, 500, 1, 0))
	c.start().run(6 * poll)
	e.Break(fake.Status(http.StatusServiceUnavailable))
	c.run(clearDelay)
	c.wantStates(e.Address + ":stale")
	c.wantText("/", "Cannot scrape http://"+e.Address+"/metrics: answered HTTP 503")
	for _, signal := range []string{"ttft", "throughput", "hit_rate", "kv_usage"} {
		if curve := c.Curve("range=1m&signal=" + signal); !strings.HasSuffix(curve, " |") {
			t.Errorf("%s goes on through the outage: %s", signal, curve)
		}
	}
	wantPhrases(t, c.Body("/api/v1/engines"), `"running":null`, `"up":false`)
}

func TestTargetsJoinTheirInstances(t *testing.T) {
	t.Parallel()
	byLabel, byTemplate := newEngine(t, vllm("served", 0.25, 0, 1, 0)), newEngine(t, vllm("served", 0.75, 0, 1, 0))
	c := newConsole(t)
	proxy := c.addProxy(
		fake.Instance{ID: "上海/a 1", Host: "not a host/"},
		fake.Instance{ID: "templated", Host: "127.0.0.1"})
	proxy.Break(fake.Status(http.StatusBadGateway))
	c.writeTargets(fmt.Sprintf("- targets: [%q]\n  labels: {instance_id: 上海/a 1, role: decode}\n", byLabel.Address))
	c.template = "http://" + strings.Replace(byTemplate.Address, "127.0.0.1", "{host}", 1)
	c.start()

	// Until its Proxy answers, the target is an Instance of its own. That one must not linger as gone.
	c.wantStates("上海/a 1:alive")
	proxy.Break(nil)
	c.run(2 * poll)
	c.wantText("/instances/templated", "KV cache usage 75 %")
	c.wantText("/instances/"+url.PathEscape("上海/a 1"), "KV cache usage 25 %", "vLLM, decode", "--engine-template:")
	if got := c.Instances(""); len(got) != 2 || got[0].Proxy == "" || got[1].Proxy == "" {
		t.Errorf("Instances: %+v", got)
	}

	c.writeTargets("- targets: []\n- targets: [\n")
	c.step()
	c.wantSourceUp(c.targets, false)
	c.wantText("/engines", "Targets file", "line", "The previous list stays in use", "2 / 2 up")
}

func TestEmptyEngineChartSaysWhatWasLookedFor(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	c.addEngine(func(n float64) string {
		return fmt.Sprintf("trtllm_generation_tokens_total{model_name=\"m\"} %g\n", n)
	})
	c.start().run(2 * poll)
	for _, path := range []string{"/engines", "/charts/kv_usage", "/charts/kv_usage.svg?width=1300"} {
		c.wantText(path, "trtllm_kv_cache_utilization", "enable_iter_perf_stats")
	}
	wantPhrases(t, start(t).Page("/engines").Text(), "No engine is scraped", "--engine")
}

func TestOffloadedTensorRTShowsOneCombinedFigure(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	c.addEngine(func(n float64) string {
		return fmt.Sprintf("trtllm_kv_cache_utilization 0.5\ntrtllm_kv_cache_host_utilization 0.2\ntrtllm_prompt_tokens_total %g\ntrtllm_prompt_cached_tokens_total %g\n", 100*n, 75*n)
	})
	c.start().run(2 * poll)
	c.wantLatest("signal=hit_rate", "Combined chip + CPU", 75, 1e-6)
	page := c.Page("/engines")
	wantPhrases(t, page.First("#chart-hit_rate").Text(), "Combined chip + CPU")
	wantNoPhrases(t, page.First("#chart-hit_rate").Text()+page.First("#chart-prompt_sources").Text(), "CPU or external", "CPU hit")
}

func TestChartDownloadsKeepNamesAsText(t *testing.T) {
	t.Parallel()
	const hostile = `=cmd|"<b>"`
	a, b := newEngine(t, vllm(hostile, 0.2, 0, 1, 0)), newEngine(t, vllm(hostile, 0.4, 0, 1, 0))
	c := newConsole(t)
	c.writeTargets(fmt.Sprintf(`[{"targets":[%q],"labels":{"instance_id":%q}},{"targets":[%q]}]`, a.Address, hostile, b.Address))
	c.start().run(2 * poll)
	scope := "?model=" + url.QueryEscape(hostile)
	c.wantLatest("signal=kv_usage&"+scope[1:], hostile, 20, 1e-6)

	wantNoPhrases(t, c.Body("/charts/kv_usage.svg"+scope)+c.Body("/engines"+scope), "<b>\"")
	rows, err := csv.NewReader(strings.NewReader(c.Body("/charts/kv_usage.csv" + scope))).ReadAll()
	if err != nil || len(rows) < 2 {
		t.Fatalf("%v: %q", err, rows)
	}
	wantPhrases(t, strings.Join(rows[0], "\n"), "\n'"+hostile)
	c.wantText("/charts/ttft_distribution"+scope, "p50 about 50 ms", "p99 about 99 ms")
}

func TestEngineSamplesThroughTheAPI(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	for _, name := range []string{"dynamo-trtllm-prefill-a", "dynamo-trtllm-prefill-b", "dynamo-trtllm-decode", "dynamo-frontend"} {
		page, err := os.ReadFile(sampletest.Path(t, "engines", name+".composed.prom"))
		if err != nil {
			t.Fatal(err)
		}
		c.addEngine(func(float64) string { return string(page) })
	}
	wantPhrases(t, c.start().Body("/api/v1/engines"), `"engines":6,"running":27,"waiting":3,"kv_usage":0.43666`, `"role":"router"`, `"role":"decode"`)
}
