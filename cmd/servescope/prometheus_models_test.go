package main

import (
	"path/filepath"
	"testing"
	"time"

	"servescope/handlers/consoletest"
)

// Each of the 4 replicas serves 4 requests a second, whose first tokens all take from 0.1 to 0.25 s.
func (s filledStore) testModels(t *testing.T) {
	thresholds := filepath.Join(t.TempDir(), "thresholds.yaml")
	consoletest.WriteFile(t, thresholds, "slos: [{signal: ttft, seconds: 0.25, target: 0.99}, {signal: ttft, seconds: 0.1, target: 0.99}]")
	c := startWith(t, testSettings(t), inNamespace(s.URL, "healthy", "--thresholds", thresholds)...)
	c.waitForPast("")
	for query, leastSeenS := range map[string]float64{"": 3400, "at=" + s.at(-40*time.Minute): 1000} {
		var reply struct {
			Models []struct {
				Model     string
				Instances int
				SLOs      []struct {
					State   string
					Counted float64
					SeenS   float64 `json:"seen_s"`
				}
			}
		}
		c.Decode("/api/v1/models?"+query, &reply)
		if len(reply.Models) != 1 || reply.Models[0].Model != "chat" || reply.Models[0].Instances != 4 || len(reply.Models[0].SLOs) != 2 {
			t.Fatalf("%q: got %+v, want chat on 4 replicas with 2 SLOs", query, reply.Models)
		}
		met, burning := reply.Models[0].SLOs[0], reply.Models[0].SLOs[1]
		if perS := met.Counted / met.SeenS; met.State != "met" || burning.State != "burning" || met.SeenS < leastSeenS || perS < 15.2 || perS > 16.4 {
			t.Errorf("%q: got %+v and %+v, want 16 requests a second over at least %g s", query, met, burning, leastSeenS)
		}
	}
}
