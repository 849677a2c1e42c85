package trend

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"servescope/collector/fleet"
	"servescope/collector/run"
	"servescope/views/chart"
)

// Frontier plots the server's throughput against each user's token rate.
var Frontier = frontier{
	name: "frontier", against: "interactivity", unit: "tokens/s per user", lacking: "a time per output token",
	read: func(s run.Summary, statistic string) fleet.Reading {
		return fleet.Known(1000).Over(s.Client.TPOT.Named(statistic).Or(s.Server.TPOT.Named(statistic)))
	},
}.spec()

// The engines' own latencies leave out the network and the router, so these take only the client's.
var frontiers = []Spec{
	Frontier,
	frontier{
		name: "frontier_ttft", against: "TTFT", unit: "ms", lacking: "a client's TTFT",
		read: func(s run.Summary, statistic string) fleet.Reading { return s.Client.TTFT.Named(statistic) },
	}.spec(),
	frontier{
		name: "frontier_e2e", against: "E2E latency", unit: "ms", lacking: "a client's E2E latency",
		read: func(s run.Summary, statistic string) fleet.Reading { return s.Client.E2E.Named(statistic) },
	}.spec(),
}

// Frontiers returns the charts of a comparison that plot throughput against a latency.
func Frontiers() []Spec { return frontiers }

// frontier plots output throughput against one figure, with a point for each run.
type frontier struct {
	name, against, unit, lacking string
	read                         func(s run.Summary, statistic string) fleet.Reading
}

func (f frontier) spec() Spec {
	return Spec{
		Name: f.name, title: "Throughput against " + f.against, draw: f.draw,
		explain: func(s Subject) (string, []string) {
			_, runs := f.plotted(s)
			return runsWithData(len(runs), len(s.Runs)), []string{"None of these runs has both an output rate and " + f.lacking + "."}
		},
	}
}

// plotted picks the statistic that most runs have, since tools save different percentiles. The runs that
// it returns are named by their labels.
func (f frontier) plotted(s Subject) (statistic string, runs []run.Info) {
	all := s.labelledRuns()
	for _, candidate := range []string{"p90", "p99", "p50", "mean"} {
		having := slices.DeleteFunc(slices.Clone(all), func(in run.Info) bool {
			return in.Summary.Client.AllFailed() || !f.read(in.Summary, candidate).IsKnown() || !in.Summary.OutputRate().IsKnown()
		})
		if len(having) > len(runs) {
			statistic, runs = candidate, having
		}
	}
	return statistic, runs
}

// draw joins the runs of each configuration of a sweep, by rising load.
func (f frontier) draw(r reader) (chart.Chart, error) {
	statistic, plotted := f.plotted(r.subject)
	if len(plotted) == 0 {
		return nil, nil
	}
	c := chart.Curves{X: chart.Axis{Unit: fmt.Sprintf("%s %s, %s", f.against, statistic, f.unit)}, Y: chart.Axis{Unit: "output tokens/s"}}
	for _, sweep := range run.Sweeps(plotted) {
		// The baseline's line gets the first colour, as in the charts over time.
		configurations := sweep.Configurations()
		slices.SortFunc(configurations, func(a, b run.Sweep) int { return firstPlace(a, plotted) - firstPlace(b, plotted) })
		for _, runs := range configurations {
			curve := chart.Curve{Label: sweep.Title()}
			if len(configurations) > 1 {
				curve.Label = runs[0].Name
			}
			for _, info := range runs {
				spot := chart.Spot{Label: info.Name}
				spot.X, _ = f.read(info.Summary, statistic).Get()
				spot.Y, _ = info.Summary.OutputRate().Get()
				if runs[0].Benchmark.Load() != runs[len(runs)-1].Benchmark.Load() {
					spot.Short = shortLoad(info)
				}
				curve.Spots = append(curve.Spots, spot)
			}
			c.Curves = append(c.Curves, curve)
		}
	}
	return c, nil
}

func firstPlace(some run.Sweep, among []run.Info) int {
	return slices.IndexFunc(among, func(in run.Info) bool {
		return slices.ContainsFunc(some, func(other run.Info) bool { return other.ID == in.ID })
	})
}

// shortLoad is such as "c8" or "4/s".
func shortLoad(info run.Info) string {
	b := info.Benchmark
	var parts []string
	if n, ok := b.Concurrency.Get(); ok {
		parts = append(parts, fmt.Sprintf("c%.0f", n))
	}
	if rate, ok := b.RequestRate.Get(); ok {
		parts = append(parts, fmt.Sprintf("%.4g/s", rate))
	}
	return cmp.Or(strings.Join(parts, " "), info.Load())
}
