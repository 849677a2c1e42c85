package finding

import (
	"fmt"

	"servescope/collector/fleet"
)

const (
	tail = 0.05
	// fewestSlow keeps one or two outliers in a quiet minute from being its p95.
	fewestSlow = 3
	// largerRequests is how many times its peers' tokens excuse an Instance for being slower.
	largerRequests = 1.5
)

// slow returns the last minute's p95 if that is over the limit.
func (e *evidence) slow(s fleet.Signal, limit float64) (p95 float64, slow bool) {
	if minute := e.minute(); minute != nil {
		return tailOver(minute.Histogram(s), e.bar(limit))
	}
	return 0, false
}

// tailOver does not trust a p95 that is only interpolated past the limit: vLLM has one bucket from
// 1 to 2.5 s. Either whole buckets or the exact mean must lie beyond it.
func tailOver(h fleet.Histogram, limit float64) (p95 float64, over bool) {
	var all, beyond float64
	for _, b := range h.Buckets {
		all += b.Count
		if b.Low >= limit {
			beyond += b.Count
		}
	}
	if byBuckets, byMean := beyond >= fewestSlow && beyond > tail*all, all >= fewestSlow && h.Sum > limit*all; !byBuckets && !byMean {
		return 0, false
	}
	p95, known := h.Quantile(1 - tail).Get()
	return p95, known && p95 > limit
}

func overLimit(what string, p95, limit float64) string {
	return fmt.Sprintf("%s p95 is %s over the last minute (limit %s).", what, latency(p95), latency(limit))
}

func slowFirstTokens(e *evidence) fleet.Finding {
	// A decode worker's first token is its prefill workers' doing.
	if e.Role() == fleet.RoleDecode && e.deployment.split() {
		return fleet.Finding{}
	}
	p95, slow := e.slow(fleet.TTFT, e.limits.firstTokenP95S)
	if !slow {
		return fleet.Finding{}
	}
	found := fleet.Finding{
		Severity: fleet.Warning, Label: "slow TTFT", Summary: "First tokens take up to " + latency(p95), Chart: "ttft", Rank: magnitude(p95),
		Evidence: overLimit("TTFT", p95, e.limits.firstTokenP95S), Advice: "See in a slow request's trace where the time goes.",
	}
	minute := e.minute()
	if share, ok := minute.Mean(fleet.QueueTime).Over(minute.Mean(fleet.TTFT)).Get(); ok && share < nextToNone && e.works() {
		found.Evidence += " Only " + percent(share) + " of it is queueing, so prefill itself is long."
		found.Advice = "Look for longer prompts or fewer cache hits. Chunked prefill keeps short prompts from waiting behind long ones."
	}
	return found
}

func slowTokens(e *evidence) fleet.Finding {
	p95, slow := e.slow(fleet.TPOT, e.limits.perTokenP95S)
	if !slow {
		return fleet.Finding{}
	}
	return fleet.Finding{
		Severity: fleet.Warning, Label: "slow decode", Summary: "Tokens take up to " + latency(p95) + " each", Chart: "tpot",
		Evidence: overLimit("TPOT", p95, e.limits.perTokenP95S),
		Advice:   "Lower the engine's batch limit, or its prefill chunk if long prompts interrupt decoding.",
	}
}

// slowerThanPeers is slow decoding that neither the Instance's kind of GPU nor its requests account for.
func slowerThanPeers(e *evidence) fleet.Finding {
	own, usual, ok := e.compare(tokenTime)
	if !ok || usual == 0 || own < e.bar(e.limits.perTokenFactor)*usual || !e.works() || e.minute() == nil ||
		e.exceeds(promptSize, largerRequests) || e.exceeds(outputSize, largerRequests) {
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
