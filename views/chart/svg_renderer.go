package chart

import (
	"bytes"
	"io"

	gochart "github.com/wcharczuk/go-chart/v2"
	"github.com/wcharczuk/go-chart/v2/drawing"
)

// svgRenderer wraps go-chart's SVG renderer. It escapes text, which go-chart writes as given, and styles
// shapes only by class. Consecutive shapes of one class become one path, so a line with a hundred gaps is
// still one element.
type svgRenderer struct {
	gochart.Renderer
	class   string
	pending bool // a path is begun and not yet written
	// relative writes each point as its distance from the one before, x and y. That compresses far better.
	relative bool
	x, y     int
}

func newSVGRenderer() *svgRenderer {
	svg, _ := gochart.SVG(0, 0) // it cannot fail, and its size only goes into the root that Save drops
	return &svgRenderer{Renderer: svg}
}

func (p *svgRenderer) SetClassName(class string) {
	if class != p.class {
		p.flush()
	}
	p.class = class
	p.Renderer.SetClassName(class)
}

func (p *svgRenderer) MoveTo(x, y int) {
	p.pending, p.x, p.y = true, x, y
	p.Renderer.MoveTo(x, y)
}

func (p *svgRenderer) LineTo(x, y int) {
	if p.relative {
		x, y, p.x, p.y = x-p.x, y-p.y, x, y
	}
	p.Renderer.LineTo(x, y)
}

func (p *svgRenderer) Text(body string, x, y int) {
	p.flush()
	p.Renderer.Text(escape(body), x, y)
}

// Save writes the shapes without a root element.
func (p *svgRenderer) Save(w io.Writer) error {
	_, err := w.Write(p.shapes())
	return err
}

// A colour would make go-chart add classes of its own, such as "fill".
func (*svgRenderer) SetStrokeColor(drawing.Color) {}
func (*svgRenderer) SetFillColor(drawing.Color)   {}

// A path ends only when the class changes.
func (*svgRenderer) Stroke()     {}
func (*svgRenderer) FillStroke() {}
func (*svgRenderer) ResetStyle() {}

func (p *svgRenderer) flush() {
	if p.pending {
		p.Renderer.Stroke()
	}
	p.pending = false
}

func (p *svgRenderer) shapes() []byte {
	p.flush()
	var svg bytes.Buffer
	_ = p.Renderer.Save(&svg) // a Buffer takes every write
	_, shapes, _ := bytes.Cut(bytes.TrimSuffix(svg.Bytes(), []byte("</svg>")), []byte(">"))
	if p.relative {
		return bytes.ReplaceAll(shapes, []byte("\nL "), []byte("l"))
	}
	return bytes.ReplaceAll(shapes, []byte("\nL "), []byte(" ")) // SVG implies the L
}

func (p *svgRenderer) text(class, body string, x, baseline int) {
	p.SetClassName(class)
	p.Text(body, x, baseline)
}

func (p *svgRenderer) line(class string, x0, y0, x1, y1 int) {
	p.SetClassName(class)
	p.MoveTo(x0, y0)
	p.LineTo(x1, y1)
}
