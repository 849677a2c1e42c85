// Package fleet is servescope's vocabulary: Instances, their machines and engines, and the
// Snapshot that joins them. It does no I/O and imports none of its siblings.
//
// The JSON tags on Instance and its parts are the archive's storage format. Add fields freely,
// but renaming or retyping one needs a migration.
package fleet

import (
	"encoding/binary"
	"encoding/json"
	"math"
)

// Absence is why a Reading has no value.
type Absence uint8

// The reasons for a missing value. Each is worded differently on the page.
const (
	NotReported Absence = iota // the source did not send it
	Unsupported                // the device or build cannot measure it
	NoTraffic                  // a ratio or percentile of no requests
	Pending                    // a rate that needs a second sample, also after a counter reset
	Failed                     // the attempt to measure it failed
)

// Reading is a finite number, or the reason why there is none. The zero value is NotReported,
// so a field that nobody filled in never reads as 0.
type Reading struct {
	value float64
	known bool
	why   Absence
}

// Known returns a Reading of v. NaN and the infinities are not values.
func Known(v float64) Reading {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return Missing(Failed)
	}
	return Reading{value: v, known: true}
}

// Missing returns a Reading without a value.
func Missing(why Absence) Reading { return Reading{why: why} }

// Get returns the value and whether there is one.
func (r Reading) Get() (float64, bool) { return r.value, r.known }

// IsKnown reports whether there is a value.
func (r Reading) IsKnown() bool { return r.known }

// Why returns the reason for a missing value.
func (r Reading) Why() Absence { return r.why }

// Or returns r if it has a value, else fallback.
func (r Reading) Or(fallback Reading) Reading {
	if r.known {
		return r
	}
	return fallback
}

// AtLeast reports whether there is a value and it reaches limit.
func (r Reading) AtLeast(limit float64) bool { return r.known && r.value >= limit }

// Times scales the value.
func (r Reading) Times(factor float64) Reading {
	if !r.known {
		return r
	}
	return Known(r.value * factor)
}

// Plus adds the values that are known. It is missing only if both are.
func (r Reading) Plus(other Reading) Reading {
	if r.known && other.known {
		return Known(r.value + other.value)
	}
	return r.Or(other)
}

// Over divides r by whole. Dividing by zero gives NoTraffic.
func (r Reading) Over(whole Reading) Reading {
	switch {
	case !r.known:
		return r
	case !whole.known:
		return whole
	case whole.value == 0:
		return Missing(NoTraffic)
	}
	return Known(r.value / whole.value)
}

// MarshalJSON writes the value, or null.
func (r Reading) MarshalJSON() ([]byte, error) {
	if !r.known {
		return []byte("null"), nil
	}
	return json.Marshal(r.value)
}

// UnmarshalJSON reads a number, or null.
func (r *Reading) UnmarshalJSON(data []byte) error {
	var v *float64
	if err := json.Unmarshal(data, &v); err != nil {
		return err
	}
	*r = Reading{}
	if v != nil {
		*r = Known(*v)
	}
	return nil
}

// GobEncode writes the value's bits, or the one byte of its Absence.
func (r Reading) GobEncode() ([]byte, error) {
	if !r.known {
		return []byte{byte(r.why)}, nil
	}
	return binary.Append(nil, binary.LittleEndian, r.value)
}

// GobDecode reads what GobEncode wrote.
func (r *Reading) GobDecode(data []byte) error {
	if len(data) == 1 {
		*r = Missing(Absence(data[0]))
		return nil
	}
	*r = Reading{known: true}
	_, err := binary.Decode(data, binary.LittleEndian, &r.value)
	return err
}

// Tally summarises the Readings that are known and counts those that are not, so that a partial
// total can state its coverage.
type Tally struct {
	Reporting, Of int
	sum, min, max float64
}

// Add counts one Reading.
func (t *Tally) Add(r Reading) {
	t.Of++
	if !r.known {
		return
	}
	if t.Reporting == 0 {
		t.min, t.max = r.value, r.value
	}
	t.Reporting++
	t.sum += r.value
	t.min, t.max = min(t.min, r.value), max(t.max, r.value)
}

// Sum returns the total of the known Readings.
func (t Tally) Sum() Reading { return t.reading(t.sum) }

// Mean returns their average.
func (t Tally) Mean() Reading { return t.reading(t.sum / float64(t.Reporting)) }

// Min returns the least of them.
func (t Tally) Min() Reading { return t.reading(t.min) }

// Max returns the greatest of them.
func (t Tally) Max() Reading { return t.reading(t.max) }

func (t Tally) reading(v float64) Reading {
	if t.Reporting == 0 {
		return Reading{}
	}
	return Known(v)
}
