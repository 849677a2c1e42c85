package trend

import (
	"cmp"
	"fmt"
	"slices"

	"servescope/collector/fleet"
	"servescope/views/chart"
)

var (
	tokensAxis       = chart.Axis{Unit: "tokens/s"}
	millisecondsAxis = chart.Axis{Unit: "ms"}
	percentiles      = []float64{0.5, 0.9, 0.99}
	pdQueues         = []fleet.Signal{fleet.PrefillBootstrapQueue, fleet.PrefillInflightQueue, fleet.DecodePreallocQueue, fleet.DecodeTransferQueue}
)

var (
	kvUsage = Spec{
		Name: "kv_usage", title: "KV cache usage", axis: percentAxis, explain: explainSignal(fleet.KVUsage), applies: kindHas(fleet.KVUsage),
		lines: []lineReader{
			scaled(100, meanAndParts(line("GPU mean", fleet.KVUsage.Metric()), fleet.EachKVUsage)),
			scaled(100, dashed(line("CPU pool", fleet.CPUKVUsage.Metric()))),
		},
	}
	queue = Spec{
		Name: "queue", title: "Running and waiting", axis: requestsAxis, explain: explainLines(fleet.Running, fleet.Waiting), applies: kindHas(fleet.Running),
		lines: []lineReader{
			line("Running", fleet.Running.Metric()), line("Waiting", fleet.Waiting.Metric()), dashed(line("Paused", fleet.Paused.Metric())),
			unlessAllZero(dashed(line("Grammar queue", fleet.GrammarQueue.Metric()))),
		},
	}
	throughput = Spec{
		Name: "throughput", title: "Throughput, 1 min", axis: tokensAxis, explain: explainLines(fleet.OutputTokens, fleet.PromptTokens),
		applies: kindHas(fleet.PromptTokens), byGroup: "Output",
		lines: []lineReader{rate("Input", fleet.PromptTokens), rate("Output", fleet.OutputTokens)},
	}
	hitRate = Spec{
		Name: "hit_rate", title: "Prefix hit rate, 1 min", axis: percentAxis, explain: explainSignal(fleet.HitQueries),
		applies: kindHas(fleet.HitQueries, fleet.LMCacheQueries),
		lines:   []lineReader{scaled(100, hitRates), scaled(100, dashed(ratio("LMCache lookups", fleet.LMCacheHitRate)))},
		retitle: func(s Subject) string {
			if g := s.Engines(); g != nil && g.OnlyCombined() {
				return "Prefix hit rate: " + fleet.CombinedTitle
			}
			return ""
		},
	}
	promptSources = Spec{
		Name: "prompt_sources", title: "Prompt tokens by source, 1 min", axis: tokensAxis, stacked: true, explain: explainSignal(fleet.PromptComputed),
		applies: kindHas(fleet.PromptComputed),
		lines: []lineReader{
			gpuSource, rate("CPU hit", fleet.PromptFromCPU), rate("External hit", fleet.PromptFromExternal), rate("Computed", fleet.PromptComputed),
		},
	}
	preemptions = Spec{
		Name: "preemptions", title: "Preemptions, 1 min", axis: chart.Axis{Unit: "per min"}, explain: explainSignal(fleet.Preemptions),
		applies: inUse(fleet.Preemptions),
		lines:   []lineReader{scaled(60, rate("Preemptions", fleet.Preemptions))},
	}
	pdQueue = Spec{
		Name: "pd_queues", title: "Prefill/decode queues", axis: requestsAxis, explain: explainSignal(pdQueues...), applies: inUse(pdQueues...),
		lines: []lineReader{
			line("P bootstrap", pdQueues[0].Metric()), line("P in flight", pdQueues[1].Metric()),
			line("D prealloc", pdQueues[2].Metric()), line("D transfer", pdQueues[3].Metric()),
			unlessAllZero(line("Deferred", fleet.Deferred.Metric())),
		},
	}
	transferSpeed = Spec{
		Name: "transfer_speed", title: "KV transfer speed, 1 min", axis: chart.Axis{Unit: "GB/s"}, explain: explainSignal(fleet.TransferSeconds),
		applies: inUse(fleet.TransferSeconds),
		lines:   []lineReader{scaled(1e-9, ratio("Speed", fleet.TransferSpeed))},
	}
	acceptance = Spec{
		Name: "acceptance", title: "Speculative acceptance, 1 min", axis: percentAxis, explain: explainSignal(fleet.SpecDrafted),
		applies: inUse(fleet.SpecDrafted),
		lines:   []lineReader{scaled(100, ratio("Accepted", fleet.Acceptance))},
	}
	requests = Spec{
		Name: "requests", title: "Requests, 1 min", axis: chart.Axis{Unit: "requests/s"},
		explain: explainLines(fleet.RequestsDone, fleet.RequestsArrived, fleet.RequestsFailed), applies: kindHas(fleet.RequestsDone),
		lines: []lineReader{arrivals, dashed(rate("Finished", fleet.RequestsDone)), rate("Failed", fleet.RequestsFailed)},
	}
	errorRate = Spec{
		// The axis fits the data, since even 1 % matters.
		Name: "errors", title: "Failed requests, 1 min", axis: chart.Axis{Unit: "%"},
		explain: explainSignal(fleet.RequestsEnded), applies: kindHas(fleet.RequestsEnded),
		lines: []lineReader{
			scaled(100, ratio("Failed", fleet.ErrorRate)),
			scaled(100, perRequest("Failed KV transfers", fleet.TransfersFailed)), scaled(100, perRequest("Migrated", fleet.Migrations)),
		},
	}
	stages = Spec{
		Name: "stages", title: "Mean time by stage, 1 min", axis: millisecondsAxis, stacked: true,
		explain: explainSignal(fleet.TTFT), applies: kindHas(fleet.TTFT), lines: []lineReader{scaled(1000, stageLines)},
	}
	serverCPU = Spec{
		Name: "server_cpu", title: "API server CPU, 1 min", axis: chart.Axis{Unit: "% of a core", Max: 100},
		explain: explainServerCPU, applies: inUse(fleet.ServerCPUSeconds), lines: []lineReader{scaled(100, rate("CPU", fleet.ServerCPUSeconds))},
	}
	ttft = latency("ttft", "TTFT", fleet.TTFT)
	tpot = latency("tpot", "TPOT", fleet.TPOT, expectedTPOT)

	// engineCharts are ordered from symptoms to causes.
	engineCharts = []Spec{
		requests, errorRate, ttft, tpot,
		latency("e2e", "E2E latency", fleet.E2E), stages, throughput, serverCPU,
		queue, latency("queue_time", "Queue time", fleet.QueueTime), kvUsage, preemptions,
		hitRate, promptSources, pdQueue, transferSpeed,
		acceptance, distribution("ttft", "TTFT", fleet.TTFT), distribution("tpot", "TPOT", fleet.TPOT), distribution("e2e", "E2E", fleet.E2E),
	}
)

// ForEngines returns the charts of any group of engines.
func ForEngines() []Spec { return engineCharts }

// OfEngines reports whether the chart is one of ForEngines.
func (spec Spec) OfEngines() bool { return slices.ContainsFunc(engineCharts, spec.is) }

// Engines returns the Subject's targets, or nil if it has none.
func (s Subject) Engines() *fleet.EngineGroup { return s.EngineGroup(s.Scope) }

func latency(name, title string, signal fleet.Signal, more ...lineReader) Spec {
	read := func(r reader) ([]chart.Line, error) {
		quantiles, err := r.store.Quantiles(r.ctx, r.scope(), r.window, signal, percentiles...)
		if err != nil {
			return nil, err
		}
		var lines []chart.Line
		for i, points := range quantiles {
			lines = append(lines, chart.Line{Label: percentileName(percentiles[i]), Points: points})
		}
		// A histogram's first bucket can be 300 ms wide. Within one bucket, only the mean is accurate.
		mean, err := r.store.Mean(r.ctx, r.scope(), r.window, signal)
		return append(lines, chart.Line{Label: "mean", Points: mean, Weight: chart.Dashed}), err
	}
	return Spec{
		Name: name, title: title + ", 1 min", axis: millisecondsAxis, explain: explainLatency(signal), applies: kindHas(signal),
		lines: append([]lineReader{scaled(1000, read)}, more...), byGroup: "mean",
		retitle: func(s Subject) string {
			if hasOnlyMean(s, signal) {
				return title + " mean, 1 min"
			}
			return ""
		},
	}
}

// explainLatency notes if a wide bucket makes the percentiles rough. Against its peers a chart has only the mean.
func explainLatency(signal fleet.Signal) func(Subject) (string, []string) {
	return func(s Subject) (string, []string) {
		note, empty := explainSignal(signal)(s)
		if g := s.Engines(); note == "" && g != nil && s.Peers.Total == 0 && s.groupBy == "" {
			if p := g.Minute.Percentile(signal, 0.9); p.Coarse() {
				note = "wide buckets: p90 is " + p.String()
			}
		}
		return note, empty
	}
}

func percentileName(q float64) string { return fmt.Sprintf("p%.0f", q*100) }

func distribution(name, title string, signal fleet.Signal) Spec {
	draw := func(r reader) (chart.Chart, error) {
		histogram, err := r.store.Histogram(r.ctx, r.scope(), r.window, signal)
		bars := histogram.Bars()
		if len(bars) == 0 {
			return nil, err
		}
		d := chart.Distribution{Unit: millisecondsAxis.Unit}
		for _, bucket := range bars {
			d.Bins = append(d.Bins, chart.Bin{Low: bucket.Low * 1000, High: bucket.High * 1000, Count: bucket.Count})
		}
		for _, q := range percentiles {
			p, label := histogram.Percentile(q), percentileName(q)
			if p.Coarse() {
				label += " about"
			}
			if seconds, ok := p.Estimate.Get(); ok {
				d.Chips = append(d.Chips, chart.Chip{Label: label, Value: seconds * 1000})
			}
		}
		return d, nil
	}
	return Spec{
		Name: name + "_distribution", title: title + " distribution", axis: millisecondsAxis, draw: draw,
		applies: func(s Subject) bool { return kindHas(signal)(s) && !hasOnlyMean(s, signal) },
		explain: func(s Subject) (string, []string) {
			if hasOnlyMean(s, signal) {
				return "", []string{"llama.cpp reports only the mean."}
			}
			return explainSignal(signal)(s)
		},
	}
}

// hasOnlyMean reports whether llama.cpp is the only engine of the Subject that reports a latency.
func hasOnlyMean(s Subject, signal fleet.Signal) bool {
	return anyTarget(s, func(t *fleet.Target) bool { return t.Reports(signal) }) &&
		!anyTarget(s, func(t *fleet.Target) bool { return t.Reports(signal) && t.Kind != fleet.KindLlamaCpp })
}

// arrivals reads the arrival rate. One that is derived from the queues can be slightly negative, and is drawn as 0.
func arrivals(r reader) ([]chart.Line, error) {
	lines, err := rate("Arrived", fleet.RequestsArrived)(r)
	for i, point := range lines[0].Points {
		if value, _ := point.Value.Get(); value < 0 {
			lines[0].Points[i].Value = fleet.Known(0)
		}
	}
	return lines, err
}

// perRequest reads how often a rare event happens for each request that ends.
func perRequest(label string, event fleet.Signal) lineReader {
	return unlessAllZero(dashed(ratio(label, fleet.Ratio{Part: event, Whole: fleet.RequestsEnded})))
}

// unlessAllZero is for a line that is only worth its place in the legend once it has been above 0.
func unlessAllZero(read lineReader) lineReader {
	isPositive := func(p fleet.Point) bool { return p.Value.IsKnown() && p.Value != fleet.Known(0) }
	return func(r reader) ([]chart.Line, error) {
		lines, err := read(r)
		return slices.DeleteFunc(lines, func(l chart.Line) bool { return !slices.ContainsFunc(l.Points, isPositive) }), err
	}
}

// stageLines reads a line for each stage, with a point wherever TTFT has one.
func stageLines(r reader) ([]chart.Line, error) {
	var timeline []fleet.Point
	means := map[fleet.Signal]map[int64]fleet.Reading{}
	for _, signal := range fleet.StageSignals() {
		points, err := r.store.Mean(r.ctx, r.scope(), r.window, signal)
		if err != nil || signal == fleet.TTFT && len(points) == 0 {
			return nil, err
		}
		if signal == fleet.TTFT {
			timeline = points
		}
		means[signal] = make(map[int64]fleet.Reading, len(points))
		for _, point := range points {
			means[signal][point.At.UnixNano()] = point.Value
		}
	}
	var lines []chart.Line
	split := cmp.Or(r.subject.Engines(), &fleet.EngineGroup{}).StageSplitter()
	for _, point := range timeline {
		for i, stage := range split(func(s fleet.Signal) fleet.Reading { return means[s][point.At.UnixNano()] }) {
			if i == len(lines) {
				lines = append(lines, chart.Line{Label: stage.Title})
			}
			lines[i].Points = append(lines[i].Points, fleet.Point{At: point.At, Value: stage.Seconds})
		}
	}
	return lines, nil
}

func rate(label string, counter fleet.Signal) lineReader {
	return func(r reader) ([]chart.Line, error) {
		points, err := r.store.Rate(r.ctx, r.scope(), r.window, counter)
		return []chart.Line{{Label: label, Points: points}}, err
	}
}

func ratio(label string, of fleet.Ratio) lineReader {
	return func(r reader) ([]chart.Line, error) {
		points, err := r.store.Ratio(r.ctx, r.scope(), r.window, of)
		return []chart.Line{{Label: label, Points: points}}, err
	}
}

// gpuLabel returns the label of the GPU hit line. With TensorRT-LLM's offloading, that line includes
// hits in CPU memory.
func gpuLabel(s Subject, plain string) string {
	switch g := s.Engines(); {
	case g == nil || !g.Combined:
		return plain
	case g.OnlyCombined():
		return fleet.CombinedTitle
	}
	return plain + " (TensorRT-LLM: chip + CPU)"
}

func gpuSource(r reader) ([]chart.Line, error) {
	return rate(gpuLabel(r.subject, "GPU hit"), fleet.PromptFromGPU)(r)
}

// hitRates reads a line for each cache tier if there are several, and otherwise a single line.
func hitRates(r reader) ([]chart.Line, error) {
	external, err := ratio("CPU or external", fleet.ExternalHitRate)(r)
	if err != nil {
		return nil, err
	}
	if g := r.subject.Engines(); isBlank(external[0]) || g != nil && g.OnlyCombined() {
		return ratio(gpuLabel(r.subject, "Hit rate"), fleet.HitRate)(r)
	}
	lines, err := r.lines(ratio("All tiers", fleet.HitRate), ratio(gpuLabel(r.subject, "GPU"), fleet.GPUHitRate))
	return append(lines, external...), err
}
