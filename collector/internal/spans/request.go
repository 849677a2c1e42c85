package spans

import (
	"slices"

	"servescope/collector/trace"
)

// fewSpans are too few to be nested past trace.MaxDepth, even with an envelope and events, and few enough to
// search one by one.
const fewSpans = trace.MaxDepth - 3

// Combine appends added to a request's Pieces. One that it has already is replaced, or merged if it is a step.
// It may change pieces.
func Combine(pieces, added []trace.Piece) []trace.Piece {
	var position map[string]int
	if len(pieces)+len(added) > fewSpans {
		position = make(map[string]int, len(pieces)+len(added))
		for i := range pieces {
			position[pieces[i].ID] = i
		}
	}
	pieces = slices.Grow(pieces, len(added))
	for j := range added {
		p := &added[j]
		i, known := position[p.ID]
		if position == nil {
			i = indexOf(pieces, p.ID)
			known = i >= 0
		} else if !known {
			position[p.ID] = len(pieces)
		}
		switch {
		case !known:
			pieces = append(pieces, *p)
		case p.Step:
			pieces[i].Absorb(*p)
		default:
			pieces[i] = *p
		}
	}
	return pieces
}

func indexOf(pieces []trace.Piece, id string) int {
	for i := range pieces {
		if pieces[i].ID == id {
			return i
		}
	}
	return -1
}

// SurelyAssembles reports whether a request is small, and still without a cycle after Pieces are added to it.
// If so, Assemble need not be tried to know that it will succeed.
func SurelyAssembles(pieces, added []trace.Piece) bool {
	if len(pieces)+len(added) > fewSpans {
		return false
	}
	parentOf := func(id string) string {
		if i := indexOf(added, id); i >= 0 {
			return added[i].Parent
		} else if i := indexOf(pieces, id); i >= 0 {
			return pieces[i].Parent
		}
		return ""
	}
	for i := range added {
		above := added[i].Parent
		for range fewSpans {
			if above == "" {
				break
			}
			above = parentOf(above)
		}
		if above != "" {
			return false
		}
	}
	return true
}

// OnlySteps reports whether nothing has come of a request but per-step spans, which are not worth a Row.
func OnlySteps(pieces []trace.Piece) bool {
	return !slices.ContainsFunc(pieces, func(p trace.Piece) bool { return !p.Step })
}

// MayGoOn reports whether more spans of a request are to be expected: no server but a prefill one has ended
// its call, or nothing has come but spans whose parents have not.
func MayGoOn(row *trace.Row) bool {
	if len(row.Visits) > 0 {
		return !slices.ContainsFunc(row.Visits, func(v trace.Visit) bool { return v.Side != trace.Prefill })
	}
	return row.Spans[0].Kind == trace.Envelope || row.Spans[0].Parent != ""
}
