package demo

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// world is everything that is simulated.
type world struct {
	started time.Time
	past    time.Duration
	rough   bool
	variety
	demand       *demand
	faultTargets map[string]*faultTarget
	proxies      []*proxy
	kdns         []kdn
	// scraped are the Instances whose vLLM serves metrics.
	scraped []*instance
	// These workers are not behind CacheRoute. lanes[p][d] is the traffic from prefill worker p to
	// decode worker d, and each worker has one DP rank per lane.
	prefillers, decoders []*instance
	lanes                [][]*workload
	// standalone is a server on its own, with host offload. It may be nil.
	standalone *instance
}

type proxy struct {
	faultTarget
	id, host     string
	registered   time.Time
	instances    []*instance
	links        []link
	readFailures episodes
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

// instance is a serving process, and its host.
type instance struct {
	faultTarget
	id, host     string
	tags         []string
	rack         string
	machine      machine
	work         *workload
	fp8          bool // of its KV cache
	hasAgent     bool
	stockAgent   bool // it sends no host name, CPU model or NIC model
	registered   time.Time
	readFailures episodes
}

func newWorld(config Config) *world {
	random := rand.New(rand.NewPCG(config.Seed, 0))
	w := &world{started: config.Now(), past: config.Past, rough: config.Rough, variety: newVariety(config), faultTargets: map[string]*faultTarget{}}
	w.demand = &demand{newWave(random), newEpisodes(config.Rough, fleetBursts, random), newEpisodes(config.Lulls, lulls, random), w.nightLevel}
	registered := w.started.Add(-9 * time.Hour)
	for i, items := range []int{18_420, 7_315} {
		id := fmt.Sprintf("kdn-%d", i+1)
		w.kdns = append(w.kdns, kdn{id, id + ".demo.invalid", items, registered, newWave(random)})
	}
	for i := range config.Proxies {
		id := fmt.Sprintf("proxy-%d", i+1)
		p := &proxy{id: id, host: id + ".demo.invalid", registered: registered, readFailures: newEpisodes(w.rough, failedReads, random)}
		w.proxies, w.faultTargets[id] = append(w.proxies, p), &p.faultTarget
	}
	for i := range config.Instances {
		p := w.proxies[i%len(w.proxies)]
		in := w.newInstance(i+1, instanceSpecAt(i, config.Uniform), random)
		p.instances = append(p.instances, in)
		if i < config.Engines.Scraped {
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
	w.addWorkers(config.Engines, random)
	return w
}

func (w *world) addWorkers(engines *Engines, random *rand.Rand) {
	for i := range engines.Prefill {
		w.prefillers = append(w.prefillers, w.newHost(fmt.Sprintf("sglang-prefill-%d", i+1), h100Host, random))
	}
	for i := range engines.Decode {
		w.decoders = append(w.decoders, w.newHost(fmt.Sprintf("sglang-decode-%d", i+1), h100Host, random))
	}
	for rank, prefiller := range w.prefillers {
		var lanes []*workload
		for _, decoder := range w.decoders {
			lane := w.newWorkload(w.disaggregated, prefiller, decoder, random)
			lane.rank, lane.ranks = rank, len(w.prefillers)
			// A worker's GPUs follow one of its lanes.
			lanes, prefiller.work, decoder.work = append(lanes, lane), lane, lane
		}
		w.lanes = append(w.lanes, lanes)
	}
	if engines.TensorRT {
		w.standalone = w.newHost("trtllm-1", h100Host, random)
		w.standalone.work = w.newWorkload(w.offloaded, w.standalone, w.standalone, random)
	}
}

func (w *world) newWorkload(p profile, prefiller, decoder *instance, random *rand.Rand) *workload {
	return &workload{
		profile: p, demand: w.demand, variation: newWave(random), drift: newWave(random), local: newEpisodes(w.rough, localBursts, random),
		seed: random.Uint64(), prefiller: prefiller, decoder: decoder, ranks: 1,
	}
}

func (w *world) newHost(id string, b hostModel, random *rand.Rand) *instance {
	in := &instance{id: id, machine: newMachine(b, id, w.rough, random), hasAgent: true, readFailures: newEpisodes(w.rough, failedReads, random)}
	w.faultTargets[id] = &in.faultTarget
	return in
}

func (w *world) newInstance(number int, p instanceSpec, random *rand.Rand) *instance {
	if w.h200s && p.host.gpus[0] == h100 {
		p.host = h200Host
	}
	name := fmt.Sprintf("%s-%02d", p.host.name, number)
	in := w.newHost(cmp.Or(p.id, name), p.host, random)
	in.machine.hostname, in.host = name, name+".demo.invalid"
	in.tags, in.rack = []string{simulatedTag, "prod", "zone-" + string(rune('a'+number%3))}, fmt.Sprintf("r%02d", 1+number/4)
	in.work, in.hasAgent, in.stockAgent = w.newWorkload(w.large, in, in, random), !p.noAgent, p.stockAgent
	in.registered = w.started.Add(-8*time.Hour + time.Duration(number)*time.Second)
	if number <= len(defaultFleet) {
		in.host = fmt.Sprintf("192.0.2.%d", number)
	}
	switch {
	case len(p.host.gpus) < 8:
		in.work.profile, in.tags = w.small, []string{simulatedTag, "lab"}
	case p.host.gpus[0] != a800:
		in.fp8 = w.fp8
	case w.hasSecondModel && number%3 == 1 && number > 1:
		in.work.profile = w.second
	default:
		in.work.profile = w.onA800(w.large)
	}
	return in
}

// The Proxy's liveness rule, and how often an Instance is heard from.
const (
	ttlS            = 30
	heartbeatPeriod = 10 * time.Second
	reportPeriod    = time.Second
)

// lastSent returns when the Instance last sent something that it sends every period.
func (in *instance) lastSent(period time.Duration, now time.Time) time.Time {
	if crash := in.faultsAt(now).of(Crash); crash.isActive() {
		now = crash.began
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

func (p *proxy) alive(now time.Time) []*instance {
	return slices.DeleteFunc(slices.Clone(p.instances), func(in *instance) bool { return !in.alive(now) })
}
