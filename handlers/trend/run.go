package trend

import (
	"context"
	"slices"
	"strings"

	"servescope/collector/fleet"
	"servescope/collector/run"
	"servescope/views/chart"
)

// Recording is one phase of a stored run.
type Recording struct {
	*run.Run
	// AskedAs is the id in the URL, which may be an earlier one of the run.
	AskedAs string
	Phase   run.Phase
	// A run that a comparison lists, but does not overlay, has neither a View nor Data.
	*run.View
	// Quantile is the one that the charts of requests follow.
	Quantile float64
}

// OfRuns returns the Subject that is one Scope of a run, or of several to compare.
func OfRuns(scope fleet.Scope, runs ...Recording) Subject {
	return Subject{Snapshot: &fleet.Snapshot{EngineGroups: runs[0].Groups}, Scope: scope, Runs: runs}
}

func (s Subject) run() Recording { return s.Runs[0] }

func (s Subject) runsTitle() string {
	if len(s.Runs) > 1 {
		return comparisonTitle(s.labelledRuns())
	}
	title := s.run().Name + ", " + s.run().Phase.String()
	if s.Scope != fleet.WholeFleet {
		title += ", " + string(s.Scope.Kind) + " " + s.Scope.Name
	}
	return title
}

var (
	tokenCountAxis = chart.Axis{Unit: "tokens"}
	speedAxis      = chart.Axis{Unit: "tokens/s per user"}
)

// The charts of a run's requests.
var (
	interactivity = tail("interactivity", "Interactivity", speedAxis, interactivityOf)
	clientTTFT    = tail("client_ttft", "Client TTFT", millisecondsAxis, percentileOf(run.TTFTField))
	clientE2E     = tail("client_e2e", "Client E2E latency", millisecondsAxis, percentileOf(run.E2EField))
	tokensInUse   = ofRequests(Spec{Name: "tokens_in_flight", title: "Unique tokens in flight", axis: tokenCountAxis, lines: []lineReader{uniqueInFlight}})

	requestCharts = []Spec{
		clientTTFT, interactivity, clientE2E, tokensInUse,
		lengths("isl", "ISL", run.ISLField), lengths("osl", "OSL", run.OSLField), lengthInFlight("isl", "ISL", run.ISLField), lengthInFlight("osl", "OSL", run.OSLField),
	}
)

// The charts of a run's server are the live ones, and the cumulative ones, which need a start time.
var (
	promptShares = Spec{
		Name: "prompt_shares", title: "Prompt token sources, cumulative", axis: percentAxis, stacked: true, explain: promptSources.explain,
		lines: []lineReader{scaled(100, sourceShares)},
	}
	uniqueTokens = Spec{
		Name: "unique_tokens", title: "Unique input tokens, cumulative", axis: tokenCountAxis, explain: promptSources.explain,
		lines: []lineReader{ofServer("Computed", (*run.View).UniqueTokens)},
	}
	completed = Spec{
		Name: "completed", title: "Completed requests, cumulative", axis: requestsAxis, explain: explainSignal(fleet.RequestsDone),
		lines: []lineReader{ofServer("Completed", func(v *run.View, scope fleet.Scope) []fleet.Point { return v.Cumulative(scope, fleet.RequestsDone) })},
	}

	serverCharts = onRun(
		kvUsage.withLines(smoothed(kvUsage.lines...), eachKVSample),
		queue.withLines(append(slices.Clone(queue.lines), queueTotal)...),
		hitRate,
		throughput.withLines(append(slices.Clone(throughput.lines), dashed(ofServer("Total, running mean", (*run.View).RunningThroughput)))...),
		promptShares, uniqueTokens, completed,
	)
)

// ForRequests returns the charts of what a run's client saw.
func ForRequests() []Spec { return requestCharts }

// ForServer returns the charts of a run's engines.
func ForServer() []Spec {
	return slices.Concat(serverCharts, onRun(slices.DeleteFunc(slices.Clone(engineCharts), func(live Spec) bool {
		return slices.ContainsFunc(serverCharts, func(own Spec) bool { return own.Name == live.Name })
	})...))
}

// Catalogue returns every chart that a Subject of runs has.
func (s Subject) Catalogue() []Spec {
	if len(s.Runs) > 1 {
		return slices.Concat(frontiers, overlays)
	}
	return slices.Concat(ForRequests(), ForServer())
}

// ReadRuns reads a chart of the Subject's Catalogue.
func (spec Spec) ReadRuns(ctx context.Context, s Subject) (Result, error) {
	result, err := spec.Read(ctx, s.run().View, s, s.window())
	// Live charts look back a minute. A run's window is centred, and depends on its time slices.
	if title, ok := strings.CutSuffix(result.Title, ", 1 min"); ok && len(s.Runs) == 1 && s.run().Sliced() {
		result.Title = title + ", " + fleet.FormatDuration(s.run().Smoothing().Seconds())
	} else {
		result.Title = title
	}
	return result, err
}

func (spec Spec) withLines(lines ...lineReader) Spec {
	spec.lines = lines
	return spec
}

// onRun makes live engine charts explain an empty result in terms of a run.
func onRun(specs ...Spec) []Spec {
	for i, live := range specs {
		specs[i].explain = func(s Subject) (note string, empty []string) {
			note, empty = live.explain(s)
			if why := s.run().NoServerSeries(); why != "" {
				return note, []string{why}
			} else if len(empty) == 0 || empty[0] == noTraffic {
				return note, []string{"The engines counted nothing for this."}
			}
			return note, empty
		}
	}
	return specs
}

func ofServer(label string, read func(*run.View, fleet.Scope) []fleet.Point) lineReader {
	return func(r reader) ([]chart.Line, error) {
		return []chart.Line{{Label: label, Points: read(r.subject.run().View, r.subject.Scope)}}, nil
	}
}

func smoothed(readers ...lineReader) lineReader {
	return func(r reader) ([]chart.Line, error) {
		lines, err := r.lines(readers...)
		for i := range lines {
			lines[i].Points = run.Smooth(lines[i].Points)
		}
		return lines, err
	}
}

// eachKVSample is the series behind the aggregates. It shows the peaks that smoothing takes off.
func eachKVSample(r reader) ([]chart.Line, error) {
	lines, err := scaled(100, line("GPU mean, unsmoothed", fleet.KVUsage.Metric()))(r)
	lines[0].Weight = chart.Faint
	return lines, err
}

func queueTotal(r reader) ([]chart.Line, error) {
	lines, err := r.lines(line("Total", fleet.Running.Metric()), line("", fleet.Waiting.Metric()))
	if len(lines) < 2 {
		return nil, err
	}
	for i, waiting := range lines[1].Points {
		if total := &lines[0].Points[i].Value; total.IsKnown() && waiting.Value.IsKnown() {
			*total = total.Plus(waiting.Value)
		} else {
			*total = fleet.Reading{}
		}
	}
	lines[0].Weight = chart.Faint // it often lies on Running, and is as jagged as both
	return lines[:1], nil
}

func sourceShares(r reader) (lines []chart.Line, _ error) {
	labels := map[fleet.Signal]string{
		fleet.PromptFromGPU: gpuLabel(r.subject, "GPU hit"), fleet.PromptFromCPU: "CPU hit",
		fleet.PromptFromExternal: "External hit", fleet.PromptComputed: "Computed",
	}
	for _, source := range r.subject.run().SourceShares(r.subject.Scope) {
		lines = append(lines, chart.Line{Label: labels[source.Signal], Points: source.Points})
	}
	return lines, nil
}

func ofRequests(spec Spec) Spec {
	spec.explain = func(s Subject) (string, []string) {
		if why := s.run().NoRequests(); why != "" {
			return "", []string{why}
		}
		return "", []string{"The request records lack this figure. Tokens are timed only if replies are streamed."}
	}
	return spec
}

// tailReader returns a quantile over the latest requests, and over all so far.
type tailReader func(context.Context, *run.Records, float64) (recent, cumulative []fleet.Point, _ error)

func percentileOf(f run.Field) tailReader {
	return func(ctx context.Context, rs *run.Records, q float64) (_, _ []fleet.Point, _ error) {
		return rs.Percentile(ctx, f, q)
	}
}

func interactivityOf(ctx context.Context, rs *run.Records, q float64) (_, _ []fleet.Point, _ error) {
	return rs.Interactivity(ctx, q)
}

func tail(name, title string, axis chart.Axis, read tailReader) Spec {
	return ofRequests(Spec{
		Name: name, title: title, axis: axis,
		retitle: func(s Subject) string { return title + " " + percentileName(s.run().Quantile) },
		lines: []lineReader{func(r reader) ([]chart.Line, error) {
			recent, cumulative, err := read(r.ctx, r.subject.run().Records, r.subject.run().Quantile)
			return []chart.Line{{Label: "Last 50 requests", Points: recent, Weight: chart.Thin}, {Label: "Cumulative", Points: cumulative, Weight: chart.Bold}}, err
		}},
	})
}

func lengths(name, title string, f run.Field) Spec {
	draw := func(r reader) (chart.Chart, error) {
		bins, stats := r.subject.run().Records.Distribution(f)
		if len(bins) == 0 {
			return nil, nil
		}
		d := chart.Distribution{Unit: tokenCountAxis.Unit}
		for _, bin := range bins {
			d.Bins = append(d.Bins, chart.Bin(bin))
		}
		for i, q := range []fleet.Reading{stats.P50, stats.P75, stats.P90, stats.P95} {
			value, _ := q.Get()
			d.Chips = append(d.Chips, chart.Chip{Label: []string{"p50", "p75", "p90", "p95"}[i], Value: value})
		}
		return d, nil
	}
	return ofRequests(Spec{Name: name + "_distribution", title: title + " distribution", axis: tokenCountAxis, draw: draw})
}

func lengthInFlight(name, title string, f run.Field) Spec {
	read := func(r reader) ([]chart.Line, error) {
		return []chart.Line{{Label: title, Points: r.subject.run().Records.MeanInFlight(f)}}, nil
	}
	return ofRequests(Spec{Name: name + "_in_flight", title: "Mean " + title + " in flight, 30 s", axis: tokenCountAxis, lines: []lineReader{read}})
}

func uniqueInFlight(r reader) ([]chart.Line, error) {
	recording := r.subject.run()
	recent, running := recording.Records.UniqueInFlight()
	lines := []chart.Line{{Label: "30 s mean", Points: recent}, {Label: "Running mean", Points: running}}
	if server := recording.Group(fleet.WholeFleet); server != nil && len(recent) > 0 {
		size := server.Gauges[fleet.KVCapacity]
		lines = append(lines, chart.Line{Label: "KV pool size", Points: []fleet.Point{{At: recording.From, Value: size}, {At: recording.To, Value: size}}, Weight: chart.Dashed})
	}
	return lines, nil
}
