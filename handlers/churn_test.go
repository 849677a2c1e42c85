package handlers_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/collector/fleet"
	"servescope/collector/source"
)

// pods returns n Instances from a number on, each on a host of its own.
func pods(from, n int) (instances []fake.Instance) {
	for i := from; i < from+n; i++ {
		instances = append(instances, fake.Instance{ID: fmt.Sprint("pod-", i), Host: fmt.Sprintf("pod-%d.invalid", i)})
	}
	return instances
}

// replacePods replaces all 20 pods of a Proxy at each of some polls.
func (c *console) replacePods(proxy *fake.Proxy, polls int) {
	for i := 1; i <= polls; i++ {
		proxy.Set(pods(20*i, 20)...)
		c.step()
	}
	c.step()
}

func (c *console) wantGone(query string, want int, someOmitted bool) {
	c.T.Helper()
	var reply struct {
		Total        int
		OmittedUntil *float64 `json:"gone_omitted_until_s"`
	}
	c.Decode("/api/v1/instances?state=gone&"+query, &reply)
	c.want("gone Instances", reply.Total, want)
	c.want("some are said to be left out", reply.OmittedUntil != nil, someOmitted)
}

func TestGoneInstancesLeaveTheListsAndKeepTheirPages(t *testing.T) {
	t.Parallel()
	c, proxy := startWithProxy(t, pods(0, 20)...)
	c.replacePods(proxy, 15)
	then := fmt.Sprintf("at=%.3f", c.unixNow())
	for range 2 {
		c.run(time.Minute)
		c.wantGone("", fleet.GoneListed, true)
		c.wantGone(then, fleet.GoneListed, true)
		c.wantText("/?state=gone", "100+ gone", "are left out")
		c.wantText("/findings?label=a!=b", "Labels do not find all")
		c.wantText("/instances/pod-0", "Gone")
		c.wantEvents("pod-0", "joined vanished")
		c.wantEvents("pod-300", "joined")
		c.wantAllClear(true)
		c.restart(time.Minute)
		c.wantGone("", fleet.GoneListed+20, true) // with the rest of one poll's
	}
	c.advance(25 * time.Hour)
	c.step()
	c.wantGone("", 0, false)
}

func TestAVanishedInstanceStaysListedWhileItNeedsAttention(t *testing.T) {
	t.Parallel()
	c, proxy := startWithProxy(t, pods(0, 3*fleet.GoneListed)...)
	lost := 3*fleet.GoneListed - 1
	// They go at several polls, so that the latest few are not all of them.
	for left := 2 * fleet.GoneListed; left >= 0; left -= fleet.GoneListed / 2 {
		proxy.Set(pods(0, left+1)...)
		c.step()
	}
	for range 2 {
		c.run(time.Minute)
		c.want("vanished Instances with a finding", len(c.Findings("state=current&rule=instance_stale")), lost)
		c.wantAllClear(false)
		c.restart(time.Second)
	}
	c.advance(15 * time.Minute)
	c.run(time.Minute)
	c.wantGone("", fleet.GoneListed, true)
	c.want("findings that have ended", len(c.Findings("state=past&rule=instance_stale")), lost)
}

func TestAnEmptyPoolOutlastsChurnElsewhere(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	busy, emptied := c.addProxy(pods(0, 20)...), c.addProxy(pods(1000, 150)...)
	c.start()
	emptied.Set()
	c.step()
	c.advance(time.Hour)
	c.replacePods(busy, 15)
	for range 2 {
		c.run(time.Minute)
		wantPhrases(t, c.Body("/api/v1/findings?state=current"), "pool_empty", "Its last 150 Instances")
		c.restart(time.Second)
	}
}

func TestWhatWasDeletedToMakeRoomIsSaid(t *testing.T) {
	t.Parallel()
	c, proxy := startWithProxy(t, pods(0, 20)...)
	wantPhrases(t, c.Body("/api/v1/events"), `"incomplete":null`)
	c.config.Archive.LimitSize(256 << 10)
	c.replacePods(proxy, 40)
	const deleted = "were deleted to stay within --retention-size"
	wantPhrases(t, c.Body("/api/v1/events"), deleted)
	c.wantText("/instances/pod-800", deleted)
	c.wantText("/findings", deleted)
	wantPhrases(t, c.Get("/instances/pod-0").Body, deleted)
	wantPhrases(t, c.report(0, 2*time.Minute, "").Text(), deleted)
}

func TestChartsSayHowMuchHistoryThereIs(t *testing.T) {
	t.Parallel()
	c, _ := startWithProxy(t, fake.Fleet(1)...)
	c.advance(60 * time.Hour)
	c.step()
	c.wantText("/", "History now holds 2.5 days.")
}

func TestAPoolThatStaysEmptyKeepsItsAlert(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	c.addProxy(pods(0, 2)...)
	webhook, emptied := c.addWebhook(), c.addProxy(pods(1000, 3)...)
	c.start()
	emptied.Set()
	c.run(time.Minute)
	told := webhook.Story()
	c.advance(25 * time.Hour)
	for range 3 {
		c.run(time.Minute)
		wantPhrases(t, c.Body("/api/v1/findings?state=current"), "pool_empty", "Its last 3 Instances")
		c.wantAllClear(false)
		c.wantStory(webhook, told)
		c.restart(time.Second)
	}
	emptied.Set(pods(2000, 3)...)
	c.run(time.Minute)
	c.wantAllClear(true)
	c.wantGone("", 0, false)
}

func TestAShortRetentionEndsNoFinding(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	c.retention = 2 * time.Minute
	proxy := c.addProxy(pods(0, 2)...)
	c.start()
	proxy.Set(pods(0, 1)...)
	c.run(3 * time.Minute)
	c.wantAllClear(false)
	c.advance(15 * time.Minute)
	c.run(time.Minute)
	c.wantAllClear(true)
	c.wantGone("", 0, false)
}

// downStore stands for a Prometheus that gives no samples.
type downStore struct{}

func (downStore) Pollers() []source.Poller { return nil }

func (downStore) Observe(now time.Time, _ []*fleet.Instance) source.Observation {
	down := fleet.Source{URL: "http://store.invalid", Health: fleet.Health{}.After(now, 0, errors.New("no answer"))}
	return source.Observation{Statuses: []fleet.SourceStatus{{Source: down, Kind: fleet.StoreSource, Lists: fleet.ListsScrapes}}}
}

// listPods writes a targets file of n pods from a number on, which one engine answers for.
func (c *console) listPods(engine *fake.Server, from, n int) {
	var text strings.Builder
	for i := from; i < from+n; i++ {
		fmt.Fprintf(&text, "- {targets: ['%s/metrics?pod=%d'], labels: {instance_id: pod-%[2]d, pod: pod-%[2]d, node: node-%[2]d}}\n", engine.Address, i)
	}
	c.writeTargets(text.String())
}

func TestTargetsGoWhileAnotherSourceOfTargetsIsDown(t *testing.T) {
	t.Parallel()
	c, engine := newConsole(t), newEngine(t, vllm("m", 0.5, 0, 1, 1))
	c.moreSources = []source.Source{downStore{}}
	c.listPods(engine, 0, 20)
	c.start()
	for i := 1; i <= 8; i++ {
		c.listPods(engine, 20*i, 20)
		c.step()
	}
	c.step()
	c.want("unknown Instances", len(c.Instances("state=unknown")), 0)
	c.wantGone("", fleet.GoneListed, true)

	// Those of the previous run may have been the store's.
	c.listPods(engine, 1000, 1)
	c.restart(time.Second)
	c.run(time.Minute)
	c.want("unknown Instances after a restart", len(c.Instances("state=unknown")), 20)
}
