package archive

import (
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"servescope/collector/fleet"
)

func sizeWithLog(path string) int64 { return fileSize(path) + fileSize(path+"-wal") }

// churn records a poll at which ten Instances of 3 kB vanish.
func churn(t *testing.T, a *Archive, second int64) {
	t.Helper()
	poll := Poll{Session: time.Unix(1, 0), At: time.Unix(second, 0)}
	var gone []*fleet.Instance
	for i := range 10 {
		in := &fleet.Instance{Key: fleet.Key{ID: fmt.Sprint(second, "-", i)}, State: fleet.Gone, Model: strings.Repeat("m", 3000)}
		place := fleet.Place{Instance: in.Key}
		gone, poll.Events = append(gone, in), append(poll.Events, fleet.Event{At: poll.At, Place: place, Kind: fleet.Vanished})
		poll.Findings = append(poll.Findings, FindingRecord{Raised: poll.At, Episode: fleet.Episode{LastSeen: poll.At, Finding: fleet.Finding{Rule: "r", Place: place}}})
	}
	check(t, errors.Join(a.Save(t.Context(), poll.At, gone), a.Record(t.Context(), poll),
		a.AddFrame(t.Context(), Frame{At: poll.At, Whole: true, Data: make([]byte, 20_000)})))
}

func TestAFullArchiveLosesTheOldestOfEachKindAndSaysSo(t *testing.T) {
	const limit, last = 1 << 20, 120
	path := newPath(t)
	a := open(t, path)
	a.LimitSize(limit)
	save(t, a, 1, fleet.Key{ID: "listed"}, fleet.Alive)
	for second := int64(2); second <= last; second++ {
		if churn(t, a, second); sizeWithLog(path) > limit*5/4 {
			t.Fatalf("after %d polls it takes %d bytes, over the limit of %d", second, sizeWithLog(path), limit)
		}
	}
	trimmed, err := a.Trimmed(t.Context())
	check(t, err)
	for id, want := range map[string]bool{
		"listed": true, fmt.Sprint(last, "-0"): true, "2-0": false, fmt.Sprint(trimmed.Instances.Unix()+1, "-0"): true,
	} {
		if in, err := a.Find(t.Context(), id, ""); err != nil || (in != nil) != want {
			t.Errorf("Instance %s is kept: %t, want %t (%v)", id, in != nil, want, err)
		}
	}
	_, findings, err := a.Episodes(t.Context(), fleet.FindingFilter{}, always, 0, 1)
	if want := int(last-trimmed.Events.Unix()) * 10; err != nil || findings != want || want == 0 {
		t.Errorf("%d findings are left, want the %d since %s (%v)", findings, want, trimmed.Events, err)
	}
	if frames, err := a.Frames(t.Context(), always); err != nil || len(frames) != 1 {
		t.Errorf("the last frame is gone (%v)", err)
	}
}

func TestTheInstancesThatAnOpenFindingRestsOnAreDeletedLast(t *testing.T) {
	a := open(t, newPath(t))
	a.LimitSize(1 << 20)
	crashed, last := fleet.Key{ID: "crashed"}, fleet.Key{Proxy: "emptied", ID: "last"}
	save(t, a, 1, fleet.Key{Proxy: "emptied", ID: "earlier"}, fleet.Gone)
	save(t, a, 2, crashed, fleet.Gone)
	save(t, a, 2, last, fleet.Gone)
	holds := FindingRecord{Raised: time.Unix(2, 0), Episode: fleet.Episode{Finding: fleet.Finding{Rule: "r", Place: fleet.Place{Instance: crashed}}}}
	check(t, a.Record(t.Context(), Poll{Session: time.Unix(1, 0), At: time.Unix(2, 0), Findings: []FindingRecord{holds}}))
	for second := int64(3); second < 60; second++ {
		churn(t, a, second)
	}
	for id, want := range map[string]bool{"crashed": true, "last": true, "earlier": false} {
		if in, err := a.Find(t.Context(), id, ""); err != nil || (in != nil) != want {
			t.Errorf("Instance %s is kept: %t, want %t (%v)", id, in != nil, want, err)
		}
	}
	if open, err := a.InterruptFindings(t.Context(), time.Hour); err != nil || len(open) != 1 {
		t.Errorf("%d findings are open, want 1 (%v)", len(open), err)
	}
}

// The time of an Xid is that of its host's clock.
func TestAnEventFromAWrongClockDoesNotEndTheLimit(t *testing.T) {
	const limit, last = 256 << 10, 100
	path := newPath(t)
	a := open(t, path)
	a.LimitSize(limit)
	record := func(second, at int64, events int) {
		poll := Poll{Session: time.Unix(1, 0), At: time.Unix(second, 0)}
		for i := range events {
			poll.Events = append(poll.Events, fleet.Event{At: time.Unix(at, 0), Kind: fleet.XidRaised, Detail: fmt.Sprintf("%0100d", i)})
		}
		check(t, a.Record(t.Context(), poll))
	}
	record(1, 1e9, 1000)
	for second := int64(2); second <= last; second++ {
		record(second, second, 50)
	}
	trimmed, err := a.Trimmed(t.Context())
	check(t, err)
	if size := sizeWithLog(path); size > limit*5/4 || trimmed.Events.Unix() > last {
		t.Errorf("it takes %d bytes of %d, and says that the events before %s are deleted", size, limit, trimmed.Events)
	}
}

func TestSpaceIsGivenBack(t *testing.T) {
	for name, free := range map[string]func(*Archive){
		"under a lower limit": func(a *Archive) { a.LimitSize(512 << 10) },
		"past the retention": func(a *Archive) {
			a.LimitSize(8 << 20)
			check(t, errors.Join(a.Prune(t.Context(), time.Unix(100, 0)), a.PruneFrames(t.Context(), time.Unix(100, 0), 0)))
		},
	} {
		// The first round begins with a file without auto_vacuum, as version 1 wrote them.
		path := newPath(t)
		a := open(t, path)
		for round := range 2 {
			a.LimitSize(0)
			for second := range int64(60) {
				churn(t, a, second+1)
			}
			free(a)
			if churn(t, a, 100); sizeWithLog(path) > 640<<10 {
				t.Errorf("%s, round %d: %d bytes are left", name, round, sizeWithLog(path))
			}
		}
	}
}

func TestRecallBoundsTheGoneOfEachSource(t *testing.T) {
	a := open(t, newPath(t))
	for i, second := range []int64{2, 3, 3, 4} {
		save(t, a, second, fleet.Key{Proxy: "busy", ID: fmt.Sprint("gone", i)}, fleet.Gone)
	}
	save(t, a, 2, fleet.Key{Proxy: "quiet", ID: "last"}, fleet.Gone)
	save(t, a, 2, fleet.Key{Proxy: "busy", ID: "listed"}, fleet.Alive)
	save(t, a, 1, fleet.Key{Proxy: "quiet", ID: "old"}, fleet.Gone)
	recalled, err := a.Recall(t.Context(), time.Unix(1, 0), 2)
	check(t, err)
	var ids []string
	for _, in := range recalled {
		ids = append(ids, in.ID)
	}
	if got, want := strings.Join(ids, " "), "listed gone1 gone2 gone3 last"; got != want {
		t.Errorf("recalled %s, want %s", got, want)
	}
}

func TestAnUnreadableRecordDoesNotStopTheMigration(t *testing.T) {
	path := filepath.Join(t.TempDir(), File)
	db, err := sql.Open("sqlite", path)
	check(t, err)
	_, err = db.ExecContext(t.Context(), versionOne+`; INSERT INTO instances VALUES ('', 'broken', 1, '{')`)
	check(t, errors.Join(err, db.Close()))
	if in, err := open(t, path).Find(t.Context(), "a", ""); in == nil {
		t.Errorf("the other record is lost (%v)", err)
	}
}

func TestBaselinesKeepToTheirSizeAndLoseThoseOfInstancesFirst(t *testing.T) {
	const limit = 256 << 10
	path := filepath.Join(t.TempDir(), BaselinesFile)
	b, err := OpenBaselines(t.Context(), path)
	check(t, err)
	defer b.Close()
	b.LimitSize(limit)
	check(t, b.Save(t.Context(), time.Unix(0, 0), map[string][]byte{"class a": {1}, "model deleted": {1}}))
	for i := range int64(300) {
		check(t, b.Save(t.Context(), time.Unix(i+1, 0), map[string][]byte{
			fmt.Sprint("instance ", i): []byte(strings.Repeat(rand.Text(), 100)), "model deleted": nil,
		}))
	}
	kept, err := b.Load(t.Context())
	check(t, err)
	if size := sizeWithLog(path); size > limit*5/4 || kept["class a"] == nil || kept["instance 299"] == nil || kept["model deleted"] != nil {
		t.Errorf("%d baselines take %d bytes, or the wrong ones are kept", len(kept), size)
	}
}

// Each start of the write-ahead log is what a kill at some moment would leave.
func TestAKillAtAnyPointOfTheUpgradeLosesNothing(t *testing.T) {
	const instances = 40
	path := newPath(t)
	old, err := openSchema(t.Context(), path, migrations[:1])
	check(t, err)
	defer old.Close()
	for second := range int64(instances / 10) {
		churn(t, old, second+1)
	}
	old.emptyLog(t.Context())
	file, err := os.ReadFile(path)
	check(t, err)
	check(t, old.migrate(t.Context(), migrations))
	_, err = old.db.ExecContext(t.Context(), enableShrinking)
	check(t, err)
	log, err := os.ReadFile(path + "-wal")
	check(t, err)

	const step = 3 * 4096
	for written := 0; written < len(log)+step; written += min(step, 2048+written/4) {
		killed := filepath.Join(t.TempDir(), File)
		check(t, errors.Join(os.WriteFile(killed, file, 0o600), os.WriteFile(killed+"-wal", log[:min(written, len(log))], 0o600)))
		a := open(t, killed)
		recalled, noInstances := a.Recall(t.Context(), time.Unix(0, 0), instances)
		_, events, noEvents := a.Events(t.Context(), fleet.Key{}, always, 0, 1)
		if err := errors.Join(noInstances, noEvents, a.Close()); err != nil || len(recalled) != instances || events != instances {
			t.Fatalf("after %d of %d bytes: %d Instances and %d events, want %d (%v)", written, len(log), len(recalled), events, instances, err)
		}
	}
}
