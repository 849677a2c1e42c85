package finding

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"servescope/collector/fleet"
)

// sloReading is what one poll says of an SLO.
type sloReading struct {
	requestCounts
	byReplica     map[fleet.Key]requestCounts
	reporting, of int
	// why is the first reason found for which some requests are not counted, or not in full.
	why          string
	bucketBounds []float64
}

// requestCounts has the requests that no earlier poll has counted, and those of the last minute.
type requestCounts struct{ fresh, minute fleet.Attainment }

func (c requestCounts) plus(t *fleet.Target, o fleet.Objective) requestCounts {
	return requestCounts{c.fresh.Plus(attainmentOf(&t.New, o)), c.minute.Plus(attainmentOf(&t.Minute, o))}
}

// attainmentOf counts what an engine did in some time.
func attainmentOf(a *fleet.Activity, o fleet.Objective) fleet.Attainment {
	if signal, isLatency := latencies[o.Signal]; isLatency {
		return a.View().Histogram(signal).Attainment(o.Seconds)
	}
	failed := orZero(a.View().Increase(fleet.RequestsFailed))
	return fleet.Attainment{Total: max(failed, orZero(a.View().Increase(fleet.RequestsEnded))), Missed: failed}
}

// readSLO takes the increases since the last poll, which a counter reset leaves right.
func readSLO(m *fleet.Model, o fleet.Objective, sinceS float64) sloReading {
	r := readEngines(m, o)
	if o.Signal == fleet.SLOOnErrors && m.ErrorsAreRouted() {
		return readRoutedErrors(m, &r, sinceS)
	}
	return r
}

const neverEnd = "it holds requests that do not end."

func readEngines(m *fleet.Model, o fleet.Objective) sloReading {
	if m.Engines == nil {
		return sloReading{of: m.Unscraped, why: "None of its engines is scraped."}
	}
	signal, isLatency := latencies[o.Signal]
	if !isLatency {
		signal = fleet.RequestsFailed
	}
	counted, workers := m.Engines.Contributors(signal)
	r, stuck := sloReading{of: len(counted), byReplica: map[fleet.Key]requestCounts{}}, stuckReplicas(m)
	for _, t := range counted {
		why := whyNotCounted(t, o, signal)
		if why == "" && stuck[keyOf(t)] {
			why = neverEnd
		}
		if why == "" {
			r.reporting++
		} else {
			r.why = cmp.Or(r.why, t.InstanceID+": "+why)
		}
		if r.requestCounts = r.plus(t, o); isLatency && r.bucketBounds == nil {
			r.bucketBounds = boundsAround(t.New.View().Histogram(signal), o.Seconds)
		}
	}
	for _, t := range workers {
		r.byReplica[keyOf(t)] = r.byReplica[keyOf(t)].plus(t, o)
	}
	// A router times the requests of the replicas that are not scraped too.
	if m.Unscraped > 0 && slices.Equal(counted, workers) {
		r.of += m.Unscraped
		r.why = cmp.Or(r.why, fmt.Sprintf("Replicas that are not scraped (%d) are not counted.", m.Unscraped))
	}
	if len(stuck) > 0 && r.minute.Total == 0 {
		r.reporting = 0
	}
	if r.why = cmp.Or(r.why, whyIncomplete(m, stuck), whyTimedInPart(counted, signal)); r.reporting == 0 {
		r.why = cmp.Or(r.why, "None of its engines has a metric for this.")
	}
	return r
}

func keyOf(t *fleet.Target) fleet.Key { return fleet.Key{Proxy: t.Proxy, ID: t.InstanceID} }

// stuckReplicas returns those whose requests neither end nor fail, and so are in no count.
func stuckReplicas(m *fleet.Model) map[fleet.Key]bool {
	isStuck := func(f fleet.Finding) bool {
		return (f.Rule == stalled || f.Rule == transferStuck) && f.Severity >= fleet.Warning && f.RecoveringSince.IsZero()
	}
	stuck := map[fleet.Key]bool{}
	for _, in := range m.Instances {
		for _, found := range in.Findings {
			if in.State != fleet.Gone && (isStuck(found) || slices.ContainsFunc(found.Symptoms, isStuck)) {
				stuck[in.Key] = true
			}
		}
	}
	return stuck
}

func whyNotCounted(t *fleet.Target, o fleet.Objective, signal fleet.Signal) string {
	switch {
	case t.Health.Down():
		return "it does not answer."
	case t.Kind == fleet.KindLlamaCpp && signal == fleet.TPOT:
		return "llama.cpp reports only the mean, and an SLO needs buckets."
	case t.Minute.View().Increase(fleet.RequestsFailed).AtLeast(1) && attainmentOf(&t.Minute, o).Total == 0:
		return cmp.Or(t.Why(signal), "its requests fail before they are timed.")
	}
	return t.Why(signal)
}

// whyIncomplete names an Instance whose requests the others cannot count for it.
func whyIncomplete(m *fleet.Model, stuck map[fleet.Key]bool) string {
	for _, in := range m.Instances {
		switch {
		case stuck[in.Key]:
			return in.ID + ": " + neverEnd
		case in.Role() == fleet.RoleRouter && in.State == fleet.Stale:
			return in.ID + ": it does not answer, so only what reaches the workers is counted."
		}
	}
	return ""
}

// whyTimedInPart is for prefill and decode workers, each of which sees only its own part of a request.
// SGLang's decode worker is sent the request at the start, and so times all of it.
func whyTimedInPart(counted []*fleet.Target, signal fleet.Signal) string {
	for _, t := range counted {
		if signal == fleet.TTFT && t.Role == fleet.RolePrefill || signal == fleet.E2E && t.Role == fleet.RoleDecode && t.Kind != fleet.KindSGLang {
			return fmt.Sprintf("No router times its requests, so only the %s workers' part of the time is counted.", t.Role)
		}
	}
	return ""
}

// boundsAround returns the bounds, other than 0 and +Inf, of a bucket that has a limit inside it.
func boundsAround(h fleet.Histogram, limit float64) []float64 {
	i := slices.IndexFunc(h.Buckets, func(b fleet.Bucket) bool { return b.Low < limit && limit < b.High })
	if i < 0 {
		return nil
	}
	return slices.DeleteFunc([]float64{h.Buckets[i].Low, h.Buckets[i].High}, func(bound float64) bool { return bound <= 0 || math.IsInf(bound, 1) })
}

// readRoutedErrors adds the failures that only routers saw to those that the engines count.
func readRoutedErrors(m *fleet.Model, engines *sloReading, sinceS float64) sloReading {
	r := sloReading{requestCounts: engines.withRouted(m.Routed, sinceS), byReplica: map[fleet.Key]requestCounts{}}
	for _, in := range m.Instances {
		routed := in.RoutedOutcomes()
		if in.State == fleet.Gone || in.Role() == fleet.RoleRouter || in.InTransition() && !routed.Failed.IsKnown() {
			continue
		}
		r.byReplica[in.Key] = engines.byReplica[in.Key].withRouted(routed, sinceS)
		if r.of++; routed.Failed.IsKnown() {
			r.reporting++
		} else {
			r.why = cmp.Or(r.why, in.ID+": no router counts its requests.")
		}
	}
	// A router that has nowhere to send a request does not count it for any replica.
	if m.Replicas.Alive == 0 && r.minute.Total == 0 {
		r.reporting, r.why = 0, "None of its replicas is alive."
	}
	r.why = cmp.Or(r.why, whyIncomplete(m, stuckReplicas(m)))
	return r
}

// withRouted has only the routers' last minute to go by. A request stays in that for a minute, so taking
// each poll's share of a minute counts it once.
func (c requestCounts) withRouted(routed fleet.Outcomes, sinceS float64) requestCounts {
	share, failed, ended := min(sinceS/60, 1), max(orZero(routed.Failed), c.minute.Missed), orZero(routed.Ended)
	missed := c.fresh.Missed + share*(failed-c.minute.Missed)
	return requestCounts{fleet.Attainment{Total: max(share*ended, missed), Missed: missed}, fleet.Attainment{Total: max(ended, failed), Missed: failed}}
}
