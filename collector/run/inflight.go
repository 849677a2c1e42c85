package run

import (
	"cmp"
	"math"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// inFlightSmoothing is the trailing window over which the in-flight series are averaged.
const inFlightSmoothing = 30 * time.Second

// delta is an increase or decrease of an amount in flight, such as requests or tokens, by the request at place.
type delta struct {
	at    int64
	by    float64
	place int
}

// sortDeltas sorts by time. At equal times decreases come first, so back-to-back requests do not overlap.
func sortDeltas(all []delta) []delta {
	slices.SortFunc(all, func(a, b delta) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.by, b.by)) })
	return all
}

// deltaStream merges the starts and the ends of a table's requests, so that their deltas need no list.
type deltaStream struct {
	*table
	// rise is added at a request's start, and fall is taken off at its end. Both are NaN if it does not count.
	rise, fall func(place int) float64
	// started and ended count the requests that have been passed.
	started, ended int
	instant        []delta
}

func (t *table) deltas(amount func(place int) float64) *deltaStream {
	return &deltaStream{table: t, rise: amount, fall: amount}
}

func (t *table) lasts(place int) bool { return t.end[place] > t.start[place] }

// next returns the sorted deltas of the next instant that has any, or none. They are valid until the next call.
func (s *deltaStream) next() []delta {
	s.instant = s.instant[:0]
	for len(s.instant) == 0 && s.ended < len(s.byEnd) {
		at := s.end[s.byEnd[s.ended]]
		if s.started < len(s.start) {
			at = min(at, s.start[s.started])
		}
		for ; s.started < len(s.start) && s.start[s.started] == at; s.started++ {
			s.add(delta{at, s.rise(s.started), s.started})
		}
		for ; s.ended < len(s.byEnd) && s.end[s.byEnd[s.ended]] == at; s.ended++ {
			place := int(s.byEnd[s.ended])
			s.add(delta{at, -s.fall(place), place})
		}
	}
	return sortDeltas(s.instant)
}

func (s *deltaStream) add(d delta) {
	if !math.IsNaN(d.by) && s.lasts(d.place) {
		s.instant = append(s.instant, d)
	}
}

func countOne(int) float64 { return 1 }

func (c Column) value(place int) float64 { return c[place] }

func (t *table) peakInFlight() fleet.Reading {
	var inFlight float64
	var seen fleet.Tally
	stream := t.deltas(countOne)
	for deltas := stream.next(); len(deltas) > 0; deltas = stream.next() {
		for _, d := range deltas {
			inFlight += d.by
			seen.Add(fleet.Known(inFlight))
		}
	}
	return seen.Max()
}

// averageInFlight returns the amount in flight, averaged over time: over the last 30 s, and from the start.
func averageInFlight(stream *deltaStream, from, to int64) (recent, running curve) {
	deltas := stream.next()
	if len(deltas) == 0 {
		return recent, running
	}
	length := time.Duration(to - from)
	step := min(max(time.Second, length/maxPoints), length)
	back := max(1, int(inFlightSmoothing/step))
	// areas[i] is the integral of the level up to step i.
	areas, inFlight := []float64{0}, 0.0
	for range length / step {
		at := from + int64(len(areas))*int64(step)
		area := areas[len(areas)-1] + inFlight*step.Seconds()
		for ; len(deltas) > 0 && deltas[0].at < at; deltas = stream.next() {
			for _, d := range deltas {
				area += d.by * time.Duration(at-d.at).Seconds()
				inFlight += d.by
			}
		}
		areas = append(areas, area)
		meanOfLast := func(steps int) fleet.Reading {
			return fleet.Known(max(0, area-areas[len(areas)-1-steps]) / (float64(steps) * step.Seconds()))
		}
		recent.add(at, meanOfLast(min(back, len(areas)-1)))
		running.add(at, meanOfLast(len(areas)-1))
	}
	return recent, running
}

// meanInFlight is as for Records.MeanInFlight.
func (t *table) meanInFlight(values Column) (means curve) {
	from, to := t.timeRange(func(place int) bool { return !math.IsNaN(values[place]) })
	amounts, _ := averageInFlight(t.deltas(values.value), from, to)
	counts, _ := averageInFlight(t.deltas(func(place int) float64 {
		if math.IsNaN(values[place]) {
			return math.NaN()
		}
		return 1
	}), from, to)
	for i, at := range amounts.At {
		means.add(at, amounts.Values.At(i).Over(counts.Values.At(i)))
	}
	return means
}

// uniqueInFlight is as for Records.UniqueInFlight.
func (t *table) uniqueInFlight(isl Column) (recent, running curve) {
	// These are what each request's start and end change of the longest request in its conversation.
	rise, fall := slices.Clone(isl), slices.Clone(isl)
	var deltas []delta
	var active []float64
	for conversation := range t.conversations.len() {
		deltas, active = deltas[:0], append(active[:0], 0)
		for _, member := range t.conversations.members(conversation) {
			if place := int(member); !math.IsNaN(isl[place]) && t.lasts(place) {
				deltas = append(deltas, delta{t.start[place], isl[place], place}, delta{t.end[place], -isl[place], place})
			}
		}
		for _, d := range sortDeltas(deltas) {
			longest := active[len(active)-1]
			if index, _ := slices.BinarySearch(active, isl[d.place]); d.at == t.end[d.place] {
				active = slices.Delete(active, index, index+1)
				fall[d.place] = longest - active[len(active)-1]
			} else {
				active = slices.Insert(active, index, d.by)
				rise[d.place] = active[len(active)-1] - longest
			}
		}
	}
	from, to := t.timeRange(t.succeeded)
	return averageInFlight(&deltaStream{table: t, rise: rise.value, fall: fall.value}, from, to)
}
