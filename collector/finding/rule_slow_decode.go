package finding

import (
	"fmt"

	"servescope/collector/fleet"
)

type slowDecodeLimits struct {
	P95S       float64 `yaml:"p95_seconds" default:"0.2" min:"0.001" max:"86400"`
	PeerFactor float64 `yaml:"peer_factor" default:"1.5" min:"1.1"`
}

// An Instance that writes moreOutput times its peers' tokens may take up to mostByLoad times as long for each.
const moreOutput, mostByLoad = 1.25, 2.5

func checkSlowDecode(e *evidence) fleet.Finding {
	p95, slow := e.slow(perTokenTail)
	if !slow {
		return fleet.Finding{}
	}
	return fleet.Finding{
		Severity: fleet.Warning, Label: "slow decode", Summary: "Each token takes " + p95.String() + " (p95)", Chart: "tpot", Excess: p95.seconds() / e.limits.SlowDecode.P95S,
		Evidence: overLimit("TPOT", p95, e.limits.SlowDecode.P95S),
		Advice:   "Lower the engine's batch limit, or its prefill chunk if long prompts interrupt decoding.",
	}
}

// checkSlowerThanPeers is slow decoding that neither the Instance's kind of GPU nor its requests account for.
func checkSlowerThanPeers(e *evidence) fleet.Finding {
	own, usual, ok := e.compare(tokenTime)
	if !ok || usual == 0 || own < e.threshold(e.limits.SlowDecode.PeerFactor)*usual || !e.works() || e.activeMinute() == nil ||
		e.has(fleet.RequestsDone) && !e.metrics[outputSize].IsKnown() || e.exceeds(promptSize, largerRequests) || e.exceeds(outputSize, largerRequests) ||
		e.recovered(e.lastRead().Mean(fleet.TPOT), e.limits.SlowDecode.PeerFactor*usual) {
		return fleet.Finding{}
	}
	// A larger batch alone excuses nothing, since a slow engine holds more requests. More output does.
	if e.exceeds(outputRate, moreOutput) && own < mostByLoad*usual {
		return fleet.Finding{}
	}
	return fleet.Finding{
		Severity: fleet.Warning, Label: "slow decode", Chart: "tpot", Rank: magnitude(own / usual), Excess: own / usual / e.limits.SlowDecode.PeerFactor,
		Summary: fmt.Sprintf("It decodes %.1f× slower than its peers", own/usual),
		Evidence: fmt.Sprintf("Mean TPOT is %s over the last minute, against %s on its median peer (limit %g×).",
			latency(own), latency(usual), e.limits.SlowDecode.PeerFactor),
		Advice: "Compare its engine's version and flags with its peers', and look for another process on its GPUs.",
	}
}
