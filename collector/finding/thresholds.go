package finding

import (
	"cmp"
	"math"
	"reflect"
	"strconv"
	"time"
)

// Thresholds are the numbers that the rules go by. Get them from Defaults or ReadThresholds.
type Thresholds struct{ limits limits }

// limits has a section for each rule, whose type is in that rule's file. Each field's tags give its
// key in the thresholds file, its default, and its range. Without min and max, that is 0 and up.
type limits struct {
	Delays         delayLimits          `yaml:"delays"`
	InstanceStale  instanceStaleLimits  `yaml:"instance_stale"`
	CrashLoop      crashLoopLimits      `yaml:"crash_loop"`
	PodStuck       podStuckLimits       `yaml:"pod_stuck"`
	SlowRevision   slowRevisionLimits   `yaml:"slow_revision"`
	Stalled        stalledLimits        `yaml:"stalled"`
	RequestErrors  requestErrorsLimits  `yaml:"request_errors"`
	SlowForLoad    slowForLoadLimits    `yaml:"slow_for_load"`
	TransferStuck  transferStuckLimits  `yaml:"transfer_stuck"`
	FrontendBound  frontendBoundLimits  `yaml:"frontend_bound"`
	RankImbalance  rankImbalanceLimits  `yaml:"rank_imbalance"`
	AcceptanceDrop acceptanceDropLimits `yaml:"acceptance_drop"`
	ConfigDrift    configDriftLimits    `yaml:"config_drift"`
	NoTraffic      noTrafficLimits      `yaml:"no_traffic"`
	GPUShared      gpuSharedLimits      `yaml:"gpu_shared"`
	CPUStarved     cpuStarvedLimits     `yaml:"cpu_starved"`
	HotInstance    hotInstanceLimits    `yaml:"hot_instance"`
	KVPressure     kvPressureLimits     `yaml:"kv_pressure"`
	Preemption     preemptionLimits     `yaml:"preemption"`
	QueueBuildup   queueBuildupLimits   `yaml:"queue_buildup"`
	SlowFirstToken firstTokenLimits     `yaml:"slow_first_token"`
	SlowDecode     slowDecodeLimits     `yaml:"slow_decode"`
	CacheHitDrop   cacheHitDropLimits   `yaml:"cache_hit_drop"`
	SlowTransfer   slowTransferLimits   `yaml:"slow_transfer"`
	GPUHot         gpuHotLimits         `yaml:"gpu_hot"`
	GPUThrottled   gpuThrottledLimits   `yaml:"gpu_throttled"`
	GPUStraggler   gpuStragglerLimits   `yaml:"gpu_straggler"`
	GPUFault       gpuFaultLimits       `yaml:"gpu_fault"`
	LinkDegraded   linkDegradedLimits   `yaml:"link_degraded"`
	SLOBurn        sloBurnLimits        `yaml:"slo_burn"`
	Headroom       headroomLimits       `yaml:"headroom"`

	disabled map[string]bool
	// given has each "section.key" that the operator has set to another value than its default.
	given   map[string]bool
	slos    []objective
	byModel []modelLimits
}

// defaultPoll is the interval for which the default delays are given.
const defaultPoll = 3 * time.Second

// Defaults returns the Thresholds for sources that are read at this interval. A shorter interval
// shortens the delays in step.
func Defaults(poll time.Duration) *Thresholds {
	t := &Thresholds{limits{disabled: map[string]bool{}, given: map[string]bool{}}}
	for _, s := range t.limits.settings() {
		if *s.value = s.fallback; s.section == "delays" {
			*s.value = s.fallback / defaultPoll.Seconds() * min(poll, defaultPoll).Seconds()
		}
	}
	return t
}

// setting is one number of the thresholds file.
type setting struct {
	section, key          string
	value                 *float64
	fallback, least, most float64
}

func (l *limits) settings() (all []setting) {
	for section, fields := range reflect.ValueOf(l).Elem().Fields() {
		if !section.IsExported() {
			continue
		}
		for field, value := range fields.Fields() {
			number := func(tag string) float64 {
				n, _ := strconv.ParseFloat(field.Tag.Get(tag), 64) // an absent tag is 0
				return n
			}
			all = append(all, setting{
				section: section.Tag.Get("yaml"), key: field.Tag.Get("yaml"), value: value.Addr().Interface().(*float64),
				fallback: number("default"), least: number("min"), most: cmp.Or(number("max"), math.MaxInt32),
			})
		}
	}
	return all
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
