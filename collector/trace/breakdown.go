package trace

import (
	"cmp"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// Account is where one side's time went during a Span.
type Account struct {
	Side Side
	// Shares list each whole, in time order, followed by its parts.
	Shares []Share
	// Segments are what to paint. They cover exactly the wholes, giving way to their parts, and
	// are never rescaled: they run past the Span's end if the side does. To paint all sides in
	// one bar, paint D first and P over it.
	Segments []Interval
	// Total counts the wholes alone. Unattributed is the rest of the Span, and Excess is by how
	// much the side is longer than the Span, which must be flagged. One of the two is zero.
	Total, Unattributed, Excess time.Duration
}

// Share is a line of an Account.
type Share struct {
	Interval
	// Part means that the time is already counted in the whole above.
	Part bool
}

// Fraction returns a time as a part of the Span, from 0 to 1 unless it exceeds the Span.
func (s Span) Fraction(d time.Duration) fleet.Reading {
	return fleet.Known(float64(d)).Over(fleet.Known(float64(s.Duration())))
}

// Breakdown accounts for the Span once per side that has phases: P, then D.
func (s Span) Breakdown() []Account {
	var accounts []Account
	for _, side := range sides {
		var own []Interval
		for _, in := range s.Phases {
			if in.Side == side {
				own = append(own, in)
			}
		}
		if len(own) > 0 {
			a := account(side, own)
			a.Unattributed, a.Excess = max(0, s.Duration()-a.Total), max(0, a.Total-s.Duration())
			accounts = append(accounts, a)
		}
	}
	return accounts
}

func account(side Side, intervals []Interval) Account {
	slices.SortStableFunc(intervals, func(a, b Interval) int { return cmp.Compare(a.Start, b.Start) })
	parts := map[int][]Interval{} // by their whole's index in intervals
	for _, in := range intervals {
		if i := wholeOf(in, intervals); i >= 0 {
			parts[i] = append(parts[i], in)
		}
	}
	a := Account{Side: side}
	for i, whole := range intervals {
		if wholeOf(whole, intervals) >= 0 {
			continue
		}
		inside := parts[i]
		a.Total += whole.Duration
		a.Shares = append(a.Shares, Share{whole, false})
		if whole.Phase == PrefillForward && len(inside) > 0 {
			compute := max(0, whole.Duration-inside[0].Duration)
			a.Shares = append(a.Shares, Share{Interval{side, PrefillCompute, whole.Start, compute}, true})
		}
		for _, part := range inside {
			a.Shares = append(a.Shares, Share{part, true})
		}
		a.Segments = append(a.Segments, segments(whole, inside)...)
	}
	return a
}

// wholeOf returns the index of the Interval that part lies in, or -1. A request that was evicted
// has a whole twice.
func wholeOf(part Interval, byStart []Interval) int {
	found, whole := -1, part.Phase.Inside()
	if whole == "" {
		return found
	}
	for i, in := range byStart {
		if in.Phase == whole && (found < 0 || in.Start <= part.Start) {
			found = i
		}
	}
	return found
}

// segments cuts a whole into its parts and what lies between them.
func segments(whole Interval, parts []Interval) []Interval {
	var cut []Interval
	at := whole.Start
	paint := func(phase Phase, until Stamp) {
		if until = min(until, whole.End()); until > at {
			cut = append(cut, Interval{whole.Side, phase, at, until.Sub(at)})
			at = until
		}
	}
	for _, part := range parts {
		paint(whole.Phase, part.Start)
		paint(part.Phase, part.End())
	}
	paint(whole.Phase, whole.End())
	return cut
}

// Estimate places PD phases of which only the lengths are known. P and D both begin with the
// Span. runQueue is D's wait between the cache's arrival and decoding, which has no phase.
func (s *Span) Estimate(lengths map[Phase]time.Duration, runQueue time.Duration) {
	s.Phases, s.Estimated = nil, len(lengths) > 0
	// place puts a whole at a time and its parts inside it, and returns where it ends. Parts
	// stand in for a whole that is missing.
	place := func(side Side, at Stamp, whole Phase, parts ...Phase) Stamp {
		length, known := lengths[whole]
		if known {
			s.Phases = append(s.Phases, Interval{side, whole, at, length})
		}
		next := at
		if whole == PrefillForward { // it ends together with its transfer queue
			next = at.Add(max(0, length-lengths[PrefillTransferQueue]))
		}
		for _, part := range parts {
			if length, ok := lengths[part]; ok {
				s.Phases = append(s.Phases, Interval{side, part, next, length})
				next = next.Add(length)
			}
		}
		if known {
			return at.Add(length)
		}
		return next
	}
	reserved := place(Decode, s.Start, DecodePrealloc, DecodeBootstrap, DecodeAllocWait)
	arrived := place(Decode, reserved, DecodeTransfer)
	slack := s.End.Sub(arrived) - lengths[DecodeForward]
	place(Decode, arrived.Add(max(0, min(runQueue, slack))), DecodeForward)

	computing := place(Prefill, s.Start, PrefillBootstrapQueue, PrefillBootstrap, PrefillAllocWait)
	if _, copied := lengths[PrefillTransferQueue]; copied && slack >= 0 {
		// P's copy ends when D has the cache, which leaves P's run queue as a gap.
		computing = max(computing, arrived.Add(-max(lengths[PrefillForward], lengths[PrefillTransferQueue])))
	}
	place(Prefill, computing, PrefillForward, PrefillTransferQueue)
}
