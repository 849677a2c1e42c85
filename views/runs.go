package views

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"servescope/collector/fleet"
)

// liveGroup is a choice of what to save from live history.
type liveGroup struct {
	query, title string
	current      bool
}

func (v View) liveGroups() []liveGroup {
	groups := []liveGroup{{title: "Whole fleet"}}
	add := func(kind fleet.ScopeKind, name, proxy string) {
		query := url.Values{string(kind): {name}, "proxy": {proxy}}.Encode()
		groups = append(groups, liveGroup{query, string(kind) + " " + name, v.Params.Get(string(kind)) == name})
	}
	for _, g := range slices.Concat(v.groupsOf(fleet.ModelScope), v.groupsOf(fleet.RoleScope)) {
		add(g.Scope.Kind, g.Scope.Name, "")
	}
	if id := v.Params.Get(string(fleet.InstanceScope)); id != "" {
		add(fleet.InstanceScope, id, v.Params.Get("proxy"))
	}
	return groups
}

func (v View) isTicked(id string) bool {
	return slices.Contains(strings.Split(strings.Join(v.Params["run"], ","), ","), id)
}

// rangeChoices has the URL's own range first if it is none of the usual ones.
func (v View) rangeChoices() (choices []struct{ value, title string }, current string) {
	current = cmp.Or(v.Params.Get("range"), DefaultRange)
	if !slices.ContainsFunc(ranges, func(r struct{ value, title string }) bool { return r.value == current }) {
		choices = append(choices, struct{ value, title string }{current, current})
	}
	return append(choices, ranges...), current
}
