package fleet

import (
	"slices"
	"testing"
	"time"
)

// targetWith is a live target that has counted so much in ten seconds.
func targetWith(url string, role Role, increases map[Signal]float64, pools ...Pool) Target {
	t := Target{URL: url, HostPort: url, Role: role, Model: "m", Health: Health{}.After(time.Unix(1, 0), 0, nil)}
	t.Minute, t.Pools = activityOf(10, increases), pools
	for s := range increases {
		t.Found[s] = s.String()
	}
	return t
}

func targetDown(t Target) Target {
	t.Health.Error = "connection refused"
	return t
}

func TestCombineCountsEachRequestOnce(t *testing.T) {
	type counts = map[Signal]float64
	prefill := targetWith("p", RolePrefill, counts{PromptTokens: 1000, OutputTokens: 1, TTFT: 1, TPOT: 0})
	decode := targetWith("d", RoleDecode, counts{PromptTokens: 990, OutputTokens: 50, TTFT: 2, TPOT: 49})
	router := targetWith("r", RoleRouter, counts{PromptTokens: 1001, OutputTokens: 51, TTFT: 3, RequestsDone: 4})
	other := targetWith("o", "", counts{PromptTokens: 7, OutputTokens: 7, TTFT: 7})
	other.Model = "other"
	mirror := prefill
	mirror.URL, mirror.MirrorOf, mirror.Minute = "p2", "p", activityOf(10, counts{PromptTokens: 999})

	for name, c := range map[string]struct {
		targets []Target
		want    counts
	}{
		"disaggregated":              {[]Target{prefill, decode}, counts{PromptTokens: 1000, OutputTokens: 50, TTFT: 1, TPOT: 49}},
		"decode alone":               {[]Target{decode}, counts{PromptTokens: 990, TTFT: 2}},
		"prefill alone":              {[]Target{prefill}, counts{OutputTokens: 1}},
		"router alone":               {[]Target{router}, counts{PromptTokens: 1001, OutputTokens: 51}},
		"router and workers":         {[]Target{router, prefill, decode}, counts{PromptTokens: 1000, OutputTokens: 50, TTFT: 3, TPOT: 49, RequestsDone: 4}},
		"router, unrelated model":    {[]Target{router, other}, counts{PromptTokens: 1008, TTFT: 10}},
		"router down":                {[]Target{targetDown(router), prefill, decode}, counts{PromptTokens: 1000, TTFT: 1}},
		"workers down":               {[]Target{router, targetDown(prefill), targetDown(decode)}, counts{PromptTokens: 1001}},
		"mirror":                     {[]Target{mirror, prefill}, counts{PromptTokens: 1000}},
		"mirror of one that is down": {[]Target{targetDown(prefill), mirror}, counts{PromptTokens: 999}},
	} {
		total := Combine(c.targets)
		for s, want := range c.want {
			wantNear(t, name+": "+s.String(), total.Minute.Increase(s), want)
		}
	}

	total := Combine([]Target{targetDown(prefill), decode})
	if got := total.Minute.Rate(PromptTokens); got.IsKnown() || total.Coverage[PromptTokens].Of != 1 || total.Up != 1 {
		t.Errorf("with prefill down, input is %+v and coverage %+v", got, total.Coverage[PromptTokens])
	}
}

func TestCombineSumsRatesAndAveragesEngines(t *testing.T) {
	old := targetWith("a", "", nil, Pool{Rank: "0", KVUsage: Known(0.1)}, Pool{Rank: "1", KVUsage: Known(0.2)})
	old.Minute = activityOf(60, map[Signal]float64{OutputTokens: 600})
	young := targetWith("b", "", map[Signal]float64{OutputTokens: 200}, Pool{KVUsage: Known(0.9)})
	total := Combine([]Target{old, young, targetWith("c", "", nil, Pool{})})
	wantNear(t, "output", total.Minute.Rate(OutputTokens), 30)
	wantNear(t, "KV usage", total.Gauges[KVUsage], 0.4)
	if total.Engines() != 4 || total.Gauges[Running].IsKnown() {
		t.Errorf("%d engines, running %+v", total.Engines(), total.Gauges[Running])
	}
}

func TestEnginesGetTheShortestUniqueNames(t *testing.T) {
	worker := func(url string, role Role, id string, ranks ...string) Target {
		target := targetWith(url, role, nil)
		for _, rank := range ranks {
			target.Pools = append(target.Pools, Pool{Rank: rank, WorkerID: id})
		}
		return target
	}
	for _, c := range []struct {
		targets []Target
		want    []string
	}{
		{[]Target{worker("a", "", "", "10", "2")}, []string{"2", "10"}},
		{[]Target{worker("a:1", "", "", ""), worker("b:1", "", "", "0")}, []string{"0 (a:1)", "0 (b:1)"}},
		{
			[]Target{worker("d", RoleDecode, "c", "0"), worker("a", RolePrefill, "aa500e", ""), worker("b", RolePrefill, "bb5013", "")},
			[]string{"prefill (500e)", "prefill (5013)", "decode 0"},
		},
		{[]Target{worker("a:1", "", "x1234", "0"), worker("b:1", "", "y1234", "0")}, []string{"0 (a:1)", "0 (b:1)"}},
	} {
		var names []string
		for _, pool := range Combine(c.targets).Pools {
			names = append(names, pool.Name)
		}
		if !slices.Equal(names, c.want) {
			t.Errorf("names = %q, want %q", names, c.want)
		}
	}
}
