package main

import (
	"fmt"
	"net/url"
	"path/filepath"
	"testing"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/views/browsertest"
)

// With the usual delays, which the other tests turn off.
func TestTheRecordedFleetsHotInstanceIsNamed(t *testing.T) {
	t.Parallel()
	s := testSettings(t)
	s.thresholds = ""
	c := startWith(t, s, samplesArgs(t, ".", samplesDate)...)
	found := c.waitForFindings("instance=h100-node-01", "h100-node-01:current h100-node-01:current")
	wantPhrases(t, fmt.Sprint(found[0]), "hot_instance critical", "18 requests wait for a first token: it is a hot spot")
	wantPhrases(t, fmt.Sprint(found[1]), "gpu_hot warning", "is at 89 °C")
	wantPhrases(t, c.page("/instances/h100-node-01").first("#instance-findings").text(), "it is a hot spot", "is at 89 °C")

	overview := c.page("/")
	wantPhrases(t, overview.first("#findings-panel").first("li").text(), "critical h100-node-01")
	wantPhrases(t, overview.first(".card").text(), "h100-node-01", "hot")
	for _, link := range overview.first("#findings-panel").all("a") {
		c.body(link.attribute("href"))
	}

	b := browsertest.New(t)
	b.Open(c.url)
	b.WaitFor(`["#findings-panel .place", ".card > :first-child"].map(q => document.querySelector(q)).every(e =>
		e.textContent.includes("h100-node-01") && e.getBoundingClientRect().bottom < innerHeight)`)
}

func TestADeploymentsVerdictIsShown(t *testing.T) {
	t.Parallel()
	worker := func(role string, kvUsage float64) string {
		return role + "=" + newFakeEngine(t, vllm("org/m", kvUsage, 500, 9, 1)).address
	}
	prefill := worker("prefill", 0.2)
	c := start(t, "--engine", prefill, "--engine", worker("decode", 0.97), "--engine", "both="+newFakeEngine(t, vllm("other", 0.2, 500, 9, 1)).address)
	const verdict = "Decode-bound: decode is out of KV memory while prefill has room"
	for _, path := range []string{"/", "/engines", "/engines?role=prefill", "/engines?model=" + url.QueryEscape("org/m"), "/instances/" + prefill[len("prefill="):]} {
		c.waitForText(path, verdict, "org/m", "Add decode capacity")
	}
	wantPhrases(t, c.body("/charts/kv_usage.svg?model=org/m"), "Finding began: Decode-bound")
	for _, link := range c.page("/").first("#findings-panel").all("a") {
		c.body(link.attribute("href"))
	}
	wantNoPhrases(t, c.body("/engines?model=other"), verdict)
	wantPhrases(t, c.body("/api/v1/engines"), `"verdicts":[{"model":"org/m","bottleneck":"decode"`, `"unseen":["KV transfer time"]`)
	wantPhrases(t, c.body("/api/v1/engines?model=other"), `"verdicts":[]`)

	calm := start(t, "--engine", prefill, "--engine", worker("decode", 0.4))
	calm.waitForText("/engines", "No clear bottleneck", "Not seen KV transfer time")
}

func TestThereIsNoAllClearDuringABurst(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "limits.yaml")
	writeFile(t, path, "delays: {fire_after_seconds: 0, burst_seconds: 3600}")
	proxy := fake.NewProxy(t, atCPU("a", 10), atCPU("b", 10))
	c := start(t, "--proxy", proxy.Address, "--thresholds", path)
	c.waitForText("/fragments/findings", "No Instance needs attention")
	proxy.Set(atCPU("a", 10), swamped("b"))
	c.waitForText("/fragments/findings", "Watching b : hot spot since", "only a burst")
}

func TestABadThresholdsFileStopsTheStart(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "limits.yaml")
	writeFile(t, path, "kv_pressure:\n  usage: 90\n")
	_, err := launch(t, testSettings(t), "--thresholds", path)
	wantPhrases(t, fmt.Sprint(err), "--thresholds: "+path+": line 2: kv_pressure.usage must be a plain number from 0.1 to 1")
}
