package main

import (
	"fmt"
	"math"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"servescope/collector/history/historytest"
)

// filledStore is a real store with the samples of recordFleets.
type filledStore struct {
	*recording
	*historytest.Server
}

func TestPrometheusAsASource(t *testing.T) {
	t.Parallel()
	fleets := recordFleets(t)
	programs := []string{historytest.Prometheus, historytest.VictoriaMetrics}
	if testing.Short() {
		programs = programs[:1]
	}
	for _, program := range programs {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			store := filledStore{fleets, historytest.Start(t, program)}
			fleets.writeTo(t, store.Server)
			for name, test := range map[string]func(*testing.T){
				"a hang is found at any interval":            store.testHang,
				"fleets that only look odd are quiet":        store.testQuiet,
				"a failed scrape is the engine's":            store.testEngineDown,
				"engines are told apart by any labels":       store.testOddLabels,
				"an engine whose samples come late stays":    store.testLateSamples,
				"no data is no all-clear":                    store.testNoData,
				"baselines come from before the range":       store.testBaseline,
				"the text and the exit status":               store.testText,
				"a report has the incident and its charts":   store.testReport,
				"a pod has its own hardware":                 store.testHardware,
				"the console has the right figures":          store.testFigures,
				"the console shows any time":                 store.testPast,
				"the console knows an old slowdown":          store.testOldSlowdown,
				"a refusal makes slices smaller":             store.testSmallerSlices,
				"a busy store is left alone":                 store.testBackOff,
				"a store that fails on the way leaves doubt": store.testFailure,
				"an outage of the store ends no finding":     store.testOutage,
				"models have budgets from the store":         store.testModels,
				"routers join their backends":                store.testRouters,
			} {
				// In turn, since a console that is starved of the processor takes its store to be down.
				t.Run(name, test)
			}
		})
	}
}

func inNamespace(url, namespace string, more ...string) []string {
	return append([]string{"--prometheus", url, "--prometheus-selector", fmt.Sprintf("{namespace=%q}", namespace)}, more...)
}

func (s filledStore) lastHourOf(url, namespace string) []string {
	return inNamespace(url, namespace, "--from", s.at(-time.Hour), "--to", s.at(0))
}

func (s filledStore) diagnose(t *testing.T, namespace string) diagnosis {
	t.Helper()
	return runDiagnose(t, s.lastHourOf(s.URL, namespace)...)
}

// watch starts a console with the default thresholds.
func watch(t *testing.T, url, namespace string) *console {
	t.Helper()
	settings := testSettings(t)
	settings.thresholds = ""
	c := startWith(t, settings, inNamespace(url, namespace)...)
	c.waitForPast("")
	return c
}

// waitForPast returns once the console has read the store up to a time, or for "" up to its start. That is
// a day's work, so it has no deadline but the test's.
func (c *console) waitForPast(at string) {
	for strings.Contains(c.Get("/api/v1/findings?state=all&at="+at).Body, "still being read") {
		time.Sleep(minPoll)
	}
}

func (s filledStore) testHang(t *testing.T) {
	for _, every := range intervals {
		d := s.diagnose(t, fmt.Sprint("hang-", every))
		d.want(t, 2, "stalled on b")
		s.wantTime(t, "its start", d.Findings[0].SinceS, incident.from, every)
		s.wantTime(t, "its end", d.Findings[0].LastSeenS, incident.to, 2*every)
		s.wantTime(t, "from_s", d.FromS, -time.Hour, 0)
		if d.Instances != 2 || d.Findings[0].State != "past" {
			t.Errorf("every %s: %+v", every, d)
		}
	}
}

func (s filledStore) testQuiet(t *testing.T) {
	for namespace, instances := range map[string]int{"healthy": 4, "pair": 1, "rollout": 3, "mixed": 1, "agents": 1} {
		d := s.diagnose(t, namespace)
		if d.want(t, 0); d.Instances != instances || len(d.Gaps) > 0 {
			t.Errorf("%s: want %d Instances and no gap: %+v", namespace, instances, d)
		}
	}
}

func (s filledStore) testEngineDown(t *testing.T) {
	d := s.diagnose(t, "down")
	d.want(t, 2, "source_down on b")
	s.wantTime(t, "its end", d.Findings[0].LastSeenS, incident.to, 30*time.Second)
	for _, namespace := range []string{"dead", "slow-start", "deleted", "emptied", "looping", "relabelled"} {
		t.Run(namespace, func(t *testing.T) { s.diagnose(t, namespace).want(t, 2, "source_down on b") })
	}
}

func (s filledStore) testOddLabels(t *testing.T) {
	for namespace, id := range map[string]string{"relayed": "b.test:8000", "unaddressed": "b", "ports": "a:8001"} {
		s.diagnose(t, namespace).want(t, 2, "stalled on "+id)
	}
	runDiagnose(t, append(s.lastHourOf(s.URL, ""), "--prometheus-selector", `{namespace="models",model_name!="test"}`)...).want(t, 0)

	c := startWith(t, testSettings(t), "--prometheus", s.URL, "--prometheus-selector", `{namespace=~"twin-."}`)
	c.waitForPast("")
	if got := warningsIn(c.Findings("state=past&rule=stalled")); !slices.Equal(got, []string{"stalled on twin-b/twin"}) {
		t.Errorf("the hang was not that of today's twin: %q", got)
	}
}

func (s filledStore) testLateSamples(t *testing.T) {
	// The store has b's samples up to 3 minutes ago, and then gets one more minute of them.
	arrive := func(r *recording, listed stretch) {
		r.samples = nil
		r.addPod("late", "b", replica{}, scrapeJob{listed: listed})
		r.writeTo(t, s.Server)
	}
	r := newRecording(t)
	r.addPod("late", "a", replica{}, scrapeJob{listed: stretch{-3 * time.Minute, 5 * time.Minute}})
	r.addPod("late", "b", replica{}, scrapeJob{listed: stretch{-6 * time.Minute, -3 * time.Minute}})
	r.writeTo(t, s.Server)
	c := watch(t, s.URL, "late")
	c.wantTotals("", 1)
	arrive(r, stretch{-3 * time.Minute, -2 * time.Minute})
	eventually(t, func() string { return lacking(fmt.Sprint(len(c.Instances("state=alive")), " alive"), "2 alive") })
}

func (s filledStore) testNoData(t *testing.T) {
	for namespace, doubt := range map[string]string{"nowhere": "no samples", "stopped": "samples for only", "shard": "3 of 4 Instances stopped at once", "few": "too few"} {
		d := s.diagnose(t, namespace)
		d.want(t, 1)
		wantPhrases(t, d.Doubt, doubt)
	}
	runDiagnose(t, inNamespace(s.URL, "tail", "--from", s.at(-3*time.Hour), "--to", s.at(0))...).want(t, 1)
	runDiagnose(t, inNamespace(s.URL, "healthy", "--since", "12h")...).want(t, 1)
	gap := s.diagnose(t, "gap")
	if gap.want(t, 1); len(gap.Gaps) != 1 {
		t.Fatalf("want one gap: %+v", gap)
	}
	s.wantTime(t, "the gap's end", gap.Gaps[0].ToS, -20*time.Minute, 30*time.Second)

	for _, namespace := range []string{"nowhere", "stopped"} {
		c := watch(t, s.URL, namespace)
		if c.allClear() || c.Source(s.URL, "").Up {
			t.Errorf("%s: the store is up, or there is an all-clear", namespace)
		}
	}
}

func (s filledStore) testBaseline(t *testing.T) {
	d := runDiagnose(t, inNamespace(s.URL, "slow", "--from", s.at(-2*time.Hour), "--to", s.at(0))...)
	d.want(t, 2, "slow_for_load on only")
	s.wantTime(t, "its start", d.Findings[0].SinceS, -3*time.Hour, 2*time.Minute)
	if d.Findings[0].State != "current" {
		t.Errorf("it is not over: %+v", d.Findings[0])
	}
}

func (s filledStore) testText(t *testing.T) {
	for namespace, want := range map[string]struct {
		status  int
		phrases []string
	}{
		"escape\x1b[2J": {2, []string{"1 incident on 1 Instance", "CRITICAL  <b>", "[stalled]", "Evidence: ", "Advice: ", "Not checked: GPU health"}},
		"healthy":       {0, []string{"No warning on 4 Instances", "Checked:     liveness, hangs, errors"}},
		"mixed":         {0, []string{"failed every scrape, and may be engines"}},
		"gap":           {1, []string{"Cannot tell", "(no samples were read)"}},
	} {
		process := asProcess(t, slices.Concat([]string{os.Args[0], "diagnose"}, s.lastHourOf(s.URL, namespace))...)
		var progress strings.Builder
		process.Stderr = &progress
		printed, _ := process.Output() // the status is checked below
		if status := process.ProcessState.ExitCode(); status != want.status {
			t.Errorf("%q: status %d, want %d: %s", namespace, status, want.status, &progress)
		}
		wantPhrases(t, string(printed), want.phrases...)
		wantPhrases(t, progress.String(), "Reading 1 h from")
		wantNoPhrases(t, string(printed), "\x1b")
	}
}

func (s filledStore) testHardware(t *testing.T) {
	for _, namespace := range []string{"exported", "honored"} {
		s.diagnose(t, namespace).want(t, 2, "gpu_fault on second")
		c := watch(t, s.URL, namespace)
		first := c.Instances("q=first")[0]
		wantFigure(t, "its GPU's usage", first.GPUUsage, 0.8)
		wantFigure(t, "its node's CPU usage", first.CPUUsage, 0.25)
		if first.Badges.GPU != "1×H100" || len(first.Findings) > 0 {
			t.Errorf("%s: want one GPU and no finding: %+v", namespace, first)
		}
		wantPhrases(t, c.Page("/instances/first").Text(), "Its last Xid was 48, at an unknown time.", "CPU throttled 20", "cAdvisor, dcgm-exporter, node_exporter")
		c.wantLevel("signal=gpu&instance=first&range=30m&at="+s.at(0), 80)
	}
}

func (c *console) allClear() bool {
	var reply struct {
		AllClear bool `json:"all_clear"`
	}
	c.Decode("/api/v1/findings", &reply)
	return reply.AllClear
}

// wantTotals checks the engines and their output tokens a second.
func (c *console) wantTotals(query string, engines int) {
	c.T.Helper()
	var reply struct {
		Totals struct {
			Engines, Running float64
			OutputPerS       float64               `json:"output_tokens_per_s"`
			TTFT             struct{ P50 float64 } `json:"ttft_ms"`
		}
	}
	c.Decode("/api/v1/engines?"+query, &reply)
	got, n := reply.Totals, float64(engines)
	if got.Engines != n || got.Running != 20*n || math.Abs(got.OutputPerS-1000*n) > n || got.TTFT.P50 < 100 || got.TTFT.P50 > 250 {
		c.T.Errorf("%s: want the totals of %d replicas, got %+v", query, engines, got)
	}
}

// wantLevel checks that a chart has many points, and all at one level.
func (c *console) wantLevel(query string, want float64) {
	c.T.Helper()
	points := c.History(query)
	for _, point := range points {
		if point[1] == nil || math.Abs(*point[1]-want) > want/1000 {
			c.T.Fatalf("%s should stay at %g: %s", query, want, c.Curve(query))
		}
	}
	if len(points) < 20 {
		c.T.Errorf("%s has only %d points", query, len(points))
	}
}

func (s filledStore) testFigures(t *testing.T) {
	c := watch(t, s.URL, "healthy")
	c.wantTotals("", 4)
	if !c.allClear() {
		t.Errorf("no all-clear: %s", c.Page("/fragments/findings").Text())
	}
	for query, id := range map[string]string{"canary": "a", "search": "d"} {
		if found := c.Instances("q=" + query); len(found) != 1 || found[0].ID != id || found[0].Labels["namespace"] != "healthy" {
			t.Errorf("q=%s: want %s with its labels, got %+v", query, id, found)
		}
	}
	c.wantTotals("model=chat", 4)
	if events, _ := c.EventKinds("instance=c"); events != "joined engine_restarted" {
		t.Errorf("it should join once, and the reset of its counters be a restart: %s", events)
	}

	pair := watch(t, s.URL, "pair")
	pair.wantTotals("", 1)
	pair.wantLevel("signal=throughput&range=50m&at="+s.at(0), promptTokensPerS)

	rollout := watch(t, s.URL, "rollout")
	for at, engines := range map[time.Duration]int{-40 * time.Minute: 2, -22 * time.Minute: 3, -10 * time.Minute: 2} {
		rollout.wantTotals("at="+s.at(at), engines)
	}
	if shape := watch(t, s.URL, "gap").Curve("signal=kv_usage&range=50m&at=" + s.at(0)); shape != "40 | 40" {
		t.Errorf("a gap should stay a gap: %s", shape)
	}
}

func (s filledStore) testPast(t *testing.T) {
	c, during := watch(t, s.URL, "night"), s.at(lastNight.from+10*time.Minute)
	past := c.Findings("state=past&severity=warning&rule=stalled")
	if !slices.Equal(warningsIn(past), []string{"stalled on b"}) {
		t.Fatalf("past findings: %+v", past)
	}
	s.wantTime(t, "its start", past[0].SinceS, lastNight.from, time.Minute)
	for at, want := range map[string][]string{during: {"stalled on b"}, s.at(-time.Hour): nil, s.at(longAgo.to - time.Minute): {"stalled on old"}} {
		c.waitForPast(at)
		if got := warningsIn(c.Findings("at=" + at)); !slices.Equal(got, want) {
			t.Errorf("at %s: got %q, want %q", at, got, want)
		}
	}
	wantPhrases(t, c.Page("/instances/b?at="+during).Text(), "worked out from Prometheus", "has made no progress")
	wantPhrases(t, c.Page("/instances/gone").Text(), "Its source no longer lists it")
	if reply := c.Get("/api/v1/findings?at=" + s.at(-9*time.Hour)); reply.Status != http.StatusNotFound {
		t.Errorf("a time without samples: %d %s", reply.Status, reply.Body)
	}

	for _, query := range []string{"range=1h", "range=6h", "range=1h&at=" + during, "range=3d"} {
		c.wantLevel("signal=throughput&instance=a&"+query, promptTokensPerS)
	}
	if shape := c.Curve("signal=throughput&instance=b&range=6h"); !strings.Contains(shape, " 0 ") {
		t.Errorf("the hang should show: %s", shape)
	}
	if shape := c.Curve("signal=kv_usage&range=12d"); shape != "40 | 40" {
		t.Errorf("the fleet's chart should reach back before the retention: %s", shape)
	}
}

// The slowdown began before the hours that the console reads at its start.
func (s filledStore) testOldSlowdown(t *testing.T) {
	c := watch(t, s.URL, "slow")
	found := c.Findings("state=all")
	if len(found) == 0 || found[len(found)-1].Rule != "slow_for_load" {
		t.Fatalf("%+v", found)
	}
	s.wantTime(t, "its start", found[len(found)-1].SinceS, -3*time.Hour, 2*time.Minute)
}
