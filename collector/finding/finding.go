// Package finding says what is wrong, where and why.
//
// It starts from harm: requests fail, stand still, wait, or are slower than they should be. Those
// rules warn by themselves, as do hardware faults. Other conditions are only notes, unless they
// explain such harm on the same Instance.
//
// A rule is a function of the evidence about one Instance, in a file with its thresholds and its
// advice. The Assessor gathers that evidence from poll to poll, delays what the rules say, and folds
// each incident into one finding.
package finding

import (
	"slices"

	"servescope/collector/fleet"
)

// The rules' names are in the API, in metrics and in the thresholds file, so they never change.
const (
	instanceStale   = "instance_stale"
	sourceDown      = "source_down"
	poolEmpty       = "pool_empty"
	crashLoop       = "crash_loop"
	podStuck        = "pod_stuck"
	slowRevision    = "slow_revision"
	gpuFault        = "gpu_fault"
	gpuThrottled    = "gpu_throttled"
	gpuStraggler    = "gpu_straggler"
	gpuHot          = "gpu_hot"
	gpuShared       = "gpu_shared"
	cpuStarved      = "cpu_starved"
	linkDegraded    = "link_degraded"
	stalled         = "stalled"
	requestErrors   = "request_errors"
	transferStuck   = "transfer_stuck"
	frontendBound   = "frontend_bound"
	rankImbalance   = "rank_imbalance"
	configDrift     = "config_drift"
	acceptanceDrop  = "acceptance_drop"
	hotInstance     = "hot_instance"
	noTraffic       = "no_traffic"
	kvPressure      = "kv_pressure"
	preemption      = "preemption"
	cacheHitDrop    = "cache_hit_drop"
	queueBuildup    = "queue_buildup"
	slowFirstToken  = "slow_first_token"
	slowDecode      = "slow_decode"
	slowForLoad     = "slow_for_load"
	slowTransfer    = "slow_transfer"
	prefillBound    = "prefill_bound"
	decodeBound     = "decode_bound"
	sloBurn         = "slo_burn"
	admission       = "admission"
	reportOld       = "report_old"
	unreadableField = "unreadable_field"
)

// Rules are the names of all rules.
var Rules = ruleNames()

func ruleNames() []string {
	names := []string{poolEmpty, prefillBound, decodeBound, sloBurn}
	for i := range rules {
		names = append(names, rules[i].name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// A rule's check returns the zero Finding when it has nothing to say, and an Info one for a
// condition that hurts nobody by itself. The Rank that it gives, below 1, orders the places where it fires.
type rule struct {
	name  string
	check func(*evidence) fleet.Finding
	need  need
	delay delay
	// causes names the rules whose findings this one is the likely cause of. includes names those that
	// are part of the same incident, without following from it. Both fold under it.
	causes, includes []string
	// harmless marks a rule whose notes cause nothing. Only its warnings do.
	harmless bool
	// unexplained marks a finding that says how things are, and not why.
	unexplained bool
	// inTransition marks a rule that also applies while an Instance is starting or terminating.
	inTransition bool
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

func (r *rule) folds(name string) bool {
	return slices.Contains(r.causes, name) || slices.Contains(r.includes, name)
}

// related reports whether either rule folds under the other.
func (r *rule) related(other *rule) bool { return r.folds(other.name) || other.folds(r.name) }

var (
	// Too much work causes the overloadSymptoms. Anything that slows an engine causes the slowdownSymptoms.
	waits            = []string{queueBuildup, slowFirstToken}
	overloadSymptoms = plus(waits, hotInstance, slowDecode)
	slowdownSymptoms = plus(overloadSymptoms, slowForLoad, kvPressure, preemption, cacheHitDrop)
	// A device that is slow or gone can cause any of the deviceSymptoms.
	deviceSymptoms = plus(slowdownSymptoms, rankImbalance, configDrift, gpuShared, cpuStarved, slowRevision)
)

func plus(names []string, more ...string) []string { return slices.Concat(names, more) }

// rules go from causes to symptoms: a rule folds only later ones, and outranks them. Some names come
// twice, first for the narrower case.
var rules = [...]rule{
	{name: gpuFault, check: checkGPUFault, need: needsHardware, delay: atOnce, inTransition: true, causes: plus(deviceSymptoms, crashLoop, stalled, requestErrors, noTraffic, gpuThrottled, gpuStraggler, instanceStale, sourceDown), includes: []string{linkDegraded}},
	{name: crashLoop, check: checkCrashLoop, need: needsPod, delay: atOnce, inTransition: true, includes: []string{podStuck, sourceDown}},
	{name: podStuck, check: checkPodStuck, need: needsPod, inTransition: true},
	{name: stalled, check: checkStalled, need: needsSignal(fleet.Running), delay: atOnce, includes: plus(deviceSymptoms, requestErrors, transferStuck, frontendBound, slowTransfer, gpuStraggler)},
	{name: gpuThrottled, check: checkGPUThrottled, need: needsHardware, delay: deviceReads, causes: plus(deviceSymptoms, gpuStraggler, gpuHot)},
	{name: gpuStraggler, check: checkGPUStraggler, need: needsHardware, delay: deviceReads, causes: deviceSymptoms},
	{name: linkDegraded, check: checkLinkDegraded, need: needsHardware, delay: deviceReads, causes: plus(waits, slowTransfer, transferStuck, hotInstance)},
	{name: requestErrors, check: checkRequestErrors, need: needsOutcomes, includes: plus(slowdownSymptoms, transferStuck, slowTransfer, noTraffic, sourceDown)},
	{name: transferStuck, check: checkTransferStuck, need: needsSignal(fleet.DecodeTransferQueue, fleet.Deferred), causes: plus(waits, kvPressure, hotInstance, slowTransfer, frontendBound)},
	{name: hotInstance, check: checkRoutingSkew, need: withPeers(needsLoad, meanLoad), delay: pastBurst, causes: plus(slowdownSymptoms, rankImbalance, frontendBound), includes: []string{configDrift}},
	{name: gpuShared, check: checkGPUShared, need: needsHardware, delay: deviceReads, causes: slowdownSymptoms, includes: []string{configDrift, slowRevision}},
	{name: cpuStarved, check: checkCPUStarved, need: needsHardware, causes: plus(slowdownSymptoms, frontendBound), includes: []string{configDrift, admission, slowRevision}},
	{name: slowRevision, check: checkSlowRevision, need: needsRollout, includes: plus(slowdownSymptoms, configDrift, acceptanceDrop)},
	{name: configDrift, check: checkConfigDrift, need: withPeers(needsSignal(fleet.Running), meanLoad), delay: pastBurst, causes: plus(slowdownSymptoms, acceptanceDrop), harmless: true},
	{name: frontendBound, check: checkLatePages, need: needsEngine, includes: plus(waits, sourceDown, hotInstance, noTraffic), harmless: true},
	{name: frontendBound, check: checkFrontendBound, need: needsSignal(fleet.TTFT), delay: pastBurst, includes: plus(waits, hotInstance)},
	{name: rankImbalance, check: checkRankImbalance, need: needsSignal(fleet.Waiting), delay: pastBurst, causes: slowdownSymptoms},
	{name: acceptanceDrop, check: checkAcceptanceDrop, need: needsSignal(fleet.SpecDrafted), causes: slowdownSymptoms},
	{name: slowDecode, check: checkSlowerThanPeers, need: withPeers(needsTokenTimes, tokenTime), includes: slowdownSymptoms, unexplained: true},
	{name: slowForLoad, check: checkSlowForLoad, need: needsBaseline, delay: atOnce, includes: slowdownSymptoms, unexplained: true},
	{name: slowTransfer, check: checkSlowTransfer, need: needsSignal(fleet.TransferSeconds), causes: plus(waits, hotInstance)},
	{name: kvPressure, check: checkKVPressure, need: needsSignal(fleet.KVUsage), delay: pastBurst, causes: slowdownSymptoms, harmless: true},
	{name: preemption, check: checkPreemption, need: needsSignal(fleet.Preemptions), causes: overloadSymptoms},
	{name: cacheHitDrop, check: checkCacheHitDrop, need: needsSignal(fleet.HitQueries), causes: overloadSymptoms},
	{name: slowFirstToken, check: checkSlowPrefill, need: needsSignal(fleet.TTFT), delay: pastBurst, includes: overloadSymptoms, harmless: true, unexplained: true},
	{name: hotInstance, check: checkHotInstance, need: withPeers(needsLoad, meanLoad), delay: pastBurst, includes: overloadSymptoms, harmless: true},
	{name: queueBuildup, check: checkQueueBuildup, need: needsLoad, delay: pastBurst, causes: []string{slowFirstToken}, includes: []string{slowDecode}, harmless: true},
	{name: slowDecode, check: checkSlowDecode, need: needsTokenTimes, delay: pastBurst, includes: []string{slowFirstToken}, unexplained: true},
	{name: slowFirstToken, check: checkSlowFirstToken, need: needsSignal(fleet.TTFT), delay: pastBurst, unexplained: true},
	{name: instanceStale, check: checkInstanceStale, need: needsLiveness, delay: atOnce, includes: []string{sourceDown, noTraffic}},
	{name: sourceDown, check: checkSourceDown, need: needsNothing},
	{name: noTraffic, check: checkNoTraffic, need: withPeers(needsSignal(fleet.Running), idleTime)},
	{name: gpuHot, check: checkGPUHot, need: needsHardware, delay: deviceReads},
	{name: admission, check: checkAdmission, need: needsHardware},
	{name: reportOld, check: checkReportOld, need: needsListing, delay: atOnce},
	{name: unreadableField, check: checkUnreadableField, need: needsListing, delay: atOnce},
}

func rankAt(index int) float64 { return float64(len(rules) - index) }

// sourceRank is the highest, since nothing behind a source that is down can be judged.
var sourceRank = rankAt(-1)

// rankAbove is just above a rule's findings.
func rankAbove(name string) float64 {
	return rankAt(slices.IndexFunc(rules[:], func(r rule) bool { return r.name == name })) + 0.99
}
