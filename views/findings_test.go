package views

import (
	"fmt"
	"testing"
	"time"

	"servescope/collector/fleet"
	"servescope/handlers/consoletest"
)

func TestTheAllClearNeedsEvidenceAndOtherwiseSaysWhatIsLacking(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*fleet.Snapshot)
		clear  bool
		names  string
	}{
		"all is well":      {func(*fleet.Snapshot) {}, true, ""},
		"only information": {func(s *fleet.Snapshot) { s.Instances[0] = alive("a", fleet.Finding{Severity: fleet.Info}) }, true, ""},
		"old readings":     {func(s *fleet.Snapshot) { s.Instances[0].Liveness.ReadAt = noon.Add(-40 * time.Second) }, true, "40 s ago"},
		"no Instance":      {func(s *fleet.Snapshot) { s.Instances = nil }, false, "no Instance"},
		"one is unknown":   {func(s *fleet.Snapshot) { s.Instances[0].State = fleet.Unknown }, false, "1 Instance"},
		"a source is down": {func(s *fleet.Snapshot) { s.Reported[0].Health.Error = "refused" }, false, "Proxy p"},
		"not yet read":     {func(s *fleet.Snapshot) { s.Reported[0].Health = fleet.Health{} }, false, "Proxy p"},
		"just started":     {func(s *fleet.Snapshot) { s.Undecided = true }, false, "polls"},
		"perhaps a burst": {func(s *fleet.Snapshot) {
			s.Suspect = fleet.Suspect{Instance: s.Instances[1].Key, Label: "queue", Since: noon.Add(-time.Minute)}
		}, false, "b : queue since 11:59"},
	} {
		t.Run(name, func(t *testing.T) {
			s := listedBy(alive("a"), alive("b"))
			test.change(s)
			box := render(t, Findings(viewOf(t, s, ""))).First("#all-clear")
			if box.Attribute("data-clear") != fmt.Sprint(test.clear) || box.Has(".status.alive") != test.clear || box.Has(".status.unknown") == test.clear {
				t.Errorf("data-clear is %q on: %s", box.Attribute("data-clear"), box.Text())
			}
			consoletest.WantPhrases(t, box.Text(), test.names)
		})
	}
}

func TestTheAllClearSaysWhatItCovers(t *testing.T) {
	s := listedBy(alive("a"), alive("b"), alive("c"))
	s.Checks = []fleet.Check{
		{Name: "GPU health", Checked: 2, Applies: 3, Needs: "an agent"}, {Name: "liveness", Checked: 3, Applies: 3}, {Name: "queues", Checked: 3, Applies: 3},
		{Name: "latency", Applies: 3, Needs: "engine metrics"}, {Name: "KV cache", Applies: 3, Needs: "engine metrics"},
	}
	consoletest.WantPhrases(t, render(t, Findings(viewOf(t, s, ""))).Text(),
		"3 Instances: liveness, queues; GPU health on 2 of 3.", "latency, KV cache (needs engine metrics)")
}

func TestTheOverviewLeadsWithTheWorstFindingOfEachPlace(t *testing.T) {
	warning, critical := fleet.Finding{Rule: "w", Severity: fleet.Warning}, fleet.Finding{Rule: "c", Severity: fleet.Critical}
	s := listedBy(alive("a", warning), alive("b", warning), alive("c", warning, critical), alive("d", warning), alive("e", warning), alive("calm"))
	panel := render(t, Findings(viewOf(t, s, "")))
	var got []string
	for _, entry := range panel.All(".finding") {
		got = append(got, entry.First(".place").Text()+" "+entry.Attribute("class"))
	}
	if want := "[c finding critical a finding warning b finding warning d finding warning]"; fmt.Sprint(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if panel.Has("#all-clear") || panel.First(".more").Attribute("href") != "/findings?severity=warning&state=current" {
		t.Errorf("the panel is: %s", panel.Text())
	}
}

func TestAFindingShowsWhenItHadNoEvidence(t *testing.T) {
	v, found := viewOf(t, listedBy(), ""), fleet.Finding{Severity: fleet.Warning, Summary: "<b>slow</b>"}
	if entry := render(t, findingEntry(v, found, inFull)); entry.Has(".unconfirmed") || entry.Has("dd") || entry.Has("b") {
		t.Errorf("a plain finding is: %s", entry.Text())
	}
	found.UnconfirmedSince, found.Gaps = noon.Add(-time.Minute), []fleet.Gap{{From: noon.Add(-time.Hour), To: noon.Add(-time.Hour + 26*time.Second)}}
	entry := render(t, findingEntry(v, found, inFull))
	consoletest.WantPhrases(t, entry.First(".unconfirmed").Text(), "11:59")
	consoletest.WantPhrases(t, entry.First("dd").Text(), "26 s from 11:00")
}

func TestAPastFindingsLengthLeavesOutItsRecovery(t *testing.T) {
	v, began := viewOf(t, listedBy(), ""), noon.Add(-time.Hour)
	after := func(seconds time.Duration) time.Time { return began.Add(seconds * time.Second) }
	for want, episode := range map[string]fleet.Episode{
		"for 26 s,":      {Finding: fleet.Finding{Since: began, RecoveringSince: after(26)}, LastSeen: after(51)},
		"at least 20 s,": {Finding: fleet.Finding{Since: began, UnconfirmedSince: after(20)}, LastSeen: after(51)},
		"at least 51 s,": {Finding: fleet.Finding{Since: began}, LastSeen: after(51), Interrupted: true},
	} {
		consoletest.WantPhrases(t, v.ending(episode), want)
	}
}
