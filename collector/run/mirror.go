package run

import (
	"cmp"
	"math"
	"slices"

	"servescope/collector/engine"
	"servescope/collector/fleet"
)

// Two endpoints are mirrors when their means over the run are this close.
const (
	gaugeTolerance = 0.02
	rateTolerance  = 0.05
)

// targets returns the endpoints with the operator's roles and offload.
func (s Settings) targets(endpoints []*Endpoint) []fleet.Target {
	targets := make([]fleet.Target, len(endpoints))
	for i, e := range endpoints {
		t := e.target()
		t.Role = cmp.Or(s.Roles[t.URL], t.Role)
		if s.Offload != nil {
			t.Combined = *s.Offload && engine.CanCombine(t.Kind)
		}
		targets[i] = t
	}
	return targets
}

// mirrors maps the URL of each endpoint that repeats another to the one that covers the longest time.
func (s Settings) mirrors(endpoints []*Endpoint) map[string]string {
	targets := s.targets(endpoints)
	slices.SortStableFunc(targets, func(a, b fleet.Target) int { return cmp.Compare(b.Latest.Seconds, a.Latest.Seconds) })
	originals := map[string]string{}
	var kept []*fleet.Target
	for i := range targets {
		t := &targets[i]
		twin := slices.IndexFunc(kept, func(other *fleet.Target) bool { return sameLabels(t, other) && sameLoad(t, other) })
		if twin >= 0 && !slices.Contains(s.Unmerged, t.URL) {
			originals[t.URL] = kept[twin].URL
		} else {
			kept = append(kept, t)
		}
	}
	return originals
}

func sameLabels(a, b *fleet.Target) bool {
	// TensorRT-LLM has one server to an engine, so only a worker id can show that two are one.
	if a.Kind == fleet.KindTensorRT && a.WorkerID == "" {
		return false
	}
	return a.Kind == b.Kind && a.Role == b.Role && a.Model == b.Model && a.WorkerID == b.WorkerID &&
		slices.EqualFunc(a.Pools, b.Pools, func(p, q fleet.Pool) bool { return p.Rank == q.Rank })
}

// sameLoad needs some load: idle endpoints all look alike.
func sameLoad(a, b *fleet.Target) bool {
	alike, busy := true, false
	compare := func(p, q fleet.Reading, absolute, relative float64) {
		x, xKnown := p.Get()
		y, yKnown := q.Get()
		alike = alike && xKnown == yKnown && math.Abs(x-y) <= max(absolute, relative*max(x, y))
		busy = busy || x > 0
	}
	for i, pool := range a.Pools {
		compare(pool.KVUsage, b.Pools[i].KVUsage, gaugeTolerance, 0)
	}
	compare(a.Gauges[fleet.Running], b.Gauges[fleet.Running], gaugeTolerance, rateTolerance)
	for _, s := range []fleet.Signal{fleet.PromptTokens, fleet.OutputTokens} {
		compare(a.Latest.Rate(s), b.Latest.Rate(s), 0, rateTolerance)
	}
	return alike && busy
}
