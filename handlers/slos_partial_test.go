package handlers_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
)

const errorSLO = "slos: [{signal: errors, target: 0.99}]\n"

// wantSLO checks the first SLO of the model "chat", in the API and in its row.
func (c *console) wantSLO(state, word, why string) {
	c.T.Helper()
	slo := c.models("model=chat")[0].SLOs[0]
	c.want("the state", slo.State, state)
	wantPhrases(c.T, slo.Why, why)
	c.want("the row", column(c.modelRow("", "chat"), "SLO").Text(), word)
}

func TestAnSLOIsNotMetWhileRequestsGoUncounted(t *testing.T) {
	t.Parallel()
	hung, failing := served{running: 4}, served{failed: 100, running: 4}
	for name, test := range map[string]struct {
		slos     string
		fault    served
		frontend bool
		one, why string
	}{
		"hung":                   {ttftSLO, hung, false, "met on 1 of 2", "a: it holds requests that do not end"},
		"hung, on errors":        {errorSLO, hung, false, "met on 1 of 2", "a: it holds requests that do not end"},
		"hung behind a frontend": {ttftSLO, hung, true, "met in part", "a: it holds requests that do not end"},
		"failing":                {ttftSLO, failing, false, "met on 1 of 2", "a: its requests fail before they are timed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := withThresholds(t, test.slos)
			a := f.addReplica("a", "chat", "", usualBounds, fine)
			others := []*modelReplica{f.addReplica("b", "chat", "", usualBounds, fine)}
			if test.frontend {
				others = append(others, f.addFrontend(fine))
			}
			f.start().run(time.Minute)
			f.wantSLO("met", "met", "")

			a.set(test.fault)
			f.run(90 * time.Second)
			f.wantSLO("partial", test.one, test.why)

			for _, r := range others {
				r.set(test.fault)
			}
			f.run(90 * time.Second)
			f.wantSLO("unknown", "not measured", strings.TrimPrefix(test.why, "a"))

			for _, r := range append(others, a) {
				r.set(fine)
			}
			f.run(time.Minute + clearDelay)
			f.wantSLO("met", "met", "")
		})
	}
}

func TestAnSLOIsMetOnlyInPartWithoutTheRouterThatTimesIt(t *testing.T) {
	t.Parallel()
	for _, slos := range []string{ttftSLO, errorSLO} {
		f := withThresholds(t, slos)
		f.addReplica("a", "chat", "", usualBounds, fine)
		front := f.addFrontend(fine)
		f.start().run(time.Minute)
		wantFigure(t, "counted, once for each request", f.model().SLOs[0].Counted, 2000)
		front.set(served{down: true})
		f.run(time.Minute)
		f.wantSLO("partial", "met in part", "front: it does not answer")
	}
}

func TestThePrefillWorkersTimeOnlyPartOfTheFirstToken(t *testing.T) {
	t.Parallel()
	f := withThresholds(t, ttftSLO)
	f.addReplica("p", "chat", "role: prefill", usualBounds, fine)
	f.addReplica("d", "chat", "role: decode", usualBounds, fine)
	f.start().run(time.Minute)
	f.wantSLO("partial", "met in part", "only the prefill workers' part")
	f.addFrontend(fine)
	f.run(time.Minute)
	f.wantSLO("met", "met", "")
}

func TestAReplicaThatIsDownAtARestartStillBelongsToItsModel(t *testing.T) {
	t.Parallel()
	f := withThresholds(t, ttftSLO)
	a := f.addReplica("a", "chat", "", usualBounds, fine)
	f.addReplica("b", "chat", "", usualBounds, fine)
	f.start().run(time.Minute)
	a.set(served{down: true})
	f.restart(time.Minute)
	f.run(time.Minute)
	f.wantSLO("partial", "met on 1 of 2", "a: it does not answer")
	wantEqual(t, "the models", len(f.models("")), 1)
}

func TestAnErrorSLOIsNotMetWithoutAnyReplica(t *testing.T) {
	t.Parallel()
	f, log := withThresholds(t, errorSLO), routerLog{"a": failedOf(0, 100)}
	proxy, a := f.addProxy(ofModel("a", "chat")), ofModel("a", "chat")
	f.moreSources = append(f.moreSources, log)
	f.start().run(time.Minute)
	f.wantSLO("met", "met", "")
	a.Silent, log["a"] = time.Hour, failedOf(0, 0)
	proxy.Set(a)
	f.run(time.Minute)
	f.wantSLO("unknown", "not measured", "None of its replicas is alive")
}

func TestFailuresThatARouterSeesFirstAreAllCounted(t *testing.T) {
	t.Parallel()
	f, log := withThresholds(t, errorSLO), routerLog{"a": failedOf(0, 2000)}
	a := f.addReplica("a", "chat", "", usualBounds, fine)
	f.moreSources = append(f.moreSources, log)
	f.start().run(time.Minute)
	// The engine is scraped in the middle of a burst of 100 failures.
	log["a"] = failedOf(100, 2100)
	for _, failed := range []float64{90, 10} {
		a.set(served{firstTokens: fine.firstTokens, failed: failed, running: 4})
		f.step()
	}
	slo := f.model().SLOs[0]
	if missed := *slo.Counted * (1 - *slo.AttainmentMax); missed < 100 || missed > 101 {
		t.Errorf("%g failures are counted, want 100", missed)
	}
}

func TestARoutersRequestCountsOnceForPrefillAndDecode(t *testing.T) {
	t.Parallel()
	f := withThresholds(t, errorSLO)
	f.addReplica("p", "chat", "role: prefill", usualBounds, fine)
	f.addReplica("d", "chat", "role: decode", usualBounds, fine)
	f.moreSources = append(f.moreSources, routerLog{"p": failedOf(0, 2000), "d": failedOf(30, 2000)})
	f.start().run(2 * time.Minute)
	m := f.model()
	wantFigure(t, "error_rate", m.ErrorRate, 0.015)
	wantFigure(t, "counted", m.SLOs[0].Counted, 4000)
	wantFigure(t, "burn_rate", m.SLOs[0].BurnRate, 1.5)
}

func TestABurnDoesNotFoldUnderWhatCannotCauseIt(t *testing.T) {
	t.Parallel()
	slow := served{firstTokens: counts{10: 5}, running: 4}
	t.Run("its peers have the misses", func(t *testing.T) {
		t.Parallel()
		f := withThresholds(t, ttftSLO)
		f.addReplica("p1", "chat", "role: prefill", usualBounds, slow)
		f.addReplica("p2", "chat", "role: prefill", usualBounds, late)
		f.addReplica("p3", "chat", "role: prefill", usualBounds, late)
		f.addReplica("d", "chat", "role: decode", usualBounds, fine)
		f.start().run(time.Minute)
		f.wantWarnings("slo_burn on chat, slow_first_token on p1")
	})
	t.Run("only its agent is down", func(t *testing.T) {
		t.Parallel()
		f := withThresholds(t, "slos: [{signal: errors, target: 0.9999}]")
		f.addReplica("a", "chat", "", usualBounds, served{firstTokens: fine.firstTokens, failed: 1, running: 4})
		agent := f.addAgent("a", soundHost("a"))
		f.start().step()
		agent.Break(fake.Status(http.StatusBadGateway))
		f.run(time.Minute)
		f.wantWarnings("slo_burn on chat, source_down on a")
	})
	t.Run("prefill does not slow tokens", func(t *testing.T) {
		t.Parallel()
		f := withThresholds(t, "slos: [{signal: tpot, seconds: 0.01, target: 0.99}]")
		f.addReplica("p", "chat", "role: prefill", usualBounds, slow)
		f.addReplica("d", "chat", "role: decode", usualBounds, fine).names = strings.NewReplacer(`inter_token_latency_seconds_bucket{engine="0",model_name="chat",le="0.1"}`,
			`inter_token_latency_seconds_bucket{engine="0",model_name="chat",le="0.01"} 0`+"\nvllm:"+`inter_token_latency_seconds_bucket{engine="0",model_name="chat",le="0.1"}`)
		f.start().run(time.Minute)
		f.wantWarnings("slo_burn on chat, slow_first_token on p")
	})
	t.Run("the frontend has misses that no worker has", func(t *testing.T) {
		t.Parallel()
		f := withThresholds(t, ttftSLO)
		f.addReplica("a", "chat", "", usualBounds, slow)
		f.addReplica("b", "chat", "", usualBounds, fine)
		f.addReplica("c", "chat", "", usualBounds, fine)
		f.addFrontend(served{firstTokens: counts{0.25: 165, 1: 35, 10: 5}, running: 12})
		f.start().run(time.Minute)
		wantFigure(t, "the slow worker's share", f.model().SLOs[0].Spenders[0].Share, 5.0/40)
		f.wantWarnings("slo_burn on chat, slow_first_token on a")
	})
}

func TestABurnWithoutACauseNamesTheReplicaThatMisses(t *testing.T) {
	t.Parallel()
	f := withThresholds(t, "slos: [{signal: TTFT, seconds: 0.5, target: 0.99}]")
	f.addReplica("a", "", "", usualBounds, late)
	f.addReplica("b", "", "", usualBounds, served{firstTokens: counts{0.25: 25}, running: 4})
	f.addReplica("c", "", "", usualBounds, served{firstTokens: counts{0.25: 35}, running: 4})
	f.start().run(2 * time.Minute)
	f.wantWarnings("slo_burn on Unnamed model")
	wantPhrases(t, f.modelRow("", "Unnamed model").First(".cause").Text(), "too fast, mostly on a")
	wantPhrases(t, f.Page("/instances/a").First("#instance-clear").Text(), "too fast, mostly on a")
}
