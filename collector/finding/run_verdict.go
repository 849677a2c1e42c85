package finding

import (
	"fmt"
	"slices"
	"strings"

	"servescope/collector/fleet"
	"servescope/collector/run"
)

const (
	// preemptedShare is how many of a run's requests must be preempted for that to be more than a burst.
	preemptedShare = 0.01
	// mostly is the share of the time from which one kind of work is to blame for a queue.
	mostly = 0.5

	batchAdvice = "Raise the engine's batch limit while its KV cache has room, or add Instances."
)

// OfBenchmark is OfRun for a run that may have served nothing, or have no server metrics.
func OfBenchmark(client run.ClientSummary, endpoints []fleet.Target, thresholds *Thresholds) fleet.Verdict {
	if client.AllFailed() {
		requests, _ := client.Requests.Get()
		v := fleet.Verdict{
			Bottleneck: fleet.UnknownBottleneck, Summary: "Every request failed", Evidence: fmt.Sprintf("%.0f of %.0f requests failed.", requests, requests),
			Advice: "Check the URL, the model's name and the server's log, and run the benchmark again.",
		}
		if len(client.Failures) > 0 {
			v.Evidence += fmt.Sprintf(" The most frequent error: %.200s", client.Failures[0].Failure)
		}
		return v
	}
	v := OfRun(endpoints, thresholds)
	if len(endpoints) == 0 {
		v.Summary = "No verdict: the run has no server metrics"
	} else if mayMergeRoles(endpoints) && v.Bottleneck != fleet.KVBound {
		v.Advice = fmt.Sprintf("Save the range again while history has it. The totals suggest %q, which holds only if every engine both prefilled and decoded.", v.Summary)
		v.Bottleneck, v.Summary = fleet.UnknownBottleneck, "No verdict: the run has only the totals of its engines"
		v.Unseen = append(v.Unseen, "each engine's role")
	}
	return v
}

// mayMergeRoles reports whether a run is saved history with several engines as one endpoint of no known role, as
// earlier versions saved it. In such totals a queue for prefill looks like a full batch.
func mayMergeRoles(endpoints []fleet.Target) bool {
	return len(endpoints) == 1 && endpoints[0].URL == "history" && endpoints[0].Role == "" && len(endpoints[0].Pools) > 1
}

// OfRun judges a benchmark by its endpoints, whose gauges are means and whose Minute is the whole run.
func OfRun(endpoints []fleet.Target, thresholds *Thresholds) fleet.Verdict {
	limits := &thresholds.limits
	targets := make([]*fleet.Target, len(endpoints))
	for i := range endpoints {
		targets[i] = &endpoints[i]
	}
	s := stagesOf(targets)
	v := aggregatedVerdict(targets, limits)
	if s.split() {
		v = disaggregatedVerdict(&s, limits.runLimits())
	}
	for _, b := range bottlenecks {
		if b.kind == v.Bottleneck && limits.disabled[b.rule] {
			return noBottleneck(v.Evidence, v.Unseen)
		}
	}
	return v
}

func (t *limits) runLimits() verdictLimits {
	b := t.verdictLimits(false)
	b.ofRun = true
	return b
}

// aggregatedVerdict is for engines that prefill and decode alike, or whose other side was not scraped.
func aggregatedVerdict(targets []*fleet.Target, limits *limits) fleet.Verdict {
	workers := slices.DeleteFunc(slices.Clone(targets), func(t *fleet.Target) bool {
		return t.MirrorOf != "" || t.Kind == fleet.KindLMCache || t.Role == fleet.RoleRouter
	})
	s, b := stageOf(workers), limits.runLimits()
	running := runningPerEngine(workers)
	v := noBottleneck(describeMeans(&s, running, b), s.unseen("engine"))
	preempts := s.preemptions.AtLeast(limits.Preemption.Reads) && s.preemptions.Over(s.requests).Or(fleet.Known(1)).AtLeast(preemptedShare)
	switch {
	case s.full(b) && preempts:
		v.Bottleneck, v.Summary, v.Advice = fleet.KVBound, "KV-bound: KV pressure with preemption", kvAdvice
	case s.full(b):
		v.Bottleneck, v.Summary, v.Advice = fleet.KVBound, "KV-bound: KV pressure, the cache stayed full", kvAdvice
	case preempts:
		v.Bottleneck, v.Summary, v.Advice = fleet.KVBound, "KV-bound: KV pressure in bursts, with preemption", kvAdvice
	case s.queues(b) && s.kvUsage.IsKnown():
		attributeQueue(&v, &s, running)
	}
	return v
}

func describeMeans(s *stage, running fleet.Reading, b verdictLimits) string {
	var parts []string
	if usage, ok := s.kvUsage.Get(); ok {
		parts = append(parts, fmt.Sprintf("the fullest KV cache at %s (limit %s)", percent(usage), percent(b.kvUsage)))
	}
	if requests, ok := running.Get(); ok {
		parts = append(parts, fmt.Sprintf("%.1f running per engine", requests))
	}
	if requests, ok := s.queued.Get(); ok {
		parts = append(parts, fmt.Sprintf("%.1f waiting (limit %g)", requests, b.queued))
	}
	if seconds, ok := s.queueS.Get(); ok {
		parts = append(parts, fmt.Sprintf("queue time %s (limit %s)", latency(seconds), latency(b.queueS)))
	}
	var means, preempted string
	switch {
	case parts == nil:
	case s.engines > 1:
		means = "Means of a typical worker: " + strings.Join(parts, ", ") + "."
	default:
		means = "Means: " + strings.Join(parts, ", ") + "."
	}
	if count, _ := s.preemptions.Get(); count >= 1 {
		preempted = fmt.Sprintf("Preemptions: %.0f.", count)
	}
	return sentences(means, preempted)
}

// attributeQueue says what requests wait for when it is not memory. Long replies hide both a prefill
// that never rests and a full batch, so between the two clear cases it leaves the Verdict open.
func attributeQueue(v *fleet.Verdict, s *stage, running fleet.Reading) {
	queueS, queueKnown := s.queueS.Get()
	firstTokenS, firstKnown := s.firstTokenS.Get()
	wholeS, wholeKnown := s.wholeS.Get()
	if !queueKnown || !firstKnown || !wholeKnown || wholeS <= queueS {
		v.Unseen = append(v.Unseen, "how request time divides into queue, prefill and decode")
		return
	}
	share := min(max((firstTokenS-queueS)/(wholeS-queueS), 0), 1)
	v.Evidence = sentences(v.Evidence, fmt.Sprintf("Prefill takes %s of a running request's time.", percent(share)))
	// By Little's law, this many requests are in prefill on an engine.
	switch prefilling := running.Times(share); {
	case share >= mostly:
		v.Bottleneck, v.Summary, v.Advice = fleet.PrefillBound, "Prefill-bound: requests wait behind other prompts", prefillAdvice
	case prefilling.IsKnown() && !prefilling.AtLeast(mostly):
		v.Bottleneck, v.Summary, v.Advice = fleet.DecodeBound, "Decode-bound: requests wait for a place in the batch", batchAdvice
	}
}

func runningPerEngine(workers []*fleet.Target) fleet.Reading {
	var running fleet.Tally
	for _, t := range workers {
		running.Add(t.Gauges[fleet.Running].Over(fleet.Known(float64(max(1, len(t.Pools))))))
	}
	return running.Mean()
}
