package finding

import (
	"errors"
	"strings"
	"testing"
	"time"

	"servescope/collector/fleet"
)

func throttle(reason fleet.Throttle) change {
	return gpu5(func(gpu *fleet.GPU) { gpu.Clock.Throttles = []fleet.Throttle{reason} })
}

func xid(code int) change {
	return onFirst(func(in *fleet.Instance) {
		in.Machine.GPUs.Devices[5].Xids = []fleet.Xid{{Code: code, At: in.Report.At}}
	})
}

func firstPort(link string, mbps float64) change {
	return onFirst(func(in *fleet.Instance) {
		port := &in.Machine.NICs.Devices[0].Ports[0]
		port.Link, port.SpeedMbps = link, fleet.Known(mbps)
	})
}

func rate(signal fleet.Signal, perS float64) change {
	return onFirst(func(in *fleet.Instance) { setRate(in, signal, perS) })
}

func scrapeFails(in *fleet.Instance) {
	target := &in.Engine.Members[0]
	target.Health, in.Engine.EngineTotals = target.Health.After(target.Health.CheckedAt, 0, errors.New("host:8000: refused")), fleet.EngineTotals{}
}

func TestEachRule(t *testing.T) {
	admits := func(state string) change { return onFirst(func(in *fleet.Instance) { in.Report.Admission = state }) }
	for name, c := range map[string]struct {
		changes      []change
		want, phrase string
	}{
		"warm GPU":     {[]change{heat(79)}, "", ""},
		"hot GPU":      {[]change{heat(80)}, "n0 info gpu_hot", "GPU 5 is at 80 °C"},
		"very hot GPU": {[]change{heat(90)}, "n0 critical gpu_hot", "GPU 5 is at 90 °C"},
		"power brake":  {[]change{throttle(fleet.ThrottlePowerBrake)}, "n0 warning gpu_throttled", "GPU 5 is held by the power brake"},
		"throttling that is userVisible": {
			[]change{throttle(fleet.ThrottleOverheated), heat(88), onFirst(taking(fleet.TPOT, 0.048))}, "n0 critical gpu_throttled+slow_decode+gpu_hot",
			"It decodes 2.4× slower than its peers, likely because GPU 5 is thermally throttled",
		},
		"low clock":          {[]change{gpu5(func(g *fleet.GPU) { g.Clock.MHz = fleet.Known(900) })}, "n0 warning gpu_straggler", "900 MHz where its siblings run at 1800"},
		"low utilisation":    {[]change{gpu5(func(g *fleet.GPU) { g.UsagePct = fleet.Known(20) })}, "n0 warning gpu_straggler", "GPU 5 is 20 % busy"},
		"an unused GPU":      {[]change{gpu5(func(g *fleet.GPU) { g.UsagePct, g.Memory.UsedMiB = fleet.Known(0), fleet.Known(4) })}, "", ""},
		"lost GPU":           {[]change{gpu5(func(g *fleet.GPU) { g.Lost = true }), onFirst(scrapeFails)}, "n0 critical gpu_fault+source_down", "GPU 5 no longer answers"},
		"new ECC errors":     {[]change{gpu5(func(g *fleet.GPU) { g.MemoryErrors.Uncorrected = fleet.Known(2) })}, "n0 critical gpu_fault", "rose to 2"},
		"pending remap":      {[]change{gpu5(func(g *fleet.GPU) { g.MemoryErrors.RemapPending = true })}, "n0 warning gpu_fault", "needs a reset"},
		"failed remap":       {[]change{gpu5(func(g *fleet.GPU) { g.MemoryErrors.RemapFailed = true })}, "n0 critical gpu_fault", "could not remap"},
		"hardware Xid":       {[]change{xid(79)}, "n0 critical gpu_fault", "Xid 79"},
		"application Xid":    {[]change{xid(31)}, "", ""},
		"slow port":          {[]change{firstPort("up", 100_000)}, "n0 warning link_degraded", "eth0 runs at 100 Gb/s instead of 400"},
		"rejecting":          {[]change{admits("rejecting")}, "n0 critical admission", "yet it is sent requests"},
		"rejecting, idle":    {[]change{admits("rejecting"), onFirst(holding(0, 0))}, "n0 warning admission", "Admission is rejecting"},
		"no metrics":         {[]change{onFirst(scrapeFails)}, "n0 warning source_down", "host:8000: refused"},
		"twice the load":     {[]change{onFirst(holding(30, 1))}, "n0 info hot_instance", "where its peers hold 8"},
		"a KV gap":           {[]change{onFirst(gaugeAt(fleet.KVUsage, 0.89))}, "n0 info hot_instance", "where its peers' are 50 %"},
		"its own queue":      {[]change{onFirst(holding(20, 12))}, "n0 critical hot_instance+queue_buildup", "12 requests wait"},
		"skewed routing":     {[]change{onFirst(holding(20, 12)), rate(fleet.RequestsDone, 5)}, "n0 critical hot_instance+queue_buildup", "likely because it is sent 5.0 requests a second where its peers get 2.0"},
		"evenly busy":        {[]change{onAll(holding(200, 4)), onAll(gaugeAt(fleet.KVUsage, 0.85))}, "", ""},
		"a queue on all":     {[]change{onAll(holding(20, 12))}, "m warning queue_buildup", "12 waiting (limit 5)"},
		"long queue times":   {[]change{onFirst(taking(fleet.QueueTime, 2.9)), onFirst(taking(fleet.TTFT, 3.3))}, "n0 critical hot_instance+queue_buildup+slow_first_token", "Requests queue for 2.9 s: it is a hot spot"},
		"queue times on all": {[]change{onAll(taking(fleet.QueueTime, 2.9)), onFirst(taking(fleet.TTFT, 3.3))}, "m critical queue_buildup+slow_first_token", "likely because requests queue for 2.9 s"},
		"long prefill":       {[]change{onFirst(taking(fleet.TTFT, 3.3)), rate(fleet.PromptTokens, 40_000)}, "n0 warning slow_first_token", "Its prompts average 20000 tokens"},
		"slow tokens":        {[]change{onAll(taking(fleet.TPOT, 0.3))}, "m warning slow_decode", "limit 200 ms"},
		"longer contexts":    {[]change{onFirst(taking(fleet.TPOT, 0.048)), rate(fleet.PromptTokens, 40_000)}, "", ""},
		"preemptions":        {[]change{rate(fleet.Preemptions, 0.5)}, "n0 warning preemption", "30 a minute"},
		"full cache": {
			[]change{onFirst(gaugeAt(fleet.KVUsage, 0.97)), onFirst(gaugeAt(fleet.Waiting, 3)), rate(fleet.Preemptions, 0.5)},
			"n0 critical kv_pressure+preemption+hot_instance", "3 requests wait for room",
		},
		"fewer hits":           {[]change{rate(fleet.Hits, 400)}, "n0 info cache_hit_drop", "to 10 %"},
		"fewer hits that hurt": {[]change{rate(fleet.Hits, 400), onFirst(taking(fleet.TTFT, 0.6))}, "n0 warning cache_hit_drop", "First tokens went from"},
		"stale, with what it last said": {
			[]change{heat(95), onFirst(holding(0, 12)), onFirst(func(in *fleet.Instance) { in.State = fleet.Stale })}, "n0 warning instance_stale", "No heartbeat",
		},
		"an old report": {[]change{heat(95), onFirst(func(in *fleet.Instance) { in.Report.AgeS = fleet.Known(300) })}, "n0 warning report_old", "5 min"},
		"idle after slow requests": {
			[]change{onFirst(taking(fleet.TTFT, 9)), onFirst(holding(0, 0)), onFirst(func(in *fleet.Instance) { in.Engine.Latest = fleet.Activity{} })}, "", "",
		},
		"nothing known": {[]change{onFirst(func(in *fleet.Instance) {
			in.Engine, in.Load, in.Report, in.Machine = nil, fleet.Load{}, fleet.Report{}, fleet.Machine{}
		})}, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := settledWatch(t).run(210, c.changes...)
			if w.want(c.want); c.want != "" {
				w.want(c.want, c.phrase)
			}
		})
	}
}

func TestAFindingIsDelayedBothWays(t *testing.T) {
	w := settledWatch(t)
	w.run(12, heat(95)).want("").run(3).want("")
	began := w.now.Add(testPoll)
	w.run(15, heat(95)).want("").run(3, heat(95)).want("n0 critical gpu_hot")
	w.run(120, heat(88)).want("n0 critical gpu_hot", "is at 88 °C", "It is easing")
	if since := w.last.Findings[0].Since; !since.Equal(began) {
		t.Errorf("since %s, want %s", since, began)
	}
	w.run(27, heat(77)).want("n0 critical gpu_hot").run(3, heat(77)).want("")
}

func TestOneReadOfTheDevicesConfirmsNothing(t *testing.T) {
	w := settledWatch(t)
	readAt := w.now
	w.run(57, heat(85), onFirst(func(in *fleet.Instance) { in.Report.DevicesReadAt = readAt })).want("")
	w.run(3, heat(85)).want("n0 info gpu_hot")
}

func TestABurstIsNoFinding(t *testing.T) {
	w, swamped := settledWatch(t), onFirst(holding(20, 12))
	if suspect := w.run(45, swamped).want("").last.Suspect; suspect.Instance.ID != "n0" || suspect.Label != "hot spot" {
		t.Errorf("it suspects %+v", suspect)
	}
	if suspect := w.run(30).want("").last.Suspect; suspect.Label != "" {
		t.Errorf("it still suspects %+v", suspect)
	}
	// A count that dips for one poll has not recovered.
	w.run(45, swamped).run(3).run(45, swamped).want("n0 critical hot_instance+queue_buildup")
}

func TestABurstsWakeInTheP95IsNoFinding(t *testing.T) {
	wake := onFirst(func(in *fleet.Instance) { in.Engine.Minute.SetHistogram(fleet.TTFT, allTaking(5, 120)) })
	settledWatch(t).run(21, onFirst(taking(fleet.TTFT, 5))).run(60, wake).want("")
}

func TestAFadingSymptomGoesWithItsCause(t *testing.T) {
	cause, slow := throttle(fleet.ThrottleOverheated), onFirst(taking(fleet.TPOT, 0.05))
	wake := onFirst(func(in *fleet.Instance) { in.Engine.Minute.SetHistogram(fleet.TPOT, allTaking(0.04, 120)) })
	settledWatch(t).run(60, cause, slow).run(27, wake).want("n0 warning gpu_throttled+slow_decode", "Recovering").run(3, wake).want("").run(30, wake).want("")
	settledWatch(t).run(60, cause, slow).run(30, slow).want("n0 warning slow_decode")
}

func TestTroubleThatIsConfirmedOrAlreadyThereDoesNotWaitForABurstToPass(t *testing.T) {
	swamped := onFirst(holding(20, 12))
	settledWatch(t).run(21, swamped, throttle(fleet.ThrottleOverheated)).want("n0 critical gpu_throttled+hot_instance+queue_buildup")

	w := newWatch(t, "").run(6, swamped).want("")
	if !w.last.Undecided {
		t.Error("it gives the all-clear while a rule waits")
	}
	w.run(12, swamped).want("n0 critical hot_instance+queue_buildup")
}

func TestTheOrderHoldsStillWhileValuesWobble(t *testing.T) {
	queues := func(first, second float64) change {
		return func(all []*fleet.Instance) []*fleet.Instance {
			holding(50, first)(all[0])
			holding(50, second)(all[1])
			holding(50, 6)(all[2])
			for _, in := range all {
				in.Model = in.ID
			}
			return all
		}
	}
	const want = "n0 warning queue_buildup, n1 warning queue_buildup, n2 warning queue_buildup"
	settledWatch(t).run(120, queues(17, 17)).want(want).run(3, queues(15, 17)).want(want)
}

func TestRecurringHardwareTrouble(t *testing.T) {
	w := settledWatch(t)
	for range 5 {
		w.run(3, throttle(fleet.ThrottleHardware)).run(30).want("")
	}
	w.run(3, throttle(fleet.ThrottleHardware)).run(30).want("n0 warning gpu_throttled", "6 times within 10 min").run(600).want("")

	for range 2 {
		w.run(6, firstPort("down", 0)).run(30).want("")
	}
	w.run(6, firstPort("down", 0)).run(30).want("n0 warning link_degraded", "eth0 keeps going down").run(630).want("")
	w.run(237, firstPort("down", 0)).want("").run(12, firstPort("down", 0)).want("n0 warning link_degraded", "eth0 is down")
}

func TestAnInstanceThatVanishedIsAFindingUntilItIsReplaced(t *testing.T) {
	w := settledWatch(t)
	goneAt := w.now
	gone := onFirst(func(in *fleet.Instance) { in.State, in.Liveness.GoneAt, in.Engine = fleet.Gone, goneAt, nil })
	w.run(60, gone).want("n0 warning instance_stale", "Vanished 60 s ago")
	w.size++
	w.run(3, gone).want("")
}

func TestThresholdsChangeWhatFires(t *testing.T) {
	newWatch(t, "gpu_hot: {warning_celsius: 60}\ndisabled: [gpu_hot]").run(60).want("")
	newWatch(t, "gpu_hot: {warning_celsius: 75}\ndelays: {fire_after_seconds: 0}").run(3, heat(76)).want("n0 info gpu_hot", "75 °C is a warning")
}

func TestOldReadingsOfTheGPUsRuleOutNoCause(t *testing.T) {
	w := settledWatch(t)
	readAt := w.now.Add(-time.Second)
	w.run(120, onFirst(all(taking(fleet.TTFT, 1.2), func(in *fleet.Instance) { in.Report.DevicesReadAt = readAt }))).want("n0 warning slow_first_token")
	if evidence := w.last.Findings[0].Evidence; !strings.HasSuffix(evidence, "its GPUs have not been read since this began.") {
		t.Errorf("the evidence is: %s", evidence)
	}
}
