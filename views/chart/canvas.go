package chart

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	gochart "github.com/wcharczuk/go-chart/v2"
)

// Sizes in px.
const (
	padding    = 12 // around a Standalone image
	unitRow    = 22 // above the plot
	tickRow    = 21 // below the plot
	tickLength = 3
	labelGap   = 6  // between a label and what it labels
	minGutter  = 30 // left of the plot: room for "100", so that neighbouring charts line up
)

// canvas is an image being laid out from top to bottom.
type canvas struct {
	Options
	renderer    *svgRenderer
	marks       bytes.Buffer // the Marks as drawn, on top of all else
	left, right int          // the margins
	y           int          // the height used so far
	hasLinks    bool
}

func newCanvas(o Options) *canvas {
	s := &canvas{Options: o, renderer: newSVGRenderer(), right: o.Width}
	if o.Standalone {
		s.left, s.right, s.y = padding, o.Width-padding, padding
		for _, line := range wrap(o.Title, int(float64(s.right-s.left)/titleScale)) {
			s.renderer.text("chart-title", line, s.left, s.y+ascent)
			s.y += lineHeight + 4
		}
	}
	return s
}

// newPlot sets the left and right edges of a plot whose value axis has these ticks.
func (s *canvas) newPlot(ticks []tick) *plot {
	gutter := minGutter
	for _, t := range ticks {
		gutter = max(gutter, TextWidth(t.label)+labelGap)
	}
	return &plot{Box: gochart.Box{Left: s.left + gutter, Right: s.right - tickLength}}
}

// valueAxis sets the plot's top and bottom, and draws its unit, tick labels and grid.
func (s *canvas) valueAxis(p *plot, unit string, ticks []tick) {
	unit = ellipsise(unit, p.Width()/2)
	s.renderer.text("chart-end", unit, max(p.Left-labelGap, s.left+TextWidth(unit)), s.y+ascent)
	p.Top = s.y + unitRow
	p.Bottom = p.Top + s.PlotHeight
	s.y = p.Bottom
	for _, t := range ticks {
		s.renderer.text("chart-end", t.label, p.Left-labelGap, p.pixelY(t.at)+capHeight/2)
		p.add("chart-grid", []float64{0, 1}, []float64{t.at, t.at})
	}
}

// bottomAxis labels the ticks below the plot, leaving out a label that would touch the last one.
func (s *canvas) bottomAxis(p *plot, ticks []tick) {
	p.add("chart-baseline", []float64{0, 1}, []float64{0, 0}) // in the plot, so that a line at zero covers it
	for _, t := range ticks {
		s.renderer.line("chart-tick", p.pixelX(t.at), p.Bottom, p.pixelX(t.at), p.Bottom+tickLength)
	}
	free := s.left
	for _, t := range ticks {
		half := (TextWidth(t.label) + 1) / 2
		if x := min(p.pixelX(t.at), s.right-half); x-half >= free {
			s.renderer.text("chart-middle", t.label, x, p.Bottom+labelGap+ascent)
			free = x + half + labelGap
		}
	}
	s.y += tickRow
}

// bottomUnit names the unit of the bottom axis, below its ticks.
func (s *canvas) bottomUnit(p *plot, unit string) {
	if unit != "" {
		s.renderer.text("chart-middle", ellipsise(unit, p.Width()), p.pixelX(0.5), s.y+ascent-2)
		s.y += lineHeight - 2
	}
}

// drawNoData labels an empty plot.
func (s *canvas) drawNoData(p *plot) {
	s.renderer.text("chart-middle chart-empty", "No data", p.pixelX(0.5), p.pixelY(0.5)+capHeight/2)
}

// finishPlot returns the image of a chart. Only an inline one can use its readout.
func (s *canvas) finishPlot(p *plot, r readout) ([]byte, error) {
	marks, err := p.render(!s.Standalone) // an inline chart is sent at every poll
	if err != nil {
		return nil, err
	}
	if s.Standalone {
		return s.finish("", marks, nil), nil
	}
	data, err := json.Marshal(r)
	if err != nil {
		return nil, fmt.Errorf("encode the chart's readout: %w", err)
	}
	return s.finish("", marks, data), nil
}

func (s *canvas) finish(message string, marks, readout []byte) []byte {
	if s.Standalone {
		s.y += labelGap
		for _, line := range wrap(s.Caption, s.right-s.left) {
			s.renderer.text("chart-caption", line, s.left, s.y+ascent)
			s.y += lineHeight
		}
		s.y += labelGap
	}
	parts := slices.DeleteFunc([]string{s.Title, message, s.Caption}, func(part string) bool { return part == "" })
	name := escape(cmp.Or(strings.Join(parts, ". "), "Chart"))

	role := "img"
	if s.hasLinks { // a screen reader skips what is inside an image
		role = "group"
	}

	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" class="chart" role="%s" aria-label="%s" `+
		`viewBox="0 0 %[3]d %[4]d" width="%[3]d" height="%[4]d"`, role, name, s.Width, s.y)
	if readout != nil {
		fmt.Fprintf(&svg, ` data-readout="%s"`, escape(string(readout)))
	}
	svg.WriteString(">")
	if s.Standalone {
		fmt.Fprintf(&svg, `<title>%s</title><style><![CDATA[%s]]></style><rect class="chart-surface" width="%d" height="%d"/>`,
			name, standaloneStyle(s.Theme), s.Width, s.y)
	}
	svg.Write(marks)
	svg.Write(s.renderer.shapes())
	svg.Write(s.marks.Bytes())
	svg.WriteString("</svg>")
	return svg.Bytes()
}

// Drawing programs and slide decks do not know light-dark(), so a download gets plain colours.
var (
	lightDark  = regexp.MustCompile(`light-dark\((#\w+), (#\w+)\)`)
	lightStyle = lightDark.ReplaceAllString(Stylesheet, "$1")
	darkStyle  = lightDark.ReplaceAllString(Stylesheet, "$2")
)

func standaloneStyle(theme string) string {
	switch theme {
	case "light":
		return lightStyle
	case "dark":
		return darkStyle
	}
	return lightStyle + "@media (prefers-color-scheme: dark) {\n" + darkStyle + "}"
}
