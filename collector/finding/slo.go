package finding

import (
	"cmp"
	"fmt"
	"maps"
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

	// replicas have been counted since replicasFrom, and so has whole, which is the model.
	replicas     map[fleet.Key]*replicaCounts
	whole        replicaCounts
	replicasFrom time.Time
	burn         burnState
}

type replicaCounts struct{ short, long slidingWindow }

func (c *replicaCounts) add(fresh fleet.Attainment, limits sloBurnLimits, now time.Time) {
	c.short.add(fresh, 0, now, limits.ShortS, replicaSlots)
	c.long.add(fresh, 0, now, limits.LongS, replicaSlots)
}

const (
	maxSpenders = 5
	// maxReplicasCounted bounds the replicas of one SLO where they come and go.
	maxReplicasCounted = 20_000
)

// countsKey includes the target, since each SLO has its own alert.
func countsKey(o fleet.Objective) string {
	return fmt.Sprintf("%s %g %g", o.Signal, o.Seconds, o.Target)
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
	c.whole.add(r.fresh, limits, now)
	for key, seen := range r.byReplica {
		if c.replicas[key] == nil && seen.fresh.Total > 0 && len(c.replicas) < maxReplicasCounted {
			c.replicas[key] = &replicaCounts{}
		}
		if own := c.replicas[key]; own != nil {
			own.add(seen.fresh, limits, now)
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
	// A router may count misses that no replica has.
	missed := max(all.Missed, window(&c.whole).Missed-all.Unsure)
	for i := range spenders {
		spenders[i].Share, spenders[i].TrafficShare = spenders[i].Missed/missed, spenders[i].Total/all.Total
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
	case slo.Why != "":
		return fleet.SLOPartial
	}
	return fleet.SLOMet
}
