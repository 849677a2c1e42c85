package handlers

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"strings"

	"github.com/a-h/templ"

	"servescope/collector/fleet"
	"servescope/collector/replay"
	"servescope/handlers/trend"
	"servescope/views"
)

const modelsPerPage, replicasPerPage = 30, 20

// paged reads the page and limit parameters.
func paged[T any](r *request, all []T, defaultSize int) (views.Paged[T], error) {
	page, badPage := r.number("page", 1, 1, math.MaxInt32)
	size, badSize := r.number("limit", defaultSize, 1, maxPageSize)
	return views.Paged[T]{All: all, Page: page, Size: size}, cmp.Or(badPage, badSize)
}

func (s *server) modelsPage(ctx context.Context, r *request) (templ.Component, error) {
	return s.page(ctx, r, views.ModelsPage, "all-models")
}

func allModelsPanel(_ context.Context, r *request) (templ.Component, error) {
	models, err := paged(r, r.Models, modelsPerPage)
	if err != nil {
		return nil, err
	}
	return views.AllModels(r.View, models.Clamped()), nil
}

func (s *server) modelPage(ctx context.Context, r *request) (templ.Component, error) {
	// The decoded path is the name, whether or not something on the way decoded its slashes.
	if name := strings.TrimPrefix(r.path, "/models/"); name != "" {
		r.Params.Set("model", name)
	} else if r.Params.Get("model") == "" {
		return s.modelsPage(ctx, r)
	}
	return s.page(ctx, r, views.ModelPage, "model", "model-heatmap", "model-charts")
}

func (s *server) modelPanel(ctx context.Context, r *request) (templ.Component, error) {
	m, err := findModel(r)
	if err != nil {
		return nil, err
	}
	view, err := s.drawEvidence(ctx, r, leading(m.Findings), nil)
	return views.Model(view, m), err
}

func (s *server) modelChartsPanel(ctx context.Context, r *request) (templ.Component, error) {
	m, err := findModel(r)
	if err != nil {
		return nil, err
	}
	replicas, err := paged(r, m.Instances, replicasPerPage)
	if err != nil {
		return nil, err
	}
	detail := views.ModelDetail{Model: m, Listed: replicas.Clamped()}
	if scope, recorded := historyScope(r.whole, m.Name); recorded && m.Engines != nil {
		subject := r.byLabels(trend.Subject{Snapshot: r.Snapshot, Scope: scope})
		detail.Trends, err = s.drawTrends(ctx, r, subject, trend.ForModel(), mediumChart)
		detail.Trends.Title, detail.Trends.Path, detail.Trends.Storage = "Charts", "/models/", s.Storage
	}
	return views.ModelCharts(r.View, detail), err
}

// historyScope returns where a model's history is. Engines that do not name their model have only the fleet's.
func historyScope(s *fleet.Snapshot, name string) (scope fleet.Scope, recorded bool) {
	if scope = (fleet.Scope{Kind: fleet.ModelScope, Name: name}); s.EngineGroup(scope) != nil {
		return scope, true
	}
	m, all := s.Model(name), s.EngineGroup(fleet.WholeFleet)
	return fleet.WholeFleet, m != nil && m.Engines != nil && all != nil && len(m.Engines.Members) == len(all.Members)
}

// findModel returns the Model that the model parameter names.
func findModel(r *request) (*fleet.Model, error) {
	name := r.Params.Get("model")
	switch m := r.Model(name); {
	case name == "":
		return nil, badRequest("Name a model with model=.")
	case m != nil:
		return m, nil
	case r.whole.Model(name) != nil:
		return nil, notFound("No Instance with %s serves the model “%s”.", r.Selector, name)
	case r.Past != nil:
		return nil, r.unrecorded(http.StatusNotFound, replay.Gap{}, "No Instance served the model “%s” at %s.", name, r.Clock(r.Past.Asked))
	}
	return nil, notFound("No Instance serves the model “%s” now. Names are case-sensitive, and /models lists them.", name)
}
