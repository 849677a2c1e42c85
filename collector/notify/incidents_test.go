package notify

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"servescope/collector/finding"
	"servescope/collector/fleet"
	"servescope/collector/internal/storedtest"
	"servescope/handlers/consoletest"
)

var (
	slow      = on("a", "slow_decode", fleet.Warning)
	throttled = on("a", "gpu_throttled", fleet.Critical, slow)
)

func TestACauseTakesOverItsSymptomsIncident(t *testing.T) {
	r := newRig(t)
	r.show(time.Minute, slow, on("a", "admission", fleet.Info))
	r.show(time.Minute, throttled)
	r.wantFiring("gpu_throttled a critical")
	consoletest.WantPhrases(t, r.lastText(), "takes the place of slow_decode", "*Effects:* Summary of slow_decode.")
	consoletest.WantPhrases(t, fmt.Sprint(consoletest.Accepted[[]postableAlert](r.manager)), "It is not over. It goes on as gpu_throttled (critical) on a.")

	// The symptom fades a little after its cause.
	r.show(time.Minute, slow)
	r.wantFiring("gpu_throttled a critical")
	r.show(poll)
	r.wantFiring("")
	r.wantStory("began slow_decode a, changed gpu_throttled a, ended gpu_throttled a")
	if changes := r.webhook.Changes(); changes[0].Incident != changes[2].Incident {
		t.Errorf("the incident changed its id: %+v", changes)
	}
}

func TestASymptomThatOutlastsItsCauseKeepsTheIncidentOpen(t *testing.T) {
	r := newRig(t)
	r.show(time.Minute, throttled)
	r.show(3*time.Minute, slow)
	r.wantStory("began gpu_throttled a, changed slow_decode a")
	r.wantFiring("slow_decode a warning")
}

func TestAfterARestartASymptomThatIsFoundFirstIsNoNews(t *testing.T) {
	r := newRig(t)
	r.show(time.Minute, throttled)
	r.restart()
	r.show(30 * time.Second)
	r.show(2*time.Minute, slow)
	r.wantFiring("gpu_throttled a critical")
	r.show(10*time.Minute, throttled)
	r.wantStory("began gpu_throttled a")
}

func TestFindingsThatBecomeAModelsAreMergedAndKeepTheirSharedLabels(t *testing.T) {
	r := newRig(t)
	whole := fleet.Finding{Rule: "slow_decode", Place: fleet.Place{Name: "chat"}, Severity: fleet.Warning}
	alone, together := []fleet.Finding{}, []fleet.Finding{whole}
	for _, id := range []string{"a", "b", "c"} {
		r.instances[id] = fleet.Instance{State: fleet.Alive, Model: "chat", Labels: fleet.Labels{"team": "search", "zone": id}}
		found := on(id, "slow_decode", fleet.Warning)
		alone = append(alone, found)
		found.PartOf = whole.Place
		together = append(together, found)
	}
	r.show(time.Minute, alone[:2]...)
	r.show(time.Minute, together...)
	r.wantStory("began slow_decode a, began slow_decode b, changed slow_decode chat, merged slow_decode b")
	r.wantFiring("slow_decode chat warning")
	consoletest.WantPhrases(t, fmt.Sprint(r.firing()[0].Labels), "model:chat", "team:search")
	consoletest.WantNoPhrases(t, fmt.Sprint(r.firing()[0].Labels), "zone")

	// Nothing is known of its Instances, so their silence is no recovery.
	for id := range r.instances {
		r.instances[id] = fleet.Instance{State: fleet.Unknown, Model: "chat"}
	}
	r.show(10 * time.Minute)
	r.wantFiring("slow_decode chat warning")
}

func TestSeverityRisesAtOnceAndFallsOnlyOnceThatHasLasted(t *testing.T) {
	r := newRig(t)
	critical, recovering := on("a", "slow_decode", fleet.Critical), slow
	r.show(poll, slow)
	for range 3 {
		r.show(poll, critical)
		r.show(time.Minute, slow)
		r.wantFiring("slow_decode a critical")
	}
	recovering.RecoveringSince = r.now
	r.show(2*easeAfter, recovering)
	r.wantFiring("slow_decode a critical")
	r.show(easeAfter, slow)
	r.wantFiring("slow_decode a warning")
	r.wantStory("began slow_decode a, worsened slow_decode a")
}

func TestAFindingThatComesBackIsNotResolvedByTheRepeatsOfItsEnd(t *testing.T) {
	r := newRig(t)
	r.show(poll, slow)
	r.show(poll)
	for range 2 * resendResolvedFor / poll {
		r.show(poll, slow)
		r.wantFiring("slow_decode a warning")
	}
}

func TestARestartResolvesNothingWhoseEvidenceIsAway(t *testing.T) {
	r := newRig(t)
	reporting := fleet.Instance{State: fleet.Alive, Report: fleet.Report{At: r.now}}
	r.instances["a"] = reporting
	r.show(poll, throttled)
	r.restart()
	r.instances["a"], r.statuses = fleet.Instance{State: fleet.Alive}, []fleet.SourceStatus{{Kind: "exporter", Source: fleet.Source{Health: fleet.Health{Error: "refused"}}}}
	r.show(2 * expireAfter)
	r.wantFiring("gpu_throttled a critical")
	consoletest.WantPhrases(t, r.firing()[0].Annotations["status"], "Unconfirmed")

	r.instances["a"], r.statuses = reporting, nil
	r.show(timeToResume)
	r.wantFiring("gpu_throttled a critical")
	r.show(poll)
	r.wantFiring("")
}

func TestAnEndWithoutARecoverySaysSo(t *testing.T) {
	for want, change := range map[string]func(*rig){
		"gone":          func(r *rig) { r.instances["a"] = fleet.Instance{State: fleet.Gone} },
		"in_transition": func(r *rig) { r.instances["a"] = fleet.Instance{State: fleet.Stale, Lifecycle: fleet.Terminating} },
		"unwatched":     func(r *rig) { delete(r.instances, "a") },
	} {
		r := newRig(t)
		r.show(poll, slow)
		change(r)
		r.show(poll)
		if changes := r.webhook.Changes(); len(changes) != 2 || changes[1].Reason != want {
			t.Errorf("got %+v, want an end for the reason %s", changes, want)
		}
		consoletest.WantPhrases(t, r.lastText(), endingSentences[ending(want)])
	}
}

func TestLabelsAreValidAndKeepEveryValue(t *testing.T) {
	r := newRig(t)
	r.instances["a"] = fleet.Instance{State: fleet.Alive, Model: "m", Labels: fleet.Labels{
		"a.b": "dot", "a_b": "plain", "rule": "theirs", "model": "m", "机房": "北京", "1st": "x", "empty": "",
	}}
	r.show(poll, slow)
	want := "map[_1st:x __:北京 a_b:plain alertname:slow_decode exported_a_b:dot exported_rule:theirs instance_id:a model:m place:a rule:slow_decode severity:warning source:servescope]"
	if got := fmt.Sprint(r.firing()[0].Labels); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestStoredFieldsKeepTheirNamesAndTypes(t *testing.T) {
	var asJSON storedtest.Format
	storedtest.Check(t, asJSON.Fields(t, "incident", stored{}), asJSON.Fields(t, "queue", change{}), asJSON.Fields(t, "receiver", storedReceiver{}))
}

// onModel returns a finding on the model chat, and its parts on two Instances.
func onModel(rule string, symptoms ...string) []fleet.Finding {
	findings := []fleet.Finding{{Rule: rule, Place: fleet.Place{Name: "chat"}, Severity: fleet.Warning}}
	for _, id := range []string{"a", "b"} {
		found := on(id, rule, fleet.Warning)
		for _, symptom := range symptoms {
			found.Symptoms = append(found.Symptoms, on(id, symptom, fleet.Warning))
		}
		found.PartOf, findings[0].Symptoms = findings[0].Place, found.Symptoms
		findings = append(findings, found)
	}
	return findings
}

func TestAModelsIncidentGoesOnWhenItsCauseIsFoundAndWhenThatEnds(t *testing.T) {
	r := newRig(t)
	r.show(time.Minute, onModel("queue_buildup")...)
	r.show(5*time.Minute, onModel("kv_pressure", "queue_buildup")...)
	r.wantFiring("kv_pressure chat warning")
	r.show(time.Minute, onModel("queue_buildup")...)
	r.wantFiring("kv_pressure chat warning")
	r.show(2*time.Minute, onModel("queue_buildup")...)
	r.show(poll)
	r.wantStory("began queue_buildup chat, changed kv_pressure chat, changed queue_buildup chat, ended queue_buildup chat")
}

func TestAModelsIncidentGoesOnUnderTheFaultsOfItsInstances(t *testing.T) {
	r := newRig(t)
	r.show(time.Minute, onModel("slow_decode")...)
	r.show(time.Minute, throttled, on("b", "gpu_throttled", fleet.Critical, on("b", "slow_decode", fleet.Warning)))
	r.wantStory("began slow_decode chat, changed gpu_throttled a, began gpu_throttled b")
}

func TestASymptomThatIsFoundFirstAfterARestartAndALongOutageIsNoNews(t *testing.T) {
	r := newRig(t)
	r.show(time.Minute, throttled)
	r.restart()
	r.instances["a"] = fleet.Instance{State: fleet.Unknown}
	r.show(2 * timeToResume)
	r.instances["a"] = fleet.Instance{State: fleet.Alive}
	r.show(time.Minute, slow)
	r.show(time.Minute, throttled)
	r.wantStory("began gpu_throttled a")
}

func TestAnEndAfterARestartSaysIfTheRuleCouldNotHaveFoundItAgain(t *testing.T) {
	for rule, mayHold := range map[string]bool{"cache_hit_drop": true, "queue_buildup": false} {
		r := newRig(t)
		r.show(poll, on("a", rule, fleet.Warning))
		r.restart()
		r.show(2 * timeToResume)
		for _, told := range []string{r.lastText(), fmt.Sprint(consoletest.Accepted[[]postableAlert](r.manager))} {
			if strings.Contains(told, "It may still hold") != mayHold {
				t.Errorf("%s: got %s", rule, told)
			}
		}
	}
}

func TestTheRulesThatAreNamedHereExist(t *testing.T) {
	for _, rule := range slices.Concat(rulesOnThePast, livenessRules, []string{stalledRule}) {
		if !slices.Contains(finding.Rules, rule) {
			t.Errorf("there is no rule %s", rule)
		}
	}
}
