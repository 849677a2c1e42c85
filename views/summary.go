package views

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"servescope/collector/fleet"
)

// tile is one headline figure.
type tile struct {
	label, value, detail string
	// shape is a status class, or empty for a plain figure.
	shape string
}

func (v View) tiles() []tile {
	tiles := []tile{v.instancesTile()}
	if source := v.sourceTile(); source != (tile{}) {
		tiles = append(tiles, source)
	}
	if v.hasCacheRoute() {
		tiles = append(tiles, v.schedulerTile(), v.kdnsTile(), v.queuedTile())
	}
	if len(v.EngineGroups) > 0 {
		tiles = append(tiles, v.enginesTile())
	}
	if v.hasHardware() {
		tiles = append(tiles, v.reportsTile())
	}
	return append(tiles, v.ageTile())
}

func (v View) instancesTile() tile {
	c := v.Summary.Counts
	t := tile{label: "Instances", value: fmt.Sprintf("%s / %s alive", whole(c.Alive), whole(c.Listed()))}
	details := []string{whole(c.Stale) + " stale"}
	if c.InTransition > 0 {
		details = []string{whole(c.InTransition) + " starting or stopping"}
	}
	if c.InTransition > 0 && c.Stale > 0 {
		details = append(details, whole(c.Stale)+" stale")
	}
	if c.Unknown > c.InTransition {
		details = append(details, whole(c.Unknown-c.InTransition)+" unknown")
	}
	if c.Gone > 0 {
		details = append(details, whole(c.Gone)+v.moreGone(fleet.Gone)+" gone")
	}
	t.detail = strings.Join(details, " · ")

	listUnread := slices.ContainsFunc(v.Statuses(), func(s fleet.SourceStatus) bool { return s.Lists != "" && !s.Health.Up() })
	switch {
	case c.InTransition > 0 && c.InTransition == c.Listed() && !listUnread:
		t.shape = "unknown"
	case c.Alive+c.Stale == 0 && (listUnread || c.Unknown > 0):
		t.value, t.shape, t.detail = "unknown", "unknown", "none read yet"
		if c.Unknown > 0 {
			t.detail = whole(c.Unknown) + " at the last read"
		}
	case c.Listed() == 0:
		t.value, t.shape = "none registered", "unknown"
	case c.Alive == 0:
		t.shape = "critical"
	}
	return t
}

// sourceTile is about whatever lists the Instances. It is the zero value if flags or a file do.
func (v View) sourceTile() tile {
	observed := v.ObservedProxies()
	if i := slices.IndexFunc(v.Reported, func(s fleet.SourceStatus) bool { return s.Kind == fleet.StoreSource }); i >= 0 && len(observed) == 0 {
		store := &v.Reported[i]
		shape, word := health(store.Health)
		return tile{label: store.Kind.Title(), value: word, shape: shape, detail: plural(store.Listed, "engine", "engines") + " found"}
	}
	if i := slices.IndexFunc(v.Reported, func(s fleet.SourceStatus) bool { return s.Kind == fleet.KubernetesSource }); i >= 0 && len(observed) == 0 {
		shape, word := health(v.Reported[i].Health)
		return tile{label: v.Reported[i].Kind.Title(), value: word, shape: shape, detail: plural(v.Reported[i].Listed, "pod", "pods") + " found"}
	}
	if len(observed) == 0 && v.hasCacheRoute() {
		return tile{label: "Proxy", value: "none", detail: "add one with --proxy"}
	} else if len(observed) == 0 {
		return tile{}
	}
	up := len(slices.DeleteFunc(slices.Clone(observed), func(p *fleet.Proxy) bool { return !p.Health.Up() }))
	if len(observed) == 1 {
		shape, word := health(observed[0].Health)
		return tile{label: "Proxy", value: word, shape: shape, detail: observed[0].Title()}
	}
	t := tile{label: "Proxies", value: fmt.Sprintf("%d / %d up", up, len(observed)), shape: "alive", detail: "all answering"}
	if up < len(observed) {
		t.shape, t.detail = "critical", fmt.Sprintf("%d not answering", len(observed)-up)
	}
	return t
}

func health(h fleet.Health) (shape, word string) {
	switch {
	case h.Up():
		return "alive", "up"
	case h.Down():
		return "critical", "down"
	}
	return "unknown", "connecting"
}

func (v View) schedulerTile() tile {
	t := tile{label: "Scheduler", value: "unavailable", shape: "unknown"}
	observed := v.ObservedProxies()
	switch {
	case v.Scheduler.Absent():
		t.detail = "add it with --scheduler"
	case !v.Scheduler.Health.Up():
		t.shape, _ = health(v.Scheduler.Health)
		t.detail = "last read " + v.since(v.Scheduler.Health.ReadAt).Text
	default:
		registered := slices.DeleteFunc(slices.Clone(observed), func(p *fleet.Proxy) bool {
			return p.Registration == nil || p.Registration.State != fleet.Alive
		})
		t.value, t.shape, t.detail = "up", "alive", "lists "+plural(len(v.Scheduler.Proxies), "Proxy", "Proxies")
		if len(observed) == 1 {
			t.shape, t.value = v.registration(observed[0])
		} else if len(observed) > 1 {
			t.value = fmt.Sprintf("%d / %d registered", len(registered), len(observed))
			if len(registered) < len(observed) {
				t.shape = "warning"
			}
		}
	}
	return t
}

// registration says how the Scheduler sees a Proxy.
func (v View) registration(p *fleet.Proxy) (shape, word string) {
	switch {
	case !v.Scheduler.Health.Up():
		return "unknown", "unknown"
	case p.Registration == nil && p.ID == "":
		return "unknown", "Proxy id unknown"
	case p.Registration == nil:
		return "warning", "not registered"
	case p.Registration.State == fleet.Alive:
		return "alive", "registered"
	}
	return string(p.Registration.State), string(p.Registration.State)
}

func (v View) kdnsTile() tile {
	var alive, links int
	for _, kdn := range v.KDNs {
		links += len(kdn.Links)
		if kdn.State == fleet.Alive {
			alive++
		}
	}
	t := tile{label: "KDNs", value: fmt.Sprintf("%d / %d alive", alive, len(v.KDNs)), detail: plural(links, "link", "links")}
	switch {
	case len(v.KDNs) == 0 && v.Scheduler.Health.Up():
		t.value = "none"
	case len(v.KDNs) == 0:
		t.value, t.detail = dash, "none known"
	case !v.Scheduler.Health.Up():
		t.value = fmt.Sprintf("%d known", len(v.KDNs))
	}
	return t
}

func (v View) queuedTile() tile {
	waiting, inflight := v.Summary.PendingPrefill, v.Summary.Inflight
	t := tile{label: "Queued work", value: count(waiting.Sum()).Short(), detail: "no load figures"}
	if waiting.Reporting > 0 {
		t.value += " waiting"
	}
	if inflight.Reporting > 0 {
		t.detail = count(inflight.Sum()).Text + " in flight"
	} else if slices.ContainsFunc(v.Proxies, func(p *fleet.Proxy) bool { return p.Older }) {
		t.detail = "needs a newer Proxy"
	}
	if partial := coverage(inflight.Reporting, inflight.Of); partial != "" && inflight.Reporting > 0 {
		t.detail += " · " + partial
	}
	return t
}

func (v View) reportsTile() tile {
	s := v.Summary
	if s.Alive == 0 {
		return tile{label: "Resource reports", value: dash, detail: "no Instance known alive"}
	}
	if s.ExpectedToReport == 0 {
		return tile{label: "Resource reports", value: dash, detail: "no host is read"}
	}
	return tile{
		label:  "Resource reports",
		value:  fmt.Sprintf("%s / %s", whole(s.Reporting), whole(s.ExpectedToReport)),
		detail: "from " + plural(s.Hosts, "host", "hosts"),
	}
}

// ageTile shows the oldest read, since that is how far behind the page may be.
func (v View) ageTile() tile {
	t := tile{label: "Data age", value: dash, detail: "nothing read yet"}
	var oldestList time.Time
	for _, proxy := range v.ObservedProxies() {
		if !proxy.ListReadAt.IsZero() && (oldestList.IsZero() || proxy.ListReadAt.Before(oldestList)) {
			oldestList = proxy.ListReadAt
		}
	}
	if oldest := v.oldestRead(); !oldest.IsZero() {
		t.value, t.detail = fleet.FormatDuration(v.At.Sub(oldest).Seconds()), "at "+oldest.In(v.Zone).Format(time.TimeOnly)
	}
	if !oldestList.IsZero() {
		t.detail = "devices " + fleet.FormatDuration(v.At.Sub(oldestList).Seconds())
	}
	return t
}
