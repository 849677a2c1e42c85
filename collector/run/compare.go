package run

import (
	"cmp"
	"slices"

	"servescope/collector/fleet"
)

// Direction is the way in which a figure improves.
type Direction int8

// The Directions.
const (
	Lower   Direction = -1
	Neither Direction = 0
	Higher  Direction = 1
)

// Row is one figure across runs.
type Row struct {
	Title, Unit string
	Better      Direction
	Values      []fleet.Reading
	// Changes are relative to the first run: 0.1 is 10 % more. The first has none.
	Changes []fleet.Reading
}

// The client's and the server's latencies have rows of their own, as they time different things.
var figures = []struct {
	title, unit string
	better      Direction
	read        func(Summary) fleet.Reading
}{
	{"Requests", "", Neither, func(s Summary) fleet.Reading { return s.Client.Requests }},
	{"Errors", "", Lower, func(s Summary) fleet.Reading { return s.Client.Errors }},
	{"Input throughput", "tokens/s", Higher, Summary.InputRate},
	{"Output throughput", "tokens/s", Higher, Summary.OutputRate},
	{"Interactivity p90", "tokens/s", Higher, Summary.Interactivity},
	{"TTFT p50", "ms", Lower, func(s Summary) fleet.Reading { return s.Client.TTFT.P50 }},
	{"TTFT p90", "ms", Lower, func(s Summary) fleet.Reading { return s.Client.TTFT.P90 }},
	{"TTFT p99", "ms", Lower, func(s Summary) fleet.Reading { return s.Client.TTFT.P99 }},
	{"TPOT p90", "ms", Lower, func(s Summary) fleet.Reading { return s.Client.TPOT.P90 }},
	{"E2E p50", "ms", Lower, func(s Summary) fleet.Reading { return s.Client.E2E.P50 }},
	{"E2E p90", "ms", Lower, func(s Summary) fleet.Reading { return s.Client.E2E.P90 }},
	{"ISL mean", "tokens", Neither, func(s Summary) fleet.Reading { return s.Client.ISL.Mean }},
	{"OSL mean", "tokens", Neither, func(s Summary) fleet.Reading { return s.Client.OSL.Mean }},
	{"Server TTFT p90", "ms", Lower, func(s Summary) fleet.Reading { return s.Server.TTFT.P90 }},
	{"Server TPOT p90", "ms", Lower, func(s Summary) fleet.Reading { return s.Server.TPOT.P90 }},
	{"Engines", "", Neither, func(s Summary) fleet.Reading { return s.Server.Engines }},
	{"KV usage mean", "%", Neither, func(s Summary) fleet.Reading { return s.Server.KVUsage.Mean.Times(100) }},
	{fleet.GPUHitRate.Title, "%", Higher, func(s Summary) fleet.Reading { return gpuHitPercent(s, false) }},
	{fleet.CombinedTitle, "%", Higher, func(s Summary) fleet.Reading { return gpuHitPercent(s, true) }},
	{fleet.ExternalHitRate.Title, "%", Neither, func(s Summary) fleet.Reading { return s.Server.ExternalHitRate.Times(100) }},
	{"Preemptions", "", Lower, func(s Summary) fleet.Reading { return s.Server.Preemptions }},
}

func gpuHitPercent(s Summary, combined bool) fleet.Reading {
	if s.Server.Combined != combined {
		return fleet.Reading{}
	}
	return s.Server.GPUHitRate.Times(100)
}

// Compare returns a Row for each figure that any of the summaries has.
func Compare(summaries []Summary) []Row {
	var rows []Row
	for _, f := range figures {
		row := Row{Title: f.title, Unit: f.unit, Better: f.better, Changes: make([]fleet.Reading, len(summaries))}
		for i, s := range summaries {
			row.Values = append(row.Values, f.read(s))
			if ratio, ok := row.Values[i].Over(row.Values[0]).Get(); ok && i > 0 {
				row.Changes[i] = fleet.Known(ratio - 1)
			}
		}
		if slices.ContainsFunc(row.Values, fleet.Reading.IsKnown) {
			rows = append(rows, row)
		}
	}
	return rows
}

// Siblings returns the runs of one run's sweep, itself included, by rising load. Their summaries'
// OutputRate against Interactivity is the sweep's curve.
func Siblings(of Info, all []Info) []Info {
	siblings := slices.DeleteFunc(slices.Clone(all), func(in Info) bool {
		return in.ID != of.ID && (of.Sweep == "" || in.Sweep != of.Sweep)
	})
	load := func(in Info) float64 {
		v, _ := in.Benchmark.Concurrency.Or(in.Benchmark.RequestRate).Get()
		return v
	}
	slices.SortFunc(siblings, func(a, b Info) int { return cmp.Or(cmp.Compare(load(a), load(b)), fleet.CompareRanks(a.Name, b.Name)) })
	return siblings
}
