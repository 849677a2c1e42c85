package chart

import (
	"cmp"
	"slices"
)

// Chip marks a value of a Distribution, such as its median. It reads "p50 120 ms".
type Chip struct {
	Label string
	Value float64
}

// Sizes in px.
const (
	chipHeight = 16 // the stroke width in chart.css
	chipGap    = 4
	chipInset  = 5
)

type placedChip struct {
	slot
	text  string
	guide float64 // the position of its value
	y     int     // its middle
}

// placeChips wraps the chips into rows above the plot as a legend wraps, then slides each as near
// to its value as its neighbours allow. The last row shares the line of the axis's unit.
func (s *sheet) placeChips(p *plot, chips []Chip, x binScale, unit string) []placedChip {
	chips = slices.DeleteFunc(slices.Clone(chips), func(c Chip) bool { return !isFinite(c.Value) })
	if len(chips) == 0 {
		return nil
	}
	slices.SortStableFunc(chips, func(a, b Chip) int { return cmp.Compare(a.Value, b.Value) })
	left := max(p.Left, s.left+textWidth("count")+chipGap)
	placed, widths := make([]placedChip, len(chips)), make([]int, len(chips))
	for i, c := range chips {
		text := ellipsise(withUnit(c.Label+" "+precise(c.Value), unit), s.right-left-2*chipInset)
		placed[i] = placedChip{text: text, guide: x.position(c.Value)}
		widths[i] = textWidth(text) + 2*chipInset
	}
	for i, at := range flow(widths, chipGap, left, s.right) {
		c := &placed[i]
		c.slot, c.y = at, s.y+at.row*(chipHeight+chipGap)+chipHeight/2
		c.x = max(c.x, p.pixelX(c.guide)-c.width/2)
		if i > 0 && placed[i-1].row == c.row {
			c.x = max(c.x, placed[i-1].x+placed[i-1].width+chipGap)
		}
	}
	for i := range slices.Backward(placed) {
		c, limit := &placed[i], s.right
		if i+1 < len(placed) && placed[i+1].row == c.row {
			limit = placed[i+1].x - chipGap
		}
		c.x = min(c.x, limit-c.width)
	}
	s.y = placed[len(placed)-1].y - chipHeight/2 + chipGap
	return placed
}

func (s *sheet) drawChips(p *plot, chips []placedChip) {
	for _, c := range chips {
		p.add("chart-guide", []float64{c.guide, c.guide}, []float64{0, 1})
		x := p.pixelX(c.guide)
		s.pen.line("chart-leader", clamp(x, c.x+chipHeight/2, c.x+c.width-chipHeight/2), c.y+chipHeight/2, x, p.Top)
	}
	for _, c := range chips {
		s.pen.line("chart-chip", c.x+chipHeight/2, c.y, c.x+c.width-chipHeight/2, c.y) // with round caps
		s.pen.text("chart-middle chart-legend", c.text, c.x+c.width/2, c.y+capHeight/2)
	}
}
