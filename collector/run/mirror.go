package run

import (
	"cmp"
	"math"
	"slices"

	"servescope/collector/engine"
	"servescope/collector/fleet"
)

// Mirrors are endpoints that report the same engines, as several API servers in front of them do.
const (
	// Their means are this close, over the time that both cover.
	gaugeTolerance = 0.02
	rateTolerance  = 0.05
	// Their sums over mirrorWindow ticks differ by no more than shiftTolerance times what a scrape one tick
	// later would change, or else by windowTolerance of the sum.
	mirrorWindow    = 10
	shiftTolerance  = 1.25
	windowTolerance = 0.01
	// maxCompared bounds the windows that are compared for one pair of endpoints.
	maxCompared = 300
)

// targets returns the endpoints as Targets, with the role and offload settings applied.
func (s Settings) targets(endpoints []*Endpoint) []fleet.Target {
	targets := make([]fleet.Target, len(endpoints))
	for i, e := range endpoints {
		t := e.target()
		t.Role = cmp.Or(s.Roles[t.URL], t.Role)
		if s.Offload != nil {
			t.Combined = *s.Offload && engine.CanCombine(t.Kind) && !t.Reports(fleet.ExternalHits)
		}
		targets[i] = t
	}
	return targets
}

// candidate is an endpoint that may be a mirror.
type candidate struct {
	*fleet.Target
	track *Track
}

// mirrors maps each mirror's URL to that of the endpoint counted in its place, which is the one that covers
// the longest time.
func (in Info) mirrors(data *Data) map[string]string {
	if in.IsSavedHistory() { // live targets are mirrors only if declared so, and those were not saved
		return nil
	}
	server := &data.Servers[Profiling]
	targets := in.Settings.targets(server.Endpoints)
	all := make([]candidate, len(targets))
	for i := range all {
		all[i] = candidate{&targets[i], &server.Endpoints[i].Track}
	}
	slices.SortStableFunc(all, func(a, b candidate) int { return cmp.Compare(b.Latest.Seconds, a.Latest.Seconds) })
	originals := map[string]string{}
	var kept []candidate
	for _, c := range all {
		original := slices.IndexFunc(kept, func(other candidate) bool { return sameLabels(c.Target, other.Target) && sameLoad(c, other) })
		if original >= 0 && !slices.Contains(in.Settings.Unmerged, c.URL) {
			originals[c.URL] = kept[original].URL
		} else {
			kept = append(kept, c)
		}
	}
	if len(originals) > 0 && clientSawMore(data, targets, originals) {
		return nil
	}
	return originals
}

// clientSawMore reports whether the tokens that the client received fit the endpoints better if none is a mirror.
func clientSawMore(data *Data, targets []fleet.Target, originals map[string]string) bool {
	output := func() float64 {
		totals := fleet.Combine(targets)
		tokens, _ := totals.Latest.Increase(fleet.OutputTokens).Get()
		return tokens
	}
	separate := output()
	for i := range targets {
		targets[i].MirrorOf = originals[targets[i].URL]
	}
	merged := output()
	received := data.Reported[Profiling].OutputTokens.Or(data.Records(Profiling).digest.Summary.OutputTokens)
	return separate > merged && received.AtLeast(math.Sqrt(separate*merged))
}

func sameLabels(a, b *fleet.Target) bool {
	// TensorRT-LLM runs one server per engine, so two endpoints are the same engine only if they share a worker id.
	if a.Kind == fleet.KindTensorRT && a.WorkerID == "" {
		return false
	}
	return a.Kind == b.Kind && a.Role == b.Role && a.Model == b.Model && a.WorkerID == b.WorkerID &&
		slices.EqualFunc(a.Pools, b.Pools, func(p, q fleet.Pool) bool { return p.Rank == q.Rank })
}

// sameLoad reports whether two endpoints carry the same load. Idle ones never match, since they all look alike.
func sameLoad(a, b candidate) bool {
	alike, busy := true, false
	// whole is compared where there are no time slices.
	compare := func(p, q Column, whole [2]fleet.Reading, absolute, relative float64) {
		if len(p) > 0 && len(q) > 0 {
			if whole = sharedMeans(p, q); !whole[0].IsKnown() {
				alike = false
			}
		}
		x, xKnown := whole[0].Get()
		y, yKnown := whole[1].Get()
		alike = alike && xKnown == yKnown && math.Abs(x-y) <= max(absolute, relative*max(x, y))
		busy = busy || x > 0
	}
	for i, pool := range a.Pools {
		compare(a.track.usage(i), b.track.usage(i), [2]fleet.Reading{pool.KVUsage, b.Pools[i].KVUsage}, gaugeTolerance, 0)
	}
	running := [2]fleet.Reading{a.Gauges[fleet.Running], b.Gauges[fleet.Running]}
	compare(a.track.column(fleet.Running), b.track.column(fleet.Running), running, gaugeTolerance, rateTolerance)
	// Only counters are compared in time. A gauge can differ between two scrapes of the same engine.
	for _, s := range []fleet.Signal{fleet.PromptTokens, fleet.OutputTokens} {
		p, q := a.track.column(s), b.track.column(s)
		if len(p) == 0 || len(q) == 0 {
			compare(nil, nil, [2]fleet.Reading{a.Latest.Rate(s), b.Latest.Rate(s)}, 0, rateTolerance)
		} else {
			alike, busy = alike && moveTogether(p, q), busy || a.Latest.Increase(s).AtLeast(1)
		}
	}
	return alike && busy
}

func (t *Track) usage(pool int) Column {
	if pool < len(t.Usage) {
		return t.Usage[pool]
	}
	return nil
}

// sharedMeans returns the means over the ticks that both Columns have.
func sharedMeans(p, q Column) [2]fleet.Reading {
	var x, y fleet.Tally
	for tick := range min(len(p), len(q)) {
		if !math.IsNaN(p[tick] + q[tick]) {
			x.Add(p.At(tick))
			y.Add(q.At(tick))
		}
	}
	return [2]fleet.Reading{x.Mean(), y.Mean()}
}

// moveTogether reports whether two counters' increases can be those of one counter, scraped at different instants.
// Evenly loaded replicas have the same totals, but not at the same times.
func moveTogether(p, q Column) bool {
	ticks := min(len(p), len(q))
	width := min(mirrorWindow, ticks/3)
	window := func(c Column, first int) (total float64) {
		for _, v := range c[first : first+width] {
			total += v
		}
		return total
	}
	var level, shifted float64
	// apart is with q a tick early, on time, and a tick late.
	var apart [3]float64
	var compared int
	for first := 1; width > 0 && first+width < ticks; first += 1 + ticks/maxCompared {
		own, later := window(p, first), window(p, first+1)
		others := [3]float64{window(q, first-1), window(q, first), window(q, first+1)}
		if math.IsNaN(own + later + others[0] + others[2]) {
			continue
		}
		compared, level, shifted = compared+1, level+max(own, others[1]), shifted+math.Abs(own-later)
		for i, other := range others {
			apart[i] += math.Abs(own - other)
		}
	}
	if compared == 0 {
		means := sharedMeans(p, q)
		ratio, known := means[0].Over(means[1]).Get()
		return known && math.Abs(ratio-1) <= rateTolerance || means[0].IsKnown() && means[0] == means[1]
	}
	return slices.Min(apart[:]) <= max(shiftTolerance*shifted, windowTolerance*level)
}
