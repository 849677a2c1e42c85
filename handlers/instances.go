package handlers

import (
	"cmp"
	"context"
	"math"

	"github.com/a-h/templ"

	"servescope/collector/fleet"
	"servescope/views"
)

const (
	cardsPerPage = 24
	rowsPerPage  = 50
	maxPageSize  = 500
)

// selectInstances reads the list's parameters. The page and the API share them.
func selectInstances(r *request, defaultSize int) (views.InstanceList, error) {
	state, badState := oneOf(r, "state", fleet.Alive, fleet.Stale, fleet.Unknown, fleet.Gone)
	sort, badSort := oneOf(r, "sort", fleet.Sorts...)
	order, badOrder := oneOf(r, "order", "reverse")
	withResources, badResources := r.isOn("resources")
	troubled, badTrouble := r.isOn("trouble")
	page, badPage := r.number("page", 1, 1, math.MaxInt32)
	size, badSize := r.number("limit", defaultSize, 1, maxPageSize)
	if err := cmp.Or(badState, badSort, badOrder, badResources, badTrouble, badPage, badSize); err != nil {
		return views.InstanceList{}, err
	}

	query := fleet.Query{
		Text: r.Params.Get("q"), Proxy: r.Params.Get("proxy"), State: state,
		WithResources: withResources, Troubled: troubled, Sort: sort, Reverse: order != "",
	}
	return views.InstanceList{Query: query, Paged: views.Paged[*fleet.Instance]{All: r.Select(query), Page: page, Size: size}}, nil
}

func firstOf[T any](all []T, n int) []T { return all[:min(n, len(all))] }

func instancesPanel(_ context.Context, r *request) (templ.Component, error) {
	view, err := oneOf(r, "view", "cards", "table")
	if err != nil {
		return nil, err
	}
	size := cardsPerPage
	if view == "table" {
		size = rowsPerPage
	}
	list, err := selectInstances(r, size)
	if err != nil {
		return nil, err
	}
	list.Paged, list.AsTable = list.Clamped(), view == "table"
	return views.Instances(r.View, list), nil
}
