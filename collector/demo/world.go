package demo

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// world is everything that is simulated.
type world struct {
	started time.Time
	tide    wave
	proxies []*proxy
	kdns    []kdn
	// scraped are the Instances whose vLLM serves metrics.
	scraped []*instance
	// lanes[p][d] is the traffic from prefill worker p to decode worker d, not behind CacheRoute.
	// Each worker has one DP rank per lane.
	lanes [2][2]*workload
	// standalone is a server on its own, with host offload.
	standalone *workload
}

type proxy struct {
	id, host   string
	registered time.Time
	instances  []*instance
	links      []link
}

type kdn struct {
	id, host   string
	items      int
	registered time.Time
	demand     wave
}

// link is the best path to a KDN that one of a Proxy's Instances found.
type link struct {
	from      *instance
	to        kdn
	latencyMs float64
}

// instance is a serving process behind a Proxy.
type instance struct {
	id, host   string
	tags       []string
	rack       string
	machine    machine
	work       *workload
	hasAgent   bool
	stockAgent bool // it sends no host name, CPU model or NIC model
	registered time.Time
	stopped    time.Time // zero while it runs
}

func newWorld(config Config) *world {
	random := rand.New(rand.NewPCG(config.Seed, 0))
	w := &world{started: config.Now(), tide: newWave(random)}
	registered := w.started.Add(-9 * time.Hour)
	for i, items := range []int{18_420, 7_315} {
		id := fmt.Sprintf("kdn-%d", i+1)
		w.kdns = append(w.kdns, kdn{id, id + ".demo.invalid", items, registered, newWave(random)})
	}
	for i := range config.Proxies {
		id := fmt.Sprintf("proxy-%d", i+1)
		w.proxies = append(w.proxies, &proxy{id: id, host: id + ".demo.invalid", registered: registered})
	}
	for i := range config.Instances {
		p := w.proxies[i%len(w.proxies)]
		in := w.newInstance(i+1, partAt(i, config.Uniform), random)
		p.instances = append(p.instances, in)
		if i < scrapedInstances {
			w.scraped = append(w.scraped, in)
		}
	}
	for _, p := range w.proxies {
		for i, k := range w.kdns {
			if len(p.instances) > 0 {
				p.links = append(p.links, link{p.instances[i%len(p.instances)], k, 0.4 + 1.5*float64(i) + random.Float64()})
			}
		}
	}
	for p := range w.lanes {
		for d := range w.lanes[p] {
			w.lanes[p][d] = w.newWorkload(disaggregatedModel, random)
		}
	}
	w.standalone = w.newWorkload(offloadedModel, random)
	return w
}

func (w *world) newWorkload(p profile, random *rand.Rand) *workload {
	return &workload{profile: p, tide: w.tide, ripple: newWave(random), seed: random.Uint64()}
}

func (w *world) newInstance(number int, p part, random *rand.Rand) *instance {
	name := fmt.Sprintf("%s-%02d", p.build.name, number)
	in := &instance{
		id:         name,
		host:       name + ".demo.invalid",
		tags:       []string{simulatedTag, "prod", "zone-" + string(rune('a'+number%3))},
		rack:       fmt.Sprintf("r%02d", 1+number/4),
		machine:    newMachine(p.build, name, random),
		work:       w.newWorkload(largeModel, random),
		hasAgent:   p.fault != noAgent,
		stockAgent: p.stockAgent,
		registered: w.started.Add(-8*time.Hour + time.Duration(number)*time.Second),
	}
	if p.id != "" {
		in.id = p.id
	}
	if number <= len(cast) {
		in.host = fmt.Sprintf("192.0.2.%d", number)
	}
	if len(p.build.gpus) < 8 {
		in.work.profile, in.tags = smallModel, []string{simulatedTag, "lab"}
	}
	switch p.fault {
	case backlog:
		in.work.backlogged = true
		in.machine.cards[len(in.machine.cards)*2/3].hot = true
	case stale:
		in.stopped = w.started.Add(-4 * time.Minute)
	}
	return in
}

// The Proxy's liveness rule, and how often an Instance is heard from.
const (
	ttlS            = 30
	heartbeatPeriod = 10 * time.Second
	reportPeriod    = time.Second
)

func (in *instance) runsAt(t time.Time) bool { return in.stopped.IsZero() || t.Before(in.stopped) }

// lastSent returns when the Instance last sent something that it sends every period.
func (in *instance) lastSent(period time.Duration, now time.Time) time.Time {
	if !in.runsAt(now) {
		now = in.stopped
	}
	return now.Truncate(period)
}

func (in *instance) lastSeen(now time.Time) time.Time {
	if in.hasAgent {
		return in.lastSent(reportPeriod, now)
	}
	return in.lastSent(heartbeatPeriod, now)
}

func (in *instance) alive(now time.Time) bool { return now.Unix()-in.lastSeen(now).Unix() <= ttlS }

// activity is zero once the Instance has stopped.
func (in *instance) activity(t time.Time) activity {
	if !in.runsAt(t) {
		return activity{}
	}
	return in.work.at(t)
}

func (p *proxy) alive(now time.Time) []*instance {
	return slices.DeleteFunc(slices.Clone(p.instances), func(in *instance) bool { return !in.alive(now) })
}
