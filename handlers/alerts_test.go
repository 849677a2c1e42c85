package handlers_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/handlers/consoletest"
)

// pastResume is long enough for a restarted console to give up on what it has not found again.
const pastResume = 4 * time.Minute

func (c *console) wantStory(webhook *consoletest.Receiver, want string) {
	c.T.Helper()
	c.want("what the webhook was told", webhook.Story(), want)
}

func TestAnAlertFiresOnceOutlastsRestartsObeysASilenceAndResolves(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	manager, proxy := c.addAlertmanager(), c.addProxy(silent("a"), atCPU("b", 1), atCPU("c", 1))
	c.start().run(fireDelay)
	manager.waitForPages("firing a")
	alert := manager.alerts()[0]
	c.want("the labels", fmt.Sprint(alert.Labels), fmt.Sprint(map[string]string{
		"alertname": "instance_stale", "rule": "instance_stale", "severity": "warning", "source": "servescope", "place": "a", "instance_id": "a", "proxy": proxy.Address,
	}))
	wantPhrases(t, fmt.Sprint(alert.Annotations), "summary:No heartbeat", "evidence:Its Proxy has not heard", "advice:Check that its process runs")

	c.restart(30 * time.Second)
	c.run(2 * time.Minute)
	c.want("the alerts after the console's restart", manager.states(), "a warning active")

	manager.silence("instance_id", "b")
	manager.stop()
	proxy.Set(silent("a"), silent("b"), atCPU("c", 1))
	c.run(time.Minute)
	c.wantText("/", "Alerts are not being delivered", "502")
	manager.start()
	c.run(time.Minute)
	c.want("the alerts after Alertmanager's restart", manager.states(), "a warning active, b warning suppressed")
	wantNoPhrases(t, c.Page("/").Text(), "not being delivered")

	proxy.Set(atCPU("a", 1), atCPU("b", 1), atCPU("c", 1))
	c.run(clearDelay)
	c.want("the alerts at the end", manager.states(), "")
	manager.waitForPages("firing a, resolved a")
	// The link still shows the Instance as it was.
	c.wantText(strings.TrimPrefix(alert.GeneratorURL, c.URL), "No heartbeat")
}

func TestAlertmanagerTakesOddLabelsAndOneAlertAtATimeAsSeverityRises(t *testing.T) {
	t.Parallel()
	f := newLabelledFleet(t)
	manager, proxy := f.addAlertmanager(), f.addProxy(silent("a"), atCPU("b", 1))
	engine := f.add("e", 20, `app.kubernetes.io/name: chat, severity: low, 9lives: "<b> & 北京"`)
	f.start().run(fireDelay)
	engine.Break(fake.Status(http.StatusBadGateway))
	stuck := silent("a")
	stuck.Inflight = 3
	proxy.Set(stuck, atCPU("b", 1))
	f.run(fireDelay)
	f.want("the alerts", manager.states(), "a critical active, e warning active")
	wantPhrases(t, fmt.Sprint(manager.alerts()), "app_kubernetes_io_name:chat", "exported_severity:low", "_9lives:<b> & 北京", "model:chat")

	f.advance(7 * time.Minute) // a test alert lasts only 5 minutes, by Alertmanager's clock
	f.want("the status of a test", f.Submit("/api/v1/alerts/test", "severity", "critical").Status, http.StatusOK)
	wantPhrases(t, manager.states(), "servescope critical active")
}

func TestAWebhookIsToldOnceOfEachChangeAcrossRestartsAndOutages(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	webhook, proxy := c.addWebhook(), c.addProxy(swamped("a"), atCPU("b", 1), atCPU("c", 1))
	c.start().run(burstDelay)
	first := c.Findings("")[0]
	story := "began " + first.Rule + " a"
	c.wantStory(webhook, story)
	c.want("the finding beside the text", webhook.Changes()[0].Finding.Summary, first.Summary)

	c.restart(time.Minute)
	c.run(pastResume)
	c.wantStory(webhook, story)

	// The console restarts while the Proxy is away, and so has nothing to go by.
	proxy.Break(fake.Status(http.StatusBadGateway))
	c.run(time.Minute)
	c.restart(time.Minute)
	c.run(2 * pastResume)
	story += ", began source_down Proxy " + proxy.Address
	c.wantStory(webhook, story)

	proxy.Break(nil)
	c.run(pastResume)
	story += ", ended source_down Proxy " + proxy.Address
	c.wantStory(webhook, story)

	proxy.Set(atCPU("a", 1), atCPU("b", 1), atCPU("c", 1))
	c.run(pastResume)
	c.wantStory(webhook, story+", ended "+first.Rule+" a")
	changes := webhook.Changes()
	c.want("the incident that ended", changes[3].Incident+" "+changes[3].Reason, changes[0].Incident+" recovered")
}

func TestWhatEndsWhileTheConsoleIsStoppedIsStillResolved(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	webhook, proxy := c.addWebhook(), c.addProxy(silent("a"), atCPU("b", 1))
	c.start().step()
	proxy.Set(atCPU("a", 1), atCPU("b", 1))
	c.restart(time.Hour)
	c.run(fireDelay)
	c.wantStory(webhook, "began instance_stale a, ended instance_stale a")
	c.want("the reason", webhook.Changes()[1].Reason, "not_found_again")
}

func TestNoneOfAThousandFindingsIsLostWhileTheReceiversAreAway(t *testing.T) {
	t.Parallel()
	instances := make([]fake.Instance, 1000)
	for i := range instances {
		instances[i] = silent(fmt.Sprint("node-", i))
	}
	c := newConsole(t)
	webhook, manager := c.addWebhook(), c.addAlertmanager()
	manager.silence("source", "servescope")
	c.addProxy(instances...)
	webhook.Refuse(http.StatusServiceUnavailable)
	manager.stop()
	c.start().run(30 * time.Second)
	c.restart(poll)
	c.run(30 * time.Second)
	wantPhrases(t, c.Body("/metrics"), "servescope_alerts_open 1000\n",
		`servescope_alerts_receiver_waiting{kind="webhook",receiver="Webhook 1"} 1000`, `servescope_alerts_receiver_up{kind="webhook",receiver="Webhook 1"} 0`)

	webhook.Break(nil)
	manager.start()
	c.run(clearDelay + poll)
	told := map[string]bool{}
	for _, change := range webhook.Changes() {
		told[change.Event+" "+change.Finding.Instance] = true
	}
	c.want("the changes", len(webhook.Changes()), 1000)
	c.want("the distinct changes", len(told), 1000)
	c.want("the alerts in Alertmanager", len(manager.alerts()), 1000)
	messages := consoletest.Accepted[consoletest.Message](webhook)
	c.want("the messages", len(messages), 2)
	wantPhrases(t, messages[0].Text, "500 began", "and 490 more", "follow in further messages: 500")
}

func TestTheAlertsPageShowsFailuresAndSendsATestWithoutTheSecret(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	working, broken := c.addWebhook(), c.addWebhook()
	broken.Break(func(w http.ResponseWriter, r *http.Request, _ string) bool {
		http.Error(w, "no_service at "+r.Host+r.URL.Path, http.StatusGone)
		return true
	})
	c.addProxy(silent("<!channel>"), atCPU("b", 1))
	c.start().run(2 * poll)
	c.wantText("/alerts", "1 open incident", "Webhook 1 up", "Webhook 2 failing", "Webhook 2: answered HTTP 410 Gone: no_service")
	c.wantText("/", "Alerts are not being delivered")

	wantPhrases(t, parseHTML(c.Submit("/alerts/test").Body).Text(), "accepted at 12:00", "failed at 12:00")
	reply := c.Submit("/api/v1/alerts/test")
	c.want("the status of a test that failed", reply.Status, http.StatusBadGateway)
	messages := consoletest.Accepted[consoletest.Message](working)
	c.want("whether the last message is a test", messages[len(messages)-1].Test, true)
	wantPhrases(t, messages[0].Text, "&lt;!channel&gt;")
	wantNoPhrases(t, messages[0].Text, "<!")

	shown := reply.Body + c.log.String()
	for _, path := range []string{"/", "/alerts", "/metrics", "/api/v1/alerts", "/api/v1/diagnostics"} {
		shown += c.Body(path)
	}
	wantNoPhrases(t, shown, "hook-secret", strings.TrimPrefix(broken.URL, "http://"))
	c.want("the status for an unknown severity", c.Submit("/api/v1/alerts/test", "severity", "loud").Status, http.StatusBadRequest)
}

func TestWithoutAReceiverTheAlertsPageNamesTheFlags(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.wantText("/alerts", "--alertmanager", "--webhook")
	c.want("the status of a test", c.Submit("/api/v1/alerts/test").Status, http.StatusConflict)
	wantNoPhrases(t, c.Body("/metrics"), "servescope_alerts_")
}

func TestAModelWhoseEnginesAreDownKeepsItsIncidentAcrossARestart(t *testing.T) {
	t.Parallel()
	for down, place := range map[int]string{2: "a, began source_down b", 5: "chat"} {
		f := newLabelledFleet(t)
		webhook := f.addWebhook()
		var engines []*fake.Server
		for _, id := range []string{"a", "b", "c", "d", "e"} {
			engines = append(engines, f.add(id, 20, "team: search"))
		}
		f.start().run(time.Minute)
		for _, engine := range engines[:down] {
			engine.Break(fake.Status(http.StatusBadGateway))
		}
		f.run(time.Minute)
		f.restart(time.Minute)
		f.run(pastResume)
		f.wantStory(webhook, "began source_down "+place)
	}
}

func TestAHangThatTakesLongToProveIsNotResolvedByARestart(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	var works atomic.Bool
	var tokens int
	webhook, engine := c.addWebhook(), c.addEngine(func(float64) string {
		if works.Load() {
			tokens += 100
		}
		return fmt.Sprintf("vllm:num_requests_running 1\nvllm:generation_tokens_total %d\n", tokens)
	})
	c.start().run(6 * time.Minute)
	c.restart(poll)
	c.run(6 * time.Minute)
	story := "began stalled " + engine.Address
	c.wantStory(webhook, story)

	works.Store(true)
	c.restart(poll)
	c.run(pastResume)
	c.wantStory(webhook, story+", ended stalled "+engine.Address)
}

func TestThereIsNoAllClearWhileASlowdownIsYetToBeFoundAgain(t *testing.T) {
	t.Parallel()
	c, engine := newConsole(t), &decoder{}
	engine.stepMS.Store(20)
	c.addEngine(engine.page)
	c.start().run(4 * time.Minute)
	engine.stepMS.Store(40)
	c.run(2 * time.Minute)
	c.restart(time.Second)
	c.run(90*time.Second, func() { c.wantAllClear(false) })
}
