package finding

import (
	"maps"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// deployment is the routers and the prefill and decode workers of one model.
type deployment struct {
	members []*fleet.Instance
	targets []*fleet.Target
	stages  stages
	// boundAt is when it last had a bottleneck.
	readAt, boundAt time.Time

	hasPrefill, hasDecode bool

	// latches and verdicts are by position in bottlenecks.
	latches  latches
	verdicts [len(bottlenecks)]fleet.Verdict
}

// A bottleneck ranks below the causes that one worker can have, and above what they all then suffer.
var bottlenecks = [...]struct {
	kind               fleet.Bottleneck
	rule, chart, above string
}{
	{fleet.KVBound, kvPressure, "kv_usage", kvPressure},
	{fleet.DecodeBound, decodeBound, "kv_usage", kvPressure},
	{fleet.TransferBound, slowTransfer, "transfer_speed", slowTransfer},
	{fleet.PrefillBound, prefillBound, "queue", kvPressure},
}

// deploymentOf enrols an Instance in its deployment, and returns nil if it is part of none.
func (a *Assessor) deploymentOf(in *fleet.Instance) *deployment {
	name := in.Deployment()
	if name == "" {
		return nil
	}
	d := a.deployments[name]
	if d == nil {
		d = &deployment{}
		a.deployments[name] = d
	}
	d.members, d.readAt = append(d.members, in), fleet.Later(d.readAt, in.Engine.ReadAt())
	d.hasPrefill, d.hasDecode = d.hasPrefill || in.Role() == fleet.RolePrefill, d.hasDecode || in.Role() == fleet.RoleDecode
	for i := range in.Engine.Members {
		d.targets = append(d.targets, &in.Engine.Members[i])
	}
	return d
}

func (d *deployment) reset() {
	d.members, d.targets, d.hasPrefill, d.hasDecode = d.members[:0], d.targets[:0], false, false
}

func (d *deployment) measure() { d.stages = stagesOf(d.targets) }

// split counts workers that do not answer, so that a side which is out of sight is named as such.
func (d *deployment) split() bool { return d.hasPrefill && d.hasDecode }

func (d *deployment) firstToken() fleet.Reading { return d.stages.firstToken() }

func (a *Assessor) judgeDeployments(s *fleet.Snapshot) {
	for _, name := range slices.Sorted(maps.Keys(a.deployments)) {
		if d := a.deployments[name]; d.split() {
			d.judge(s, name, a.limits, a.started)
		} else {
			d.latches = nil
		}
	}
}

func (d *deployment) judge(s *fleet.Snapshot, name string, limits *Thresholds, started time.Time) {
	strict, eased := splitVerdict(&d.stages, limits.bars(false)), splitVerdict(&d.stages, limits.bars(true))
	shown := noBottleneck(strict.Evidence, strict.Unseen)
	for i, b := range bottlenecks {
		verdict := strict
		if d.latches.raised(i) != nil && strict.Bottleneck == fleet.NoBottleneck {
			verdict = eased
		}
		var found fleet.Finding
		if verdict.Bottleneck == b.kind && !limits.disabled[b.rule] {
			d.verdicts[i] = verdict
			found = fleet.Finding{
				Rule: b.rule, Place: fleet.Place{Name: name}, Severity: fleet.Warning, Rank: rankAbove(b.above), Chart: b.chart,
				Label: b.kind.Title(), Summary: verdict.Summary, Evidence: verdict.Evidence, Advice: verdict.Advice,
			}
		}
		pace := limits.pace(s.At, d.readAt)
		if found.Severity == fleet.Healthy || !d.suffers() {
			pace = limits.pastBurst(pace, d.latches[i], started)
		}
		d.latches.step(i, found, pace)
		if raised := d.latches.raised(i); raised != nil && shown.Bottleneck == fleet.NoBottleneck {
			shown, d.boundAt = d.verdicts[i], s.At
			s.Findings = append(s.Findings, d.withSymptoms(*raised))
		}
	}
	if shown.Bottleneck == fleet.NoBottleneck && d.latches.pending() && strict.Bottleneck != fleet.NoBottleneck {
		shown.Summary += " yet: it looks " + strict.Bottleneck.Title() + ", but that may be a burst"
	}
	if shown.Bottleneck == fleet.NoBottleneck && s.At.Sub(d.boundAt) < duration(limits.burstS) {
		d.takeSlowFirstTokens() // they are the bottleneck's wake
	}
	shown.Model = name
	s.Verdicts = append(s.Verdicts, shown)
}

func isSuffering(found fleet.Finding) bool {
	return found.Rule == slowTransfer || slices.Contains(slowness, found.Rule)
}

// suffers reports whether a member's finding already shows that this is no burst.
func (d *deployment) suffers() bool {
	return slices.ContainsFunc(d.members, func(in *fleet.Instance) bool { return slices.ContainsFunc(in.Findings, isSuffering) })
}

// withSymptoms makes the deployment's finding as severe as its workers', and critical if users feel it.
func (d *deployment) withSymptoms(cause fleet.Finding) fleet.Finding {
	for _, in := range d.members {
		for _, found := range in.Findings {
			if isSuffering(found) {
				cause.Severity = max(cause.Severity, found.Severity)
			}
		}
	}
	if cause.Symptoms = d.takeSlowFirstTokens(); cause.Symptoms != nil {
		cause.Severity = fleet.Critical
	}
	return cause
}

// takeSlowFirstTokens takes from the members a finding that they all have, whichever side is to
// blame. It returns one, the router's if there is a router.
func (d *deployment) takeSlowFirstTokens() (taken []fleet.Finding) {
	for _, in := range d.members {
		in.Findings = slices.DeleteFunc(in.Findings, func(found fleet.Finding) bool {
			if found.Rule == slowFirstToken && (taken == nil || in.Role() == fleet.RoleRouter) {
				taken = []fleet.Finding{found}
			}
			return found.Rule == slowFirstToken
		})
	}
	return taken
}
