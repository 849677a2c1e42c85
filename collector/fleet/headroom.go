package fleet

import "math"

// Limit is what a model's replicas run out of first. The values are those of the API.
type Limit string

// The limits.
const (
	// LimitedByTPOT means that the mean time per token grows too far past that at light load.
	LimitedByTPOT Limit = "tpot"
	// LimitedByKV means that the KV cache fills.
	LimitedByKV Limit = "kv_cache"
	// LimitedByQueue means that requests were seen to queue at that rate.
	LimitedByQueue Limit = "queue"
)

// Capacity is the rate of requests that a model's replicas can take.
type Capacity struct {
	// RequestsPerS lies between Least and Most. If the limit is too far from any load seen, Most is
	// missing and RequestsPerS is Least.
	RequestsPerS, Least float64
	Most                Reading
	LimitedBy           Limit
	// Evidence says in a few sentences what the estimate rests on.
	Evidence string
	// Replicas are those that it counts: the ones that decode, can be read and have no fault.
	Replicas int
	// LoadPerS is the last minute's rate. PeakPerS is the highest such rate of the last PeakOverS seconds.
	LoadPerS, PeakPerS, PeakOverS float64
}

// Headroom returns the share of RequestsPerS that is not in use.
func (c *Capacity) Headroom() float64 { return max(0, 1-c.LoadPerS/c.RequestsPerS) }

// TimesLoad returns how many times the present load it is, at least and at most.
func (c *Capacity) TimesLoad() (least, most Reading) {
	return Known(c.Least).Over(Known(c.LoadPerS)), c.Most.Over(Known(c.LoadPerS))
}

// ReplicasFor returns how many replicas the peak needs, if the present ones can take a rate.
func (c *Capacity) ReplicasFor(rate Reading) Reading {
	if !rate.known {
		return rate
	}
	return Known(max(1, math.Ceil(c.PeakPerS/rate.value*float64(c.Replicas))))
}
