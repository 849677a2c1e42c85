package finding

import (
	"maps"
	"sync"
	"time"

	"servescope/collector/fleet"
)

// Assessor judges one Snapshot after another.
type Assessor struct {
	mu          sync.Mutex
	limits      *limits
	started     time.Time
	instances   map[fleet.Key]*instanceState
	groups      map[groupKey]*group
	deployments map[string]*deployment
	rollouts    map[rolloutKey]*rollout
	sources     map[fleet.Place]*sourceState
	baselines   baselines
	models      map[string]*modelState
	// modelLimits caches limitsOf.
	modelLimits map[string]*limits
	// sharedSince has the start of each finding that most replicas of a model share.
	sharedSince map[fleet.FindingKey]time.Time
	// resumed is nil unless Resume was called.
	resumed map[fleet.FindingKey]*resumedFinding

	// These are rebuilt at each poll. They are kept so that a healthy fleet costs no allocation.
	inOrder     []*instanceState
	gpuOwners   map[string]int
	addresses   map[address]bool
	pools       map[string]pool
	downSources map[fleet.Key]*fleet.SourceStatus
}

type address struct {
	proxy, host string
	port        int
}

// NewAssessor returns an Assessor that has seen nothing yet.
func NewAssessor(thresholds *Thresholds) *Assessor {
	return &Assessor{
		limits: &thresholds.limits, instances: map[fleet.Key]*instanceState{}, groups: map[groupKey]*group{},
		deployments: map[string]*deployment{}, sources: map[fleet.Place]*sourceState{}, gpuOwners: map[string]int{},
		baselines: baselines{byName: map[string]*keptBaseline{}}, sharedSince: map[fleet.FindingKey]time.Time{},
		models: map[string]*modelState{}, modelLimits: map[string]*limits{},
		rollouts: map[rolloutKey]*rollout{}, addresses: map[address]bool{}, pools: map[string]pool{}, downSources: map[fleet.Key]*fleet.SourceStatus{},
	}
}

// Assess gives a Snapshot that is not sealed yet its Findings, Verdicts, Services and Checks.
func (a *Assessor) Assess(s *fleet.Snapshot) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.started.IsZero() {
		a.started = s.At
	}
	a.gather(s)

	var pending, hasEngines bool
	checks := newChecks()
	e := &evidence{now: s.At, started: a.started}
	for i, in := range s.Instances {
		e.useLimits(a.limitsOf(in.ModelName()))
		e.Instance, e.instanceState, e.downSource = in, a.inOrder[i], a.downSources[in.Key]
		e.accountedFor = in.State == fleet.Gone && (e.replaced || a.addresses[addressOf(in)] || a.isEmptied(in.Proxy))
		e.sharesGPUs = a.gpuOwners[firstGPU(in)] > 1
		in.Findings, in.ExpectedTPOT = judge(e), e.speed.expected
		e.learnTrafficShare()
		countChecks(checks, e)
		pending, hasEngines = pending || e.alerts.pending() || awaitsFirstRates(in), hasEngines || in.Engine != nil
		s.Suspect = e.olderSuspect(s.Suspect)
	}
	a.judgeDeployments(s)
	foldRelayedErrors(s.Instances)
	a.mergeShared(s)
	pending = a.judgeModels(s) || pending
	a.judgeSources(s)
	pending = a.resumeFindings(s) || pending
	s.Heat, s.Checks = a.limits.GPUHot.heat(), finishChecks(append(checks, a.sloCheck(s)), a.limits, hasEngines)
	s.Undecided = pending && s.At.Sub(a.started) <= 2*duration(a.limits.Delays.FireAfterS) || a.awaitsSlowRule()
}

// gather brings the state of each Instance and each group up to date.
func (a *Assessor) gather(s *fleet.Snapshot) {
	for _, g := range a.groups {
		g.reset()
	}
	for _, d := range a.deployments {
		d.reset()
	}
	clear(a.gpuOwners)
	clear(a.addresses)
	clear(a.pools)
	a.findDownSources(s)
	a.inOrder = a.inOrder[:0]
	lister := s.Lister(fleet.Key{})
	for _, in := range s.Instances {
		state := a.instances[in.Key]
		if state == nil {
			state = &instanceState{firstSeen: s.At, replaced: a.wasReplacedEarlier(s, in)}
			a.instances[in.Key] = state
		}
		if limits := a.limitsOf(in.ModelName()); state.observe(in, limits, s.At) && in.Role() != fleet.RoleRouter {
			a.baselines.observe(in, state, limits.SlowForLoad, s.At)
		}
		if in.State == fleet.Gone {
			a.baselines.release(state, s.At)
		}
		state.listerIsUp = lister == nil || lister.Health.Up()
		a.addToGroups(in, state, s.At)
		a.addToRollout(in, state, s.At)
		a.inOrder = append(a.inOrder, state)
	}
	if len(a.instances) > len(s.Instances) {
		maps.DeleteFunc(a.instances, func(_ fleet.Key, state *instanceState) bool { return !state.seen.Equal(s.At) })
	}
	maps.DeleteFunc(a.groups, func(_ groupKey, g *group) bool { return !g.seen.Equal(s.At) })
	maps.DeleteFunc(a.deployments, func(_ string, d *deployment) bool { return len(d.members) == 0 })
	a.baselines.prune(a.instances, s.At)
	a.measureRollouts(s.At)
	for key, g := range a.groups {
		g.measure(key.level)
		g.matchReplacements()
	}
	for _, d := range a.deployments {
		d.measure()
	}
}

// findDownSources keeps one for each Instance. Engines are last in the list, and so take precedence.
func (a *Assessor) findDownSources(s *fleet.Snapshot) {
	clear(a.downSources)
	statuses := s.Statuses()
	for i := range statuses {
		if status := &statuses[i]; status.Health.Down() && status.Instance != (fleet.Key{}) {
			a.downSources[status.Instance] = status
		}
	}
}

func (a *Assessor) addToGroups(in *fleet.Instance, state *instanceState, now time.Time) {
	// An Instance that vanished has lost its engine, and with that its role.
	if in.State != fleet.Gone || state.peers == nil {
		key := groupKey{peers: in.PeerGroup()}
		state.peers = a.group(key)
		key.level, key.gpus = sameGPUsLevel, in.GPUSet()
		state.sameGPUs = a.group(key)
		key.level, key.capacity, key.engines = alikeLevel, state.sameGPUs.capacityClass(state.capacity), state.engines
		state.alike = a.group(key)
	}
	state.deployment = a.deploymentOf(in)
	a.pools[in.Proxy] = a.pools[in.Proxy].with(in)
	a.noteTurnover(in, state, now)
	for _, g := range [...]*group{state.peers, state.sameGPUs, state.alike} {
		if g.seen = now; in.State == fleet.Gone {
			continue
		}
		g.members, g.listed = append(g.members, state), g.listed+1
		if (in.State != fleet.Alive || a.downSources[in.Key] != nil) && !in.InTransition() {
			g.unread++
		}
	}
	if !isObserved(in) {
		return
	}
	state.sameGPUs.addSettings(state.changes.settings)
	a.addresses[addressOf(in)] = in.Port != 0
	if uuid := firstGPU(in); uuid != "" {
		a.gpuOwners[uuid]++
	}
}

func (a *Assessor) group(key groupKey) *group {
	g := a.groups[key]
	if g == nil {
		g = &group{}
		a.groups[key] = g
	}
	return g
}

// awaitsFirstRates reports whether its engine has been scraped only once.
func awaitsFirstRates(in *fleet.Instance) bool {
	return in.Engine != nil && in.Engine.Up > 0 && in.Engine.Minute.Seconds == 0
}

func addressOf(in *fleet.Instance) address { return address{in.Proxy, in.Host, in.Port} }

func firstGPU(in *fleet.Instance) string {
	if gpus := in.Machine.GPUs.Devices; len(gpus) > 0 {
		return gpus[0].UUID
	}
	return ""
}
