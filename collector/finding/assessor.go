package finding

import (
	"maps"
	"time"

	"servescope/collector/fleet"
)

// Assessor judges one Snapshot after another. It is for one goroutine at a time.
type Assessor struct {
	limits      *Thresholds
	started     time.Time
	memories    map[fleet.Key]*memory
	groups      map[groupKey]*group
	deployments map[string]*deployment
	sources     map[string]*source

	// These are scratch space, kept so that a healthy fleet costs no allocation.
	inOrder   []*memory
	gpuOwners map[string]int
	addresses map[address]bool
}

type address struct {
	proxy, host string
	port        int
}

// NewAssessor returns an Assessor that has seen nothing yet.
func NewAssessor(limits *Thresholds) *Assessor {
	return &Assessor{
		limits: limits, memories: map[fleet.Key]*memory{}, groups: map[groupKey]*group{}, deployments: map[string]*deployment{},
		sources: map[string]*source{}, gpuOwners: map[string]int{}, addresses: map[address]bool{},
	}
}

// Assess gives a Snapshot that is not sealed yet its Findings and Verdicts.
func (a *Assessor) Assess(s *fleet.Snapshot) {
	if a.started.IsZero() {
		a.started = s.At
	}
	a.gather(s)
	var pending bool
	e := &evidence{limits: a.limits, now: s.At, started: a.started}
	for i, in := range s.Instances {
		e.Instance, e.memory = in, a.inOrder[i]
		e.replaced = in.State == fleet.Gone && (a.addresses[addressOf(in)] || e.peers.joined >= e.peers.left)
		e.sharesGPUs = a.gpuOwners[firstGPU(in)] > 1
		in.Findings = judge(e)
		pending = pending || e.latches.pending()
		s.Suspect = e.olderSuspect(s.Suspect)
	}
	a.judgeDeployments(s)
	a.judgeSources(s)
	s.Heat = a.limits.heat
	s.Undecided = pending && s.At.Sub(a.started) <= 2*duration(a.limits.fireAfterS)
}

// gather brings the memories and the groups up to date.
func (a *Assessor) gather(s *fleet.Snapshot) {
	for _, g := range a.groups {
		g.reset()
	}
	for _, d := range a.deployments {
		d.reset()
	}
	clear(a.gpuOwners)
	clear(a.addresses)
	a.inOrder = a.inOrder[:0]
	for _, in := range s.Instances {
		m := a.memories[in.Key]
		if m == nil {
			m = &memory{firstSeen: s.At}
			a.memories[in.Key] = m
		}
		m.observe(in, a.limits, s.At)
		a.enrol(in, m, s.At)
		a.inOrder = append(a.inOrder, m)
	}
	if len(a.memories) > len(s.Instances) {
		maps.DeleteFunc(a.memories, func(_ fleet.Key, m *memory) bool { return !m.seen.Equal(s.At) })
	}
	maps.DeleteFunc(a.groups, func(_ groupKey, g *group) bool { return !g.seen.Equal(s.At) })
	maps.DeleteFunc(a.deployments, func(_ string, d *deployment) bool { return len(d.members) == 0 })
	for _, g := range a.groups {
		g.sort()
	}
	for _, d := range a.deployments {
		d.measure()
	}
}

// handover is how long before an Instance vanishes its replacement may have joined.
const handover = 5 * time.Minute

func (a *Assessor) enrol(in *fleet.Instance, m *memory, now time.Time) {
	// An Instance that vanished has lost its engine, and with that its role.
	if in.State != fleet.Gone || m.peers == nil {
		peers, alike := keysOf(in)
		m.peers, m.alike = a.group(peers, now), a.group(alike, now)
	}
	m.peers.seen, m.alike.seen, m.deployment = now, now, a.deploymentOf(in)
	news := duration(a.limits.vanishedForS)
	if in.State == fleet.Gone && now.Sub(in.Liveness.GoneAt) <= news {
		m.peers.left++
	}
	if in.State != fleet.Alive {
		return
	}
	if m.firstSeen.After(m.peers.founded) && now.Sub(m.firstSeen) <= news+handover {
		m.peers.joined++
	}
	for of, value := range m.vitals {
		m.groupFor(measure(of)).add(measure(of), value)
	}
	a.addresses[addressOf(in)] = in.Port != 0
	if uuid := firstGPU(in); uuid != "" {
		a.gpuOwners[uuid]++
	}
}

func (a *Assessor) group(key groupKey, now time.Time) *group {
	g := a.groups[key]
	if g == nil {
		g = &group{founded: now}
		a.groups[key] = g
	}
	return g
}

func addressOf(in *fleet.Instance) address { return address{in.Proxy, in.Host, in.Port} }

func firstGPU(in *fleet.Instance) string {
	if gpus := in.Machine.GPUs.Devices; len(gpus) > 0 {
		return gpus[0].UUID
	}
	return ""
}
