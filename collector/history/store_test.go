package history

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/timeseries"
)

// compact does at once what the store does in the background.
func (f *fixture) compact() {
	f.t.Helper()
	e := f.backend.(*embedded)
	e.compaction.wait()
	check(f.t, e.compact())
}

// blocksOnDisk returns the bytes in block folders.
func (f *fixture) blocksOnDisk() (size int64) {
	for _, pattern := range []string{"[0-9]*/index", "[0-9]*/chunks/*"} {
		files, err := filepath.Glob(filepath.Join(f.dir, pattern))
		check(f.t, err)
		for _, file := range files {
			if info, err := os.Stat(file); err == nil {
				size += info.Size()
			}
		}
	}
	return size
}

func TestBlocksPastTheRetentionAreDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.limits.Retention = 3 * h
	f.restart()
	f.fill(0, 2*h, m, 1)
	f.compact()
	early, err := filepath.Glob(filepath.Join(f.dir, "*", "meta.json"))
	if len(early) == 0 {
		t.Fatalf("no block was written (%v)", err)
	}
	f.fill(2*h, 8*h, m, 2)
	f.compact()
	for _, block := range early {
		if _, err := os.Stat(filepath.Dir(block)); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("%s is still there (%v)", block, err)
		}
	}
	// A longer retention would show them if they were only hidden.
	f.limits.Retention = week
	f.restart()
	f.wantCPU(oneInstance, timeseries.Max, window(0, 8*h, 100), "2")
	if oldest := f.Oldest(epoch.Add(8 * h)).Sub(epoch); oldest < 3*h || oldest > 5*h {
		t.Errorf("history begins at %s, want the last 3 h and at most a few blocks more", oldest)
	}
}

func TestBlocksPastTheSizeAreDeletedOldestFirst(t *testing.T) {
	t.Parallel()
	const limit = 1 << 20
	f, random := newFixture(t), rand.New(rand.NewPCG(1, 2))
	f.limits.Bytes = limit
	f.restart()
	// Noise takes over 6 bytes a sample, so this is more than twice the limit.
	for at := m; at <= 24*h; at += m {
		samples := []fleet.Sample{cpu(oneInstance, float64(at/(12*h)))}
		for i := range 240 {
			samples = append(samples, cpu(fleet.Key{ID: fmt.Sprint(i)}.Scope(), random.Float64()))
		}
		f.write(at, samples...)
		if at%(30*m) == 0 {
			f.compact()
		}
	}
	if size := f.blocksOnDisk(); size == 0 || size > limit {
		t.Errorf("blocks take %d bytes, want some and at most %d", size, limit)
	}
	f.wantCPU(oneInstance, timeseries.Max, window(0, 24*h, 100), "1 2")
}

func TestRecordingResumesWhenTheClockCatchesUp(t *testing.T) {
	onEveryStore(t, func(f *fixture) {
		f.fill(0, 10*m, 10*s, 1)
		for at := 8 * m; at < 10*m; at += m {
			if err := f.Append(f.t.Context(), epoch.Add(at), []fleet.Sample{cpu(oneInstance, 9)}); !strings.Contains(fmt.Sprint(err), "clock was set back") {
				f.t.Errorf("at %s: %v", at, err)
			}
		}
		f.fill(10*m, 15*m, 10*s, 2)
		f.wantCPU(oneInstance, timeseries.Max, window(0, 15*m, 120), "1 2")
		if lost := f.Status().Lost[timeseries.ClockSetBack]; lost != 2 {
			f.t.Errorf("%d samples count as lost, want 2", lost)
		}
	})
}

func TestHistoryFromTheFutureIsSetAside(t *testing.T) {
	t.Parallel()
	// Each simulated half hour costs a block on disk, so the times are no longer than the cases need.
	const setBackTo, end = h, 3*h + 30*m
	for name, test := range map[string]struct {
		// The clock runs from ahead to until, and is then set back.
		ahead, until time.Duration
		restart      bool
	}{
		"within the head":    {setBackTo, setBackTo + 20*m, false},
		"into a block":       {setBackTo, setBackTo + 2*h, false},
		"by years":           {50_000 * h, 50_000*h + 10*m, false},
		"while it was down":  {setBackTo, setBackTo + 2*h, true},
		"by years when down": {50_000 * h, 50_000*h + 10*m, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.fill(0, setBackTo, m, 1)
			f.fill(test.ahead+clockSetBackDelay, test.until+clockSetBackDelay, m, 9)
			f.compact()
			if test.restart {
				f.restart()
			}
			for at := setBackTo; at < setBackTo+clockSetBackDelay; at += m {
				if f.Append(t.Context(), epoch.Add(at), nil) == nil {
					t.Fatalf("the earlier time was accepted at %s", at)
				}
			}
			f.fill(setBackTo+clockSetBackDelay-m, setBackTo+h, m, 2)
			f.wantWarning("has been moved to " + f.dir + "-after-")
			f.fill(setBackTo+h, end, m, 2)
			f.compact()
			f.restart()
			for _, scope := range []fleet.Scope{fleet.WholeFleet, oneInstance} {
				f.wantCPU(scope, timeseries.Max, window(0, end, int(end/rollupWindow)), "1 | 2")
			}

			aside, _ := filepath.Glob(f.dir + "-after-*")
			check(t, f.Close())
			f.dir = aside[0]
			f.open()
			f.wantCPU(oneInstance, timeseries.Max, window(test.ahead+clockSetBackDelay, test.until+clockSetBackDelay, 120), "9")
		})
	}
}

func TestFailedWritesCountAsLost(t *testing.T) {
	f := newFixture(t)
	f.fill(0, m, m, 1)
	wantLost := func(want int, samples ...fleet.Sample) {
		t.Helper()
		err := f.Append(t.Context(), epoch.Add(m), samples)
		if status := f.Status(); err == nil || status.Lost[timeseries.Refused] != want || status.TotalLost() != want {
			t.Errorf("got %v and %v lost, want an error and %d refused", err, status.Lost, want)
		}
	}
	// The TSDB refuses a second value for one instant, and the whole write with it.
	wantLost(2, fleetSample(fleet.AliveInstances, "", 1), cpu(oneInstance, 2))
	check(t, os.Rename(f.dir, f.dir+"-away"))
	wantLost(3, fleetSample(fleet.AliveInstances, "", 1))
	check(t, os.Rename(f.dir+"-away", f.dir))
	f.fill(m, 2*m, m, 1)
	if lost := f.Status().TotalLost(); lost != 3 {
		t.Errorf("%d samples are lost after a good write, want 3", lost)
	}
}

func TestAFailedRollupIsTriedAgain(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	// The first window is given up once the second has ended.
	for failures, want := range map[time.Duration]string{1: "5 10 15 20", 5: "5 10 15 20", 7: "10 15 20"} {
		f := newFixture(t)
		for minute := time.Duration(1); minute <= 21; minute++ {
			// A cancelled context fails the rollup's read, but not the write.
			ctx := t.Context()
			if minute > 5 && minute <= 5+failures {
				ctx = cancelled
			}
			err := f.Append(ctx, epoch.Add(minute*m), []fleet.Sample{cpu(fleet.WholeFleet, float64((minute+4)/5))})
			if minute == 6 && !errors.Is(err, context.Canceled) {
				t.Fatalf("the rollup gave %v", err)
			}
		}
		f.wantCPU(fleet.WholeFleet, timeseries.Sum, window(0, 20*m, 4), want)
	}
}
