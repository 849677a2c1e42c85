package handlers

import (
	"context"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/timeseries"
	"servescope/handlers/trend"
	"servescope/views"
	"servescope/views/chart"
)

// maxEvidence is how many of a list's findings are drawn. The rest link to their charts.
const maxEvidence = 8

// drawEvidence returns the request's View with the charts that prove the first of some findings.
func (s *server) drawEvidence(ctx context.Context, r *request, current []fleet.Finding, past []fleet.Episode) (views.View, error) {
	view := r.View
	view.Evidence = views.Evidence{}
	episodes := make([]fleet.Episode, 0, maxEvidence)
	for _, found := range firstOf(current, maxEvidence) {
		episodes = append(episodes, fleet.Episode{Finding: found, LastSeen: r.At})
	}
	for _, episode := range append(episodes, firstOf(past, maxEvidence-len(episodes))...) {
		window, err := s.evidenceWindow(r, episode)
		if err != nil {
			return view, err
		}
		specs := trend.ForFinding(episode.Finding)
		results, err := s.readCharts(ctx, r, specs, trend.SubjectOf(r.whole, episode.Finding, window.From), window)
		if err != nil {
			return view, err
		}
		options := chart.Options{
			Width: evidenceChart.width, PlotHeight: evidenceChart.plotHeight, Zone: r.Zone,
			Marks: []chart.Mark{{At: episode.Since, Severity: episode.Severity, Count: 1, Kind: "Began", Detail: episode.Label}},
		}
		for i, result := range results {
			if result.Chart == nil {
				continue
			}
			drawn, err := draw(specs[i], result, options)
			if err != nil {
				return view, err
			}
			view.Evidence.Add(episode.Finding, drawn)
		}
	}
	return view, nil
}

// evidenceWindow shows a finding from before its start. A current one follows the time that the viewer picked.
func (s *server) evidenceWindow(r *request, episode fleet.Episode) (timeseries.Window, error) {
	if isCurrent := episode.LastSeen.Equal(r.At); r.Params.Get("zoom") != "" || isCurrent && (r.picksTime() || episode.Since.IsZero()) {
		return s.window(r, evidenceChart.points)
	}
	from, to := trend.Around(episode.Since, episode.LastSeen)
	if to.After(r.At) {
		to = r.At
	}
	if s.Past != nil { // whole minutes, so that successive polls ask the store for the same time
		from = from.Truncate(time.Minute)
	}
	return timeseries.NewWindow(fleet.Later(s.fitToHistory(r, from), to.Add(-maxRange)), to, evidenceChart.points), nil
}

// leading returns the first of some findings if it needs attention. A page gives that one in full.
func leading(worstFirst []fleet.Finding) []fleet.Finding {
	if len(worstFirst) == 0 || worstFirst[0].Severity < fleet.Warning {
		return nil
	}
	return worstFirst[:1]
}
