// Package finding says what is wrong with an Instance. Each rule is a pure function of the evidence.
package finding

import (
	"cmp"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// evidence is what a rule may look at.
type evidence struct {
	*fleet.Instance
	peers peers
	now   time.Time
}

// A rule returns the zero Finding when it has nothing to say.
type rule func(evidence) fleet.Finding

// rules are in order of rank: among findings of one severity, an earlier rule's comes first.
var rules = []rule{backlog, engineDown, gpuLost, gpuHot, stale, agentDown, vanished, admission, oldReport, unreadable}

// Assess sets the Findings of each Instance.
func Assess(instances []*fleet.Instance, now time.Time) {
	groups := groupPeers(instances)
	for _, in := range instances {
		in.Findings = nil
		for i, rule := range rules {
			if found := rule(evidence{in, groups[peerGroupOf(in)], now}); found.Severity != fleet.Healthy {
				// A rule's own Rank, below 1, orders the Instances that it fires on.
				found.Rank += float64(len(rules) - i)
				found.Place = fleet.Place{Instance: in.Key}
				in.Findings = append(in.Findings, found)
			}
		}
		slices.SortStableFunc(in.Findings, func(a, b fleet.Finding) int { return cmp.Compare(b.Severity, a.Severity) })
	}
}
