package engine

import (
	"slices"

	"servescope/collector/fleet"
)

// A term is an amount of work, computed from a frame. It reads as fleet.NotReported if the
// endpoint lacks a family that it needs, and any other absence means "here, but not this time".
type term struct {
	metrics []metric
	read    func(*frame) fleet.Reading
}

func isAbsent(r fleet.Reading) bool { return r == fleet.Reading{} }

// counter is the increase of a counter, over all engines and parts.
func counter(name string) term { return counterWhere(name, "", func(string) bool { return true }) }

// counterWhere is the increase of the parts whose label passes keep. A part appears with its first
// event, so one that is not there yet has not moved.
func counterWhere(name, label string, keep func(value string) bool) term {
	return total(metric{name, counterShape}, func(s sample) fleet.Reading {
		if !keep(s.labels.Get(label)) {
			return fleet.Known(0)
		}
		return s.value
	})
}

func is(want string) func(string) bool { return func(value string) bool { return value == want } }

// sumOf is the total of a histogram's new observations.
func sumOf(name string) term {
	return total(metric{name, histogramShape}, func(s sample) fleet.Reading { return s.value })
}

// countOf is their number.
func countOf(name string) term {
	return total(metric{name, histogramShape}, func(s sample) fleet.Reading {
		if !s.value.IsKnown() {
			return s.value
		}
		return fleet.Known(s.histogram.Count())
	})
}

// total is missing if any series is, since a sum without one would pass for a drop in traffic.
func total(m metric, read func(sample) fleet.Reading) term {
	return term{[]metric{m}, func(f *frame) fleet.Reading {
		samples, ok := f.families[m]
		switch {
		case !ok:
			return fleet.Missing(fleet.NotReported)
		case len(samples) == 0:
			return fleet.Missing(fleet.Failed)
		case f.seconds == 0:
			return fleet.Missing(fleet.Pending)
		}
		sum := fleet.Known(0)
		for _, s := range withoutCopies(samples, m.shape) {
			sum = both(sum, read(s), add)
		}
		return sum
	}}
}

// seconds is the length of the interval.
var seconds = term{read: func(f *frame) fleet.Reading { return fleet.Known(f.seconds) }}

func constant(v float64) term {
	return term{read: func(*frame) fleet.Reading { return fleet.Known(v) }}
}

// or is t, or the fallback where the endpoint lacks t.
func (t term) or(fallback term) term {
	return term{slices.Concat(t.metrics, fallback.metrics), func(f *frame) fleet.Reading {
		if value := t.read(f); !isAbsent(value) {
			return value
		}
		return fallback.read(f)
	}}
}

func (t term) orZero() term          { return t.or(constant(0)) }
func (t term) plus(other term) term  { return t.with(other, add) }
func (t term) minus(other term) term { return t.with(other, subtract) }
func (t term) times(other term) term { return t.with(other, multiply) }

// per is t for each unit of other, and 0 if there was none.
func (t term) per(other term) term { return t.with(other, divide) }

func (t term) with(other term, op func(a, b float64) float64) term {
	return term{slices.Concat(t.metrics, other.metrics), func(f *frame) fleet.Reading {
		return both(t.read(f), other.read(f), op)
	}}
}

func add(a, b float64) float64      { return a + b }
func subtract(a, b float64) float64 { return max(a-b, 0) }
func multiply(a, b float64) float64 { return a * b }

func divide(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

// both applies op if a and b are known. Otherwise an absent family is the reason that counts.
func both(a, b fleet.Reading, op func(a, b float64) float64) fleet.Reading {
	x, xKnown := a.Get()
	y, yKnown := b.Get()
	switch {
	case xKnown && yKnown:
		return fleet.Known(op(x, y))
	case xKnown || isAbsent(b):
		return b
	}
	return a
}
