package collector

import (
	"testing"
	"time"

	"servescope/collector/demo"
	"servescope/collector/fleet"
)

// Half an hour of the demo's traffic varies enough for an estimate, whenever it begins.
func TestHealthyModelsGetAHeadroomAboveTheirLoad(t *testing.T) {
	inParallel(t, 2**scenarioRounds, func(t *testing.T, _ int, seed uint64) (last *fleet.Snapshot) {
		last = simulate(t, demo.Config{Seed: seed}, bareEngines, 15*time.Second).run(30*time.Minute, nil)
		var estimated int
		for _, m := range last.Models {
			if c := m.Capacity; c == nil {
				t.Logf("%s: %s", m.Name, m.NoCapacity)
			} else if estimated++; c.RequestsPerS <= c.LoadPerS {
				t.Errorf("%s serves %g requests a second, but is said to take only %g", m.Name, c.LoadPerS, c.RequestsPerS)
			}
		}
		if estimated == 0 {
			t.Error("no model has an estimate")
		}
		return last
	})
}
