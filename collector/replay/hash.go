package replay

import (
	"hash/maphash"

	"servescope/collector/fleet"
)

var hashSeed = maphash.MakeSeed()

// stateHash covers the states and findings, whose every change is recorded. It ignores readings and order.
type stateHash uint64

func addFact[T comparable](h *stateHash, fact T) { *h += stateHash(maphash.Comparable(hashSeed, fact)) }

func (h *stateHash) addSource(url string, health fleet.Health) {
	addFact(h, struct {
		url      string
		up, down bool
	}{url, health.Up(), health.Down()})
}

func (h *stateHash) addFinding(found fleet.Finding) {
	addFact(h, struct {
		key                     fleet.FindingKey
		severity                fleet.Severity
		symptoms                int
		recovering, unconfirmed bool
	}{found.Key(), found.Severity, len(found.Symptoms), !found.RecoveringSince.IsZero(), !found.UnconfirmedSince.IsZero()})
}

func hashOf(in *fleet.Instance) stateHash {
	var h stateHash
	addFact(&h, struct {
		status   string
		reported bool
		gpus     int
	}{string(in.State) + string(in.Lifecycle), in.Report.Exists(), len(in.Machine.GPUs.Devices)})
	for _, found := range in.Findings {
		h.addFinding(found)
	}
	if in.Agent != nil {
		h.addSource(in.Agent.URL, in.Agent.Health)
	}
	if in.Engine != nil {
		for _, target := range in.Engine.MemberList() {
			h.addSource(target.URL, target.Health)
		}
	}
	return h
}

func hashOfSources(s *fleet.Snapshot) stateHash {
	var h stateHash
	for _, status := range s.Statuses() {
		h.addSource(status.URL, status.Health)
	}
	for _, check := range s.Checks {
		addFact(&h, struct {
			name      string
			all, some bool
		}{check.Name, check.Checked == check.Applies, check.Checked > 0})
	}
	for _, proxy := range s.Proxies {
		if proxy.Registration != nil {
			addFact(&h, [2]string{proxy.Name, string(proxy.Registration.State)})
		}
	}
	for _, kdn := range s.KDNs {
		addFact(&h, [2]string{kdn.ID, string(kdn.State)})
	}
	addFact(&h, s.Undecided)
	addFact(&h, s.Suspect.Instance)
	for _, verdict := range s.Verdicts {
		addFact(&h, [2]string{verdict.Model, string(verdict.Bottleneck)})
	}
	for _, m := range s.Models {
		for i := range m.SLOs {
			addFact(&h, struct {
				model string
				index int
				state fleet.SLOState
			}{m.Name, i, m.SLOs[i].State})
		}
	}
	for _, found := range sourceFindings(s) {
		h.addFinding(found)
	}
	return h
}
