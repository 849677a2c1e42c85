package finding

import (
	"context"
	"fmt"
	"maps"
	"testing"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/source"
)

// decoding gives every Instance a batch, with a time per token.
func decoding(batch, seconds float64) change {
	return onAll(func(in *fleet.Instance) {
		for _, a := range []*fleet.Activity{&in.Engine.Latest, &in.Engine.Minute} {
			tokens := a.Seconds * batch / seconds
			a.SetHistogram(fleet.TPOT, allTaking(seconds, tokens))
			a.SetIncrease(fleet.OutputTokens, fleet.Known(tokens))
			a.SetIncrease(fleet.PromptTokens, fleet.Known(10*tokens))
		}
		in.Engine.Gauges[fleet.KVUsage], in.Engine.Gauges[fleet.Running] = fleet.Known(batch/100), fleet.Known(batch)
	})
}

var usual, halfSpeed = decoding(8, 0.02), decoding(8, 0.04)

type memoryStore map[string][]byte

func (m memoryStore) Load(context.Context) (map[string][]byte, error) { return m, nil }

func (m memoryStore) Save(_ context.Context, _ time.Time, baselines map[string][]byte) error {
	maps.Copy(m, baselines)
	maps.DeleteFunc(m, func(_ string, baseline []byte) bool { return baseline == nil })
	return nil
}

// loneWatch has one Instance, whose baselines are in a store. save is the sink's turn.
func loneWatch(t *testing.T, store memoryStore) (w *watch, save func()) {
	w = newWatch(t, "")
	w.size = 1
	sink, err := w.assessor.KeepBaselines(t.Context(), store)
	if err != nil {
		t.Fatal(err)
	}
	return w, func() {
		if err := sink.Write(t.Context(), source.Update{Snapshot: w.last}); err != nil {
			t.Fatal(err)
		}
	}
}

func TestALoneReplicaIsJudgedAfterThreeMinutes(t *testing.T) {
	for name, c := range map[string]struct {
		then change
		want string
	}{
		"the same":                   {usual, ""},
		"half the speed":             {halfSpeed, "n0 warning slow_for_load"},
		"slower at the same traffic": {decoding(16, 0.04), "n0 warning slow_for_load"},
		"a surge":                    {decoding(32, 0.04), ""},
		"a load that the fit cannot follow": {func(all []*fleet.Instance) []*fleet.Instance {
			return onAll(gaugeAt(fleet.KVUsage, 0.16))(decoding(4, 0.07)(all))
		}, ""},
		"a fault that lasts for long": {decoding(8, 0.028), "n0 warning slow_for_load"},
	} {
		t.Run(name, func(t *testing.T) {
			w, _ := loneWatch(t, memoryStore{})
			if expected, _ := w.run(180, usual).last.Instances[0].ExpectedTPOT.Get(); expected < 0.0199 || expected > 0.0201 {
				t.Errorf("it expects %g s", expected)
			}
			w.run(96, c.then).want(c.want).run(3600, c.then).want(c.want)
		})
	}
}

func TestABaselineSurvivesARestartAndANewInstanceInheritsIt(t *testing.T) {
	store := memoryStore{}
	w, save := loneWatch(t, store)
	w.run(180, usual)
	save()

	restarted, _ := loneWatch(t, store)
	restarted.run(66, halfSpeed).want("n0 warning slow_for_load")
	for want, alter := range map[string]func(*fleet.Instance){
		"new warning slow_for_load": func(*fleet.Instance) {},
		"":                          func(in *fleet.Instance) { in.Machine.GPUs.Devices[0].Model = "L4" },
	} {
		w, _ := loneWatch(t, store)
		w.run(66, halfSpeed, onFirst(func(in *fleet.Instance) { in.ID = "new" }), onFirst(alter)).want(want)
	}
}

func TestAnAcceptedNormalEndsTheFindingAndIsTheNewYardstick(t *testing.T) {
	store := memoryStore{}
	w, save := loneWatch(t, store)
	w.run(180, usual).run(96, halfSpeed).want("n0 warning slow_for_load")
	save()
	if err := w.assessor.AcceptNewNormal(t.Context(), w.last.Instances, w.now); err != nil {
		t.Fatal(err)
	}
	restarted, _ := loneWatch(t, store)
	restarted.run(120, halfSpeed).want("")
	restarted.run(120, halfSpeed, onFirst(func(in *fleet.Instance) { in.ID = "new" })).want("")

	w.run(3, halfSpeed).want("").run(180, halfSpeed).want("").run(96, decoding(8, 0.08)).want("n0 warning slow_for_load")
}

func TestAFullCacheIsBlamedOnlyIfStepsAreAsFastAsBefore(t *testing.T) {
	preempting := func(running float64) change {
		return onAll(all(gaugeAt(fleet.Running, running), gaugeAt(fleet.Waiting, 2), atRate(fleet.Preemptions, 0.4)))
	}
	for want, running := range map[string]float64{
		"n0 critical slow_for_load+kv_pressure+preemption": 96,
		"n0 critical kv_pressure+preemption":               48, // half of the time between tokens is spent preempted
	} {
		w, _ := loneWatch(t, memoryStore{})
		w.run(210, decoding(60, 0.02)).run(150, decoding(96, 0.04), preempting(running)).want(want)
	}
}

func TestAStepInLoadIsNotJudged(t *testing.T) {
	w, _ := loneWatch(t, memoryStore{})
	w.run(180, decoding(2, 0.01)).run(180, decoding(64, 0.04))
	for range 20 {
		w.run(21, decoding(2, 0.01)).run(9, decoding(64, 0.04)).want("")
	}
}

func TestAWindowInWhichTheLoadChangedIsNoYardstick(t *testing.T) {
	for offset := 0; offset < 30; offset += 3 {
		w, _ := loneWatch(t, memoryStore{})
		w.run(180+offset, decoding(2, 0.06), onAll(gaugeAt(fleet.KVUsage, 0.35))).run(300, decoding(1, 0.185), onAll(gaugeAt(fleet.KVUsage, 0.77))).want("")
	}
}

func TestOnlyTheLatestGoneInstancesKeepTheirBaselines(t *testing.T) {
	const unwatched = `instance "other" "n0"`
	store := memoryStore{unwatched: []byte("{}")}
	w, save := loneWatch(t, store)
	for i := range 150 {
		named := onFirst(func(in *fleet.Instance) { in.ID = fmt.Sprint("pod-", i) })
		w.run(36, usual, named)
		save()
		w.run(3, named, onFirst(func(in *fleet.Instance) { in.State, in.Engine, in.Liveness.GoneAt = fleet.Gone, nil, w.now }))
	}
	save()
	const lastHour = 3600 / 39
	if saved, held := len(store), len(w.assessor.baselines.byName); saved < lastHour || max(saved, held) > lastHour+5 || store[unwatched] == nil {
		t.Errorf("%d baselines are saved and %d in memory, want those of the last hour, and that of the Instance that is not watched", saved, held)
	}
}
