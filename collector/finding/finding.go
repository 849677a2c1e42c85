// Package finding says what is wrong, where and why.
//
// A rule is a pure function of the evidence about one Instance. The Assessor gathers that evidence
// from poll to poll, delays what the rules say, and folds symptoms under their likely cause.
package finding

import (
	"slices"

	"servescope/collector/fleet"
)

// The rules' names are in the API, in metrics and in the thresholds file, so they never change.
const (
	instanceStale   = "instance_stale"
	sourceDown      = "source_down"
	gpuFault        = "gpu_fault"
	gpuThrottled    = "gpu_throttled"
	gpuStraggler    = "gpu_straggler"
	gpuHot          = "gpu_hot"
	linkDegraded    = "link_degraded"
	hotInstance     = "hot_instance"
	kvPressure      = "kv_pressure"
	preemption      = "preemption"
	cacheHitDrop    = "cache_hit_drop"
	queueBuildup    = "queue_buildup"
	slowFirstToken  = "slow_first_token"
	slowDecode      = "slow_decode"
	slowTransfer    = "slow_transfer"
	prefillBound    = "prefill_bound"
	decodeBound     = "decode_bound"
	admission       = "admission"
	reportOld       = "report_old"
	unreadableField = "unreadable_field"
)

// Rules are the names of all rules.
var Rules = []string{
	instanceStale, sourceDown, gpuFault, gpuThrottled, gpuStraggler, gpuHot, linkDegraded, hotInstance, kvPressure, preemption, cacheHitDrop,
	queueBuildup, slowFirstToken, slowDecode, slowTransfer, prefillBound, decodeBound, admission, reportOld, unreadableField,
}

// A rule's check returns the zero Finding when it has nothing to say. The Rank that it gives, below
// 1, orders the places where it fires.
type rule struct {
	name  string
	check func(*evidence) fleet.Finding
	// explains names the rules whose findings this one is the likely cause of.
	explains []string
	delay    delay
	// describes marks a finding that says how things are and not why, so nothing is "because" of it.
	describes bool
}

// delay is how long a condition must hold before its rule fires. The zero value is a few polls.
type delay int

const (
	// atOnce is for an event, or a condition with a delay of its own, such as a TTL.
	atOnce delay = iota + 1
	// deviceReads is a few polls, and two reads of the GPUs and ports, which are rarer on a large fleet.
	deviceReads
	// pastBurst is for what a healthy Instance shows during a burst of traffic.
	pastBurst
)

// related reports whether either rule explains the other.
func (r *rule) related(other *rule) bool {
	return slices.Contains(r.explains, other.name) || slices.Contains(other.explains, r.name)
}

var (
	// waits follow from too much work, and slowness from anything that slows an engine down.
	waits    = []string{queueBuildup, slowFirstToken}
	crowding = slices.Concat(waits, []string{hotInstance, slowDecode})
	slowness = slices.Concat(crowding, []string{kvPressure, preemption, cacheHitDrop})
)

// rules go from causes to symptoms: a rule explains only later ones, and outranks them. Three names
// come twice, first for the narrower case in which the condition is a cause.
var rules = [...]rule{
	{name: gpuFault, check: faultyGPU, delay: atOnce, explains: slices.Concat(slowness, []string{gpuThrottled, gpuStraggler, instanceStale, sourceDown})},
	{name: gpuThrottled, check: throttledGPU, delay: deviceReads, explains: slices.Concat(slowness, []string{gpuStraggler, gpuHot})},
	{name: gpuStraggler, check: stragglingGPU, delay: deviceReads, explains: slowness},
	{name: linkDegraded, check: degradedLink, delay: deviceReads, explains: slices.Concat(waits, []string{slowTransfer, hotInstance})},
	{name: hotInstance, check: oversent, delay: pastBurst, explains: slowness},
	{name: slowDecode, check: slowerThanPeers, explains: slowness, describes: true},
	{name: slowTransfer, check: slowCopy, explains: slices.Concat(waits, []string{hotInstance})},
	{name: kvPressure, check: fullCache, delay: pastBurst, explains: slowness},
	{name: preemption, check: preempting, explains: crowding},
	{name: cacheHitDrop, check: fewerHits, explains: crowding},
	{name: slowFirstToken, check: longPrefill, delay: pastBurst, explains: []string{hotInstance, queueBuildup}, describes: true},
	{name: hotInstance, check: busierThanPeers, delay: pastBurst, explains: crowding, describes: true},
	{name: queueBuildup, check: queueing, delay: pastBurst, explains: []string{slowFirstToken}},
	{name: slowDecode, check: slowTokens, delay: pastBurst},
	{name: slowFirstToken, check: slowFirstTokens, delay: pastBurst},
	{name: instanceStale, check: silent, delay: atOnce, explains: []string{sourceDown}, describes: true},
	{name: sourceDown, check: unreachable},
	{name: gpuHot, check: hotGPU, delay: deviceReads},
	{name: admission, check: refusing},
	{name: reportOld, check: oldReport, delay: atOnce},
	{name: unreadableField, check: unreadable, delay: atOnce},
}

func rankAt(index int) float64 { return float64(len(rules) - index) }

// sourceRank leads, since nothing behind a source that is down can be judged.
var sourceRank = rankAt(-1)

// rankAbove is just above a rule's findings.
func rankAbove(name string) float64 {
	return rankAt(slices.IndexFunc(rules[:], func(r rule) bool { return r.name == name })) + 0.99
}
