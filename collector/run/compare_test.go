package run_test

import (
	"fmt"
	"slices"
	"testing"

	"servescope/collector/fleet"
	"servescope/collector/run"
)

func madeBy(tool string, definitions run.Definitions, parameters ...run.Parameter) *run.Run {
	info := run.Info{Name: "of " + tool, Originals: make([]run.Original, 1), Parameters: parameters}
	info.Benchmark = run.Benchmark{Tool: run.Tool{Name: tool}, Definitions: definitions}
	info.Summary.Client.TTFT.P50, info.Summary.Client.TPOT.P50 = fleet.Known(100), fleet.Known(10)
	return run.New(info, &run.Data{})
}

func TestSettingsDifferOnlyWhereThatIsKnown(t *testing.T) {
	seed, tokens, eos := run.Parameter{Name: "seed", Value: "1"}, run.Parameter{Name: "tokens", Value: "128"}, run.Parameter{Name: "ignore eos", Value: "true"}
	base := madeBy("a", run.Definitions{}, seed, tokens, eos)
	for want, other := range map[string]*run.Run{
		"[]":                  base,
		"[tokens ignore eos]": madeBy("a", run.Definitions{}, seed, run.Parameter{Name: "tokens", Value: "256"}),
		"[Tool seed]":         madeBy("b", run.Definitions{}, run.Parameter{Name: "seed", Value: "2"}),
	} {
		var differing []string
		for _, setting := range run.NewComparison([]*run.Run{base, other}).Settings {
			if setting.Differs {
				differing = append(differing, setting.Name)
			}
		}
		if fmt.Sprint(differing) != want {
			t.Errorf("%v differ, want %s", differing, want)
		}
	}
}

func TestAComparisonSaysWhereToolsDefineAFigureDifferently(t *testing.T) {
	c := run.NewComparison([]*run.Run{
		madeBy("a", run.Definitions{TTFT: "to the first token", TPOT: "without the first token", E2E: "one way"}),
		madeBy("b", run.Definitions{TTFT: "to the first token", TPOT: "with the first token", E2E: "another way"}),
		madeBy("c", run.Definitions{}),
	})
	// No run has an E2E latency.
	if got, want := fmt.Sprint(c.Disagreements), "[{[tpot_p50] TPOT differs: in a, without the first token; in b, with the first token.}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRunsOfOneNameGetDifferentLabels(t *testing.T) {
	got := run.Labels([]run.Info{
		{ID: "aaaaaaaa", Name: "c8", Sweep: "/bench/main"}, {ID: "bbbbbbbb", Name: "c8", Sweep: "/bench/branch"}, {ID: "cccccccc", Name: "c16", Sweep: "/bench/main"},
		{ID: "dddddddd", Name: "result"}, {ID: "eeeeeeee", Name: "result"},
	})
	if want := []string{"main/c8", "branch/c8", "c16", "result (dddddd)", "result (eeeeee)"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
