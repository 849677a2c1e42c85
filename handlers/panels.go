package handlers

import (
	"context"
	"maps"
	"slices"

	"github.com/a-h/templ"

	"servescope/views"
)

// A panel builds one polled part of a page.
type panel func(context.Context, *request) (templ.Component, error)

// simple makes a panel of a component that needs nothing but the View.
func simple(component func(views.View) templ.Component) panel {
	return func(_ context.Context, r *request) (templ.Component, error) { return component(r.View), nil }
}

func (s *server) panels() map[string]panel {
	return map[string]panel{
		"summary":       simple(views.Summary),
		"models":        simple(views.Models),
		"model":         s.modelPanel,
		"model-charts":  s.modelChartsPanel,
		"findings":      s.findingsPanel,
		"heatmap":       s.heatmapPanel,
		"model-heatmap": s.heatmapPanel,
		"topology":      s.topologyPanel,
		"trends":        s.trendsPanel,
		"instances":     instancesPanel,
		"sources":       sourcesPanel,
		"instance":      s.instancePanel,
		"engines":       s.enginesPanel,
		"targets":       s.targetsPanel,
		"chart":         s.chartPanel,
		"requests":      s.requestsPanel,
		"senders":       s.sendersPanel,
		"alerts":        s.alertsPanel,
		"traces":        s.tracesPanel,
		"training":      s.trainingPanel,
		"trace":         s.ofSummary(views.TraceSummary),
		"phases":        s.ofSummary(views.Phases),
		"timeline":      s.timelinePanel,

		"all-findings": s.allFindingsPanel,
		"all-models":   allModelsPanel,
		"runs":         s.runsPanel,
		"run":          s.runPanel,
		"aggregates":   s.aggregatesPanel,
		"run-charts":   s.runChartsPanel,
		"run-timeline": s.runTimelinePanel,
		"comparison":   s.comparisonPanel,
	}
}

// importViews names the screens and panels that are rendered afresh for every request.
var importViews = []string{"traces", "training", "trace", "phases", "timeline", "runs", "alerts"}

func (s *server) buildPanel(ctx context.Context, r *request, name string) (templ.Component, error) {
	panels := s.panels()
	build, ok := panels[name]
	if !ok {
		return nil, notFound("There is no panel %q. Use one of %q.", name, slices.Sorted(maps.Keys(panels)))
	}
	return build(ctx, r)
}

// ownPanel is a panel as the console's own pages show it.
func (s *server) ownPanel(ctx context.Context, r *request, name string) (templ.Component, error) {
	content, err := s.buildPanel(ctx, r, name)
	return views.WithEmbedLink(r.View, name, content), err
}

// page builds a page from the panels that it names, through the same code as their fragments.
func (s *server) page(ctx context.Context, r *request, layout func(views.View, views.Panels) templ.Component, names ...string) (templ.Component, error) {
	built := views.Panels{}
	for _, name := range names {
		var err error
		if built[name], err = s.ownPanel(ctx, r, name); err != nil {
			return nil, err
		}
	}
	return layout(r.View, built), nil
}
