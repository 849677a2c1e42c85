// Package timeline lays out the Spans of Rows from any source. X is in percent of the visible Window, so
// that a drawing fits any width, and Y is in pixels.
package timeline

import (
	"cmp"
	"slices"

	"servescope/collector/trace"
)

const (
	// fullOverscan is how far past each edge things are drawn, in percent, so that a pan shows something at once.
	fullOverscan = 150
	// mergeDistance is about 10 px on a desktop, and sliverWidth about 1 px.
	mergeDistance = 0.9
	sliverWidth   = 0.1
	// minCaptionWidth is the narrowest bar that gets a caption.
	minCaptionWidth = 3.5
	padding         = 2
	slimHeight      = 6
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

	overscan float64
}

// Box is a rectangle.
type Box struct {
	X, Width  float64
	Y, Height int
}

// Mark is a drawn Span: a bar, or the symbol of an instant or an orphan end.
type Mark struct {
	trace.Span
	Box
	// Caption is the visible part of a bar that has room for text and no Segments on it, and otherwise has no Width.
	Caption  Box
	Segments []Segment
	// Seam is the line between P and D where they share the bar.
	Seam Box
	// Merged counts the instants or very short bars that were merged into this Mark.
	Merged int
	Dim    bool
	// Slim marks a parent bar, which is drawn thin because its children are drawn over it.
	Slim bool
}

// InView reports whether any of the Box is within the Window.
func (b Box) InView() bool { return b.X <= 100 && b.X+b.Width >= 0 }

// Middle returns the Y of the Box's centre.
func (b Box) Middle() int { return b.Y + b.Height/2 }

// Segment is a drawn phase.
type Segment struct {
	trace.Interval
	Box
	Label   string
	Caption Box
	// Widest marks the one caption on a bar that also describes the whole call.
	Widest bool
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

// Lay lays out a Row. Collapsed, it has one lane, with P's phases drawn over the upper half of D's.
// Expanded, it has a lane per depth, and below each lane with calls a lane for each side.
func (o Options) Lay(row *trace.Row, expanded bool) Track {
	if len(row.Spans) <= o.MaxMarks { // otherwise MaxMarks is spent only on what is in view
		o.overscan = fullOverscan
	}
	var t Track
	tops := t.placeLanes(row, expanded, o.LaneHeight)
	spans, parents := o.Shown(row.Spans, expanded), map[string]bool{}
	for _, s := range spans {
		parents[s.Parent] = parents[s.Parent] || s.IsBar() && !expanded
	}
	for _, s := range spans {
		m, near := o.mark(s, tops[s.Lane], t.SideLanes)
		if parents[s.ID] && !isCall(&s) {
			m.Slim, m.Caption, m.Y, m.Height = true, Box{}, m.Middle()-slimHeight/2, slimHeight
		}
		if near {
			t.add(m, o.MaxMarks)
		}
	}
	if !expanded {
		t.dropCoveredCaptions()
	}
	return t
}

func (t *Track) add(m Mark, limit int) {
	switch n := len(t.Marks); {
	case n > 0 && t.Marks[n-1].canMerge(m):
		last := &t.Marks[n-1]
		last.Merged, last.Width = last.Merged+1, max(last.Width, m.X+m.Width-last.X)
	case n >= limit:
		t.Omitted++
	default:
		t.Marks = append(t.Marks, m)
	}
}

// canMerge reports whether the next Mark is too small and too near to be drawn separately. A failure is
// never merged.
func (m *Mark) canMerge(next Mark) bool {
	gap := next.X - m.X
	return m.Kind == next.Kind && m.Y == next.Y && m.Dim == next.Dim && m.Error == "" && next.Error == "" && gap >= 0 && gap < mergeDistance &&
		(m.Kind == trace.Instant || m.IsBar() && m.Name == next.Name && next.Width < sliverWidth && gap < m.Width+sliverWidth && m.Width < mergeDistance)
}

func isCall(s *trace.Span) bool { return len(s.Phases) > 0 }

// placeLanes sets the Track's height and side lanes, and returns the top of each of the Row's lanes.
func (t *Track) placeLanes(row *trace.Row, expanded bool, laneHeight int) []int {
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

// Shown returns the Spans to show: bars from the outermost in, and then symbols by time.
func (o Options) Shown(spans []trace.Span, expanded bool) []trace.Span {
	tree := trace.NewTree(spans)
	shown := slices.DeleteFunc(slices.Clone(spans), func(s trace.Span) bool {
		// In one lane, a call's own stages would hide its phases, which say the same.
		return o.hides(s) || !expanded && s.IsBar() && s.Error == "" && !isCall(&s) && tree.Ancestor(&s, isCall) != nil
	})
	slices.SortStableFunc(shown, func(a, b trace.Span) int {
		switch {
		case a.IsBar() && !b.IsBar():
			return -1
		case b.IsBar() && !a.IsBar():
			return 1
		case expanded:
			return cmp.Or(cmp.Compare(a.Lane, b.Lane), cmp.Compare(a.Start, b.Start))
		case a.IsBar():
			return cmp.Or(cmp.Compare(a.Depth, b.Depth), cmp.Compare(a.Start, b.Start))
		}
		return cmp.Compare(a.Start, b.Start)
	})
	return shown
}

func (o Options) hides(s trace.Span) bool {
	return s.Kind == trace.Instant && o.HideInstants || s.Kind == trace.Open && o.HideOpen ||
		s.Kind == trace.OrphanEnd && o.HideOrphans || o.otherAttempt(s) && !o.Highlight
}

func (o Options) otherAttempt(s trace.Span) bool { return o.Attempt != nil && s.Attempt != *o.Attempt }

// mark lays out a Span, and reports whether any of it is within the Window or its overscan.
func (o Options) mark(s trace.Span, top int, lanes []SideLane) (Mark, bool) {
	m := Mark{Span: s, Dim: o.otherAttempt(s)}
	var near bool
	m.Box, near = o.box(s.Start, s.End, top)
	m.Caption = m.caption()
	breakdowns := s.Breakdown()
	for _, breakdown := range slices.Backward(breakdowns) { // D first, so that P can lie on it
		lane := slices.IndexFunc(lanes, func(l SideLane) bool { return l.Side == breakdown.Side && l.Y > top })
		for _, in := range breakdown.Segments {
			box, ok := o.box(in.Start, in.End(), top)
			if !ok {
				continue
			}
			segment := Segment{Interval: in, Box: box}
			if lane >= 0 {
				segment.Y = lanes[lane].Y + padding
			}
			if segment.setCaption(breakdown); lane < 0 && in.Side == trace.Prefill && len(breakdowns) > 1 {
				segment.Height /= 2
			}
			m.Segments = append(m.Segments, segment)
		}
	}
	if m.HasPhasesInside() {
		m.arrangeInside()
	}
	return m, near || len(m.Segments) > 0
}

// setCaption captions a Segment only if it equals a whole Share of the breakdown, so that the two cannot disagree.
func (s *Segment) setCaption(a trace.SideBreakdown) {
	for _, share := range a.Shares {
		if share.Start == s.Start && share.Duration == s.Duration {
			s.Label, s.Caption = share.Phase.Label(), s.caption()
		}
	}
}

// HasPhasesInside reports whether the Segments lie on the bar, and not in lanes of their own.
func (m *Mark) HasPhasesInside() bool { return len(m.Segments) > 0 && m.Segments[0].Y == m.Y }

// arrangeInside draws the seam under P, and moves D's captions clear of it: P says why D waits.
func (m *Mark) arrangeInside() {
	m.Caption = Box{}
	if i := slices.IndexFunc(m.Segments, func(s Segment) bool { return s.Height < m.Height }); i >= 0 {
		first, last := m.Segments[i], m.Segments[len(m.Segments)-1]
		clearFrom := last.X + last.Width
		m.Seam = Box{first.X, clearFrom - first.X, first.Y + first.Height, 1}
		for j, s := range m.Segments[:i] {
			left := max(s.Caption.X, clearFrom)
			m.Segments[j].Caption = Box{left, s.Caption.X + s.Caption.Width - left, s.Y, s.Height}.caption()
		}
	}
	widest := &m.Segments[0]
	for i := range m.Segments {
		if m.Segments[i].Caption.Width > widest.Caption.Width {
			widest = &m.Segments[i]
		}
	}
	widest.Widest = true
}

// box clips an interval to the Window and its overscan. It never moves or rescales it.
func (o Options) box(start, end trace.Stamp, top int) (Box, bool) {
	left, right := max(-o.overscan, o.X(start)), min(100+o.overscan, o.X(end))
	return Box{left, max(0, right-left), top + padding, o.LaneHeight - 2*padding}, left <= right
}

func (b Box) caption() Box {
	left, right := max(0, b.X), min(100, b.X+b.Width)
	if right-left < minCaptionWidth {
		return Box{}
	}
	return Box{left, right - left, b.Y, b.Height}
}

// dropCoveredCaptions drops the captions that a later bar would cut into.
func (t *Track) dropCoveredCaptions() {
	for i := range t.Marks {
		m, later := &t.Marks[i], t.Marks[i+1:]
		dropIfCovered(&m.Caption, later)
		for j := range m.Segments {
			dropIfCovered(&m.Segments[j].Caption, later)
		}
	}
}

func dropIfCovered(caption *Box, later []Mark) {
	if caption.Width > 0 && slices.ContainsFunc(later, func(over Mark) bool {
		return over.IsBar() && !over.Slim && over.X < caption.X+caption.Width-0.01 && over.X+over.Width > caption.X
	}) {
		*caption = Box{}
	}
}
