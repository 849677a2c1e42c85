package finding

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/internal/headroom"
)

type headroomLimits struct {
	TPOTFactor float64 `yaml:"tpot_factor" default:"1.5" min:"1.1" max:"10"`
}

// loadState is what a model's capacity is estimated from.
type loadState struct {
	Curve headroom.Curve `json:"curve"`
	// Peaks has one for each hour of the last peakOver, oldest first.
	Peaks []peak `json:"peaks"`
	open  openLoad
	// wasQueued says that requests queued in the last window that closed.
	wasQueued bool
}

type peak struct {
	From         time.Time `json:"from"`
	RequestsPerS float64   `json:"requests_per_s"`
}

// openLoad is the window being filled. Its TPOT is a sum until it closes.
type openLoad struct {
	headroom.Window
	from        time.Time
	timedTokens float64
	replicas    map[fleet.Key]replicaLoad
	// waiting is by side: the replicas that decode, then those that only prefill.
	waiting [2]struct{ seconds, queuedS float64 }
}

// replicaLoad is one replica's part of an openLoad. usageSeconds is its KV usage times seconds.
type replicaLoad struct{ seconds, usageSeconds, outputTokens float64 }

const (
	peakOver = 24 * time.Hour
	// A window goes on until it has leastRequests, but no longer than longestLoadWindow.
	leastRequests, longestLoadWindow = 20, 10 * time.Minute
	// Requests queued if some waited on the replicas for queuedShare of the time.
	queuedShare = 0.8
)

// overloadRules are those that load alone can cause, on replicas without any fault.
var overloadRules = []string{queueBuildup, slowFirstToken, kvPressure, preemption, hotInstance, prefillBound, decodeBound}

// hasFault reports whether it has a warning that slows or fails requests, and that is not about load.
func hasFault(in *fleet.Instance) bool {
	return slices.ContainsFunc(in.Findings, func(f fleet.Finding) bool {
		// One replica that is slow for no visible reason has a fault. Where most are, it may be the load.
		if isShared := f.PartOf != (fleet.Place{}); f.Severity < fleet.Warning || slices.Contains(overloadRules, f.Rule) || f.Rule == slowDecode && isShared {
			return false
		}
		return explains(&f, fleet.SLOOnE2E) || f.Rule == requestErrors
	})
}

// isSound reports whether a replica can be read and has no fault, and so stands for what a replica can take.
func isSound(in *fleet.Instance) bool {
	return in.Engine != nil && in.Engine.Up > 0 && isObserved(in) && !in.InTransition() && !in.Gauge(fleet.Asleep).AtLeast(1) && !hasFault(in)
}

func decodes(in *fleet.Instance) bool {
	return in.Engine != nil && len(in.Engine.Pools) > 0 && (in.Role() == "" || in.Role() == fleet.RoleBoth || in.Role() == fleet.RoleDecode)
}

func prefills(in *fleet.Instance) bool {
	return in.State != fleet.Gone && in.Role() == fleet.RolePrefill
}

func (l *loadState) observeLoad(m *fleet.Model, limits *limits, now time.Time) {
	// The first seconds of a rate are too noisy to be a peak.
	if rate, known := m.RequestsPerS().Get(); known && m.Minute().Seconds >= limits.Delays.AverageOverS/2 {
		l.notePeak(rate, now)
	}
	w := &l.open
	w.from = cmp.Or(w.from, now)
	for _, in := range m.Instances {
		if isSound(in) && in.Engine.New.Seconds > 0 {
			w.add(in)
		}
	}
	length := now.Sub(w.from)
	if length < duration(limits.Delays.AverageOverS/2) || w.Requests < leastRequests && length < longestLoadWindow {
		return
	}
	closed := w.close()
	if w.Requests >= leastRequests && w.OutputTokens > 0 && w.TPOT > 0 && w.timedTokens > 0 {
		l.Curve.Observe(closed, now)
	}
	*w, l.wasQueued = openLoad{from: now}, closed.Queued
}

func (w *openLoad) add(in *fleet.Instance) {
	fresh, side := in.Engine.New.View(), &w.waiting[0]
	if in.Role() == fleet.RolePrefill {
		side = &w.waiting[1]
	} else if !decodes(in) || !fresh.Increase(fleet.TPOT).IsKnown() {
		return
	}
	if side.seconds += fresh.Seconds; queued(&in.Engine.Gauges).AtLeast(leastQueue(in)) {
		side.queuedS += fresh.Seconds
	}
	if !decodes(in) {
		return
	}
	output := orZero(fresh.Increase(fleet.OutputTokens))
	w.Requests += orZero(fresh.Increase(fleet.RequestsDone))
	w.PromptTokens, w.OutputTokens = w.PromptTokens+orZero(fresh.Increase(fleet.PromptTokens)), w.OutputTokens+output
	w.TPOT, w.timedTokens = w.TPOT+fresh.Histogram(fleet.TPOT).Sum, w.timedTokens+orZero(fresh.Increase(fleet.TPOT))
	if w.replicas == nil {
		w.replicas = map[fleet.Key]replicaLoad{}
	}
	own := w.replicas[in.Key]
	w.replicas[in.Key] = replicaLoad{own.seconds + fresh.Seconds, own.usageSeconds + orZero(in.Gauge(fleet.KVUsage))*fresh.Seconds, own.outputTokens + output}
}

// leastQueue is more than the requests that wait for the next step on any busy engine.
func leastQueue(in *fleet.Instance) float64 { return max(3, 0.1*orZero(in.Gauge(fleet.Running))) }

func (w *openLoad) close() headroom.Window {
	closed := w.Window
	var usageSeconds float64
	for _, own := range w.replicas {
		// An idle replica would make the load of the others seem lighter, at the same TPOT.
		if own.outputTokens > 0 {
			closed.ReplicaSeconds, usageSeconds = closed.ReplicaSeconds+own.seconds, usageSeconds+own.usageSeconds
		}
	}
	closed.TPOT, closed.KVUsage = w.TPOT/w.timedTokens, usageSeconds/closed.ReplicaSeconds
	for _, side := range w.waiting {
		closed.Queued = closed.Queued || side.queuedS > queuedShare*side.seconds
	}
	return closed
}

func (l *loadState) notePeak(rate float64, now time.Time) {
	l.Peaks = slices.DeleteFunc(l.Peaks, func(p peak) bool { return now.Sub(p.From) > peakOver })
	if last := len(l.Peaks) - 1; last < 0 || now.Sub(l.Peaks[last].From) >= time.Hour {
		l.Peaks = append(l.Peaks, peak{From: now})
	}
	last := &l.Peaks[len(l.Peaks)-1]
	last.RequestsPerS = max(last.RequestsPerS, rate)
}

// mergePeaks joins those of a longer past with the latest, which may begin within it.
func mergePeaks(earlier, later []peak) []peak {
	return slices.SortedFunc(slices.Values(slices.Concat(earlier, later)), func(a, b peak) int { return a.From.Compare(b.From) })
}

var doubts = map[headroom.Doubt]string{
	headroom.NoTraffic: "It has not served enough requests yet.",
	headroom.OneLoad:   "It has been seen at only one load. An estimate needs two that are a quarter apart.",
	headroom.Changed:   "The size of its requests, or its speed, has just changed.",
	headroom.Falling:   "Its tokens were faster at a higher load, so something other than load sets their time.",
}

// capacity returns an estimate, or else why there is none.
func (l *loadState) capacity(m *fleet.Model, limits *limits, now time.Time) (*fleet.Capacity, string) {
	var sound int
	for _, in := range m.Instances {
		if decodes(in) && isSound(in) {
			sound++
		}
	}
	if why := whyNoCapacity(m, sound); why != "" {
		return nil, why
	}
	e, doubt := l.Curve.Estimate(headroom.Limits{TPOTFactor: limits.Headroom.TPOTFactor, KVUsage: limits.KVPressure.Usage})
	if doubt != 0 {
		return nil, doubts[doubt]
	}
	n := float64(sound)
	c := &fleet.Capacity{
		RequestsPerS: n * e.Rate, Least: n * e.Least, LimitedBy: e.LimitedBy, Replicas: sound,
		LoadPerS: orZero(m.RequestsPerS()), Evidence: capacityEvidence(m, e, sound, limits),
	}
	if c.PeakPerS = c.LoadPerS; !math.IsInf(e.Most, 1) {
		c.Most = fleet.Known(n * e.Most)
	} else {
		c.RequestsPerS = c.Least // a script must not count on more than is known
	}
	for _, p := range l.Peaks {
		c.PeakPerS, c.PeakOverS = max(c.PeakPerS, p.RequestsPerS), max(c.PeakOverS, min(now.Sub(p.From), peakOver).Seconds())
	}
	// Room to spare is not believable while users wait.
	if c.RequestsPerS > c.LoadPerS && slices.ContainsFunc(m.SLOs, func(s fleet.SLO) bool { return s.State == fleet.SLOBurning && s.Signal != fleet.SLOOnErrors }) {
		return nil, "It misses a latency SLO at its present load."
	}
	if c.Least > c.LoadPerS && l.wasQueued && queued(&m.Engines.Gauges).AtLeast(1) {
		return nil, "Requests queue at its present load, although it has served more without a queue."
	}
	return c, ""
}

func whyNoCapacity(m *fleet.Model, sound int) string {
	switch {
	case m.Engines == nil:
		return "None of its engines is scraped."
	case m.Engines.Up == 0:
		return "None of its engines answers."
	case m.Replicas.Listed() == 0:
		return "Only its router is scraped."
	case m.Minute().Seconds == 0:
		return doubts[headroom.NoTraffic]
	case !m.Minute().View().Increase(fleet.TPOT).IsKnown():
		return "Its engines report no time per token."
	case !m.Minute().View().Increase(fleet.RequestsDone).IsKnown():
		return "Its engines do not count requests."
	case sound == 0:
		return "Each replica that decodes has a fault, or cannot be read."
	case slices.ContainsFunc(m.Instances, prefills) && !slices.ContainsFunc(m.Instances, func(in *fleet.Instance) bool { return prefills(in) && isSound(in) }):
		return "Each prefill worker has a fault, or cannot be read."
	case slices.ContainsFunc(m.Instances, func(in *fleet.Instance) bool {
		return in.Engine != nil && in.Engine.Up == 0 && in.State == fleet.Alive
	}):
		return "The load on a replica that is alive cannot be read."
	}
	return ""
}

func capacityEvidence(m *fleet.Model, e headroom.Estimate, sound int, limits *limits) string {
	var limit, seen, others, prefill string
	switch {
	case math.IsInf(e.Most, 1):
		limit = "The limit is too far from any load seen to say more."
	case e.LimitedBy == fleet.LimitedByQueue:
		limit = fmt.Sprintf("Requests queued at %.3g a second for each replica.", e.Rate)
	case e.LimitedBy == fleet.LimitedByKV:
		limit = fmt.Sprintf("At that rate the KV cache is %s full.", percent(limits.KVPressure.Usage))
	default:
		limit = fmt.Sprintf("At that rate the mean TPOT reaches %s, which is %g× that at light load.", latency(limits.Headroom.TPOTFactor*e.LightTPOT), limits.Headroom.TPOTFactor)
	}
	if e.Levels > 0 {
		seen = fmt.Sprintf("It rests on %d loads, from %.3g to %.3g requests a second for each replica, and holds for requests of the present size.", e.Levels, e.Lowest, e.Highest)
	}
	var apart int
	for _, in := range m.Instances {
		if in.State != fleet.Gone && (in.Role() == fleet.RolePrefill || in.Role() == fleet.RoleEncode) {
			apart++
		}
	}
	if left := m.Replicas.Listed() - apart - m.Unscraped - sound; left > 0 {
		others = fmt.Sprintf("It does not count %d of %d replicas, for a fault or for not answering.", left, left+sound)
	}
	if m.Unscraped > 0 {
		others += fmt.Sprintf(" Replicas that are not scraped (%d) are in neither the capacity nor the load.", m.Unscraped)
	}
	if apart > 0 && e.LimitedBy != fleet.LimitedByQueue {
		prefill = "It is that of the decode workers. Prefill may run out sooner."
	}
	return sentences(limit, seen, others, prefill)
}
