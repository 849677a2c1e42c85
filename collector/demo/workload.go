package demo

import (
	"math"
	"time"
)

// profile is how a model serves at its usual load, on the fastest GPUs.
type profile struct {
	model                      string
	requestsPerS               float64
	promptTokens, outputTokens float64 // per request
	prefillS, perTokenS        float64
	gpuHits, hostHits          float64 // shares of the prompt found in each cache
	kvUsage                    float64
	// With prefill and decode apart: finding room on the decode side, then sending the KV state.
	handshakeS, transferS float64
	draftsAccepted        float64 // share of speculated tokens
}

// demand is the traffic that the whole fleet shares.
type demand struct {
	tide          wave
	bursts, lulls episodes
}

// workload is the traffic of one KV pool.
type workload struct {
	profile
	*demand
	ripple wave // this pool's luck
	local  episodes
	seed   uint64
	// They are the same Instance, unless prefill and decode are apart.
	prefiller, decoder *instance
}

// activity is a workload at one instant. Every route and metrics page derives from it, which is
// why they agree.
type activity struct {
	profile
	busy                        float64 // 0 to 1
	queueS                      float64
	hostKVUsage, prefillKVUsage float64
	preemptionsPerS             float64
	// The counts of requests before and after their first token are off by so many deviations.
	earlyLuck, lateLuck float64
}

// At its usual load an engine uses these shares of its prefill compute and of its batch limit.
const usualPrefillUse, usualBatchUse = 0.2, 0.2

// at is a queueing model with three resources: prefill compute, KV memory and places in the batch.
// When one is overdrawn, requests wait, and no more are served than it allows.
func (w *workload) at(t time.Time) activity {
	ripple := w.ripple.at(t)
	level := (1 + 0.25*w.tide.at(t) + 0.12*ripple) * max(w.bursts.at(t), w.local.at(t)) * max(0, w.lulls.at(t))
	p, d := w.prefiller.spells(t), w.decoder.spells(t)
	a := activity{profile: w.profile, hostKVUsage: 0.6 + 0.05*w.tide.at(t), earlyLuck: jitter(w.seed, t), lateLuck: jitter(^w.seed, t)}

	contexts, documents := d.of(LongContexts).factor(5, 9), p.of(LongDocuments).factor(7, 11)
	load := level * p.of(SkewedRouting).factor(2.8, 5) * p.of(LongDocuments).factor(0.25, 0.15)
	if p.of(Crash).holds() || p.of(LostGPU).holds() {
		load = 0
	}
	a.promptTokens *= contexts * documents
	a.outputTokens *= d.of(LongOutputs).factor(5, 8)
	a.gpuHits *= (1 - 0.15*ripple) * p.of(ColdCache).factor(0.35, 0.05)
	a.hostHits *= p.of(ColdCache).factor(0.35, 0.05)
	a.draftsAccepted *= 1 + 0.1*ripple

	// Each cost is a multiple of the usual one.
	missed := (1 - a.gpuHits - a.hostHits) / (1 - w.gpuHits - w.hostHits)
	prefillCost := math.Sqrt(contexts) * documents * missed / w.prefiller.speed(p)
	held := (a.promptTokens + a.outputTokens/2) / (w.promptTokens + w.outputTokens/2)
	outputs := a.outputTokens / w.outputTokens
	tokenCost := (0.8 + 0.2*min(load*outputs*math.Sqrt(held), 4)) / w.decoder.speed(d)
	batch := load * outputs * tokenCost

	prefillUse := usualPrefillUse * load * prefillCost * p.of(ScarcePrefill).factor(7, 11)
	memoryUse := w.kvUsage * batch * held
	batchUse := usualBatchUse * batch * d.of(SmallBatchLimit).factor(12, 20)
	overdrawn := max(1, prefillUse, memoryUse, batchUse)

	a.requestsPerS *= load / overdrawn
	a.prefillS *= prefillCost * (0.7 + 0.3*min(load/overdrawn, 2))
	a.perTokenS *= tokenCost
	a.transferS *= contexts * documents * (0.7 + 0.3*level) / min(linkRate(p, t), linkRate(d, t))
	a.handshakeS *= 0.5 + 0.5*level
	a.queueS = 0.01 + min(longestWaitS, a.prefillS*congestion(prefillUse))
	forRoomS := min(longestWaitS, 2*a.outputTokens*a.perTokenS*max(0, memoryUse-1, batchUse-1))
	if w.prefiller == w.decoder {
		a.queueS += forRoomS
	} else {
		a.handshakeS += forRoomS
	}

	a.kvUsage = max(0, min(memoryUse/overdrawn*(1+0.05*a.lateLuck), 0.97+0.02*ripple))
	a.prefillKVUsage = 0.6 * min(prefillUse, 1)
	if memoryUse == overdrawn {
		// A full pool evicts prefixes, and then running requests.
		excess := min(memoryUse-1, 1)
		a.preemptionsPerS, a.gpuHits = 0.4*excess*a.requestsPerS, a.gpuHits*(1-0.5*excess)
	}
	a.busy = 0.97 * (1 - math.Exp(-1.2*max(batch, prefillUse/usualPrefillUse)))
	return a
}

// longestWaitS is when clients give up.
const longestWaitS = 25

// congestion is the wait for a shared resource, in units of one service.
func congestion(use float64) float64 {
	return 0.5*math.Pow(min(use, 1), 3)/(1.1-min(use, 1)) + 8*max(0, use-1)
}

// linkRate is the share of its usual bandwidth that a host has for KV state.
func linkRate(all spells, t time.Time) float64 {
	rate := all.portRate() * all.of(CongestedFabric).factor(1.0/5, 1.0/12)
	if all.portIsDown(t) {
		rate /= 2
	}
	return rate
}

// during is Little's law, with a Poisson count's spread: how many requests are in a phase that lasts so long.
func (a activity) during(seconds, luck float64) int {
	mean := a.requestsPerS * seconds
	return int(math.Round(max(0, mean+luck*math.Sqrt(mean))))
}

// The phases of a request, in order.
func (a activity) handshaking() int  { return a.during(a.handshakeS, a.earlyLuck) }
func (a activity) waiting() int      { return a.during(a.queueS, a.earlyLuck) }
func (a activity) prefilling() int   { return a.during(a.prefillS, a.earlyLuck) }
func (a activity) transferring() int { return a.during(a.transferS, a.earlyLuck) }
func (a activity) decoding() int     { return a.during(a.outputTokens*a.perTokenS, a.lateLuck) }

func (a activity) running() int  { return a.prefilling() + a.decoding() }
func (a activity) inflight() int { return a.beforeFirstToken() + a.decoding() }

func (a activity) beforeFirstToken() int {
	return a.handshaking() + a.waiting() + a.prefilling() + a.transferring()
}
