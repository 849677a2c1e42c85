package finding

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"servescope/collector/fleet"
)

// firingRule is a rule's finding on one Instance, before it is folded.
type firingRule struct {
	*rule
	fleet.Finding
	preceding string
}

// fold returns an Instance's findings, worst first, each symptom under its likely cause.
func fold(e *evidence) []fleet.Finding {
	e.folding = e.appendFiringRules(e.folding[:0])
	leads := e.folding[:0]
	for n := range e.folding {
		next, i := &e.folding[n], 0
		for i < len(leads) && !leads[i].takes(next) {
			i++
		}
		if i == len(leads) {
			leads = append(leads, *next)
			continue
		}
		leads[i].Symptoms, leads[i].preceding = append(leads[i].Symptoms, next.Finding), cmp.Or(leads[i].preceding, next.preceding)
	}
	findings := make([]fleet.Finding, len(leads))
	for i := range leads {
		findings[i] = e.conclude(&leads[i])
	}
	slices.SortStableFunc(findings, func(a, b fleet.Finding) int { return cmp.Compare(b.Severity, a.Severity) })
	return findings
}

// appendFiringRules adds one finding for each name, in the order of the rules. Of a name's several
// cases, it prefers one that still holds, then a warning, then the first.
func (e *evidence) appendFiringRules(all []firingRule) []firingRule {
	for i, hasAlert := range e.alerts.byRule() {
		for _, slot := range [...]int{i, noteOf(i)} {
			if !hasAlert || !e.alerts.isFiring(slot) {
				continue
			}
			next := firingRule{&rules[i], e.alerts[slot].finding(e.timingOf(i, slot)), e.alerts[slot].preceding}
			next.Rule, next.Place, next.Rank = next.name, fleet.Place{Instance: e.Key}, next.Rank+rankAt(i)
			if same := slices.IndexFunc(all, func(other firingRule) bool { return other.name == next.name }); same < 0 {
				all = append(all, next)
			} else if next.supersedes(&all[same]) {
				all = append(slices.Delete(all, same, same+1), next)
			}
		}
	}
	return all
}

func (f *firingRule) supersedes(earlier *firingRule) bool {
	if f.Severity == fleet.Info {
		return false
	}
	return earlier.Severity == fleet.Info && earlier.harmless || !earlier.RecoveringSince.IsZero() && f.RecoveringSince.IsZero()
}

// takes reports whether another finding folds under this one. One that is unconfirmed or
// recovering takes only what it causes, so that it hides nothing that holds now.
func (f *firingRule) takes(other *firingRule) bool {
	switch {
	case f.harmless && f.Severity == fleet.Info:
		return false
	case !holds(f.Finding) && holds(other.Finding):
		return slices.Contains(f.causes, other.name)
	}
	return f.folds(other.name)
}

// userVisible are the rules whose findings a user notices, the most telling first.
var userVisible = []string{stalled, requestErrors, transferStuck, frontendBound, slowDecode, slowForLoad, slowFirstToken, slowTransfer, queueBuildup}

// conclude makes a finding as severe as its worst symptom, and critical if it causes one that users notice.
func (e *evidence) conclude(lead *firingRule) fleet.Finding {
	found := lead.Finding
	for _, symptom := range found.Symptoms {
		found.Severity = max(found.Severity, symptom.Severity)
	}
	if !found.RecoveringSince.IsZero() || found.Severity == fleet.Info {
		return found
	}
	for _, name := range userVisible {
		i := slices.IndexFunc(found.Symptoms, func(f fleet.Finding) bool {
			return f.Rule == name && f.Severity >= fleet.Warning && f.RecoveringSince.IsZero()
		})
		if i >= 0 && slices.Contains(lead.causes, name) {
			found.Severity, found.Summary = fleet.Critical, found.Symptoms[i].Summary+", likely because "+asClause(found.Summary)
			break
		}
	}
	found.Evidence += lead.preceding
	if lead.unexplained && found.UnconfirmedSince.IsZero() {
		found.Evidence += e.causeNotVisible(found.Since)
	}
	return found
}

// causeNotVisible says that no rule found a cause, and which signals were missing.
func (e *evidence) causeNotVisible(since time.Time) string {
	// A large Proxy's devices are read only every 30 s or more.
	if len(e.Machine.GPUs.Devices) > 0 && needsGPUHealth(e) == observed && e.Report.DevicesReadAt.Before(since) {
		return causeNote + " yet: its GPUs have not been read since this began."
	}
	for slot, alert := range e.alerts {
		if slot >= 0 && !alert.firing && rules[slot].delay == deviceReads && len(rules[slot].causes) > 0 {
			return causeNote + " yet: one read of its devices shows something, which the next must confirm."
		}
	}
	var missing []string
	if !hasNoGPU(e) && needsGPUHealth(e) != observed {
		missing = append(missing, "GPU clocks and throttling")
	}
	if gpus := e.Machine.GPUs.Devices; !hasNoGPU(e) && (len(gpus) == 0 || !gpus[0].Processes.Known) {
		missing = append(missing, "the processes on its GPUs")
	}
	if process := engineProcessOf(e.Instance); process == nil || !process.CPUWait.IsKnown() {
		missing = append(missing, "its wait for a core")
	}
	if len(missing) == 0 {
		return causeNote + ": its GPUs and its use of the CPU show none. A request's trace may tell."
	}
	return causeNote + ". servescope-agent on its host would show " + inWords(missing) + "."
}

// causeNote begins the last part of the evidence.
const causeNote = " The cause is not visible"

// withoutCauseNote is for a finding whose cause turns out to be on another Instance.
func withoutCauseNote(evidence string) string {
	evidence, _, _ = strings.Cut(evidence, causeNote)
	return evidence
}

// asClause lowers a sentence's first word, unless that is an abbreviation such as GPU.
func asClause(sentence string) string {
	if first, _, _ := strings.Cut(sentence, " "); first == strings.ToUpper(first) {
		return sentence
	}
	return strings.ToLower(sentence[:1]) + sentence[1:]
}
