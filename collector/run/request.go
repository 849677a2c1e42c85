package run

import (
	"cmp"
	"math"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// Request is one request as the client saw it. Its strings are untrusted input: escape them.
type Request struct {
	ID, Conversation string
	// Turn counts within the Conversation. Depth is above 0 for a sub-agent.
	Turn, Depth int
	Start, End  time.Time
	// ISL and OSL are in tokens, the others in milliseconds. TPOT is the request's mean.
	ISL, OSL, TTFT, TPOT, E2E fleet.Reading
	Cancelled                 bool
	// Failure is nil if the request succeeded.
	Failure *Failure
}

// Failure is why a request failed. The Message may be a whole page of HTML.
type Failure struct {
	Code    int    `json:"code"`
	Type    string `json:"type"`
	Message string `json:"message"`
}

// Requests are ordered by Start. Every series and statistic leaves out those that failed.
type Requests []*Request

// A Measure is one number of a Request.
type Measure func(*Request) fleet.Reading

// The Measures.
var (
	ISL  Measure = func(r *Request) fleet.Reading { return r.ISL }
	OSL  Measure = func(r *Request) fleet.Reading { return r.OSL }
	TTFT Measure = func(r *Request) fleet.Reading { return r.TTFT }
	TPOT Measure = func(r *Request) fleet.Reading { return r.TPOT }
	E2E  Measure = func(r *Request) fleet.Reading { return r.E2E }
)

const (
	// recentRequests is the number of requests in a rolling percentile.
	recentRequests = 50
	// maxPoints is more than a chart has pixels.
	maxPoints        = 4000
	minBins, maxBins = 15, 50
)

func (rs Requests) succeeded() Requests {
	return slices.DeleteFunc(slices.Clone(rs), func(r *Request) bool { return r.Failure != nil })
}

func (rs Requests) timeRange() (from, to time.Time) {
	if len(rs) == 0 {
		return from, to
	}
	return rs[0].Start, slices.MaxFunc(rs, func(a, b *Request) int { return a.End.Compare(b.End) }).End
}

func (rs Requests) values(m Measure) []float64 { return sortedValues(rs.succeeded(), m) }

// Distribution returns √n even bins, 15 to 50 of them, and the Stats of the same values.
func (rs Requests) Distribution(m Measure) ([]fleet.Bucket, Stats) {
	values := rs.values(m)
	if len(values) == 0 {
		return nil, Stats{}
	}
	bins := make([]fleet.Bucket, min(max(int(math.Ceil(math.Sqrt(float64(len(values))))), minBins), maxBins))
	low := values[0]
	width := cmp.Or((values[len(values)-1]-low)/float64(len(bins)), 1)
	for i := range bins {
		bins[i] = fleet.Bucket{Low: low + float64(i)*width, High: low + float64(i+1)*width}
	}
	bin := 0
	for _, v := range values {
		for bin < len(bins)-1 && v > bins[bin].High {
			bin++
		}
		bins[bin].Count++
	}
	return bins, statsOf(values)
}

// Percentile returns the quantile q of a Measure as requests end: over the last 50, and over all so far.
func (rs Requests) Percentile(m Measure, q float64) (recent, cumulative []fleet.Point) {
	// These sort faster than pointers to the requests, because they stay in the CPU cache.
	type ending struct {
		at    int64
		place int
		value float64
	}
	done := make([]ending, 0, len(rs))
	for i, r := range rs {
		if value, ok := m(r).Get(); ok && r.Failure == nil {
			done = append(done, ending{r.End.UnixNano(), i, value})
		}
	}
	slices.SortFunc(done, func(a, b ending) int { return cmp.Or(cmp.Compare(a.at, b.at), a.place-b.place) })
	value := func(e ending) fleet.Reading { return fleet.Known(e.value) }
	all := make([]float64, 0, len(done))
	for batch := range slices.Chunk(done, 1+len(done)/maxPoints) {
		all = mergeSorted(all, sortedValues(batch, value))
		last := sortedValues(done[max(0, len(all)-recentRequests):len(all)], value)
		at := rs[batch[len(batch)-1].place].End
		recent = append(recent, fleet.Point{At: at, Value: quantile(last, q)})
		cumulative = append(cumulative, fleet.Point{At: at, Value: quantile(all, q)})
	}
	return recent, cumulative
}

// mergeSorted inserts sorted values into a sorted list, moving each element at most once.
func mergeSorted(sorted, more []float64) []float64 {
	end := len(sorted)
	sorted = append(sorted, more...)
	for i, v := range slices.Backward(more) {
		index, _ := slices.BinarySearch(sorted[:end], v)
		copy(sorted[index+i+1:], sorted[index:end])
		sorted[index+i], end = v, index
	}
	return sorted
}

// Interactivity is Percentile for tokens per second per user: 1 over the quantile q of TPOT, so
// that p90 is the slow tail.
func (rs Requests) Interactivity(q float64) (recent, cumulative []fleet.Point) {
	recent, cumulative = rs.Percentile(TPOT, q)
	for i := range recent {
		recent[i].Value, cumulative[i].Value = tokensPerSecond(recent[i].Value), tokensPerSecond(cumulative[i].Value)
	}
	return recent, cumulative
}

func tokensPerSecond(tpotMs fleet.Reading) fleet.Reading { return fleet.Known(1000).Over(tpotMs) }

// countConversations is len(Conversations()), in a small part of the memory.
func (rs Requests) countConversations() int {
	names := make([]string, 0, len(rs))
	for _, r := range rs {
		if r.Conversation != "" {
			names = append(names, r.Conversation)
		}
	}
	slices.Sort(names)
	return len(rs) - len(names) + len(slices.Compact(names))
}

// Conversations groups all the requests, in the order of each group's first. A request that
// names no conversation is a group of its own.
func (rs Requests) Conversations() []Requests {
	var groups []Requests
	indexes := map[string]int{}
	for _, r := range rs {
		index, ok := indexes[r.Conversation]
		if !ok || r.Conversation == "" {
			index, groups = len(groups), append(groups, nil)
			indexes[r.Conversation] = index
		}
		groups[index] = append(groups[index], r)
	}
	return groups
}
