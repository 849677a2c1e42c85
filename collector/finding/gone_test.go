package finding

import (
	"fmt"
	"testing"

	"servescope/collector/fleet"
)

func TestStateDoesNotGrowWithTheWorkloadsThatHaveGone(t *testing.T) {
	w := newWatch(t, "")
	w.size = 1
	for i := range 2 * maxIdleRollouts {
		w.run(3, usual, onFirst(func(in *fleet.Instance) {
			in.ID, in.Labels = fmt.Sprint("pod-", i), fleet.Labels{"namespace": fmt.Sprint("job-", i), "revision": "1"}
		}))
	}
	if a := w.assessor; len(a.rollouts) != maxIdleRollouts+1 || len(a.instances) != 1 || len(a.groups) != 3 {
		t.Errorf("it holds %d rollouts, %d Instances and %d groups", len(a.rollouts), len(a.instances), len(a.groups))
	}
}

func TestBaselinesAreBoundedWhenManyInstancesGoAtOnce(t *testing.T) {
	w := newWatch(t, "")
	w.size = 2 * maxReleased
	w.run(6, usual).run(3, onAll(func(in *fleet.Instance) { in.State, in.Engine, in.Liveness.GoneAt = fleet.Gone, nil, w.now }))
	if held := len(w.assessor.baselines.byName); held != maxReleased {
		t.Errorf("it holds %d baselines, want %d", held, maxReleased)
	}
}
