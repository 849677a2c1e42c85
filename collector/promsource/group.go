package promsource

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"servescope/collector/fleet"
	"servescope/collector/internal/exporters"
	"servescope/collector/internal/promapi"
	"servescope/collector/internal/scraped"
)

// targetKind is what a target's pages describe.
type targetKind int

const (
	engineTarget targetKind = iota
	hostTarget
	// containerTarget is one container's part of a cAdvisor page, which has times of its own.
	containerTarget
)

// Prometheus adds these two series to each scrape.
const upMetric, durationMetric = "up", "scrape_duration_seconds"

// sameScrapeMs is how far apart the samples of one page may be dated.
const sameScrapeMs = 400

var (
	// replicaLabels tell the two servers of a pair apart.
	replicaLabels = []string{"replica", "prometheus_replica", "prometheus", "__replica__"}
	// ownLabels are those that an engine may put on all of its series.
	ownLabels = []string{"__name__", "model_name", "model", "engine", "engine_type", "tp_rank", "pp_rank", "dp_rank", "moe_ep_rank"}
	// usualLabels are taken for the target's, of each kind, where the store has no up series to tell.
	usualLabels = [...][]string{
		engineTarget: slices.Concat(replicaLabels, []string{
			"job", "service", "endpoint", "instance", "instance_id", "role", "cluster", "node", "namespace", "pod", "container",
			"pod_name", "kubernetes_pod_name", "kubernetes_namespace", "k8s_pod_name", "k8s_namespace_name",
		}),
		hostTarget:      slices.Concat(replicaLabels, []string{"job", "instance", "instance_id", "cluster", "node"}),
		containerTarget: slices.Concat(replicaLabels, []string{"job", "instance", "cluster", "namespace", "pod", "container", "id"}),
	}
)

// group is what one slice has of one target, as one scraper saw it.
type group struct {
	kind targetKind
	// labels are the target's. identity is the same for every scraper of the target, and scraper is not.
	labels            labels.Labels
	identity, scraper string
	// shared are the labels that all its series have, which stand in for the target's if there is no up.
	shared labels.Labels
	hasUp  bool
	// selection is that of the series that has the most of the selector's labels.
	selection
	// dead marks a target that is taken for an engine, although it has not answered.
	dead bool

	columns  []column
	up, took []promapi.Point
	// next is the time of its first page that has not been taken, or math.MaxInt64.
	next int64
}

type column struct {
	*scraped.Series
	le     float64
	points []promapi.Point
}

func newGroup(kind targetKind, target labels.Labels) *group {
	identity, all := labels.NewBuilder(target).Del(replicaLabels...), target.Map()
	switch pod := exporters.Pod(all); {
	case kind == containerTarget:
		identity.Del("job", "instance", "id")
	case pod != "": // its other labels may change while it runs, and differ from one job to another
		identity.Reset(labels.FromStrings("cluster", all["cluster"], "namespace", fleet.Labels(all).Namespace(), "pod", pod,
			"instance", cmp.Or(all["instance"], all["container"]), "instance_id", all["instance_id"]))
	}
	return &group{kind: kind, labels: target, identity: strconv.Itoa(int(kind)) + identity.Labels().String(), scraper: target.String()}
}

// unrelayed gives a series the labels that it had before a collector's page passed it on, along with other engines'.
func unrelayed(stored labels.Labels) labels.Labels {
	if !stored.Has("exported_instance") {
		return stored
	}
	builder := labels.NewBuilder(stored).Del("pod", "container", "node", "kubernetes_pod_name")
	stored.Range(func(l labels.Label) {
		if name, ok := strings.CutPrefix(l.Name, "exported_"); ok {
			builder.Del(l.Name).Set(name, l.Value)
		}
	})
	return builder.Labels()
}

// namesOfTargets returns the labels that tell targets apart where there is no up. For engines that have
// no address or pod either, they are all that the engines did not add themselves.
func namesOfTargets(kind targetKind, all []promapi.Series) []string {
	var common []string
	for i, series := range all {
		if kind != engineTarget || series.Labels.Has("instance") || exporters.Pod(series.Labels.Map()) != "" {
			return usualLabels[kind]
		}
		if i == 0 {
			common = slices.Collect(maps.Keys(series.Labels.Map()))
		}
		common = slices.DeleteFunc(common, func(name string) bool { return !series.Labels.Has(name) || slices.Contains(ownLabels, name) })
	}
	return slices.Concat(usualLabels[kind], common)
}

// groupByTarget sorts series into their targets. judge may be nil.
func groupByTarget(kind targetKind, all []promapi.Series, judge func(stored labels.Labels, own *scraped.Series) selection) (groups []*group) {
	withUp, withoutUp := map[[2]string][]*group{}, map[string]*group{}
	addressOf := func(ls labels.Labels) [2]string { return [2]string{ls.Get("job"), ls.Get("instance")} }
	for _, series := range all {
		if series.Labels.Get("__name__") == upMetric {
			g := newGroup(kind, labels.NewBuilder(series.Labels).Del("__name__").Labels())
			g.up, g.hasUp = series.Points, true
			groups, withUp[addressOf(g.labels)] = append(groups, g), append(withUp[addressOf(g.labels)], g)
		}
	}
	builder, names := labels.NewBuilder(labels.EmptyLabels()), namesOfTargets(kind, all)
	for _, series := range all {
		name, stored := series.Labels.Get("__name__"), series.Labels
		if name == upMetric {
			continue
		}
		if kind == engineTarget {
			series.Labels = unrelayed(stored)
		}
		g := closest(withUp[addressOf(series.Labels)], series.Labels)
		if g == nil {
			target := series.Labels.MatchLabels(true, names...)
			if g = withoutUp[target.String()]; g == nil {
				g = newGroup(kind, target)
				groups, withoutUp[g.scraper], g.shared = append(groups, g), g, series.Labels
			}
			g.shared = commonLabels(g.shared, series.Labels)
		}
		if name == durationMetric {
			g.took = series.Points
			continue
		}
		own := scraped.NewSeries(g.asScraped(builder, series.Labels))
		le, _ := strconv.ParseFloat(own.Labels.Get(labels.BucketLabel), 64) // 0 for all but buckets
		g.columns = append(g.columns, column{own, le, series.Points})
		if judge != nil {
			g.selection = g.or(judge(stored, own))
		}
	}
	for _, g := range groups {
		// A store sorts bounds as text. In their own order, each page's buckets need no sorting.
		slices.SortStableFunc(g.columns, func(a, b column) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.le, b.le)) })
		g.findNext()
	}
	return groups
}

// closest returns the target with which a series has the most labels in common. It need not have them
// all, since with honor_labels its own replace the target's.
func closest(candidates []*group, series labels.Labels) *group {
	if len(candidates) < 2 {
		return cmp.Or(candidates...)
	}
	score := func(g *group) int { return 2*commonLabels(g.labels, series).Len() - g.labels.Len() }
	return slices.MaxFunc(candidates, func(a, b *group) int { return cmp.Compare(score(a), score(b)) })
}

func commonLabels(a, b labels.Labels) labels.Labels {
	common := labels.NewScratchBuilder(a.Len())
	a.Range(func(l labels.Label) {
		if b.Get(l.Name) == l.Value {
			common.Add(l.Name, l.Value)
		}
	})
	return common.Labels()
}

// asScraped undoes what Prometheus did to a series: it added the target's labels, and renamed those that clashed.
func (g *group) asScraped(builder *labels.Builder, stored labels.Labels) labels.Labels {
	builder.Reset(stored)
	if g.kind == containerTarget { // its pod is its own label
		return builder.Del(replicaLabels...).Labels()
	}
	g.labels.Range(func(l labels.Label) {
		if own := stored.Get("exported_" + l.Name); own != "" {
			builder.Del("exported_"+l.Name).Set(l.Name, own)
		} else if stored.Get(l.Name) == l.Value && l.Name != "model_name" {
			builder.Del(l.Name)
		}
	})
	return builder.Labels()
}

// targetLabels returns the labels to show on an Instance.
func (g *group) targetLabels() map[string]string {
	shown := g.labels.Map()
	if !g.hasUp && g.kind == engineTarget {
		shown = labels.NewBuilder(g.shared).Del(ownLabels...).Labels().Map()
	}
	for name := range shown {
		if strings.HasPrefix(name, "__") || slices.Contains(replicaLabels, name) {
			delete(shown, name)
		}
	}
	return shown
}

func (g *group) findNext() {
	g.next = math.MaxInt64
	if len(g.up) > 0 {
		g.next = g.up[0].At
	}
	for i := range g.columns {
		if points := g.columns[i].points; len(points) > 0 {
			g.next = min(g.next, points[0].At)
		}
	}
}

// take removes the next page, and puts its samples into a buffer. Its Err is set if it has only an up.
func (g *group) take(buffer []scraped.Sample) scraped.Page {
	page, until := scraped.Page{At: time.UnixMilli(g.next), Samples: buffer[:0]}, g.next+sameScrapeMs
	g.next = math.MaxInt64
	pop := func(points *[]promapi.Point) (value float64, found bool) {
		for ; len(*points) > 0 && (*points)[0].At <= until; *points = (*points)[1:] {
			value, found = (*points)[0].Value, true
		}
		return value, found
	}
	for i := range g.columns {
		c := &g.columns[i]
		if value, found := pop(&c.points); found {
			page.Samples = append(page.Samples, scraped.Sample{Series: c.Series, Value: value})
		}
		if len(c.points) > 0 {
			g.next = min(g.next, c.points[0].At)
		}
	}
	up, hasUp := pop(&g.up)
	if len(g.up) > 0 {
		g.next = min(g.next, g.up[0].At)
	}
	if seconds, _ := pop(&g.took); seconds > 0 && seconds < time.Hour.Seconds() {
		page.Took = time.Duration(seconds * float64(time.Second))
	}
	if hasUp && len(page.Samples) == 0 {
		if page.Err = errNoSeries; up == 0 {
			page.Err = errScrapeFailed
		}
	}
	return page
}

var (
	errScrapeFailed = errors.New("the scrape by Prometheus failed")
	errNoSeries     = errors.New("it answers Prometheus, but with none of its metrics")
)
