package fleet

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// GoneListed is how many of a source's gone Instances stay in a Snapshot, besides those that need attention.
const GoneListed = 100

// Snapshot is everything that servescope knows at one instant. Once published it never changes,
// so any number of viewers can read it without a lock.
type Snapshot struct {
	At time.Time
	// Instances are in order of trouble.
	Instances []*Instance
	// GoneOmittedUntil says that Instances which went up to then may be missing, since more than GoneListed
	// have gone. It is zero if all those of the last day are listed.
	GoneOmittedUntil time.Time
	// Reported are the statuses of the sources and discoverers. Statuses adds the agents and engines.
	Reported  []SourceStatus
	Proxies   []*Proxy
	Scheduler Scheduler
	KDNs      []KDN
	// Agents are those read directly, the ones that are down first.
	Agents  []*Agent
	Summary Summary
	// Findings are those of every Instance and of the sources, worst first.
	Findings []Finding
	// Checks say what the rules looked at, and on how many Instances.
	Checks []Check
	// Undecided says that servescope has just started, and a rule needs more polls before it fires.
	Undecided bool
	// Suspect is the oldest condition that has not fired because it may be a burst of traffic, or the zero value.
	Suspect Suspect
	// Verdicts has one for each deployment with prefill and decode apart.
	Verdicts []Verdict
	Heat     HeatLimits
	// EngineGroups are the whole fleet's, then each model's and role's. Without targets there are none.
	EngineGroups []*EngineGroup
	TargetsFile  TargetsFile
	// Models are worst first. OmittedModels counts those over the limit.
	Models        []*Model
	OmittedModels int
	// Services are by the model's Name. Seal gives each to its Model.
	Services  map[string]Service
	Unmatched Unmatched
	// Warnings are servescope's own problems, such as a store that cannot be written.
	Warnings []string

	// labelNames is made at the first call of LabelNames.
	labelNames func() (all, recorded []string)

	grouped  bool
	statuses []SourceStatus
	byID     map[string][]*Instance
	// searchIndex is made at the first search.
	searchIndex func() *searchIndex
}

// Seal orders and indexes the Instances and works out the totals. It is the last write.
func (s *Snapshot) Seal(engines Engines) {
	if !s.grouped {
		s.Group(engines.Targets)
	}
	s.fillTargetsFile(engines.File)
	s.Statuses() // fills its cache, which viewers then only read
	for _, in := range s.Instances {
		slices.SortStableFunc(in.Findings, worstFirst)
	}
	slices.SortFunc(s.Instances, byTrouble)
	slices.SortStableFunc(s.Agents, func(a, b *Agent) int { return trueFirst(a.Health.Down(), b.Health.Down()) })
	s.byID = make(map[string][]*Instance, len(s.Instances))
	s.indexText()
	counts := map[string]Counts{}
	for _, in := range s.Instances {
		s.byID[in.ID] = append(s.byID[in.ID], in)
		counts[in.Proxy] = counts[in.Proxy].with(in)
	}
	for _, proxy := range s.Proxies {
		proxy.Counts = counts[proxy.Name]
		proxy.sharesID = slices.ContainsFunc(s.Proxies, func(other *Proxy) bool { return other != proxy && other.ID == proxy.ID })
	}
	s.Summary = summarize(s.Instances)
	for _, in := range s.Instances {
		for _, found := range in.Findings {
			if found.PartOf == (Place{}) {
				s.Findings = append(s.Findings, found)
			}
		}
	}
	slices.SortStableFunc(s.Findings, worstFirst)
	s.finishModels()
}

func (s *Snapshot) indexText() {
	s.labelNames = sync.OnceValues(s.findLabelNames)
	s.searchIndex = sync.OnceValue(func() *searchIndex { return newSearchIndex(s.Instances) })
}

// Instance returns the Instance with exactly this Key, or nil.
func (s *Snapshot) Instance(key Key) *Instance {
	for _, in := range s.byID[key.ID] {
		if in.Proxy == key.Proxy {
			return in
		}
	}
	return nil
}

// WithID returns the Instances that share an id, one per Proxy.
func (s *Snapshot) WithID(id string) []*Instance { return s.byID[id] }

// Find returns the Instance that a person means by an id and an optional Proxy, or nil. Without a
// Proxy the choice is one that is still listed, and the same from poll to poll.
func (s *Snapshot) Find(id, proxy string) *Instance {
	if proxy != "" {
		return s.Instance(Key{Proxy: s.ProxyName(proxy), ID: id})
	}
	if len(s.byID[id]) == 0 {
		return nil
	}
	return slices.MinFunc(s.byID[id], func(a, b *Instance) int {
		return cmp.Or(trueFirst(a.State != Gone, b.State != Gone), a.Compare(b.Key))
	})
}

// Proxy returns the Proxy with this Name, id or URL, or nil.
func (s *Snapshot) Proxy(name string) *Proxy {
	if name == "" {
		return nil
	}
	for _, proxy := range s.Proxies {
		if proxy.Name == name || proxy.ID == name || proxy.URL == name {
			return proxy
		}
	}
	return nil
}

// ProxyName turns any of a Proxy's names into the one used in Keys.
func (s *Snapshot) ProxyName(name string) string {
	if proxy := s.Proxy(name); proxy != nil {
		return proxy.Name
	}
	return name
}

// ObservedProxies returns the Proxies that servescope polls, without a default port that never answered.
func (s *Snapshot) ObservedProxies() []*Proxy {
	return slices.DeleteFunc(slices.Clone(s.Proxies), func(p *Proxy) bool { return !p.Observed })
}

// AllClear reports whether there is evidence that nothing needs attention: every source answers,
// every listed Instance is alive, starting or terminating, and no rule has fired or is about to.
// Checks says how far that reaches.
func (s *Snapshot) AllClear() bool {
	return s.Summary.Alive > 0 && s.Summary.Alive+s.Summary.InTransition == s.Summary.Listed() && !s.Undecided && s.Suspect.Label == "" &&
		(len(s.Findings) == 0 || s.Findings[0].Severity < Warning) &&
		!slices.ContainsFunc(s.Statuses(), func(status SourceStatus) bool { return !status.Health.Up() })
}

// Troubled returns the Instances that need attention, worst first.
func (s *Snapshot) Troubled() []*Instance { return s.Instances[:s.Summary.Troubled] }

func byTrouble(a, b *Instance) int {
	return cmp.Or(
		worstFirst(a.Worst(), b.Worst()),
		trueFirst(a.State != Gone, b.State != Gone),
		a.Compare(b.Key),
	)
}

func worstFirst(a, b Finding) int {
	return cmp.Or(trueFirst(a.holdsAndWarns(), b.holdsAndWarns()), cmp.Compare(b.Severity, a.Severity), cmp.Compare(b.Rank, a.Rank))
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
