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

func TestWhatWasLearntIsBoundedWhereEachModelHasANewName(t *testing.T) {
	store := memoryStore{}
	w, save := loneWatch(t, store)
	w.run(180, usual)
	save()
	inUse := className(w.last.Instances[0])
	for i := range maxClasses + maxModelStates {
		store[fmt.Sprint("class step-", i)], store[fmt.Sprint(modelPrefix, "step-", i)] = store[inUse], []byte("{}")
	}
	w, save = loneWatch(t, store)
	w.run(2*int(saveEvery.Seconds()), usual)
	save()
	const own = 1
	if held, saved := len(w.assessor.baselines.byName), len(store); held != own+maxClasses || saved != held+maxModelStates || store[inUse] == nil {
		t.Errorf("%d baselines are in memory and %d records are saved, or the class in use is not", held, saved)
	}
}
