package main

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/collector/demo"
	"servescope/collector/fleet"
	"servescope/collector/history"
)

// buildProgram returns the real binary, which is smaller than the test's own.
func buildProgram(t testing.TB) string {
	binary := filepath.Join(t.TempDir(), "servescope")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	return binary
}

// meter stands in front of a Proxy, and counts what it is asked and how long it takes to answer.
type meter struct {
	url                   string
	requests, lists, busy atomic.Int64
}

func newMeter(b *testing.B, proxy string) *meter {
	m, relay := &meter{}, httputil.NewSingleHostReverseProxy(must(url.Parse(proxy))(b))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		started := time.Now()
		relay.ServeHTTP(w, r)
		m.busy.Add(int64(time.Since(started)))
		m.requests.Add(1)
		if r.URL.Path == fake.ListPath {
			m.lists.Add(1)
		}
	}))
	b.Cleanup(server.Close)
	m.url = server.URL
	return m
}

// watchedFleet is a console, as a process of its own, on simulated Instances of 8 GPUs.
type watchedFleet struct {
	*console
	process procfs.Proc
	meters  []*meter
	asked   int
}

func watchFleet(b *testing.B, binary string, instances, proxies int, args ...string) *watchedFleet {
	simulated := must(demo.Start(demo.Config{Instances: instances, Proxies: proxies, Uniform: true}))(b)
	b.Cleanup(func() { simulated.Close() })
	dataDir := b.TempDir()
	fillHistory(b, dataDir)

	w := &watchedFleet{}
	args = append(args, "--listen", "127.0.0.1:0", "--data-dir", dataDir, "--scheduler", simulated.Scheduler)
	for _, proxy := range simulated.Proxies {
		m := newMeter(b, proxy)
		w.meters, args = append(w.meters, m), append(args, "--proxy", m.url)
	}
	command := exec.CommandContext(b.Context(), binary, args...)
	w.console = startCommand(b, command)
	w.process = must(procfs.NewProc(command.Process.Pid))(b)
	eventually(b, func() string {
		var listed struct{ Total int }
		if w.Decode("/api/v1/instances?limit=1&q=8x", &listed); listed.Total != instances {
			return fmt.Sprintf("%d of %d Instances have their GPUs", listed.Total, instances)
		}
		return ""
	})
	return w
}

// fillHistory writes 15 minutes of noise, which compresses worse than any real curve.
func fillHistory(b *testing.B, dataDir string) {
	store := must(history.Open(filepath.Join(dataDir, "history"), history.Limits{Retention: time.Hour}, slog.New(slog.DiscardHandler)))(b)
	defer store.Close()
	random, now := rand.New(rand.NewPCG(1, 2)), time.Now()
	for at := now.Add(-15 * time.Minute); at.Before(now); at = at.Add(3 * time.Second) {
		var samples []fleet.Sample
		for metric, highest := range map[fleet.Metric]float64{
			fleet.CPUPercent: 100, fleet.MemoryPercent: 100, fleet.GPUPercent: 100, fleet.NetworkRx: 3e6, fleet.NetworkTx: 1e6,
			fleet.AliveInstances: 1000, fleet.StaleInstances: 50, fleet.InflightRequests: 8000, fleet.PendingPrefills: 2000,
		} {
			samples = append(samples, fleet.Sample{Metric: metric, Scope: fleet.WholeFleet, Value: highest * random.Float64()})
		}
		if err := store.Append(b.Context(), at, samples); err != nil {
			b.Fatal(err)
		}
	}
}

// polledPaths returns what a browser on the overview asks for at each poll.
func (w *watchedFleet) polledPaths(query string) (paths []string) {
	for _, part := range w.Page("/?" + query).All("div") {
		if path, own, _ := strings.Cut(part.Attribute("hx-get"), "?"); path != "" {
			paths = append(paths, path+"?"+query+"&"+own)
		}
	}
	return paths
}

// poll returns the bytes that one poll sends, compressed and with headers.
func (w *watchedFleet) poll(paths []string) int {
	var sent bytes.Buffer
	for _, path := range paths {
		reply := w.Get(path, "Accept-Encoding", "gzip")
		if reply.Header.Get("Content-Encoding") != "gzip" || reply.Header.Write(&sent) != nil {
			w.T.Errorf("%s: %d %.200s", path, reply.Status, reply.Body)
		}
		sent.WriteString(reply.Body)
	}
	return sent.Len()
}

// view keeps one viewer on the overview.
func (w *watchedFleet) view(duration time.Duration) {
	paths := w.polledPaths("view=cards")
	for end := time.Now().Add(duration); time.Now().Before(end); time.Sleep(time.Second) {
		w.poll(paths)
	}
}

// unseen makes a path differ from every earlier one, so that it is rendered afresh.
func (w *watchedFleet) unseen(path string) string {
	w.asked++
	return fmt.Sprintf("%s&unseen=%d", path, w.asked)
}

// renderMs spreads its renders over two polls, so that the result does not depend on whether one poll is being worked on.
func (w *watchedFleet) renderMs(path string) float64 {
	return medianOf(31, func() float64 {
		time.Sleep(200 * time.Millisecond)
		started := time.Now()
		w.Body(w.unseen(path))
		return time.Since(started).Seconds() * 1000
	})
}

func medianOf(times int, measure func() float64) float64 {
	values := make([]float64, times)
	for i := range values {
		values[i] = measure()
	}
	slices.Sort(values)
	return values[times/2]
}

func (w *watchedFleet) residentMiB() (now, peak float64) {
	status := must(w.process.NewStatus())(w.T)
	return float64(status.VmRSS) / (1 << 20), float64(status.VmHWM) / (1 << 20)
}

func (w *watchedFleet) cpuSeconds() float64 { return must(w.process.Stat())(w.T).CPUTime() }
