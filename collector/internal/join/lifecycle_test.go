package join

import (
	"testing"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/source"
)

func TestAScrapeFromBeforeAPodWasReadyDoesNotCountAgainstIt(t *testing.T) {
	var l lifecycles
	second := func(n int64) time.Time { return time.Unix(1000+n, 0) }
	for _, poll := range []struct {
		at, failedAt int64
		pod, want    fleet.Lifecycle
	}{
		{3, 2, fleet.Starting, fleet.Starting},
		{6, 5, fleet.PhaseRunning, fleet.Starting},
		{9, 5, fleet.PhaseRunning, fleet.Starting},
		{12, 11, fleet.PhaseRunning, fleet.PhaseRunning},
		{15, 11, fleet.PhaseRunning, fleet.PhaseRunning},
	} {
		target := fleet.Target{Owner: fleet.Owner{InstanceID: "new"}, Health: fleet.Health{CheckedAt: second(poll.failedAt), Error: "answered HTTP 503", Status: 503}}
		in := &fleet.Instance{Key: fleet.Key{ID: "new"}, Origin: fleet.FromEngine, Engine: &fleet.EngineGroup{Members: []fleet.Target{target}}}
		pods := []source.Pod{{InstanceID: "new", Lifecycle: poll.pod, Status: &fleet.Pod{Probed: true}}}
		counted := l.apply(&fleet.Snapshot{At: second(poll.at), Instances: []*fleet.Instance{in}}, []fleet.Target{target}, []source.Discovery{{Pods: pods}})
		if in.Lifecycle != poll.want || (len(counted) == 1) != (poll.want == fleet.PhaseRunning) {
			t.Errorf("at %d s it is %s with %d targets that are down, want %s", poll.at, in.Lifecycle, len(counted), poll.want)
		}
	}
}
