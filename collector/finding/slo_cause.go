package finding

import (
	"cmp"
	"slices"

	"servescope/collector/fleet"
)

// missedThrough are the rules that say of one replica what a missed SLO says of its model.
var missedThrough = map[fleet.SLOSignal][]string{
	fleet.SLOOnTTFT:   {slowFirstToken},
	fleet.SLOOnTPOT:   {slowDecode, slowForLoad},
	fleet.SLOOnE2E:    {slowFirstToken, slowDecode, slowForLoad},
	fleet.SLOOnErrors: {requestErrors, instanceStale, sourceDown, crashLoop, transferStuck},
}

// explains reports whether a warning is, has or would cause one of those symptoms. Failing requests
// explain no latency, although they fold it.
func explains(found *fleet.Finding, signal fleet.SLOSignal) bool {
	return found.Severity >= fleet.Warning && slices.ContainsFunc(missedThrough[signal], func(symptom string) bool {
		if found.Rule == symptom || slices.ContainsFunc(found.Symptoms, func(f fleet.Finding) bool { return f.Rule == symptom }) {
			return true
		}
		if signal == fleet.SLOOnErrors {
			symptom = requestErrors
		}
		return found.Rule != requestErrors && slices.ContainsFunc(rules[:], func(r rule) bool { return r.name == found.Rule && r.folds(symptom) })
	})
}

// explanationOn returns the Instance's worst finding that explains a missed SLO, or nil.
func explanationOn(in *fleet.Instance, signal fleet.SLOSignal) *fleet.Finding {
	engineIsDown := in.Engine != nil && in.Engine.Up < in.Engine.Targets
	for i := range in.Findings {
		// An agent or an exporter that is down fails no request.
		if found := &in.Findings[i]; explains(found, signal) && (found.Rule != sourceDown || engineIsDown) {
			return found
		}
	}
	return nil
}

// cause returns the finding on the replicas that have most of the misses. Where prefill and decode are
// apart, a request misses on one worker because of another, so one on a worker of another role will do.
func (e *burnEvidence) cause(s *fleet.Snapshot) *fleet.Finding {
	shares, byRole := map[fleet.Key]float64{}, map[fleet.Role]float64{}
	for _, spender := range e.recent {
		shares[spender.Instance] = spender.Share
	}
	for _, in := range e.model.Instances {
		byRole[in.Role()] += shares[in.Key]
	}
	var explained float64
	var best, ofOtherRole *fleet.Finding
	byCause := map[*fleet.Finding]float64{}
	for _, in := range e.model.Instances {
		cause := e.listedFinding(explanationOn(in, e.slo.Signal), s)
		if cause == nil || e.slo.Signal == fleet.SLOOnTPOT && in.Role() == fleet.RolePrefill {
			continue
		}
		if explained, byCause[cause] = explained+shares[in.Key], byCause[cause]+shares[in.Key]; byCause[cause] > byCause[best] {
			best = cause
		}
		if in.Deployment() != "" && byRole[in.Role()] < 0.5 && (ofOtherRole == nil || cause.Rank > ofOtherRole.Rank) {
			ofOtherRole = cause
		}
	}
	if explained >= 0.5 {
		return best
	}
	return cmp.Or(ofOtherRole, e.bottleneck(s))
}

// listedFinding returns the finding that stands for one in the list: itself, or the incident that it is part of.
func (e *burnEvidence) listedFinding(found *fleet.Finding, s *fleet.Snapshot) *fleet.Finding {
	if found == nil || found.PartOf == (fleet.Place{}) {
		return found
	}
	among := s.Findings
	if found.PartOf.Name == "" {
		i := slices.IndexFunc(e.model.Instances, func(in *fleet.Instance) bool { return in.Key == found.PartOf.Instance })
		if i < 0 {
			return nil
		}
		among = e.model.Instances[i].Findings
	}
	var listed *fleet.Finding
	for i := range among {
		if other := &among[i]; other.Place == found.PartOf && other.PartOf == (fleet.Place{}) && (listed == nil || other.Rule == found.Rule) {
			listed = other
		}
	}
	return listed
}

// bottleneck returns the finding on the model's deployment, which explains any latency.
func (e *burnEvidence) bottleneck(s *fleet.Snapshot) *fleet.Finding {
	for i := range s.Findings {
		found := &s.Findings[i]
		for _, b := range bottlenecks {
			delaysOnlyFirstToken := b.kind == fleet.PrefillBound || b.kind == fleet.TransferBound
			if found.Place.Name == e.model.Name && found.Rule == b.rule && e.slo.Signal != fleet.SLOOnErrors && (e.slo.Signal != fleet.SLOOnTPOT || !delaysOnlyFirstToken) {
				return found
			}
		}
	}
	return nil
}

// reportBurns folds a model's burns under their causes. Those without one become one finding.
func reportBurns(s *fleet.Snapshot, burns []fleet.Finding, causes []*fleet.Finding) {
	var unexplained []fleet.Finding
	for i, found := range burns {
		if causes[i] == nil {
			unexplained = append(unexplained, found)
			continue
		}
		if found.Advice = ""; holds(found) && holds(*causes[i]) {
			causes[i].Severity = max(causes[i].Severity, found.Severity)
		}
		causes[i].Symptoms = append(slices.Clip(causes[i].Symptoms), found)
	}
	if len(unexplained) == 0 {
		return
	}
	slices.SortStableFunc(unexplained, func(a, b fleet.Finding) int { return cmp.Or(holdsFirst(&a, &b), cmp.Compare(b.Severity, a.Severity)) })
	lead := unexplained[0]
	if len(unexplained) > 1 {
		lead.Symptoms = unexplained[1:]
	}
	s.Findings = append(s.Findings, lead)
}
