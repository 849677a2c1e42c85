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
	view, err := s.drawEvidence(ctx, r, leading(r.Findings), nil)
	return views.Findings(view), err
}

func (s *server) trendsPanel(ctx context.Context, r *request) (templ.Component, error) {
	subject := r.byLabels(trend.Subject{Snapshot: r.Snapshot, Scope: fleet.WholeFleet})
	trends, err := s.drawTrends(ctx, r, subject, trend.ForOverview(subject), smallChart)
	trends.Title, trends.Path, trends.Storage = "Trends", "/", s.Storage
	return views.TrendsPanel(r.View, trends), err
}

type topologyGraph struct{ topology.Graph }

func (g topologyGraph) size() int { return 500 * (len(g.Nodes) + len(g.Edges)) }

func (s *server) topologyPanel(ctx context.Context, r *request) (templ.Component, error) {
	width, err := r.number("width", imageChart.width, minChartWidth, maxChartWidth)
	if err != nil || !r.Embedded && !r.HasTopology() {
		return templ.NopComponent, err
	}
	graph, err := s.topologies.get(ctx, r.whole, r.keyOf("label", "width"), func(context.Context) (topologyGraph, error) {
		return topologyGraph{topology.Build(r.Snapshot, width)}, nil
	})
	return views.Topology(r.View, graph.Graph), err
}
