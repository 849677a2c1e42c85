package finding

import (
	"fmt"

	"servescope/collector/fleet"
)

type firstTokenLimits struct {
	P95S float64 `yaml:"p95_seconds" default:"2" min:"0.001" max:"86400"`
	// The time outside the queue is slow from PeerFactor times its peers', and AtLeastS more.
	PeerFactor float64 `yaml:"peer_factor" default:"2" min:"1.1"`
	AtLeastS   float64 `yaml:"at_least_seconds" default:"0.25" max:"86400"`
}

const (
	// A GPU that reads plausiblePrefill prompt tokens a second is not at fault for a long prompt's time.
	// Nor is one that reads plausibleIfUsual, if its first tokens are known to have always taken so long.
	plausiblePrefill, plausibleIfUsual = 2000, 500

	prefillTimeAdvice = "Look for longer prompts or fewer cache hits. Chunked prefill keeps short prompts from waiting behind long ones."
)

// checkSlowFirstToken is the fixed limit, for where no stage and no other yardstick says more.
func checkSlowFirstToken(e *evidence) fleet.Finding {
	// A decode worker's first token is its prefill workers' doing.
	if e.Role() == fleet.RoleDecode && e.deployment.split() || e.promptsExplainFirstTokens() {
		return fleet.Finding{}
	}
	return e.firstTokensOverLimit()
}

func (e *evidence) firstTokensOverLimit() fleet.Finding {
	p95, slow := e.slow(firstTokenTail)
	if !slow {
		return fleet.Finding{}
	}
	limit := e.limits.SlowFirstToken.P95S
	return fleet.Finding{
		Severity: fleet.Warning, Label: "slow TTFT", Summary: "First tokens take " + p95.String() + " (p95)", Chart: "ttft", Rank: magnitude(p95.seconds()), Excess: p95.seconds() / limit,
		Evidence: overLimit("TTFT", p95, limit) + " " + splitFirstToken(e.activeMinute()).describe(), Advice: "See in a slow request's trace where the time goes.",
	}
}

// promptsExplainFirstTokens holds where prompts are always long, unless the operator has set a limit.
func (e *evidence) promptsExplainFirstTokens() bool {
	minute := e.lastMinute()
	mean := minute.Mean(fleet.TTFT)
	perS := minute.Increase(fleet.PromptComputed).Over(minute.Increase(fleet.TTFT)).Over(mean)
	now, usual, hasPast := e.firstTokens.compare(mean)
	plausible := perS.AtLeast(plausiblePrefill)
	if hasPast {
		plausible = perS.AtLeast(plausibleIfUsual) && now < notableRise*usual
	}
	return plausible && !e.limits.given[slowFirstToken+".p95_seconds"] &&
		orZero(minute.Mean(fleet.QueueTime)) < now/2 && !e.exceeds(firstTokenTime, e.limits.SlowFirstToken.PeerFactor)
}

// checkSlowPrefill finds first tokens that would be slow without any queue. It leaves out prefill and
// decode workers, whose first token also waits for the other side and for the copy.
func checkSlowPrefill(e *evidence) fleet.Finding {
	minute := e.activeMinute()
	if minute == nil || !e.works() || e.deployment != nil {
		return fleet.Finding{}
	}
	if found := e.prefillSlowerThanPeers(); found.Severity != fleet.Healthy {
		return found
	}
	found := e.firstTokensOverLimit()
	if found.Severity == fleet.Healthy {
		return found
	}
	split, longerPrompts := splitFirstToken(minute), e.larger(promptSize, "prompts")
	queueS, known := split.queue.Get()
	ownS := split.whole - queueS
	// The queue leads if it is the larger part, unless this Instance's long prompts are why there is one.
	if !known || queueS >= negligibleShare*split.whole && ownS < e.threshold(e.limits.SlowFirstToken.P95S) || queueS > ownS && longerPrompts == "" {
		return fleet.Finding{}
	}
	found.Evidence += longerPrompts
	if split.prefill.AtLeast(ownS/2) || longerPrompts != "" {
		found.Summary, found.Advice = "With long prefill, "+asClause(found.Summary), prefillTimeAdvice
	}
	if e.promptsExplainFirstTokens() {
		found.Severity, found.Advice = fleet.Info, "That is the time that such prompts take. To be warned all the same, set slow_first_token.p95_seconds."
	}
	return found
}

func (e *evidence) prefillSlowerThanPeers() fleet.Finding {
	limits := e.limits.SlowFirstToken
	own, usual, ok := e.compare(firstTokenTime)
	limitS := max(limits.PeerFactor*usual, usual+limits.AtLeastS)
	if !ok || usual == 0 || own < e.threshold(limitS) || e.exceeds(promptSize, largerRequests) || e.recovered(outsideQueue(e.lastRead()), limitS) {
		return fleet.Finding{}
	}
	return fleet.Finding{
		Severity: fleet.Warning, Label: "slow TTFT", Chart: "ttft", Rank: magnitude(own), Excess: own / limitS,
		Summary: fmt.Sprintf("Its first tokens take %.1f× as long as its peers', for prompts that are no longer", own/usual),
		Evidence: fmt.Sprintf("Outside the queue they take %s, against %s on its median peer (limit %g×). %s",
			latency(own), latency(usual), limits.PeerFactor, splitFirstToken(e.lastMinute()).describe()),
		Advice: "Compare its prefix hit rate, its version and its flags with its peers'.",
	}
}
