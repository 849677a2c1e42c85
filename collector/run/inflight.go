package run

import (
	"cmp"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// inFlightSmoothing is the span that ends at each point of a series about requests in flight.
const inFlightSmoothing = 30 * time.Second

// change is a step in some amount that is in flight.
type change struct {
	// at is in Unix nanoseconds, which sort several times faster than Times.
	at int64
	by float64
}

// changes returns each request's amount coming and going, in time order.
func (rs Requests) changes(m Measure) []change {
	all := make([]change, 0, 2*len(rs))
	for _, r := range rs {
		if amount, ok := m(r).Get(); ok && r.End.After(r.Start) {
			all = append(all, change{r.Start.UnixNano(), amount}, change{r.End.UnixNano(), -amount})
		}
	}
	return sortChanges(all)
}

// sortChanges lets one request leave before the next arrives at the same instant.
func sortChanges(all []change) []change {
	slices.SortFunc(all, func(a, b change) int {
		if a.at == b.at {
			return cmp.Compare(a.by, b.by)
		}
		return cmp.Compare(a.at, b.at)
	})
	return all
}

func one(*Request) fleet.Reading { return fleet.Known(1) }

func (rs Requests) peakInFlight() fleet.Reading {
	var level float64
	var levels fleet.Tally
	for _, c := range rs.changes(one) {
		level += c.by
		levels.Add(fleet.Known(level))
	}
	return levels.Max()
}

// levels returns the amount in flight, averaged over time: over the last 30 s, and from the start.
func (rs Requests) levels(changes []change) (recent, running []fleet.Point) {
	if len(changes) == 0 {
		return nil, nil
	}
	from, to := rs.span()
	step := min(max(time.Second, to.Sub(from)/maxPoints), to.Sub(from))
	back := max(1, int(inFlightSmoothing/step))
	// areas[i] is the integral of the level up to step i.
	areas, level := []float64{0}, 0.0
	for at := from.Add(step); !at.After(to); at = at.Add(step) {
		area := areas[len(areas)-1] + level*step.Seconds()
		for ; len(changes) > 0 && changes[0].at < at.UnixNano(); changes = changes[1:] {
			area += changes[0].by * time.Duration(at.UnixNano()-changes[0].at).Seconds()
			level += changes[0].by
		}
		areas = append(areas, area)
		meanOfLast := func(steps int) fleet.Point {
			return fleet.Point{At: at, Value: fleet.Known(max(0, area-areas[len(areas)-1-steps]) / (float64(steps) * step.Seconds()))}
		}
		recent, running = append(recent, meanOfLast(min(back, len(areas)-1))), append(running, meanOfLast(len(areas)-1))
	}
	return recent, running
}

// MeanInFlight returns the mean of a Measure over the requests in flight in the last 30 s.
func (rs Requests) MeanInFlight(m Measure) []fleet.Point {
	rs = slices.DeleteFunc(rs.succeeded(), func(r *Request) bool { return !m(r).IsKnown() })
	amounts, _ := rs.levels(rs.changes(m))
	counts, _ := rs.levels(rs.changes(one))
	for i := range amounts {
		amounts[i].Value = amounts[i].Value.Over(counts[i].Value)
	}
	return amounts
}

// UniqueInFlight returns the input tokens in flight, as a mean over the last 30 s and from the
// start. Requests of one conversation share a prefix, so only its longest counts. Compare it with
// the gauge fleet.KVCapacity of a Group.
func (rs Requests) UniqueInFlight() (recent, running []fleet.Point) {
	rs = rs.succeeded()
	all := make([]change, 0, 2*len(rs))
	for _, conversation := range rs.Conversations() {
		active, longest := []float64{0}, 0.0
		for _, c := range conversation.changes(ISL) {
			if place, _ := slices.BinarySearch(active, max(c.by, -c.by)); c.by < 0 {
				active = slices.Delete(active, place, place+1)
			} else {
				active = slices.Insert(active, place, c.by)
			}
			all = append(all, change{c.at, active[len(active)-1] - longest})
			longest = active[len(active)-1]
		}
	}
	return rs.levels(sortChanges(all))
}
