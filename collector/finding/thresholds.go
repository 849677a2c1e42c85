package finding

import (
	"math"
	"time"

	"servescope/collector/fleet"
)

// Thresholds are the numbers that the rules go by. Get them from Defaults or ReadThresholds.
type Thresholds struct {
	fireAfterS, clearAfterS float64
	burstS, averageOverS    float64
	disabled                map[string]bool

	vanishedForS                        float64
	hotFactor, hotRequests              float64
	hotKVGap, hotWaiting                float64
	kvUsage, preemptionReads            float64
	queueWaiting, queueP95S             float64
	firstTokenP95S                      float64
	perTokenP95S, perTokenFactor        float64
	hitShareKept                        float64
	copyShare, copyFactor, copyAtLeastS float64
	heat                                fleet.HeatLimits
	heatHysteresisC                     float64
	throttleTimes, throttleWithinS      float64
	stragglerClock, stragglerUsage      float64
	faultForS                           float64
	linkDownS, linkFlaps, linkWithinS   float64
}

// Defaults returns the Thresholds for sources that are read at this interval. Delays last a few
// polls, but no longer than at the usual interval.
func Defaults(poll time.Duration) *Thresholds {
	polls := func(n float64) float64 { return n * min(poll, 3*time.Second).Seconds() }
	return &Thresholds{
		fireAfterS: polls(5), clearAfterS: polls(10), burstS: polls(30), averageOverS: polls(20),
		disabled:     map[string]bool{},
		vanishedForS: 900,
		hotFactor:    2, hotRequests: 5, hotKVGap: 0.3, hotWaiting: 5,
		kvUsage: 0.9, preemptionReads: 3,
		queueWaiting: 5, queueP95S: 1,
		firstTokenP95S: 2,
		perTokenP95S:   0.2, perTokenFactor: 1.5,
		hitShareKept: 0.5,
		copyShare:    0.25, copyFactor: 2, copyAtLeastS: 0.1,
		heat: fleet.UsualHeatLimits, heatHysteresisC: 2,
		throttleTimes: 6, throttleWithinS: 600,
		stragglerClock: 0.75, stragglerUsage: 0.5,
		faultForS: 3600,
		linkDownS: 240, linkFlaps: 3, linkWithinS: 600,
	}
}

// setting is one number of the thresholds file.
type setting struct {
	section, key string
	value        *float64
	least, most  float64
}

func (t *Thresholds) settings() []setting {
	const day, many = 86400, math.MaxInt32
	return []setting{
		{"delays", "fire_after_seconds", &t.fireAfterS, 0, day},
		{"delays", "clear_after_seconds", &t.clearAfterS, 0, day},
		{"delays", "burst_seconds", &t.burstS, 0, day},
		{"delays", "average_over_seconds", &t.averageOverS, 0, day},
		{instanceStale, "vanished_for_seconds", &t.vanishedForS, 0, day},
		{hotInstance, "load_factor", &t.hotFactor, 1.1, many},
		{hotInstance, "requests", &t.hotRequests, 1, many},
		{hotInstance, "kv_gap", &t.hotKVGap, 0.01, 1},
		{hotInstance, "waiting", &t.hotWaiting, 0, many},
		{kvPressure, "usage", &t.kvUsage, 0.1, 1},
		{preemption, "reads", &t.preemptionReads, 1, maxOccurrences},
		{queueBuildup, "waiting", &t.queueWaiting, 0, many},
		{queueBuildup, "p95_seconds", &t.queueP95S, 0.001, day},
		{slowFirstToken, "p95_seconds", &t.firstTokenP95S, 0.001, day},
		{slowDecode, "p95_seconds", &t.perTokenP95S, 0.001, day},
		{slowDecode, "peer_factor", &t.perTokenFactor, 1.1, many},
		{cacheHitDrop, "share_kept", &t.hitShareKept, 0.01, 0.99},
		{slowTransfer, "share_of_ttft", &t.copyShare, 0.01, 1},
		{slowTransfer, "peer_factor", &t.copyFactor, 1.1, many},
		{slowTransfer, "at_least_seconds", &t.copyAtLeastS, 0, day},
		{gpuHot, "warning_celsius", &t.heat.WarningC, 30, 125},
		{gpuHot, "critical_celsius", &t.heat.CriticalC, 30, 125},
		{gpuHot, "hysteresis_celsius", &t.heatHysteresisC, 0, 20},
		{gpuThrottled, "times", &t.throttleTimes, 1, maxOccurrences},
		{gpuThrottled, "within_seconds", &t.throttleWithinS, 1, day},
		{gpuStraggler, "clock_share", &t.stragglerClock, 0.01, 0.99},
		{gpuStraggler, "usage_share", &t.stragglerUsage, 0.01, 0.99},
		{gpuFault, "remembered_seconds", &t.faultForS, 1, 30 * day},
		{linkDegraded, "down_seconds", &t.linkDownS, 0, day},
		{linkDegraded, "flaps", &t.linkFlaps, 1, maxOccurrences},
		{linkDegraded, "within_seconds", &t.linkWithinS, 1, day},
	}
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
