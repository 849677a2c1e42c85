package trend

import (
	"servescope/collector/fleet"
	"servescope/collector/timeseries"
	"servescope/views/chart"
)

// A measure is the one line of a chart by which replicas are compared.
type measure struct {
	// name is for a picker, and title for the chart.
	name, title string
	line        lineReader
	// beside are further lines of the Instance itself.
	beside []lineReader
	// now is the present value, in the chart's unit. Only a measure that has it has a heatmap.
	now func(*fleet.Instance) fleet.Reading
	// Values under floor are all alike. lowIsOdd marks a measure in which too little is a sign of trouble too.
	floor    float64
	lowIsOdd bool
}

// measures go by the names of their charts.
var measures = map[string]measure{
	"tpot": {
		name: "TPOT", title: "TPOT mean, 1 min", line: meanLatency(fleet.TPOT), beside: []lineReader{expectedTPOT},
		now: ofMinute(1000, (*fleet.ActivityView).Mean, fleet.TPOT), floor: 1,
	},
	"ttft": {
		name: "TTFT", title: "TTFT mean, 1 min", line: meanLatency(fleet.TTFT),
		now: ofMinute(1000, (*fleet.ActivityView).Mean, fleet.TTFT), floor: 50,
	},
	"e2e":        {title: "E2E latency mean, 1 min", line: meanLatency(fleet.E2E)},
	"queue_time": {title: "Queue time mean, 1 min", line: meanLatency(fleet.QueueTime)},
	"errors": {
		name: "Errors", title: "Failed requests, 1 min", line: scaled(100, ratio("Failed", fleet.ErrorRate)), floor: 1,
		now: func(in *fleet.Instance) fleet.Reading { return minuteOf(in).Ratio(fleet.ErrorRate).Times(100) },
	},
	"requests": {title: "Requests finished, 1 min", line: rate("Finished", fleet.RequestsDone), beside: []lineReader{dashed(arrivals)}},
	"throughput": {
		name: "Output", title: "Output tokens, 1 min", line: rate("Output", fleet.OutputTokens),
		now: ofMinute(1, (*fleet.ActivityView).Rate, fleet.OutputTokens), floor: 1, lowIsOdd: true,
	},
	"queue": {
		name: "Load", title: "Requests in the engine", line: inEngine, beside: []lineReader{dashed(line("Of those, waiting", fleet.Waiting.Metric()))},
		now: func(in *fleet.Instance) fleet.Reading { return in.Gauge(fleet.Running).Plus(in.Gauge(fleet.Waiting)) }, floor: 4, lowIsOdd: true,
	},
	"kv_usage": {
		name: "KV cache", title: "KV cache usage", line: scaled(100, line("Usage", fleet.KVUsage.Metric())),
		beside: []lineReader{scaled(100, ifSeveral(parts(fleet.EachKVUsage, chart.Thin)))},
		now:    func(in *fleet.Instance) fleet.Reading { return in.Gauge(fleet.KVUsage).Times(100) }, floor: 10,
	},
	"preemptions":    {line: scaled(60, rate("Preemptions", fleet.Preemptions))},
	"hit_rate":       {line: scaled(100, ratio("Hit rate", fleet.HitRate))},
	"transfer_speed": {line: scaled(1e-9, ratio("Speed", fleet.TransferSpeed))},
	"acceptance":     {line: scaled(100, ratio("Accepted", fleet.Acceptance))},
	"server_cpu":     {line: scaled(100, rate("CPU", fleet.ServerCPUSeconds))},

	"load": {
		name: "In flight", title: "Requests in flight", line: line("In flight", fleet.InflightRequests),
		beside: []lineReader{dashed(line("Pending prefill", fleet.PendingPrefills))},
		now:    func(in *fleet.Instance) fleet.Reading { return in.Load.Inflight }, floor: 4, lowIsOdd: true,
	},
	"gpu": {
		name: "GPU", title: "GPU average", line: line("Mean", fleet.GPUPercent), beside: []lineReader{extremes(fleet.EachGPUPercent)},
		now: func(in *fleet.Instance) fleet.Reading { return in.Report.GPUPct }, floor: 10, lowIsOdd: true,
	},
	"cpu": {
		name: "CPU", title: "CPU average", line: line("CPU", fleet.CPUPercent),
		now: func(in *fleet.Instance) fleet.Reading { return in.Machine.CPU.UsagePct }, floor: 10,
	},
	"gpu_temperature": {title: "Hottest GPU", line: acrossParts("Hottest", fleet.EachGPUCelsius, fleet.Tally.Max)},
	"gpu_clock":       {title: "Lowest GPU clock", line: acrossParts("Lowest", fleet.GPUClockMHz, fleet.Tally.Min)},
	"gpu_memory":      {line: line("GPU memory", fleet.GPUMemoryPercent)},
	"cpu_wait":        {line: line("Waiting for a core", fleet.CPUWaitPercent), beside: []lineReader{dashed(line("Throttled", fleet.CPUThrottledPercent))}},
	"memory":          {line: line("Memory", fleet.MemoryPercent)},
}

var expectedTPOT = scaled(1000, dashed(line("expected mean", fleet.ExpectedTPOT)))

// noActivity stands for the last minute of an Instance without an engine.
var noActivity fleet.Activity

func minuteOf(in *fleet.Instance) *fleet.ActivityView {
	if in.Engine == nil {
		return noActivity.View()
	}
	return in.Engine.Minute.View()
}

func ofMinute(factor float64, read func(*fleet.ActivityView, fleet.Signal) fleet.Reading, signal fleet.Signal) func(*fleet.Instance) fleet.Reading {
	return func(in *fleet.Instance) fleet.Reading { return read(minuteOf(in), signal).Times(factor) }
}

// meanLatency is what latencies are compared by: unlike a percentile, it does not depend on the buckets.
func meanLatency(signal fleet.Signal) lineReader {
	return scaled(1000, func(r reader) ([]chart.Line, error) {
		points, err := r.store.Mean(r.ctx, r.scope(), r.window, signal)
		return []chart.Line{{Label: "mean", Points: points}}, err
	})
}

// inEngine reads the requests that run or wait.
func inEngine(r reader) ([]chart.Line, error) {
	both, err := r.lines(line("", fleet.Running.Metric()), line("", fleet.Waiting.Metric()))
	return []chart.Line{{Label: "Running or waiting", Points: combine(both, tallied(fleet.Tally.Sum))}}, err
}

// acrossParts reads one line that sums up a Metric's parts, such as the hottest GPU at each time.
func acrossParts(label string, metric fleet.Metric, pick func(fleet.Tally) fleet.Reading) lineReader {
	return func(r reader) ([]chart.Line, error) {
		all, err := parts(metric, chart.Normal)(r)
		return []chart.Line{{Label: label, Points: combine(all, tallied(pick))}}, err
	}
}

// extremes reads the lowest and the highest of a Metric's parts, if it has several.
func extremes(metric fleet.Metric) lineReader {
	return func(r reader) ([]chart.Line, error) {
		all, err := parts(metric, chart.Thin)(r)
		if len(all) < 2 {
			return nil, err
		}
		return []chart.Line{
			{Label: "Lowest GPU", Points: combine(all, tallied(fleet.Tally.Min)), Weight: chart.Thin},
			{Label: "Highest GPU", Points: combine(all, tallied(fleet.Tally.Max)), Weight: chart.Thin},
		}, err
	}
}

// ifSeveral drops a lone line, which would only repeat the mean.
func ifSeveral(read lineReader) lineReader {
	return func(r reader) ([]chart.Line, error) {
		lines, err := read(r)
		if len(lines) < 2 {
			return nil, err
		}
		return lines, err
	}
}

// of reads the measure on one Instance. Its line may be blank.
func (m measure) of(r reader, in *fleet.Instance, window timeseries.Window) (chart.Line, error) {
	r.subject, r.window = Subject{Snapshot: r.subject.Snapshot, Scope: in.Scope(), Instance: in, withoutBands: true}, window
	lines, err := m.line(r)
	if len(lines) == 0 {
		return chart.Line{}, err
	}
	return lines[0], err
}

// isReportedBy reports whether an Instance has the measure now, or would have it with traffic.
func (m measure) isReportedBy(in *fleet.Instance) bool {
	now := m.now(in)
	return now.IsKnown() || now.Why() == fleet.NoTraffic || now.Why() == fleet.Pending
}
