package engine

import (
	"strings"

	"github.com/prometheus/prometheus/model/labels"

	"servescope/collector/discovery"
	"servescope/collector/fleet"
)

// Recorded is a series that another program has scraped, and already turned into gauges and
// increases.
type Recorded struct {
	metric
	id *seriesID
}

// Reads reports whether any adapter uses a family, so that a caller can skip the others.
func Reads(family string) bool {
	name, plain := knownNames[family]
	_, histogram := knownNames[family+"_count"]
	return plain && name.field != startTimeField || histogram
}

// RecordedGauge names a gauge or an info metric, and reports whether any adapter uses it.
func RecordedGauge(family string, ls map[string]string) (Recorded, bool) {
	return recorded(family, gaugeType, ls)
}

// RecordedCounter is RecordedGauge for a counter.
func RecordedCounter(family string, ls map[string]string) (Recorded, bool) {
	return recorded(family, counterType, ls)
}

// RecordedHistogram is RecordedGauge for a histogram.
func RecordedHistogram(family string, ls map[string]string) (Recorded, bool) {
	return recorded(family+"_sum", histogramType, ls)
}

func recorded(spelling string, metricType metricType, ls map[string]string) (Recorded, bool) {
	name, ok := knownNames[spelling]
	if !ok || name.metricType != metricType || name.field != valueField {
		return Recorded{}, false
	}
	return Recorded{name.metric, newSeriesID(name.metric, labels.FromMap(ls).WithoutEmpty())}, true
}

// Replay maps one endpoint's Recorded series to Signals, with the same adapter as for a live scrape.
type Replay struct {
	series  []Recorded
	adapter *adapter
	info    targetInfo
	delta   scrapeDelta
	target  fleet.Target
}

// NewReplay returns nil if the series are no engine's. The address is only a name: it is never
// contacted, and any credentials are removed from it.
func NewReplay(address string, series []Recorded) *Replay {
	r := &Replay{series: series, delta: scrapeDelta{families: map[metric][]sample{}}}
	for _, s := range series {
		r.delta.families[s.metric] = append(r.delta.families[s.metric], sample{seriesID: s.id})
	}
	if r.adapter = detectAdapter(&r.delta); r.adapter == nil {
		return nil
	}
	r.info = targetInfoOf(&r.delta, r.adapter)
	r.target = fleet.Target{
		URL: "unnamed", HostPort: "unnamed", Kind: r.adapter.kind, Sought: r.adapter.sought,
		Role: r.info.role, Model: r.info.model, AllModels: r.info.allModels, Dynamo: r.info.dynamo, WorkerID: strings.Join(r.info.workers, ", "),
	}
	if target, err := discovery.ParseEngine(address); err == nil {
		page := locate(target).page
		r.target.URL, r.target.HostPort = page.String(), page.HostPort()
	}
	return r
}

// Settle gives the endpoints of one deployment distinct URLs, and assigns the roles that
// depend on which other workers there are.
func Settle(replays []*Replay) {
	targets, links := make([]fleet.Target, len(replays)), make([]linkInfo, len(replays))
	for i, r := range replays {
		targets[i], links[i].info = r.target, r.info
	}
	distinguishURLs(targets)
	assignBackendRoles(targets, links)
	for i, r := range replays {
		r.target = targets[i]
	}
}

// CanCombine reports whether a kind of engine may count hits in CPU memory as GPU hits.
func CanCombine(kind fleet.Kind) bool {
	for _, a := range adapters {
		if a.kind == kind {
			return len(a.offloadSigns) > 0
		}
	}
	return false
}

// Read maps one interval to a Target, whose Latest is that interval. at returns the value of
// the i-th series: a gauge's value, a counter's increase, or a histogram's sum and observations.
func (r *Replay) Read(seconds float64, at func(i int) (fleet.Reading, fleet.Histogram)) fleet.Target {
	r.delta.seconds = seconds
	for m, samples := range r.delta.families {
		r.delta.families[m] = samples[:0]
	}
	for i, s := range r.series {
		value, histogram := at(i)
		next := sample{s.id, value.Or(fleet.Missing(fleet.Failed)), histogram}
		r.delta.families[s.metric] = append(r.delta.families[s.metric], next)
	}
	values, t := r.adapter.evaluate(&r.delta), r.target
	values.copyTo(&t)
	t.Latest, t.Combined = values.activity, values.offloads && !values.separatesTiers()
	if t.Role != fleet.RoleRouter {
		t.Pools = values.pools
	}
	return t
}
