package finding

import (
	"fmt"
	"slices"
	"time"

	"servescope/collector/fleet"
)

type sloBurnLimits struct {
	ShortS       float64 `yaml:"short_seconds" default:"300" min:"1" max:"86400"`
	LongS        float64 `yaml:"long_seconds" default:"3600" min:"1" max:"604800"`
	Rate         float64 `yaml:"burn_rate" default:"6" min:"1"`
	CriticalRate float64 `yaml:"critical_burn_rate" default:"14.4" min:"1"`
	// AtLeast keeps a few misses in a quiet time from being a finding.
	AtLeast    float64 `yaml:"at_least" default:"5" min:"1"`
	BudgetDays float64 `yaml:"budget_days" default:"7" min:"0.001" max:"400"`
}

func (l sloBurnLimits) budgetS() float64 { return l.BudgetDays * 86400 }

func (l sloBurnLimits) check() error {
	if l.ShortS > l.LongS {
		return fmt.Errorf("%s: short_seconds (%g) is above long_seconds (%g)", sloBurn, l.ShortS, l.LongS)
	}
	return nil
}

// missLimits returns the shares of misses from which it is a warning and critical. They are capped,
// since with a target of 90 % no burn rate is above 10.
func (l sloBurnLimits) missLimits(target float64) (warning, critical float64) {
	allowed := 1 - target
	return min(l.Rate*allowed, (1+allowed)/2), min(l.CriticalRate*allowed, 0.9)
}

// burnState is the alert of one SLO on one model.
type burnState struct {
	alerts alertStates
	// spenders are the first of the replicas that missed when the condition last held.
	spenders []fleet.Key
	// wasFolded says that another finding explained it at the last poll.
	wasFolded bool
}

// burnEvidence is what the rule may look at.
type burnEvidence struct {
	model  *fleet.Model
	slo    *fleet.SLO
	minute fleet.Attainment
	// recent are the spenders of the short window.
	recent []fleet.Spender
	limits *limits
}

// missedShare counts only the certain misses, so that a wide bucket begins no finding.
func missedShare(a fleet.Attainment) float64 { return a.Missed / max(a.Total, 1e-9) }

// hasRecovered reports whether the last minute is under the limit, which the windows follow only later.
func (e *burnEvidence) hasRecovered() bool {
	limit, _ := e.limits.SLOBurn.missLimits(e.slo.Target)
	return missedShare(e.minute) < easing*limit
}

func (e *burnEvidence) check(firing bool) fleet.Finding {
	slo, limits := e.slo, e.limits.SLOBurn
	limit, critical := limits.missLimits(slo.Target)
	share, threshold := min(missedShare(slo.Short.Attainment), missedShare(slo.Long.Attainment)), limit
	if firing {
		threshold *= easing
	} else if e.hasRecovered() || slo.Short.Missed < limits.AtLeast || slo.Long.SeenS < min(e.limits.Delays.AverageOverS, limits.ShortS)/2 {
		return fleet.Finding{}
	}
	if share < threshold-rounding {
		return fleet.Finding{}
	}
	name, advice := slo.Signal.Title(), "See on the model's page which replicas miss it. If all do, add replicas or lower the load."
	if slo.Signal == fleet.SLOOnErrors {
		name, advice = "error", "See on the model's page which replicas fail, and read their logs."
	}
	found := fleet.Finding{
		Rule: sloBurn, Place: fleet.Place{Name: e.model.Name}, Severity: fleet.Warning, Rank: rankAbove(reportOld), Excess: share / limit,
		Label: name + " SLO", Chart: string(slo.Signal), Advice: "No other finding explains it. " + advice,
		Summary: fmt.Sprintf("It spends its %s budget %.0f× too fast", name, missedShare(slo.Short.Attainment)/(1-slo.Target)),
		Evidence: fmt.Sprintf("The SLO is %s. %s missed it %s, and %s %s (limit %s in both).", slo.Objective, atLeastIfUnsure(slo.Short.Attainment),
			inWindow(slo.Short), percent(missedShare(slo.Long.Attainment)), inWindow(slo.Long), percent(limit)),
	}
	if top, standsOut := e.topSpender(); standsOut {
		found.Summary += ", mostly on " + top.Instance.ID
		found.Evidence += fmt.Sprintf(" %s has %s of the misses, with %s of the traffic.", top.Instance.ID, percent(top.Share), percent(top.TrafficShare))
	}
	if share >= critical {
		found.Severity = fleet.Critical
	}
	return found
}

func atLeastIfUnsure(a fleet.Attainment) string {
	if a.Unsure > 0 {
		return "At least " + percent(missedShare(a))
	}
	return percent(missedShare(a))
}

// inWindow words a window, or the part of it that had data.
func inWindow(w fleet.SLOWindow) string {
	if w.SeenS < 0.9*w.LengthS {
		return "in the " + fleet.FormatDuration(w.SeenS) + " seen of the last " + fleet.FormatDuration(w.LengthS)
	}
	return "in the last " + fleet.FormatDuration(w.LengthS)
}

// topSpender returns the replica with the most misses. It stands out if it has most of them without having most of the traffic.
func (e *burnEvidence) topSpender() (top fleet.Spender, standsOut bool) {
	if len(e.recent) > 0 {
		top = e.recent[0]
	}
	return top, top.Share > 0.5 && top.Share >= 1.5*top.TrafficShare
}

// cannotEnd reports whether a lower burn rate may be only for lack of data: a replica that missed cannot be
// read, or requests are held and none is timed.
func (e *burnEvidence) cannotEnd(b *burnState) bool {
	if e.model.Engines != nil && e.minute.Total == 0 && e.model.Engines.Gauge(fleet.Running).Plus(e.model.Engines.Gauge(fleet.Waiting)).AtLeast(1) {
		return true
	}
	return e.slo.Reporting < e.slo.Of && slices.ContainsFunc(e.model.Instances, func(in *fleet.Instance) bool {
		isUnread := in.State != fleet.Gone && !in.InTransition() && in.Engine != nil && in.Engine.Up < in.Engine.Targets
		return isUnread && slices.Contains(b.spenders, in.Key)
	})
}

// step returns the finding, if it fires, and the finding that explains it, if one does.
func (b *burnState) step(e *burnEvidence, s *fleet.Snapshot) (found fleet.Finding, cause *fleet.Finding) {
	t := e.limits.Delays.timing(s.At, e.readAt(s.At))
	if e.slo.Reporting > 0 && !e.limits.disabled[sloBurn] {
		found = e.check(b.alerts.isFiring(0))
	}
	// While the long window holds no more than the short one, it cannot tell a mild burn from a burst.
	if found.Severity < fleet.Critical && e.slo.Long.SeenS < e.slo.Short.LengthS {
		t.fireAfter = max(t.fireAfter, duration(e.limits.Delays.BurstS))
	}
	if found.Severity == fleet.Healthy && (e.slo.Reporting == 0 || b.alerts.isFiring(0) && e.cannotEnd(b)) {
		b.alerts.stepUnobserved(0, t)
	} else {
		b.alerts.step(0, found, t)
	}
	if !b.alerts.isFiring(0) {
		b.spenders, b.wasFolded = nil, false
		return fleet.Finding{}, nil
	}
	for _, spender := range e.recent[:min(len(e.recent), maxSpenders)] {
		if !slices.Contains(b.spenders, spender.Instance) && len(b.spenders) < maxInstancesNamed {
			b.spenders = append(b.spenders, spender.Instance)
		}
	}
	// What is left in the windows of a cause that has ended must not become a finding without a cause.
	if cause = e.cause(s); cause == nil && b.wasFolded && e.slo.Reporting > 0 && e.hasRecovered() && !e.cannotEnd(b) {
		*b = burnState{}
		return fleet.Finding{}, nil
	}
	b.wasFolded = cause != nil || b.wasFolded
	return b.alerts[0].finding(t), cause
}

func (e *burnEvidence) readAt(now time.Time) time.Time {
	if e.model.Engines == nil || e.slo.Signal == fleet.SLOOnErrors && e.model.ErrorsAreRouted() {
		return now
	}
	return e.model.Engines.ReadAt()
}
