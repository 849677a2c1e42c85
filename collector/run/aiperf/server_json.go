package aiperf

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"servescope/collector/engine"
	"servescope/collector/fleet"
	"servescope/collector/internal/bench"
	"servescope/collector/run"
	"servescope/collector/trace/pyjson"
)

// maxBounds is several times what any engine's histogram has.
const maxBounds = 500

// serverJSONReader streams a server_metrics_export.json, whose keys may come in any order.
type serverJSONReader struct {
	*jsontext.Decoder
	// These buffers are reused, because a file has millions of slices.
	key     []byte
	bounds  []bound
	buckets []fleet.Bucket
	// lastIntervals are the previous series' intervals, which the next series usually shares.
	lastIntervals []interval
}

func (f *Files) readServerJSON(content io.Reader) error {
	var phase bench.Text
	err := bench.ReadDocument(content, func(d *jsontext.Decoder) error {
		e := &serverJSONReader{Decoder: d}
		return pyjson.Members(d, func(name string) error {
			switch name {
			case "metrics":
				return e.families(&f.server[run.Profiling])
			case "warmup_metrics":
				return e.families(&f.server[run.Warmup])
			case "metrics_phase":
				return phase.UnmarshalJSONFrom(d)
			}
			return f.readProvenance(d, name, d.SkipValue)
		})
	})
	if phase == "warmup" {
		f.server = [2][]*series{run.Warmup: f.server[run.Profiling]}
	}
	return err
}

func (e *serverJSONReader) families(into *[]*series) error {
	return pyjson.Members(e.Decoder, func(family string) error {
		if !engine.Reads(family) {
			return e.SkipValue()
		}
		return pyjson.Members(e.Decoder, func(name string) error {
			if name != "series" {
				return e.SkipValue()
			}
			return pyjson.Elements(e.Decoder, func() error {
				s := &series{family: family}
				*into = append(*into, s)
				return e.series(s)
			})
		})
	})
}

func (e *serverJSONReader) series(s *series) error {
	var bounds []bound
	var stats aggregates
	err := pyjson.Members(e.Decoder, func(name string) (err error) {
		switch name {
		case "endpoint_url":
			return (*bench.Text)(&s.endpoint).UnmarshalJSONFrom(e.Decoder)
		case "labels":
			s.labels = map[string]string{}
			return pyjson.Members(e.Decoder, func(label string) error {
				var value bench.Text
				defer func() { s.labels[label] = string(value) }()
				return value.UnmarshalJSONFrom(e.Decoder)
			})
		case "stats":
			stats, err = e.readAggregates(s)
			return err
		case "buckets":
			bounds, err = e.appendBounds(nil)
			return err
		case "timeslices":
			return pyjson.Elements(e.Decoder, func() error { return e.slice(s) })
		}
		return e.SkipValue()
	})
	s.overall, s.overallBuckets = stats.value(), appendBuckets(nil, bounds, stats.count)
	s.seconds = stats.total.Over(stats.rate)
	if s.sortSlices(); slices.Equal(s.intervals, e.lastIntervals) {
		s.intervals = e.lastIntervals
	} else if len(s.intervals) > 0 {
		e.lastIntervals = s.intervals
	}
	return err
}

func (e *serverJSONReader) slice(s *series) error {
	f, err := e.readAggregates(s)
	switch {
	case err != nil:
		return err
	case f.start == 0 || f.end < f.start:
		return errors.New("a time slice needs start_ns, and an end_ns after it")
	case len(s.intervals) == maxTicks:
		return fmt.Errorf("a series has more than the limit of %d time slices", maxTicks)
	case f.end > f.start:
		e.buckets = appendBuckets(e.buckets[:0], e.bounds, f.count)
		s.add(interval{int64(f.start), int64(f.end)}, f.value(), e.buckets)
	}
	if s.buckets != nil && len(s.buckets.Bounds) > maxBounds {
		return errManyBounds
	}
	return nil
}

var errManyBounds = fmt.Errorf("a histogram has more than the limit of %d buckets", maxBounds)

// aggregates are the statistics of a time slice, or of a whole series.
type aggregates struct {
	start, end                   bench.Nanoseconds
	avg, total, rate, count, sum fleet.Reading
}

func (f *aggregates) value() fleet.Reading {
	switch {
	case f.count == fleet.Known(0):
		return f.count // an empty histogram has nothing else
	case f.count.IsKnown():
		return f.sum
	}
	return f.total.Or(f.avg)
}

// readAggregates also infers the series' metric type, since the family's type may come later in the file.
func (e *serverJSONReader) readAggregates(s *series) (f aggregates, err error) {
	e.bounds = e.bounds[:0]
	err = e.members(func() (err error) {
		switch string(e.key) {
		case "start_ns":
			return f.start.UnmarshalJSONFrom(e.Decoder)
		case "end_ns":
			return f.end.UnmarshalJSONFrom(e.Decoder)
		case "avg":
			f.avg, err = bench.ReadNumber(e.Decoder)
		case "total":
			f.total, err = bench.ReadNumber(e.Decoder)
		case "rate":
			f.rate, err = bench.ReadNumber(e.Decoder)
		case "count":
			f.count, err = bench.ReadNumber(e.Decoder)
		case "sum":
			f.sum, err = bench.ReadNumber(e.Decoder)
		case "buckets":
			e.bounds, err = e.appendBounds(e.bounds)
		default:
			err = e.SkipValue()
		}
		return err
	})
	if f.count.IsKnown() {
		s.metricType = histogram
	} else if f.total.IsKnown() {
		s.metricType = counter
	}
	return f, err
}

func (e *serverJSONReader) appendBounds(bounds []bound) ([]bound, error) {
	err := e.members(func() error {
		le, err := strconv.ParseFloat(string(e.key), 64)
		if err != nil || math.IsNaN(le) {
			return fmt.Errorf("%.40q is not a bucket's bound", e.key)
		} else if len(bounds) == maxBounds {
			return errManyBounds
		}
		count, err := bench.ReadNumber(e.Decoder)
		if n, ok := count.Get(); ok {
			bounds = append(bounds, bound{le, n})
		}
		return err
	})
	return bounds, err
}

// members is like pyjson.Members, but puts each name in e.key and so allocates no string.
func (e *serverJSONReader) members(read func() error) error {
	if e.PeekKind() != '{' {
		return pyjson.Members(e.Decoder, nil) // null, or an error
	}
	_, err := e.ReadToken()
	for err == nil && e.PeekKind() != '}' {
		var name jsontext.Value
		if name, err = e.ReadValue(); err != nil {
			return err
		}
		if e.key = append(e.key[:0], name[1:len(name)-1]...); bytes.IndexByte(name, '\\') >= 0 {
			e.key = []byte(pyjson.Text(name))
		}
		err = read()
	}
	if err == nil {
		_, err = e.ReadToken()
	}
	return err
}
