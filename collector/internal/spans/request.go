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

// MayGoOn reports whether more spans of a request are to be expected: a span's parent has not come, SGLang's root
// has come alone, or only one of a prefill and a decode server has ended its call.
func MayGoOn(pieces []trace.Piece) bool {
	var prefill, decode bool
	var engineCalls int
	for i := range pieces {
		p, side := &pieces[i], trace.Single
		switch {
		case p.Parent != "" && len(pieces) <= fewSpans && indexOf(pieces, p.Parent) < 0:
			return true
		case isServerRoot(&p.Span):
			if len(pieces) <= fewSpans && !hasChild(pieces, p.ID) {
				return true
			}
			side = rootSide(&p.Span)
		case p.Name == engineSpan:
			side, engineCalls = likelySide(p), engineCalls+1
		case p.Name == workerSpan:
			side = likelySide(p)
		}
		prefill, decode = prefill || side == trace.Prefill, decode || side == trace.Decode
	}
	return prefill != decode && engineCalls < 2 // of two calls, one may not state its role
}

func hasChild(pieces []trace.Piece, id string) bool {
	for i := range pieces {
		if pieces[i].Parent == id {
			return true
		}
	}
	return false
}
