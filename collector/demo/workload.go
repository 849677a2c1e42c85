package demo

import (
	"math"
	"time"
)

// profile is how a model serves at its usual load.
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

// workload is the traffic of one KV pool.
type workload struct {
	profile
	tide       wave   // demand, shared by the whole fleet
	ripple     wave   // this pool's luck
	seed       uint64 // of its single requests
	backlogged bool
}

// activity is a workload at one instant. Every route and metrics page derives from it, which is
// why they agree.
type activity struct {
	profile
	busy            float64 // 0 to 1
	queueS          float64
	hostKVUsage     float64
	preemptionsPerS float64
}

func (w workload) at(t time.Time) activity {
	ripple := w.ripple.at(t)
	demand := 1 + 0.25*w.tide.at(t) + 0.12*ripple
	a := activity{profile: w.profile, busy: 0.66 * demand, queueS: 0.02 * demand * demand, hostKVUsage: 0.45 + 0.2*demand}
	a.requestsPerS *= demand
	a.prefillS *= 0.6 + 0.4*demand
	a.perTokenS *= 0.8 + 0.2*demand
	a.gpuHits *= 1 - 0.15*ripple
	a.kvUsage *= demand
	a.handshakeS *= demand * demand
	a.transferS *= demand
	a.draftsAccepted *= 1 + 0.1*ripple
	if w.backlogged {
		// Long prompts fill the pool: it evicts prefixes, preempts, and new requests wait.
		a.promptTokens *= 5
		a.gpuHits /= 4
		a.prefillS *= 4
		a.perTokenS *= 1.2
		a.kvUsage = 0.965 + 0.03*ripple
		a.preemptionsPerS = 0.2 * demand
		a.queueS = 15 + 4*ripple
		a.busy = 0.95 + 0.02*ripple
	}
	return a
}

// during is Little's law: how many requests are in a phase that lasts so long.
func (a activity) during(seconds float64) int { return int(math.Round(a.requestsPerS * seconds)) }

// The phases of a request, in order.
func (a activity) handshaking() int  { return a.during(a.handshakeS) }
func (a activity) waiting() int      { return a.during(a.queueS) }
func (a activity) prefilling() int   { return a.during(a.prefillS) }
func (a activity) transferring() int { return a.during(a.transferS) }
func (a activity) decoding() int     { return a.during(a.outputTokens * a.perTokenS) }

func (a activity) running() int  { return a.prefilling() + a.decoding() }
func (a activity) inflight() int { return a.beforeFirstToken() + a.decoding() }

func (a activity) beforeFirstToken() int {
	return a.handshaking() + a.waiting() + a.prefilling() + a.transferring()
}

// prefillKVUsage is for a worker that only prefills, and so holds each prompt briefly.
func (a activity) prefillKVUsage() float64 { return 0.4 * a.kvUsage }
