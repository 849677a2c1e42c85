package handlers_test

import (
	"encoding/csv"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"servescope/collector/run/aiperf/aiperftest"
	"servescope/collector/sampletest"
	"servescope/handlers/consoletest"
)

const longRunName = "Qwen_Qwen2.5-7B-Instruct-GPTQ-Int4-openai-chat-concurrency"

func idsOf(runs []consoletest.Run) string {
	var ids []string
	for _, r := range runs {
		ids = append(ids, r.ID())
	}
	return strings.Join(ids, ",")
}

// withLongSweep starts a console with runs at a concurrency of 1 to n, whose names differ only at the end.
func withLongSweep(t *testing.T, n int) (c *console, runs []consoletest.Run) {
	t.Helper()
	c, dir := start(t), t.TempDir()
	for level := 1; level <= n; level++ {
		folder := filepath.Join(dir, fmt.Sprint(longRunName, level))
		statistics := strings.Replace(aiperftest.Statistics(fmt.Sprint("b-", level), level), `"p90":25`, fmt.Sprint(`"p90":`, 20+level*level/4), 1)
		writeFile(t, filepath.Join(folder, consoletest.RunStatistics), statistics)
	}
	uploaded := c.uploadRuns(dir)
	for level := 1; level <= n; level++ {
		for _, r := range uploaded {
			if r.Name == fmt.Sprint(longRunName, level) {
				runs = append(runs, r)
			}
		}
	}
	return c, runs
}

func TestNoiseIsNotColouredAsAChange(t *testing.T) {
	t.Parallel()
	c, dir := start(t), t.TempDir()
	var runs []consoletest.Run
	for seed, ttft := range []float64{100, 104, 150} {
		runs = append(runs, c.uploadRuns(consoletest.WriteNoisyRun(t, filepath.Join(dir, fmt.Sprint("r", seed)), uint64(seed+1), ttft))...)
	}
	writeFile(t, filepath.Join(dir, "summary", consoletest.RunStatistics), aiperftest.Statistics("b", 4))
	runs = append(runs, c.uploadRuns(filepath.Join(dir, "summary"))...)

	page := c.Page("/runs/compare?run=" + idsOf(runs))
	changes := page.First("#figure-ttft_p50").All(".change")
	for i, want := range []string{"noise", "worse", "better untested"} {
		c.want("the class of a change", changes[i].Attribute("class"), "change "+want)
		c.want("whether it has an interval", changes[i].Has("small"), i < 2)
	}
	wantPhrases(t, page.First("#comparison-notes").Text(), "95 % confidence interval", "Noise is unknown for summary: no per-request data.")
}

func TestARunInWhichEveryRequestFailedSaysSoEverywhere(t *testing.T) {
	t.Parallel()
	c, dead := start(t), writeRun(t, filepath.Join(t.TempDir(), "dead"), 2)
	failed := strings.Replace(aiperftest.Record("profiling", 0, 1), `"error":null`, `"error":{"code":503,"type":"Busy"}`, 1)
	writeFile(t, filepath.Join(dead, consoletest.RequestRecords), strings.Repeat(failed, 233))
	runs := append(c.uploadRuns(writeRun(t, t.TempDir(), 1)), c.uploadRuns(dead)...)

	const verdict = `"bottleneck":"unknown","summary":"Every request failed"`
	wantPhrases(t, c.Body("/api/v1/runs/"+runs[1].ID()), verdict, "503 Busy")
	wantPhrases(t, c.Body("/api/v1/runs/compare?run="+idsOf(runs)), verdict, `"warnings":["dead: Every request failed."]`)
	c.want("the verdict of the import", runs[1].Verdict.Bottleneck, "unknown")
	page := c.Page("/runs/compare?run=" + idsOf(runs))
	wantPhrases(t, page.First("#verdicts").Text(), "every request failed")
	wantPhrases(t, page.First("#figure-errors").Text(), "0 233 from 0 worse")
	// Its engines counted twice the tokens, which no client received.
	c.want("whether anything is better", page.Has(".better"), false)
	wantNoPhrases(t, c.Body("/charts/frontier.csv?run="+idsOf(runs)), "dead")
}

func TestAComparisonOutlivesItsDeletedRuns(t *testing.T) {
	t.Parallel()
	c, runs := withLongSweep(t, 4)
	query := "?run=" + idsOf(runs)
	c.Submit("/runs/" + runs[2].ID() + "/delete")
	page := c.Page("/runs/compare" + query)
	wantPhrases(t, page.Text(), "3 runs compared", "1 run is missing", runs[2].ID())
	wantNoPhrases(t, page.Text(), "The baseline is now")
	wantPhrases(t, c.Body("/api/v1/runs/compare"+query), `"missing":["`+runs[2].ID()+`"]`)
	c.want("the lines of the frontier's CSV", strings.Count(c.Body("/charts/frontier.csv"+query), "\n"), 4)

	c.Submit("/runs/" + runs[0].ID() + "/delete")
	wantPhrases(t, c.Page("/runs/compare"+query).Text(), "2 runs are missing", "The baseline is now "+runs[1].Name)

	c.Submit("/runs/" + runs[1].ID() + "/delete")
	for path, want := range map[string]string{"/runs/compare" + query: "only " + runs[3].Name + " is left", "/runs/" + runs[0].ID(): "deleted", "/charts/queue?run=gone": "deleted"} {
		reply := c.Get(path)
		c.want("the status of "+path, reply.Status, http.StatusNotFound)
		wantPhrases(t, parseHTML(reply.Body).Text(), want, "All runs")
		wantNoPhrases(t, reply.Body, "All Instances")
	}
}

func TestRunsWithLongNamesAreToldApart(t *testing.T) {
	t.Parallel()
	c, runs := withLongSweep(t, 3)
	page := c.Page("/runs/compare?run=" + idsOf(runs))
	for i, head := range page.All(".compared") {
		c.want("a head", head.First("a").Text(), fmt.Sprint("…concurrency", i+1))
	}
	c.want("the settings that differ", page.First("#setup").Text(), "Load concurrency 1 concurrency 2 concurrency 3")
	wantPhrases(t, c.Page("/runs/"+runs[0].ID()).Text(), "…concurrency1 …concurrency2 …concurrency3")
}

func TestAChartOfMoreRunsThanColoursSaysWhichItHas(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for i := range 14 {
		consoletest.WriteNoisyRun(t, filepath.Join(dir, fmt.Sprint("c", i)), uint64(i), 100)
	}
	c, runs := withRuns(t, dir)
	for _, path := range []string{"/runs/compare", "/charts/client_ttft", "/charts/client_ttft.svg"} {
		wantPhrases(t, c.Body(path+"?run="+idsOf(runs)), "first 12 of 14 runs")
	}
	c.want("the intervals", len(c.Page("/runs/compare?run="+idsOf(runs)).First("#figure-ttft_p50").All("small")), 1+13)
}

func TestARefusedFormIsAnsweredBesideTheForm(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	c.addEngine(func(float64) string { return "vllm:kv_cache_usage_perc{model_name=\"m\"} 0.6\n" })
	c.start().step()
	id := c.uploadRuns(writeRun(t, t.TempDir(), 1))[0].ID()
	for _, test := range []struct {
		reply        consoletest.Response
		within, want string
		kept         string
	}{
		{c.Get("/runs/compare?run=" + id), "main", "two or more runs", `value="` + id + `" checked`},
		{c.Get("/runs/compare"), "main", "Tick some runs", `id="run-list"`},
		{c.Submit("/runs/"+id+"/rename", "name", " "), "#manage", "1 to 200 characters", `id="rename"`},
		{c.Submit("/runs/"+id+"/settings", "role:http://a:1/metrics", "chef"), "#endpoints", "chef", `id="timeline"`},
		{c.Submit("/runs", "until", "2020-01-01T10:00", "name", "night", "group", "model=m", "range", "6h"), "#save", "Nothing was saved", `value="night"`},
		{c.Submit("/runs", "until", "yesterday", "group", "model=m"), "#save", "is not a time", `selected>model m`},
	} {
		c.want("the status", test.reply.Status, http.StatusBadRequest)
		wantPhrases(t, parseHTML(test.reply.Body).First(test.within).First("#refusal").Text(), test.want)
		wantPhrases(t, test.reply.Body, test.kept)
	}
}

func TestARunWithOnlyASummaryHasNoEmptyPanel(t *testing.T) {
	t.Parallel()
	c, runs := withLongSweep(t, 1)
	page := c.Page("/runs/" + runs[0].ID())
	c.want("whether it has a box of charts, or a verdict", page.Has(".trends") || page.Has("#verdict"), false)
	c.want("the lines about what is absent", len(page.All(".absent")), 1)
	wantPhrases(t, page.First("#run-tiles").Text(), "TTFT p50 20")
	wantNoPhrases(t, page.First("#run-tiles").Text(), "–", "no data")
}

func TestRunsOfEveryToolCompare(t *testing.T) {
	t.Parallel()
	c := start(t)
	upload := func(name string) []consoletest.Run { return c.uploadRuns(sampletest.Path(t, "benchmarks/"+name)) }
	sglang, vllm, guidellm := upload("sglang-bench-serving.jsonl"), upload("vllm-bench-serve.json"), upload("guidellm-0.2.json")

	page := c.Page("/runs/compare?run=" + vllm[0].ID() + "," + guidellm[0].ID())
	wantPhrases(t, page.First("#setup").Text(), "Load concurrency 64 concurrency 1 Tool vllm bench serve GuideLLM")
	c.want("the rows of the concurrency", strings.Count(strings.ToLower(page.First("#setup").Text()), "concurrency"), 2)
	c.want("whether TTFT has a footnote", page.First("#figure-ttft_p50").Has("sup"), true)
	wantPhrases(t, page.First("#comparison-notes").Text(), "TTFT differs: in vllm bench serve,", "Noise is unknown")

	// This SGLang saved only medians, and its file has a sweep on each of two datasets.
	rows, err := csv.NewReader(strings.NewReader(c.Body("/charts/frontier_ttft.csv?run=" + idsOf(sglang) + "," + vllm[0].ID()))).ReadAll()
	consoletest.Check(t, err)
	wantPhrases(t, rows[0][2], "TTFT p50")
	points := map[string]int{}
	for _, row := range rows[1:] {
		points[row[0]]++
	}
	c.want("the points of each curve", fmt.Sprint(slices.Sorted(maps.Values(points))), "[1 2 5]")
}

func TestTheListNamesAFallbackAndMarksAnEstimate(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "median.json"), `{"date": "20260101-120000", "backend": "openai", "duration": 4.0, "completed": 2, "median_ttft_ms": 86.0}`)
	writeFile(t, filepath.Join(dir, "server_metrics_export.json"), `{"metrics": {"vllm:time_to_first_token_seconds": {"type": "histogram", "series": [
		{"endpoint_url": "http://w:1/metrics", "stats": {"count": 10, "sum": 11}, "buckets": {"1.0": 0, "2.5": 10, "+Inf": 10}}]}}}`)
	c, reports := withRuns(t, filepath.Join(dir, "median.json"), filepath.Join(dir, "server_metrics_export.json"))
	wantPhrases(t, c.Page("/runs").First("#run-list").Text(), "p50 86 ms", "≈2,350 ms")
	wantPhrases(t, c.Page("/runs/"+reports[1].ID()).First("main").Text(), "≈2,350 ms", "mean 1,100 ms", "1–2.5 s")
}
