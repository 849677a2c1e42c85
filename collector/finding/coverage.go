package finding

import (
	"slices"

	"servescope/collector/fleet"
)

const (
	gpuHealth  = "GPU health"
	cpuWaits   = "CPU waits"
	hostSource = "servescope-agent or exporters"
)

// topics group the rules for the all-clear, which says on how many Instances each was checked.
var topics = [...]struct {
	name  string
	rules []string
	need  need
	// lacks says what an Instance needs to be checked. Where no engine is scraped, one that is byEngine needs that first.
	lacks    string
	byEngine bool
	// exempt is true of an Instance on which there is nothing to check.
	exempt func(*evidence) bool
}{
	{name: "liveness", rules: []string{instanceStale, sourceDown}, need: needsLiveness, lacks: "a source that answers"},
	{name: "hangs", rules: []string{stalled}, need: needsSignal(fleet.Progress, fleet.OutputTokens), lacks: "token counters", byEngine: true, exempt: isRouter},
	{name: "errors", rules: []string{requestErrors}, need: needsOutcomes, lacks: "error counters, or --proxy-log", byEngine: true},
	{name: "queues", rules: []string{queueBuildup, hotInstance}, need: needsLoad, lacks: "engine metrics or a Proxy", exempt: isRouter},
	{name: "latency", rules: []string{slowFirstToken, slowDecode}, need: needsSignal(fleet.TTFT, fleet.TPOT), lacks: "latency metrics", byEngine: true, exempt: listsBackends},
	{name: "speed at this load", rules: []string{slowForLoad}, need: needsBaseline, lacks: "3 minutes of steady decoding", byEngine: true, exempt: isRouter},
	{name: "KV cache", rules: []string{kvPressure, preemption}, need: needsSignal(fleet.KVUsage), lacks: "KV metrics", byEngine: true, exempt: isRouter},
	{name: gpuHealth, rules: []string{gpuFault, gpuThrottled}, need: needsGPUHealth, lacks: hostSource, exempt: hasNoGPU},
	{name: cpuWaits, rules: []string{cpuStarved}, need: needsCPUWait, lacks: hostSource},
	{name: "network links", rules: []string{linkDegraded}, need: needsPorts, lacks: hostSource},
}

func isRouter(e *evidence) bool { return e.Role() == fleet.RoleRouter }

func listsBackends(e *evidence) bool { return e.RouterTarget() != nil }

func hasNoGPU(e *evidence) bool {
	return (e.Machine.GPUs.Known || listsBackends(e)) && len(e.Machine.GPUs.Devices) == 0
}

// needsGPUHealth is stricter than the GPU rules, which also use the temperatures that any agent sends.
func needsGPUHealth(e *evidence) availability {
	gpus := e.Machine.GPUs.Devices
	return min(needsHardware(e), availableIf(len(gpus) > 0 && gpus[0].Clock.Throttles != nil, true))
}

func needsCPUWait(e *evidence) availability { return availableIf(e.metrics[cpuLack].IsKnown(), true) }

func needsPorts(e *evidence) availability {
	return min(needsHardware(e), availableIf(len(e.ports) > 0, true))
}

func newChecks() []fleet.Check {
	checks := make([]fleet.Check, len(topics))
	for i, topic := range topics {
		checks[i] = fleet.Check{Name: topic.name, Needs: topic.lacks}
	}
	return checks
}

func countChecks(checks []fleet.Check, e *evidence) {
	for i := range topics {
		topic := &topics[i]
		if e.State == fleet.Gone || e.InTransition() || topic.exempt != nil && topic.exempt(e) {
			continue
		}
		switch checks[i].Applies++; {
		case len(e.limits.disabled) > 0 && slices.ContainsFunc(topic.rules, func(rule string) bool { return e.limits.disabled[rule] }):
			checks[i].Needs = "a rule that is disabled for the model"
		case topic.need(e) == observed:
			checks[i].Checked++
		case topic.name == gpuHealth && e.Report.Exporters != "" && e.Machine.GPUs.Known && e.Reporting():
			checks[i].Needs = "throttle reasons from the GPU exporter"
		case topic.name == cpuWaits && e.Machine.Engines.Known && e.Reporting() && engineProcessOf(e.Instance) == nil:
			checks[i].Needs = "the engine's process, which is not found on its host"
		}
	}
}

// finishChecks leaves out what applies to no Instance, and counts disabled rules as not checked.
func finishChecks(checks []fleet.Check, l *limits, hasEngines bool) []fleet.Check {
	for i, topic := range topics {
		if topic.byEngine && !hasEngines {
			checks[i].Needs = "engine metrics"
		}
		if off := slices.IndexFunc(topic.rules, func(rule string) bool { return l.disabled[rule] }); off >= 0 {
			checks[i].Checked, checks[i].Needs = 0, "the disabled rule "+topic.rules[off]
		}
	}
	return slices.DeleteFunc(checks, func(c fleet.Check) bool { return c.Applies == 0 })
}
