package headroom

import (
	"math"
	"slices"

	"servescope/collector/fleet"
)

// Limits say when a replica is full.
type Limits struct {
	// TPOTFactor is how many times its value at light load the mean TPOT may be.
	TPOTFactor float64
	KVUsage    float64
}

// Estimate is what one replica can take. All rates are in requests a second.
type Estimate struct {
	// Rate lies between Least and Most. Most is +Inf if the limit is too far from the loads seen.
	Rate, Least, Most float64
	LimitedBy         fleet.Limit
	// The loads seen are so many Levels from Lowest to Highest.
	Lowest, Highest float64
	Levels          int
	// LightTPOT is the mean at light load, in seconds. It is 0 if there is no fit.
	LightTPOT float64
}

// Doubt is why there is no Estimate. The zero value means that there is one.
type Doubt int

// The doubts.
const (
	NoTraffic Doubt = iota + 1
	OneLoad
	// Changed means that the latest requests or speed are unlike those learnt.
	Changed
	// Falling means that tokens are faster at a higher load, so something other than load sets their time.
	Falling
)

const (
	// leastSpread is how many times the lowest load the highest must be.
	leastSpread = 1.25
	// The fit is off by at most nearError, up to near times the highest load seen, and by farError up
	// to far times. Both are the p95 on real rate sweeps. Beyond far there is only a lower bound.
	near, nearError = 1.5, 0.16
	far, farError   = 2, 0.23
	farthest        = 4
	// The fit is optimistic on those sweeps, so the step past the highest load is raised to this power.
	caution = 0.92
	// noise is how far a level's TPOT may be off. It widens the range where the levels are close.
	noise = 0.015
	// A level that is misfit away from the curve does not belong to it.
	misfit = 0.15
	// Light load is the lowest seen, but at most this share of the load at which TPOT grows without bound.
	lightShare = 1.0 / 3
	// queueError is the range around a load at which requests queued.
	queueError = 0.1
)

// line is the fit, as 1/TPOT = speed − slope·load.
type line struct{ speed, slope float64 }

// fitLine weighs each level so that it is the relative error of TPOT that is least. tilt raises the
// TPOT of the heavier levels and lowers that of the lighter ones, by that share.
func fitLine(levels []level, tilt float64) line {
	first, last := levels[0].Load, levels[len(levels)-1].Load
	var n, x, y, xx, xy float64
	for _, l := range levels {
		tpot := l.TPOT * (1 + tilt*(2*(l.Load-first)/(last-first)-1))
		weight := tpot * tpot * float64(min(l.Windows, meanOver/4))
		n, x, y, xx, xy = n+weight, x+weight*l.Load, y+weight/tpot, xx+weight*l.Load*l.Load, xy+weight*l.Load/tpot
	}
	slope := (x*y - n*xy) / (n*xx - x*x)
	return line{(y + slope*x) / n, slope}
}

func (f line) tpot(load float64) float64 { return 1 / (f.speed - f.slope*load) }

func (f line) lightTPOT(lowest float64) float64 {
	return min(f.tpot(lowest), 1/(f.speed*(1-lightShare)))
}

// served returns the levels without a queue.
func (c *Curve) served() []level {
	return slices.DeleteFunc(slices.Clone(c.Levels), func(l level) bool { return !l.isServed() })
}

// fittable leaves out the levels far past any limit, where the curve no longer holds. It returns nil
// if the rest are too close together.
func fittable(served []level) []level {
	for len(served) > 2 && served[len(served)-2].TPOT > 2*served[0].TPOT {
		served = served[:len(served)-1]
	}
	if len(served) < 2 || served[len(served)-1].Load < leastSpread*served[0].Load {
		return nil
	}
	return served
}

func (c *Curve) misfits() bool {
	levels := fittable(c.served())
	if levels == nil {
		return false
	}
	fit := fitLine(levels, 0)
	return slices.ContainsFunc(levels, func(l level) bool { return math.Abs(l.TPOT/fit.tpot(l.Load)-1) > misfit })
}

// Estimate returns the lowest of the rates at which TPOT is too long, the KV cache is full and requests queue.
func (c *Curve) Estimate(limits Limits) (Estimate, Doubt) {
	served := c.served()
	e, doubt := extrapolate(served, limits)
	if queued, seen := c.queueingLoad(served); seen && (doubt != 0 || queued < e.Rate) {
		e.Rate, e.Least, e.Most, e.LimitedBy, doubt = queued, queued*(1-queueError), queued*(1+queueError), fleet.LimitedByQueue, 0
	} else if seen {
		e.Most = min(e.Most, queued*(1+queueError))
	}
	switch {
	case len(c.Levels) == 0:
		return Estimate{}, NoTraffic
	case c.Unlike >= leastWindows:
		return Estimate{}, Changed
	case doubt != 0:
		return Estimate{}, doubt
	}
	for _, load := range []*float64{&e.Rate, &e.Least, &e.Most, &e.Lowest, &e.Highest} {
		*load /= c.Output
	}
	return e, 0
}

// queueingLoad returns the highest load at which requests queued, unless a higher one was served without a queue.
func (c *Curve) queueingLoad(served []level) (load float64, seen bool) {
	for _, l := range c.Levels {
		if l.isSaturated() && (len(served) == 0 || l.Load > served[len(served)-1].Load) {
			load, seen = l.Load, true
		}
	}
	return load, seen
}

// extrapolate returns an Estimate in output tokens a second.
func extrapolate(served []level, limits Limits) (Estimate, Doubt) {
	levels := fittable(served)
	if levels == nil {
		return Estimate{}, OneLoad
	}
	if fitLine(levels, 2*noise).slope < 0 {
		return Estimate{}, Falling
	}
	fit := fitLine(levels, 0)
	e := Estimate{Lowest: served[0].Load, Highest: served[len(served)-1].Load, Levels: len(served), LightTPOT: fit.lightTPOT(served[0].Load)}
	limit := func(f line) (float64, fleet.Limit) {
		load, by := limitOf(f, levels, limits)
		if load > e.Highest {
			load = e.Highest * math.Pow(load/e.Highest, caution)
		}
		return load, by
	}
	e.Rate, e.LimitedBy = limit(fit)
	steep, _ := limit(fitLine(levels, noise))
	flat, _ := limit(fitLine(levels, -noise))

	off := farError
	if e.Rate <= near*e.Highest {
		off = nearError
	}
	e.Least, e.Most = min(e.Rate*(1-off), steep, far*e.Highest), max(e.Rate*(1+off), flat)
	if e.Rate > far*e.Highest || e.Most > farthest*e.Highest {
		e.Rate, e.Most = min(e.Rate, farthest*e.Highest), math.Inf(1)
	}
	return e, 0
}

// limitOf returns the load at which a fit reaches the first of the limits, or +Inf.
func limitOf(f line, levels []level, limits Limits) (load float64, by fleet.Limit) {
	low, high := levels[0], levels[len(levels)-1]
	load, by = math.Inf(1), fleet.LimitedByTPOT
	if f.slope > 0 {
		load = (f.speed - 1/(limits.TPOTFactor*f.lightTPOT(low.Load))) / f.slope
	}
	// KV usage grows with the batch, which is load times TPOT. A part of it may be a cache that is always there.
	lowBatch, highBatch := low.Load*low.TPOT, high.Load*high.TPOT
	perRequest := (high.KVUsage - low.KVUsage) / (highBatch - lowBatch)
	if perRequest <= 0 || highBatch <= lowBatch || low.KVUsage >= limits.KVUsage {
		return load, by
	}
	fullBatch := highBatch + (limits.KVUsage-high.KVUsage)/perRequest
	if full := fullBatch * f.speed / (1 + fullBatch*f.slope); full > 0 && full < load {
		return full, fleet.LimitedByKV
	}
	return load, by
}
