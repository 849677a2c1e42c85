package finding

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"servescope/collector/fleet"
)

// proxyDown leaves the Instances as the loop remembers them.
var proxyDown = onAll(func(in *fleet.Instance) { in.State, in.Engine = fleet.Unknown, nil })

func TestWithoutEvidenceAFindingNeitherBeginsNorEnds(t *testing.T) {
	for name, c := range map[string]struct{ fault, outage change }{
		"hardware, Proxy down": {throttle(fleet.ThrottlePowerBrake), proxyDown},
		"hardware, old report": {throttle(fleet.ThrottlePowerBrake), onFirst(func(in *fleet.Instance) { in.Report.AgeS = fleet.Known(300) })},
		"load, Proxy down":     {onFirst(holding(20, 12)), proxyDown},
		"heartbeat":            {onFirst(func(in *fleet.Instance) { in.State = fleet.Stale }), proxyDown},
		"engine, no scrape":    {onFirst(taking(fleet.TPOT, 0.06)), onFirst(scrapeFails)},
		"engine, no peer":      {onFirst(taking(fleet.TPOT, 0.06)), func(all []*fleet.Instance) []*fleet.Instance { onAll(scrapeFails)(all[1:]); return all }},
		"engine, no metric": {onFirst(taking(fleet.TPOT, 0.06)), onFirst(func(in *fleet.Instance) {
			in.Engine.Minute.SetMissing(fleet.TPOT, fleet.NotReported)
		})},
	} {
		t.Run(name, func(t *testing.T) {
			w := settledWatch(t).run(120, c.fault)
			before := w.last.Findings[0]
			find := func(w *watch) (found fleet.Finding) {
				if i := slices.IndexFunc(w.last.Findings, func(f fleet.Finding) bool { return f.Key() == before.Key() }); i >= 0 {
					return w.last.Findings[i]
				}
				return found
			}
			gap := fleet.Gap{From: w.now.Add(testPoll), To: w.now.Add(time.Minute + testPoll)}
			if during := find(w.run(60, c.fault, c.outage)); !during.Since.Equal(before.Since) || !during.UnconfirmedSince.Equal(gap.From) {
				t.Errorf("in the outage: %+v", during)
			}
			if after := find(w.run(6, c.fault)); !after.Since.Equal(before.Since) || !after.UnconfirmedSince.IsZero() || !slices.Equal(after.Gaps, []fleet.Gap{gap}) {
				t.Errorf("after the outage: %+v", after)
			}
			if found := find(settledWatch(t).run(120, c.fault, c.outage)); found.Rule != "" {
				t.Errorf("it began without evidence: %+v", found)
			}
		})
	}
}

func TestAFindingThatIsClearingDoesNotKeepItsWording(t *testing.T) {
	w := settledWatch(t).run(60, throttle(fleet.ThrottlePowerBrake))
	ended := w.now.Add(testPoll)
	if found := w.run(12).want("n0 warning gpu_throttled", "Recovering").last.Findings[0]; !found.RecoveringSince.Equal(ended) {
		t.Errorf("recovering since %s, want %s", found.RecoveringSince, ended)
	}
}

func TestOnlyARealReplacementExcusesAnInstanceThatVanished(t *testing.T) {
	vanish := func(w *watch, indexes ...int) change {
		goneAt := w.now.Add(testPoll)
		return func(all []*fleet.Instance) []*fleet.Instance {
			for _, i := range indexes {
				all[i].State, all[i].Liveness.GoneAt, all[i].Engine = fleet.Gone, goneAt, nil
			}
			return all
		}
	}
	grow := func(w *watch, thenSeconds int) *watch {
		w.size++
		return w.run(thenSeconds)
	}
	const vanished = "n0 warning instance_stale"

	w := grow(settledWatch(t), 360)
	w.run(6, vanish(w, 0)).want(vanished)

	w = newWatch(t, "")
	w.size = 0
	grow(grow(grow(grow(w.run(3), 6), 6), 6), 6)
	w.run(6, vanish(w, 0)).want(vanished)

	w = grow(settledWatch(t), 30) // a rolling update
	w.run(6, vanish(w, 0)).want("")

	w = grow(settledWatch(t), 30)
	if got := w.run(6, vanish(w, 0, 1)).last.Findings; len(got) != 1 {
		t.Errorf("one joined and two vanished, which gives %+v", got)
	}
}

func TestAFindingOfThePreviousRunKeepsItsSince(t *testing.T) {
	fault := throttle(fleet.ThrottlePowerBrake)
	first := settledWatch(t).run(60, fault)
	before := first.last.Findings[0]

	w := newWatch(t, "")
	w.now = first.now.Add(time.Minute)
	w.assessor.Resume([]fleet.FindingRecord{{Episode: fleet.Episode{Finding: before, LastSeen: first.now}}})
	if w.run(3).last.AllClear() {
		t.Error("it gives the all-clear before it has had the time to look again")
	}
	if after := w.run(30, fault).last.Findings[0]; !after.Since.Equal(before.Since) || len(after.Gaps) != 1 || !after.Gaps[0].From.Equal(first.now) {
		t.Errorf("after the restart: %+v", after)
	}
	if again := w.run(60).want("").run(30, fault).last.Findings[0]; again.Since.Equal(before.Since) {
		t.Errorf("a new occurrence has the old one's start: %+v", again)
	}
}

func TestTheChecksSayWhatWasLookedAt(t *testing.T) {
	w := newWatch(t, "disabled: [link_degraded]").run(60, onFirst(func(in *fleet.Instance) { in.Engine = nil }))
	got := map[string]string{}
	for _, check := range w.last.Checks {
		got[check.Name] = fmt.Sprint(check.Checked, " of ", check.Applies)
	}
	for name, want := range map[string]string{"liveness": "3 of 3", "queues": "3 of 3", "latency": "2 of 3", "GPU health": "3 of 3", "network links": "0 of 3"} {
		if got[name] != want {
			t.Errorf("%s: %s, want %s", name, got[name], want)
		}
	}
}

func TestACheckAsksForNoAgentWhereOneReports(t *testing.T) {
	for hasAgent, want := range map[bool]string{false: "servescope-agent or exporters", true: "the engine's process, which is not found on its host"} {
		w := newWatch(t, "").run(10, onAll(func(in *fleet.Instance) { in.Machine.Engines = fleet.Inventory[fleet.EngineProcess]{Known: hasAgent} }))
		check := w.last.Checks[slices.IndexFunc(w.last.Checks, func(c fleet.Check) bool { return c.Name == "CPU waits" })]
		if check.Checked != 0 || check.Needs != want {
			t.Errorf("with an agent %v: %+v, want it to need %q", hasAgent, check, want)
		}
	}
}
