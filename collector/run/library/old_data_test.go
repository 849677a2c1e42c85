package library

import (
	"bufio"
	"encoding/gob"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"servescope/collector/archive"
	"servescope/collector/fleet"
	"servescope/collector/run"
	"servescope/collector/run/aiperf/aiperftest"
)

// storeAsOld replaces a run's Data with a file of an earlier version, which has no endpoints.
func storeAsOld(t *testing.T, l *Library, id string, outline run.Data, batches ...batch) {
	must(l.withDraft(func(d *archive.Draft) (run.Info, error) {
		derived := must(d.Write(".gob.gz", func(file *os.File) error {
			packed := newGzipWriter(file)
			encoder := gob.NewEncoder(packed)
			for _, value := range []any{outline, 0, 0} {
				check(t, encoder.Encode(value))
			}
			for _, b := range batches {
				check(t, encoder.Encode(b))
			}
			return packed.Close()
		}))
		return d.Commit(t.Context(), id, func(info *run.Info) error {
			info.Derived, info.Version, info.TriedVersion = derived, 1, 1
			return nil
		})
	}))
}

func TestAnOldRunThatCannotBeRebuiltKeepsItsRequests(t *testing.T) {
	l, r := load(t, tree{records: aiperftest.Record("warmup", 0, 1) + manyRecords(50)}.write(t))
	check(t, os.Remove(l.runs.Path(r.Originals[0].Kept)))
	profiling, warmup := r.Data.Requests[run.Profiling], r.Data.Requests[run.Warmup]
	reopen := func(outline run.Data, batches ...batch) *run.Run {
		storeAsOld(t, l, r.ID, outline, batches...)
		return must(l.Get(t.Context(), r.ID))
	}
	for name, old := range map[string]*run.Run{
		"whole":      reopen(run.Data{Requests: r.Data.Requests}),
		"in batches": reopen(run.Data{}, batch{0, profiling[:20]}, batch{0, profiling[20:]}, batch{1, warmup}),
	} {
		if !isOldFormat(old.Derived) || !reflect.DeepEqual(old.Data.Requests, r.Data.Requests) ||
			!reflect.DeepEqual(old.View(run.Profiling).Summary(fleet.WholeFleet), r.View(run.Profiling).Summary(fleet.WholeFleet)) {
			t.Errorf("%s: %s has %+v", name, old.Derived, old.View(run.Profiling).Summary(fleet.WholeFleet))
		}
	}

	untimed := slices.Clone(profiling)
	for i, request := range profiling {
		untimed[i] = new(*request)
		untimed[i].Start, untimed[i].End = time.Time{}, time.Time{}
	}
	if old := reopen(run.Data{}, batch{2, untimed}); !reflect.DeepEqual(old.Data.Untimed, untimed) || old.View(run.Profiling).Records.Timed() {
		t.Errorf("got %d untimed requests", len(old.Data.Untimed))
	}
}

func TestAnOldFileOfManyRequestsIsNeverDecoded(t *testing.T) {
	l, r := load(t, tree{records: threeRecords}.write(t))
	storeAsOld(t, l, r.ID, run.Data{}) // it has no requests, so any that are found are from the kept file
	must(l.update(t.Context(), r.ID, func(info *run.Info) error {
		info.Summary.Client.Requests = fleet.Known(maxConverted + 1)
		return nil
	}))
	l.retryAt.Store(r.ID, time.Now().Add(time.Hour)) // as in a read-only folder, the rebuild has failed
	if old := must(l.Get(t.Context(), r.ID)); !isOldFormat(old.Derived) || !reflect.DeepEqual(old.Data.Requests, r.Data.Requests) {
		t.Errorf("%s has %d requests", old.Derived, len(old.Data.Requests[run.Profiling]))
	}

	l.cache.drop(r.ID)
	check(t, os.Remove(l.runs.Path(r.Originals[0].Kept)))
	if _, err := l.Load(t.Context(), r.ID); !errors.Is(err, run.ErrUnreadable) || !strings.Contains(err.Error(), "the kept copy of") {
		t.Errorf("without the kept file, got %v", err)
	}
}

func TestAKillDuringARebuildLosesNothing(t *testing.T) {
	dir := t.TempDir()
	l := newLibrary(t, dir)
	r := must(l.Get(t.Context(), importOne(t, l, tree{records: manyRecords(3000)}.write(t)).ID))
	storeAsOld(t, l, r.ID, run.Data{Requests: r.Data.Requests})

	doomed := exec.CommandContext(t.Context(), os.Args[0], "recompute", dir, r.ID, "stall")
	defer must(doomed.StdinPipe()).Close()
	output := must(doomed.StdoutPipe())
	check(t, doomed.Start())
	must(bufio.NewReader(output).ReadString('\n'))
	check(t, doomed.Process.Kill())
	_ = doomed.Wait() // it was killed

	rebuilt := must(newLibrary(t, dir).Get(t.Context(), r.ID))
	if left := must(filepath.Glob(dir + "/import-*")); len(left) != 2 || isOldFormat(rebuilt.Derived) || !reflect.DeepEqual(rebuilt.Data.Requests, r.Data.Requests) {
		t.Errorf("the run has %s and %d requests, and the folder %v", rebuilt.Derived, len(rebuilt.Data.Requests[run.Profiling]), left)
	}
}
