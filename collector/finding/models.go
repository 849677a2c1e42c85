package finding

import (
	"maps"
	"math"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// modelState is what is known about one model beyond its latest readings. Its JSON is a storage format.
type modelState struct {
	// CountedTo is the last poll that was counted.
	CountedTo time.Time `json:"counted_to"`
	// SLOs are by countsKey.
	SLOs map[string]*sloCounts `json:"slos"`
	loadState
	// Trend is shared with Snapshots, and so is never changed in place.
	Trend []fleet.ModelPoint `json:"trend"`

	// polledAt is the last poll of this run that had the model.
	polledAt, savedAt time.Time
	dirty, restored   bool
}

const (
	// maxModelStates leaves room for the models that are away for a while, and keep their budgets.
	maxModelStates = 2 * fleet.MaxModels
	// After a restart, a store's last minutes are read again. A time further back means that the clock was set.
	longestOverlap = 10 * time.Minute
)

// judgeModels gives the Snapshot its Services and the findings on SLOs. It reports whether one of those is about to fire.
func (a *Assessor) judgeModels(s *fleet.Snapshot) (pending bool) {
	s.Services, s.Unmatched = make(map[string]fleet.Service, len(s.Models)), a.limits.unmatched(s.Models)
	for _, m := range s.Models {
		state, limits := a.models[m.Name], a.limitsOf(m.Name)
		if state == nil || state.CountedTo.Sub(s.At) > longestOverlap {
			state = &modelState{}
			a.models[m.Name] = state
		}
		var sinceS float64
		if !state.polledAt.IsZero() {
			sinceS = min(max(0, s.At.Sub(fleet.Later(state.polledAt, state.CountedTo)).Seconds()), longestIntervalS)
		}
		isNew := s.At.After(state.CountedTo)
		state.polledAt, state.CountedTo, state.dirty = s.At, fleet.Later(state.CountedTo, s.At), true

		m.SLOs = state.judgeSLOs(s, m, limits, sinceS, isNew)
		if isNew {
			state.observeLoad(m, limits, s.At)
		}
		m.Capacity, m.NoCapacity = state.capacity(m, limits, s.At)
		m.Trend = state.extendTrend(m, s.At)
		s.Services[m.Name] = m.Service
		for _, counts := range state.SLOs {
			pending = pending || counts.burn.alerts.pending()
		}
	}
	a.forgetModels()
	return pending
}

func (state *modelState) judgeSLOs(s *fleet.Snapshot, m *fleet.Model, limits *limits, sinceS float64, isNew bool) (slos []fleet.SLO) {
	var burns []fleet.Finding
	var causes []*fleet.Finding
	earlier := state.SLOs
	state.SLOs = map[string]*sloCounts{}
	for _, o := range limits.objectivesOf(m.Name) {
		key := countsKey(o)
		counts := earlier[key]
		if counts == nil {
			counts = &sloCounts{}
		}
		state.SLOs[key] = counts
		reading := readSLO(m, o, sinceS)
		if isNew {
			counts.add(&reading, sinceS, limits.SLOBurn, s.At)
		}
		slo, recent := counts.describe(o, &reading, limits.SLOBurn, s.At)
		found, cause := counts.burn.step(&burnEvidence{m, &slo, reading.minute, recent, limits}, s)
		if found.Severity != fleet.Healthy {
			burns, causes = append(burns, found), append(causes, cause)
		}
		slo.State = stateOf(&slo, limits.SLOBurn, found.Severity != fleet.Healthy && holds(found))
		slos = append(slos, slo)
	}
	reportBurns(s, burns, causes)
	return slos
}

func (state *modelState) extendTrend(m *fleet.Model, now time.Time) []fleet.ModelPoint {
	if last := len(state.Trend) - 1; last >= 0 && now.Sub(state.Trend[last].At) < fleet.TrendStep || m.Engines != nil && m.Engines.Up > 0 && m.Minute().Seconds == 0 {
		return state.Trend
	}
	p := m.Point(now.Truncate(time.Second))
	for _, r := range []*fleet.Reading{&p.RequestsPerS, &p.OutputTokensPerS, &p.ErrorRate, &p.TTFT, &p.TPOT, &p.Burn, &p.Headroom} {
		*r = threeDigits(*r)
	}
	state.Trend = slices.DeleteFunc(append(slices.Clone(state.Trend), p), func(p fleet.ModelPoint) bool { return now.Sub(p.At) > fleet.TrendLength })
	return state.Trend
}

// threeDigits is all that a sparkline shows, and takes much less room in the records of past pages.
func threeDigits(r fleet.Reading) fleet.Reading {
	value, _ := r.Get()
	if value <= 0 {
		return r
	}
	scale := math.Pow10(max(0, 2-int(math.Floor(math.Log10(value)))))
	return fleet.Known(math.Round(value*scale) / scale)
}

// forgetModels drops the models that were seen longest ago, once there are too many.
func (a *Assessor) forgetModels() {
	if excess := len(a.models) - maxModelStates; excess > 0 {
		names := slices.SortedFunc(maps.Keys(a.models), func(x, y string) int { return a.models[x].CountedTo.Compare(a.models[y].CountedTo) })
		for _, name := range names[:excess] {
			delete(a.models, name)
			a.baselines.forget(modelPrefix + name)
		}
	}
}

// sloCheck counts the replicas whose model has SLOs, and those on which all of them are measured and watched.
func (a *Assessor) sloCheck(s *fleet.Snapshot) fleet.Check {
	check := fleet.Check{Name: "SLOs", Needs: "the metrics that they are set on"}
	for _, m := range s.Models {
		if len(m.SLOs) == 0 {
			continue
		}
		replicas := m.Replicas.Listed() - m.Replicas.InTransition
		if m.Replicas.Listed() == 0 && m.Engines != nil {
			replicas = m.Engines.Targets
		}
		checked := replicas
		for i := range m.SLOs {
			if slo := &m.SLOs[i]; slo.Reporting == 0 {
				checked = 0
			} else {
				checked = min(checked, max(0, replicas-(slo.Of-slo.Reporting)))
			}
		}
		if a.limitsOf(m.Name).disabled[sloBurn] {
			checked, check.Needs = 0, "the disabled rule "+sloBurn
		}
		check.Applies, check.Checked = check.Applies+replicas, check.Checked+checked
	}
	if check.Applies == 0 && len(s.Unmatched.SLOs) > 0 {
		check.Applies, check.Needs = len(s.Instances), "a model that they match"
	}
	return check
}
