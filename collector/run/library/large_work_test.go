package library

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"servescope/collector/fleet"
	"servescope/collector/run"
	"servescope/collector/run/aiperf/aiperftest"
)

func TestALargeRebuildBlocksNoOtherRunAndOutlastsItsFirstViewer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLibrary(t, t.TempDir())
		importStale := func(content string, bytes int64) string {
			return must(l.update(t.Context(), importOne(t, l, tree{records: content}.write(t)).ID, func(info *run.Info) error {
				info.Version, info.Originals[0].Bytes = 0, bytes
				return nil
			})).ID
		}
		large, small := importStale(threeRecords, largeBytes+1), importStale(manyRecords(5), 1)
		l.largeWork <- struct{}{} // so that the large one cannot end yet

		var paused int
		first, leave := context.WithCancel(run.WithPause(t.Context(), func(_ context.Context, slow func() error) error {
			paused++
			return slow()
		}))
		results := make(chan error)
		for _, ctx := range []context.Context{first, t.Context()} {
			go func() {
				_, err := l.Load(ctx, large)
				results <- err
			}()
			synctest.Wait()
		}
		equal(t, "the other run's requests", must(l.Load(first, small)).Summary.Client.Requests, 5)
		if paused != 1 {
			t.Errorf("%d waits were paused, want that for the large run", paused)
		}
		if leave(); !errors.Is(<-results, context.Canceled) {
			t.Error("the first viewer did not leave")
		}
		<-l.largeWork
		check(t, <-results)
		if info := must(l.runs.Info(t.Context(), large)); info.Version == 0 || info.RebuildError != "" || info.Revision != 3 {
			t.Errorf("version %d, revision %d, error %q, want one rebuild", info.Version, info.Revision, info.RebuildError)
		}
	})
}

func TestOneLargeRunIsDerivedAtATime(t *testing.T) {
	// The file is small until it is unpacked.
	large := gzipped(threeRecords + strings.Repeat(strings.Repeat(" ", 1<<10)+"\n", largeBytes>>10))
	synctest.Test(t, func(t *testing.T) {
		l := newLibrary(t, t.TempDir())
		wantWait := func(what string, work func() error) {
			l.largeWork <- struct{}{}
			done := make(chan error, 1)
			go func() { done <- work() }()
			if synctest.Wait(); len(done) > 0 {
				t.Errorf("%s did not wait", what)
			}
			importOne(t, l, tree{records: aiperftest.Record("profiling", len(what), 1)}.write(t))
			<-l.largeWork
			if check(t, <-done); len(l.largeWork) > 0 {
				t.Fatalf("%s kept its turn", what)
			}
		}
		var results []Result
		path := tree{records + ".gz": large}.write(t)
		wantWait("an import", func() (err error) {
			results, err = importPath(t, l, path)
			return err
		})
		wantWait("a recompute", func() error {
			_, err := l.Recompute(t.Context(), results[0].ID, nil)
			return err
		})
	})
}

func TestSettingsThatWaitForALargeRunKeepNobodyFromWriting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, r := load(t, tree{records: threeRecords}.write(t))
		storeAsOld(t, l, r.ID, run.Data{Requests: r.Data.Requests})
		must(l.update(t.Context(), r.ID, func(info *run.Info) error {
			info.Summary.Client.Requests = fleet.Known(largeRequests)
			return nil
		}))
		l.largeWork <- struct{}{} // another run is being rebuilt
		done := make(chan error)
		go func() {
			_, err := l.Configure(t.Context(), r.ID, run.Settings{Offload: new(true)})
			done <- err
		}()
		synctest.Wait()
		must(l.Rename(t.Context(), r.ID, "written"))
		<-l.largeWork
		check(t, <-done)
		if info := must(l.Info(t.Context(), r.ID)); info.Name != "written" || info.Settings.Offload == nil {
			t.Errorf("got the name %q and %+v", info.Name, info.Settings)
		}
	})
}
