package handlers_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/handlers/consoletest"
)

// report returns that of a range, given as times since the start.
func (c *console) report(from, to time.Duration, more string) element {
	c.T.Helper()
	return c.Page(fmt.Sprintf("/report.html?from=%d&to=%s%s", epoch.Add(from).Unix(), epoch.Add(to).Format(time.RFC3339), more))
}

func verdictOf(report element) string { return report.First("#verdict").Attribute("data-verdict") }

func incidentsIn(report element) string {
	var titles []string
	for _, incident := range report.All(".incident") {
		place, _, _ := strings.Cut(incident.First("h2").Text(), ":")
		titles = append(titles, place+" "+incident.Attribute("data-rule"))
	}
	return strings.Join(titles, ", ")
}

// startAfterASlowdown returns a console whose engine slow was slower than its peers from minute 10 to minute 15 of 25.
func startAfterASlowdown(t *testing.T, slow string) *console {
	f, engine := newLabelledFleet(t), &decoder{}
	engine.stepMS.Store(20)
	f.list(slow, "ops:hunter@"+newEngine(t, engine.page).Address+"/metrics?key=hunter", "team: search")
	f.add("b", 20, "team: search")
	f.add("c", 20, "team: search")
	f.start().run(10 * time.Minute)
	engine.stepMS.Store(60)
	f.run(5 * time.Minute)
	engine.stepMS.Store(20)
	f.run(10 * time.Minute)
	return f.console
}

var refersOutside = regexp.MustCompile(`(?i)<(script|link|img|iframe|object)\b|\s(on[a-z]+|src)="|href="[^#]|url\(|@import`)

func TestAReportTellsAnIncidentAndNeedsNothingElse(t *testing.T) {
	t.Parallel()
	c := startAfterASlowdown(t, `"<script>a"`)
	report := c.report(0, 25*time.Minute, "")
	c.want("the incidents", incidentsIn(report), "1. <script>a slow_decode")
	wantPhrases(t, report.First("#verdict").Text(), "1 incident on 3 Instances", "slower than its peers")
	wantPhrases(t, report.First("#timeline").Text(), "12:00:00 Joined", "Began <script>a", "Ended <script>a")
	wantPhrases(t, report.First(".incident").Text(), "When 12:10:", " to 12:15:", "team=search", "Evidence", "Advice")
	wantPhrases(t, report.First(".incident").First("figure").Text(), "2 peers")
	wantPhrases(t, report.First("#coverage").Text(), "liveness", "Not checked", "GPU health")

	reply := c.Get("/report.html?download=1")
	wantPhrases(t, reply.Header.Get("Content-Disposition"), "attachment", ".html")
	wantNoPhrases(t, reply.Body, "hunter")
	c.want("what it refers to outside itself", refersOutside.FindString(reply.Body), "")

	for _, quiet := range [][2]time.Duration{{time.Minute, 9 * time.Minute}, {18 * time.Minute, time.Hour}} {
		c.want(fmt.Sprint("the verdict on ", quiet), verdictOf(c.report(quiet[0], quiet[1], "")), "alive")
	}
	c.want("the incidents of a minute within it", incidentsIn(c.report(12*time.Minute, 13*time.Minute, "")), incidentsIn(report))
	wantPhrases(t, c.report(0, 25*time.Minute, "&tz=Asia/Shanghai").Text(), "When 20:10:", "CST (+08:00)")
}

func TestAReportGivesNoAllClearForATimeThatWasNotSeen(t *testing.T) {
	t.Parallel()
	c, proxy := startWithProxy(t, fake.Fleet(2)...)
	c.run(5 * time.Minute)
	c.restart(20 * time.Minute)
	c.run(5 * time.Minute)
	for name, test := range map[string]struct {
		from, to time.Duration
		doubt    string
	}{
		"before the start": {-time.Hour, -time.Minute, "no record of that time"},
		"while stopped":    {10 * time.Minute, 20 * time.Minute, "no record of that time"},
		"around a stop":    {0, 30 * time.Minute, "only 10 min of the 30 min"},
	} {
		report := c.report(test.from, test.to, "")
		c.want("the verdict "+name, verdictOf(report), "unknown")
		wantPhrases(t, report.Text(), test.doubt, "of which there is no record")
	}

	proxy.Break(fake.Status(http.StatusBadGateway))
	c.step()
	report := c.report(26*time.Minute, time.Hour, "")
	c.want("the verdict before the outage is a finding", verdictOf(report), "unknown")
	wantPhrases(t, report.Text(), "cannot be read")
}

func TestAReportPutsThePlaceAskedForFirstAndBoundsTheRest(t *testing.T) {
	t.Parallel()
	instances := fake.Fleet(150)
	for i := range 120 {
		instances[i].Silent = time.Minute
	}
	c, _ := startWithProxy(t, instances...)
	c.run(time.Minute)
	c.restart(time.Second)
	c.run(time.Minute)
	report := c.report(0, time.Hour, "&instance=node-077")
	wantPhrases(t, incidentsIn(report), "1. node-077 instance_stale, 2. node-000")
	wantPhrases(t, report.First("#verdict").Text(), "120 incidents on 150 Instances", "not over")
	c.want("the incidents in full and in a line", fmt.Sprint(len(report.All(".incident")), len(report.First("#others").All("li"))), "8 100")
	wantPhrases(t, report.First("#others").Text(), "12 more")
}

func TestABadRangeOfAReportIsRefused(t *testing.T) {
	t.Parallel()
	c := start(t)
	for query, want := range map[string]string{
		"from=yesterday": "not a time", "from=2026-03-14T11:00&to=2026-03-14T10:00": "before to", "from=2030-01-01T00:00": "future",
		"from=0": "400d", "at=1773489600": "from and to", "download=yes": "download=",
	} {
		if reply := c.Get("/report.html?" + query); reply.Status != http.StatusBadRequest || !strings.Contains(consoletest.ParseHTML(reply.Body).Text(), want) {
			t.Errorf("%s: got %d, want a refusal with %q", query, reply.Status, want)
		}
	}
}

func TestAReportGivesNoAllClearForATimeInWhichTheMachineSlept(t *testing.T) {
	t.Parallel()
	c, _ := startWithProxy(t, fake.Fleet(2)...)
	c.run(5 * time.Minute)
	c.advance(30 * time.Minute)
	c.run(5 * time.Minute)
	for doubt, times := range map[string][2]time.Duration{"of the 40 min": {0, 40 * time.Minute}, "no record of that time": {15 * time.Minute, 25 * time.Minute}} {
		report := c.report(times[0], times[1], "")
		c.want(fmt.Sprint("the verdict on ", times), verdictOf(report), "unknown")
		wantPhrases(t, report.Text(), doubt, "of which there is no record")
	}
	for _, awake := range [][2]time.Duration{{time.Minute, 4 * time.Minute}, {36 * time.Minute, time.Hour}} {
		report := c.report(awake[0], awake[1], "")
		c.want(fmt.Sprint("the verdict on ", awake), verdictOf(report), "alive")
		wantNoPhrases(t, report.Text(), "no record")
	}
}

func TestAVerdictNamesEvenAShortTimeThatItDoesNotCover(t *testing.T) {
	t.Parallel()
	c, _ := startWithProxy(t, fake.Fleet(2)...)
	c.run(6 * time.Minute)
	c.restart(time.Minute)
	c.run(6 * time.Minute)
	wantPhrases(t, c.report(0, time.Hour, "").First("#verdict").Text(), "No warning", "This does not cover 60 s, of which there is no record")
}
