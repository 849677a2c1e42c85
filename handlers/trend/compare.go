package trend

import (
	"fmt"
	"slices"

	"servescope/collector/fleet"
	"servescope/collector/run"
	"servescope/collector/timeseries"
	"servescope/views/chart"
)

// MaxOverlaid is how many runs share a chart over time: one for each colour.
const MaxOverlaid = 12

// overlays have one line for each run, which is the first line of the chart that they are made of.
var overlays = []Spec{
	overlay(clientTTFT), overlay(interactivity), overlay(clientE2E), overlay(tokensInUse),
	overlay(Spec{Name: "input_rate", title: "Input throughput", axis: tokensAxis, lines: throughput.lines[:1]}),
	overlay(Spec{Name: "output_rate", title: "Output throughput", axis: tokensAxis, lines: throughput.lines[1:]}),
	overlay(kvUsage.withLines(smoothed(scaled(100, line("", fleet.KVUsage.Metric()))))),
	overlay(Spec{Name: hitRate.Name, title: "Prefix hit rate, all tiers", axis: percentAxis, lines: []lineReader{scaled(100, ratio("", fleet.HitRate))}}),
	overlay(Spec{Name: "running", title: "Running", axis: requestsAxis, lines: []lineReader{smoothed(queue.lines[0])}}),
	overlay(Spec{Name: "waiting", title: "Waiting", axis: requestsAxis, lines: []lineReader{smoothed(queue.lines[1])}}),
	overlay(serverTail("ttft", "Server TTFT", fleet.TTFT)), overlay(serverTail("tpot", "Server TPOT", fleet.TPOT)),
	overlay(preemptions), overlay(uniqueTokens),
}

// Overlays returns the charts over time of a comparison.
func Overlays() []Spec { return overlays }

// labelledRuns returns the runs under names that tell them apart.
func (s Subject) labelledRuns() []run.Info {
	runs := make([]run.Info, len(s.Runs))
	for i, r := range s.Runs {
		runs[i] = r.Info
	}
	for i, label := range run.Labels(runs) {
		runs[i].Name = label
	}
	return runs
}

func comparisonTitle(runs []run.Info) string {
	if len(runs) == 2 {
		return runs[0].Name + " and " + runs[1].Name
	}
	return fmt.Sprintf("%s and %d more runs", runs[0].Name, len(runs)-1)
}

func runsWithData(n, of int) string {
	if n == of {
		return ""
	}
	return fmt.Sprintf("%d of %d runs", n, of)
}

// window starts at the first run, to which the others are aligned, and is as long as the longest run.
func (s Subject) window() timeseries.Window {
	w := s.run().Window()
	for _, r := range s.overlaid() {
		if w.From.IsZero() {
			w.From = r.From
		}
		if end := w.From.Add(r.To.Sub(r.From)); end.After(w.To) {
			w.To = end
		}
	}
	return w
}

func (s Subject) overlaid() []Recording { return s.Runs[:min(len(s.Runs), MaxOverlaid)] }

func overlay(one Spec) Spec {
	each := func(r reader) (lines []chart.Line, _ error) {
		runs := r.subject.labelledRuns()
		for i, recording := range r.subject.overlaid() {
			own, err := reader{r.ctx, recording.View, OfRuns(fleet.WholeFleet, recording), recording.Window()}.lines(one.lines...)
			if err != nil {
				return nil, err
			}
			l := chart.Line{Label: runs[i].Name + " (no data)"}
			if len(own) > 0 {
				l = chart.Line{Label: runs[i].Name, Points: recording.Elapsed(own[0].Points, r.window.From)}
			}
			lines = append(lines, l)
		}
		return lines, nil
	}
	return Spec{
		Name: one.Name, title: one.title, retitle: one.retitle, axis: one.axis, aligned: each,
		explain: func(s Subject) (note string, empty []string) {
			if len(s.Runs) > MaxOverlaid {
				note = fmt.Sprintf("first %d of %d runs", MaxOverlaid, len(s.Runs))
			}
			return note, []string{"None of these runs has the time series."}
		},
	}
}

func serverTail(name, title string, signal fleet.Signal) Spec {
	read := func(r reader) ([]chart.Line, error) {
		quantiles, err := r.store.Quantiles(r.ctx, r.subject.Scope, r.window, signal, r.subject.run().Quantile)
		return []chart.Line{{Points: slices.Concat(quantiles...)}}, err
	}
	return Spec{
		Name: name, title: title, axis: millisecondsAxis, lines: []lineReader{scaled(1000, read)},
		retitle: func(s Subject) string { return title + " " + percentileName(s.run().Quantile) },
	}
}
