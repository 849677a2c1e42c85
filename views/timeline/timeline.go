// Package timeline places the Spans of Rows from any source. Across, it measures in percent of the
// visible Window, so that a drawing fits any width; down, in pixels.
package timeline

import (
	"cmp"
	"slices"

	"servescope/collector/trace"
)

const (
	// reach is how far past each edge things are drawn, so that a pan has something to show at once.
	reach = 150
	// mergeWithin is about 10 px on a desktop.
	mergeWithin = 0.9
	// captionFrom is the least width of a bar that is worth a caption.
	captionFrom = 3.5
	padding     = 2
)

// Options say how to draw.
type Options struct {
	Window
	LaneHeight                          int
	HideInstants, HideOpen, HideOrphans bool
	// Attempt, if set, leaves out the Spans of other attempts, or with Highlight dims them.
	Attempt   *int
	Highlight bool
	// MaxMarks bounds the Marks of one Row.
	MaxMarks int
}

// Box is a rectangle.
type Box struct {
	X, Width  float64
	Y, Height int
}

// Mark is a drawn Span: a bar, or the sign of an instant or an orphan end.
type Mark struct {
	trace.Span
	Box
	// Caption is the visible part of a bar that has room for text, and otherwise has no Width.
	Caption  Box
	Segments []Segment
	// Merged counts the further instants that it stands for.
	Merged int
	Dim    bool
}

// Segment is a drawn phase.
type Segment struct {
	trace.Interval
	Box
	Caption Box
}

// SideLane is a lane of one side's phases.
type SideLane struct {
	Side trace.Side
	Y    int
}

// Track is a drawn Row. Its Marks are in the order to paint them in.
type Track struct {
	Height    int
	Marks     []Mark
	SideLanes []SideLane
	// Omitted counts the Spans past MaxMarks.
	Omitted int
}

// Lay draws a Row. Collapsed, it has one lane, in which P's phases lie on the upper half of D's.
// Expanded, it has a lane per depth, and beneath one with calls a lane for each side.
func (o Options) Lay(row *trace.Row, expanded bool) Track {
	var t Track
	tops := t.stack(row, expanded, o.LaneHeight)
	tree := trace.NewTree(row.Spans)
	lastInstant := map[int]int{} // by Y, its index in Marks
	for _, s := range o.order(row.Spans, expanded) {
		inCall := s.IsBar() && s.Error == "" && len(s.Phases) == 0 && tree.Ancestor(&s, isCall) != nil
		if !expanded && inCall { // it would hide the phases, which say the same
			continue
		}
		m, near := o.mark(s, tops[s.Lane], t.SideLanes)
		if !near {
			continue
		}
		if i, ok := lastInstant[m.Y]; ok && s.Kind == trace.Instant && m.X-t.Marks[i].X < mergeWithin {
			t.Marks[i].Merged++
			continue
		}
		if len(t.Marks) >= o.MaxMarks {
			t.Omitted++
			continue
		}
		if s.Kind == trace.Instant {
			lastInstant[m.Y] = len(t.Marks)
		}
		t.Marks = append(t.Marks, m)
	}
	if !expanded {
		t.uncaptionCovered()
	}
	return t
}

func isCall(s *trace.Span) bool { return len(s.Phases) > 0 }

// stack sets the Track's height and side lanes, and returns the top of each of the Row's lanes.
func (t *Track) stack(row *trace.Row, expanded bool, laneHeight int) []int {
	tops := make([]int, row.Lanes)
	if !expanded {
		t.Height = laneHeight
		return tops
	}
	type laneSide struct {
		lane int
		side trace.Side
	}
	used := map[laneSide]bool{}
	for _, s := range row.Spans {
		for _, phase := range s.Phases {
			used[laneSide{s.Lane, phase.Side}] = true
		}
	}
	for lane := range tops {
		tops[lane] = t.Height
		t.Height += laneHeight
		for _, side := range []trace.Side{trace.Prefill, trace.Decode} {
			if used[laneSide{lane, side}] {
				t.SideLanes = append(t.SideLanes, SideLane{side, t.Height})
				t.Height += laneHeight
			}
		}
	}
	return tops
}

// order returns the Spans to show: bars from the outermost in, and then signs by time.
func (o Options) order(spans []trace.Span, expanded bool) []trace.Span {
	shown := slices.DeleteFunc(slices.Clone(spans), func(s trace.Span) bool {
		return s.Kind == trace.Instant && o.HideInstants || s.Kind == trace.Open && o.HideOpen ||
			s.Kind == trace.OrphanEnd && o.HideOrphans || o.otherAttempt(s) && !o.Highlight
	})
	layer := func(s trace.Span) int {
		if !s.IsBar() {
			return trace.MaxDepth
		} else if expanded {
			return s.Lane - trace.MaxRowSpans
		}
		return s.Depth
	}
	slices.SortStableFunc(shown, func(a, b trace.Span) int {
		return cmp.Or(cmp.Compare(layer(a), layer(b)), cmp.Compare(a.Start, b.Start))
	})
	return shown
}

func (o Options) otherAttempt(s trace.Span) bool { return o.Attempt != nil && s.Attempt != *o.Attempt }

// mark reports whether any of the Span is within reach.
func (o Options) mark(s trace.Span, top int, lanes []SideLane) (Mark, bool) {
	m := Mark{Span: s, Dim: o.otherAttempt(s)}
	var near bool
	m.Box, near = o.box(s.Start, s.End, top)
	m.Caption = m.caption()
	// D is painted first, so that P can lie on it.
	for _, account := range slices.Backward(s.Breakdown()) {
		lane := slices.IndexFunc(lanes, func(l SideLane) bool { return l.Side == account.Side && l.Y > top })
		for _, in := range account.Segments {
			box, ok := o.box(in.Start, in.End(), top)
			if !ok {
				continue
			}
			segment := Segment{Interval: in, Box: box}
			if lane >= 0 {
				segment.Y = lanes[lane].Y + padding
				segment.Caption = segment.caption()
			} else if in.Side == trace.Prefill {
				segment.Height /= 2
			}
			m.Segments, near = append(m.Segments, segment), true
		}
	}
	return m, near
}

// box cuts off what is out of reach, and never moves or squeezes the rest.
func (o Options) box(start, end trace.Stamp, top int) (Box, bool) {
	left, right := max(-reach, o.X(start)), min(100+reach, o.X(end))
	return Box{left, max(0, right-left), top + padding, o.LaneHeight - 2*padding}, left <= right
}

func (b Box) caption() Box {
	left, right := max(0, b.X), min(100, b.X+b.Width)
	if right-left < captionFrom {
		return Box{}
	}
	return Box{left, right - left, b.Y, b.Height}
}

// uncaptionCovered drops the captions that a later bar would cut into.
func (t *Track) uncaptionCovered() {
	for i := range t.Marks {
		c := &t.Marks[i].Caption
		if c.Width > 0 && slices.ContainsFunc(t.Marks[i+1:], func(over Mark) bool {
			return over.IsBar() && over.X < c.X+c.Width-0.01 && over.X+over.Width > c.X
		}) {
			*c = Box{}
		}
	}
}
