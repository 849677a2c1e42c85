package aiperf

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"servescope/collector/engine"
	"servescope/collector/fleet"
	"servescope/collector/internal/bench"
	"servescope/collector/run"
	"servescope/collector/trace/pyjson"
)

const (
	// AIPerf scrapes three times a second. Scrapes are joined into time slices of about a second.
	minSlice = int64(900 * time.Millisecond)
	// These bound what is held of one file.
	maxScrapedSeries = 100_000
	maxScrapedValues = 50_000_000
)

// scrape is a line of server_metrics_export.jsonl. Its counters are cumulative, as on the metrics page. AIPerf
// writes no line while a page stays the same.
type scrape struct {
	Endpoint bench.Text        `json:"endpoint_url"`
	At       bench.Nanoseconds `json:"timestamp_ns"`
	Phase    bench.Text        `json:"benchmark_phase"`
	Metrics  families          `json:"metrics"`
}

// families has the samples that an adapter reads.
type families []sample

type sample struct {
	family  string
	Labels  map[string]bench.Text   `json:"labels"`
	Value   bench.Number            `json:"value"`
	Sum     bench.Number            `json:"sum"`
	Count   bench.Number            `json:"count"`
	Buckets map[string]bench.Number `json:"buckets"`
}

func (f *families) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return pyjson.Members(d, func(family string) error {
		if !engine.Reads(family) {
			return d.SkipValue()
		}
		return pyjson.Elements(d, func() error {
			*f = append(*f, sample{family: family})
			return json.UnmarshalDecode(d, &(*f)[len(*f)-1])
		})
	})
}

// scrapedEndpoint turns one endpoint's scrapes into time slices.
type scrapedEndpoint struct {
	// open is the slice being filled, which ends at the latest scrape.
	open  interval
	phase run.Phase
	// hasPhases is set once a scrape has named its phase.
	hasPhases bool
	byKey     map[string]*scrapedSeries
	all       []*scrapedSeries
}

type scrapedSeries struct {
	phases [2]series
	// last and lastBounds are of the latest scrape.
	last       float64
	lastBounds map[float64]float64
	// amount is of the open slice: a gauge's integral, or an increase. seen says that it has any.
	amount float64
	bounds map[float64]float64
	seen   bool
	// integral and seconds give a gauge's mean in each phase, since slices differ in length.
	integral, seconds [2]float64
}

type scrapeReader struct {
	endpoints                  map[bench.Text]*scrapedEndpoint
	series, values, used, late int
}

func (f *Files) readScrapes(content io.Reader) (warning string, err error) {
	r := scrapeReader{endpoints: map[bench.Text]*scrapedEndpoint{}}
	if warning, err = bench.ReadLines(content, "scrapes", r.readLine); err != nil {
		return "", err
	} else if r.late > r.used/2 {
		return "", errors.New("its lines are not in the order of their timestamp_ns: sort them, or import AIPerf's own file")
	}
	for _, address := range slices.Sorted(maps.Keys(r.endpoints)) {
		e := r.endpoints[address]
		e.closeSlice()
		for _, s := range e.all {
			for phase := range s.phases {
				if one := &s.phases[phase]; len(one.intervals) > 0 {
					if one.metricType == gauge {
						one.overall = fleet.Known(s.integral[phase] / s.seconds[phase])
					}
					f.scraped[phase] = append(f.scraped[phase], one)
				}
			}
		}
	}
	return warning, nil
}

func (r *scrapeReader) readLine(d *jsontext.Decoder) error {
	var line scrape
	if err := json.UnmarshalDecode(d, &line); err != nil {
		return err
	} else if line.At == 0 || line.Endpoint == "" {
		return errors.New("a scrape needs endpoint_url and timestamp_ns")
	}
	at, e := int64(line.At), r.endpoints[line.Endpoint]
	switch {
	case e == nil:
		e = &scrapedEndpoint{open: interval{at, at}, byKey: map[string]*scrapedSeries{}}
		r.endpoints[line.Endpoint], r.series = e, r.series+1
	case at < e.open.end: // scrapes can overtake each other, and the later one has counted everything
		r.late++
		return nil
	case at == e.open.end:
		return nil
	}
	r.used++
	if err := e.enter(line.Phase); err != nil {
		return err
	}
	before := len(e.all)
	for _, sample := range line.Metrics {
		if err := e.seriesOf(string(line.Endpoint), &sample).observe(&sample, interval{e.open.end, at}); err != nil {
			return fmt.Errorf("%s: %w", sample.family, err)
		}
	}
	if e.open.end = at; at-e.open.start >= minSlice {
		e.closeSlice()
		r.values += len(e.all)
	}
	if r.series += len(e.all) - before; r.series > maxScrapedSeries || r.values > maxScrapedValues {
		return fmt.Errorf("it has more than the limit of %d series or %d values", maxScrapedSeries, maxScrapedValues)
	}
	return nil
}

// enter sets the phase of the time up to the next scrape. Scrapes after the last phase name none, and count towards it.
func (e *scrapedEndpoint) enter(name bench.Text) error {
	phase, err := phaseOf(name)
	if err != nil || name == "" || e.hasPhases && phase == e.phase {
		return err
	}
	e.closeSlice()
	if !e.hasPhases { // what came before the first phase is not of the benchmark
		for _, s := range e.all {
			s.phases[run.Profiling], s.integral, s.seconds = *s.phases[run.Profiling].subset(nil), [2]float64{}, [2]float64{}
		}
	}
	e.phase, e.hasPhases = phase, true
	return nil
}

func (e *scrapedEndpoint) seriesOf(address string, sample *sample) *scrapedSeries {
	named := series{family: sample.family, endpoint: address, labels: make(map[string]string, len(sample.Labels))}
	for name, value := range sample.Labels {
		named.labels[name] = string(value)
	}
	key := named.key()
	if e.byKey[key] == nil {
		// The lines state no types, so the adapters' decide.
		if _, isCounter := engine.RecordedCounter(named.family, named.labels); sample.Buckets != nil {
			named.metricType = histogram
		} else if isCounter {
			named.metricType = counter
		}
		s := &scrapedSeries{phases: [2]series{named, named}}
		if named.metricType == gauge {
			s.last, _ = sample.Value.Get()
		}
		e.byKey[key], e.all = s, append(e.all, s)
	}
	return e.byKey[key]
}

// observe adds the time since the endpoint's previous scrape, which is empty at its first. A counter that
// appears later began at 0.
func (s *scrapedSeries) observe(sample *sample, since interval) error {
	value, known := sample.Value.Or(sample.Sum.Reading).Get()
	if !known {
		return nil
	}
	bounds, err := sample.bounds()
	if seconds := since.seconds(); seconds > 0 && s.phases[0].metricType == gauge {
		// It kept its value until shortly before the scrape that shows another.
		s.amount += s.last*seconds + (value-s.last)/2*min(seconds, 1)
	} else if seconds > 0 {
		if value < s.last || bounds[infinity] < s.lastBounds[infinity] { // the engine restarted
			s.last, s.lastBounds = 0, nil
		}
		s.amount += value - s.last
		if s.bounds == nil && bounds != nil {
			s.bounds = map[float64]float64{}
		}
		for le, count := range bounds {
			s.bounds[le] += count - s.lastBounds[le]
		}
	}
	s.last, s.lastBounds, s.seen = value, bounds, true
	if len(s.bounds) > maxBounds || s.phases[0].bucketCount()+s.phases[1].bucketCount() > 2*maxBounds {
		return errManyBounds
	}
	return err
}

func (s *sample) bounds() (bounds map[float64]float64, _ error) {
	if s.Buckets == nil {
		return nil, nil
	}
	bounds = make(map[float64]float64, len(s.Buckets)+1)
	bounds[infinity], _ = s.Count.Get()
	for text, count := range s.Buckets {
		le, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(le) {
			return nil, fmt.Errorf("%.40q is not a bucket's bound", text)
		}
		bounds[le], _ = count.Get()
	}
	return bounds, nil
}

func (e *scrapedEndpoint) closeSlice() {
	seconds := e.open.seconds()
	if seconds == 0 {
		return
	}
	for _, s := range e.all {
		if !s.seen {
			continue
		}
		into, value := &s.phases[e.phase], s.amount
		if into.metricType == gauge {
			value /= seconds
			s.integral[e.phase] += s.amount
			s.seconds[e.phase] += seconds
		}
		var bounds []bound
		for le, count := range s.bounds {
			bounds = append(bounds, bound{le, count})
		}
		into.add(e.open, fleet.Known(value), appendBuckets(nil, bounds, fleet.Reading{}))
		s.amount, s.seen = 0, false
		clear(s.bounds)
	}
	e.open.start = e.open.end
}

// addSlices gives exported series the time slices of the same series in the scrapes. Their totals stay.
func addSlices(exported, scraped []*series) {
	byKey := map[[2]string]*series{}
	for _, s := range scraped {
		byKey[[2]string{s.endpoint, s.key()}] = s
	}
	for _, s := range exported {
		if same := byKey[[2]string{s.endpoint, s.key()}]; same != nil {
			s.intervals, s.values, s.buckets = same.intervals, same.values, same.buckets
		}
	}
}
