package chart

import "fmt"

// Sizes in px.
const (
	swatchWidth   = 17 // with the space after it
	legendGap     = 10
	maxLabelWidth = 320
)

// paletteSize is the number of series colours in chart.css.
const paletteSize = 12

func colour(i int) string { return fmt.Sprintf("chart-c%d", i%paletteSize) }

// legendEntry is one series in a legend.
type legendEntry struct {
	label  string
	swatch string // classes
}

// slot is the position that wrapRows gives to one item.
type slot struct{ row, x, width int }

// wrapRows packs items from the left into as many rows as they need.
func wrapRows(widths []int, gap, left, right int) []slot {
	slots := make([]slot, len(widths))
	row, x := 0, left
	for i, width := range widths {
		if x > left && x+width > right {
			row, x = row+1, left
		}
		slots[i] = slot{row, x, width}
		x += width + gap
	}
	return slots
}

// legend names the series below the plot, if there are several, and grows the canvas to hold them.
func (s *canvas) legend(p *plot, entries []legendEntry) {
	if len(entries) < 2 {
		return
	}
	labels, widths := make([]string, len(entries)), make([]int, len(entries))
	for i, e := range entries {
		labels[i] = e.label
	}
	labels = Shorten(labels, min(maxLabelWidth, s.right-p.Left-swatchWidth))
	for i, label := range labels {
		widths[i] = swatchWidth + TextWidth(label)
	}
	top := s.y + 1
	for i, at := range wrapRows(widths, legendGap, p.Left, s.right) {
		baseline := top + at.row*lineHeight + ascent
		y := baseline - capHeight/2
		s.renderer.line("chart-swatch "+entries[i].swatch, at.x, y, at.x+swatchWidth-5, y)
		s.renderer.text("chart-legend", labels[i], at.x+swatchWidth, baseline)
		s.y = top + (at.row+1)*lineHeight
	}
}
