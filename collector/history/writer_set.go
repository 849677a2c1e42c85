package history

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/timeseries"
)

// Console identifies one writer of a remote store.
type Console struct {
	Name string
	// Host is the machine's name. It tells apart Proxies on the loopback addresses of different
	// machines.
	Host string
	// Simulated marks a demo. Demos read only simulated series, and other consoles only real ones.
	Simulated bool
}

func (c Console) simulated() string {
	if c.Simulated {
		return "true"
	}
	return ""
}

// source returns a name for a Proxy that is the same on every console. A console without a Proxy counts
// as a source itself.
func (c Console) source(proxy string) string {
	if proxy == "" {
		return "console " + c.Name
	}
	if u, err := url.Parse("//" + proxy); err == nil {
		if address, _ := netip.ParseAddr(u.Hostname()); address.IsLoopback() || u.Hostname() == "localhost" {
			return proxy + " on " + c.Host
		}
	}
	return proxy
}

// sourceExpiry is how long a source is still expected after it was last seen. One that was last seen
// longer than this before a window does not count as missing in it.
const sourceExpiry = 24 * time.Hour

// writerSet says which consoles' values make up the totals at each step of a Window.
type writerSet struct {
	// sources are all the expected sources, sorted.
	sources []string
	// start is the first step by which every running console has written a sample.
	start time.Time
	// steps are in time order. Each applies until the next.
	steps []stepWriters
}

// stepWriters has the consoles that were writing at one step.
type stepWriters struct {
	at time.Time
	// No two counted consoles watch the same source. Each excluded one shares a source with a counted
	// one.
	counted, excluded []writer
}

// writer is a console, with the sources that it watched at one step and those of them that were up.
type writer struct {
	console            string
	sources, upSources []string
}

func (s *Store) readWriterSet(ctx context.Context, w timeseries.Window) (*writerSet, error) {
	watched, err := s.readByConsole(ctx, timeseries.Query{Metric: fleet.Watched, Scope: fleet.WholeFleet, Window: w, Fold: timeseries.Max})
	if err != nil {
		return nil, err
	}
	earlier, err := readSpanBefore(ctx, s.backend.evaluate, s.console, fleet.Watched, timeseries.Max, w.From, sourceExpiry)
	if err != nil {
		return nil, err
	}
	r := &writerSet{start: firstCompleteStep(watched, w.Step)}
	for _, seen := range slices.Concat(watched, earlier) {
		r.sources = append(r.sources, seen.part)
	}
	slices.Sort(r.sources)
	r.sources = slices.Compact(r.sources)
	for _, at := range pointTimes(watched, r.start) {
		r.steps = append(r.steps, selectWriters(watched, at))
	}
	return r, nil
}

// selectWriters picks the consoles to count at a step, preferring those with more sources up. No source
// counts twice, even if two consoles watch it or a console restarted under another name.
func selectWriters(watched []consoleSeries, at time.Time) stepWriters {
	present := map[string]writer{}
	for _, s := range watched {
		if up := s.lastValueAt(at); up.IsKnown() {
			w := present[s.console]
			w.console, w.sources = s.console, append(w.sources, s.part)
			if up.AtLeast(1) {
				w.upSources = append(w.upSources, s.part)
			}
			present[s.console] = w
		}
	}
	t, taken := stepWriters{at: at}, map[string]bool{}
	for _, w := range slices.SortedFunc(maps.Values(present), func(a, b writer) int {
		return cmp.Or(len(b.upSources)-len(a.upSources), cmp.Compare(a.console, b.console))
	}) {
		if slices.ContainsFunc(w.sources, func(source string) bool { return taken[source] }) {
			t.excluded = append(t.excluded, w)
			continue
		}
		t.counted = append(t.counted, w)
		for _, source := range w.sources {
			taken[source] = true
		}
	}
	return t
}

func (r *writerSet) at(at time.Time) stepWriters {
	i, found := slices.BinarySearchFunc(r.steps, at, func(t stepWriters, at time.Time) int { return t.at.Compare(at) })
	if !found {
		i--
	}
	if i < 0 {
		return stepWriters{}
	}
	return r.steps[i]
}

// forScope returns the consoles whose values count for a Scope. For an Instance that is only one: this
// console, or else another that watched the same Proxy.
func (t stepWriters) forScope(scope fleet.Scope, self Console) []writer {
	if scope.Kind != fleet.InstanceScope {
		return t.counted
	}
	all := slices.Concat(t.counted, t.excluded)
	i := slices.IndexFunc(all, func(w writer) bool { return w.console == self.Name })
	if i < 0 {
		i = slices.IndexFunc(all, func(w writer) bool { return slices.Contains(w.sources, self.source(scope.Proxy)) })
	}
	if i < 0 {
		return nil
	}
	return all[i : i+1]
}

// Coverage returns which consoles and sources contributed to the totals of a Window.
func (s *Store) Coverage(ctx context.Context, w timeseries.Window) (timeseries.Coverage, error) {
	if s.console.Name == "" {
		return timeseries.Coverage{}, nil
	}
	r, err := s.writers(ctx, s.withoutUnsettled(w))
	if err != nil {
		return timeseries.Coverage{}, err
	}
	// A step without any console is a gap, not a partial total.
	steps := slices.DeleteFunc(slices.Clone(r.steps), func(t stepWriters) bool { return len(t.counted) == 0 })
	c := timeseries.Coverage{Sources: len(r.sources), Least: len(r.sources)}
	lapses := map[string]timeseries.Lapse{}
	for i, t := range steps {
		missing := t.missing(r.sources)
		c.Consoles, c.Least = max(c.Consoles, len(t.counted)), min(c.Least, len(r.sources)-len(missing))
		for _, source := range missing {
			lapses[source] = timeseries.Lapse{Source: source, From: cmp.Or(lapses[source].From, t.at), To: t.at, Ongoing: i == len(steps)-1}
		}
		c.Spare = c.Spare[:0]
		for _, w := range t.excluded {
			c.Spare = append(c.Spare, w.console)
		}
	}
	for _, source := range slices.Sorted(maps.Keys(lapses)) {
		c.Lapses = append(c.Lapses, lapses[source])
	}
	return c, nil
}

func (t stepWriters) missing(sources []string) []string {
	covered := map[string]bool{}
	for _, w := range t.counted {
		for _, source := range w.upSources {
			covered[source] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(sources), func(source string) bool { return covered[source] })
}

// writerSetTTL is how long a writerSet is cached, so that the charts of one page read it once.
const writerSetTTL = time.Second

type writerSetCache struct {
	mutex      sync.Mutex
	since      time.Time
	writerSets map[timeseries.Window]func() (*writerSet, error)
}

func (s *Store) writers(ctx context.Context, w timeseries.Window) (*writerSet, error) {
	c := &s.writerSets
	c.mutex.Lock()
	if time.Since(c.since) > writerSetTTL {
		c.since, c.writerSets = time.Now(), map[timeseries.Window]func() (*writerSet, error){}
	}
	read, ok := c.writerSets[w]
	if !ok {
		read = sync.OnceValues(func() (*writerSet, error) { return s.readWriterSet(ctx, w) })
		c.writerSets[w] = read
	}
	c.mutex.Unlock()
	set, err := read()
	if errors.Is(err, context.Canceled) && ctx.Err() == nil { // the request that began the shared read has ended
		return s.readWriterSet(ctx, w)
	}
	return set, err
}
