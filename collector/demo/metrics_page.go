package demo

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"servescope/collector/internal/demofault"
)

const (
	// warmUp is the traffic that an engine has already served when the fleet starts.
	warmUp = time.Minute
	// longestReplay bounds the work of one scrape. Traffic in a longer pause is not counted.
	longestReplay = 15 * time.Minute
)

// metricsPage is one metrics endpoint. A scrape replays the seconds since the last one. It does not
// use Prometheus's client, which cannot record many observations in one call.
type metricsPage struct {
	// engine is nil for a router.
	engine      *instance
	pools       []*workload
	families    []*family
	gaugeSeries []*series
	gauges      map[*workload][]func(activity)
	observers   map[*workload][]func(*tick)
	// settings write the labels of the series that depend on faults.
	settings []func(activeFaults)

	mu      sync.Mutex
	counted time.Time // the last second that was replayed
	text    []byte
}

type family struct {
	name, kind, header string
	series             []*series
}

type series struct {
	// start is the exposition line without its value.
	start string
	value float64
}

func (p *metricsPage) serve(w http.ResponseWriter, _ *http.Request, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.advance(now)
	p.text = p.text[:0]
	for _, f := range p.families {
		p.text = append(p.text, f.header...)
		for _, s := range f.series {
			p.text = append(appendNumber(append(p.text, s.start...), s.value), '\n')
		}
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	w.Header().Set("Content-Length", strconv.Itoa(len(p.text)))
	_, _ = w.Write(p.text) // fails only if the reader has left
}

func appendNumber(text []byte, v float64) []byte {
	if whole := int64(v); float64(whole) == v {
		return strconv.AppendInt(text, whole, 10)
	}
	return strconv.AppendFloat(text, v, 'g', -1, 64)
}

func (p *metricsPage) faultsAt(t time.Time) activeFaults {
	if p.engine == nil {
		return nil
	}
	return p.engine.faultsAt(t)
}

func (p *metricsPage) resetCounters() {
	for _, f := range p.families {
		if f.kind != "gauge" {
			for _, s := range f.series {
				s.value = 0
			}
		}
	}
}

func (p *metricsPage) advance(now time.Time) {
	if now.Sub(p.counted) > longestReplay {
		p.counted = now.Add(-longestReplay).Truncate(time.Second)
	}
	for now.Sub(p.counted) >= time.Second {
		p.counted = p.counted.Add(time.Second)
		if p.faultsAt(p.counted).has(demofault.Restart) {
			p.resetCounters()
		}
		for _, pool := range p.pools {
			second := pool.during(p.counted)
			for _, observe := range p.observers[pool] {
				observe(second)
			}
		}
	}
	faults := p.faultsAt(now)
	for _, write := range p.settings {
		write(faults)
	}
	// Only the engine's core updates the gauges.
	if hang := faults.of(demofault.Hang); hang.isActive() {
		now = hang.began.Add(-time.Millisecond)
	}
	for _, level := range p.gaugeSeries {
		level.value = 0
	}
	for _, pool := range p.pools {
		a := pool.at(now)
		for _, add := range p.gauges[pool] {
			add(a)
		}
	}
}

// seriesBuilder declares a page's series that share labels and describe the same pools.
type seriesBuilder struct {
	*metricsPage
	labels []string
	pools  []*workload
}

func newPage(w *world, engine *instance, pools ...*workload) seriesBuilder {
	return seriesBuilder{pools: pools, metricsPage: &metricsPage{
		engine:    engine,
		pools:     pools,
		gauges:    map[*workload][]func(activity){},
		observers: map[*workload][]func(*tick){},
		counted:   w.started.Add(-w.past - warmUp).Truncate(time.Second),
	}}
}

func (s seriesBuilder) with(label, value string) seriesBuilder {
	s.labels = append(slices.Clip(s.labels), fmt.Sprintf("%s=%q", label, value))
	return s
}

func (s seriesBuilder) only(pool *workload) seriesBuilder {
	s.pools = []*workload{pool}
	return s
}

func (s seriesBuilder) lineStart(name string) string {
	return name + "{" + strings.Join(s.labels, ",") + "} "
}

func (s seriesBuilder) declare(kind, name, suffix string) *series {
	i := slices.IndexFunc(s.families, func(f *family) bool { return f.name == name })
	if i < 0 {
		i, s.families = len(s.families), append(s.families, &family{name: name, kind: kind, header: fmt.Sprintf("# HELP %s Simulated.\n# TYPE %[1]s %s\n", name, kind)})
	}
	declared := &series{start: s.lineStart(name + suffix)}
	s.families[i].series = append(s.families[i].series, declared)
	return declared
}

// gauge is the sum of value over the pools.
func (s seriesBuilder) gauge(name string, value func(activity) float64) {
	level := s.declare("gauge", name, "")
	s.gaugeSeries = append(s.gaugeSeries, level)
	for _, pool := range s.pools {
		s.gauges[pool] = append(s.gauges[pool], func(a activity) { level.value += value(a) })
	}
}

// count is a gauge of requests.
func (s seriesBuilder) count(name string, requests func(activity) int) {
	s.gauge(name, func(a activity) float64 { return float64(requests(a)) })
}

func (s seriesBuilder) constant(name string, value float64) {
	s.declare("gauge", name, "").value = value
}

// info is a series whose labels are settings.
func (s seriesBuilder) info(name string, addLabels func(seriesBuilder, activeFaults) seriesBuilder) {
	info := s.declare("gauge", name, "")
	info.value = 1
	s.settings = append(s.settings, func(faults activeFaults) { info.start = addLabels(s, faults).lineStart(name) })
}

// counter moves when a request succeeds, and liveCounter in any second.
func (s seriesBuilder) counter(name string, increase func(request) float64) {
	counter := s.declare("counter", name, "")
	s.onRequest(func(r *request) { counter.value += increase(*r) })
}

func (s seriesBuilder) liveCounter(name string, increase func(*tick) float64) {
	counter := s.declare("counter", name, "")
	s.onTick(func(t *tick) { counter.value += increase(t) })
}

// histogram has one observation for each request that succeeds.
func (s seriesBuilder) histogram(name string, bounds []float64, value func(request) float64) {
	observe := s.declareHistogram(name, bounds)
	s.onRequest(func(r *request) { observe(value(*r), 1) })
}

// liveHistogram has so many observations of one value in each second.
func (s seriesBuilder) liveHistogram(name string, bounds []float64, value, times func(*tick) float64) {
	observe := s.declareHistogram(name, bounds)
	s.onTick(func(t *tick) {
		if n := times(t); n > 0 {
			observe(value(t), n)
		}
	})
}

// tokenGaps is a histogram with one observation for each output token after the first.
func (s seriesBuilder) tokenGaps(name string, bounds []float64) {
	s.liveHistogram(name, bounds, (*tick).stepTime, (*tick).decoded)
}

func (s seriesBuilder) declareHistogram(name string, bounds []float64) (observe func(value, times float64)) {
	var buckets []*series
	for _, bound := range append(slices.Clip(bounds), math.Inf(1)) {
		buckets = append(buckets, s.with("le", strconv.FormatFloat(bound, 'g', -1, 64)).declare("histogram", name, "_bucket"))
	}
	sum, count := s.declare("histogram", name, "_sum"), s.declare("histogram", name, "_count")
	return func(value, times float64) {
		first, _ := slices.BinarySearch(bounds, value)
		for _, bucket := range buckets[first:] {
			bucket.value += times
		}
		sum.value, count.value = sum.value+value*times, count.value+times
	}
}

func (s seriesBuilder) onTick(observe func(*tick)) {
	for _, pool := range s.pools {
		s.observers[pool] = append(s.observers[pool], observe)
	}
}

func (s seriesBuilder) onRequest(observe func(*request)) {
	s.onTick(func(t *tick) {
		for i := range t.finished {
			observe(&t.finished[i])
		}
	})
}

// Values that several engines export.
func onePerRequest(request) float64 { return 1 }
func preemptions(r request) float64 { return r.preemptions }
func kvUsage(a activity) float64    { return a.kvUsage }
func hitRate(a activity) float64    { return a.gpuHits + a.hostHits }
