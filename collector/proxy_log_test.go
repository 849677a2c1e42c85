package collector

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"servescope/collector/cacheroute"
	"servescope/collector/cacheroute/cacheroutetest"
	"servescope/collector/finding"
	"servescope/collector/fleet"
	"servescope/collector/source"
	"servescope/collector/trace/proxytrace"
	"servescope/collector/upstream"
)

// loggingProxies is a loop over Proxies and one log for each. Its clock moves only between polls.
type loggingProxies struct {
	t        *testing.T
	loop     *Collector
	names    []string
	logs     []string
	at       time.Time
	lastID   int
	snapshot *fleet.Snapshot
}

// watchLoggingProxies takes each Proxy's Instance ids, separated by spaces.
func watchLoggingProxies(t *testing.T, pools ...string) *loggingProxies {
	w := &loggingProxies{t: t, at: time.Now()}
	now, client := func() time.Time { return w.at }, upstream.NewClient()
	t.Cleanup(client.Close)
	var proxies []*cacheroute.Proxy
	var logs []source.Source
	for _, pool := range pools {
		var instances []cacheroutetest.Instance
		for id := range strings.FieldsSeq(pool) {
			instances = append(instances, cacheroutetest.Instance{ID: id})
		}
		address, err := upstream.ParseAddress(cacheroutetest.NewProxyOn(t, now, instances...).Address)
		w.check(err)
		proxy := cacheroute.NewProxy(cacheroute.Config{Address: address, Client: client, Now: now, Timeout: time.Minute})
		path := filepath.Join(t.TempDir(), "proxy.log")
		log := proxytrace.NewLogSource(path, now)
		t.Cleanup(func() { w.check(log.Close()) })
		proxies, logs, w.names, w.logs = append(proxies, proxy), append(logs, log), append(w.names, proxy.Latest().Proxy.Name), append(w.logs, path)
	}
	w.loop = New(Options{
		Sources: append(logs, cacheroute.NewSource(proxies, nil)), Assessor: finding.NewAssessor(finding.Defaults(10 * time.Second)),
		Retention: time.Hour, Now: now, Log: slog.New(slog.DiscardHandler),
	})
	return w
}

func (w *loggingProxies) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// write logs requests that end well, and then some that fail after their first chunk.
func (w *loggingProxies) write(path, instance string, done, failed int) {
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	w.check(err)
	defer log.Close()
	for i := range done + failed {
		end := "[Prepare] failed rid=%[1]d fallback no-rag\n[Ready] worker=0 done rid=%[1]d active_ready=1\n"
		if i >= done {
			end = "[Timing] rid=%[1]d instance=%[2]s injection_mode=text\n[Ready] worker=0 failed rid=%[1]d\n[Proxy] stream wrapper failed rid=%[1]d\n"
		}
		w.lastID++
		_, err := fmt.Fprintf(log, "[Queue] enqueue_prepare rid=%[1]d instance=%[2]s prepare_len=1 injection=text\n"+end, w.lastID%7, instance)
		w.check(err)
	}
}

// expect polls for so many seconds, and then compares each Instance's failed and ended requests, and the findings.
func (w *loggingProxies) expect(seconds int, want string) {
	w.t.Helper()
	for range seconds / 10 {
		w.at = w.at.Add(10 * time.Second)
		w.snapshot = w.loop.Step(w.t.Context())
	}
	var got []string
	for _, proxy := range w.names {
		for _, id := range []string{"a", "b", "c"} {
			if in := w.snapshot.Instance(fleet.Key{Proxy: proxy, ID: id}); in != nil {
				failed, _ := in.Load.Outcomes.Failed.MarshalJSON()
				ended, _ := in.Load.Outcomes.Ended.MarshalJSON()
				got = append(got, fmt.Sprintf("%s=%s/%s", id, failed, ended))
			}
		}
	}
	for _, found := range w.snapshot.Findings {
		got = append(got, found.Rule+":"+found.Place.Instance.ID+strings.TrimSuffix(found.Place.Name, " "+w.logs[0]))
	}
	if strings.Join(got, " ") != want {
		w.t.Errorf("got %s, want %s", got, want)
	}
}

func TestFailuresInAProxyLogAreFoundAndAgeOut(t *testing.T) {
	w := watchLoggingProxies(t, "a b")
	w.write(w.logs[0], "b", 0, 50)
	w.expect(40, "a=0/0 b=0/0")
	if !w.snapshot.AllClear() {
		t.Error("failures from before the start withhold the all-clear")
	}
	w.write(w.logs[0], "a", 30, 10)
	w.write(w.logs[0], "b", 5, 0)
	w.expect(30, "a=10/40 b=0/5 request_errors:a")
	w.expect(80, "a=0/0 b=0/0")
}

func TestAProxyLogThatCannotBeReadIsDown(t *testing.T) {
	w := watchLoggingProxies(t, "a")
	w.expect(30, "a=null/null source_down:Proxy log")
	if status := w.snapshot.Statuses()[0]; status.Kind != "proxy_log" || !strings.Contains(status.Health.Error, w.logs[0]) || w.snapshot.AllClear() {
		t.Errorf("got %+v", status)
	}
	w.write(w.logs[0], "a", 3, 1)
	w.expect(50, "a=1/4")
}

func TestOnlyNewLinesOfAReplacedProxyLogCount(t *testing.T) {
	w := watchLoggingProxies(t, "a")
	path := w.logs[0]
	w.write(path, "a", 0, 50)
	w.expect(10, "a=0/0")

	content, err := os.ReadFile(path)
	w.check(err)
	w.check(os.WriteFile(path+".copy", content, 0o600))
	w.write(path+".copy", "a", 1, 0)
	w.check(os.Rename(path+".copy", path))
	w.expect(10, "a=0/1")

	w.check(os.Rename(path, path+".1"))
	w.write(path+".1", "a", 2, 0)
	w.write(path, "a", 3, 1)
	w.expect(10, "a=1/7")

	w.write(path+".old", "a", 0, 50)
	w.check(os.Chtimes(path+".old", time.Time{}, time.Now().Add(-time.Hour)))
	w.check(os.Rename(path+".old", path))
	w.expect(10, "a=1/7")
}

func TestEachProxyLogGoesToItsProxy(t *testing.T) {
	w := watchLoggingProxies(t, "a b", "a c")
	w.write(w.logs[0], "a", 0, 0)
	w.write(w.logs[1], "a", 0, 0)
	w.expect(10, "a=0/0 b=0/0 a=0/0 c=0/0")
	// An id that both Proxies use leaves only the order to go by.
	w.write(w.logs[0], "a", 4, 1)
	w.expect(10, "a=1/5 b=0/0 a=0/0 c=0/0")
	w.write(w.logs[0], "c", 2, 0)
	w.write(w.logs[1], "b", 3, 0)
	w.expect(10, "a=0/0 b=0/3 a=1/5 c=0/2")
}

func TestFailuresAreFoundAfterTheLogHasNamedManyGoneInstances(t *testing.T) {
	w := watchLoggingProxies(t, "a b")
	w.write(w.logs[0], "b", 1, 0)
	w.expect(10, "a=0/0 b=0/0")
	var lines strings.Builder
	for i := range 60_000 {
		fmt.Fprintf(&lines, "[Queue] enqueue_prepare rid=9 instance=gone-%d prepare_len=1\n", i)
	}
	log, err := os.OpenFile(w.logs[0], os.O_WRONLY|os.O_APPEND, 0)
	w.check(err)
	_, err = log.WriteString(lines.String())
	w.check(errors.Join(err, log.Close()))
	w.expect(10, "a=0/0 b=0/0")
	w.write(w.logs[0], "a", 30, 10)
	w.expect(30, "a=10/40 b=0/0 request_errors:a")
}
