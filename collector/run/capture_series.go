package run

import (
	"cmp"
	"slices"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/timeseries"
)

// endpoint reads one group's series, and returns nil if it has none. The first call sets c.seconds.
func (c *capture) endpoint(group *fleet.EngineGroup, name string) *Endpoint {
	whole := fleet.Target{URL: name, HostPort: name}
	track := Track{Ticks: c.server.Ticks, Values: map[string]Column{}, Buckets: map[string]*Buckets{}}
	var covered int
	for _, s := range signals {
		if column := c.signal(group.Scope, s, &track); len(column) > 0 {
			track.Values[s.String()] = column
			whole.SetFoundIn(s, string(s.Metric()))
			if !s.IsHistogram() {
				covered = max(covered, column.tally(0, track.Ticks).Reporting)
			}
		}
	}
	if whole.Pools = c.pools(group, &track); c.err != nil || covered == 0 {
		return nil
	}
	c.seconds = c.seconds.Or(fleet.Known(float64(covered) * c.server.Step.Seconds()))
	whole.Latest.Seconds, _ = c.seconds.Get()
	for _, s := range signals {
		switch all := track.column(s).tally(0, track.Ticks); {
		case s.IsGauge():
			whole.SetGauge(s, all.Mean())
		case s.IsCounter():
			whole.Latest.SetIncrease(s, all.Sum())
		case all.Reporting > 0:
			whole.Latest.SetHistogram(s, track.histogram(s, 0, track.Ticks))
		}
	}
	if len(whole.Pools) == 1 && len(track.Usage) == 0 {
		whole.Pools[0].KVUsage, track.Usage = whole.Gauges[fleet.KVUsage], []Column{track.column(fleet.KVUsage)}
	}
	identify(&whole, group)
	endpoint := NewEndpoint(&whole, c.seconds)
	endpoint.Track = track
	return endpoint
}

// identify gives a group's Target the kind and model of its first engine, and the role that its members share.
func identify(whole *fleet.Target, group *fleet.EngineGroup) {
	whole.Combined = group.OnlyCombined()
	if group.Scope.Kind == fleet.RoleScope {
		whole.Role = fleet.Role(group.Scope.Name)
	}
	if len(group.Members) == 0 {
		return
	}
	first := group.Members[max(0, slices.IndexFunc(group.Members, func(t fleet.Target) bool { return len(t.Pools) > 0 }))]
	whole.Kind, whole.Model, whole.Dynamo, whole.Sought = first.Kind, first.Model, first.Dynamo, first.Sought
	if !slices.ContainsFunc(group.Members, func(t fleet.Target) bool { return t.Role != first.Role && t.Kind != fleet.KindLMCache }) {
		whole.Role = cmp.Or(whole.Role, first.Role)
	}
}

// read queries history. After the first error, which it keeps in c.err, it returns nothing.
func (c *capture) read(scope fleet.Scope, metric fleet.Metric, fold timeseries.Fold) (series []fleet.Series) {
	if c.err == nil {
		series, c.err = c.store.Read(c.ctx, timeseries.Query{Metric: metric, Scope: scope, Window: c.window, Fold: fold})
	}
	return series
}

// tick returns the index of the tick that ends at or after a time.
func (c *capture) tick(at time.Time) int {
	return max(0, int((at.Sub(c.server.Start)+c.server.Step-1)/c.server.Step))
}

// spread gives each point's value to the ticks since the point before it. A sample describes the time since
// the previous poll, and steps can be shorter than polls.
func (c *capture) spread(points []fleet.Point, scale float64) Column {
	var column Column
	for i, point := range points {
		c.partial = c.partial || point.Partial
		last := c.tick(point.At)
		first := last
		switch {
		case i > 0 && points[i-1].Value.IsKnown():
			first = c.tick(points[i-1].At) + 1
		case i+1 < len(points) && points[i+1].Value.IsKnown(): // after a gap, the next interval stands in
			first = last + 1 - (c.tick(points[i+1].At) - last)
		}
		for tick := max(first, len(column)); tick <= last; tick++ {
			column = column.With(tick, point.Value.Times(scale))
		}
	}
	return column
}

func (c *capture) signal(scope fleet.Scope, s fleet.Signal, track *Track) Column {
	metric, scale := s.Metric(), 1.0
	if s.IsCounter() {
		scale = c.server.Step.Seconds()
	} else if s.IsHistogram() {
		metric = s.SumMetric()
	}
	fold := timeseries.Mean
	if s.IsHistogram() {
		fold, scale = timeseries.Sum, 0 // a sum must count once, so the ticks hold 0 and it is added below
	}
	series := c.read(scope, metric, fold)
	if len(series) == 0 {
		return nil
	}
	column := c.spread(series[0].Points, scale)
	if s.IsHistogram() {
		for _, point := range series[0].Points {
			if sum, ok := point.Value.Get(); ok && c.tick(point.At) < len(column) {
				column[c.tick(point.At)] += sum
			}
		}
		track.Buckets[s.String()] = c.buckets(scope, s)
	}
	return column
}

func (c *capture) buckets(scope fleet.Scope, s fleet.Signal) *Buckets {
	counts := map[int]map[string]float64{}
	for _, part := range c.read(scope, s.BucketMetric(), timeseries.Sum) {
		for _, point := range part.Points {
			tick := c.tick(point.At)
			if counts[tick] == nil {
				counts[tick] = map[string]float64{}
			}
			count, _ := point.Value.Get()
			counts[tick][part.Name] += count
		}
	}
	buckets := &Buckets{}
	for tick := range c.server.Ticks {
		buckets.Set(tick, fleet.HistogramOfParts(counts[tick]).Buckets)
	}
	return buckets
}

// pools returns the engines that have their own KV usage series. History has none for a group of one engine
// or of very many, and then the group's current engines are returned.
func (c *capture) pools(group *fleet.EngineGroup, track *Track) []fleet.Pool {
	var pools []fleet.Pool
	for _, part := range c.read(group.Scope, fleet.EachKVUsage, timeseries.Mean) {
		if part.Name == fleet.MinPart || part.Name == fleet.MaxPart {
			pools, track.Usage = nil, nil
			break
		}
		usage := c.spread(part.Points, 1)
		track.Usage = append(track.Usage, usage)
		pools = append(pools, fleet.Pool{Rank: part.Name, KVUsage: usage.tally(0, track.Ticks).Mean()})
	}
	if len(pools) == 0 {
		for _, pool := range group.Pools {
			pools = append(pools, fleet.Pool{Rank: pool.Name})
		}
	}
	return pools
}
