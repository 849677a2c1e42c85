package trace

import "time"

// Piece is a Span as a server sent it, before it has met the rest of its request. The Pieces of
// a request come in any order, from several servers, and not always under one trace id.
type Piece struct {
	Span
	TraceID  string `json:"trace_id"`
	Service  string `json:"service"`
	Instance string `json:"instance"`
	// Events are the Span's instants.
	Events []Span `json:"events,omitzero"`
	// Clues are values, such as a request id, that tie it to Pieces of other trace ids.
	Clues []string `json:"-"`
	// Step marks one of a long series under one parent, which share an ID and are kept as one.
	Step bool `json:"step,omitzero"`
}

// ClueReach is how far apart in time two Pieces with the same clue may lie and still be one
// request. It allows for servers' clocks, but not for an id that is used again later.
const ClueReach = 30 * time.Second

// Near reports whether the Piece is within ClueReach of an interval.
func (p Piece) Near(start, end Stamp) bool {
	return p.Start.Sub(end) <= ClueReach && start.Sub(p.End) <= ClueReach
}

// Absorb merges in a Piece with the same ID. A repeat, as after a retry, changes nothing.
func (p *Piece) Absorb(other Piece) {
	if p.Step && (other.Start < p.Start || other.End > p.End) {
		p.Start, p.End = min(p.Start, other.Start), max(p.End, other.End)
		p.Folded += 1 + other.Folded
	}
}

// Assembler makes a Row of all Pieces of a request that have come so far.
type Assembler func([]Piece) (*Row, error)
