package chart

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	gochart "github.com/wcharczuk/go-chart/v2"

	"servescope/collector/fleet"
)

// Heatmap has a row for each replica. A cell's colour says how far the replica is from the usual value at that time.
type Heatmap struct {
	From, To time.Time
	Unit     string
	Rows     []HeatmapRow
}

// HeatmapRow is one replica over time.
type HeatmapRow struct {
	Instance fleet.Key
	// Detail follows the id, such as a role. Severity is that of the replica's worst finding.
	Detail   string
	Severity fleet.Severity
	// Cells are in time order. Time without a cell stays blank.
	Cells []HeatmapCell
}

// HeatmapCell is a replica's value from one time until another.
type HeatmapCell struct {
	From, To time.Time
	// Ratio is Value over the usual value.
	Value, Ratio float64
}

// heatLevel is the colour of the ratios below a bound. The last level has none.
type heatLevel struct {
	below        float64
	class, label string
}

var heatLevels = []heatLevel{
	{0.5, "chart-heat-low2", "under ½"},
	{1 / 1.3, "chart-heat-low1", "lower"},
	{1.3, "chart-heat-usual", "alike"},
	{2, "chart-heat-high1", "1.3×"},
	{4, "chart-heat-high2", "2×"},
	{0, "chart-heat-high3", "4× or more"},
}

func levelOf(ratio float64) int {
	for i, level := range heatLevels {
		if ratio < level.below {
			return i
		}
	}
	return len(heatLevels) - 1
}

// Sizes in px.
const (
	heatRowHeight, heatRowGap = 16, 2
	heatValueWidth            = 66
)

// SVG draws the map, whose height depends on its rows and not on Options.PlotHeight.
func (h Heatmap) SVG(o Options) ([]byte, error) {
	s := newCanvas(o.withDefaults())
	s.hasLinks = !s.Standalone && s.LinkTo != nil
	t := timeChart{window: newWindow(h.From, h.To, nil), axis: Axis{Unit: h.Unit}}
	labels := h.labels((s.right - s.left) / 3)
	gutter := minGutter
	for _, label := range labels {
		gutter = max(gutter, markShapeWidth+labelGap+TextWidth(label)+labelGap)
	}
	p := &plot{Box: gochart.Box{Left: s.left + gutter, Right: max(s.left+gutter+minGutter, s.right-heatValueWidth), Top: s.y + markRow}}
	p.Bottom = p.Top + max(1, len(h.Rows))*heatRowHeight
	s.y = p.Bottom

	for level := range heatLevels { // one level after another, so that each is one element
		for i := range h.Rows {
			h.drawRow(p, t.window, i, level)
		}
	}
	for i, row := range h.Rows {
		s.labelRow(row, labels[i], p.Top+i*heatRowHeight+ascent)
		s.renderer.text("chart-end", h.latest(row), s.right, p.Top+i*heatRowHeight+ascent)
		t.series = append(t.series, drawnSeries{label: row.Instance.ID, colour: "chart-none", values: t.samples(row.line().Points)})
	}
	s.bottomAxis(p, t.ticks(s.Zone, p.Width()))
	entries := make([]legendEntry, len(heatLevels))
	for i, level := range heatLevels {
		entries[i] = legendEntry{level.label, "chart-heat-key " + level.class}
	}
	s.drawMarks(p, t.window)
	s.legend(p, entries)
	return s.finishPlot(p, t.readout(s.Zone, p.Width()))
}

func (h Heatmap) labels(width int) []string {
	labels := make([]string, len(h.Rows))
	for i, row := range h.Rows {
		labels[i] = row.Instance.ID
	}
	labels = Shorten(labels, min(width, maxLabelWidth))
	for i, row := range h.Rows {
		if detailed := labels[i] + " · " + row.Detail; row.Detail != "" && TextWidth(detailed) <= width {
			labels[i] = detailed
		}
	}
	return labels
}

// drawRow draws a row's cells of one level, and joins those that touch.
func (h Heatmap) drawRow(p *plot, w window, index, level int) {
	top := 1 - float64(index*heatRowHeight)/float64(p.Height())
	bottom := top - float64(heatRowHeight-heatRowGap)/float64(p.Height())
	x := func(t time.Time) float64 { return clamp(w.position(t.UnixMilli()), 0, 1) }
	cells := slices.DeleteFunc(slices.Clone(h.Rows[index].Cells), func(c HeatmapCell) bool { return levelOf(c.Ratio) != level })
	for first := 0; first < len(cells); {
		last := first
		for last+1 < len(cells) && cells[last+1].From.Equal(cells[last].To) {
			last++
		}
		left, right := x(cells[first].From), x(cells[last].To)
		p.add("chart-heat "+heatLevels[level].class, []float64{left, right, right, left}, []float64{top, top, bottom, bottom})
		first = last + 1
	}
}

// labelRow names a row, after the shape of its severity.
func (s *canvas) labelRow(row HeatmapRow, label string, baseline int) {
	class := "chart-legend"
	if row.Severity >= fleet.Warning {
		class += " chart-strong"
		fmt.Fprintf(&s.marks, `<path class="chart-state chart-%s" d="M%d %d%s"/>`, row.Severity, s.left+markShapeWidth/2, baseline-capHeight/2, markShapes[row.Severity])
	}
	text := fmt.Sprintf(`<text class="%s" x="%d" y="%d">%s</text>`, class, s.left+markShapeWidth+labelGap, baseline, escape(label))
	if s.hasLinks {
		text = fmt.Sprintf(`<a href="%s">%s</a>`, escape(s.LinkTo(row.Instance)), text)
	}
	s.marks.WriteString(text)
}

// latest words a row's value at the end of the map, if it has one then.
func (h Heatmap) latest(row HeatmapRow) string {
	if len(row.Cells) == 0 || row.Cells[len(row.Cells)-1].To.Before(h.To) {
		return "–"
	}
	text := formatGrouped(row.Cells[len(row.Cells)-1].Value)
	if withUnit := text + " " + h.Unit; TextWidth(withUnit) <= heatValueWidth-labelGap && TextWidth(h.Unit) < heatValueWidth/3 {
		return withUnit
	}
	return text
}

func (row HeatmapRow) line() Line {
	line := Line{Label: cmp.Or(row.Instance.ID, "replica")}
	for i, cell := range row.Cells {
		if i > 0 && cell.From.After(row.Cells[i-1].To) {
			line.Points = append(line.Points, fleet.Point{At: cell.From})
		}
		line.Points = append(line.Points, fleet.Point{At: cell.To, Value: fleet.Known(cell.Value)})
	}
	return line
}

// CSV writes a column of values for each row.
func (h Heatmap) CSV(w io.Writer) error {
	lines := make([]Line, len(h.Rows))
	for i, row := range h.Rows {
		lines[i] = row.line()
	}
	return writeSeries(w, newWindow(h.From, h.To, lines), false, h.Unit, lines)
}
