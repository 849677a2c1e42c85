package notify

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/source"
	"servescope/handlers/consoletest"
)

func many(n int) []fleet.Finding {
	findings := make([]fleet.Finding, n)
	for i := range findings {
		findings[i] = on(fmt.Sprintf("node-%05d", i), "slow_decode", fleet.Warning)
	}
	return findings
}

func wantCount(t *testing.T, what string, got, want int) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %d, want %d", what, got, want)
	}
}

func TestRetryAfterIsObeyed(t *testing.T) {
	r := newRig(t)
	r.webhook.Refuse(http.StatusTooManyRequests, "Retry-After", "120")
	r.show(2*time.Minute, slow)
	wantCount(t, "requests during the pause", r.webhook.Requests(), 1)
	r.wantFiring("slow_decode a warning")
	r.webhook.Break(nil)
	r.show(poll, slow)
	r.wantStory("began slow_decode a")
}

func TestWhatBeginsAndEndsWhileAReceiverIsAwayOutlastsARestart(t *testing.T) {
	r := newRig(t)
	r.show(poll, slow)
	r.webhook.Refuse(http.StatusNotFound)
	r.manager.Refuse(http.StatusBadGateway)
	r.show(time.Minute, on("b", "stalled", fleet.Critical))
	r.show(5 * time.Minute)
	r.restart()
	r.webhook.Break(nil)
	r.manager.Break(nil)
	r.show(poll)
	r.wantStory("began slow_decode a, began stalled b, ended slow_decode a, ended stalled b")
	r.wantFiring("")
	wantCount(t, "records, which are one for each receiver", len(r.store.records), 2)
}

func TestFindingsThatTrickleInAreGatheredIntoDigests(t *testing.T) {
	r, all := newRig(t), many(60)
	for i := range all {
		r.show(poll, all[:i+1]...)
	}
	r.show(sustainedGap, all...)
	wantCount(t, "changes", len(r.webhook.Changes()), len(all))
	if most := burstMessages + int(5*time.Minute/sustainedGap); r.webhook.Requests() > most {
		t.Errorf("%d messages in 5 minutes, want at most %d", r.webhook.Requests(), most)
	}
}

func TestAFullQueueDropsTheOldestAndSaysSo(t *testing.T) {
	r := newRig(t)
	r.webhook.Refuse(http.StatusServiceUnavailable)
	r.manager.Refuse(http.StatusServiceUnavailable)
	all := many(maxQueued + 7)
	r.show(poll, all...)
	status := r.Statuses()[1]
	wantCount(t, "waiting", status.Waiting, maxQueued)
	wantCount(t, "dropped", status.Dropped, 7)
	r.webhook.Break(nil)
	r.show(poll, all...)
	consoletest.WantPhrases(t, r.lastText(), "node-00007", "could not be delivered: 7")
}

func TestABatchIsHalvedUntilItFitsOrItsBadAlertStandsAlone(t *testing.T) {
	r, all := newRig(t), many(40)
	refuse := func(w http.ResponseWriter, _ *http.Request, body string) bool {
		switch {
		case strings.Count(body, `"labels"`) > 16:
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		case strings.Contains(body, "node-00013"):
			w.WriteHeader(http.StatusBadRequest)
		default:
			return false
		}
		return true
	}
	r.webhook.Break(refuse)
	r.manager.Break(refuse)
	r.show(5*time.Minute, all...)
	wantCount(t, "changes", len(r.webhook.Changes()), 39)
	wantCount(t, "alerts", len(r.firing()), 39)
	wantCount(t, "dropped", r.Statuses()[1].Dropped, 1)
}

func TestAlertsAreSentWhileTheStoreFailsAndStoredOnceItWorks(t *testing.T) {
	r := newRig(t)
	r.store.err = syscall.ENOSPC
	r.show(poll, slow)
	r.wantStory("began slow_decode a")
	consoletest.WantPhrases(t, fmt.Sprint(r.Warnings()), "a restart may repeat or forget some")
	r.store.err = nil
	r.show(poll, slow)
	wantCount(t, "warnings", len(r.Warnings()), 0)
	r.restart()
	r.show(time.Minute, slow)
	r.wantStory("began slow_decode a")
}

func TestANewReceiverIsToldOfOpenIncidentsAndADamagedRecordIsNamed(t *testing.T) {
	r := newRig(t)
	r.show(poll, slow)
	r.webhook, r.store.records["incident/damaged"] = consoletest.NewReceiver(t), []byte("{}")
	r.restart()
	r.show(poll, slow)
	r.wantStory("began slow_decode a")
	consoletest.WantPhrases(t, fmt.Sprint(r.Warnings()), "could not be recalled", "incident/damaged")
}

func TestAReceiverThatHangsHoldsUpNeitherWritesNorOtherReceivers(t *testing.T) {
	r := newRig(t)
	hanging, release, told := make(chan struct{}), make(chan struct{}), make(chan struct{}, 1)
	r.webhook.Break(func(http.ResponseWriter, *http.Request, string) bool { close(hanging); <-release; return false })
	r.manager.Break(func(_ http.ResponseWriter, _ *http.Request, body string) bool {
		if strings.Contains(body, "stalled") {
			told <- struct{}{}
		}
		return false
	})
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx) })
	consoletest.Check(t, r.Write(ctx, source.Update{Snapshot: r.snapshot([]fleet.Finding{slow})}))
	<-hanging
	consoletest.Check(t, r.Write(ctx, source.Update{Snapshot: r.snapshot([]fleet.Finding{slow, on("b", "stalled", fleet.Critical)})}))
	<-told
	stop()
	close(release)
	running.Wait()
	wantCount(t, "changes that wait after the request in flight has finished", r.Statuses()[1].Waiting, 1)
}

func TestUsersTextStaysTextInSlack(t *testing.T) {
	r := newRig(t)
	found := on("<!channel> `*x*`\n@here", "slow_decode", fleet.Critical)
	found.Summary, found.Evidence = "A & <@U1> [b](c) <http://d|e>", strings.Repeat("北", 5000)
	r.show(poll, found)
	text := r.lastText()
	consoletest.WantPhrases(t, text, "*Critical* on `&lt;!channel&gt; '*x*' @\u200bhere`: A &amp; &lt;@\u200bU1&gt; [b]\u200b(c) &lt;http://d|e&gt;.\n",
		"<http://console/?a=1&amp;b=2|Open in servescope>")
	wantCount(t, "links", strings.Count(text, "<"), 1)

	long := many(30)
	for i := range long {
		long[i].Summary = strings.Repeat("<", 5000)
	}
	r.show(poll, long...)
	if text := r.lastText(); len(text) > maxTextBytes {
		t.Errorf("the text has %d bytes", len(text))
	}
}

func TestAMessageThatWasAcceptedIsNotRepeatedWhateverTheReplyHolds(t *testing.T) {
	for name, answer := range map[string]func(http.ResponseWriter){
		"long":    func(w http.ResponseWriter) { _, _ = w.Write(make([]byte, 2<<20)) },
		"cut off": func(w http.ResponseWriter) { w.Header().Set("Content-Length", "10") },
	} {
		r := newRig(t)
		r.webhook.Break(func(w http.ResponseWriter, _ *http.Request, _ string) bool { answer(w); return true })
		r.show(time.Minute, slow)
		wantCount(t, "requests with a reply that is "+name, r.webhook.Requests(), 1)
	}
}

func TestAServerThatEchoesTheRequestDoesNotGiveTheURLAway(t *testing.T) {
	r := newRig(t)
	r.webhook.URL += "/hook-secret?key=query-secret"
	r.restart()
	r.webhook.Break(func(w http.ResponseWriter, request *http.Request, _ string) bool {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprintf(conn, "POST %s HTTP/1.1\r\n", request.RequestURI)
			conn.Close()
		}
		return true
	})
	r.show(poll, slow)
	consoletest.WantPhrases(t, fmt.Sprint(r.Warnings()), "malformed HTTP")
	consoletest.WantNoPhrases(t, fmt.Sprint(r.Warnings()), "hook-secret", "query-secret")
}
