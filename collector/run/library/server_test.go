package library

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/run"
	"servescope/collector/run/aiperf/aiperftest"
)

const scrapes = "server_metrics_export.jsonl"

// bursts are an engine's prompt tokens in each tenth of a second, for two minutes. All have the same total.
func bursts(seed uint64) []float64 {
	random, tenths := rand.New(rand.NewPCG(seed, 1)), make([]float64, 1200)
	for range 300 {
		tenths[random.IntN(len(tenths))] += 1000
	}
	return tenths
}

// scraped is what an endpoint shows of them for some seconds, if its slices begin at the tenth first.
func scraped(host string, tenths []float64, first, seconds int) []aiperftest.Series {
	prompts := make([]float64, seconds)
	for i, tokens := range tenths[first : first+10*seconds] {
		prompts[i/10] += tokens
	}
	return []aiperftest.Series{
		aiperftest.Counter("vllm:prompt_tokens", host, prompts).From(time.Duration(first) * 100 * time.Millisecond),
		aiperftest.Gauge("vllm:num_requests_running", host, repeat(4, seconds)).From(time.Duration(first) * 100 * time.Millisecond),
	}
}

func TestMirrorsMoveTogetherAndReplicasDoNot(t *testing.T) {
	merged := func(a, b []aiperftest.Series) int {
		return must(Read(t.Context(), tree{serverJSON: aiperftest.Export("b-1", slices.Concat(a, b))}.write(t)))[0].Summary.Server.Merged
	}
	for seed := range uint64(20) {
		tokens, offset := bursts(seed), int(seed%10)
		first := scraped("a:1", tokens, 0, 119)
		if merged(first, scraped("b:1", tokens, offset, 119)) != 1 {
			t.Errorf("seed %d: a mirror is counted", seed)
		}
		if merged(first, scraped("b:1", tokens, 300+offset, 40)) != 1 {
			t.Errorf("seed %d: a mirror that answers for a while is counted", seed)
		}
		if merged(first, scraped("b:1", bursts(seed+100), offset, 119)) != 0 {
			t.Errorf("seed %d: a replica is merged", seed)
		}
	}
}

func TestTheClientsTokensTellReplicasWithoutSlices(t *testing.T) {
	const twins = "Endpoint,Type,Metric,total,rate\na:1,counter,vllm:generation_tokens,400.00,100.00\nb:1,counter,vllm:generation_tokens,400.00,100.00\n"
	for replicas := 1; replicas <= 2; replicas++ {
		_, r := load(t, tree{serverCSV: twins, statistics: aiperftest.Statistics("b-1", replicas)}.write(t))
		equal(t, "output tokens", r.Summary.Server.OutputTokens, 400*float64(replicas))
	}
}

func TestRecomputeCorrectsWhatWasMerged(t *testing.T) {
	export := aiperftest.Export("b-1", slices.Concat(scraped("a:1", bursts(1), 0, 120), scraped("b:1", bursts(2), 0, 120)))
	l, r := load(t, tree{serverJSON: export}.write(t))
	must(l.update(t.Context(), r.ID, func(info *run.Info) error {
		info.Summary.Server.Merged, info.Summary.Server.PromptTokens, info.Benchmark.Tool = 1, fleet.Known(300_000), run.Tool{}
		return nil
	}))
	rebuilt := must(l.Recompute(t.Context(), r.ID, nil))
	equal(t, "prompt tokens", rebuilt.Summary.Server.PromptTokens, 600_000)
	wantMade(t, rebuilt, "AIPerf; ; ")
}

// scrapeLine is a scrape of an engine that has served so many requests of 100 prompt tokens.
func scrapeLine(seconds float64, phase string, served, running int) string {
	return fmt.Sprintf(`{"endpoint_url":"http://a:1/metrics","timestamp_ns":%d,"benchmark_phase":%q,"metrics":{"other":[{"value":1}],`+
		`"vllm:prompt_tokens":[{"labels":{"engine":"0"},"value":%d}],"vllm:num_requests_running":[{"labels":{"engine":"0"},"value":%d}],`+
		`"vllm:time_to_first_token_seconds":[{"labels":{"engine":"0"},"buckets":{"0.1":0,"0.5":%[5]d,"+Inf":%[5]d},"count":%[5]d,"sum":%[6]v}]}}`+"\n",
		aiperftest.Epoch.UnixNano()+int64(seconds*1e9), phase, 100*served, running, served, 0.25*float64(served))
}

func steadyScrapes() (lines []string) {
	for i := range 41 {
		lines = append(lines, scrapeLine(float64(i)/4, "", 1000+i, 4))
	}
	return lines
}

func TestScrapesBecomeIncreases(t *testing.T) {
	r := loadText(t, strings.Join(steadyScrapes(), ""))
	constant(t, "rate", read(t, r.View(run.Profiling), all, fleet.PromptTokens), 400)
	equal(t, "prompt tokens, without those from before", r.Summary.Server.PromptTokens, 4000)
	equal(t, "observations", r.Summary.Server.TTFT.N, 40)
	equal(t, "mean TTFT", r.Summary.Server.TTFT.Mean, 250)

	r = loadText(t, scrapeLine(0, "", 50, 0)+scrapeLine(1, "", 51, 0)+scrapeLine(2, "warmup", 53, 0)+
		scrapeLine(3, "profiling", 60, 0)+scrapeLine(2.9, "profiling", 59, 0)+scrapeLine(4, "profiling", 5, 0)+scrapeLine(12, "", 6, 20))
	equal(t, "warmup", r.View(run.Warmup).Summary(all).Server.PromptTokens, 200)
	equal(t, "across a restart", r.Summary.Server.PromptTokens, 1300)
	equal(t, "running, which was 0 while no line came", r.View(run.Profiling).Targets[0].Gauges[fleet.Running], 1)

	reversed := steadyScrapes()
	slices.Reverse(reversed)
	if _, err := Read(t.Context(), tree{scrapes: strings.Join(reversed, "")}.write(t)); err == nil || !strings.Contains(err.Error(), "not in the order") {
		t.Errorf("reversed lines gave %v", err)
	}
}

func TestScrapesGiveSlicesToAnExportWithout(t *testing.T) {
	const export = `{"metrics":{"vllm:prompt_tokens":{"series":[{"endpoint_url":"http://a:1/metrics","labels":{"engine":"0"},"stats":{"total":3900,"rate":390}}]}}}`
	_, r := load(t, tree{serverJSON: export, scrapes: strings.Join(steadyScrapes(), "")}.write(t))
	constant(t, "rate", read(t, r.View(run.Profiling), all, fleet.PromptTokens), 400)
	equal(t, "AIPerf's own total", r.Summary.Server.PromptTokens, 3900)
}
