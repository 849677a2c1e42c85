package trend

import (
	"cmp"
	"fmt"
	"slices"

	"servescope/collector/fleet"
	"servescope/views/chart"
)

var (
	percentAxis  = chart.Axis{Unit: "%", Max: 100}
	requestsAxis = chart.Axis{Unit: "requests", Whole: true}
)

var (
	cpu = Spec{
		Name: "cpu", title: "CPU average", axis: percentAxis, explain: explainResources,
		lines: []lineReader{line("CPU", fleet.CPUPercent)},
	}
	memory = Spec{
		Name: "memory", title: "Memory used", axis: percentAxis, explain: explainResources,
		lines: []lineReader{line("Memory", fleet.MemoryPercent)},
	}
	gpu = Spec{
		Name: "gpu", title: "GPU average", axis: percentAxis, explain: explainGPUs, applies: expectsGPUs,
		lines: []lineReader{meanAndParts(line("Mean", fleet.GPUPercent), fleet.EachGPUPercent)},
	}
	gpuMemory = Spec{
		Name: "gpu_memory", title: "GPU memory used", axis: percentAxis, explain: onlyPerInstance(explainGPUs),
		lines: []lineReader{line("GPU memory", fleet.GPUMemoryPercent)},
	}
	gpuTemperature = Spec{
		Name: "gpu_temperature", title: "GPU temperature", axis: chart.Axis{Unit: "°C", Max: 100}, explain: onlyPerInstance(explainGPUs),
		lines: []lineReader{parts(fleet.EachGPUCelsius, chart.Normal)},
	}
	gpuClock = Spec{
		Name: "gpu_clock", title: "GPU clock", axis: chart.Axis{Unit: "MHz"}, explain: onlyPerInstance(explainGPUClock),
		lines: []lineReader{spread("Clock", fleet.GPUClockMHz)},
	}
	gpuPower = Spec{
		Name: "gpu_power", title: "GPU power", axis: chart.Axis{Unit: "W"}, explain: onlyPerInstance(explainGPUPower),
		lines: []lineReader{spread("Power", fleet.GPUPowerWatts)},
	}
	cpuWait = Spec{
		Name: "cpu_wait", title: "Engine's wait for CPU", axis: percentAxis, explain: onlyPerInstance(explainCPUWait),
		lines: []lineReader{line("Waiting for a core", fleet.CPUWaitPercent), dashed(line("Throttled", fleet.CPUThrottledPercent))},
	}
	network = Spec{
		Name: "network", title: "Network", axis: chart.Axis{Unit: "Mbps"}, explain: explainResources,
		lines: []lineReader{
			line("RX", fleet.NetworkRx), line("TX", fleet.NetworkTx),
			line("RDMA RX", fleet.RDMARx), line("RDMA TX", fleet.RDMATx),
		},
	}
	liveness = Spec{
		Name: "liveness", title: "Alive and stale", axis: chart.Axis{Unit: "count", Whole: true}, explain: explainLiveness,
		lines: []lineReader{line("Alive", fleet.AliveInstances), line("Stale", fleet.StaleInstances)},
	}
	load = Spec{
		Name: "load", title: "Load", axis: requestsAxis, explain: explainLoad,
		lines: []lineReader{line("In flight", fleet.InflightRequests), dashed(line("Pending prefill", fleet.PendingPrefills))},
	}

	hostCharts = []Spec{cpu, memory, gpu, gpuMemory, gpuTemperature, gpuClock, gpuPower, cpuWait, network, liveness, load}
)

// spread reads a Metric that is kept for the lowest and the highest GPU, or for the only one.
func spread(label string, metric fleet.Metric) lineReader {
	labels := map[string]string{fleet.MinPart: "Lowest GPU", fleet.MaxPart: "Highest GPU"}
	return func(r reader) ([]chart.Line, error) {
		lines, err := parts(metric, chart.Normal)(r)
		for i := range lines {
			if lines[i].Label == fleet.MinPart {
				lines[i].Weight = chart.Dashed // it often lies on the other
			}
			lines[i].Label = cmp.Or(labels[lines[i].Label], label)
		}
		return lines, err
	}
}

// ForOverview returns the overview's charts: those of CacheRoute's console if there is a Proxy, and otherwise
// those of the sources that there are.
func ForOverview(s Subject) []Spec {
	switch {
	case len(s.ObservedProxies()) > 0:
		return []Spec{cpu, memory, gpu, network, liveness, load}
	case s.Engines() == nil:
		return []Spec{cpu, memory, gpu, network, liveness}
	case len(s.Agents) > 0 && s.Summary.WithReport > 0:
		return []Spec{ttft, throughput, queue, gpu, cpu, memory, network, liveness}
	case s.Summary.GPUs > 0:
		return []Spec{ttft, throughput, queue, kvUsage, gpu, liveness}
	}
	return []Spec{ttft, throughput, queue, kvUsage, hitRate, liveness}
}

// ForInstancePage returns the charts that lead an Instance's page, and the rest of its engine's and its host's.
func ForInstancePage(s Subject) (leading, ofEngine, ofHost []Spec) {
	ofHost = ForInstance(s)
	if s.Instance.Engine == nil && !s.Instance.Can(fleet.ReportMetrics) {
		return ofHost, nil, nil
	}
	leading = []Spec{ttft, tpot, errorRate, throughput, queue, kvUsage}
	isLeading := func(spec Spec) bool { return slices.ContainsFunc(leading, spec.is) }
	for _, spec := range []Spec{gpu, cpu, requests, hitRate} {
		if len(leading) < leadingCharts && (spec.OfEngines() || slices.ContainsFunc(ofHost, spec.is)) {
			leading = append(leading, spec)
		}
	}
	return leading, slices.DeleteFunc(slices.Clone(engineCharts), isLeading), slices.DeleteFunc(ofHost, isLeading)
}

// leadingCharts fill two rows of a wide screen.
const leadingCharts = 8

func (spec Spec) is(other Spec) bool { return spec.Name == other.Name }

// ForInstance returns an Instance's router and host charts, without those that cannot apply to it.
func ForInstance(s Subject) []Spec {
	if !s.Instance.HasHostSource() {
		return nil
	}
	m, specs := s.Instance.Machine, []Spec{gpu}
	if len(m.GPUs.Devices) > 0 {
		specs = append(specs, gpuTemperature, gpuMemory)
		// The stock agent reports no clocks. A GPU that has stopped answering keeps its chart.
		if slices.ContainsFunc(m.GPUs.Devices, func(g fleet.GPU) bool { return g.Clock.MHz.IsKnown() || g.Lost || !g.SilentSince.IsZero() }) {
			specs = append(specs, gpuClock)
		}
		specs = append(specs, gpuPower)
	}
	specs = append(specs, cpu)
	// So does an engine that has ended, if the Instance is expected to have one.
	if len(m.Engines.Devices) > 0 || m.Engines.Known && (s.Instance.Can(fleet.ReportMetrics) || s.Instance.Can(fleet.ReportLoad)) {
		specs = append(specs, cpuWait)
	}
	specs = append(specs, memory, network)
	// Each exporter reports only a part of a host.
	if s.Instance.Report.Exporters != "" {
		hasHost := m.Memory.TotalMiB.IsKnown() || m.CPU.Threads.IsKnown()
		specs = slices.DeleteFunc(specs, func(spec Spec) bool {
			return !hasHost && slices.Contains([]string{cpu.Name, memory.Name, network.Name}, spec.Name) || len(m.GPUs.Devices) == 0 && spec.Name == gpu.Name
		})
	}
	if s.Instance.Can(fleet.ReportLoad) {
		specs = slices.Concat([]Spec{load}, specs, []Spec{liveness})
	}
	return specs
}

func explainLiveness(s Subject) (note string, empty []string) {
	if s.Instance != nil {
		return "1 while alive", nil
	}
	for _, status := range s.Statuses() {
		if s.Summary.Alive == 0 && status.Lists != "" && !status.Health.Up() {
			return "", []string{"No data: " + status.Place().Name + " " + status.Failure() + "."}
		}
	}
	return "", nil
}

// noneAlive explains an empty chart of the fleet whatever its metric, or returns nil.
func noneAlive(s Subject) []string {
	if _, unreachable := explainLiveness(s); unreachable != nil || s.Instance != nil || s.Summary.Alive > 0 {
		return unreachable
	}
	return []string{"No data: no Instance is alive."}
}

func explainResources(s Subject) (note string, empty []string) {
	switch in := s.Instance; {
	case noneAlive(s) != nil:
		return "", noneAlive(s)
	case in == nil && s.Summary.Reporting == 0:
		return "", []string{"No resource reports. Run a resource agent on each host."}
	case in == nil:
		return partial(s.Summary.Reporting, s.Summary.ExpectedToReport), nil
	case !in.Report.Exists():
		return "", []string{"No resource report. Run a resource agent or an exporter on its host."}
	case !in.Reporting():
		return "", []string{"No recent resource report. A longer range may show earlier ones."}
	}
	return "", nil
}

// expectsGPUs is false for hosts that are read directly and have no GPU.
func expectsGPUs(s Subject) bool {
	if s.Instance != nil {
		return s.Instance.Can(fleet.ReportLoad) || s.Instance.GPUSet().Count > 0 || !s.Instance.Reporting()
	}
	return len(s.Proxies) > 0 || s.Summary.GPUs > 0 || s.Summary.Reporting == 0
}

func explainGPUs(s Subject) (note string, empty []string) {
	if _, empty = explainResources(s); empty != nil {
		return "", empty
	}
	instances := s.Instances
	if s.Instance != nil {
		instances = []*fleet.Instance{s.Instance}
	}
	var alive, reporting int
	var why string
	for _, in := range instances {
		if in.State == fleet.Alive && in.HasHostSource() {
			alive++
		}
		if in.Reporting() && in.Report.GPUPct.IsKnown() {
			reporting++
		} else if in.Reporting() {
			why = cmp.Or(why, in.Machine.GPUs.Why)
		}
	}
	if reporting == 0 {
		return "", []string{"No GPU readings: " + cmp.Or(why, "no GPU reports its utilisation") + "."}
	}
	return partial(reporting, alive), nil
}

func explainGPUClock(s Subject) (note string, empty []string) {
	return explainGPUReading(s, "no GPU reports its clock, which takes servescope-agent or an exporter", "top clock %.0f MHz",
		func(gpu fleet.GPU) (now, limit fleet.Reading) { return gpu.Clock.MHz, gpu.Clock.MaxMHz })
}

func explainGPUPower(s Subject) (note string, empty []string) {
	return explainGPUReading(s, "no GPU reports its power", "limit %.0f W",
		func(gpu fleet.GPU) (now, limit fleet.Reading) { return gpu.PowerW, gpu.PowerLimitW })
}

// explainGPUReading notes the coverage of a reading or, if that is complete, a limit that all GPUs share.
func explainGPUReading(s Subject, absent, limitFormat string, read func(fleet.GPU) (now, limit fleet.Reading)) (note string, empty []string) {
	if _, empty = explainResources(s); empty != nil {
		return "", empty
	}
	gpus := s.Instance.Machine.GPUs
	var readings, limits fleet.Tally
	for _, gpu := range gpus.Devices {
		now, limit := read(gpu)
		readings.Add(now)
		limits.Add(limit)
	}
	switch limit, known := limits.Max().Get(); {
	case readings.Reporting == 0:
		return "", []string{"No GPU readings: " + cmp.Or(gpus.Why, absent) + "."}
	case readings.Reporting == readings.Of && known && limits.Min() == limits.Max():
		return fmt.Sprintf(limitFormat, limit), nil
	}
	return partial(readings.Reporting, readings.Of), nil
}

func explainCPUWait(s Subject) (note string, empty []string) {
	if _, empty = explainResources(s); empty != nil {
		return "", empty
	}
	engines, all := s.Instance.EngineProcesses(), s.Instance.Machine.Engines
	switch {
	case !all.Known:
		return "", []string{"Engines are unknown: " + cmp.Or(all.Why, "run servescope-agent on its host, or scrape cAdvisor") + "."}
	case len(engines) == 0:
		return "", []string{"No inference server of a known kind runs on its host."}
	case len(engines) > 1:
		note = fmt.Sprintf("worst of %d engines", len(engines))
	}
	if engines[0].Note != "" {
		return note, []string{"No samples in this range. About its engine: " + engines[0].Note + "."}
	}
	return note, []string{"No samples in this range. An idle engine has none."}
}

func explainLoad(s Subject) (note string, empty []string) {
	proxies := s.ObservedProxies()
	switch {
	case len(proxies) == 0:
		return "", []string{"Load is counted by a Proxy. Add one with --proxy."}
	case s.Summary.Inflight.Reporting == 0 && slices.ContainsFunc(proxies, func(p *fleet.Proxy) bool { return p.Older }):
		return "", []string{"This older Proxy build does not count load. Upgrade CacheRoute to see it."}
	case s.Instance != nil:
		return "", nil
	}
	return partial(s.Summary.Inflight.Reporting, s.Summary.Inflight.Of), noneAlive(s)
}

func onlyPerInstance(explain func(Subject) (string, []string)) func(Subject) (string, []string) {
	return func(s Subject) (string, []string) {
		if s.Instance == nil {
			return "", []string{"This is kept for each Instance, not for the fleet. Name one with instance=."}
		}
		return explain(s)
	}
}

// partial words the coverage of a total, and is empty for a complete one.
func partial(reporting, of int) string {
	if reporting == of {
		return ""
	}
	return fmt.Sprintf("%d of %d reporting", reporting, of)
}
