package handlers_test

import (
	"fmt"
	"testing"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/collector/fleet"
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
