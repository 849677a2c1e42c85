package history

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/source"
	"servescope/collector/timeseries"
)

func (f *fixture) embedded() *embedded { return f.backend.(*embedded) }

func (f *fixture) bytesOnDisk() (size int64) {
	check(f.t, filepath.WalkDir(f.dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		size += info.Size()
		return err
	}))
	return size
}

// noise returns the fleet's CPU at 1, and that of some Instances at random.
func noise(random *rand.Rand, from, instances int) []fleet.Sample {
	samples := []fleet.Sample{cpu(fleet.WholeFleet, 1)}
	for i := range instances {
		samples = append(samples, cpu(fleet.Key{ID: fmt.Sprint(from + i)}.Scope(), random.Float64()))
	}
	return samples
}

func TestTheLogAndTheHeadCountTowardsTheSize(t *testing.T) {
	t.Parallel()
	const limit = 4 << 20
	f, random := newFixture(t), rand.New(rand.NewPCG(1, 2))
	f.limits.Bytes = limit
	f.restart()
	// These 20 minutes would take three times the limit in the log.
	for at := s; at <= 20*m; at += s {
		if f.write(at, noise(random, 0, 1000)...); at%(10*s) != 0 {
			continue
		}
		if f.embedded().compaction.wait(); f.bytesOnDisk() > limit*5/4 {
			t.Fatalf("after %s it takes %d bytes, over the limit of %d", at, f.bytesOnDisk(), limit)
		}
	}
	if status := f.Status(); status.Held < 2*m || status.Held > 10*m || status.TotalLost() > 0 {
		t.Errorf("it holds %s and lost %d samples, want a few minutes and none", status.Held, status.TotalLost())
	}
	f.restart()
	f.wantCPU(fleet.WholeFleet, timeseries.Max, window(18*m, 20*m, 60), "1")
}

func TestAFleetThatDoesNotFitKeepsItsTotals(t *testing.T) {
	t.Parallel()
	f, random := newFixture(t), rand.New(rand.NewPCG(1, 2))
	f.limits.Bytes = 1 << 20
	f.restart()
	for at := 10 * s; at <= m; at += 10 * s {
		f.write(at, noise(random, 0, 5000)...)
	}
	f.wantCPU(fleet.WholeFleet, timeseries.Max, window(0, m, 6), "1")
	if series, warnings := f.embedded().db.Head().NumSeries(), fmt.Sprint(f.Warnings()); series != 1 || !strings.Contains(warnings, "only its totals") {
		t.Errorf("it has %d series, and warns %s", series, warnings)
	}
}

func TestTheSeriesOfGoneInstancesLeaveMemoryAndCanBeRead(t *testing.T) {
	t.Parallel()
	const live, perMinute = 200, 30
	f := newFixture(t)
	sink := NewSink(f.Store)
	for minute := range 70 {
		update := source.Update{Snapshot: &fleet.Snapshot{At: epoch.Add(time.Duration(minute)*m + s)}}
		for i := range live {
			update.Snapshot.Instances = append(update.Snapshot.Instances, &fleet.Instance{
				Key: fleet.Key{ID: fmt.Sprint(minute*perMinute + i)}, State: fleet.Alive, Liveness: fleet.Liveness{ReadAt: update.Snapshot.At},
			})
		}
		for range perMinute {
			update.Events = append(update.Events, fleet.Event{Kind: fleet.Vanished})
		}
		update.Snapshot.Seal(fleet.Engines{})
		check(t, sink.Write(t.Context(), update))
		f.embedded().compaction.wait()
		if series := f.embedded().db.Head().NumSeries(); series > 2*live {
			t.Fatalf("after %d minutes %d series are in memory, for %d Instances", minute, series, live)
		}
	}
	if blocks := len(f.embedded().db.Blocks()); blocks > 4 {
		t.Errorf("there are %d blocks, want each half hour's merged", blocks)
	}
	series, err := f.Read(t.Context(), timeseries.Query{Metric: fleet.AliveInstances, Scope: fleet.Key{ID: "0"}.Scope(), Window: window(0, 5*m, 5), Fold: timeseries.Max})
	if err != nil || len(series) != 1 {
		t.Errorf("the first Instance has %d series (%v)", len(series), err)
	}
}
