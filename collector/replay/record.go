package replay

import (
	"maps"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// snapshotRecord is what is stored of a Snapshot. Totals and order are left out, since Seal works them out.
type snapshotRecord struct {
	Reported    []fleet.SourceStatus
	Checks      []fleet.Check
	Proxies     []*fleet.Proxy
	Scheduler   fleet.Scheduler
	KDNs        []fleet.KDN
	TargetsFile fleet.TargetsFile
	Warnings    []string
	Undecided   bool
	Suspect     fleet.Suspect `json:",omitzero"`
	Verdicts    []fleet.Verdict
	Heat        fleet.HeatLimits
	Services    map[string]fleet.Service
	Unmatched   fleet.Unmatched
	// Findings and Agents are those that belong to no Instance.
	Findings []fleet.Finding
	Agents   []*fleet.Agent

	Instances        []instance
	GoneOmittedUntil time.Time
	// Dropped are the Instances of earlier frames that are no longer listed.
	Dropped []fleet.Key
	// Sought is the same for all Targets of one Kind.
	Sought map[fleet.Kind]map[fleet.Signal]fleet.Sought
}

// instance is a fleet.Instance with the parts that its own JSON leaves out.
type instance struct {
	Record   fleet.Instance
	Targets  []target
	Agent    *fleet.Agent
	Findings []fleet.Finding
}

// target has Found by Signal, whose number may change between releases.
type target struct {
	fleet.Target
	Found map[fleet.Signal]string
	// AddedGauges are those that fleet.Gauges has no place for.
	AddedGauges map[fleet.Signal]fleet.Reading
}

func newSnapshotRecord(s *fleet.Snapshot, instances []*fleet.Instance, dropped []fleet.Key) *snapshotRecord {
	f := &snapshotRecord{
		Reported: s.Reported, Checks: s.Checks, Services: s.Services, Unmatched: s.Unmatched, GoneOmittedUntil: s.GoneOmittedUntil,
		Proxies: s.Proxies, Scheduler: s.Scheduler, KDNs: s.KDNs, TargetsFile: s.TargetsFile, Warnings: s.Warnings,
		Undecided: s.Undecided, Suspect: s.Suspect, Verdicts: s.Verdicts, Heat: s.Heat, Findings: sourceFindings(s),
		Agents:  slices.DeleteFunc(slices.Clone(s.Agents), func(a *fleet.Agent) bool { return len(a.Serves) > 0 }),
		Dropped: dropped, Instances: make([]instance, len(instances)), Sought: map[fleet.Kind]map[fleet.Signal]fleet.Sought{},
	}
	for i, in := range instances {
		kept := &f.Instances[i]
		*kept = instance{Record: *in, Agent: in.Agent, Findings: in.Findings}
		kept.Record.Raw = nil
		if in.Engine != nil {
			for _, t := range in.Engine.MemberList() {
				kept.Targets, f.Sought[t.Kind] = append(kept.Targets, keepTarget(t)), t.Sought
			}
		}
	}
	return f
}

func sourceFindings(s *fleet.Snapshot) (findings []fleet.Finding) {
	for _, found := range s.Findings {
		if found.Place.Instance == (fleet.Key{}) {
			findings = append(findings, found)
		}
	}
	return findings
}

// keepTarget keeps the last minute's activity, which is the one that pages show.
func keepTarget(t *fleet.Target) target {
	kept := target{Target: *t, Found: map[fleet.Signal]string{}, AddedGauges: map[fleet.Signal]fleet.Reading{}}
	kept.Latest, kept.New, kept.Sought = fleet.Activity{}, fleet.Activity{}, nil
	for _, signal := range signals {
		if !t.Reports(signal) {
			continue
		}
		kept.Found[signal] = t.FoundIn(signal)
		if signal.IsGauge() && int(signal) >= len(t.Gauges) {
			kept.AddedGauges[signal] = t.Gauge(signal)
		}
	}
	return kept
}

// listed is the Instances after some frames have been applied.
type listed map[fleet.Key]*fleet.Instance

func (l listed) apply(f *snapshotRecord) {
	for _, key := range f.Dropped {
		delete(l, key)
	}
	for i := range f.Instances {
		kept := &f.Instances[i]
		in := &kept.Record
		in.Agent, in.Findings = kept.Agent, kept.Findings
		var members []fleet.Target
		for _, t := range kept.Targets {
			t.Sought = f.Sought[t.Kind]
			for signal, metric := range t.Found {
				t.SetFoundIn(signal, metric)
			}
			for signal, value := range t.AddedGauges {
				t.SetGauge(signal, value)
			}
			members = append(members, t.Target)
		}
		if members != nil {
			in.Engine = fleet.NewEngineGroup(in.Scope(), members)
		}
		kept.Targets, l[in.Key] = nil, in
	}
}

// seal completes a Snapshot with the Instances, and with the sources as of the last frame.
func (l listed) seal(s *fleet.Snapshot, last *snapshotRecord) {
	s.Proxies, s.Scheduler, s.KDNs, s.Warnings = last.Proxies, last.Scheduler, last.KDNs, last.Warnings
	s.Undecided, s.Suspect, s.Verdicts, s.Heat = last.Undecided, last.Suspect, last.Verdicts, last.Heat
	s.Findings, s.Agents, s.Reported, s.Checks = last.Findings, last.Agents, last.Reported, last.Checks
	s.Services, s.Unmatched, s.GoneOmittedUntil = last.Services, last.Unmatched, last.GoneOmittedUntil
	engines := fleet.Engines{File: last.TargetsFile}
	// Instances may share an agent or a target.
	agents, targets := map[string]bool{}, map[string]bool{}
	for _, key := range slices.SortedFunc(maps.Keys(l), fleet.Key.Compare) {
		in := l[key]
		s.Instances = append(s.Instances, in)
		if in.Agent != nil && !agents[in.Agent.URL] {
			s.Agents, agents[in.Agent.URL] = append(s.Agents, in.Agent), true
		}
		if in.Engine == nil {
			continue
		}
		for _, t := range in.Engine.MemberList() {
			if !targets[t.URL] {
				engines.Targets, targets[t.URL] = append(engines.Targets, *t), true
			}
		}
	}
	s.Seal(engines)
}
