package handlers

import (
	"context"
	"slices"

	"github.com/a-h/templ"

	"servescope/collector/archive"
	"servescope/collector/fleet"
	"servescope/collector/timeseries"
	"servescope/handlers/trend"
	"servescope/views"
)

// pastFindingsRead is how many of a range's findings are looked at for the rows of a heatmap.
const pastFindingsRead = 100

// heatmapPanel shows the replicas of the model that the parameters name, or else of the one in most trouble.
func (s *server) heatmapPanel(ctx context.Context, r *request) (templ.Component, error) {
	heatmap := views.Heatmap{Model: r.Params.Get("model"), Models: trend.ReplicaModels(r.Snapshot)}
	if heatmap.Model == "" && len(heatmap.Models) > 0 {
		heatmap.Model = heatmap.Models[0]
	}
	subject := trend.Subject{Snapshot: r.Snapshot, Scope: fleet.Scope{Kind: fleet.ModelScope, Name: heatmap.Model}}
	offered, spec := trend.ForReplicas(subject)
	if name := r.Params.Get("measure"); name != "" {
		var known bool
		if spec, known = trend.HeatmapOf(name); !known {
			return nil, badRequest("measure=%q is not known. Use one of %q.", name, trend.HeatmapMeasures())
		}
	}
	if !slices.Contains(heatmap.Models, heatmap.Model) || len(offered) == 0 {
		return views.NoHeatmap(r.View), nil
	}
	for _, offer := range offered {
		title, name := offer.Measure()
		heatmap.Measures = append(heatmap.Measures, views.Measure{Name: name, Title: title, Chosen: offer.Name == spec.Name})
	}
	var err error
	heatmap.Trends, err = s.drawTrends(ctx, r, subject, []trend.Spec{spec}, heatmapChart)
	return views.HeatmapPanel(r.View, heatmap), err
}

// withTroubledEarlier tells a heatmap which Instances had a finding within its Window.
func (s *server) withTroubledEarlier(ctx context.Context, r *request, spec trend.Spec, subject trend.Subject, w timeseries.Window) (trend.Subject, error) {
	if !spec.IsHeatmap() {
		return subject, nil
	}
	episodes, _, err := s.Archive.Episodes(ctx, fleet.FindingFilter{Least: fleet.Warning}, archive.Period{From: w.From, To: r.At}, 0, pastFindingsRead)
	for _, episode := range episodes {
		if episode.Since.Before(w.To) {
			subject.TroubledEarlier = append(append(subject.TroubledEarlier, episode.Place.Instance), episode.Instances...)
		}
	}
	return subject, err
}
