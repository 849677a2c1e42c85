package finding

import (
	"fmt"
	"time"

	"servescope/collector/fleet"
)

// vanishedIsNews is how long a vanished Instance asks for attention. A clean shutdown looks the
// same as a Proxy that restarted and forgot it, so it cannot ask for ever.
const vanishedIsNews = 15 * time.Minute

func stale(e evidence) fleet.Finding {
	if e.State != fleet.Stale || e.Origin == fleet.FromEngine || e.Origin == fleet.FromAgent {
		return fleet.Finding{}
	}
	found := fleet.Finding{Rule: "instance_stale", Severity: fleet.Warning, Label: "stale", Summary: "No heartbeat"}
	if age, ok := e.Liveness.AgeS.Get(); ok {
		found.Summary += " for " + fleet.Span(age)
	}
	if ttl, ok := e.Liveness.TTLS.Get(); ok {
		found.Summary += " (TTL " + fleet.Span(ttl) + ")"
	}
	if stuck, _ := e.Load.Inflight.Get(); stuck > 0 {
		found.Severity = fleet.Critical
		found.Summary += fmt.Sprintf(", with %.0f in flight", stuck)
	}
	return found
}

// engineDown matters even for an alive Instance, since heartbeats do not check the engine.
func engineDown(e evidence) fleet.Finding {
	if e.Engine == nil || e.State == fleet.Gone || e.State == fleet.Stale && e.Origin == fleet.FromProxy {
		return fleet.Finding{}
	}
	for i := range e.Engine.Members {
		if health := e.Engine.Members[i].Health; health.Down() {
			return fleet.Finding{Rule: "source_down", Severity: fleet.Warning, Label: "no metrics", Summary: "Cannot scrape " + health.Error}
		}
	}
	return fleet.Finding{}
}

func agentDown(e evidence) fleet.Finding {
	if e.Agent == nil || !e.Agent.Health.Down() || e.Outdated() {
		return fleet.Finding{}
	}
	return fleet.Finding{Rule: "source_down", Severity: fleet.Warning, Label: "agent down", Summary: "Cannot read the agent at " + e.Agent.Health.Error}
}

func vanished(e evidence) fleet.Finding {
	since := e.now.Sub(e.Liveness.GoneAt)
	if e.State != fleet.Gone || since > vanishedIsNews {
		return fleet.Finding{}
	}
	return fleet.Finding{
		Rule: "instance_stale", Severity: fleet.Warning, Label: "gone",
		Summary: "Vanished " + fleet.Span(since.Seconds()) + " ago",
	}
}

func oldReport(e evidence) fleet.Finding {
	if e.State != fleet.Alive || !e.Report.Old() {
		return fleet.Finding{}
	}
	age, _ := e.Report.AgeS.Get()
	return fleet.Finding{
		Rule: "report_old", Severity: fleet.Warning, Label: "old report",
		Summary: "No resource report for " + fleet.Span(age),
	}
}

func unreadable(e evidence) fleet.Finding {
	if e.Outdated() || len(e.Problems) == 0 {
		return fleet.Finding{}
	}
	return fleet.Finding{Rule: "unreadable_field", Severity: fleet.Info, Label: "bad field", Summary: "Unreadable: " + e.Problems[0]}
}
