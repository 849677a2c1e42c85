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

	// alerts and verdicts are by position in bottlenecks.
	alerts   alertStates
	verdicts [len(bottlenecks)]fleet.Verdict
}

// A bottleneck ranks below the causes that one worker can have, and above the symptoms that all then show.
var bottlenecks = [...]struct {
	kind               fleet.Bottleneck
	rule, chart, above string
	// side is empty if a worker of either side can cause it.
	side fleet.Role
}{
	{fleet.KVBound, kvPressure, "kv_usage", kvPressure, ""},
	{fleet.DecodeBound, decodeBound, "kv_usage", kvPressure, fleet.RoleDecode},
	{fleet.TransferBound, slowTransfer, "transfer_speed", slowTransfer, ""},
	{fleet.PrefillBound, prefillBound, "queue", kvPressure, fleet.RolePrefill},
}

// deploymentOf adds an Instance to its deployment, and returns nil if it is part of none.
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

// split counts workers that do not answer, so that the verdict can say which side is unknown.
func (d *deployment) split() bool { return d.hasPrefill && d.hasDecode }

func (d *deployment) firstToken() fleet.Reading { return d.stages.firstToken() }

func (a *Assessor) judgeDeployments(s *fleet.Snapshot) {
	for _, name := range slices.Sorted(maps.Keys(a.deployments)) {
		if d := a.deployments[name]; d.split() && a.transfersAreStuck(d) {
			d.judgeStuck(s, name)
		} else if d.split() {
			d.judge(s, name, a.limitsOf(name), a.started)
		} else {
			d.alerts = nil
		}
	}
}

// transfersAreStuck reports whether that condition holds on most decode workers, fired or not.
func (a *Assessor) transfersAreStuck(d *deployment) bool {
	var stuck int
	for _, in := range d.members {
		if found := findingOf(in, transferStuck); found != nil && holds(*found) || a.instances[in.Key].isAboutToFire(transferStuck) {
			stuck++
		}
	}
	return 2*stuck > d.stages.decode.engines
}

// judgeStuck gives only a verdict, since the workers have the finding. Decode's queues would otherwise look decode-bound.
func (d *deployment) judgeStuck(s *fleet.Snapshot, name string) {
	d.alerts, d.boundAt = nil, s.At
	d.takeSlowFirstTokens()
	s.Verdicts = append(s.Verdicts, fleet.Verdict{
		Model: name, Bottleneck: fleet.TransferBound, Summary: "Transfer-bound: KV transfers are stuck while decode has room", Advice: transferStuckAdvice,
		Evidence: sentences(requestsWait(d.stages.decode.awaitingTransfer)+" for their state.", d.stages.decode.describe("Typical decode worker")),
	})
}

func (d *deployment) judge(s *fleet.Snapshot, name string, limits *limits, started time.Time) {
	strict, eased := disaggregatedVerdict(&d.stages, limits.verdictLimits(false)), disaggregatedVerdict(&d.stages, limits.verdictLimits(true))
	shown := noBottleneck(strict.Evidence, strict.Unseen)
	if strict.Bottleneck == fleet.UnknownBottleneck {
		shown = strict
	}
	var isShown bool
	for i, b := range bottlenecks {
		verdict := strict
		if d.alerts.isFiring(i) && strict.Bottleneck == fleet.NoBottleneck {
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
		t := limits.Delays.timing(s.At, d.readAt)
		if found.Severity == fleet.Healthy || !d.hasSlowMember() {
			t = limits.Delays.pastBurst(t, d.alerts[i], started)
		}
		if verdict.Bottleneck == fleet.UnknownBottleneck {
			d.alerts.stepUnobserved(i, t)
		} else {
			d.alerts.step(i, found, t)
		}
		if d.alerts.isFiring(i) && !isShown {
			found = d.alerts[i].finding(t)
			if holds(found) {
				shown = d.verdicts[i]
			}
			isShown, d.boundAt = true, s.At
			d.report(s, found, d.causeOfBottleneck(i, limits))
		}
	}
	if shown.Bottleneck == fleet.NoBottleneck && d.alerts.pending() && strict.Bottleneck != fleet.NoBottleneck {
		shown.Summary += " yet: it looks " + strict.Bottleneck.Title() + ", but that may be a burst"
	}
	if shown.Bottleneck == fleet.NoBottleneck && s.At.Sub(d.boundAt) < duration(limits.Delays.BurstS) {
		d.takeSlowFirstTokens() // they are left over from the bottleneck
	}
	d.foldSlowFirstTokens()
	shown.Model = name
	s.Verdicts = append(s.Verdicts, shown)
}

// report makes a bottleneck a finding of its own, unless a worker's fault is its cause.
func (d *deployment) report(s *fleet.Snapshot, bottleneck fleet.Finding, cause *fleet.Finding) {
	if cause != nil {
		cause.Symptoms = append(cause.Symptoms, bottleneck)
	} else {
		s.Findings = append(s.Findings, d.withSymptoms(bottleneck))
	}
}

func isSlowdown(found fleet.Finding) bool {
	return found.Severity >= fleet.Warning && (found.Rule == slowTransfer || slices.Contains(slowdownSymptoms, found.Rule))
}

// followsFromBottleneck is false of a worker that is slow in itself, which is a cause.
func followsFromBottleneck(found fleet.Finding) bool {
	return isSlowdown(found) && found.Rule != slowForLoad && found.Rule != slowDecode
}

// hasSlowMember reports whether a member's finding already shows that this is no burst.
func (d *deployment) hasSlowMember() bool {
	return slices.ContainsFunc(d.members, func(in *fleet.Instance) bool { return slices.ContainsFunc(in.Findings, isSlowdown) })
}

// withSymptoms makes the workers' findings part of the deployment's, which is as severe as they are, and critical if users notice it.
func (d *deployment) withSymptoms(cause fleet.Finding) fleet.Finding {
	for _, in := range d.members {
		for i, found := range in.Findings {
			if followsFromBottleneck(found) {
				cause.Severity, in.Findings[i].PartOf = max(cause.Severity, found.Severity), cause.Place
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
				found.Evidence = withoutCauseNote(found.Evidence)
				taken = []fleet.Finding{found}
			}
			return found.Rule == slowFirstToken
		})
	}
	return taken
}
