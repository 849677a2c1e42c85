package views

import (
	"testing"
	"time"

	"github.com/a-h/templ"

	"servescope/collector/fleet"
)

func wantURLs(t *testing.T, urls map[string]templ.SafeURL) {
	t.Helper()
	for want, got := range urls {
		if string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestLinksKeepOnlyTheParametersThatApply(t *testing.T) {
	v := viewOf(t, listedBy(alive("a")), "q=l40s&page=2&range=1h&theme=dark&width=700&open=raw-1&other=1")
	v.Base = "/scope"
	wantURLs(t, map[string]templ.SafeURL{
		"/scope/runs?name=a+%26+b":                                     v.URL("/runs", "name", "a & b", "empty", ""),
		"/scope/engines?range=1h&theme=dark":                           v.pageURL("/engines"),
		"/scope/?page=2&q=l40s&range=1h&theme=dark":                    v.overviewURL(),
		"/scope/?q=l40s&range=1h&state=stale&theme=dark":               v.filterURL("state", "stale"),
		"/scope/share/trends?other=1&page=2&q=l40s&theme=dark":         v.sameURL("/share/trends", "range", ""),
		"/scope/findings?q=l40s&range=1h&severity=critical&theme=dark": v.findingsURL("severity", "critical"),
	})
}

func TestAnInstancesURLHoldsAnyIDAndNamesTheProxyOnlyIfItMust(t *testing.T) {
	twin := alive("twin")
	twin.Proxy = "q"
	v := viewOf(t, listedBy(alive("上海/a 1+"), alive(".."), alive("twin"), twin), "")
	of := func(id string) templ.SafeURL { return v.instanceURL(fleet.Key{Proxy: "p", ID: id}) }
	wantURLs(t, map[string]templ.SafeURL{
		"/instances/%E4%B8%8A%E6%B5%B7%2Fa%201%2B": of("上海/a 1+"),
		"/instances/?id=..":                        of(".."),
		"/instances/twin?proxy=p":                  of("twin"),
		"/instances/long-gone?proxy=p":             of("long-gone"),
	})
}

func TestTheWayBackFromAnInstanceKeepsTheListsFilters(t *testing.T) {
	onPage := func(path, query string) View {
		v := viewOf(t, listedBy(), query)
		v.Path = path
		return v
	}
	wantURLs(t, map[string]templ.SafeURL{
		"/instances/a?back=q%3Da%26state%3Dalive": viewOf(t, listedBy(alive("a")), "q=a&state=alive").instanceURL(fleet.Key{Proxy: "p", ID: "a"}),
		"/?q=a&state=alive#instances":             onPage("/instances/a", "id=a&back=q%3Da%26state%3Dalive%26other%3D1").backURL("#instances"),
		"/":                                       onPage("/instances/a", "id=a").backURL("#instances"),
		"/instances/a?proxy=p":                    onPage("/findings", "q=slow&state=past").instanceURL(fleet.Key{Proxy: "p", ID: "a"}),
	})
}

func TestOnlyAPastPageCarriesItsTimeAlong(t *testing.T) {
	v := viewOf(t, listedBy(alive("a")), "at=5&theme=dark&q=a")
	began := fleet.Finding{Place: fleet.Place{Instance: fleet.Key{Proxy: "p", ID: "a"}}, Since: noon.Add(-time.Hour)}
	wantURLs(t, map[string]templ.SafeURL{
		"/engines?theme=dark":                            v.pageURL("/engines"),
		"/engines?at=1773489540&theme=dark":              v.asOf(noon.Add(-time.Minute)).pageURL("/engines"),
		"/instances/a?at=1773487800&range=1h&theme=dark": v.thenURL(began, noon.Add(-30*time.Minute)),
	})
}

func TestAPagePastTheEndFallsBackToTheLast(t *testing.T) {
	list := Paged[int]{All: []int{1, 2, 3, 4, 5}, Page: 9, Size: 2}
	if beyond, last := list.Shown(), list.Clamped().Shown(); len(beyond) != 0 || len(last) != 1 || last[0] != 5 {
		t.Errorf("got %v, and clamped %v", beyond, last)
	}
	links := render(t, pager(viewOf(t, listedBy(), "q=a"), "/", "#instances", 3, 2, 5))
	if previous := links.First("#previous-page").Attribute("href"); previous != "/?page=2&q=a#instances" || links.Has("#next-page") {
		t.Errorf("the last page links back to %q, and on: %v", previous, links.Has("#next-page"))
	}
}
