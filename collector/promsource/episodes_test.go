package promsource

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"servescope/collector/fleet"
)

func TestRecordedFindingsAreFoldedIntoIncidents(t *testing.T) {
	minute := func(n int) time.Time { return time.Unix(int64(60*n), 0) }
	on := func(id, rule string, from, to int, symptoms ...string) Incident {
		found := fleet.Finding{Rule: rule, Place: fleet.Place{Instance: fleet.Key{ID: id}}, Severity: fleet.Warning, Since: minute(from)}
		for _, symptom := range symptoms {
			found.Symptoms = append(found.Symptoms, fleet.Finding{Rule: symptom, Place: found.Place})
		}
		return Incident{Episode: fleet.Episode{Finding: found, LastSeen: minute(to)}}
	}
	shared := on("", "slow", 11, 20)
	shared.Place.Name, shared.Instances = "chat", []fleet.Key{{ID: "a"}}
	cause := on("a", "hot", 14, 30, "slow")
	cause.Place, cause.Instances = shared.Place, shared.Instances
	for want, recorded := range map[string][]Incident{
		"hot chat 11-30":               {shared, cause},
		"hot a 10-20":                  {on("a", "slow", 10, 21), on("a", "hot", 12, 20, "slow")},
		"slow a 1-20, hot a 12-20":     {on("a", "slow", 1, 20), on("a", "hot", 12, 20, "slow")},
		"slow b 10-20, hot a 12-20":    {on("b", "slow", 10, 20), on("a", "hot", 12, 20, "slow")},
		"slow a 1-9, slow a 20-30":     {on("a", "slow", 6, 9), on("a", "slow", 20, 30), on("a", "slow", 1, 3)},
		"slow chat 9-20, slow c 10-20": {on("a", "slow", 10, 20), on("b", "slow", 9, 20), on("c", "slow", 10, 20), shared},
	} {
		var got []string
		for _, in := range FoldIncidents(recorded, func(key fleet.Key) string { return map[string]string{"b": "chat"}[key.ID] }) {
			got = append(got, fmt.Sprintf("%s %s %d-%d", in.Rule, in.Place.Name+in.Place.Instance.ID, in.Since.Unix()/60, in.End().Unix()/60))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
