package finding

import (
	"fmt"

	"servescope/collector/fleet"
)

type queueBuildupLimits struct {
	Waiting float64 `yaml:"waiting" default:"5"`
	P95S    float64 `yaml:"p95_seconds" default:"1" min:"0.001" max:"86400"`
}

// prefillHeavy is how many prompt tokens for each output token show that prefill takes most steps.
const prefillHeavy = 100

func checkQueueBuildup(e *evidence) fleet.Finding {
	if !e.works() {
		return fleet.Finding{}
	}
	var found fleet.Finding
	limits := e.limits.QueueBuildup
	if own, _ := e.metrics[waiting].Get(); own > e.threshold(limits.Waiting) && !e.queueMovesFast(own) {
		found = fleet.Finding{
			Summary: requestsWait(own) + " for a first token", Chart: loadChart(e), Rank: magnitude(own), Excess: own / max(limits.Waiting, 1),
			Evidence: fmt.Sprintf("%.0f waiting (limit %g).", own, limits.Waiting),
		}
	} else if p95, slow := e.slow(queueTail); slow {
		found = fleet.Finding{
			Summary: "Requests queue for " + p95.String() + " (p95)", Chart: "queue_time", Excess: p95.seconds() / limits.P95S,
			Evidence: overLimit("Queue time", p95, limits.P95S),
		}
	} else if split, slow := e.firstTokensMostlyQueue(); slow {
		found = fleet.Finding{
			Summary: "Requests queue for " + latency(orZero(split.queue)) + " on average", Chart: "queue_time", Excess: orZero(split.queue) / limits.P95S,
			Evidence: split.describe(),
		}
	} else {
		return fleet.Finding{}
	}
	found.Severity, found.Label = fleet.Warning, "queue"
	found.Advice = "If its peers queue too, add Instances or shed load. If its KV cache has room, raise the engine's batch limit."
	e.explainQueue(&found)
	return found
}

// firstTokensMostlyQueue covers a queue from which too few requests finish to give a percentile.
func (e *evidence) firstTokensMostlyQueue() (split firstTokenSplit, slow bool) {
	if _, slow = e.slow(firstTokenTail); !slow {
		return split, false
	}
	split = splitFirstToken(e.activeMinute())
	return split, split.queue.AtLeast(max(split.whole/2, e.limits.QueueBuildup.P95S))
}

// queueMovesFast reports whether, by Little's law, so many waiting requests hardly wait.
func (e *evidence) queueMovesFast(waiting float64) bool {
	return e.Engine != nil && e.starts.reading().AtLeast(waiting/(negligibleShare*e.limits.QueueBuildup.P95S))
}

// explainQueue says what the requests wait behind, where the engine's figures show that.
func (e *evidence) explainQueue(found *fleet.Finding) {
	minute := e.activeMinute()
	if minute == nil {
		return
	}
	running, usage := orZero(e.Gauge(fleet.Running)), fullest(&e.Engine.EngineFigures)
	computed, written := orZero(minute.Rate(fleet.PromptComputed)), orZero(minute.Rate(fleet.OutputTokens))
	switch {
	case minute.Increase(fleet.RequestsDone) == fleet.Known(0) && minute.Seconds >= longAnswerS && running >= 1 && written > 0:
		found.Summary += ", behind " + requests(running) + " still running"
		found.Evidence += fmt.Sprintf(" It writes %.1f tokens a second, but nothing has finished in the last minute.", written)
		found.Advice = "Abort what blocks it, and cap max_tokens. If its KV cache has room, raise the engine's batch limit."
	case computed > prefillHeavy*written && e.Role() != fleet.RolePrefill && written > 0:
		found.Summary += ", behind prefill"
		found.Evidence += fmt.Sprintf(" It reads %.0f prompt tokens a second, and writes %.0f.", computed, written)
		found.Advice = prefillAdvice
	}
	if usage.IsKnown() && !usage.AtLeast(e.limits.KVPressure.Usage) {
		found.Evidence += " Its KV cache is at " + percent(orZero(usage)) + "."
	}
}
