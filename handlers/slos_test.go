package handlers_test

import (
	"maps"
	"testing"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/source"
)

type counts = map[float64]float64

var (
	usualBounds = []float64{0.25, 0.5, 1, 10}
	// fine meets a TTFT of 0.5 s, and late misses it with a fifth of its requests, without being slow enough for any other rule.
	fine = served{firstTokens: counts{0.25: 100}, running: 4}
	late = served{firstTokens: counts{0.25: 80, 1: 20}, running: 4}
)

const ttftSLO = "slos: [{signal: ttft, seconds: 0.5, target: 0.99}]\n"

func withThresholds(t *testing.T, text string) labelledFleet {
	f := newLabelledFleet(t)
	f.thresholds = text
	return f
}

func TestAttainmentAndBurnRateFromKnownBucketsAcrossACounterReset(t *testing.T) {
	t.Parallel()
	f := withThresholds(t, "slos: [{signal: ttft, seconds: 0.5, target: 0.9}, {signal: errors, target: 0.99}]")
	a := f.addReplica("a", "org/chat", "", usualBounds, served{firstTokens: counts{0.25: 60, 0.5: 35, 1: 5}, running: 4})
	// 0.5 s is inside its bucket from 0.4 to 0.8 s.
	f.addReplica("b", "org/chat", "", []float64{0.4, 0.8, 2}, served{firstTokens: counts{0.4: 42, 0.8: 6, 2: 2}, failed: 1, running: 2})
	f.start().run(10 * poll)
	// The scrape that finds a's reset has nothing to compare with. So a has 19 intervals, and b has 20.
	a.restart()
	f.run(10 * poll)

	const total, missed, unsure = 19*100 + 20*50, 19*5 + 20*2, 20 * 6
	slos := f.model().SLOs
	ttft, errors := slos[0], slos[1]
	wantFigure(t, "counted", ttft.Counted, total)
	wantFigure(t, "seen_s", ttft.SeenS, 60)
	wantFigure(t, "attainment_min", ttft.AttainmentMin, 1-float64(missed+unsure)/total)
	wantFigure(t, "attainment_max", ttft.AttainmentMax, 1-float64(missed)/total)
	wantFigure(t, "burn_rate", ttft.BurnRate, missed/290.0)
	wantFigure(t, "burn_rate_max", ttft.BurnRateMax, (missed+unsure)/290.0)
	wantFigure(t, "budget_left_min", ttft.BudgetLeftMin, 35/290.0)
	wantFigure(t, "budget_left_max", ttft.BudgetLeftMax, 155/290.0)
	wantEqual(t, "the state", ttft.State, "met")
	wantEqual(t, "the top spender", ttft.Spenders[0].Instance, "a")
	wantFigure(t, "its share", ttft.Spenders[0].Share, 95.0/missed)

	wantFigure(t, "the errors' attainment_min", errors.AttainmentMin, 2900.0/2920)
	wantFigure(t, "the errors' attainment_max", errors.AttainmentMax, 2900.0/2920)
	wantFigure(t, "the errors' burn_rate", errors.BurnRate, 20/29.2)

	wantPhrases(t, f.Page("/models/org%2Fchat").First("#slos").Text(),
		"90 % of requests with TTFT ≤ 0.5 s met", "Attainment 91.2 to 95.3 %", "Budget left 12 to 53 %", "0.5 to 0.9×",
		"exact for 0.4 s or 0.8 s", "a 70 %, with 66 % of the traffic", "the last 7 d, of which 60 s had data")
	wantPhrases(t, f.Body("/metrics"), `servescope_model_slo_info{model="org/chat",signal="ttft",seconds="0.5",target="0.9",state="met"} 1`,
		`servescope_model_slo_attainment_ratio{model="org/chat",signal="ttft",seconds="0.5",target="0.9",bound="max"} 0.95344`)
}

func TestAnSLOThatIsNotKnownToBeMetDoesNotReadAsMet(t *testing.T) {
	t.Parallel()
	f := withThresholds(t, `slos:
  - {model: wide, signal: ttft, seconds: 0.3, target: 0.99}
  - {model: "no-e*e", signal: e2e, seconds: 5, target: 0.99}
  - {model: half, signal: errors, target: 0.99}
  - {model: idle, signal: errors, target: 0.99}
  - {model: "org/*", signal: errors, target: 0.99}
  - {model: "chta-*", signal: ttft, seconds: 1, target: 0.99}
models: {"bacth-*": {}}`)
	f.addReplica("a", "wide", "", usualBounds, served{firstTokens: counts{0.25: 50, 0.5: 50}})
	f.addReplica("b", "no-e2e", "", usualBounds, fine)
	f.addReplica("c", "half", "", usualBounds, fine)
	lost := f.addReplica("d", "half", "", usualBounds, fine)
	f.addReplica("e", "idle", "", usualBounds, served{})
	f.addProxy(ofModel("p", "org/team/listed"))
	f.start().run(time.Minute)
	f.wantWarnings("")
	f.wantText("/fragments/findings", "SLOs on 4 of 6")
	lost.set(served{down: true})
	f.step()

	for name, want := range map[string][3]string{
		"wide":            {"unsure", "", "unsure"},
		"no-e2e":          {"unknown", "looked for vllm:e2e_request_latency_seconds", "not measured"},
		"half":            {"partial", "d: it does not answer", "met on 1 of 2"},
		"idle":            {"no_traffic", "", "no traffic"},
		"org/team/listed": {"unknown", "None of its engines is scraped", "SLOs are not measured"},
	} {
		slo, row := f.models("model=" + name)[0].SLOs[0], f.modelRow("", name)
		wantEqual(t, name, slo.State, want[0])
		wantPhrases(t, slo.Why, want[1])
		wantPhrases(t, row.Text(), want[2])
		wantEqual(t, name+" has the healthy mark", row.Has(".status.alive"), false)
		wantPhrases(t, f.Page("/models/"+name).First("#slos").Text(), want[1])
	}
	f.wantText("/fragments/models", "No model matches the TTFT SLO for “chta-*”, the limits for “bacth-*”.")
	wantPhrases(t, f.Body("/api/v1/models"), `"unmatched_slos":[{"pattern":"chta-*"`, `"unmatched_limits":["bacth-*"]`)
}

func TestABurnNeedsBothWindows(t *testing.T) {
	t.Parallel()
	f := withThresholds(t, ttftSLO+"slo_burn: {short_seconds: 60, long_seconds: 600}")
	r := f.addReplica("a", "chat", "", usualBounds, fine)
	f.start().run(9 * time.Minute)

	// The short window is soon at 20×. After 90 s the long one is only at 3×.
	r.set(late)
	f.run(24 * time.Second)
	wantEqual(t, "the state with budget left", column(f.modelRow("", "chat"), "SLO").Text(), "TTFT at risk")
	f.run(66*time.Second, func() { f.wantWarnings("") })
	slo := f.model().SLOs[0]
	wantFigure(t, "burn_rate_short", slo.BurnRateShort, 20)
	if *slo.BurnRate < 2.9 || *slo.BurnRate > 3 {
		t.Errorf("burn_rate is %g, want 3 less the window's last slot", *slo.BurnRate)
	}
	wantEqual(t, "the state", slo.State, "missed")

	f.run(2 * time.Minute)
	found := f.wantWarnings("slo_burn on chat")[0]
	wantEqual(t, "its severity", found.Severity, "warning")
	wantPhrases(t, found.Summary+found.Evidence, "TTFT budget 20× too fast", "20 % missed it in the last 60 s", "limit 6 %")
	wantPhrases(t, f.modelRow("", "chat").Text(), "TTFT burning", "too fast")
	f.wantAllClear(false)

	// The long window is still over its limit when the short one ends it.
	r.set(fine)
	f.run(time.Minute + clearDelay)
	f.wantWarnings("")
	if slo := f.model().SLOs[0]; *slo.BurnRate < 6 || slo.State != "missed" {
		t.Errorf("got %s at %g×, want a spent budget and over 6×", slo.State, *slo.BurnRate)
	}
}

func TestAFewMissesOrAWideBucketBeginNoBurn(t *testing.T) {
	t.Parallel()
	f := withThresholds(t, ttftSLO)
	f.addReplica("a", "wide", "", []float64{0.1, 1}, served{firstTokens: counts{1: 100}})
	quiet := f.addReplica("b", "quiet", "", usualBounds, served{firstTokens: counts{1: 1}})
	f.start().run(4 * poll)
	quiet.set(served{})
	f.run(2*time.Minute, func() { f.wantWarnings("") })
}

func TestABurstJustAfterTheStartIsNoBurn(t *testing.T) {
	t.Parallel()
	f := withThresholds(t, ttftSLO)
	r := f.addReplica("a", "chat", "", usualBounds, served{firstTokens: counts{0.25: 90, 1: 10}, running: 4})
	f.start().run(time.Minute)
	r.set(fine)
	f.run(2*time.Minute, func() { f.wantWarnings("") })
}

func TestABurnDoesNotEndWithoutEvidence(t *testing.T) {
	t.Parallel()
	for name, silence := range map[string]served{"its engine does not answer": {down: true}, "its requests hang": {running: 4}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := withThresholds(t, ttftSLO+"slo_burn: {short_seconds: 30}\ndisabled: [source_down, stalled, instance_stale]")
			bad := f.addReplica("a", "chat", "", usualBounds, late)
			// While the bad one is down, the good one alone would end it.
			f.addReplica("b", "chat", "", usualBounds, map[bool]served{true: fine}[silence.down])
			f.start().run(time.Minute)
			f.wantWarnings("slo_burn on chat")

			bad.set(silence)
			f.run(3*time.Minute, func() { f.wantWarnings("slo_burn on chat") })
			wantEqual(t, "it is unconfirmed", f.model().Finding.UnconfirmedSinceS > 0, true)

			bad.set(fine)
			f.run(time.Minute + clearDelay)
			f.wantWarnings("")
		})
	}
}

func TestABurnFoldsUnderTheFindingOnTheReplicaThatMisses(t *testing.T) {
	t.Parallel()
	f := withThresholds(t, ttftSLO)
	bad := f.addReplica("a", "chat", "", usualBounds, served{firstTokens: counts{10: 100}, running: 4})
	f.addReplica("b", "chat", "", usualBounds, fine)
	f.addReplica("c", "chat", "", usualBounds, fine)
	f.start().run(time.Minute)
	wantEqual(t, "the cause's severity", f.wantWarnings("slow_first_token on a +slo_burn")[0].Severity, "critical")
	link := f.modelRow("", "chat").First(".cause").First("a")
	wantPhrases(t, link.Text(), "a First tokens take 1–10 s (p95)")
	wantPhrases(t, f.follow(link).First("h1").Text(), "a")
	wantEqual(t, "the model's page has a heatmap", f.Page("/models/chat").First("#heatmap").Has("svg"), true)

	// Its misses stay in both windows for minutes, and do not become a finding without a cause.
	bad.set(fine)
	f.run(3*time.Minute, func() {
		for _, found := range f.Findings("") {
			f.want("the place of "+found.Rule, found.Place, "a")
		}
	})
	f.wantWarnings("")
}

func TestABurnDoesNotFoldUnderAFindingThatDoesNotExplainIt(t *testing.T) {
	t.Parallel()
	f := withThresholds(t, ttftSLO)
	f.addReplica("a", "chat", "", usualBounds, served{firstTokens: late.firstTokens, failed: 10, running: 4})
	f.addReplica("b", "chat", "", usualBounds, late)
	f.addReplica("c", "chat", "", usualBounds, late)
	// It is slow, but has few of the misses.
	f.addReplica("d", "chat", "", usualBounds, served{firstTokens: counts{10: 5}, running: 4})
	f.start().run(time.Minute)
	f.wantWarnings("request_errors on a, slo_burn on chat, slow_first_token on d")
}

// routerLog stands for a Proxy's log. It has the last minute's requests of each Instance.
type routerLog map[string]fleet.Outcomes

func failedOf(failed, ended float64) fleet.Outcomes {
	return fleet.Outcomes{Ended: fleet.Known(ended), Failed: fleet.Known(failed)}
}

func (routerLog) Pollers() []source.Poller { return nil }

func (l routerLog) Observe(time.Time, []*fleet.Instance) source.Observation {
	return source.Observation{Outcomes: &source.RouterOutcomes{ByID: maps.Clone(l)}}
}

func TestFailuresThatOnlyARouterSeesSpendTheErrorBudget(t *testing.T) {
	t.Parallel()
	f := withThresholds(t, "slos: [{signal: errors, target: 0.99}]")
	f.addReplica("a", "chat", "", usualBounds, fine)
	f.moreSources = append(f.moreSources, routerLog{"a": failedOf(30, 100)})
	f.start().run(2 * time.Minute)
	m := f.model()
	wantFigure(t, "error_rate", m.ErrorRate, 0.3)
	wantFigure(t, "counted", m.SLOs[0].Counted, 200)
	wantFigure(t, "burn_rate", m.SLOs[0].BurnRate, 30)
	f.wantWarnings("request_errors on a +slo_burn")
}

func TestTheBudgetOutlastsARestartAndLeavesOutTheTimeBetween(t *testing.T) {
	t.Parallel()
	f := withThresholds(t, "slos: [{signal: ttft, seconds: 0.5, target: 0.8}]\nslo_burn: {budget_days: 0.25}")
	r := f.addReplica("a", "chat", "", usualBounds, late)
	f.start().run(time.Minute)
	before := f.unixNow()
	r.set(fine)
	f.restart(2 * time.Hour)
	f.run(time.Minute)

	slo := f.model().SLOs[0]
	wantFigure(t, "seen_s", slo.SeenS, 120)
	wantFigure(t, "attainment_min", slo.AttainmentMin, 0.9)
	wantFigure(t, "budget_left_min", slo.BudgetLeftMin, 0.5)
	wantFigure(t, "burn_rate", slo.BurnRate, 0)
	// An attainment that equals its target meets it.
	past := f.models(asOf(before))[0].SLOs[0]
	wantFigure(t, "the earlier attainment_min", past.AttainmentMin, 0.8)
	wantEqual(t, "the earlier state", past.State, "met")

	f.restart(5 * time.Hour)
	f.run(time.Minute)
	wantFigure(t, "attainment_min once the misses have left the window", f.model().SLOs[0].AttainmentMin, 1)
}

func TestLimitsForOneModel(t *testing.T) {
	t.Parallel()
	f := withThresholds(t, `models:
  "batch-*": {slow_first_token: {p95_seconds: 60}}
  batch-urgent: {slow_first_token: {p95_seconds: 3}}
  "*-muted": {disabled: [slow_first_token]}
slow_first_token: {p95_seconds: 4}`)
	for _, model := range []string{"chat", "batch-1", "batch-urgent", "chat-muted"} {
		f.addReplica(model, model, "", []float64{1, 5, 10}, served{firstTokens: counts{10: 20}, running: 4})
	}
	f.start().run(time.Minute)
	f.wantWarnings("slow_first_token on batch-urgent, slow_first_token on chat")
	// The p95 is somewhere in the bucket from 5 to 10 s.
	wantPhrases(t, f.models("model=chat")[0].Finding.Evidence, "TTFT p95 is 5–10 s over the last minute (limit 4.0 s), with a mean of 10.0 s.")
	wantPhrases(t, f.models("model=batch-urgent")[0].Finding.Evidence, "limit 3.0 s")
	wantPhrases(t, f.Body("/api/v1/findings"), `{"name":"latency","checked":3,"of":4,"needs":"a rule that is disabled for the model"}`)
}
