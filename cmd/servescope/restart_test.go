package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
)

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
	c := &console{t: t, log: &sharedText{}}
	process.Stderr = c.log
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
	if c.url = readyURL(stdout); c.url == "" {
		t.Fatalf("servescope did not start: %s", c.log)
	}
	return c
}

// waitForCurve returns once a chart has this shape: each run of equal values once, and | for a gap.
func (c *console) waitForCurve(query string, matches func(shape string) bool) {
	c.t.Helper()
	eventually(c.t, func() string {
		var words []string
		for _, point := range c.history(query) {
			if point[1] == nil {
				words = append(words, "|")
			} else {
				words = append(words, fmt.Sprint(*point[1]))
			}
		}
		if shape := strings.Join(slices.Compact(words), " "); !matches(shape) {
			return fmt.Sprintf("%s has the shape %q", query, shape)
		}
		return ""
	})
}

func (c *console) waitForSamples(query string, want int) {
	c.t.Helper()
	eventually(c.t, func() string {
		if got := len(slices.DeleteFunc(c.history(query), func(p point) bool { return p[1] == nil })); got < want {
			return fmt.Sprintf("%s has %d samples, want %d", query, got, want)
		}
		return ""
	})
}

func having(part string) func(string) bool {
	return func(shape string) bool { return strings.Contains(shape, part) }
}

func atCPU(id string, percent float64) fake.Instance {
	return fake.Instance{ID: id, Agent: &fake.Agent{CPUPct: percent, GPUs: []string{id}}}
}

func TestHistoryAndVanishedInstancesOutliveTheProcess(t *testing.T) {
	t.Parallel()
	for name, run := range map[string]func(*testing.T, ...string) *console{
		"stop":    func(t *testing.T, args ...string) *console { return start(t, args...) },
		"kill -9": startProcess,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy := fake.NewProxy(t, atCPU("stays", 11), atCPU("leaves/first", 11), atCPU("leaves unseen", 11))
			args := []string{"--proxy", proxy.Address, "--data-dir", t.TempDir()}
			first := run(t, args...)
			first.waitForInstances("", 3)
			proxy.Set(atCPU("stays", 11), atCPU("leaves unseen", 11))
			first.waitForInstances("state=gone", 1)
			first.stop()

			proxy.Set(atCPU("stays", 22))
			proxy.Break(fake.Status(http.StatusBadGateway))
			second := run(t, args...)
			second.waitForInstances("state=unknown", 2)
			proxy.Break(nil)
			second.waitForInstances("state=gone", 2)
			for _, id := range []string{"leaves%2Ffirst", "leaves%20unseen"} {
				wantPhrases(t, second.page("/instances/"+id).text(), "Gone", "NVIDIA L40S", "Vanished", "Joined")
				second.waitForCurve("signal=cpu&instance="+id, having("11"))
			}
			second.waitForCurve("signal=cpu", func(shape string) bool { return strings.HasPrefix(shape, "11") && strings.Contains(shape, "22") })
		})
	}
}

func TestAnOutageIsAGapAndClearingHidesItForOneViewer(t *testing.T) {
	t.Parallel()
	proxy := fake.NewProxy(t, atCPU("a", 11))
	c := start(t, "--proxy", proxy.Address)
	c.waitForSamples("signal=cpu&instance=a", 5)
	proxy.Break(fake.Status(http.StatusBadGateway))
	c.waitForInstances("state=unknown", 1)
	for _, query := range []string{"signal=cpu", "signal=cpu&instance=a", "signal=liveness"} {
		c.waitForCurve(query, func(shape string) bool { return strings.HasSuffix(shape, "1 |") })
	}

	since := fmt.Sprint("signal=cpu&since=", time.Now().Unix()+1)
	proxy.Set(atCPU("a", 22))
	proxy.Break(nil)
	c.waitForCurve(since, func(shape string) bool { return strings.HasPrefix(shape, "22") })
	c.waitForCurve("signal=cpu", having("11"))
	c.waitForCurve("signal=liveness", func(shape string) bool { return !strings.Contains(shape, "0") })
	c.waitForCurve("signal=cpu&range=7d", func(shape string) bool { return shape != "" })
}
