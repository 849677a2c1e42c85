package fleet

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// UnnamedModel stands for the model of the Instances that do not name theirs.
	UnnamedModel = "Unnamed model"
	// MaxModels bounds Snapshot.Models. Those with the most Instances are kept.
	MaxModels = 500
)

// Model is the Instances that serve one model.
type Model struct {
	Name string
	// Instances are in order of trouble. They include its routers, and those that vanished lately.
	Instances []*Instance
	// Replicas counts the Instances other than routers and caches, and Unscraped the running ones that have no engine target.
	Replicas  Counts
	Unscraped int
	// Engines is nil if none of the Instances is scraped.
	Engines *EngineGroup
	// Routed are the last minute's requests to its replicas, as Proxies and routers saw them end.
	Routed Outcomes
	routed struct{ prefill, decode, others Outcomes }
	// Findings are those on the model and on its Instances, worst first.
	Findings []Finding
	Service
	// Filtered says that a Selector has left out some of its Instances. The Service is still that of all.
	Filtered bool
}

// Service is what is known of a model from its past.
type Service struct {
	SLOs []SLO
	// Capacity is nil where the data cannot tell. NoCapacity is then a sentence that says why.
	Capacity   *Capacity
	NoCapacity string
	// Trend has a point for each TrendStep of the last TrendLength, oldest first.
	Trend []ModelPoint
}

// The resolution and length of Service.Trend.
const (
	TrendStep   = 30 * time.Second
	TrendLength = 15 * time.Minute
)

// ModelPoint is a model's figures over the minute before At.
type ModelPoint struct {
	At                                        time.Time
	Replicas                                  Reading
	RequestsPerS, OutputTokensPerS, ErrorRate Reading
	// TTFT is the estimated p90, and TPOT the mean, in seconds.
	TTFT, TPOT Reading
	// Burn is the highest burn rate of its SLOs over their short window.
	Burn, Headroom Reading
}

// Unmatched are the entries of the thresholds file that apply to no model.
type Unmatched struct {
	SLOs []Objective
	// Limits are the patterns of per-model limits.
	Limits []string
}

// ModelName returns the Name of the Model that the Instance belongs to. It is empty for one that serves none, such as a bare host.
func (in *Instance) ModelName() string {
	if in.Model == "" && (in.Engine != nil && in.RouterTarget() == nil || in.Can(ReportLoad)) {
		return UnnamedModel
	}
	return in.Model
}

// RoutedOutcomes returns the last minute's requests as its Proxy or its routers saw them end, whichever saw more fail.
func (in *Instance) RoutedOutcomes() Outcomes {
	routed := in.Load.Routes.Outcomes()
	if own := in.Load.Outcomes; in.State != Unknown && own.Failed.known && !routed.Failed.AtLeast(own.Failed.value) {
		return own
	}
	return routed
}

// Minute returns what its engines did in the last minute. Without engines, all of that is missing.
func (m *Model) Minute() *Activity {
	if m.Engines == nil {
		return &Activity{}
	}
	return &m.Engines.Minute
}

// RequestsPerS returns the rate at which requests arrive, or else that at which they finish.
func (m *Model) RequestsPerS() Reading {
	return m.Minute().View().Rate(RequestsArrived).Or(m.Minute().View().Rate(RequestsDone))
}

// ErrorsAreRouted reports whether routers saw failures that the engines did not count, as when one has crashed.
func (m *Model) ErrorsAreRouted() bool {
	own := m.Minute().View().Increase(RequestsFailed)
	return m.Routed.Failed.known && (!own.known || m.Routed.Failed.AtLeast(own.value+1))
}

// ErrorRate returns the share of the last minute's requests that failed, by the count that has more of them.
func (m *Model) ErrorRate() Reading {
	if m.ErrorsAreRouted() {
		return ErrorRate.Of(m.Routed.Failed, m.Routed.Ended)
	}
	return m.Minute().View().Ratio(ErrorRate)
}

// Point returns its present figures.
func (m *Model) Point(at time.Time) ModelPoint {
	minute := m.Minute().View()
	p := ModelPoint{
		At: at, Replicas: Known(float64(m.Replicas.Alive)), RequestsPerS: m.RequestsPerS(), OutputTokensPerS: minute.Rate(OutputTokens),
		ErrorRate: m.ErrorRate(), TTFT: minute.Quantile(TTFT, 0.9), TPOT: minute.Mean(TPOT),
	}
	var burn Tally
	for i := range m.SLOs {
		if least, _ := m.SLOs[i].Short.Burn(m.SLOs[i].Target); m.SLOs[i].Reporting > 0 {
			burn.Add(least)
		}
	}
	if p.Burn = burn.Max(); m.Capacity != nil {
		p.Headroom = Known(m.Capacity.Headroom())
	}
	return p
}

// Worst returns its most severe Finding, or the zero Finding.
func (m *Model) Worst() Finding {
	if len(m.Findings) == 0 {
		return Finding{}
	}
	return m.Findings[0]
}

// WorstSLO returns the SLO in the worst state, or nil if it has none. Of equals, it is the one with the least budget left.
func (m *Model) WorstSLO() (worst *SLO) {
	spent := func(s *SLO) float64 { least, _ := s.Budget.Burn(s.Target); return least.value }
	for i := range m.SLOs {
		s := &m.SLOs[i]
		if worst == nil || cmp.Or(sloStateRanks[s.State]-sloStateRanks[worst.State], cmp.Compare(spent(s), spent(worst))) > 0 {
			worst = s
		}
	}
	return worst
}

// Model returns the Model with this Name, or nil.
func (s *Snapshot) Model(name string) *Model {
	if i := slices.IndexFunc(s.Models, func(m *Model) bool { return m.Name == name }); i >= 0 {
		return s.Models[i]
	}
	return nil
}

// Group adds up the engines and the Models, which the rules need before the Snapshot is sealed.
func (s *Snapshot) Group(targets []Target) {
	s.EngineGroups, s.grouped = groupTargets(targets), true
	byName := map[string]*Model{}
	for _, in := range s.Instances {
		// A router that lists its backends may serve many models, and so makes none.
		if name := in.ModelName(); name != "" && in.RouterTarget() == nil {
			if byName[name] == nil {
				byName[name] = &Model{Name: name}
			}
			byName[name].add(in)
		}
	}
	s.Models = slices.SortedFunc(maps.Values(byName), func(a, b *Model) int {
		return cmp.Or(b.Replicas.Listed()-a.Replicas.Listed(), cmp.Compare(a.Name, b.Name))
	})
	s.Models, s.OmittedModels = s.Models[:min(len(s.Models), MaxModels)], max(0, len(s.Models)-MaxModels)
	for _, m := range s.Models {
		m.Engines = s.enginesOf(m)
	}
}

func (m *Model) add(in *Instance) {
	if m.Instances = append(m.Instances, in); !in.isReplica() {
		return
	}
	if m.Replicas = m.Replicas.with(in); in.State == Gone {
		return
	}
	if in.Engine == nil && !in.InTransition() {
		m.Unscraped++
	}
	m.addRouted(in)
}

// addRouted counts once a request that a router sends to both a prefill and a decode worker.
func (m *Model) addRouted(in *Instance) {
	side := &m.routed.others
	if role := in.Role(); role == RolePrefill {
		side = &m.routed.prefill
	} else if role == RoleDecode {
		side = &m.routed.decode
	}
	*side = side.Plus(in.RoutedOutcomes())
	greater := func(a, b Reading) Reading {
		if a.AtLeast(b.value) {
			return a
		}
		return b
	}
	prefill, decode := m.routed.prefill, m.routed.decode
	m.Routed = m.routed.others.Plus(Outcomes{Ended: greater(prefill.Ended, decode.Ended), Failed: greater(prefill.Failed, decode.Failed)})
}

func (in *Instance) isReplica() bool {
	isOnlyCache := in.Engine != nil && len(in.Engine.Members) == 1 && in.Engine.Members[0].Kind == KindLMCache
	return in.Role() != RoleRouter && !isOnlyCache
}

// enginesOf reuses the group of the targets that name the model, unless its Instances have others.
func (s *Snapshot) enginesOf(m *Model) *EngineGroup {
	var all, named int
	for _, in := range m.Instances {
		for i := 0; in.Engine != nil && i < len(in.Engine.Members); i++ {
			if all++; in.Engine.Members[i].Model == m.Name {
				named++
			}
		}
	}
	scope := Scope{Kind: ModelScope, Name: m.Name}
	if g := s.EngineGroup(scope); g != nil && named == all && len(g.Members) == all {
		return g
	} else if all == 0 {
		return nil
	}
	return NewEngineGroup(scope, targetsOf(m.Instances))
}

// finishModels gives the Models what the rules have found, and orders them. The Instances must be in order.
func (s *Snapshot) finishModels() {
	byName := make(map[string]*Model, len(s.Models))
	for _, m := range s.Models {
		*m = Model{Name: m.Name, Instances: m.Instances[:0], Engines: m.Engines, Service: s.Services[m.Name]}
		byName[m.Name] = m
	}
	for _, in := range s.Instances {
		if m := byName[in.ModelName()]; m != nil {
			m.add(in)
		}
	}
	for _, found := range s.Findings {
		m := byName[found.Place.Name]
		if in := s.Instance(found.AtFault()); in != nil {
			m = byName[in.ModelName()]
		}
		if m != nil {
			m.Findings = append(m.Findings, found)
		}
	}
	s.Models = slices.DeleteFunc(s.Models, func(m *Model) bool {
		return len(m.Findings) == 0 && !slices.ContainsFunc(m.Instances, func(in *Instance) bool { return in.State != Gone || in.Troubled() })
	})
	for _, m := range s.Models {
		// Its trouble may be part of an incident elsewhere, such as on a router.
		if first := m.Instances[0]; first.Troubled() && m.Worst().Severity < Warning {
			m.Findings = slices.Insert(m.Findings, 0, first.Worst())
		}
	}
	slices.SortFunc(s.Models, modelsByTrouble)
}

// AtFault returns the Instance that a Finding is on, or the worst of those that share it, or the zero Key.
func (f Finding) AtFault() Key {
	if len(f.Instances) > 0 {
		return f.Instances[0]
	}
	return f.Place.Instance
}

func modelsByTrouble(a, b *Model) int {
	warning := func(m *Model) Finding {
		if worst := m.Worst(); worst.Severity >= Warning {
			return worst
		}
		return Finding{}
	}
	missed := func(m *Model) bool { return len(m.SLOs) > 0 && m.WorstSLO().State.IsBad() }
	unread := func(m *Model) bool { return m.Replicas.Alive+m.Replicas.InTransition < m.Replicas.Listed() }
	return cmp.Or(
		worstFirst(warning(a), warning(b)), trueFirst(missed(a), missed(b)), trueFirst(unread(a), unread(b)),
		trueFirst(a.Engines != nil, b.Engines != nil), cmp.Compare(a.Name, b.Name),
	)
}

// Contributors returns the targets whose values of a Signal add up to the group's. If those are
// routers, workers are the ones behind them. Otherwise both are the same.
func (g *EngineGroup) Contributors(s Signal) (counted, workers []*Target) {
	distinct := withoutMirrors(g.Members)
	counted = newDeployment(distinct).contributors(s)
	if !slices.ContainsFunc(counted, (*Target).isRouter) {
		return counted, counted
	}
	return counted, newDeployment(slices.DeleteFunc(distinct, (*Target).isRouter)).contributors(s)
}
