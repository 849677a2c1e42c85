package fleet

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// EngineTotals is the figures of several targets, with nothing counted twice.
type EngineTotals struct {
	EngineFigures
	// Targets counts the endpoints that are scraped, a target and its mirrors as one.
	// Up counts those that answer.
	Targets, Up int
	// Coverage has CoverageOf for the Signals up to QueueTime.
	Coverage      [firstAdded]coverage
	addedCoverage [signalCount - firstAdded]coverage
}

type coverage = struct{ Reporting, Of int }

// CoverageOf says how many of the targets that should supply a Signal do.
func (t *EngineTotals) CoverageOf(s Signal) (reporting, of int) {
	return t.coverage(s).Reporting, t.coverage(s).Of
}

func (t *EngineTotals) coverage(s Signal) *coverage {
	if s < firstAdded {
		return &t.Coverage[s]
	}
	return &t.addedCoverage[s-firstAdded]
}

// Engines returns the number of engines that answer.
func (t EngineTotals) Engines() int { return len(t.Pools) }

// Combine adds up any group of targets: a fleet, a model, a role or one Instance. A target is
// left out of a figure only if another in the group measures the same requests better.
func Combine(targets []Target) EngineTotals {
	distinct := withoutMirrors(targets)
	totals := EngineTotals{Targets: len(distinct)}
	var engines []*Target
	for _, t := range distinct {
		if !t.Health.Up() {
			continue
		}
		totals.Up++
		totals.Combined = totals.Combined || t.Combined
		if !t.isRouter() {
			engines = append(engines, t)
		}
	}
	totals.Pools = namedPools(engines)

	group := newDeployment(distinct)
	for s := range signalCount {
		totals.add(s, group.contributors(s))
	}
	// A target with four engines weighs four times as much as a target with one.
	var usage Tally
	for _, pool := range totals.Pools {
		usage.Add(pool.KVUsage)
	}
	totals.Gauges[KVUsage] = usage.Mean().Or(totals.Gauges[KVUsage])
	return totals
}

func (t *EngineTotals) add(s Signal, contributors []*Target) {
	coverage := t.coverage(s)
	coverage.Of = len(contributors)
	for _, w := range contributors {
		if !w.Health.Up() {
			continue
		}
		if w.reading(s).known {
			coverage.Reporting++
		}
		if s.IsGauge() {
			t.SetGauge(s, sumOrReason(t.Gauge(s), w.Gauge(s)))
			continue
		}
		t.Latest.include(s, &w.Latest)
		t.Minute.include(s, &w.Minute)
		t.New.include(s, &w.New)
	}
	if s.IsUsage() {
		t.Gauges[s] = t.Gauges[s].Over(Known(float64(coverage.Reporting)))
	}
}

// withoutMirrors keeps one target of each set of mirrors: the original, unless only a mirror is up.
func withoutMirrors(targets []Target) []*Target {
	var kept []*Target
	places := make(map[string]int, len(targets))
	for i := range targets {
		t := &targets[i]
		original := cmp.Or(t.MirrorOf, t.URL)
		place, seen := places[original]
		switch {
		case !seen:
			places[original] = len(kept)
			kept = append(kept, t)
		case t.Health.Up() && (t.MirrorOf == "" || !kept[place].Health.Up()):
			kept[place] = t
		}
	}
	return kept
}

// deployment groups the targets that see the same requests. Targets that are down stay in it, so
// that an outage shows as missing coverage and does not change which targets are added up.
type deployment struct {
	routers []*Target
	// routed are the workers behind the routers, and direct is everything else.
	routed, direct        []*Target
	hasPrefill, hasDecode bool
}

func newDeployment(all []*Target) deployment {
	// Routers that list their backends have totals only among themselves.
	targets := slices.DeleteFunc(slices.Clone(all), func(t *Target) bool { return t.Kind.ListsBackends() })
	if len(targets) == 0 {
		return deployment{direct: all}
	}
	var d deployment
	routedModels := map[string]bool{}
	// Dynamo's separate router gets its requests from the frontend, which has counted them already.
	hasFrontend := slices.ContainsFunc(targets, func(t *Target) bool { return t.Kind == KindDynamoFrontend })
	for _, t := range targets {
		if behindFrontend := hasFrontend && (t.Kind == kindDynamoRouter || t.Kind == KindDynamoWorker); t.isRouter() && !behindFrontend {
			d.routers = append(d.routers, t)
			for _, model := range slices.Concat(t.AllModels, strings.Split(t.Model, ", ")) {
				routedModels[model] = true
			}
		}
	}
	for _, t := range targets {
		d.hasPrefill = d.hasPrefill || t.Role == RolePrefill
		d.hasDecode = d.hasDecode || t.Role == RoleDecode
		switch {
		case t.isRouter():
		case len(d.routers) > 0 && (t.Dynamo || t.Model == "" || routedModels[t.Model] || routedModels[""]):
			d.routed = append(d.routed, t)
		default:
			d.direct = append(d.direct, t)
		}
	}
	return d
}

// contributors returns the targets whose values of s add up to the group's.
func (d deployment) contributors(s Signal) []*Target {
	switch {
	case s == ServerCPUSeconds:
		return busiest(slices.Concat(d.direct, d.routed, d.routers), s)
	case signalTable[s].side == largerSide:
		if s == RequestsEnded {
			s = RequestsFailed // both halves of ErrorRate must come from the same targets
		}
		return append(largerRoles(d.direct, s), larger(s, d.routers, largerRoles(d.routed, s))...)
	}
	reports := func(t *Target) bool { return t.Health.Up() && t.Reports(s) }
	workers := d.withoutDoubleCounting(d.routed, s)
	// A router times the whole request, of which a worker sees only its own part.
	routerIsBetter := s.IsHistogram() || !slices.ContainsFunc(workers, reports)
	if routerIsBetter && slices.ContainsFunc(d.routers, reports) {
		workers = d.routers
	}
	return append(d.withoutDoubleCounting(d.direct, s), workers...)
}

// largerRoles keeps, of each model's encode, prefill and decode workers, only the role that counts the most of s.
func largerRoles(targets []*Target, s Signal) []*Target {
	type roles struct{ decode, prefill, encode []*Target }
	var kept []*Target
	byModel := map[string]roles{}
	for _, t := range targets {
		switch r := byModel[t.Model]; {
		case t.Kind == KindLMCache:
		case t.Role == RoleDecode:
			byModel[t.Model] = roles{append(r.decode, t), r.prefill, r.encode}
		case t.Role == RolePrefill:
			byModel[t.Model] = roles{r.decode, append(r.prefill, t), r.encode}
		case t.Role == RoleEncode:
			byModel[t.Model] = roles{r.decode, r.prefill, append(r.encode, t)}
		default:
			kept = append(kept, t)
		}
	}
	// Workers whose model lacks prefill or decode are taken to be one deployment that uses several names.
	var unpaired roles
	for _, model := range slices.Sorted(maps.Keys(byModel)) {
		if r := byModel[model]; len(r.decode) > 0 && len(r.prefill) > 0 {
			kept = append(kept, larger(s, r.decode, r.prefill, r.encode)...)
		} else {
			unpaired = roles{append(unpaired.decode, r.decode...), append(unpaired.prefill, r.prefill...), append(unpaired.encode, r.encode...)}
		}
	}
	return append(kept, larger(s, unpaired.decode, unpaired.prefill, unpaired.encode)...)
}

// larger returns the set of targets with the highest total rate of s, or the first of those that tie.
// If none has a rate, it returns the last that has any targets.
func larger(s Signal, sets ...[]*Target) []*Target {
	var best []*Target
	var highest Reading
	for _, set := range sets {
		var total Reading
		for _, t := range set {
			total = total.Plus(t.recentRate(s))
		}
		if len(set) > 0 && (!highest.known || total.known && total.value > highest.value) {
			best, highest = set, total
		}
	}
	return best
}

// busiest returns the target with the highest rate of s, and those that are down, since one of them
// might be busier. If none has a rate, it returns them all.
func busiest(targets []*Target, s Signal) []*Target {
	var best *Target
	var highest Reading
	for _, t := range targets {
		if rate := t.recentRate(s); rate.known && !highest.AtLeast(rate.value) {
			best, highest = t, rate
		}
	}
	return slices.DeleteFunc(targets, func(t *Target) bool { return best != nil && t != best && t.Health.Up() })
}

// recentRate returns the last minute's rate. The ticks of a run have no Minute, and use their own rate.
func (t *Target) recentRate(s Signal) Reading {
	if !t.Health.Up() {
		return Reading{}
	}
	return t.Minute.View().Rate(s).Or(t.Latest.View().Rate(s))
}

// withoutDoubleCounting leaves out the workers that see a request a second time: a prefill worker
// reports one output token for it, and a decode worker counts its prompt again.
func (d deployment) withoutDoubleCounting(targets []*Target, s Signal) []*Target {
	side := signalTable[s].side
	return slices.DeleteFunc(slices.Clone(targets), func(t *Target) bool {
		switch {
		case t.Kind == KindLMCache:
			return !t.Reports(s)
		case side == prefillSide && d.hasPrefill:
			return t.Role == RoleDecode || t.Role == RoleEncode
		case side == decodeSide && d.hasDecode:
			return t.Role == RolePrefill || t.Role == RoleEncode
		}
		return false
	})
}
