package handlers

import (
	"context"
	"maps"
	"slices"

	"github.com/a-h/templ"

	"servescope/collector/fleet"
	"servescope/handlers/trend"
	"servescope/views"
	"servescope/views/topology"
)

// A panel builds one polled part of a page.
type panel func(context.Context, *request) (templ.Component, error)

// simple makes a panel of a component that needs nothing but the View.
func simple(component func(views.View) templ.Component) panel {
	return func(_ context.Context, r *request) (templ.Component, error) { return component(r.View), nil }
}

func (s *server) panels() map[string]panel {
	return map[string]panel{
		"summary":   simple(views.Summary),
		"findings":  simple(views.Findings),
		"topology":  topologyPanel,
		"trends":    s.trendsPanel,
		"instances": instancesPanel,
		"sources":   sourcesPanel,
		"instance":  s.instancePanel,
		"engines":   s.enginesPanel,
		"targets":   s.targetsPanel,
		"chart":     s.chartPanel,
	}
}

func (s *server) fragment(ctx context.Context, r *request) (templ.Component, error) {
	panels := s.panels()
	build, ok := panels[r.lastSegment()]
	if !ok {
		return nil, notFound("There is no panel %q. Use one of %q.", r.lastSegment(), slices.Sorted(maps.Keys(panels)))
	}
	return build(ctx, r)
}

// page builds a page from the panels that it names, through the same code as their fragments.
func (s *server) page(ctx context.Context, r *request, layout func(views.View, views.Panels) templ.Component, names ...string) (templ.Component, error) {
	built, panels := views.Panels{}, s.panels()
	for _, name := range names {
		var err error
		if built[name], err = panels[name](ctx, r); err != nil {
			return nil, err
		}
	}
	return layout(r.View, built), nil
}

func (s *server) overviewPage(ctx context.Context, r *request) (templ.Component, error) {
	return s.page(ctx, r, views.Overview, "summary", "findings", "trends", "topology", "instances", "sources")
}

func (s *server) trendsPanel(ctx context.Context, r *request) (templ.Component, error) {
	subject := trend.Subject{Snapshot: r.Snapshot, Scope: fleet.WholeFleet}
	trends, err := s.drawTrends(ctx, r, subject, trend.ForOverview(subject), smallChart)
	trends.Title, trends.Path, trends.Storage = "Trends", "/", s.Storage
	return views.TrendsPanel(r.View, trends), err
}

func topologyPanel(_ context.Context, r *request) (templ.Component, error) {
	width, err := r.number("width", imageChart.width, minChartWidth, maxChartWidth)
	return views.Topology(r.View, topology.Build(r.Snapshot, width)), err
}
