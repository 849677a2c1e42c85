package engine

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"servescope/collector/fleet"
)

// tokensPage is a vLLM page with each engine's count of output tokens. "" leaves an engine out.
func tokensPage(perEngine ...string) string {
	page := "vllm:num_requests_running 1\n"
	for engine, value := range perEngine {
		if value != "" {
			page += fmt.Sprintf("vllm:generation_tokens_total{engine=\"%d\"} %s\n", engine, value)
		}
	}
	return page
}

func TestABadSampleAffectsOnlyItsSignalAndInterval(t *testing.T) {
	for value, warning := range map[string]string{
		"NaN": "was NaN", "-nan": "was NaN", "+Inf": "was NaN", "-5": "was NaN", "1e308": "was NaN",
		"many": "starting at line 3", "": "vanished",
	} {
		t.Run(value, func(t *testing.T) {
			h := newHarnessWithServers(t, "")
			h.scrapeRound(tokensPage("1000", "5000"))
			h.scrapeRound(tokensPage("1100", "5100"))
			target := h.scrapeRound(tokensPage("1200", value))[0]
			want(t, "running", target.Gauges[fleet.Running], 1)
			wantMissing(t, "latest", target.Latest.Rate(fleet.OutputTokens), fleet.Failed)
			want(t, "minute", target.Minute.Rate(fleet.OutputTokens), 20)
			wantText(t, "warnings", warnings(&target), warning)

			target = h.scrapeRound(tokensPage("1300", "5300"))[0]
			want(t, "latest, once it is back", target.Latest.Rate(fleet.OutputTokens), 20)
			want(t, "minute, once it is back", target.Minute.Rate(fleet.OutputTokens), 20)
		})
	}
}

func TestASeriesUnreadableAtFirstIsNotCountedFromZero(t *testing.T) {
	for _, value := range []string{"NaN", "many"} {
		target := afterPages(t, tokensPage("0", value), tokensPage("100", "9000"), tokensPage("200", "9100"))
		want(t, value, target.Minute.Rate(fleet.OutputTokens), 20)
	}
}

func TestANewSeriesCountsFromZero(t *testing.T) {
	want(t, "rate", afterPages(t, tokensPage(), tokensPage("70")).Latest.Rate(fleet.OutputTokens), 7)
}

func TestASeriesThatIsGoneForGoodStopsCounting(t *testing.T) {
	target := afterPages(t, tokensPage("0", "0"), tokensPage("100"), tokensPage("200"))
	want(t, "rate", target.Latest.Rate(fleet.OutputTokens), 10)
}

func TestAVanishedFamilyIsMissingAndMakesTotalsPartial(t *testing.T) {
	page := func(count int, without string) (text string) {
		for _, line := range []string{
			"vllm:num_requests_running 1", "vllm:num_requests_waiting 4", fmt.Sprint("vllm:generation_tokens_total ", count),
		} {
			if without == "" || !strings.Contains(line, without) {
				text += line + "\n"
			}
		}
		return text
	}
	for family, c := range map[string]struct {
		signal  fleet.Signal
		eachOne float64
	}{"generation_tokens": {fleet.OutputTokens, 10}, "num_requests_waiting": {fleet.Waiting, 4}} {
		h, count := newHarnessWithServers(t, "", ""), 0
		check := func(when, without string, reporting int) {
			t.Helper()
			count += 100
			group := fleet.NewEngineGroup(fleet.WholeFleet, h.scrapeRound(page(count, ""), page(count+1, without)))
			total, partial := group.LatestTotal(c.signal)
			covered, of := group.CoverageOf(c.signal)
			want(t, family+" "+when, total, c.eachOne*float64(reporting))
			wantEqual(t, family+" "+when, fmt.Sprint(covered, of, partial, group.Members[1].Reports(c.signal)), fmt.Sprint(reporting, 2, reporting < 2, reporting == 2))
			if reporting < 2 {
				wantText(t, "why", group.Members[1].Why(c.signal), "has vanished")
			}
		}
		h.scrapeRound(page(0, ""), page(1, ""))
		check("before", "", 2)
		check("at once", family, 1)
		check("at the next scrape", family, 1)
		check("when it is back", "", 2)
		for range forgetSeriesAfter/step + 2 {
			check("for a long time", family, 1)
		}
		wantEqual(t, "series remembered", len(h.endpoints[1].tracker.series), 2)
		count += 100
		h.scrapeRound(page(count, ""), page(count+1, ""))
		check("when it is back after being forgotten", "", 2)
		want(t, "minute", h.Collect().Targets[1].Minute.Rate(fleet.OutputTokens), 10)
	}
}

func TestNoPoorerMetricReplacesAVanishedCounter(t *testing.T) {
	const rest = "sglang:prompt_tokens_total 5\nsglang:cache_hit_rate 0\n"
	target := afterPages(t, rest+"sglang:cached_tokens_total 4", rest, rest)
	wantMissing(t, "hit rate", target.Minute.Ratio(fleet.HitRate), fleet.NotReported)
}

func TestARestartLosesOneInterval(t *testing.T) {
	h := newHarnessWithServers(t, "")
	h.scrapeRound(tokensPage("1000", "0"))
	h.scrapeRound(tokensPage("1100", "100"))
	target := h.scrapeRound(tokensPage("10", "5000"))[0] // the sum has risen, but one series has fallen
	wantMissing(t, "latest", target.Latest.Rate(fleet.OutputTokens), fleet.Pending)
	wantText(t, "warnings", warnings(&target), "restarted")
	want(t, "minute", h.scrapeRound(tokensPage("110", "5100"))[0].Minute.Rate(fleet.OutputTokens), 20)
	for range 6 {
		target = h.scrapeRound()[0]
	}
	wantEqual(t, "warnings a minute later", warnings(&target), "")
	want(t, "idle minute", target.Minute.Rate(fleet.OutputTokens), 0)
}

func TestALongOutageStaysAGap(t *testing.T) {
	h := newHarnessWithServers(t, "")
	h.scrapeRound(tokensPage("0"))
	h.scrapeRound(tokensPage("100"))
	h.now = h.now.Add(time.Hour)
	wantMissing(t, "minute", h.scrapeRound(tokensPage("900"))[0].Minute.Rate(fleet.OutputTokens), fleet.Pending)
}

func TestHistogramsSurviveRespellingAndALostBucket(t *testing.T) {
	const name = "vllm:time_to_first_token_seconds"
	target := afterPages(t,
		name+`_bucket{le="1"} 1`+"\n"+name+`_bucket{le="2"} 1`+"\n"+name+`_bucket{le="3"} 1`+"\n"+name+"_count 1\n"+name+"_sum 1",
		name+`_bucket{le="3.0"} 5`+"\n"+name+`_bucket{le="1.0"} 1`+"\n"+name+`_bucket{le="2.0 3`+"\n"+name+"_count 5\n"+name+"_sum 9")
	want(t, "median", target.Latest.Quantile(fleet.TTFT, 0.5), 2)
	want(t, "mean", target.Latest.Mean(fleet.TTFT), 2)
}

func TestEachIncreaseIsCollectedOnce(t *testing.T) {
	h := newHarnessWithServers(t, "")
	h.scrapeRound(tokensPage("0"))
	for _, value := range []string{"10", "30"} {
		h.servers[0].serve(metricsPath, tokensPage(value))
		h.now = h.now.Add(step)
		h.ScrapeAll(t.Context())
	}
	want(t, "first", h.Collect().Targets[0].New.Increase(fleet.OutputTokens), 30)
	wantMissing(t, "second", h.Collect().Targets[0].New.Increase(fleet.OutputTokens), fleet.NotReported)
}

func TestTheWindowCoversAMinuteAtAnyInterval(t *testing.T) {
	for _, seconds := range []float64{0.2, 3, 5, 45, 300} {
		var w window
		var minute fleet.Activity
		for range 700 {
			minute = w.add(fleet.Activity{Seconds: seconds})
		}
		if slack := max(seconds, 2*stepSeconds); minute.Seconds < 60-slack || minute.Seconds > 60+slack || len(w.steps) > 26 {
			t.Errorf("every %v s: covers %v s in %d steps", seconds, minute.Seconds, len(w.steps))
		}
	}
}

// Whatever is wrong with the page, a steady engine's rate is either right or unknown.
func TestFaultsNeverDistortASteadyRate(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	h := newHarnessWithServers(t, "")
	known, total := 0, 5000
	h.scrapeRound(tokensPage("5000"))
	for range 400 {
		total += 100
		page := tokensPage(fmt.Sprint(total))
		switch random.IntN(12) {
		case 0:
			page = tokensPage([]string{"NaN", "", "x", "-1"}[random.IntN(4)])
		case 1:
			page = []string{"<html>", "", "ok"}[random.IntN(3)]
		case 2:
			if total > 1000 {
				total = 0
				page = tokensPage("0")
			}
		}
		target := h.scrapeRound(page)[0]
		for _, activity := range []fleet.Activity{target.Latest, target.Minute} {
			if rate := activity.Rate(fleet.OutputTokens); rate.IsKnown() {
				known++
				want(t, "rate", rate, 10)
			}
		}
	}
	if known < 500 {
		t.Errorf("only %d of 800 rates were known", known)
	}
}

func TestTooManySeriesAreRefused(t *testing.T) {
	var page strings.Builder
	for i := range maxLines + 1 {
		fmt.Fprintf(&page, "vllm:num_requests_running{engine=\"%d\"} 1\n", i)
	}
	wantText(t, "error", afterPages(t, page.String()).Health.Error, "over the limit of 50000 lines")
}

func TestNumbersAreReadAsStrconvReadsThem(t *testing.T) {
	for _, number := range []string{"0", "12.0", "12.05", "120", "1.0e3", ".0", "0.0.0", "999999999999999", "18446744073709551617", "-3.0"} {
		value, err := strconv.ParseFloat(number, 64)
		if l, ok := splitLine([]byte("name " + number)); ok != (err == nil) || l.value != value {
			t.Errorf("%s: got %v, %v", number, l.value, ok)
		}
	}
}

func FuzzPage(f *testing.F) {
	f.Add(tokensPage("1", "2"), `sglang:queue_time_seconds_bucket{le="1",a="}\""} 2`+"\nsglang:queue_time_seconds_sum 1\nsglang:queue_time_seconds_count 3")
	f.Fuzz(func(t *testing.T, first, second string) {
		var e endpoint
		for i, page := range []string{first, second} {
			at := time.Unix(int64(i), 0)
			e.health = e.health.After(at, 0, e.readPage(textPage(page), at, time.Minute))
		}
		var target fleet.Target
		e.collect(&target, time.Time{}, minTimeout)
		for _, s := range fleet.AllSignals() {
			if s.IsGauge() {
				continue
			}
			if increase, _ := target.Minute.Increase(s).Get(); increase < 0 {
				t.Errorf("%s rose by %v", s, increase)
			}
		}
	})
}

func TestSeriesThatHaveVanishedAreForgotten(t *testing.T) {
	var tr tracker
	for minute := range 100 {
		page := fmt.Sprintf("vllm:generation_tokens_total{model_name=\"adapter-%d\"} 1\n", minute)
		if _, _, err := tr.read(textPage(page), time.Unix(int64(60*minute), 0)); err != nil {
			t.Fatal(err)
		}
	}
	if held := max(len(tr.series), len(tr.byName), len(tr.lines)); held > 11 {
		t.Errorf("it holds %d series, want those of the last 10 minutes", held)
	}
}

func TestAPageOfManyModelsIsNamedByAFew(t *testing.T) {
	var page string
	for i := range 200 {
		page += fmt.Sprintf("vllm:num_requests_running{model_name=\"m%03d\"} 1\n", i)
	}
	if target := afterPages(t, page); target.Model != "m000, m001, m002 and others" || len(target.AllModels) != 200 {
		t.Errorf("the model is %.80q, of %d", target.Model, len(target.AllModels))
	}
}
