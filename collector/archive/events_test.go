package archive

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"servescope/collector/fleet"
)

var always = Period{time.Unix(0, 0), time.Unix(1e6, 0)}

func event(second int64, id string, kind fleet.EventKind, severity fleet.Severity) fleet.Event {
	return fleet.Event{At: time.Unix(second, 0), Place: fleet.Place{Instance: fleet.Key{ID: id}}, Kind: kind, Severity: severity}
}

func wantBursts(t *testing.T, a *Archive, id string, step time.Duration, want string) {
	t.Helper()
	bursts, err := a.Bursts(t.Context(), fleet.Place{Instance: fleet.Key{ID: id}}, always, step)
	check(t, err)
	var got []string
	for _, b := range bursts {
		got = append(got, fmt.Sprintf("%d %d×%s %s", b.At.Unix(), b.Count, b.Kind, b.Place.Instance.ID))
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("bursts of %q by %s: %q, want %q", id, step, got, want)
	}
}

func TestBurstsCountEachEventOnceAndNameTheWorst(t *testing.T) {
	a := open(t, newPath(t))
	poll := Poll{Events: []fleet.Event{
		event(1, "a", fleet.FindingBegan, fleet.Info), event(1, "b", fleet.FindingBegan, fleet.Critical), event(1, "c", fleet.FindingBegan, fleet.Warning),
		event(5, "c", fleet.FindingBegan, fleet.Info), event(7, "a", fleet.XidRaised, fleet.Warning),
	}}
	check(t, a.Record(t.Context(), poll))
	check(t, a.Record(t.Context(), poll))
	wantBursts(t, a, "", time.Second, "1 3×finding_began b, 5 1×finding_began c, 7 1×xid a")
	wantBursts(t, a, "", time.Minute, "1 4×finding_began b, 7 1×xid a")
	wantBursts(t, a, "c", time.Minute, "1 2×finding_began c")

	check(t, a.Forget(t.Context(), fleet.Key{ID: "a"}))
	check(t, a.Forget(t.Context(), fleet.Key{ID: "b"}))
	wantBursts(t, a, "", time.Minute, "1 2×finding_began c")
}

func TestPruneKeepsOnlyTheLatestStateOfWhatStays(t *testing.T) {
	a := open(t, newPath(t))
	save(t, a, 1, fleet.Key{ID: "old"}, fleet.Gone)
	save(t, a, 9, fleet.Key{ID: "stays"}, fleet.Alive)
	record := func(rule string, lastSeen time.Time) FindingRecord {
		return FindingRecord{Episode: fleet.Episode{Finding: fleet.Finding{Rule: rule}, LastSeen: lastSeen}}
	}
	check(t, a.Record(t.Context(), Poll{
		Session: time.Unix(1, 0), At: time.Unix(9, 0),
		Events: []fleet.Event{
			event(1, "old", fleet.Vanished, fleet.Warning), event(1, "stays", fleet.Joined, fleet.Info), event(2, "stays", fleet.WentStale, fleet.Warning),
			event(3, "stays", fleet.XidRaised, fleet.Warning), event(6, "stays", fleet.EngineRestarted, fleet.Warning),
		},
		Findings: []FindingRecord{record("old", time.Unix(4, 0)), record("recent", time.Unix(6, 0)), record("open", time.Time{})},
	}))
	check(t, a.Prune(t.Context(), time.Unix(5, 0)))

	if left, err := a.SavedSince(t.Context(), time.Time{}); err != nil || len(left) != 1 {
		t.Errorf("Instances left: %v, %v", left, err)
	}
	wantBursts(t, a, "old", time.Second, "")
	wantBursts(t, a, "stays", time.Second, "2 1×went_stale stays, 6 1×engine_restarted stays")
	wantBursts(t, a, "", time.Second, "6 1×engine_restarted stays")
	_, err := a.InterruptFindings(t.Context(), time.Minute)
	check(t, err)
	episodes, _, err := a.Episodes(t.Context(), fleet.FindingFilter{}, always, 0, 10)
	if err != nil || len(episodes) != 2 || episodes[0].Rule != "open" || episodes[1].Rule != "recent" {
		t.Errorf("findings left: %v, %v", episodes, err)
	}
}

func TestFramesArePrunedFromOneWholeFrameToTheNext(t *testing.T) {
	for _, test := range []struct {
		before, bytes int64
		oldest        int64
	}{{0, 1000, 1}, {3, 1000, 1}, {5, 1000, 4}, {99, 1000, 7}, {0, 899, 4}, {0, 600, 4}, {0, 599, 7}, {0, 1, 7}} {
		a := open(t, newPath(t))
		for second := int64(1); second <= 9; second++ {
			check(t, a.AddFrame(t.Context(), Frame{At: time.Unix(second, 0), Whole: second%3 == 1, Data: make([]byte, 100)}))
		}
		check(t, a.PruneFrames(t.Context(), time.Unix(test.before, 0), test.bytes))
		for second := int64(1); second <= 9; second++ {
			frames, err := a.Frames(t.Context(), Period{always.From, time.Unix(second, 0)})
			want := int(second-1)%3 + 1
			if second < test.oldest {
				want = 0
			}
			if err != nil || len(frames) != want {
				t.Errorf("%+v: second %d has %d frames, want %d (%v)", test, second, len(frames), want, err)
			}
		}
	}
}
