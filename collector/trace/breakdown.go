package trace

import (
	"cmp"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// roundingError is how far durations that were reported as floats may add up past their Span.
const roundingError = 10 * time.Microsecond

// SideBreakdown divides one side's time within a Span into phases.
type SideBreakdown struct {
	Side Side
	// Shares lists each top-level phase in time order, followed by its sub-phases.
	Shares []Share
	// Segments are the intervals to draw. They cover exactly the top-level phases, with sub-phases
	// replacing the time that they cover. They are never rescaled, so they run past the Span's end if the
	// side does. To draw all sides in one bar, draw D first and P over it.
	Segments []Interval
	// Total is the sum of the top-level phases. Unattributed is the rest of the Span. Excess is how much
	// longer the side is than the Span, which a page must flag. At least one of those two is zero.
	Total, Unattributed, Excess time.Duration
}

// Share is one phase in a SideBreakdown.
type Share struct {
	Interval
	// Part marks a sub-phase, whose time is already counted in the preceding top-level phase.
	Part bool
}

// Fraction returns a time as a part of the Span, from 0 to 1 unless it exceeds the Span.
func (s Span) Fraction(d time.Duration) fleet.Reading {
	return fleet.Known(float64(d)).Over(fleet.Known(float64(s.Duration())))
}

// Breakdown returns a SideBreakdown for each side that has phases: P, then D.
func (s Span) Breakdown() []SideBreakdown {
	var breakdowns []SideBreakdown
	for _, side := range sides {
		var own []Interval
		for _, in := range s.Phases {
			if in.Side == side {
				own = append(own, in)
			}
		}
		if len(own) > 0 {
			a := breakDownSide(side, own)
			if a.Unattributed = max(0, s.Duration()-a.Total); a.Total-s.Duration() > roundingError {
				a.Excess = a.Total - s.Duration()
			}
			breakdowns = append(breakdowns, a)
		}
	}
	return breakdowns
}

func breakDownSide(side Side, intervals []Interval) SideBreakdown {
	slices.SortStableFunc(intervals, func(a, b Interval) int { return cmp.Compare(a.Start, b.Start) })
	parts := map[int][]Interval{} // by the index of their parent phase in intervals
	for _, in := range intervals {
		if i := parentPhaseOf(in, intervals); i >= 0 {
			parts[i] = append(parts[i], in)
		}
	}
	a := SideBreakdown{Side: side}
	for i, whole := range intervals {
		if parentPhaseOf(whole, intervals) >= 0 {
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

// parentPhaseOf returns the index of the Interval that contains a sub-phase, or -1. An evicted request goes
// through the parent phase twice.
func parentPhaseOf(part Interval, byStart []Interval) int {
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

// segments splits a top-level phase into its sub-phases and the time between them.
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

// Estimate sets the positions of PD phases from their durations alone. P and D both begin at the Span's
// start. runQueue is D's wait between the cache's arrival and decoding, which has no phase.
func (s *Span) Estimate(lengths map[Phase]time.Duration, runQueue time.Duration) {
	s.Phases, s.Estimated = nil, len(lengths) > 0
	// place adds a top-level phase at a time, with its sub-phases inside it, and returns its end. If the
	// phase is missing, the end is that of its sub-phases.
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
