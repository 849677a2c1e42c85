package finding

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// sloCounts are one model's requests against one Objective. Its JSON is a storage format.
type sloCounts struct {
	Short  slidingWindow `json:"short"`
	Long   slidingWindow `json:"long"`
	Budget slidingWindow `json:"budget"`
	// BucketBounds is fleet.SLO's.
	BucketBounds []float64 `json:"bucket_bounds_s,omitempty"`

	// replicas have been counted since replicasFrom.
	replicas     map[fleet.Key]*replicaCounts
	replicasFrom time.Time
	burn         burnState
}

type replicaCounts struct{ short, long slidingWindow }

const (
	maxSpenders = 5
	// maxReplicasCounted bounds the replicas of one SLO where they come and go.
	maxReplicasCounted = 20_000
)

// countsKey includes the target, since each SLO has its own alert.
func countsKey(o fleet.Objective) string {
	return fmt.Sprintf("%s %g %g", o.Signal, o.Seconds, o.Target)
}

// sloReading is what one poll says of an SLO.
type sloReading struct {
	// fresh is what no earlier poll has counted, and minute the last minute.
	fresh, minute fleet.Attainment
	byReplica     map[fleet.Key]fleet.Attainment
	reporting, of int
	why           string
	bucketBounds  []float64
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
	signal, isLatency := latencies[o.Signal]
	switch {
	case !isLatency && m.ErrorsAreRouted():
		return readRoutedErrors(m, sinceS)
	case m.Engines == nil:
		return sloReading{of: m.Unscraped, why: "None of its engines is scraped."}
	case !isLatency:
		signal = fleet.RequestsFailed
	}
	counted, workers := m.Engines.Contributors(signal)
	r := sloReading{of: len(counted), byReplica: map[fleet.Key]fleet.Attainment{}}
	for _, t := range counted {
		if why := whyNotCounted(t, signal); why != "" {
			r.why = cmp.Or(r.why, t.InstanceID+": "+why)
		} else {
			r.reporting, r.minute = r.reporting+1, r.minute.Plus(attainmentOf(&t.Minute, o))
		}
		if r.fresh = r.fresh.Plus(attainmentOf(&t.New, o)); isLatency && r.bucketBounds == nil {
			r.bucketBounds = boundsAround(t.New.View().Histogram(signal), o.Seconds)
		}
	}
	for _, t := range workers {
		key := fleet.Key{Proxy: t.Proxy, ID: t.InstanceID}
		r.byReplica[key] = r.byReplica[key].Plus(attainmentOf(&t.New, o))
	}
	// A router times the requests of the replicas that are not scraped too.
	if m.Unscraped > 0 && slices.Equal(counted, workers) {
		r.of += m.Unscraped
		r.why = cmp.Or(r.why, fmt.Sprintf("Replicas that are not scraped (%d) are not counted.", m.Unscraped))
	}
	if r.reporting == 0 {
		r.why = cmp.Or(r.why, "None of its engines has a metric for this.")
	}
	return r
}

func whyNotCounted(t *fleet.Target, signal fleet.Signal) string {
	switch {
	case t.Health.Down():
		return "it does not answer."
	case t.Kind == fleet.KindLlamaCpp && signal == fleet.TPOT:
		return "llama.cpp reports only the mean, and an SLO needs buckets."
	}
	return t.Why(signal)
}

// boundsAround returns the bounds, other than 0 and +Inf, of a bucket that has a limit inside it.
func boundsAround(h fleet.Histogram, limit float64) []float64 {
	i := slices.IndexFunc(h.Buckets, func(b fleet.Bucket) bool { return b.Low < limit && limit < b.High })
	if i < 0 {
		return nil
	}
	return slices.DeleteFunc([]float64{h.Buckets[i].Low, h.Buckets[i].High}, func(bound float64) bool { return bound <= 0 || math.IsInf(bound, 1) })
}

// readRoutedErrors has only the last minute's counts to go by. A request stays in those for a minute,
// so taking each poll's share of a minute counts it once.
func readRoutedErrors(m *fleet.Model, sinceS float64) sloReading {
	r, share := sloReading{byReplica: map[fleet.Key]fleet.Attainment{}}, min(sinceS/60, 1)
	for _, in := range m.Instances {
		routed := in.RoutedOutcomes()
		if in.State == fleet.Gone || in.Role() == fleet.RoleRouter || in.InTransition() && !routed.Failed.IsKnown() {
			continue
		}
		if r.of++; !routed.Failed.IsKnown() {
			r.why = cmp.Or(r.why, in.ID+": no router counts its requests.")
			continue
		}
		minute := fleet.Attainment{Total: max(orZero(routed.Ended), orZero(routed.Failed)), Missed: orZero(routed.Failed)}
		r.byReplica[in.Key] = fleet.Attainment{Total: share * minute.Total, Missed: share * minute.Missed}
		r.reporting, r.minute, r.fresh = r.reporting+1, r.minute.Plus(minute), r.fresh.Plus(r.byReplica[in.Key])
	}
	return r
}

func (c *sloCounts) add(r *sloReading, sinceS float64, limits sloBurnLimits, now time.Time) {
	if r.reporting == 0 {
		sinceS = 0
	}
	c.Short.add(r.fresh, sinceS, now, limits.ShortS, modelSlots)
	c.Long.add(r.fresh, sinceS, now, limits.LongS, modelSlots)
	c.Budget.add(r.fresh, sinceS, now, limits.budgetS(), modelSlots)
	if r.bucketBounds != nil {
		c.BucketBounds = r.bucketBounds
	}
	if c.replicas == nil {
		c.replicas, c.replicasFrom = map[fleet.Key]*replicaCounts{}, now.Add(-duration(sinceS))
	}
	for key, fresh := range r.byReplica {
		if c.replicas[key] == nil && fresh.Total > 0 && len(c.replicas) < maxReplicasCounted {
			c.replicas[key] = &replicaCounts{}
		}
		if own := c.replicas[key]; own != nil {
			own.short.add(fresh, 0, now, limits.ShortS, replicaSlots)
			own.long.add(fresh, 0, now, limits.LongS, replicaSlots)
		}
	}
}

// spenders returns the replicas that had misses in a window, those with the most first.
func (c *sloCounts) spenders(window func(*replicaCounts) fleet.Attainment) (spenders []fleet.Spender) {
	var all fleet.Attainment
	for key, own := range c.replicas {
		a := window(own)
		if all = all.Plus(a); a.Missed > 0 {
			spenders = append(spenders, fleet.Spender{Instance: key, Attainment: a})
		}
	}
	for i := range spenders {
		spenders[i].Share, spenders[i].TrafficShare = spenders[i].Missed/all.Missed, spenders[i].Total/all.Total
	}
	slices.SortFunc(spenders, func(a, b fleet.Spender) int {
		return cmp.Or(cmp.Compare(b.Missed, a.Missed), a.Instance.Compare(b.Instance))
	})
	return spenders
}

// describe returns the SLO without its State, and all the spenders of the short window.
func (c *sloCounts) describe(o fleet.Objective, r *sloReading, limits sloBurnLimits, now time.Time) (slo fleet.SLO, recent []fleet.Spender) {
	slo = fleet.SLO{
		Objective: o, Why: r.why, Reporting: r.reporting, Of: r.of, BucketBounds: c.BucketBounds,
		Short: c.Short.total(now, limits.ShortS), Long: c.Long.total(now, limits.LongS), Budget: c.Budget.total(now, limits.budgetS()),
	}
	recent = c.spenders(func(own *replicaCounts) fleet.Attainment { return own.short.total(now, limits.ShortS).Attainment })
	all := c.spenders(func(own *replicaCounts) fleet.Attainment { return own.long.total(now, limits.LongS).Attainment })
	maps.DeleteFunc(c.replicas, func(_ fleet.Key, own *replicaCounts) bool { return len(own.short)+len(own.long) == 0 })
	if len(all) > 0 {
		slo.Spenders, slo.SpentOverS = slices.Clone(all[:min(len(all), maxSpenders)]), min(limits.LongS, now.Sub(c.replicasFrom).Seconds())
	}
	return slo, recent
}

// rounding keeps an attainment that equals its target from missing it.
const rounding = 1e-12

func stateOf(slo *fleet.SLO, limits sloBurnLimits, burning bool) fleet.SLOState {
	limit, _ := limits.missLimits(slo.Target)
	switch {
	case burning:
		return fleet.SLOBurning
	case slo.Budget.Total > 0 && !slo.Budget.Max().AtLeast(slo.Target-rounding):
		return fleet.SLOMissed
	case slo.Reporting == 0:
		return fleet.SLOUnknown
	case slo.Short.Missed >= limits.AtLeast && missedShare(slo.Short.Attainment) >= limit:
		return fleet.SLOAtRisk
	case slo.Budget.Total == 0:
		return fleet.SLOIdle
	case !slo.Budget.Min().AtLeast(slo.Target - rounding):
		return fleet.SLOUnsure
	case slo.Reporting < slo.Of:
		return fleet.SLOPartial
	}
	return fleet.SLOMet
}
