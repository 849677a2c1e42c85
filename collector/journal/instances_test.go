package journal_test

import (
	"fmt"
	"testing"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/journal"
	"servescope/collector/source"
)

func TestAFleetThatGoesInSkippedPollsIsArchivedAsGone(t *testing.T) {
	const size = 1500
	r := newRig(t)
	sink, _ := journal.NewSink(t.Context(), r.archive, time.Hour, time.Unix(1, 0))
	var instances []*fleet.Instance
	var vanished source.Transitions
	for i := range size {
		key := fleet.Key{Proxy: "p", ID: fmt.Sprint(i)}
		instances = append(instances, &fleet.Instance{Key: key, State: fleet.Alive})
		vanished.Events = append(vanished.Events, fleet.Event{At: time.Unix(2, 0), Place: fleet.Place{Instance: key}, Kind: fleet.Vanished})
	}
	r.check(sink.Write(t.Context(), source.Update{Snapshot: snapshot(1, instances...)}))
	r.check(sink.Write(t.Context(), source.Update{Snapshot: snapshot(3), Transitions: vanished}))

	_, previous := journal.NewSink(t.Context(), r.archive, time.Hour, time.Unix(4, 0))
	states := map[fleet.State]int{}
	for _, in := range previous.Instances {
		states[in.State]++
	}
	if states[fleet.Gone] != size || len(states) != 1 {
		t.Errorf("a restart recalls %v, want %d that are gone", states, size)
	}
}
