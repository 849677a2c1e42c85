package handlers_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
)

// startAfterIncidents gives a console on which "Öl" was swamped and then "was" stale, and on which
// "stuck" and "quiet" are stale now.
func startAfterIncidents(t *testing.T) *console {
	t.Helper()
	calm := func(id string) fake.Instance { return atCPU(id, 11) }
	c := newConsole(t)
	// So that the last page of a finding still has its readings.
	c.thresholds = "delays: {clear_after_seconds: 0}"
	proxy := c.addProxy(swamped("Öl"), calm("was"), calm("quiet"), calm("stuck"))
	c.start().run(time.Minute)
	c.wantFindings("", "Öl:current")
	proxy.Set(calm("Öl"), silent("was"), calm("quiet"), calm("stuck"))
	c.run(2 * time.Minute)
	c.wantFindings("state=all", "was:current", "Öl:past")
	stuck := silent("stuck")
	stuck.Inflight = 2
	proxy.Set(calm("Öl"), calm("was"), silent("quiet"), stuck)
	c.run(time.Minute)
	c.wantFindings("state=all", "stuck:current", "quiet:current", "was:past", "Öl:past")
	return c
}

func TestFindingsPageAndAPIAgreeOnEveryQuery(t *testing.T) {
	t.Parallel()
	c := startAfterIncidents(t)
	for query, want := range map[string]string{
		"state=current":                                "stuck:current quiet:current",
		"state=past":                                   "was:past Öl:past",
		"state=current&severity=critical":              "stuck:current",
		"state=all&rule=instance_stale":                "stuck:current quiet:current was:past",
		"state=all&instance=was":                       "was:past",
		"state=all&instance=was&proxy=another":         "",
		"state=all&instance=was&proxy=" + fake.ProxyID: "was:past",
		"state=all&q=%C3%B6L+HOT_":                     "Öl:past",
		"state=all&q=QUIET+stale":                      "quiet:current",
		"state=all&q=%25":                              "",
		"state=all&limit=3":                            "stuck:current quiet:current was:past",
		"state=all&limit=3&page=2":                     "Öl:past",
		"state=all&limit=1&page=2":                     "quiet:current",
		"state=past&limit=1&page=2":                    "Öl:past",
	} {
		c.wantFindings(query, strings.Fields(want)...)
		var got []string
		page := c.Page("/findings?" + query)
		for _, state := range []string{"current", "past"} {
			for _, place := range page.First("#" + state + "-findings").All(".place") {
				got = append(got, place.Text()+":"+state)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("the page of %q lists %q, want %q", query, got, want)
		}
	}
	c.wantFindings("", "stuck:current", "quiet:current")
	wantPhrases(t, c.Page("/findings").Text(), "All 4 Current 2 Past 2")
	wantPhrases(t, c.Page("/findings?limit=3&page=9").Text(), "4–4 of 4")
	wantPhrases(t, c.Page("/findings?q=nothing").Text(), "No finding matches")
	wantPhrases(t, c.Page("/embed/all-findings?state=past").Text(), "was", "Öl")
	wantPhrases(t, c.Body("/api/v1/findings"), `"rule":"instance_stale"`, `"severity":"critical"`, `"instance":"stuck"`, `"summary":"`, `"evidence":`, `"advice":`)
	for query, want := range map[string]string{"state=open": "current", "severity=bad": "critical", "limit=501": "500", "q=" + strings.Repeat("a+", 51): "50 words"} {
		for _, path := range []string{"/findings?", "/api/v1/findings?"} {
			if reply := c.Get(path + query); reply.Status != http.StatusBadRequest || !strings.Contains(reply.Body, want) {
				t.Errorf("GET %s: %d %.200s, want 400 and %q", path+query, reply.Status, reply.Body, want)
			}
		}
	}

	var gauges []string
	for line := range strings.Lines(c.Body("/metrics")) {
		if strings.HasPrefix(line, "servescope_finding") {
			gauges = append(gauges, line)
		}
	}
	wantPhrases(t, strings.Join(gauges, ""), `servescope_finding{rule="instance_stale",severity="critical",place="stuck",instance_id="stuck",proxy="`,
		`servescope_findings{severity="info"} 0`, `servescope_findings{severity="warning"} 1`, `servescope_findings{severity="critical"} 1`)
	wantNoPhrases(t, strings.Join(gauges, ""), `"was"`)
}

func TestAPastFindingLeadsToWhatShowsIt(t *testing.T) {
	t.Parallel()
	c := startAfterIncidents(t)
	entry := c.Page("/findings?instance=" + url.QueryEscape("Öl")).First(".finding")
	for _, link := range []element{entry.First(".then"), entry.First(".place")} {
		then := c.follow(link)
		wantPhrases(t, then.First(".past").Text(), "As it looked at")
		wantPhrases(t, then.Text(), "In flight 40", "CPU 77 %")
		if len(then.All(".finding")) == 0 {
			t.Errorf("%s does not show the finding", link.Attribute("href"))
		}
	}
	chart := c.follow(entry.First(".evidence").First("a"))
	wantPhrases(t, chart.Text(), "As it looked at", "Öl", "Finding began")

	// At that time it was current, and the later ones had not begun.
	at, _ := url.Parse(entry.First(".then").Attribute("href"))
	c.wantFindings("state=all&at="+at.Query().Get("at"), "Öl:current")
}

func TestTheRecordedFleetsHotInstanceIsNamed(t *testing.T) {
	t.Parallel()
	c := startOnSamples(t, ".", samplesDate)
	found := c.wantFindings("instance=h100-node-01", "h100-node-01:current", "h100-node-01:current")
	c.want("the findings", fmt.Sprint([]string{found[0].Rule, found[0].Severity, found[1].Rule, found[1].Severity}), "[hot_instance critical gpu_hot info]")
	wantPhrases(t, found[0].Summary, "18 requests wait for a first token: it is a hot spot")
	wantPhrases(t, found[1].Summary, "is at 89 °C")
	wantPhrases(t, c.Page("/instances/h100-node-01").First("#instance-findings").Text(), "it is a hot spot", "is at 89 °C")

	overview := c.Page("/")
	wantPhrases(t, overview.First("#findings-panel").First("li").Text(), "critical h100-node-01")
	wantPhrases(t, overview.First(".card").Text(), "h100-node-01", "hot")
	for _, link := range overview.First("#findings-panel").All("a") {
		c.Body(link.Attribute("href"))
	}
}

func TestADeploymentsVerdictIsShown(t *testing.T) {
	t.Parallel()
	worker := func(role string, kvUsage float64) string {
		return role + "=" + newEngine(t, vllm("org/m", kvUsage, 500, 9, 1)).Address
	}
	prefill := worker("prefill", 0.2)
	watch := func(engines ...string) *console {
		c := newConsole(t)
		for _, engine := range engines {
			c.watchEngine(engine)
		}
		c.start().run(burstDelay)
		return c
	}
	c := watch(prefill, worker("decode", 0.97), "both="+newEngine(t, vllm("other", 0.2, 500, 9, 1)).Address)
	const verdict = "Decode-bound: decode is out of KV memory while prefill has room"
	for _, path := range []string{"/", "/engines", "/engines?role=prefill", "/engines?model=" + url.QueryEscape("org/m"), "/instances/" + prefill[len("prefill="):]} {
		c.wantText(path, verdict, "org/m", "Add decode capacity")
	}
	wantPhrases(t, c.Body("/charts/kv_usage.svg?model=org/m"), "Finding began: Decode-bound")
	for _, link := range c.Page("/").First("#findings-panel").All("a") {
		c.Body(link.Attribute("href"))
	}
	wantNoPhrases(t, c.Body("/engines?model=other"), verdict)
	wantPhrases(t, c.Body("/api/v1/engines"), `"verdicts":[{"model":"org/m","bottleneck":"decode"`, `"unseen":["KV transfer time"]`)
	wantPhrases(t, c.Body("/api/v1/engines?model=other"), `"verdicts":[]`)

	calm := watch(prefill, worker("decode", 0.4))
	wantPhrases(t, calm.Body("/api/v1/engines"), `"bottleneck":"none"`)
	calm.wantText("/engines", "No clear bottleneck", "Not seen KV transfer time")
}

func TestThereIsNoAllClearDuringABurst(t *testing.T) {
	t.Parallel()
	c, proxy := startWithProxy(t, atCPU("a", 10), atCPU("b", 10))
	c.run(time.Minute)
	c.wantAllClear(true)
	proxy.Set(atCPU("a", 10), swamped("b"))
	c.run(fireDelay)
	c.wantFindings("")
	c.wantAllClear(false)
	c.wantText("/fragments/findings", "Watching b : hot spot since", "only a burst")
}
