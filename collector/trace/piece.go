package trace

import (
	"cmp"
	"time"
)

// Piece is a Span as a server sent it, before it is assembled with the rest of its request. The Pieces of a
// request come in any order, from several servers, and not always under one trace id.
type Piece struct {
	Span
	TraceID  string `json:"trace_id"`
	Service  string `json:"service"`
	Instance string `json:"instance"`
	// Events are the Span's instants.
	Events []Span `json:"events,omitzero"`
	// Clues are join keys: values, such as a request id, that tie it to Pieces with other trace ids.
	Clues []string `json:"-"`
	// Side is its server's likely role. It is set only if there are Clues.
	Side Side `json:"side,omitzero"`
	// Step marks a per-step span, such as decode_loop. Those under one parent share an ID and are stored as one.
	Step bool `json:"step,omitzero"`
}

// JoinWindow is how far apart in time two Pieces with the same join key may be and still belong to one
// request. It allows for clock skew between servers.
const JoinWindow = 30 * time.Second

// Near reports whether the Piece is within JoinWindow of an interval.
func (p Piece) Near(start, end Stamp) bool {
	return p.Start.Sub(end) <= JoinWindow && start.Sub(p.End) <= JoinWindow
}

// Absorb merges in a Piece with the same ID. A duplicate, as from a retry, changes nothing.
func (p *Piece) Absorb(other Piece) {
	p.Error = cmp.Or(p.Error, other.Error)
	if p.Step && (other.Start < p.Start || other.End > p.End) {
		p.Start, p.End = min(p.Start, other.Start), max(p.End, other.End)
		p.Folded += 1 + other.Folded
	}
}

// Assembler makes a Row of all Pieces of a request that have come so far.
type Assembler func([]Piece) (*Row, error)
