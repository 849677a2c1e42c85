package handlers_test

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
)

// lastValues returns the last values of a chart's CSV, by their columns' names.
func (c *console) lastValues(path string) map[string]string {
	c.T.Helper()
	rows := must(csv.NewReader(strings.NewReader(c.Body(path))).ReadAll())(c.T)
	last := map[string]string{}
	for i, name := range rows[0][1:] {
		var value float64
		if _, err := fmt.Sscan(rows[len(rows)-1][i+1], &value); err == nil {
			last[name] = fmt.Sprintf("%.4g", value)
		}
	}
	return last
}

func TestThePeersBandLeavesOutTheInstanceItself(t *testing.T) {
	t.Parallel()
	c, fleet := startOnReplicas(t, 4)
	for i, ms := range []float64{90, 18, 20, 25} {
		fleet.setTPOT(i, ms)
	}
	c.run(30 * time.Second)
	const chart = "/charts/tpot.csv?peers=1&instance=chat-0000"
	c.want("the chart", fmt.Sprint(c.lastValues(chart)), "map[3 peers (ms):20 3 peers max (ms):25 3 peers min (ms):18 mean (ms):90]")
	c.wantLatest("signal=tpot&instance=chat-0000", "mean", 90, 1e-6)
	c.want("peers without the parameter", fmt.Sprint(c.lines("signal=tpot&instance=chat-0000")["3 peers"]), "[]")

	fleet.change(3, func(r *replica) { r.down = true })
	c.run(30 * time.Second)
	c.want("with a peer down", fmt.Sprint(c.lastValues(chart)), "map[3 peers (ms):19 3 peers max (ms):20 3 peers min (ms):18 mean (ms):90]")
	c.want("since it went down", c.lastValues(chart + "&range=10s")["2 of 3 peers (ms)"], "19")

	fleet.change(0, func(r *replica) { r.down = true })
	c.run(30 * time.Second)
	c.want("lines without samples of its own", len(c.lines("signal=tpot&peers=1&range=10s&instance=chat-0000")), 0)
}

func TestPeersShareTheModelAndIfPossibleTheHardware(t *testing.T) {
	t.Parallel()
	on := func(id, model string, cpu float64, gpus ...string) fake.Instance {
		return fake.Instance{ID: id, Edit: func(row fake.Object) { row["capabilities"] = fake.Object{"model": fake.Object{"identifier": model}} }, Agent: &fake.Agent{CPUPct: cpu, GPUs: gpus}}
	}
	c, _ := startWithProxy(t, on("a", "m", 10, "a0"), on("b", "m", 20, "b0"), on("large", "m", 50, "l0", "l1"), on("alone", "other", 90, "o0"))
	c.run(2 * poll)
	c.wantLatest("signal=cpu&peers=1&instance=a", "1 peer", 20, 0)
	c.wantLatest("signal=cpu&peers=1&instance=large", "2 peers on other hardware", 15, 0)
	c.want("lines of one without peers", len(c.lines("signal=cpu&peers=1&instance=alone")), 1)
}

func TestAnInstancesPageGoesFromItsVerdictToFoldedDetail(t *testing.T) {
	t.Parallel()
	c, fleet := startOnReplicas(t, 3)
	wantPhrases(t, c.Page("/instances/chat-0001").First("#instance-clear").Text(), "Cannot tell")
	fleet.setTPOT(1, 60)
	c.run(time.Minute)

	page := c.Page("/instances/chat-0001")
	var order []string
	for _, part := range page.First("#instance-panel").All("*") {
		if id := part.Attribute("id"); slices.Contains([]string{"instance-findings", "stages", "chart-tpot", "engine-charts", "raw-instance"}, id) {
			order = append(order, id)
		}
	}
	c.want("the order", fmt.Sprint(order), "[instance-findings stages chart-tpot engine-charts raw-instance]")
	wantPhrases(t, page.First(".evidence").Text(), "TPOT mean", "2 peers")
	wantPhrases(t, page.First("#stages").Text(), "This Instance", "6,000 ms 6,110 ms", "2 peers", "2,000 ms 2,110 ms")
	c.want("the stage that stands out", page.First(".outlier").Text(), "6,000 ms")
	c.want("a folded chart is drawn", page.Has("#chart-stages"), false)
	c.want("it is drawn without a script", c.follow(page.First("#engine-charts").First("a")).First("#chart-stages").Has("svg"), true)

	healthy := c.Page("/instances/chat-0000").First("#instance-clear")
	wantPhrases(t, healthy.Text(), "No rule warns", "latency", "No recent readings of: hardware")
	fleet.change(0, func(r *replica) { r.down = true })
	c.step()
	wantNoPhrases(t, c.Page("/instances/chat-0000").Text(), "No rule warns")
}

// heatmapRows returns the replicas that a heatmap names, from the top.
func heatmapRows(page element) (ids []string) {
	for _, link := range page.First("#heatmap").First("svg").All("a") {
		ids = append(ids, link.Text())
	}
	return ids
}

func TestTheHeatmapOfALargeFleetKeepsTheOddReplica(t *testing.T) {
	t.Parallel()
	c, fleet := startOnReplicas(t, 60)
	c.run(2 * poll)
	sample := heatmapRows(c.Page("/"))
	odd := 0
	for slices.Contains(sample, replicaID(odd)) {
		odd++
	}
	c.want("colours on an even fleet", c.Page("/").Has(".chart-heat.chart-heat-high2"), false)

	fleet.setTPOT(odd, 60)
	c.run(2 * poll)
	c.want("it has a row before any finding", slices.Contains(heatmapRows(c.Page("/")), replicaID(odd)), true)
	c.run(time.Minute)
	page := c.Page("/")
	c.want("the first row", heatmapRows(page)[0], replicaID(odd))
	c.want("the rows", len(heatmapRows(page)), 16)
	c.want("it is coloured", page.Has(".chart-heat.chart-heat-high2"), true)
	wantPhrases(t, page.First("#heatmap").Text(), "16 of 60 replicas", "60 ms")

	fleet.setTPOT(odd, 20)
	c.run(3 * time.Minute)
	c.wantAllClear(true)
	c.want("it has a row while the range shows its trouble", slices.Contains(heatmapRows(c.Page("/")), replicaID(odd)), true)
	c.want("the rows after that", fmt.Sprint(heatmapRows(c.Page("/?range=10s"))), fmt.Sprint(sample))
	c.want("its values", c.lastValues("/charts/replicas_tpot.csv?model=chat")[replicaID(odd)+" (ms)"], "20")
	c.want("an unknown measure", c.Get("/?measure=nope").Status, http.StatusBadRequest)
}

func TestAHeatmapLeavesTimeWithoutSamplesBlank(t *testing.T) {
	t.Parallel()
	c, fleet := startOnReplicas(t, 3)
	c.run(30 * time.Second)
	fleet.change(2, func(r *replica) { r.down = true })
	c.run(30 * time.Second)
	c.want("the last column", fmt.Sprint(c.lastValues("/charts/replicas_tpot.csv?model=chat")), "map[chat-0000 (ms):20 chat-0001 (ms):20]")
}

func TestOnlyWhatIsConfiguredIsShown(t *testing.T) {
	t.Parallel()
	c, _ := startOnReplicas(t, 2)
	c.run(2 * poll)
	for path, hint := range map[string]string{"/": "--proxy", "/?view=table": "--agent", "/instances/chat-0000": "--agent"} {
		page := c.Page(path)
		line := page.First("#absent-sources").Text()
		wantPhrases(t, line, hint)
		wantNoPhrases(t, strings.Replace(page.First("main").Text(), line, "", 1), "Proxy with", "--proxy", "Topology", "Admission", "KDN", "Resource report", "GPU, %", "GPU average", "device: unknown")
	}

	withProxy := startOnMixedFleet(t).Page("/")
	wantPhrases(t, withProxy.Text(), "Topology", "Scheduler", "KDN links", "Queued work", "Resource reports", "CPU average", "Raw JSON")
	wantPhrases(t, withProxy.First("#absent-sources").Text(), "--engine-template")
}

func TestZoomIsARangeOfItsOwn(t *testing.T) {
	t.Parallel()
	c, proxy := startWithProxy(t, atCPU("a", 10))
	c.run(30 * time.Second)
	proxy.Set(atCPU("a", 80))
	c.run(30 * time.Second)
	zoom := func(from, to int64) string { return fmt.Sprintf("zoom=%d-%d", epoch.Unix()+from, epoch.Unix()+to) }
	c.wantCurve("signal=cpu&range=10s&"+zoom(5, 25), "10")
	c.wantCurve("signal=cpu&"+zoom(20, 9000), "10 80")
	c.wantCurve(fmt.Sprintf("signal=cpu&at=%d&%s", epoch.Unix()+24, zoom(40, 50)), "10")
	for _, bad := range []string{"zoom=5", "zoom=a-b", zoom(25, 5), "zoom=0-1773489600"} {
		reply := c.Get("/?" + bad)
		c.want(bad, reply.Status, http.StatusBadRequest)
		wantPhrases(t, reply.Body, "two times in Unix seconds")
	}
}

func TestADownloadHasWhatWasOnTheScreen(t *testing.T) {
	t.Parallel()
	c, proxy := startWithProxy(t, atCPU("a", 10))
	c.run(30 * time.Second)
	links := c.Page("/charts/cpu?instance=a&range=5m").All("a")
	links = slices.DeleteFunc(links, func(a element) bool { return a.Text() != "CSV" && a.Text() != "SVG" })
	then := []string{c.Body(links[0].Attribute("href")), c.Body(links[1].Attribute("href"))}
	c.want("the table", then[1], c.Body("/charts/cpu.csv?instance=a&range=5m"))

	proxy.Set(atCPU("a", 80))
	c.run(time.Minute)
	for i, link := range links {
		c.want(link.Text()+" a minute later is the same", c.Body(link.Attribute("href")) == then[i], true)
	}
}

func TestAllThatNeedAttentionAreListed(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	c.addProxy(silent("a"), silent("b"), silent("c"), silent("d"), silent("e"), silent("f"), fake.Instance{ID: "calm"})
	c.proxies = append(c.proxies, fake.RefusedAddress(t))
	c.start().run(fireDelay)
	more := c.Page("/").First("#findings-panel").First(".more")
	wantPhrases(t, more.Text(), "All 7 that need attention")
	c.want("those listed", len(c.follow(more).All(".finding")), 7)
}

func TestFiguresClaimNoMoreThanIsKnown(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	id := c.addEngine(vllm("m", 0.002, 995, 0, 10)).Address // every first token is in the bucket from 0.1 to 1 s
	c.start().run(2 * poll)
	for _, path := range []string{"/engines", "/instances/" + id} {
		page := c.Page(path)
		wantPhrases(t, tile(page, "TTFT p90, 1 min").Text(), "0.1–1 s")
		wantPhrases(t, tile(page, "Prefix hit rate, 1 min").Text(), "99.5 %")
		wantPhrases(t, tile(page, "KV cache usage").Text(), "0.2 %")
		wantPhrases(t, page.First("#chart-ttft").Text(), "p90 is 0.1–1 s")
	}
	for _, path := range []string{"/", "/?view=table"} {
		wantPhrases(t, c.Page(path).First("#instances").Text(), "0.1–1 s")
	}
}

func TestEachFindingLeadsToItsReport(t *testing.T) {
	t.Parallel()
	c, fleet := startOnReplicas(t, 3)
	fleet.setTPOT(1, 60)
	c.run(time.Minute)
	for _, path := range []string{"/", "/findings", "/models/chat", "/instances/chat-0001"} {
		wantPhrases(t, c.follow(c.Page(path).First(".report")).Text(), "chat-0001", "slower than its peers")
	}
	fleet.setTPOT(1, 20)
	c.run(3 * time.Minute)
	wantPhrases(t, c.follow(c.Page("/findings?state=past").First(".report")).Text(), "chat-0001", "slower than its peers")
}
