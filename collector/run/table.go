package run

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"

	"servescope/collector/fleet"
)

const minBins, maxBins = 15, 50

// table is the columns of a phase's requests that every figure needs, by place: in the order of starts. A Field
// is a Column beside it, so that only one is in memory at a time. There, requests that failed are missing.
type table struct {
	// start and end are in Unix nanoseconds.
	start, end    []int64
	failed        []bool
	conversations groups
	// byEnd has the places in the order of their ends.
	byEnd []int32
}

// timeRange spans the requests that count, which are all if counts is nil.
func (t *table) timeRange(counts func(place int) bool) (from, to int64) {
	found := false
	for place, end := range t.end {
		switch {
		case counts != nil && !counts(place):
		case found:
			to = max(to, end)
		default:
			from, to, found = t.start[place], end, true
		}
	}
	return from, to
}

func (t *table) succeeded(place int) bool { return !t.failed[place] }

// sorted returns the values that are known.
func (c Column) sorted() []float64 {
	values := slices.DeleteFunc(slices.Clone(c), math.IsNaN)
	slices.Sort(values)
	return values
}

// evenBins returns √n bins, 15 to 50 of them.
func evenBins(sorted []float64) []fleet.Bucket {
	if len(sorted) == 0 {
		return nil
	}
	bins := make([]fleet.Bucket, min(max(int(math.Ceil(math.Sqrt(float64(len(sorted))))), minBins), maxBins))
	low := sorted[0]
	width := cmp.Or((sorted[len(sorted)-1]-low)/float64(len(bins)), 1)
	for i := range bins {
		bins[i] = fleet.Bucket{Low: low + float64(i)*width, High: low + float64(i+1)*width}
	}
	bin := 0
	for _, v := range sorted {
		for bin < len(bins)-1 && v > bins[bin].High {
			bin++
		}
		bins[bin].Count++
	}
	return bins
}

// hashSeed is for telling texts apart without keeping them. Among 2,000,000 texts, two share a hash once in
// ten million runs.
var hashSeed = maphash.MakeSeed()

// conversationKey is 0 for a request that names no conversation.
func conversationKey(name string) uint64 {
	if name == "" {
		return 0
	}
	return max(1, maphash.String(hashSeed, name))
}

// groups divides places into sets.
type groups struct {
	// places has each group's members together, in rising order. limits says where each group ends there.
	places, limits []int32
}

// groupByKey groups the indexes of equal keys. Each key of 0 is a group of its own.
func groupByKey(keys []uint64) groups {
	g := groups{places: sortedIndexes(keys)}
	for i, place := range g.places {
		if next := i + 1; next == len(keys) || keys[place] == 0 || keys[place] != keys[g.places[next]] {
			g.limits = append(g.limits, int32(next))
		}
	}
	return g
}

func (g groups) len() int { return len(g.limits) }

func (g groups) members(group int) []int32 {
	if group == 0 {
		return g.places[:g.limits[0]]
	}
	return g.places[g.limits[group-1]:g.limits[group]]
}

// split divides the groups that have more than most members, and orders all by their first members.
func (g groups) split(most int) groups {
	type part struct{ from, to int32 }
	parts, from := make([]part, 0, g.len()), int32(0)
	for _, limit := range g.limits {
		for ; from < limit; from = parts[len(parts)-1].to {
			parts = append(parts, part{from, min(limit, from+int32(most))})
		}
	}
	slices.SortFunc(parts, func(a, b part) int { return int(g.places[a.from] - g.places[b.from]) })
	ordered := groups{places: make([]int32, 0, len(g.places)), limits: make([]int32, len(parts))}
	for i, p := range parts {
		ordered.places = append(ordered.places, g.places[p.from:p.to]...)
		ordered.limits[i] = int32(len(ordered.places))
	}
	return ordered
}
