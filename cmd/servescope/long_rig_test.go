package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/spf13/pflag"

	"servescope/collector"
	"servescope/collector/engine"
	"servescope/collector/finding"
	"servescope/handlers"
)

// asSteppedConsole is the variable that makes the test binary act as a console on a simulated clock. Its
// value is the folder for profiles, or "-".
const asSteppedConsole = "RUN_AS_STEPPED_CONSOLE"

var profileDir = flag.String("long.profiles", "-", "a folder for the CPU and heap profiles of consoles on a simulated clock")

// slowPoll is the time between the polls that only let time pass.
const slowPoll = 3 * time.Minute

type simulatedClock struct{ ns atomic.Int64 }

func newSimulatedClock() *simulatedClock {
	var c simulatedClock
	c.ns.Store(time.Date(2026, 1, 5, 0, 0, 1, 0, time.UTC).UnixNano())
	return &c
}

func (c *simulatedClock) now() time.Time { return time.Unix(0, c.ns.Load()) }

// stepRequest asks a stepped console for a poll at a time, or else for a page.
type stepRequest struct {
	At   time.Time
	Path string
}

type stepReply struct {
	Status int
	Body   string
}

// runSteppedConsole runs the real loop, sources, stores and routes, as its standard input says.
func runSteppedConsole() error {
	s, flags, clock := defaultSettings(), pflag.NewFlagSet("", pflag.ContinueOnError), &simulatedClock{}
	s.register(flags)
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var request stepRequest
	if err := cmp.Or(flags.Parse(os.Args[1:]), requests.Decode(&request)); err != nil {
		return err
	}
	clock.ns.Store(request.At.UnixNano())
	tuneGarbageCollector()
	var cleanup closers
	loop, routes, err := connectStepped(s, clock, &cleanup)
	if err != nil {
		return err
	}
	if err := startProfiles(os.Getenv(asSteppedConsole), &cleanup); err != nil {
		return err
	}
	for ; err == nil; err = requests.Decode(&request) {
		reply := httptest.NewRecorder()
		if request.Path == "" {
			clock.ns.Store(request.At.UnixNano())
			loop.Step(context.Background())
		} else {
			routes.ServeHTTP(reply, httptest.NewRequestWithContext(context.Background(), http.MethodGet, "http://127.0.0.1"+request.Path, nil))
		}
		if err := replies.Encode(stepReply{reply.Code, reply.Body.String()}); err != nil {
			return err
		}
	}
	defer runtime.KeepAlive(routes) // for the heap profile
	return cleanup.close()
}

func connectStepped(s *settings, clock *simulatedClock, cleanup *closers) (*collector.Collector, http.Handler, error) {
	ctx, log := context.Background(), slog.New(slog.DiscardHandler)
	options := collector.Options{Interval: s.poll, Retention: time.Duration(s.retention.Duration), Now: clock.now, Log: log}
	thresholds, badThresholds := s.readThresholds()
	client, badClient := s.newClient()
	if err := cmp.Or(badThresholds, badClient, connectSources(s, nil, client, &options, cleanup)); err != nil {
		return nil, nil, err
	}
	for i, source := range options.Sources {
		if _, scrapes := source.(*engine.Scraper); scrapes {
			options.Sources[i] = engine.NewScraper(engine.Config{Interval: slowPoll / 2, Polled: true, Client: client, Now: clock.now})
		}
	}
	stores, err := openStores(ctx, s, thresholds, log, cleanup, os.Stderr)
	if err != nil {
		return nil, nil, err
	}
	options.Assessor = finding.NewAssessor(thresholds)
	stores.connect(ctx, s, &options)
	options.Assessor.Resume(options.Previous.Findings)
	loop := collector.New(options)
	return loop, handlers.New(handlers.Config{
		Snapshot: loop.Snapshot, History: stores.history, Archive: stores.archive, Retention: options.Retention, Now: clock.now,
		Tracing: handlers.Tracing{Traces: stores.traces}, Runs: stores.runs, Thresholds: thresholds, Assessor: options.Assessor,
		Storage: s.storageCaption(stores.folder.Path), Log: log,
	}), nil
}

func startProfiles(dir string, cleanup *closers) error {
	if dir == "-" {
		return nil
	}
	name := filepath.Join(dir, strconv.Itoa(os.Getpid()))
	cpu, badCPU := os.Create(name + ".cpu")
	heap, badHeap := os.Create(name + ".heap")
	cleanup.add(func() error {
		pprof.StopCPUProfile()
		runtime.GC()
		return pprof.WriteHeapProfile(heap)
	})
	return cmp.Or(badCPU, badHeap, pprof.StartCPUProfile(cpu))
}

// steppedConsole is a process of its own, so that its memory and CPU time are apart from the simulator's.
type steppedConsole struct {
	t        testing.TB
	clock    *simulatedClock
	command  *exec.Cmd
	process  procfs.Proc
	requests io.WriteCloser
	replies  *json.Decoder
	// beforePoll, if set, changes the fleet.
	beforePoll func()
}

// startStepped returns after the first poll.
func startStepped(t testing.TB, clock *simulatedClock, args ...string) *steppedConsole {
	command := exec.CommandContext(t.Context(), os.Args[0], args...)
	command.Env, command.Stderr = append(os.Environ(), asSteppedConsole+"="+*profileDir), os.Stderr
	c := &steppedConsole{t: t, clock: clock, command: command, requests: must(command.StdinPipe())(t)}
	c.replies = json.NewDecoder(bufio.NewReader(must(command.StdoutPipe())(t)))
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = command.Wait() }) // the end of the test has killed it, unless stop has been called
	c.process = must(procfs.NewProc(command.Process.Pid))(t)
	c.run(time.Second, time.Second)
	return c
}

func (c *steppedConsole) ask(request stepRequest) (reply stepReply) {
	if err := cmp.Or(json.NewEncoder(c.requests).Encode(request), c.replies.Decode(&reply)); err != nil {
		c.t.Fatalf("the console has ended: %v", err)
	}
	return reply
}

// run polls for a while.
func (c *steppedConsole) run(duration, every time.Duration) {
	for range duration / every {
		if c.clock.ns.Add(int64(every)); c.beforePoll != nil {
			c.beforePoll()
		}
		c.ask(stepRequest{At: c.clock.now()})
	}
}

func (c *steppedConsole) body(path string) string {
	reply := c.ask(stepRequest{Path: path})
	if reply.Status != http.StatusOK {
		c.t.Fatalf("%s: %d %.300s", path, reply.Status, reply.Body)
	}
	return reply.Body
}

func (c *steppedConsole) stop() {
	if err := cmp.Or(c.requests.Close(), c.command.Wait()); err != nil {
		c.t.Fatal(err)
	}
}

func (c *steppedConsole) cpuSeconds() float64 { return must(c.process.Stat())(c.t).CPUTime() }

// takePeakMiB returns the highest resident memory since the last call, mapped files included.
func (c *steppedConsole) takePeakMiB() float64 {
	peak := must(c.process.NewStatus())(c.t).VmHWM
	const resetPeak = "5"
	writeFile(c.t, fmt.Sprintf("/proc/%d/clear_refs", c.process.PID), resetPeak)
	return float64(peak) / (1 << 20)
}

// churningTargets is a file_sd file of engines. Each replacement has a new id and a new URL, which the
// simulator answers as it did the old one.
type churningTargets struct {
	t         testing.TB
	path      string
	addresses []string
	replaced  int
}

func podName(n int) string { return fmt.Sprintf("chat-7d9f6c-%06d", n) }

// replaceUpTo replaces the oldest pods, until so many have gone in all.
func (c *churningTargets) replaceUpTo(gone int) {
	type group struct {
		Targets []string          `json:"targets"`
		Labels  map[string]string `json:"labels"`
	}
	var groups []group
	for n := gone; n < gone+len(c.addresses); n++ {
		groups = append(groups, group{
			[]string{c.addresses[n%len(c.addresses)] + "/metrics?pod=" + podName(n)},
			map[string]string{"instance_id": podName(n), "pod": podName(n), "namespace": "prod", "workload": "chat", "node": fmt.Sprint("node-", n%50)},
		})
	}
	c.replaced = gone
	writeFile(c.t, c.path, string(must(json.Marshal(groups))(c.t)))
}

// folderBytes is the larger of what ls and du would add up. Files may come and go meanwhile.
func folderBytes(dir string) int64 {
	var listed, allocated int64
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			below := folderBytes(filepath.Join(dir, entry.Name()))
			listed, allocated = listed+below, allocated+below
		} else if info, err := entry.Info(); err == nil {
			listed, allocated = listed+info.Size(), allocated+info.Sys().(*syscall.Stat_t).Blocks*512
		}
	}
	return max(listed, allocated)
}
