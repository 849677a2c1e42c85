package finding

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// A measure is something in which an Instance is compared with others.
type measure int

const (
	// These grow with an Instance's size, and are scaled by its capacity.
	meanLoad measure = iota
	requestRate
	outputRate
	// These are compared among peers: Instances of one source, namespace, model and role.
	waiting
	queueTime
	promptSize
	outputSize
	copyTime
	idleTime
	acceptance
	cpuLack
	// These depend on the hardware, so they are compared only among peers that are alike.
	meanKV
	tokenTime
	firstTokenTime
	measureCount

	firstUnscaled   = waiting
	firstByHardware = meanKV
)

type peerMetrics [measureCount]fleet.Reading

// enoughRequests is the least that a mean over requests is trusted with.
const enoughRequests = 10

func (m *instanceState) peerMetricsOf(in *fleet.Instance) (v peerMetrics) {
	v[meanLoad], v[meanKV], v[cpuLack] = m.load.reading(), m.kv.reading(), cpuShortage(in)
	if v[waiting] = in.Gauge(fleet.Waiting); !in.Outdated() {
		v[waiting], v[requestRate] = in.Backlog(), in.Load.QPS.Or(in.Load.Routes.RequestsPerS())
	}
	if v[waiting].Why() == fleet.NoTraffic {
		v[waiting] = fleet.Known(0) // it was never routed a request
	}
	if in.Engine == nil {
		return v
	}
	minute := in.Engine.Minute.View()
	done := minute.Increase(fleet.RequestsDone)
	v[queueTime], v[outputRate], v[acceptance] = minute.Mean(fleet.QueueTime), minute.Rate(fleet.OutputTokens), acceptanceOf(minute)
	v[requestRate] = minute.Rate(fleet.RequestsArrived).Or(minute.Rate(fleet.RequestsDone)).Or(v[requestRate])
	if done.AtLeast(enoughRequests) {
		v[promptSize], v[outputSize] = minute.Increase(fleet.PromptTokens).Over(done), minute.Increase(fleet.OutputTokens).Over(done)
		v[copyTime] = copySeconds(&in.Engine.Members[0])
	}
	if minute.Increase(fleet.TPOT).AtLeast(enoughRequests) {
		v[tokenTime] = minute.Mean(fleet.TPOT)
	}
	if minute.Increase(fleet.TTFT).AtLeast(enoughRequests) {
		v[firstTokenTime] = outsideQueue(minute)
	}
	if in.Engine.Up > 0 && !m.progress.activeAt.IsZero() {
		v[idleTime] = fleet.Known(max(0, in.Engine.ReadAt().Sub(m.progress.activeAt).Seconds()))
	}
	return v
}

// groupKey is equal for the members of a group. Each level has the fields of the one before, and more.
type groupKey struct {
	level groupLevel
	peers fleet.PeerGroup
	gpus  fleet.GPUSet
	// capacity stands for the KV capacities that are near it, and engines counts data-parallel ranks.
	capacity float64
	engines  int
}

type groupLevel int

const (
	peerLevel groupLevel = iota
	sameGPUsLevel
	alikeLevel
)

// group is some Instances as of one poll. Its lists are reused from poll to poll.
type group struct {
	// seen is when it last had a member.
	seen time.Time
	// members have not vanished. unread of them lack some current readings.
	members        []*instanceState
	listed, unread int
	sorted         [measureCount][]float64
	sizes          []float64
	// capacities has one for each class of KV capacity among its members.
	capacities     []float64
	configurations []configuration
	// joined and left are the members that came and went lately, and have no match yet.
	joined, left []*instanceState
}

func (g *group) reset() {
	g.listed, g.unread, g.members, g.joined, g.left = 0, 0, g.members[:0], g.joined[:0], g.left[:0]
	g.capacities, g.configurations = g.capacities[:0], g.configurations[:0]
	for m := range g.sorted {
		g.sorted[m] = g.sorted[m][:0]
	}
}

// capacityClass returns the first capacity in the group that is near this one.
func (g *group) capacityClass(capacity float64) float64 {
	for _, class := range g.capacities {
		if capacity <= fleet.SameCapacity*class && class <= fleet.SameCapacity*capacity {
			return class
		}
	}
	g.capacities = append(g.capacities, capacity)
	return capacity
}

func (a *Assessor) peerGroups() iter.Seq2[groupKey, *group] {
	return func(yield func(groupKey, *group) bool) {
		for key, g := range a.groups {
			if key.level == peerLevel && !yield(key, g) {
				return
			}
		}
	}
}

// measure sorts the members' values of the measures that are compared at the group's level.
func (g *group) measure(level groupLevel) {
	from, to := firstByHardware, measureCount
	if level == peerLevel {
		from, to = 0, firstByHardware
		g.weigh()
	} else if level == sameGPUsLevel && len(g.configurations) < 2 {
		return // only config_drift compares at this level
	}
	for of := from; of < to; of++ {
		for _, member := range g.members {
			if value, ok := member.metrics[of].Get(); ok {
				g.sorted[of] = append(g.sorted[of], value/member.scaleOf(of))
			}
		}
		slices.Sort(g.sorted[of])
	}
}

// weigh sizes the members by their KV capacity if all have one, or else by their number of GPUs. Size
// only excuses the members that are larger than the median one: it is too rough to accuse a small one.
func (g *group) weigh() {
	size := func(m *instanceState) float64 { return m.capacity }
	if slices.ContainsFunc(g.members, func(m *instanceState) bool { return m.capacity == 0 }) {
		size = func(m *instanceState) float64 { return float64(m.instance.GPUSet().Count) }
	}
	g.sizes = g.sizes[:0]
	for _, member := range g.members {
		g.sizes = append(g.sizes, size(member))
	}
	slices.Sort(g.sizes)
	for _, member := range g.members {
		member.weight = 1
		if median := g.sizes[(len(g.sizes)-1)/2]; median > 0 && size(member) > fleet.SameCapacity*median {
			member.weight = size(member) / median
		}
	}
}

// itsPeers names the peers in a sentence that gives a scaled measure.
func (m *instanceState) itsPeers() string {
	if m.weight > 1 {
		return "its peers, scaled to its size,"
	}
	return "its peers"
}

func (m *instanceState) scaleOf(of measure) float64 {
	if of < firstUnscaled {
		return m.weight
	}
	return 1
}

func (m *instanceState) groupFor(of measure) *group {
	if of >= firstByHardware {
		return m.alike
	}
	return m.peers
}

// compare returns the Instance's value, and the median of the others that have one, at the Instance's size.
func (m *instanceState) compare(of measure) (own, usual float64, ok bool) {
	return m.compareIn(m.groupFor(of), of)
}

func (m *instanceState) compareIn(g *group, of measure) (own, usual float64, ok bool) {
	own, ok = m.metrics[of].Get()
	if sorted := g.sorted[of]; ok && len(sorted) > 1 {
		return own, medianOfOthers(sorted, own/m.scaleOf(of)) * m.scaleOf(of), true
	}
	return own, 0, false
}

// exceeds reports whether the Instance is known to have factor times the others' value.
func (m *instanceState) exceeds(of measure, factor float64) bool {
	own, usual, ok := m.compare(of)
	return ok && own > 0 && own >= factor*usual
}

// medianOfOthers returns the upper median of sorted values without one occurrence of own.
func medianOfOthers(sorted []float64, own float64) float64 {
	middle := (len(sorted) - 1) / 2
	if sorted[middle] >= own {
		middle++
	}
	return sorted[middle]
}

// largerRequests is how many times its peers' tokens excuse an Instance for being slower.
const largerRequests = 1.5

// larger returns a sentence if the Instance's requests are much larger than its peers'.
func (e *evidence) larger(size measure, what string) string {
	if !e.exceeds(size, largerRequests) {
		return ""
	}
	own, usual, _ := e.compare(size)
	return fmt.Sprintf(" Its %s average %.0f tokens, and its peers' %.0f.", what, own, usual)
}
