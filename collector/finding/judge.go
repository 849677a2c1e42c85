package finding

import (
	"slices"

	"servescope/collector/fleet"
)

// judge runs every rule on one Instance.
func judge(e *evidence) []fleet.Finding {
	// A symptom that has just fired confirms its cause, whose turn has passed.
	if e.stepRules() {
		e.stepRules()
	}
	if len(e.latches) == 0 {
		return nil
	}
	return fold(fleet.Place{Instance: e.Key}, e.latches)
}

// stepRules reports whether a rule has just fired.
func (e *evidence) stepRules() (fired bool) {
	// A symptom that is only fading goes with its cause, or it would be blamed on something else.
	var orphans []string
	for i := range rules {
		r := &rules[i]
		if e.limits.disabled[r.name] {
			continue
		}
		raised, orphaned := e.latches.severity(i), slices.Contains(orphans, r.name)
		found, eases := e.check(r, raised)
		switch holds := found.Severity != fleet.Healthy; {
		case orphaned && (eases || !holds):
			delete(e.latches, i)
		case holds || e.latches[i] != nil:
			e.latches.step(i, found, e.paceOf(i))
		}
		if raised != fleet.Healthy && e.latches[i] == nil {
			orphans = append(orphans, r.explains...)
		}
		fired = fired || raised == fleet.Healthy && e.latches.raised(i) != nil
	}
	return fired
}

// check runs a rule. A raised finding stands until well below its limit, and then says why it does.
func (e *evidence) check(r *rule, raised fleet.Severity) (found fleet.Finding, eases bool) {
	e.raised = raised
	if found = r.check(e); raised == fleet.Healthy || found.Severity == fleet.Healthy {
		return found, false
	}
	e.raised = fleet.Healthy
	if eases = r.check(e).Severity == fleet.Healthy; eases {
		found.Evidence += " It is easing, and clears when well below the limit."
	}
	return found, eases
}

func (e *evidence) paceOf(index int) pace {
	p := e.limits.pace(e.now, e.readAt)
	switch r := &rules[index]; {
	case r.delay == atOnce:
		p.fireAfter = 0
		if e.State != fleet.Unknown { // one failed poll of its Proxy ends nothing
			p.clearAfter = 0
		}
	case r.delay == deviceReads:
		p.readAt = e.Report.DevicesReadAt
	case r.delay == pastBurst && !e.corroborates(r):
		p = e.limits.pastBurst(p, e.latches[index], e.started)
	}
	return p
}

// corroborates reports whether a cause or a symptom of the rule has fired, so that this is no burst.
func (e *evidence) corroborates(r *rule) bool {
	for i, l := range e.latches {
		if l.raised && r.related(&rules[i]) {
			return true
		}
	}
	return false
}

// olderSuspect returns what would have fired here but for the wait for a burst to pass, if that began before other.
func (e *evidence) olderSuspect(other fleet.Suspect) fleet.Suspect {
	if len(e.latches) == 0 {
		return other
	}
	for i := range rules {
		l := e.latches[i]
		if l != nil && !l.raised && rules[i].delay == pastBurst && l.held.Sub(l.found.Since) >= duration(e.limits.fireAfterS) &&
			(other.Label == "" || l.found.Since.Before(other.Since)) {
			other = fleet.Suspect{Instance: e.Key, Label: l.found.Label, Since: l.found.Since}
		}
	}
	return other
}
