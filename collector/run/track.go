package run

import (
	"math"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// Server holds the metrics of all endpoints during one phase, resampled to one grid of Ticks.
type Server struct {
	Start time.Time
	Step  time.Duration
	// Ticks is 0 if there are only statistics.
	Ticks     int
	Endpoints []*Endpoint
}

func (s *Server) time(tick int) time.Time { return s.Start.Add(time.Duration(tick) * s.Step) }

// Endpoint is one metrics page, in the fleet's vocabulary.
type Endpoint struct {
	URL, HostPort    string
	Kind             fleet.Kind
	Role             fleet.Role
	Model, WorkerID  string
	Dynamo, Combined bool
	// Found and Sought are the Target's fields, keyed by Signal name, so that stored runs survive new Signals.
	Found  map[string]string
	Sought map[string]fleet.Sought

	// Pools and Whole, which has a single tick, hold the means and totals of the whole phase. Seconds is
	// its length, which may be unknown.
	Pools   []fleet.Pool
	Whole   Track
	Seconds fleet.Reading
	Track   Track
}

// NewEndpoint returns an Endpoint with an empty Track, from a Target whose Latest covers the whole phase.
func NewEndpoint(whole *fleet.Target, seconds fleet.Reading) *Endpoint {
	e := &Endpoint{
		URL: whole.URL, HostPort: whole.HostPort, Kind: whole.Kind, Role: whole.Role, Model: whole.Model,
		WorkerID: whole.WorkerID, Dynamo: whole.Dynamo, Combined: whole.Combined, Pools: whole.Pools, Seconds: seconds,
		Found: map[string]string{}, Sought: map[string]fleet.Sought{},
	}
	for _, s := range signals {
		e.Found[s.String()] = whole.FoundIn(s)
		if sought, ok := whole.Sought[s]; ok {
			e.Sought[s.String()] = sought
		}
	}
	e.Whole.Append(&whole.EngineFigures)
	return e
}

// target is the reverse of NewEndpoint. Latest, Minute and New all cover the whole phase.
func (e *Endpoint) target() fleet.Target {
	t := fleet.Target{
		URL: e.URL, HostPort: e.HostPort, Kind: e.Kind, Role: e.Role, Model: e.Model, WorkerID: e.WorkerID, Dynamo: e.Dynamo,
		Health: fleet.Health{CheckedAt: time.Unix(0, 0)}, Sought: map[fleet.Signal]fleet.Sought{},
	}
	for _, s := range signals {
		t.SetFoundIn(s, e.Found[s.String()])
		if sought, ok := e.Sought[s.String()]; ok {
			t.Sought[s] = sought
		}
	}
	seconds, _ := e.Seconds.Or(fleet.Known(1)).Get()
	e.Whole.load(0, seconds, &t.EngineFigures)
	t.Minute, t.New, t.Combined = t.Latest, t.Latest, e.Combined
	t.Pools = slices.Clone(e.Pools)
	for i := range t.Pools {
		if t.Pools[i].WorkerID == "" {
			t.Pools[i].WorkerID = e.WorkerID
		}
	}
	return t
}

var signals = fleet.AllSignals()

// Track holds EngineFigures tick by tick, in a tenth of their size.
type Track struct {
	Ticks int
	// Values has a gauge's reading, a counter's increase or a histogram's sum, by Signal name.
	Values  map[string]Column
	Buckets map[string]*Buckets
	// Usage is the KV usage of each Pool.
	Usage []Column
}

// Append adds a tick: the gauges, the Pools' usage and the Latest Activity.
func (t *Track) Append(f *fleet.EngineFigures) {
	if t.Values == nil {
		t.Values, t.Buckets = map[string]Column{}, map[string]*Buckets{}
	}
	for _, s := range signals {
		var value fleet.Reading
		if s.IsGauge() {
			value = f.Gauge(s)
		} else {
			value = f.Latest.Increase(s)
		}
		if !value.IsKnown() {
			continue
		}
		name := s.String()
		if s.IsHistogram() {
			if t.Buckets[name] == nil {
				t.Buckets[name] = &Buckets{}
			}
			histogram := f.Latest.Histogram(s)
			t.Buckets[name].Set(t.Ticks, histogram.Buckets)
			value = fleet.Known(histogram.Sum)
		}
		t.Values[name] = t.Values[name].With(t.Ticks, value)
	}
	for i, pool := range f.Pools {
		if i == len(t.Usage) {
			t.Usage = append(t.Usage, nil)
		}
		t.Usage[i] = t.Usage[i].With(t.Ticks, pool.KVUsage)
	}
	t.Ticks++
}

// load is the reverse of Append. f keeps its list of Pools.
func (t *Track) load(tick int, seconds float64, f *fleet.EngineFigures) {
	f.Latest = fleet.Activity{Seconds: seconds}
	for _, s := range signals {
		switch value := t.column(s).At(tick); {
		case s.IsGauge():
			f.SetGauge(s, value)
		case !value.IsKnown():
		case s.IsCounter():
			f.Latest.SetIncrease(s, value)
		default:
			f.Latest.SetHistogram(s, t.histogram(s, tick, tick+1))
		}
	}
	for i := range f.Pools {
		f.Pools[i].KVUsage = fleet.Reading{}
		if i < len(t.Usage) {
			f.Pools[i].KVUsage = t.Usage[i].At(tick)
		}
	}
}

// size returns roughly how many bytes of memory the Track holds.
func (t *Track) size() (bytes int) {
	for _, c := range t.Values {
		bytes += 8 * cap(c)
	}
	for _, c := range t.Usage {
		bytes += 8 * cap(c)
	}
	for _, b := range t.Buckets {
		bytes += 4*cap(b.Starts) + 4*cap(b.Places) + 8*cap(b.Counts)
	}
	return bytes
}

func (t *Track) column(s fleet.Signal) Column { return t.Values[s.String()] }

// histogram sums the ticks in [first, end).
func (t *Track) histogram(s fleet.Signal, first, end int) fleet.Histogram {
	sum, _ := t.column(s).tally(first, end).Sum().Get()
	return t.Buckets[s.String()].Histogram(first, end, sum)
}

// Column is a Reading for each tick. NaN stands for a missing one, as do the ticks past its end.
type Column []float64

// At returns a tick's Reading.
func (c Column) At(tick int) fleet.Reading {
	if tick >= len(c) || math.IsNaN(c[tick]) {
		return fleet.Reading{}
	}
	return fleet.Known(c[tick])
}

// With returns the Column extended by the Reading of a tick past its end.
func (c Column) With(tick int, r fleet.Reading) Column {
	value, ok := r.Get()
	if !ok {
		return c
	}
	for len(c) < tick {
		c = append(c, math.NaN())
	}
	return append(c, value)
}

func (c Column) tally(first, end int) fleet.Tally {
	var all fleet.Tally
	for tick := first; tick < min(end, len(c)); tick++ {
		all.Add(c.At(tick))
	}
	return all
}

// Buckets is a histogram's observations for each tick. A nil one has none.
type Buckets struct {
	// Bounds has each distinct bucket, without a Count.
	Bounds []fleet.Bucket
	// Starts says where each tick begins in Places and Counts. Places index Bounds.
	Starts, Places []int32
	Counts         []float64
}

// Set records the observations of a tick later than any before.
func (b *Buckets) Set(tick int, buckets []fleet.Bucket) {
	for len(b.Starts) <= tick {
		b.Starts = append(b.Starts, int32(len(b.Counts)))
	}
	for _, bucket := range buckets {
		bounds := fleet.Bucket{Low: bucket.Low, High: bucket.High}
		index := slices.Index(b.Bounds, bounds)
		if index < 0 {
			index, b.Bounds = len(b.Bounds), append(b.Bounds, bounds)
		}
		b.Places, b.Counts = append(b.Places, int32(index)), append(b.Counts, bucket.Count)
	}
}

// Histogram sums the ticks in [first, end).
func (b *Buckets) Histogram(first, end int, sum float64) fleet.Histogram {
	if b == nil || b.start(first) >= b.start(end) {
		return fleet.Histogram{Sum: sum}
	}
	buckets := slices.Clone(b.Bounds)
	for i := b.start(first); i < b.start(end); i++ {
		buckets[b.Places[i]].Count += b.Counts[i]
	}
	return fleet.NewHistogram(buckets, sum)
}

func (b *Buckets) start(tick int) int {
	if tick < len(b.Starts) {
		return int(b.Starts[tick])
	}
	return len(b.Counts)
}
