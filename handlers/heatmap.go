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

// heatmapData is a heatmap that has been read. It has no results if there is nothing to compare.
type heatmapData struct {
	views.Heatmap
	specs   []trend.Spec
	results []trend.Result
}

func (heatmapData) size() int { return 128 << 10 }

func (s *server) heatmapPanel(ctx context.Context, r *request) (templ.Component, error) {
	key := r.keyOf("model", "measure", "label", "range", "since", "zoom")
	data, err := s.heatmaps.get(ctx, r.whole, key, func(ctx context.Context) (heatmapData, error) { return s.readHeatmap(ctx, r) })
	if err != nil || data.results == nil {
		return views.NoHeatmap(r.View), err
	}
	data.Trends, err = s.drawResults(ctx, r, modelSubject(r, data.Model), data.specs, data.results, heatmapChart)
	return views.HeatmapPanel(r.View, data.Heatmap), err
}

func modelSubject(r *request, model string) trend.Subject {
	return trend.Subject{Snapshot: r.Snapshot, Scope: fleet.Scope{Kind: fleet.ModelScope, Name: model}}
}

// readHeatmap reads the replicas of the model that the parameters name, or else of the one in most trouble.
func (s *server) readHeatmap(ctx context.Context, r *request) (data heatmapData, err error) {
	data.Model, data.Models = r.Params.Get("model"), trend.ReplicaModels(r.Snapshot)
	if data.Model == "" && len(data.Models) > 0 {
		data.Model = data.Models[0]
	}
	subject := modelSubject(r, data.Model)
	offered, spec := trend.ForReplicas(subject)
	if name := r.Params.Get("measure"); name != "" {
		var known bool
		if spec, known = trend.HeatmapOf(name); !known {
			return data, badRequest("measure=%q is not known. Use one of %q.", name, trend.HeatmapMeasures())
		}
	}
	window, err := s.window(r, heatmapChart.points)
	if err != nil || !slices.Contains(data.Models, data.Model) || len(offered) == 0 {
		return data, err
	}
	for _, offer := range offered {
		title, name := offer.Measure()
		data.Measures = append(data.Measures, views.Measure{Name: name, Title: title, Chosen: offer.Name == spec.Name})
	}
	data.specs = []trend.Spec{spec}
	data.results, err = s.readCharts(ctx, r, data.specs, subject, window)
	return data, err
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
