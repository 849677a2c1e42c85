package main

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/views"
)

// polledAt returns the time of the latest poll.
func (c *console) polledAt() time.Time {
	c.t.Helper()
	var reply struct{ At time.Time }
	c.decode("/api/v1/diagnostics", &reply)
	return reply.At.Truncate(time.Millisecond)
}

func (c *console) waitForPollAfter(t time.Time) {
	c.t.Helper()
	eventually(c.t, func() string {
		if at := c.polledAt(); !at.After(t) {
			return "the last poll was at " + at.String()
		}
		return ""
	})
}

// startAfterAChange gives a console and a time at which "slow" was swamped and "quiet" stale. By now
// all is well, "slow" has other hardware, "quiet" is gone and "new" has joined.
func startAfterAChange(t *testing.T) (*console, time.Time) {
	t.Helper()
	proxy := fake.NewProxy(t, atCPU("calm", 11), atCPU("idle", 12), swamped("slow"), silent("quiet"))
	c := start(t, "--proxy", proxy.Address)
	c.waitForInstances("trouble=1", 2)
	c.waitForSamples("signal=cpu&instance=slow", 3)
	then := c.polledAt()
	proxy.Set(atCPU("calm", 99), atCPU("idle", 12), atCPU("new", 5), fake.Instance{ID: "slow", Agent: &fake.Agent{CPUPct: 22, GPUs: []string{"x", "y"}}})
	c.waitForInstances("state=gone", 1)
	c.waitForCurve("signal=cpu&instance=slow", having("22"))
	c.waitForText("/instances/slow", "2×L40S")
	return c, then
}

func TestPagesLookAsTheyDidThen(t *testing.T) {
	t.Parallel()
	c, then := startAfterAChange(t)
	at := "at=" + views.Timestamp(then)

	overview := c.page("/?" + at)
	wantPhrases(t, overview.first(".past").text(), "As it looked at "+then.UTC().Format(time.DateTime), "not live", "Back to now")
	wantPhrases(t, overview.first("#tiles").text(), "3 / 4 alive", "38 waiting")
	wantPhrases(t, overview.first("#findings-panel").text(), "slow", "quiet")
	wantPhrases(t, overview.first("#sources-panel").text(), "Raw replies are not recorded")
	for _, part := range []string{"#graph", "#cards", "#trends-panel"} {
		wantPhrases(t, overview.first(part).text(), "quiet")
		wantNoPhrases(t, overview.first(part).text(), "new", "gone", "Vanished", "99 %")
	}
	if got := strings.Join(c.ids(at+"&sort=cpu"), " "); got != "slow idle calm quiet" {
		t.Errorf("by CPU: %s", got)
	}

	slow := c.follow(overview.first("#findings-panel").first(".place"))
	wantPhrases(t, slow.text(), "As it looked at", "1×L40S", "CPU 77 %", "In flight 40")
	wantNoPhrases(t, slow.text(), "2×L40S", "Finding ended")
	for _, page := range []element{overview, slow} {
		for _, link := range page.all("a") {
			if href := link.attribute("href"); !strings.Contains(href, "at=") && !strings.HasPrefix(href, "http") && link.attribute("id") != "back-to-now" {
				t.Errorf("the link %q to %s leaves that time", link.text(), href)
			}
		}
	}
	wantNoPhrases(t, c.follow(overview.first("#back-to-now")).text(), "As it looked")
	wantPhrases(t, c.body("/charts/cpu.svg?instance=slow&"+at), "Joined")

	guest := c.body("/fragments/instances?" + at)
	wantPhrases(t, guest, "As it looked at", "quiet")
	wantNoPhrases(t, guest, "hx-trigger", "not answering")
	wantPhrases(t, c.page("/embed/summary?"+at).text(), "As it looked at", "3 / 4 alive")
	wantNoPhrases(t, c.body("/traces?"+at), "As it looked", `href="/?at=`)

	reply := c.get("/instances/new?" + at)
	if text := parseHTML(reply.body).text(); reply.status != http.StatusNotFound || lacking(text, "“new” was listed at", "Back to now") != "" {
		t.Errorf("an Instance that joined later: %d %s", reply.status, text)
	}
}

func TestATimeCanBeWrittenInManyWays(t *testing.T) {
	t.Parallel()
	c := start(t, "--proxy", fake.NewProxy(t, atCPU("a", 11)).Address)
	second := c.polledAt().Truncate(time.Second).Add(time.Second).UTC()
	c.waitForPollAfter(second)
	darwin := second.In(time.FixedZone("", 9*3600+1800))
	for _, query := range []string{
		fmt.Sprint(second.Unix()), fmt.Sprint("+", second.Unix(), ".000+"), second.Format(time.RFC3339), strings.ToLower(second.Format(time.RFC3339)),
		darwin.Format(time.RFC3339), url.QueryEscape(darwin.Format(time.RFC3339)), url.QueryEscape(second.Format(time.DateTime)),
		darwin.Format("2006-01-02T15:04:05") + "&tz=Australia/Darwin",
	} {
		if got := c.page("/?at=" + query).first(".past").first("time").attribute("datetime"); got != second.Format(time.RFC3339) {
			t.Errorf("at=%s shows %s, want %s", query, got, second)
		}
	}
	for _, text := range []string{"yesterday", "NaN", "-1", "1e300", fmt.Sprint(second.UnixMilli()), "2026-02-30T00:00:00Z", "2026-03-14"} {
		if reply := c.get("/api/v1/instances?at=" + text); reply.status != http.StatusBadRequest || !strings.Contains(reply.body, "RFC 3339") {
			t.Errorf("at=%s: %d %s", text, reply.status, reply.body)
		}
	}
}

func TestATimeWithoutARecordSaysWhy(t *testing.T) {
	t.Parallel()
	args := []string{"--proxy", fake.NewProxy(t, atCPU("a", 11)).Address, "--data-dir", t.TempDir()}
	first := start(t, args...)
	first.waitForInstances("", 1)
	first.stop()
	between := time.Now()
	c := start(t, args...)
	for at, want := range map[time.Time]string{
		between.Add(time.Hour):           "is in the future",
		between.Add(-8 * 24 * time.Hour): "is before the retention",
		between.Add(-time.Hour):          "Its records begin at",
		between:                          "It stopped at",
	} {
		for _, path := range []string{"/", "/instances/a", "/fragments/summary", "/api/v1/findings", "/charts/cpu.svg"} {
			reply := c.get(path + "?at=" + views.Timestamp(at.Add(time.Millisecond)))
			if reply.status/100 != 4 || !strings.Contains(reply.body, want) || strings.Contains(reply.body, "As it looked") {
				t.Errorf("%s at %s: %d %.300s, want %q", path, at, reply.status, parseHTML(reply.body).text(), want)
			}
		}
	}
	offers := parseHTML(c.get("/?at=" + views.Timestamp(between.Add(time.Millisecond))).body).first(".error").all("a")
	if len(offers) != 3 {
		t.Fatalf("%d links are offered, want before, after and now", len(offers))
	}
	for _, link := range offers[:2] {
		eventually(t, func() string { return lacking(c.get("/"+link.attribute("href")).body, "As it looked at") })
	}
}

func TestGoingBackInTimeInABrowser(t *testing.T) {
	t.Parallel()
	c, then := startAfterAChange(t)
	b := openTab(t, "about:blank")
	b.Run(devtools(emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Australia/Darwin"}))
	darwin := time.FixedZone("", 9*3600+1800)

	b.Open(c.url + "/?at=" + views.Timestamp(then))
	b.waitForText(".past", then.In(darwin).Format(time.DateTime))
	b.waitForText("#trends-panel", "Times are in Australia/Darwin")
	b.want(`document.querySelectorAll("#pause, #refresh").length`, "0")
	b.Click(`[aria-label=State] a[href*="state=stale"]`)
	b.waitForList("quiet")
	b.Click("#back-to-now")
	b.WaitFor(`location.search === "?state=stale" && document.querySelector("#pause") && document.readyState === "complete"`)

	second := then.Truncate(time.Second).Add(time.Second)
	c.waitForPollAfter(second)
	b.Click("#time-picker summary")
	b.WaitFor(`document.activeElement.name === "at"`)
	b.Eval(`document.activeElement.value = `+quoted(second.In(darwin).Format("2006-01-02T15:04:05")), nil)
	b.Click("#time-picker button")
	b.waitForValue("location.search", fmt.Sprintf("?at=%d&state=stale", second.Unix()))
}

func TestEventsReadOutOnHoverAndFindingsFilterInPlace(t *testing.T) {
	t.Parallel()
	c := startAfterIncidents(t)
	b := openTab(t, c.url+"/instances/was?range=1h")
	b.Type("p")
	b.settle()
	b.Hover("#chart-cpu .chart-mark-shape")
	b.WaitFor(`[...document.querySelectorAll(".chart-readout-mark")].some((line) => line.textContent.endsWith("Went stale"))`)

	const places = `[...document.querySelectorAll(".finding .place")].map((e) => e.textContent)`
	b.Open(c.url + "/findings")
	b.Type("s") // this list has one order
	b.Click("[name=q]")
	b.Type("stale")
	b.waitForValue(places, "stuck,quiet,was")
	b.Click(`[aria-label=State] a[href*="state=past"]`)
	b.waitForValue(places, "was")
	b.want("location.search", "?q=stale&state=past")
}
