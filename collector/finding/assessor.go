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

// judge runs every rule on one Instance.
func judge(e *evidence) []fleet.Finding {
	for i := range rules {
		if r := &rules[i]; !e.limits.disabled[r.name] {
			if found := e.check(r, e.latches.severity(i)); found.Severity != fleet.Healthy || e.latches[i] != nil {
				e.latches.step(i, found, e.paceOf(i))
			}
		}
	}
	if len(e.latches) == 0 {
		return nil
	}
	return fold(fleet.Place{Instance: e.Key}, e.latches)
}

// check runs a rule. A raised finding stands until well below its limit, and then says why it does.
func (e *evidence) check(r *rule, raised fleet.Severity) fleet.Finding {
	e.raised = raised
	found := r.check(e)
	if e.raised = fleet.Healthy; raised != fleet.Healthy && found.Severity != fleet.Healthy && r.check(e).Severity == fleet.Healthy {
		found.Evidence += " It is easing, and clears when well below the limit."
	}
	return found
}

func (e *evidence) paceOf(index int) pace {
	p := e.limits.pace(e.now, e.readAt)
	switch r := &rules[index]; {
	case r.delay == atOnce:
		p.fireAfter = 0
		if e.State != fleet.Unknown { // one failed poll of its Proxy ends nothing
			p.clearAfter = 0
		}
	case r.delay == deviceReads:
		p.readAt = e.Report.DevicesReadAt
	case r.delay == pastBurst && !e.corroborates(r):
		p = e.limits.pastBurst(p, e.latches[index], e.started)
	}
	return p
}

// corroborates reports whether a cause or a symptom of the rule has fired, so that this is no burst.
func (e *evidence) corroborates(r *rule) bool {
	for i, l := range e.latches {
		if l.raised && r.related(&rules[i]) {
			return true
		}
	}
	return false
}
