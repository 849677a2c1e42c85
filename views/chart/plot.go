package chart

import (
	"bytes"
	"fmt"
	"math"
	"sync"

	gochart "github.com/wcharczuk/go-chart/v2"
)

// subpixels is the factor by which the plot is drawn enlarged and then scaled down. go-chart's coordinates
// are integers, which would otherwise turn a gentle slope into steps. The stroke widths in chart.css depend
// on it.
const subpixels = 4

// go-chart requires a font, though the plot has no text.
var defaultFont = sync.OnceValues(gochart.GetDefaultFont)

// plot is the area between the axes. Positions in it run from 0 to 1, rightward and upward, so
// go-chart never meets an empty or overflowing range.
type plot struct {
	gochart.Box
	series []gochart.Series
}

// add draws a path through the positions. Its class decides whether it is stroked or filled.
func (p *plot) add(class string, xs, ys []float64) {
	p.series = append(p.series, gochart.ContinuousSeries{
		Style: gochart.Style{ClassName: class}, XValues: xs, YValues: ys,
	})
}

func (p *plot) pixelX(x float64) int { return p.Left + int(math.Round(x*float64(p.Width()))) }
func (p *plot) pixelY(y float64) int { return p.Bottom - int(math.Round(y*float64(p.Height()))) }

func (p *plot) render(relative bool) ([]byte, error) {
	font, err := defaultFont()
	if err != nil {
		return nil, fmt.Errorf("load the chart font: %w", err)
	}
	graph := gochart.Chart{
		Width:          p.Width() * subpixels,
		Height:         p.Height() * subpixels,
		Font:           font,
		Background:     gochart.Style{ClassName: "chart-plot", Padding: gochart.Box{IsSet: true}},
		Canvas:         gochart.Style{ClassName: "chart-plot"},
		XAxis:          gochart.XAxis{Style: gochart.Hidden(), Range: &gochart.ContinuousRange{Max: 1}},
		YAxis:          gochart.YAxis{Style: gochart.Hidden(), Range: &gochart.ContinuousRange{Max: 1}},
		YAxisSecondary: gochart.HideYAxis(),
		Series:         p.series,
	}
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<g transform="translate(%d %d) scale(%g)">`, p.Left, p.Top, 1.0/subpixels)
	renderer := newSVGRenderer()
	renderer.relative = relative
	if err := graph.Render(func(int, int) (gochart.Renderer, error) { return renderer, nil }, &svg); err != nil {
		return nil, fmt.Errorf("draw the chart: %w", err)
	}
	svg.WriteString("</g>")
	return svg.Bytes(), nil
}
