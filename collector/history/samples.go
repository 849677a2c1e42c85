package history

import (
	"slices"
	"strconv"

	"servescope/collector/fleet"
)

// With more than maxGPUSeries GPUs in the fleet, each Instance stores only the minimum and maximum of
// its GPUs, in place of a series for each.
const maxGPUSeries = 2048

// sampleSet collects one poll's samples. A missing Reading adds no sample, which leaves a gap.
type sampleSet []fleet.Sample

func (b *sampleSet) add(scope fleet.Scope, metric fleet.Metric, r fleet.Reading) {
	b.addPart(scope, metric, "", r)
}

func (b *sampleSet) addPart(scope fleet.Scope, metric fleet.Metric, part string, r fleet.Reading) {
	if v, ok := r.Get(); ok {
		*b = append(*b, fleet.Sample{Metric: metric, Scope: scope, Part: part, Value: v})
	}
}

// addMinMax adds the minimum and maximum of parts that are too many to store one by one.
func (b *sampleSet) addMinMax(scope fleet.Scope, metric fleet.Metric, parts fleet.Tally) {
	b.addPart(scope, metric, fleet.MinPart, parts.Min())
	b.addPart(scope, metric, fleet.MaxPart, parts.Max())
}

func (b *sampleSet) addHost(scope fleet.Scope, cpuPct, gpuPct fleet.Reading, memory fleet.Memory, network, rdma fleet.Traffic) {
	b.add(scope, fleet.CPUPercent, cpuPct)
	b.add(scope, fleet.MemoryPercent, memory.UsedPct())
	b.add(scope, fleet.GPUPercent, gpuPct)
	b.add(scope, fleet.NetworkRx, network.RxMbps)
	b.add(scope, fleet.NetworkTx, network.TxMbps)
	b.add(scope, fleet.RDMARx, rdma.RxMbps)
	b.add(scope, fleet.RDMATx, rdma.TxMbps)
}

// newSamples appends the values in next that were read after previous, which may be nil. Repeating an
// old value would draw a flat line through an outage.
func newSamples(b sampleSet, previous, next *fleet.Snapshot) sampleSet {
	if previous == nil {
		previous = &fleet.Snapshot{}
	}
	changed := slices.ContainsFunc(next.ObservedProxies(), func(p *fleet.Proxy) bool {
		before := previous.Proxy(p.Name)
		return p.Health.Up() && (before == nil || !before.Health.ReadAt.Equal(p.Health.ReadAt))
	})
	for _, in := range next.Instances {
		before := previous.Instance(in.Key)
		if before == nil {
			before = &fleet.Instance{}
		}
		if !in.Outdated() && !in.Liveness.ReadAt.Equal(before.Liveness.ReadAt) {
			changed = true
			b.addLoad(in)
		}
		// The report is checked separately: an agent that is read directly updates more often than a
		// Proxy whose polling has been slowed down.
		if in.Reporting() && (in.Report.Stamp != before.Report.Stamp || in.Report.DevicesStamp != before.Report.DevicesStamp) {
			changed = true
			b.addReport(before, in, next.Summary.GPUs <= maxGPUSeries)
		}
	}
	b.addEngines(previous, next)
	if changed {
		b.addSummary(fleet.WholeFleet, next.Summary)
	}
	return b
}

func (b *sampleSet) addSummary(scope fleet.Scope, total fleet.Summary) {
	b.addHost(scope, total.CPUPct, total.GPUPct, total.Memory, total.Network, total.RDMA)
	b.add(scope, fleet.AliveInstances, fleet.Known(float64(total.Alive)))
	b.add(scope, fleet.StaleInstances, fleet.Known(float64(total.Stale)))
	b.add(scope, fleet.InflightRequests, total.Inflight.Sum())
	b.add(scope, fleet.PendingPrefills, total.PendingPrefill.Sum())
}

func (b *sampleSet) addLoad(in *fleet.Instance) {
	scope := in.Scope()
	alive := 0.0
	if in.State == fleet.Alive {
		alive = 1
	}
	b.add(scope, fleet.AliveInstances, fleet.Known(alive))
	b.add(scope, fleet.InflightRequests, in.Load.Inflight)
	b.add(scope, fleet.PendingPrefills, in.Load.PendingPrefill)
}

func (b *sampleSet) addReport(before, in *fleet.Instance, eachGPU bool) {
	scope, m := in.Scope(), in.Machine
	if in.Report.Stamp != before.Report.Stamp {
		b.addHost(scope, m.CPU.UsagePct, in.Report.GPUPct, m.Memory, m.Network, m.RDMA)
		b.add(scope, fleet.GPUMemoryPercent, in.Report.GPUMemory.UsedPct())
	}
	if in.Report.DevicesStamp == before.Report.DevicesStamp {
		return
	}
	b.addEngineProcesses(in)
	var heat, clock, power fleet.Tally
	for _, gpu := range m.GPUs.Devices {
		heat.Add(gpu.TemperatureC)
		clock.Add(gpu.Clock.MHz)
		power.Add(gpu.PowerW)
		if eachGPU {
			part := "GPU " + strconv.Itoa(gpu.Index)
			b.addPart(scope, fleet.EachGPUPercent, part, gpu.UsagePct)
			b.addPart(scope, fleet.EachGPUCelsius, part, gpu.TemperatureC)
		}
	}
	if !eachGPU {
		b.addMinMax(scope, fleet.EachGPUPercent, m.GPUUsagePct())
		b.addMinMax(scope, fleet.EachGPUCelsius, heat)
	}
	b.addSpread(scope, fleet.GPUClockMHz, clock)
	b.addSpread(scope, fleet.GPUPowerWatts, power)
}

// addSpread shows one GPU that falls behind the others, in two series however many there are.
func (b *sampleSet) addSpread(scope fleet.Scope, metric fleet.Metric, gpus fleet.Tally) {
	if gpus.Of == 1 {
		b.add(scope, metric, gpus.Mean())
	} else {
		b.addMinMax(scope, metric, gpus)
	}
}

func (b *sampleSet) addEngineProcesses(in *fleet.Instance) {
	var wait, throttled fleet.Tally
	for _, engine := range in.EngineProcesses() {
		wait.Add(engine.CPUWait)
		if engine.LimitCores.IsKnown() || engine.PID == 0 { // a container is reported only if it has a limit
			throttled.Add(engine.Throttled)
		}
	}
	b.add(in.Scope(), fleet.CPUWaitPercent, wait.Max().Times(100))
	b.add(in.Scope(), fleet.CPUThrottledPercent, throttled.Max().Times(100))
}
