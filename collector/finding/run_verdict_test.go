package finding_test

import (
	"testing"
	"time"

	"servescope/collector/finding"
	"servescope/collector/fleet"
	"servescope/collector/run"
)

func TestSavedTotalsWithoutARoleBlameNeitherSide(t *testing.T) {
	// Requests queue for 4 s and decode for 10 s. Whether they wait for prefill or for the batch, the totals are these.
	totals := fleet.Target{URL: "history"}
	totals.Pools, totals.Latest.Seconds = []fleet.Pool{{KVUsage: fleet.Known(0.3)}, {KVUsage: fleet.Known(0.3)}}, 60
	for s, mean := range map[fleet.Signal]float64{fleet.KVUsage: 0.3, fleet.Running: 8, fleet.Waiting: 40} {
		totals.SetGauge(s, fleet.Known(mean))
	}
	for s, seconds := range map[fleet.Signal]float64{fleet.QueueTime: 4, fleet.TTFT: 4.2, fleet.E2E: 14.2} {
		totals.Latest.SetHistogram(s, fleet.NewHistogram([]fleet.Bucket{{Low: 1, High: 20, Count: 100}}, 100*seconds))
	}
	totals.Minute = totals.Latest
	for role, want := range map[fleet.Role]fleet.Bottleneck{"": fleet.UnknownBottleneck, fleet.RoleBoth: fleet.DecodeBound} {
		totals.Role = role
		if got := finding.OfBenchmark(run.ClientSummary{}, []fleet.Target{totals}, finding.Defaults(time.Second)); got.Bottleneck != want {
			t.Errorf("with the role %q: %+v, want %s", role, got, want)
		}
	}
}
