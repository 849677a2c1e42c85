package replay

import (
	"hash/maphash"

	"servescope/collector/fleet"
)

var lookSeed = maphash.MakeSeed()

// look is a digest of what must be right to the poll, unlike a reading. Order does not count.
type look uint64

func note[T comparable](l *look, fact T) { *l += look(maphash.Comparable(lookSeed, fact)) }

func (l *look) noteSource(url string, health fleet.Health) {
	note(l, struct {
		url      string
		up, down bool
	}{url, health.Up(), health.Down()})
}

func (l *look) noteFinding(found fleet.Finding) {
	note(l, struct {
		key      fleet.FindingKey
		severity fleet.Severity
		symptoms int
	}{found.Key(), found.Severity, len(found.Symptoms)})
}

func lookOf(in *fleet.Instance) look {
	var l look
	note(&l, struct {
		state    fleet.State
		reported bool
		gpus     int
	}{in.State, in.Report.Exists(), len(in.Machine.GPUs.Devices)})
	for _, found := range in.Findings {
		l.noteFinding(found)
	}
	if in.Agent != nil {
		l.noteSource(in.Agent.URL, in.Agent.Health)
	}
	if in.Engine != nil {
		for _, target := range in.Engine.MemberList() {
			l.noteSource(target.URL, target.Health)
		}
	}
	return l
}

func lookOfSources(s *fleet.Snapshot) look {
	var l look
	for _, source := range s.Sources() {
		l.noteSource(source.URL, source.Health)
	}
	l.noteSource(s.TargetsFile.Path, s.TargetsFile.Health)
	for _, proxy := range s.Proxies {
		if proxy.Registration != nil {
			note(&l, [2]string{proxy.Name, string(proxy.Registration.State)})
		}
	}
	for _, kdn := range s.KDNs {
		note(&l, [2]string{kdn.ID, string(kdn.State)})
	}
	note(&l, s.Undecided)
	note(&l, s.Suspect.Instance)
	for _, verdict := range s.Verdicts {
		note(&l, [2]string{verdict.Model, string(verdict.Bottleneck)})
	}
	for _, found := range sourceFindings(s) {
		l.noteFinding(found)
	}
	return l
}
