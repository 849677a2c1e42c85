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

// delta is an increase or decrease of an amount in flight, such as requests or tokens.
type delta struct {
	// at is in Unix nanoseconds, which sort several times faster than Times.
	at int64
	by float64
}

// appendDeltas appends an increase at a request's start and a decrease at its end, unless the amount is missing.
func (t *table) appendDeltas(to []delta, place int, amount float64) []delta {
	if math.IsNaN(amount) || t.end[place] <= t.start[place] {
		return to
	}
	return append(to, delta{t.start[place], amount}, delta{t.end[place], -amount})
}

// deltas returns those of all requests, in time order. They are valid until emptyDeltas is next called.
func (t *table) deltas(amount func(place int) float64) []delta {
	all := t.emptyDeltas()
	for place := range t.start {
		all = t.appendDeltas(all, place, amount(place))
	}
	return sortDeltas(all)
}

func (t *table) emptyDeltas() []delta {
	t.deltaBuffer = slices.Grow(t.deltaBuffer[:0], 2*len(t.start))
	return t.deltaBuffer
}

// sortDeltas sorts by time. At equal times decreases come first, so back-to-back requests do not overlap.
func sortDeltas(all []delta) []delta {
	slices.SortFunc(all, func(a, b delta) int {
		if a.at == b.at {
			return cmp.Compare(a.by, b.by)
		}
		return cmp.Compare(a.at, b.at)
	})
	return all
}

func countOne(int) float64 { return 1 }

func (t *table) peakInFlight() fleet.Reading {
	var inFlight float64
	var seen fleet.Tally
	for _, c := range t.deltas(countOne) {
		inFlight += c.by
		seen.Add(fleet.Known(inFlight))
	}
	return seen.Max()
}

// averageInFlight returns the amount in flight, averaged over time: over the last 30 s, and from the start.
func averageInFlight(deltas []delta, from, to int64) (recent, running curve) {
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
		for ; len(deltas) > 0 && deltas[0].at < at; deltas = deltas[1:] {
			area += deltas[0].by * time.Duration(at-deltas[0].at).Seconds()
			inFlight += deltas[0].by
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
	amounts, _ := averageInFlight(t.deltas(func(place int) float64 { return values[place] }), from, to)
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
	all, active := t.emptyDeltas(), []float64{0}
	for conversation := range t.conversations.len() {
		first, longest := len(all), 0.0
		for _, place := range t.conversations.members(conversation) {
			all = t.appendDeltas(all, int(place), isl[place])
		}
		// Each change of the conversation's requests is replaced by the change of its longest.
		active = append(active[:0], 0)
		for i, c := range sortDeltas(all[first:]) {
			if index, _ := slices.BinarySearch(active, max(c.by, -c.by)); c.by < 0 {
				active = slices.Delete(active, index, index+1)
			} else {
				active = slices.Insert(active, index, c.by)
			}
			all[first+i].by, longest = active[len(active)-1]-longest, active[len(active)-1]
		}
	}
	from, to := t.timeRange(t.succeeded)
	return averageInFlight(sortDeltas(all), from, to)
}
