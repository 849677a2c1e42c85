package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/collector/fleet"
	"servescope/collector/history"
)

// fillInstancesWeek writes seven days of one Instance's TTFT, which has no rollups and so is the costliest chart.
func fillInstancesWeek(b *testing.B, dir string, in fleet.Key) {
	const week = 7 * 24 * time.Hour
	store := must(history.Open(dir, history.Limits{Retention: week}, slog.New(slog.DiscardHandler)))(b)
	defer store.Close()
	samples := []fleet.Sample{{Metric: fleet.TTFT.Metric(), Scope: in.Scope()}, {Metric: fleet.TTFT.SumMetric(), Scope: in.Scope()}}
	for i := range 12 {
		bucket := fleet.Bucket{Low: float64(i) / 10, High: float64(i+1) / 10}
		samples = append(samples, fleet.Sample{Metric: fleet.TTFT.BucketMetric(), Scope: in.Scope(), Part: bucket.Part()})
	}
	random := rand.New(rand.NewPCG(1, 2))
	for at := time.Now().Add(-week); at.Before(time.Now()); at = at.Add(3 * time.Second) {
		for i := range samples {
			samples[i].Value = float64(random.IntN(20))
		}
		if err := store.Append(b.Context(), at, samples); err != nil {
			b.Fatal(err)
		}
	}
	for blocks, newest := blocksIn(dir); blocks > 25 || time.Since(newest) > time.Hour; blocks, newest = blocksIn(dir) {
		time.Sleep(time.Second)
	}
}

// BenchmarkAbandonedCharts has 100 viewers ask for 7-day charts of their own for 15 s, and leave each after 3 s.
func BenchmarkAbandonedCharts(b *testing.B) {
	const viewers, rounds, timeout = 100, 5, 3 * time.Second
	proxy, dataDir := fake.NewProxy(b, fake.Fleet(20)...), b.TempDir()
	fillInstancesWeek(b, filepath.Join(dataDir, "history"), fleet.Key{Proxy: proxy.Address, ID: "node-000"})
	command := exec.CommandContext(b.Context(), buildProgram(b), "--listen", "127.0.0.1:0", "--data-dir", dataDir, "--proxy", proxy.Address)
	w := &watchedFleet{console: startCommand(b, command)}
	w.process = must(procfs.NewProc(command.Process.Pid))(b)
	if points := w.History("signal=ttft&range=7d&instance=node-000"); len(points) < 600 {
		b.Fatalf("the week has only %d points", len(points))
	}
	quietMs := w.renderMs("/?view=cards")
	_, before := w.residentMiB()

	var viewing sync.WaitGroup
	for viewer := range viewers {
		viewing.Go(func() {
			for round := range rounds {
				ctx, leave := context.WithTimeout(b.Context(), timeout)
				url := fmt.Sprintf("%s/charts/ttft.svg?instance=node-000&range=7d&width=%d", w.URL, 700+viewer*rounds+round)
				request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil) // the URL is valid
				if reply, err := http.DefaultClient.Do(request); err == nil {
					_, _ = io.Copy(io.Discard, reply.Body)
					reply.Body.Close()
				}
				<-ctx.Done()
				leave()
			}
		})
	}
	time.Sleep(timeout)
	busyMs := w.renderMs("/?view=cards")
	viewing.Wait()
	cpu := w.cpuSeconds()
	time.Sleep(timeout)
	_, peak := w.residentMiB()
	report(b, "overview-ms", busyMs, 0)
	report(b, "overview/quiet", busyMs/quietMs, 0)
	report(b, "peak-RSS-MiB", peak, 0)
	report(b, "peak/before", peak/before, 2)
	report(b, "cpu-s-afterwards", w.cpuSeconds()-cpu, 0.5)
}
