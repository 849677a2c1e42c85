package spans

import (
	"cmp"
	"hash/maphash"
	"slices"
	"time"

	"servescope/collector/trace"
)

// maxClaims is how many of a key's latest uses are remembered.
const maxClaims = 64

// claim records that a request has a span with some key.
type claim struct {
	request    int64
	role       uint64
	start, end trace.Stamp
}

// Index remembers requests by their trace ids and join keys, of which it holds only hashes.
//
// Spans with one trace id are one request. Two trace ids are one request if their spans share a join key, such
// as a request id, at about the same time and in different roles, as a prefill and a decode server do. A key
// that comes twice in one role is an id that the client used again.
type Index struct {
	seed       maphash.Seed
	byTrace    recent[uint64, int64]
	claims     recent[uint64, []claim]
	mergedInto recent[int64, int64]
}

// NewIndex returns an Index that remembers at least the latest size trace ids and keys, and at most twice as many.
func NewIndex(size int) *Index {
	return &Index{maphash.MakeSeed(), recent[uint64, int64]{size: size}, recent[uint64, []claim]{size: size}, recent[int64, int64]{size: size}}
}

// ByTrace groups Pieces by trace id, in the order of their first Pieces' starts.
func ByTrace(pieces []trace.Piece) [][]trace.Piece {
	position, groupOf := make(map[string]int, len(pieces)), make([]int, len(pieces))
	var sizes []int
	for i := range pieces {
		at, known := position[pieces[i].TraceID]
		if !known {
			at, sizes = len(sizes), append(sizes, 0)
			position[pieces[i].TraceID] = at
		}
		groupOf[i] = at
		sizes[at]++
	}
	groups := make([][]trace.Piece, len(sizes))
	for i, at := range groupOf {
		if sizes[at] == 1 {
			groups[at] = pieces[i : i+1 : i+1]
		} else {
			groups[at] = append(slices.Grow(groups[at], sizes[at]-len(groups[at])), pieces[i])
		}
	}
	slices.SortStableFunc(groups, func(a, b []trace.Piece) int { return cmp.Compare(a[0].Start, b[0].Start) })
	return groups
}

// Find returns the known requests that the Pieces of one trace id belong to, oldest first. If there are
// several, the Pieces have shown that they are one.
func (x *Index) Find(pieces []trace.Piece) (requests []int64) {
	if id, ok := x.byTrace.get(x.hash(pieces[0].TraceID)); ok {
		requests = append(requests, x.Current(id))
	}
	for i := range pieces {
		for _, key := range pieces[i].Clues {
			if id, ok := x.nearest(key, &pieces[i], pieces, requests); ok {
				requests = append(requests, id)
			}
		}
	}
	slices.Sort(requests)
	return requests
}

// nearest finds the request that has a key closest in time to p, among those that have it in none of the
// roles in which the Pieces and their own requests have it.
func (x *Index) nearest(key string, p *trace.Piece, pieces []trace.Piece, own []int64) (int64, bool) {
	claims, _ := x.claims.get(x.hash(key))
	if len(claims) == 0 {
		return 0, false
	}
	roles, excluded := map[uint64]bool{}, map[int64]bool{}
	for i := range pieces {
		if slices.Contains(pieces[i].Clues, key) {
			roles[x.role(&pieces[i])] = true
		}
	}
	for i, c := range claims {
		if claims[i].request = x.Current(c.request); slices.Contains(own, claims[i].request) {
			roles[c.role] = true
		}
	}
	for _, c := range claims {
		excluded[c.request] = excluded[c.request] || roles[c.role]
	}
	candidates := slices.DeleteFunc(slices.Clone(claims), func(c claim) bool { return excluded[c.request] || !p.Near(c.start, c.end) })
	if len(candidates) == 0 {
		return 0, false
	}
	gap := func(c claim) time.Duration { return max(0, p.Start.Sub(c.end), c.start.Sub(p.End)) }
	return slices.MinFunc(candidates, func(a, b claim) int {
		return cmp.Or(cmp.Compare(gap(a), gap(b)), cmp.Compare(p.Start.Sub(a.start).Abs(), p.Start.Sub(b.start).Abs()))
	}).request, true
}

// Add records that Pieces belong to a request, and that the merged requests are now a part of it.
func (x *Index) Add(pieces []trace.Piece, request int64, merged ...int64) {
	for _, id := range merged {
		x.mergedInto.set(id, request)
	}
	for i := range pieces {
		p := &pieces[i]
		if i == 0 || p.TraceID != pieces[i-1].TraceID {
			x.byTrace.set(x.hash(p.TraceID), request)
		}
		for _, key := range p.Clues {
			x.addClaim(x.hash(key), claim{request, x.role(p), p.Start, p.End})
		}
	}
}

func (x *Index) addClaim(key uint64, added claim) {
	claims, _ := x.claims.get(key)
	if i := slices.IndexFunc(claims, func(c claim) bool { return c.request == added.request && c.role == added.role }); i >= 0 {
		claims[i].start, claims[i].end = min(claims[i].start, added.start), max(claims[i].end, added.end)
		return
	}
	x.claims.set(key, append(claims[max(0, len(claims)+1-maxClaims):], added))
}

// Current returns the id of the request that one has been merged into, or else its own.
func (x *Index) Current(request int64) int64 {
	for {
		into, merged := x.mergedInto.get(request)
		if !merged {
			return request
		}
		request = into
	}
}

func (x *Index) hash(text string) uint64 { return maphash.String(x.seed, text) }

func (x *Index) role(p *trace.Piece) uint64 {
	return maphash.Comparable(x.seed, [2]string{p.Family(), string(p.Side)})
}

// recent is a map that forgets its older half when the newer half has reached its size.
type recent[K comparable, V any] struct {
	size         int
	newer, older map[K]V
}

func (r *recent[K, V]) get(key K) (V, bool) {
	if v, ok := r.newer[key]; ok {
		return v, true
	}
	v, ok := r.older[key]
	return v, ok
}

func (r *recent[K, V]) set(key K, v V) {
	if r.newer == nil || len(r.newer) >= r.size {
		r.newer, r.older = map[K]V{}, r.newer
	}
	r.newer[key] = v
}
