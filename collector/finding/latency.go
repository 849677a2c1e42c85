package finding

import (
	"fmt"

	"servescope/collector/fleet"
)

// largerRequests is how many times its peers' tokens excuse an Instance for being slower.
const largerRequests = 1.5

// larger words by how much the Instance's requests outgrow its peers', if they do.
func (e *evidence) larger(size measure, what string) string {
	if !e.exceeds(size, largerRequests) {
		return ""
	}
	own, usual, _ := e.compare(size)
	return fmt.Sprintf(" Its %s average %.0f tokens, and its peers' %.0f.", what, own, usual)
}

func overLimit(what string, p95, limit float64) string {
	return fmt.Sprintf("%s p95 is %s over the last minute (limit %s).", what, latency(p95), latency(limit))
}

func slowFirstTokens(e *evidence) fleet.Finding {
	// A decode worker's first token is its prefill workers' doing.
	if e.Role() == fleet.RoleDecode && e.deployment.split() {
		return fleet.Finding{}
	}
	p95, slow := e.slow(firstTokenTail)
	if !slow {
		return fleet.Finding{}
	}
	return fleet.Finding{
		Severity: fleet.Warning, Label: "slow TTFT", Summary: "First tokens take " + latency(p95) + " (p95)", Chart: "ttft", Rank: magnitude(p95),
		Evidence: overLimit("TTFT", p95, e.limits.firstTokenP95S), Advice: "See in a slow request's trace where the time goes.",
	}
}

// longPrefill is a slow first token that would be slow without any queue. It leaves out prefill
// workers, whose first token also waits for decode and for the copy.
func longPrefill(e *evidence) fleet.Finding {
	found := slowFirstTokens(e)
	if found.Severity == fleet.Healthy || !e.works() || e.deployment != nil {
		return fleet.Finding{}
	}
	whole, _ := e.minute().Mean(fleet.TTFT).Get()
	queueing, known := e.minute().Mean(fleet.QueueTime).Get()
	if !known || queueing >= nextToNone*whole && whole-queueing < e.bar(e.limits.firstTokenP95S) {
		return fleet.Finding{}
	}
	found.Summary = "With long prefill, " + asClause(found.Summary)
	found.Evidence += fmt.Sprintf(" On average, prefill takes %s and queueing %s.", latency(whole-queueing), latency(queueing)) + e.larger(promptSize, "prompts")
	found.Advice = "Look for longer prompts or fewer cache hits. Chunked prefill keeps short prompts from waiting behind long ones."
	return found
}

func slowTokens(e *evidence) fleet.Finding {
	p95, slow := e.slow(perTokenTail)
	if !slow {
		return fleet.Finding{}
	}
	return fleet.Finding{
		Severity: fleet.Warning, Label: "slow decode", Summary: "Each token takes " + latency(p95) + " (p95)", Chart: "tpot",
		Evidence: overLimit("TPOT", p95, e.limits.perTokenP95S),
		Advice:   "Lower the engine's batch limit, or its prefill chunk if long prompts interrupt decoding.",
	}
}

// slowerThanPeers is slow decoding that neither the Instance's kind of GPU nor its requests account for.
func slowerThanPeers(e *evidence) fleet.Finding {
	own, usual, ok := e.compare(tokenTime)
	if !ok || usual == 0 || own < e.bar(e.limits.perTokenFactor)*usual || !e.works() || e.minute() == nil ||
		!e.vitals[outputSize].IsKnown() || e.exceeds(promptSize, largerRequests) || e.exceeds(outputSize, largerRequests) ||
		e.recovered(e.Engine.Latest.Mean(fleet.TPOT), e.limits.perTokenFactor*usual) {
		return fleet.Finding{}
	}
	return fleet.Finding{
		Severity: fleet.Warning, Label: "slow decode", Chart: "tpot", Rank: magnitude(own / usual),
		Summary: fmt.Sprintf("It decodes %.1f× slower than its peers", own/usual),
		Evidence: fmt.Sprintf("Mean TPOT is %s over the last minute, against %s on its median peer (limit %g×).",
			latency(own), latency(usual), e.limits.perTokenFactor),
		Advice: "Compare its engine's version and flags with its peers', and look for another process on its GPUs.",
	}
}
