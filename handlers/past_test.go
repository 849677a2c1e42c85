package handlers_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/collector/fleet"
	"servescope/collector/replay"
	"servescope/handlers"
	"servescope/views"
)

// startAfterAChange gives a console and a time at which "slow" was swamped and "quiet" stale. By now
// all is well, "slow" has other hardware, "quiet" is gone and "new" has joined.
func startAfterAChange(t *testing.T) (*console, time.Time) {
	t.Helper()
	c, proxy := startWithProxy(t, atCPU("calm", 11), atCPU("idle", 12), swamped("slow"), silent("quiet"))
	c.run(time.Minute)
	c.want("in trouble", c.ids("trouble=1"), "slow quiet")
	then := c.now()
	proxy.Set(atCPU("calm", 99), atCPU("idle", 12), atCPU("new", 5), fake.Instance{ID: "slow", Agent: &fake.Agent{CPUPct: 22, GPUs: []string{"x", "y"}}})
	c.run(2 * time.Minute)
	c.want("gone", c.ids("state=gone"), "quiet")
	c.wantCurve("signal=cpu&instance=slow", "77 22")
	c.wantText("/instances/slow", "2×L40S")
	return c, then
}

func TestPagesLookAsTheyDidThen(t *testing.T) {
	t.Parallel()
	c, then := startAfterAChange(t)
	at := "at=" + views.Timestamp(then)

	overview := c.Page("/?" + at)
	wantPhrases(t, overview.First(".past").Text(), "As it looked at "+then.UTC().Format(time.DateTime), "not live", "Back to now")
	wantPhrases(t, overview.First("#tiles").Text(), "3 / 4 alive", "38 waiting")
	wantPhrases(t, overview.First("#findings-panel").Text(), "slow", "quiet")
	wantPhrases(t, overview.First("#sources-panel").Text(), "Raw replies are not recorded")
	for _, part := range []string{"#graph", "#cards", "#trends-panel"} {
		wantPhrases(t, overview.First(part).Text(), "quiet")
		wantNoPhrases(t, overview.First(part).Text(), "new", "gone", "Vanished", "99 %")
	}
	c.want("by CPU", c.ids(at+"&sort=cpu"), "slow idle calm quiet")

	slow := c.follow(overview.First("#findings-panel").First(".place"))
	wantPhrases(t, slow.Text(), "As it looked at", "1×L40S", "CPU 77 %", "In flight 40")
	wantNoPhrases(t, slow.Text(), "2×L40S", "Finding ended")
	for _, page := range []element{overview, slow} {
		for _, link := range page.All("a") {
			href := link.Attribute("href")
			if link.Text() == "Report" {
				wantPhrases(t, href, strings.Replace(at, "at=", "to=", 1))
			} else if !strings.Contains(href, "at=") && !strings.HasPrefix(href, "http") && link.Attribute("id") != "back-to-now" {
				t.Errorf("the link %q to %s leaves that time", link.Text(), href)
			}
		}
	}
	wantNoPhrases(t, c.follow(overview.First("#back-to-now")).Text(), "As it looked")
	wantPhrases(t, c.Body("/charts/cpu.svg?instance=slow&"+at), "Joined")

	guest := c.Body("/fragments/instances?" + at)
	wantPhrases(t, guest, "As it looked at", "quiet")
	wantNoPhrases(t, guest, "hx-trigger", "not answering")
	wantPhrases(t, c.Page("/embed/summary?"+at).Text(), "As it looked at", "3 / 4 alive")
	wantNoPhrases(t, c.Body("/traces?"+at), "As it looked", `href="/?at=`)

	reply := c.Get("/instances/new?" + at)
	if text := parseHTML(reply.Body).Text(); reply.Status != http.StatusNotFound || lacking(text, "“new” was listed at", "Back to now") != "" {
		t.Errorf("an Instance that joined later: %d %s", reply.Status, text)
	}
}

func TestATimeCanBeWrittenInManyWays(t *testing.T) {
	t.Parallel()
	c, _ := startWithProxy(t, atCPU("a", 11))
	second := c.now().Add(time.Second)
	c.step()
	darwin := second.In(time.FixedZone("", 9*3600+1800))
	for _, query := range []string{
		fmt.Sprint(second.Unix()), fmt.Sprint("+", second.Unix(), ".000+"), second.Format(time.RFC3339), strings.ToLower(second.Format(time.RFC3339)),
		darwin.Format(time.RFC3339), url.QueryEscape(darwin.Format(time.RFC3339)), url.QueryEscape(second.Format(time.DateTime)),
		darwin.Format("2006-01-02T15:04:05") + "&tz=Australia/Darwin",
	} {
		if got := c.Page("/?at=" + query).First(".past").First("time").Attribute("datetime"); got != second.Format(time.RFC3339) {
			t.Errorf("at=%s shows %s, want %s", query, got, second)
		}
	}
	for _, text := range []string{"yesterday", "NaN", "-1", "1e300", fmt.Sprint(second.UnixMilli()), "2026-02-30T00:00:00Z", "2026-03-14"} {
		if reply := c.Get("/api/v1/instances?at=" + text); reply.Status != http.StatusBadRequest || !strings.Contains(reply.Body, "RFC 3339") {
			t.Errorf("at=%s: %d %s", text, reply.Status, reply.Body)
		}
	}
}

func TestATimeWithoutARecordSaysWhy(t *testing.T) {
	t.Parallel()
	c, _ := startWithProxy(t, atCPU("a", 11))
	c.step()
	between := c.now().Add(time.Minute)
	c.restart(2 * time.Minute)
	for at, want := range map[time.Time]string{
		between.Add(time.Hour):           "is in the future",
		between.Add(-8 * 24 * time.Hour): "is before the retention",
		between.Add(-time.Hour):          "Its records begin at",
		between:                          "It stopped at",
	} {
		for _, path := range []string{"/", "/instances/a", "/fragments/summary", "/api/v1/findings", "/charts/cpu.svg"} {
			reply := c.Get(path + "?at=" + views.Timestamp(at.Add(time.Millisecond)))
			if reply.Status/100 != 4 || !strings.Contains(reply.Body, want) || strings.Contains(reply.Body, "As it looked") {
				t.Errorf("%s at %s: %d %.300s, want %q", path, at, reply.Status, parseHTML(reply.Body).Text(), want)
			}
		}
	}
	offers := parseHTML(c.Get("/?at=" + views.Timestamp(between.Add(time.Millisecond))).Body).First(".error").All("a")
	if len(offers) != 3 {
		t.Fatalf("%d links are offered, want before, after and now", len(offers))
	}
	for _, link := range offers[:2] {
		c.want("a banner at "+link.Attribute("href"), c.Page("/"+link.Attribute("href")).Has(".past"), true)
	}
}

// A field that is added to the Snapshot and shown, but not recorded, fails here.
func TestARecordedSnapshotRendersLikeTheLiveOne(t *testing.T) {
	t.Parallel()
	c := startDemo(t)
	// The first Snapshot after each 30 s is recorded whole.
	for c.run(2*time.Minute - poll); len(c.Findings("")) == 0; c.run(30 * time.Second) {
		if c.now().Sub(epoch) > 20*time.Minute {
			t.Fatal("the simulated fleet has no finding")
		}
	}
	live := c.loop.Snapshot()
	moment := must(replay.NewPlayer(c.config.Archive).At(t.Context(), live.At))(t)
	if !moment.ReadingsAt.Equal(live.At) || !live.EngineGroup(fleet.WholeFleet).Minute.Quantile(fleet.TTFT, 0.9).IsKnown() {
		t.Fatalf("the readings of %s are from %s, or have no TTFT", live.At, moment.ReadingsAt)
	}

	paths := []string{"summary", "findings", "all-findings", "topology", "trends", "instances", "instances?view=table", "engines"}
	for _, in := range live.Instances {
		paths = append(paths, "instance?id="+url.QueryEscape(in.ID))
	}
	words := func(s *fleet.Snapshot, path string) []string {
		config := c.config
		config.Snapshot = func() *fleet.Snapshot { return s }
		c.routes.Store(new(http.Handler(handlers.New(config))))
		text, _, _ := strings.Cut(c.Page("/fragments/"+path).Text(), "Raw JSON")
		return strings.Fields(text)
	}
	for _, path := range paths {
		if diff := cmp.Diff(words(live, path), words(moment.Snapshot, path)); diff != "" {
			t.Errorf("%s (-live +recorded):\n%s", path, diff)
		}
	}
}
