package handlers

import (
	"context"

	"github.com/a-h/templ"

	"servescope/collector/fleet"
	"servescope/handlers/trend"
	"servescope/views"
	"servescope/views/topology"
)

func (s *server) overviewPage(ctx context.Context, r *request) (templ.Component, error) {
	return s.page(ctx, r, views.Overview, "models", "summary", "findings", "heatmap", "trends", "topology", "instances", "sources")
}

func (s *server) findingsPanel(ctx context.Context, r *request) (templ.Component, error) {
	var leading []fleet.Finding
	if len(r.Findings) > 0 && r.Findings[0].Severity >= fleet.Warning {
		leading = r.Findings[:1]
	}
	view, err := s.drawEvidence(ctx, r, leading, nil)
	return views.Findings(view), err
}

func (s *server) trendsPanel(ctx context.Context, r *request) (templ.Component, error) {
	subject := r.byLabels(trend.Subject{Snapshot: r.Snapshot, Scope: fleet.WholeFleet})
	trends, err := s.drawTrends(ctx, r, subject, trend.ForOverview(subject), smallChart)
	trends.Title, trends.Path, trends.Storage = "Trends", "/", s.Storage
	return views.TrendsPanel(r.View, trends), err
}

func topologyPanel(_ context.Context, r *request) (templ.Component, error) {
	width, err := r.number("width", imageChart.width, minChartWidth, maxChartWidth)
	if !r.Embedded && !r.HasTopology() {
		return templ.NopComponent, err
	}
	return views.Topology(r.View, topology.Build(r.Snapshot, width)), err
}
