package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"servescope/collector/cacheroute/cacheroutetest"
	"servescope/collector/host"
)

// asCommand is the variable that makes the test binary act as servescope itself.
const asCommand = "RUN_AS_SERVESCOPE"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
		return
	}
	// A developer's own settings must not point a test at a real fleet.
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "SERVESCOPE_") && name != "SERVESCOPE_SAMPLES" && name != "SERVESCOPE_CHROMIUM" {
			os.Unsetenv(name)
		}
	}
	m.Run()
}

// The machine that every console of these tests runs on. It has no GPU driver.
const (
	ownMemoryMiB = 65536
	ownInterface = "lab0"
)

// testSettings are the defaults, except that nothing real is read, written or contacted, and that
// findings have no delays.
func testSettings(t testing.TB) *settings {
	t.Helper()
	root := t.TempDir()
	for name, text := range map[string]string{
		"proc/cpuinfo": "model name : AMD EPYC 7763 64-Core Processor\n",
		"proc/meminfo": fmt.Sprintf("MemTotal: %d kB\nMemAvailable: %d kB\n", ownMemoryMiB<<10, ownMemoryMiB<<10/4),
		"sys/class/net/" + ownInterface + "/operstate": "up\n",
		"at-once.yaml": "delays: {fire_after_seconds: 0, clear_after_seconds: 0, burst_seconds: 0}\n",
	} {
		writeFile(t, filepath.Join(root, name), text)
	}
	s := defaultSettings()
	s.listen, s.dataDir, s.poll = "127.0.0.1:0", t.TempDir(), minPoll
	s.thresholds = filepath.Join(root, "at-once.yaml")
	s.guessedProxy, s.guessedScheduler = cacheroutetest.RefusedAddress(t), cacheroutetest.RefusedAddress(t)
	s.host = host.Config{ProcRoot: filepath.Join(root, "proc"), SysRoot: filepath.Join(root, "sys"), NVMLLibrary: filepath.Join(root, "no-driver.so")}
	return s
}

func writeFile(t testing.TB, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// console is the real command, running in this process. Its methods end the test when they fail.
type console struct {
	t testing.TB
	// url has no trailing slash.
	url string
	log *sharedText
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
	c := &console{t: t, log: &sharedText{}}
	stdout, printed := io.Pipe()
	command := newCommand(s)
	command.SetArgs(append([]string{}, args...)) // nil would mean the test binary's own
	command.SetOut(printed)
	command.SetErr(c.log)

	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() {
		ended <- command.ExecuteContext(ctx)
		printed.Close()
	}()
	if c.url = readyURL(stdout); c.url == "" {
		cancel()
		return nil, <-ended
	}
	c.stop = sync.OnceFunc(func() {
		client.CloseIdleConnections()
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

type sharedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *sharedText) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *sharedText) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// patience is generous because only a failing test waits that long.
const patience = time.Minute

// eventually repeats check until it has no complaint.
func eventually(t testing.TB, check func() (complaint string)) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for complaint := check(); complaint != ""; complaint = check() {
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %s", patience, complaint)
		}
		time.Sleep(minPoll / 4)
	}
}

// lacking complains about the phrases that text does not have.
func lacking(text string, phrases ...string) (complaint string) {
	missing := slices.DeleteFunc(slices.Clone(phrases), func(phrase string) bool { return strings.Contains(text, phrase) })
	if len(missing) == 0 {
		return ""
	}
	return fmt.Sprintf("no %q in: %.3000s", missing, text)
}

func wantPhrases(t testing.TB, text string, phrases ...string) {
	t.Helper()
	if complaint := lacking(text, phrases...); complaint != "" {
		t.Error(complaint)
	}
}

func wantNoPhrases(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if before, after, found := strings.Cut(text, phrase); found {
			t.Errorf("unwanted %q in: …%s%s%.200s…", phrase, before[max(0, len(before)-200):], phrase, after)
		}
	}
}
