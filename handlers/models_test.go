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

func TestAModelsRowAddsUpItsReplicas(t *testing.T) {
	t.Parallel()
	f := newLabelledFleet(t)
	f.addReplica("a", "org/chat", "version: old", []float64{0.75, 1, 2.5}, served{firstTokens: counts{0.75: 24, 2.5: 6}, running: 4})
	f.addReplica("b", "org/chat", "version: new", []float64{0.75, 1, 2.5}, served{firstTokens: counts{0.75: 51, 2.5: 9}, running: 8})
	failing := f.addReplica("c", "zeta", "version: old", usualBounds, fine)
	f.addProxy(ofModel("p", "listed"))
	f.start().run(time.Minute)
	before := f.unixNow()

	row := f.modelRow("", "org/chat")
	for name, want := range map[string]string{
		"Replicas": "2", "Requests/s": "30.0", "Output tokens/s": "3,000", "Errors": "0.0 %", "TTFT p90": "1–2.5 s", "TPOT mean": "20 ms", "SLO": "–", "Headroom": "–",
	} {
		wantEqual(t, name, column(row, name).Text(), want)
	}
	wantPhrases(t, column(row, "Requests/s").First("path").Attribute("d"), "M")
	wantPhrases(t, f.Body("/api/v1/models"), `"ttft_p90_min_ms":1000,"ttft_p90_max_ms":2500`)
	wantPhrases(t, f.Page("/fragments/models?own=1").First("#no-slos").Text(), "slos: [{signal: ttft", "--thresholds")

	// What only a Proxy reports has no figures, and says how to get them.
	if m := f.models("model=listed")[0]; m.Instances != 1 || m.RequestsPerS != nil || m.OutputTokensPerS != nil || m.ErrorRate != nil || m.Capacity != nil {
		t.Errorf("got %+v, want one replica and nothing else", m)
	}
	wantPhrases(t, f.modelRow("", "listed").Text(), "--engine-template")
	wantNoPhrases(t, f.Body("/metrics"), `servescope_model_engine_targets{model="listed"}`)

	filtered := f.models("label=version=new")
	if len(filtered) != 1 || filtered[0].Instances != 1 || !filtered[0].Filtered {
		t.Fatalf("with a label, got %+v", filtered)
	}
	wantFigure(t, "its requests_per_s", filtered[0].RequestsPerS, 20)
	wantEqual(t, "the trend of the whole model", column(f.modelRow("label=version=new", "org/chat"), "Requests/s").First("path").Attribute("d"), "")
	wantEqual(t, "the rows on its page", len(f.Page("/models/org/chat?label=version=new").First("#replicas").First("tbody").All("tr")), 1)

	failing.set(served{firstTokens: fine.firstTokens, failed: 100, running: 4})
	f.run(time.Minute)
	if m := f.model(); m.Model != "zeta" || m.Finding.Rule != "request_errors" {
		t.Errorf("the first model is %+v, want the one that fails", m)
	}
	wantPhrases(t, f.modelRow("", "zeta").First(".cause").Text(), "critical c 50 % of its requests fail")
	wantEqual(t, "the first model earlier", f.models(asOf(before))[0].Model, "org/chat")
	wantPhrases(t, column(f.modelRow(asOf(before), "org/chat"), "Requests/s").First("path").Attribute("d"), "M")
	wantNoPhrases(t, f.Page("/models/zeta?"+asOf(before)).Text(), "of its requests fail")

	failing.set(served{down: true})
	f.step()
	row = f.modelRow("", "zeta")
	wantEqual(t, "its replicas", column(row, "Replicas").Text(), "0 of 1")
	wantEqual(t, "its errors", column(row, "Errors").First(".missing").Attribute("title"), "no engine answers")
}

func TestEveryModelHasItsPage(t *testing.T) {
	t.Parallel()
	f := newLabelledFleet(t)
	names := []string{"org/chat", "/data/models//a b/", "..", `<b>"x"&y?#%2F+`, "模型"}
	for i, name := range names {
		f.addReplica(fmt.Sprint("r", i), name, "", usualBounds, fine)
	}
	f.start().run(3 * poll)
	for _, name := range names {
		page := f.follow(f.modelRow("", name).First("a"))
		wantEqual(t, "the heading", page.First("h1").Text(), name)
		wantEqual(t, "it has a TTFT chart", page.First("#chart-ttft").Has("svg"), true)
		wantEqual(t, "the heading after a poll", f.Page(page.First("#model-panel").Attribute("hx-get")).First("h1").Text(), name)
		wantEqual(t, "the heading with another range", f.follow(page.First(".segments").First("a")).First("h1").Text(), name)
	}
	for path, status := range map[string]int{
		"/models/": http.StatusOK, "/embed/models": http.StatusOK, "/embed/model?model=" + url.QueryEscape(names[0]): http.StatusOK,
		"/models/nothing": http.StatusNotFound, "/api/v1/models?model=nothing": http.StatusNotFound,
		"/fragments/model": http.StatusBadRequest, "/api/v1/models?limit=501": http.StatusBadRequest,
	} {
		wantEqual(t, path, f.Get(path).Status, status)
	}
	empty := start(t)
	empty.wantText("/models", "No Instance is known to serve a model")
	wantPhrases(t, empty.Body("/api/v1/models"), `"models":[]`)
}

func TestManyModelsAreBoundedAndPaged(t *testing.T) {
	t.Parallel()
	var instances []fake.Instance
	for i := range 510 {
		instances = append(instances, ofModel(fmt.Sprint("node-", i), fmt.Sprintf("m%03d", i)))
	}
	instances[499].Silent = time.Hour
	c, _ := startWithProxy(t, instances...)
	c.step()
	panel := c.Page("/fragments/models?own=1")
	wantEqual(t, "the rows", len(panel.All(".model")), 6)
	wantEqual(t, "the first", panel.First(".model").Attribute("data-model"), "m499")
	wantPhrases(t, panel.Text(), "All 500 models", "10 small models are over the limit of 500")
	c.wantText("/models?page=2", "31–60 of 500")
	wantPhrases(t, c.Body("/api/v1/models?limit=1"), `"total":500`, `"omitted":10`)
}

func TestAFullPanelOfModelsStaysSmall(t *testing.T) {
	t.Parallel()
	f := withThresholds(t, ttftSLO)
	var replicas []*modelReplica
	for i := range 7 {
		replicas = append(replicas, f.addReplica(fmt.Sprint("pod-", i), fmt.Sprint("organisation/model-", i), "", usualBounds, fine))
	}
	var turn int
	f.start()
	for range 60 {
		for _, r := range replicas {
			turn++
			noise := float64(turn * turn % 97)
			r.set(served{firstTokens: counts{0.25: 10 + noise, 1: 100 - noise}, failed: 5 + noise, tpot: 0.01 + noise/5000, running: 4})
		}
		f.advance(12 * time.Second)
		f.step()
	}
	panel := f.Page("/fragments/models?own=1")
	size := len(f.Get("/fragments/models?own=1", "Accept-Encoding", "gzip").Body)
	if t.Logf("%d bytes, %d elements", size, len(panel.All("*"))); size > 5000 || len(panel.All("*")) > 320 || len(panel.All(".cause")) != 6 {
		t.Errorf("want at most 5,000 bytes and 320 elements, with 6 causes: %s", panel.Text())
	}
}

// atRate is a replica whose TPOT is 10 ms / (1 − rate/20).
func atRate(perS float64) served {
	tpot := 0.01 / (1 - perS/20)
	return served{firstTokens: counts{0.25: perS * poll.Seconds()}, tpot: tpot, running: 100 * perS * tpot}
}

func TestHeadroomFromTheLoadsSeen(t *testing.T) {
	t.Parallel()
	f := newLabelledFleet(t)
	a, b := f.addReplica("a", "chat", "", usualBounds, atRate(2)), f.addReplica("b", "chat", "", usualBounds, atRate(2))
	f.start().run(2 * time.Minute)
	if m := f.model(); m.Capacity != nil || !strings.Contains(m.NoCapacity, "only one load") {
		t.Errorf("from one load, got %+v", m)
	}
	wantPhrases(t, f.Page("/models/chat").First("#headroom").Text(), "Not known", "only one load")

	for _, rate := range []float64{9, 5} {
		a.set(atRate(rate))
		b.set(atRate(rate))
		f.run(2 * time.Minute)
	}
	// At 2 a second TPOT is 1/90 s. It is 1.5 times that at 8 a second. The peak was 18 on both.
	want := func(requestsPerS, headroom float64) {
		t.Helper()
		c := f.model().Capacity
		if c == nil {
			t.Fatalf("no capacity: %s", f.model().NoCapacity)
		}
		wantFigure(t, "requests_per_s", c.RequestsPerS, requestsPerS)
		wantFigure(t, "headroom", c.Headroom, headroom)
		wantFigure(t, "replicas_needed", c.ReplicasNeeded, 3)
		wantEqual(t, "limited_by", c.LimitedBy, "tpot")
	}
	want(16, 6.0/16)
	wantEqual(t, "the row", column(f.modelRow("", "chat"), "Headroom").Text(), "1.3–1.9×")
	wantPhrases(t, f.Page("/models/chat").First("#headroom").Text(), "13.4 to 18.6 requests/s", "Time per token", "17 ms, which is 1.5× that at light load")

	f.restart(time.Minute)
	f.run(time.Minute)
	want(16, 6.0/16)

	// A replica with a fault is not counted on, and teaches nothing.
	slow := atRate(5)
	slow.tpot *= 3
	b.set(slow)
	f.run(5 * time.Minute)
	if c := f.model().Capacity; c == nil || *c.RequestsPerS > 8.4 || *c.RequestsPerS < 7.2 || *c.Headroom != 0 {
		t.Errorf("with one sound replica, got %s", f.Body("/api/v1/models"))
	}
}

func TestModelsFitBothScreens(t *testing.T) {
	t.Parallel()
	f := withThresholds(t, ttftSLO)
	long := "organisation/" + strings.Repeat("a-very-long-name-", 8)
	f.addReplica(strings.Repeat("pod-", 15)+"0", long, "", usualBounds, served{firstTokens: counts{10: 3000}, failed: 500, running: 4})
	f.addReplica("b", "chat", "", usualBounds, fine)
	f.addProxy(ofModel("p", "listed"))
	f.start().run(time.Minute)
	b := openTab(t, "about:blank")
	for _, width := range []int{1440, 1170, 800, 390} {
		b.Resize(width, 900)
		for _, path := range []string{"/models", "/models/" + url.PathEscape(long)} {
			b.Open(f.URL + path)
			b.want(`document.documentElement.scrollWidth - document.documentElement.clientWidth`, "0")
			b.want("((e) => e.scrollWidth - e.clientWidth)("+one(".models .scroll")+")", "0")
		}
	}
}

func TestNoHeadroomIsClaimedWhileRequestsWait(t *testing.T) {
	t.Parallel()
	f := newLabelledFleet(t)
	p, d := f.addReplica("p", "chat", "role: prefill", usualBounds, atRate(2)), f.addReplica("d", "chat", "role: decode", usualBounds, atRate(2))
	f.start()
	for _, rate := range []float64{2, 7, 4} {
		d.set(atRate(rate))
		f.run(2 * time.Minute)
	}
	wantEqual(t, "why there is no estimate", f.model().NoCapacity, "")

	// Its limit on the batch has been lowered.
	queueing := atRate(4)
	queueing.waiting = 50
	d.set(queueing)
	f.run(2 * time.Minute)
	wantPhrases(t, f.model().NoCapacity, "Requests queue at its present load")

	d.set(atRate(4))
	f.run(2 * time.Minute)
	wantEqual(t, "why there is none once the queue has gone", f.model().NoCapacity, "")
	p.set(served{down: true})
	f.step()
	wantPhrases(t, f.model().NoCapacity, "Each prefill worker")
}

func TestAReplicaThatGetsNoRequestsIsNoSecondLoad(t *testing.T) {
	t.Parallel()
	f := newLabelledFleet(t)
	f.addReplica("a", "chat", "", usualBounds, atRate(7))
	b := f.addReplica("b", "chat", "", usualBounds, atRate(7))
	f.start().run(2 * time.Minute)
	b.set(served{})
	f.run(3 * time.Minute)
	wantPhrases(t, f.model().NoCapacity, "only one load")
}
