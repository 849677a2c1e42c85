// Package views renders the pages. Each polled panel is one component, called by both its page
// and its fragment route. Components do no I/O.
package views

import (
	"fmt"
	"hash/fnv"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"

	"servescope/collector/fleet"
)

// View is what every component needs to know about one request.
type View struct {
	*fleet.Snapshot
	// Params are the URL's parameters, which hold all of a page's state.
	Params url.Values
	Zone   *time.Location
	// Base is the prefix of every URL, and Path the rest of the request's.
	Base, Path string
	// Selector is set if the Snapshot has only the Instances with some labels.
	Selector fleet.Selector
	// Framed marks a page for an iframe, whose links open outside it.
	Framed bool
	// Embedded marks a panel in someone else's page or in an iframe, where it can change nothing.
	Embedded bool
	// Demo marks simulated data.
	Demo bool
	// Rewinds marks a page that can show an earlier time. Past is nil unless it does.
	Rewinds bool
	Past    *Past
	// Refusal is set on a page that answers a form which was not accepted.
	Refusal Refusal
	// Evidence has the charts of the findings that are shown with theirs.
	Evidence Evidence
}

// The parameters that links carry along.
var (
	listParams    = []string{"q", "state", "proxy", "resources", "trouble", "sort", "order", "view", "limit", "page"}
	fleetParams   = []string{"range", "since", "zoom", "at", "label", "group_by"}
	viewerParams  = []string{"theme", "tz"}
	heatmapParams = []string{"model", "measure"}
)

// URL returns the address of a path. Pairs are parameter names and values; empty values are left out.
func (v View) URL(path string, pairs ...string) templ.SafeURL { return v.link(path, nil, pairs) }

// link is where every URL is built. It keeps some of the current parameters and applies pairs.
func (v View) link(path string, keep, pairs []string) templ.SafeURL {
	params := v.kept(keep)
	for pair := range slices.Chunk(pairs, 2) {
		params.Set(pair[0], pair[1])
	}
	maps.DeleteFunc(params, func(_ string, values []string) bool { return values[0] == "" })
	if len(params) > 0 {
		path += "?" + params.Encode()
	}
	return templ.SafeURL(v.Base + path)
}

func (v View) kept(names []string) url.Values {
	params := url.Values{}
	for _, name := range names {
		if value := v.Params.Get(name); value != "" {
			params.Set(name, value)
		}
	}
	return params
}

// pageURL leads to another page, keeping the time range, the labels and the viewer's settings.
func (v View) pageURL(path string, pairs ...string) templ.SafeURL {
	return v.link(path, slices.Collect(maps.Keys(v.pageParams())), pairs)
}

// pageParams are the parameters that go along to every other page.
func (v View) pageParams() url.Values {
	params := v.kept(slices.Concat(fleetParams, viewerParams))
	if v.Past == nil { // a timeline's at is its own cursor
		params.Del("at")
	}
	return params
}

// sameURL is the page at path as it is now, with some parameters changed.
func (v View) sameURL(path string, pairs ...string) templ.SafeURL {
	// Width and open belong to one poll, and name is part of a chart page's path.
	keep := slices.DeleteFunc(slices.Collect(maps.Keys(v.Params)), func(name string) bool {
		return name == "width" || name == "open" || name == "name" && strings.HasPrefix(path, "/charts/")
	})
	return v.link(path, keep, pairs)
}

// overviewURL is the overview as it is now, with some parameters changed.
func (v View) overviewURL(pairs ...string) templ.SafeURL {
	return v.link("/", slices.Concat(listParams, heatmapParams, fleetParams, viewerParams), pairs)
}

// filterURL changes which Instances are listed, and so starts again at the first page.
func (v View) filterURL(pairs ...string) templ.SafeURL {
	return v.overviewURL(append(pairs, "page", "")...)
}

// instanceURL leads to an Instance's page. Its back parameter holds the list's filters.
func (v View) instanceURL(key fleet.Key, pairs ...string) templ.SafeURL {
	pairs = append([]string{"back", v.backParams().Encode()}, pairs...)
	if len(v.WithID(key.ID)) != 1 {
		pairs = append(pairs, "proxy", key.Proxy)
	}
	// Browsers resolve dot segments even when they are percent-encoded.
	if key.ID == "." || key.ID == ".." {
		return v.pageURL("/instances/", append(pairs, "id", key.ID)...)
	}
	return v.pageURL("/instances/"+strings.ReplaceAll(url.QueryEscape(key.ID), "+", "%20"), pairs...)
}

// InstanceLink is the URL of an Instance's page, for a chart that names it.
func (v View) InstanceLink(key fleet.Key) string { return string(v.instanceURL(key)) }

// isOverview reports whether the View is of the overview, or of one of its panels.
func (v View) isOverview() bool {
	switch page, panel, _ := strings.Cut(strings.TrimPrefix(v.Path, "/"), "/"); page {
	case "fragments", "embed":
		return slices.Contains(overviewPanels, panel)
	default:
		return page == ""
	}
}

// backParams returns the list's filters: the overview's current ones, and elsewhere those that the page came with.
func (v View) backParams() url.Values {
	if !v.isOverview() {
		v.Params, _ = url.ParseQuery(v.Params.Get("back")) // a damaged one still gives its readable part
	}
	return v.kept(listParams)
}

// backURL leads to the overview with the list's filters, and to the list at anchor if there are any.
func (v View) backURL(anchor templ.SafeURL) templ.SafeURL {
	params := v.backParams()
	var pairs []string
	for name := range params {
		pairs = append(pairs, name, params.Get(name))
	}
	if len(pairs) == 0 {
		return v.pageURL("/")
	}
	return v.pageURL("/", pairs...) + anchor
}

// domID names an element so that a poll can tell it from its siblings, whatever the text holds.
func domID(kind string, parts ...string) string {
	hash := fnv.New64a()
	fmt.Fprintf(hash, "%q", parts)
	return fmt.Sprintf("%s-%x", kind, hash.Sum64()>>16)
}

func keyID(kind string, key fleet.Key) string { return domID(kind, key.Proxy, key.ID) }
