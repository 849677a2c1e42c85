package main

import (
	"bufio"
	"context"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"servescope/cmd/internal/kubetest"
	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/handlers/consoletest"
)

// asCommand is the variable that makes the test binary act as servescope itself.
const asCommand = "RUN_AS_SERVESCOPE"

// testVariables tell the tests where their inputs and programs are.
var testVariables = []string{"SERVESCOPE_SAMPLES", "SERVESCOPE_CHROMIUM", kubetest.BinVariable}

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
		return
	}
	if os.Getenv(asSteppedConsole) != "" {
		if err := runSteppedConsole(); err != nil {
			log.Fatal(err)
		}
		return
	}
	// A developer's own settings must not point a test at a real fleet.
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "SERVESCOPE_") && !slices.Contains(testVariables, name) {
			os.Unsetenv(name)
		}
	}
	// These tests spend most of their time waiting for polls.
	consoletest.SetParallelism(4)
	m.Run()
}

// Short names for what most tests use.
var (
	wantPhrases, wantNoPhrases = consoletest.WantPhrases, consoletest.WantNoPhrases
	wantFigure, lacking        = consoletest.WantFigure, consoletest.Lacking
	writeFile, writeRun        = consoletest.WriteFile, consoletest.WriteRun
	writeDump                  = consoletest.WriteDump
	atCPU, silent              = consoletest.AtCPU, consoletest.Silent
)

func must[T any](v T, err error) func(testing.TB) T { return consoletest.Must(v, err) }

// testSettings are the defaults, except that nothing real is read, written or contacted, and that
// findings have no delays.
func testSettings(t testing.TB) *settings {
	t.Helper()
	s := defaultSettings()
	s.listen, s.dataDir, s.poll = "127.0.0.1:0", t.TempDir(), minPoll
	s.thresholds = filepath.Join(t.TempDir(), "at-once.yaml")
	writeFile(t, s.thresholds, "delays: {fire_after_seconds: 0, clear_after_seconds: 0, burst_seconds: 0}\n")
	s.guessedProxy, s.guessedScheduler = fake.RefusedAddress(t), fake.RefusedAddress(t)
	s.host = consoletest.OwnMachine(t)
	return s
}

// console is the real command, running in this process. Its methods end the test when they fail.
type console struct {
	consoletest.Client
	log consoletest.Log
	// stop ends it as an interrupt does. It runs by itself when the test ends.
	stop func()
}

// start runs servescope with testSettings and these arguments, and returns once it is ready.
func start(t testing.TB, args ...string) *console {
	t.Helper()
	return startWith(t, testSettings(t), args...)
}

func startWith(t testing.TB, s *settings, args ...string) *console {
	t.Helper()
	c, err := launch(t, s, args...)
	if err != nil {
		t.Fatalf("servescope %q: %v", args, err)
	}
	return c
}

// launch returns a console that is ready, or the error with which the command ended.
func launch(t testing.TB, s *settings, args ...string) (*console, error) {
	c := &console{Client: consoletest.Client{T: t}}
	stdout, printed := io.Pipe()
	command := newCommand(s)
	command.SetArgs(append([]string{}, args...)) // nil would mean the test binary's own
	command.SetOut(printed)
	command.SetErr(&c.log)

	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() {
		ended <- command.ExecuteContext(ctx)
		printed.Close()
	}()
	if c.URL = readyURL(stdout); c.URL == "" {
		cancel()
		return nil, <-ended
	}
	c.stop = sync.OnceFunc(func() {
		consoletest.CloseIdleConnections()
		cancel()
		if err := <-ended; err != nil {
			t.Errorf("servescope ended with: %v", err)
		}
	})
	t.Cleanup(c.stop)
	return c, nil
}

// readyURL reads up to the line that gives the URL, and discards the rest. It is empty without one.
func readyURL(stdout io.Reader) string {
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if _, url, ok := strings.Cut(lines.Text(), " is ready at "); ok {
			go io.Copy(io.Discard, stdout) //nolint:errcheck // ends with the command
			return strings.TrimSuffix(url, "/")
		}
	}
	return ""
}

// eventually repeats check until it has no complaint.
func eventually(t testing.TB, check func() (complaint string)) {
	t.Helper()
	deadline := time.Now().Add(consoletest.Timeout)
	for complaint := check(); complaint != ""; complaint = check() {
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %s", consoletest.Timeout, complaint)
		}
		time.Sleep(minPoll / 4)
	}
}

// startProcess runs servescope as a process of its own. Its stop is kill -9.
func startProcess(t *testing.T, args ...string) *console {
	t.Helper()
	return startCommand(t, asProcess(t, slices.Concat([]string{os.Args[0]}, args, serverFlags)...))
}

var serverFlags = []string{"--listen", "127.0.0.1:0", "--poll", minPoll.String()}

// asProcess returns a command line in which the test binary acts as servescope.
func asProcess(t testing.TB, line ...string) *exec.Cmd {
	process := exec.CommandContext(t.Context(), line[0], line[1:]...)
	process.Env = append(os.Environ(), asCommand+"=1")
	return process
}

func startCommand(t testing.TB, process *exec.Cmd) *console {
	t.Helper()
	c := &console{Client: consoletest.Client{T: t}}
	process.Stderr = &c.log
	stdout, err := process.StdoutPipe()
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	c.stop = sync.OnceFunc(func() {
		_ = process.Process.Kill()
		_ = process.Wait() // reports the kill
	})
	t.Cleanup(c.stop)
	if c.URL = readyURL(stdout); c.URL == "" {
		t.Fatalf("servescope did not start: %s", &c.log)
	}
	return c
}

// runCommand runs a command that ends by itself, and returns what it printed.
func runCommand(t testing.TB, args ...string) (string, error) {
	t.Helper()
	var stdout strings.Builder
	command := newCommand(testSettings(t))
	command.SetArgs(args)
	command.SetOut(&stdout)
	err := command.ExecuteContext(t.Context())
	return stdout.String(), err
}
