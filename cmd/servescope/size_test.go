package main

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"servescope/collector/archive"
)

// watchFolder measures a folder again and again, also in the middle of a write, until largest is called.
func watchFolder(dir string) (largest func() int64) {
	var most int64
	var watching sync.WaitGroup
	stop := make(chan struct{})
	watching.Go(func() {
		for ticks := time.Tick(10 * time.Millisecond); ; {
			select {
			case <-stop:
				return
			case <-ticks:
				most = max(most, folderBytes(dir))
			}
		}
	})
	return func() int64 {
		close(stop)
		watching.Wait()
		return most
	}
}

// fillToTheLimit replaces some of a fleet's engines at each poll, and returns the largest size of the folder.
func fillToTheLimit(t testing.TB, limit int64, engines, replaced int, duration, every time.Duration) (largest int64, c *steppedConsole) {
	clock, dir := newSimulatedClock(), t.TempDir()
	targets := simulateTargets(t, clock, engines)
	c = startStepped(t, clock, "--data-dir", dir, "--targets", targets.path, fmt.Sprintf("--retention-size=%dB", limit))
	c.beforePoll = func() { targets.replaceUpTo(targets.replaced + replaced) }
	watched := watchFolder(dir)
	defer func() { largest = watched() }()
	c.run(duration, every)
	return 0, c
}

func TestTheFolderKeepsToItsSizeUnderChurn(t *testing.T) {
	t.Parallel()
	const limit = 4 << 20
	largest, c := fillToTheLimit(t, limit, 20, 8, 50*time.Minute, 15*time.Second)
	if largest > limit*5/4 {
		t.Errorf("the folder reached %d bytes, over the limit of %d", largest, limit)
	}
	wantPhrases(t, c.body("/api/v1/events"), "deleted to stay within --retention-size")
	wantPhrases(t, c.body("/"), "History now holds")
	wantNoPhrases(t, c.body("/"), "not being", "could not be", "too small")
	c.stop()
}

func TestALowerSizeIsReachedAfterARestart(t *testing.T) {
	t.Parallel()
	const limit = 2 << 20
	clock, dir := newSimulatedClock(), t.TempDir()
	targets := simulateTargets(t, clock, 40)
	c := startStepped(t, clock, "--data-dir", dir, "--targets", targets.path)
	c.beforePoll = func() { targets.replaceUpTo(targets.replaced + 4) }
	c.run(15*time.Minute, 15*time.Second)
	c.stop()
	baselines := func() int64 { return must(os.Stat(filepath.Join(dir, archive.BaselinesFile)))(t).Size() }
	if size := folderBytes(dir); size < 2*limit || baselines() < limit/100*baselinesShare*2 {
		t.Fatalf("the folder has only %d bytes, and the baselines %d", size, baselines())
	}

	// It now watches nothing, so no store has anything to save.
	writeFile(t, targets.path, "[]")
	clock.ns.Add(int64(25 * time.Hour))
	c = startStepped(t, clock, "--data-dir", dir, "--targets", targets.path, fmt.Sprintf("--retention-size=%dB", limit))
	c.run(time.Minute, defaultPoll)
	c.stop()
	if size := folderBytes(dir); size > limit*5/4 || baselines() > limit/100*baselinesShare*5/4 {
		t.Errorf("the folder has %d bytes and the baselines %d, under a limit of %d", size, baselines(), limit)
	}
}

// BenchmarkFolderSize has no live requests, so their share counts as taken.
func BenchmarkFolderSize(b *testing.B) {
	const limit = 20 << 20
	for _, load := range []struct {
		engines, replaced int
		duration, every   time.Duration
	}{{200, 30, 4 * time.Hour, time.Minute}, {200, 2, 20 * time.Minute, defaultPoll}, {1000, 100, 30 * time.Minute, time.Minute}} {
		b.Run(fmt.Sprintf("%d-engines-%d-replaced-every-%s", load.engines, load.replaced, load.every), func(b *testing.B) {
			largest, c := fillToTheLimit(b, limit, load.engines, load.replaced, load.duration, load.every)
			c.stop()
			report(b, "largest/limit", float64(largest)/limit+liveShare/100.0, 1.25)
		})
	}
}
