package demo

import (
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	// warmUp is the traffic that an engine has already served when the fleet starts.
	warmUp = time.Minute
	// longestReplay bounds the work of one scrape. Traffic in a longer pause is not counted.
	longestReplay = 15 * time.Minute

	help = "Simulated."
)

// page is one metrics endpoint. A scrape replays the requests that finished since the last one.
type page struct {
	handler   http.Handler
	gauges    []func(now time.Time)
	observers map[*workload][]func(request)

	mu      sync.Mutex
	counted time.Time // the last second that was replayed
}

func (p *page) serve(w http.ResponseWriter, r *http.Request, now time.Time) {
	p.advance(now)
	p.handler.ServeHTTP(w, r)
}

func (p *page) advance(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Sub(p.counted) > longestReplay {
		p.counted = now.Add(-longestReplay).Truncate(time.Second)
	}
	for now.Sub(p.counted) >= time.Second {
		p.counted = p.counted.Add(time.Second)
		for pool, observers := range p.observers {
			for _, r := range pool.finished(p.counted) {
				for _, observe := range observers {
					observe(r)
				}
			}
		}
	}
	for _, update := range p.gauges {
		update(now)
	}
}

// scope declares a page's series that share labels and describe the same pools.
type scope struct {
	*page
	registry prometheus.Registerer
	pools    []*workload
}

func newPage(w *world, pools ...*workload) scope {
	registry := prometheus.NewRegistry()
	return scope{registry: registry, pools: pools, page: &page{
		handler:   promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}),
		observers: map[*workload][]func(request){},
		counted:   w.started.Add(-warmUp).Truncate(time.Second),
	}}
}

func (s scope) with(label, value string) scope {
	s.registry = prometheus.WrapRegistererWith(prometheus.Labels{label: value}, s.registry)
	return s
}

func (s scope) only(pool *workload) scope {
	s.pools = []*workload{pool}
	return s
}

// gauge is the sum of value over the pools.
func (s scope) gauge(name string, value func(activity) float64) {
	gauge := promauto.With(s.registry).NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	s.gauges = append(s.gauges, func(now time.Time) {
		var sum float64
		for _, pool := range s.pools {
			sum += value(pool.at(now))
		}
		gauge.Set(sum)
	})
}

// count is a gauge of requests.
func (s scope) count(name string, requests func(activity) int) {
	s.gauge(name, func(a activity) float64 { return float64(requests(a)) })
}

func (s scope) constant(name string, value float64) {
	promauto.With(s.registry).NewGauge(prometheus.GaugeOpts{Name: name, Help: help}).Set(value)
}

func (s scope) counter(name string, increase func(request) float64) {
	counter := promauto.With(s.registry).NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	s.onRequest(func(r request) { counter.Add(increase(r)) })
}

func (s scope) histogram(name string, bounds []float64, value func(request) float64) {
	histogram := s.newHistogram(name, bounds)
	s.onRequest(func(r request) { histogram.Observe(value(r)) })
}

// tokenGaps is a histogram with one observation for each output token after the first.
func (s scope) tokenGaps(name string, bounds []float64) {
	histogram := s.newHistogram(name, bounds)
	s.onRequest(func(r request) {
		for range int(r.outputTokens) - 1 {
			histogram.Observe(r.perTokenS)
		}
	})
}

func (s scope) newHistogram(name string, bounds []float64) prometheus.Histogram {
	return promauto.With(s.registry).NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: bounds})
}

func (s scope) onRequest(observe func(request)) {
	for _, pool := range s.pools {
		s.observers[pool] = append(s.observers[pool], observe)
	}
}

// Values that several engines export.
func once(request) float64          { return 1 }
func preemptions(r request) float64 { return r.preemptions }
func kvUsage(a activity) float64    { return a.kvUsage }
func hitRate(a activity) float64    { return a.gpuHits + a.hostHits }
