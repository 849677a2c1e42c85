package finding

import (
	"fmt"

	"servescope/collector/fleet"
)

const (
	// nextToNone is the share of an Instance's queue that its peers may have, and still have room.
	nextToNone = 0.25
	// moreTraffic is how many times its peers' requests a hot Instance must get for routing to be the cause.
	moreTraffic = 1.4
)

// busierThanPeers goes by requests that are really there, never by the Proxy's predicted backlog,
// which has read 13 ms with half a minute of work queued.
func busierThanPeers(e *evidence) fleet.Finding {
	if !e.works() {
		return fleet.Finding{}
	}
	limits := e.limits
	found := fleet.Finding{
		Severity: fleet.Warning, Label: "hot spot", Chart: loadChart(e),
		Advice: "Compare its requests and its settings with its peers'. If they match, look at how the router spreads load.",
	}
	if own, usual, ok := e.compare(waiting); ok && own > e.bar(limits.hotWaiting) && usual <= nextToNone*own {
		found.Severity, found.Rank = fleet.Critical, magnitude(own)
		found.Summary = fmt.Sprintf("%s for a first token: it is a hot spot, and its peers have room", requestsWait(own))
		found.Evidence = fmt.Sprintf("%.0f waiting (limit %g), against %.0f on its median peer.", own, limits.hotWaiting, usual)
		return found
	}
	if own, usual, ok := e.compare(queueTime); ok && own > e.bar(limits.queueP95S) && usual <= nextToNone*limits.queueP95S {
		if _, slow := e.slow(queueTail); slow {
			found.Severity, found.Chart = fleet.Critical, "queue_time"
			found.Summary = fmt.Sprintf("Requests queue for %s: it is a hot spot, and its peers have room", latency(own))
			found.Evidence = fmt.Sprintf("Mean queue time is %s (limit %s), against %s on its median peer.", latency(own), latency(limits.queueP95S), latency(usual))
			return found
		}
	}
	if own, usual, ok := e.sustained(meanLoad, e.Inflight()); ok && own >= e.bar(limits.hotRequests) && own >= e.bar(limits.hotFactor)*usual {
		found.Rank = magnitude(own)
		found.Summary = fmt.Sprintf("It is a hot spot: it holds %.0f requests where its peers hold %.0f", own, usual)
		found.Evidence = fmt.Sprintf("%.1f in flight on average, against %.1f on its median peer (limit %g×).", own, usual, limits.hotFactor)
		return found
	}
	if own, usual, ok := e.sustained(meanKV, e.Gauge(fleet.KVUsage)); ok && own-usual >= e.bar(limits.hotKVGap) && e.minute() != nil {
		found.Chart = "kv_usage"
		found.Summary = fmt.Sprintf("It is a hot spot: its KV cache is %s full where its peers' are %s", percent(own), percent(usual))
		found.Evidence = fmt.Sprintf("%.0f points above its median peer on average (limit %.0f).", 100*(own-usual), 100*limits.hotKVGap)
		return found
	}
	return fleet.Finding{}
}

// sustained is compare for an average. It takes no more than the present value, so that neither a
// burst nor its wake counts.
func (e *evidence) sustained(of measure, present fleet.Reading) (own, usual float64, ok bool) {
	own, usual, ok = e.compare(of)
	now, _ := present.Get()
	return min(own, now), usual, ok
}

// oversent is a hot Instance that owes its load to the router.
func oversent(e *evidence) fleet.Finding {
	if !e.exceeds(requestRate, e.bar(moreTraffic)) {
		return fleet.Finding{}
	}
	found := busierThanPeers(e)
	if found.Severity != fleet.Healthy {
		own, usual, _ := e.compare(requestRate)
		found.Summary = fmt.Sprintf("It is sent %.1f requests a second where its peers get %.1f", own, usual)
		found.Advice = "Look at the routing: a popular prefix or a sticky session may pin traffic here."
	}
	return found
}

func loadChart(e *evidence) string {
	if e.Load.Inflight.IsKnown() {
		return "load"
	}
	return "queue"
}

func queueing(e *evidence) fleet.Finding {
	if !e.works() {
		return fleet.Finding{}
	}
	var found fleet.Finding
	if own, _ := e.Backlog().Get(); own > e.bar(e.limits.queueWaiting) {
		found = fleet.Finding{
			Summary: requestsWait(own) + " for a first token", Chart: loadChart(e), Rank: magnitude(own),
			Evidence: fmt.Sprintf("%.0f waiting (limit %g).", own, e.limits.queueWaiting),
		}
	} else if p95, slow := e.slow(queueTail); slow {
		found = fleet.Finding{
			Summary: "Requests queue for " + latency(p95) + " (p95)", Chart: "queue_time",
			Evidence: overLimit("Queue time", p95, e.limits.queueP95S),
		}
	} else {
		return fleet.Finding{}
	}
	found.Severity, found.Label = fleet.Warning, "queue"
	found.Advice = "If its peers queue too, add Instances or shed load. If its KV cache has room, raise the engine's batch limit."
	return found
}
