package main

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
)

type listedEvent struct {
	AtS                    float64 `json:"at_s"`
	Kind, Instance, Detail string
}

func (c *console) events(query string) []listedEvent {
	c.t.Helper()
	var reply struct{ Events []listedEvent }
	c.decode("/api/v1/events?"+query, &reply)
	slices.Reverse(reply.Events)
	return reply.Events
}

// waitForEvents returns once an Instance's events, apart from those of findings, are of these kinds.
func (c *console) waitForEvents(id, want string) {
	c.t.Helper()
	eventually(c.t, func() string {
		events := slices.DeleteFunc(c.events("instance="+id), func(e listedEvent) bool { return strings.HasPrefix(e.Kind, "finding_") })
		var kinds []string
		for _, e := range events {
			kinds = append(kinds, e.Kind)
		}
		if got := strings.Join(kinds, " "); got != want {
			return fmt.Sprintf("%s has the events %q, want %q", id, got, want)
		}
		return ""
	})
}

func silent(id string) fake.Instance { return fake.Instance{ID: id, Silent: time.Minute} }

// withXid is an Instance whose GPU 0 reports an Xid 79.
func withXid(id string, at time.Time) fake.Instance {
	in := atCPU(id, 11)
	in.Edit = func(row fake.Object) {
		devices := row["resource"].(fake.Object)["raw_resource"].(fake.Object)["devices"].(fake.Object)
		devices["gpu"].([]fake.Object)[0]["xid_events"] = []fake.Object{{"code": 79, "timestamp_ms": at.UnixMilli()}}
	}
	return in
}

func TestAnInstancesLifeIsListedMarkedAndKeptOnce(t *testing.T) {
	t.Parallel()
	proxy := fake.NewProxy(t, atCPU("a", 11), atCPU("b", 11))
	args := []string{"--proxy", proxy.Address, "--data-dir", t.TempDir()}
	c := startProcess(t, args...)
	c.waitForInstances("", 2)
	proxy.Set(silent("a"), atCPU("b", 11))
	c.waitForEvents("a", "joined went_stale")
	faulty := withXid("b", time.Now())
	proxy.Set(atCPU("a", 11), faulty)
	c.waitForEvents("a", "joined went_stale recovered")
	c.waitForEvents("b", "joined xid")
	c.stop()

	proxy.Set(faulty)
	c = startProcess(t, args...)
	c.waitForEvents("a", "joined went_stale recovered vanished")
	c.waitForEvents("b", "joined xid")

	page := c.page("/instances/a?range=1h")
	wantPhrases(t, page.first("#events").text(), "UTC Joined", "UTC Went stale", "UTC Alive again", "UTC Vanished")
	wantPhrases(t, page.first("#chart-cpu").text(), "Joined", "Went stale", "Vanished")
	wantNoPhrases(t, page.first("#chart-cpu").text(), "Xid")
	wantPhrases(t, c.page("/instances/b").first("#events").text(), "Xid 79 on GPU 0")
	wantPhrases(t, c.page("/?range=1h").first("#chart-cpu").text(), "Joined × 2, such as", "Went stale: a", "Xid: b, 79 on GPU 0")

	image := c.body("/charts/cpu.svg?instance=b&range=1h")
	wantPhrases(t, image, `class="chart-mark `, "Xid: 79 on GPU 0")
	if err := xml.Unmarshal([]byte(image), new(struct{})); err != nil {
		t.Errorf("the image is not XML: %v", err)
	}
	for _, row := range page.first("#events").all("li") {
		if strings.Contains(row.text(), "Went stale") {
			wantPhrases(t, c.follow(row.first("a")).first("#instance-title").text(), "a stale")
		}
	}
	wantPhrases(t, c.page("/instances/a?events=99").first("#events").text(), "Joined")
}

func TestAnEngineThatRestartsIsAnEvent(t *testing.T) {
	t.Parallel()
	var earlier atomic.Int64
	earlier.Store(1e6)
	engine := newFakeEngine(t, func(n float64) string { return vllm("m", 0.2, 900, 90, 0)(n + float64(earlier.Load())) })
	c := start(t, "--engine", engine.address)
	c.waitForInstances("state=alive", 1)
	earlier.Store(0)
	c.waitForEvents(engine.address, "joined engine_restarted")
	wantPhrases(t, c.page("/instances/"+engine.address).first("#chart-kv_usage").text(), "Engine restarted")
}

func TestEventsEndWithTheRetention(t *testing.T) {
	t.Parallel()
	proxy := fake.NewProxy(t, atCPU("a", 11))
	args := []string{"--proxy", proxy.Address, "--data-dir", t.TempDir(), "--retention", "2s"}
	c := start(t, args...)
	c.waitForInstances("", 1)
	c.waitForText("/instances/a", "Nothing has happened to it within the retention")
	wantNoPhrases(t, c.body("/charts/cpu.svg"), "Joined")
	if reply := c.get("/api/v1/events?instance=nobody"); reply.status != http.StatusNotFound {
		t.Errorf("the events of nobody: %d %s", reply.status, reply.body)
	}
}
