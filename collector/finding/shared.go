package finding

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// sharable are the rules whose findings become one when most replicas of a model have them. Hardware
// faults and lost heartbeats stay with their Instance, which is where they are mended.
var sharable = plus(slowdownSymptoms, stalled, requestErrors, transferStuck, frontendBound, rankImbalance, acceptanceDrop, slowTransfer, cpuStarved, sourceDown, slowRevision)

// maxInstancesNamed bounds Finding.Instances.
const maxInstancesNamed = 20

// incident is the findings of one rule on the replicas of one model.
type incident struct {
	findings []*fleet.Finding
	// replicas counts the listed members of the groups that have it.
	replicas int
}

// mergeShared makes one finding, on the model, of what most of a group's members have.
func (a *Assessor) mergeShared(s *fleet.Snapshot) {
	incidents := map[fleet.FindingKey]*incident{}
	for key, g := range a.peerGroups() {
		for rule, findings := range g.sharableFindings() {
			found := fleet.FindingKey{Rule: rule, Place: modelPlace(s, key)}
			_, lasting := a.sharedSince[found]
			if !g.mostHave(rule, findings, lasting) {
				continue
			}
			if incidents[found] == nil {
				incidents[found] = &incident{}
			}
			incidents[found].findings, incidents[found].replicas = append(incidents[found].findings, findings...), incidents[found].replicas+g.listed
		}
	}
	maps.DeleteFunc(a.sharedSince, func(key fleet.FindingKey, _ time.Time) bool { return incidents[key] == nil })
	for _, key := range slices.SortedFunc(maps.Keys(incidents), func(a, b fleet.FindingKey) int {
		return cmp.Or(cmp.Compare(a.Place.Name, b.Place.Name), cmp.Compare(a.Rule, b.Rule))
	}) {
		found := incidents[key].merge(key.Place)
		found.Since = cmp.Or(a.sharedSince[key], found.Since)
		a.sharedSince[key] = found.Since
		if !slices.ContainsFunc(s.Findings, func(other fleet.Finding) bool { return other.Key() == key }) {
			s.Findings = append(s.Findings, found)
		}
	}
}

// modelPlace falls back to the source's name where the model's is unknown.
func modelPlace(s *fleet.Snapshot, key groupKey) fleet.Place {
	if lister := s.Lister(fleet.Key{Proxy: key.peers.Proxy()}); key.peers.Model() == "" && key.peers.Proxy() != "" && lister != nil {
		return fleet.Place{Name: "Instances of " + lister.Place().Name}
	}
	return fleet.Place{Name: cmp.Or(key.peers.Model(), fleet.UnnamedModel)}
}

func (g *group) sharableFindings() map[string][]*fleet.Finding {
	var byRule map[string][]*fleet.Finding
	for _, member := range g.members {
		for i := range member.instance.Findings {
			if found := &member.instance.Findings[i]; found.Severity >= fleet.Warning && found.PartOf == (fleet.Place{}) && slices.Contains(sharable, found.Rule) {
				if byRule == nil {
					byRule = map[string][]*fleet.Finding{}
				}
				byRule[found.Rule] = append(byRule[found.Rule], found)
			}
		}
	}
	return byRule
}

// mostHave also counts the members whose alert is still pending, so that the first to fire does not
// get a finding of its own. An incident that has begun lasts while its replicas recover.
func (g *group) mostHave(rule string, findings []*fleet.Finding, lasting bool) bool {
	if rule == slowRevision { // it has already judged the revision's Instances together
		return true
	}
	affected := len(findings)
	if lasting && (affected > 1 && 3*affected > g.listed || !slices.ContainsFunc(findings, func(f *fleet.Finding) bool { return holds(*f) })) {
		return true
	}
	for _, member := range g.members {
		if findingOf(member.instance, rule) == nil && member.isAboutToFire(rule) {
			affected++
		}
	}
	return affected > 1 && 2*affected > g.listed
}

func (m *instanceState) isAboutToFire(rule string) bool {
	if rule == slowForLoad {
		return m.speed.slowS > 0 && len(m.instance.Findings) == 0
	}
	for slot, alert := range m.alerts {
		if slot >= 0 && rules[slot].name == rule && !alert.firing && alert.lapsedAt.IsZero() {
			return true
		}
	}
	return false
}

// merge words the incident as its worst Instance does.
func (in *incident) merge(place fleet.Place) fleet.Finding {
	named := in.worst(maxInstancesNamed)
	merged, worst := *named[0], named[0].Place.Instance
	merged.Place, merged.Rank, merged.Symptoms = place, merged.Rank+0.05, slices.Clone(merged.Symptoms)
	var affected int
	for _, found := range in.findings {
		if found.Since.Before(merged.Since) {
			merged.Since = found.Since
		}
		if found.PartOf = place; found.RecoveringSince.IsZero() {
			affected++
		}
	}
	for _, found := range named {
		merged.Instances = append(merged.Instances, found.Place.Instance)
	}
	if affected > 0 && merged.Rule != slowRevision {
		merged.Summary = fmt.Sprintf("On %d of %d Instances, such as %s: %s", affected, in.replicas, worst.ID, asClause(merged.Summary))
	}
	return merged
}

// worst returns the worst findings in order, without sorting those of a whole fleet.
func (in *incident) worst(count int) (worst []*fleet.Finding) {
	order := func(a, b *fleet.Finding) int {
		return cmp.Or(holdsFirst(a, b), cmp.Compare(b.Severity, a.Severity), cmp.Compare(b.Rank, a.Rank), a.Place.Instance.Compare(b.Place.Instance))
	}
	for _, found := range in.findings {
		if len(worst) < count || order(found, worst[count-1]) < 0 {
			at, _ := slices.BinarySearchFunc(worst, found, order)
			worst = slices.Insert(worst[:min(len(worst), count-1)], at, found)
		}
	}
	return worst
}

// holds reports whether a finding's condition is seen to hold now.
func holds(found fleet.Finding) bool {
	return found.RecoveringSince.IsZero() && found.UnconfirmedSince.IsZero()
}

func holdsFirst(a, b *fleet.Finding) int {
	switch {
	case holds(*a) == holds(*b):
		return 0
	case holds(*a):
		return -1
	}
	return 1
}

// findingOf returns the Instance's finding of a rule, or nil. It does not look among the symptoms.
func findingOf(in *fleet.Instance, rule string) *fleet.Finding {
	if i := slices.IndexFunc(in.Findings, func(f fleet.Finding) bool { return f.Rule == rule }); i >= 0 {
		return &in.Findings[i]
	}
	return nil
}
