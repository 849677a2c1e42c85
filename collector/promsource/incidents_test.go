package promsource

import (
	"testing"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/source"
)

func TestAModelsFindingIsOneIncidentWithItsCause(t *testing.T) {
	start, model := time.Unix(0, 0), fleet.Place{Name: "chat"}
	queue := fleet.Finding{Rule: "queue_buildup", Place: model, Severity: fleet.Warning, Since: start.Add(time.Minute)}
	cause := fleet.Finding{Rule: "kv_pressure", Place: model, Severity: fleet.Critical, Since: start.Add(2 * time.Minute)}
	cause.Symptoms = []fleet.Finding{{Rule: queue.Rule, Place: fleet.Place{Instance: fleet.Key{ID: "a"}}, Severity: fleet.Warning}}
	log := newIncidentLog(start)
	show := func(found fleet.Finding, ended ...fleet.FindingRecord) *fleet.Snapshot {
		s := &fleet.Snapshot{At: found.Since, Findings: []fleet.Finding{found}, Reported: []fleet.SourceStatus{{}}}
		log.observe(source.Update{Snapshot: s, Transitions: source.Transitions{Findings: append([]fleet.FindingRecord{{Episode: fleet.Episode{Finding: found}}}, ended...)}})
		return s
	}
	show(queue)
	incidents, _ := log.finish(show(cause, fleet.FindingRecord{Episode: fleet.Episode{Finding: queue, LastSeen: queue.Since}}))
	if len(incidents) != 1 || incidents[0].Rule != cause.Rule || !incidents[0].Since.Equal(queue.Since) {
		t.Errorf("got %+v, want only the cause, from the start of its symptom", incidents)
	}
}
