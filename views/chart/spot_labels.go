package chart

import (
	"image"
	"math"
	"slices"
)

// Sizes in px.
const (
	spotRadius      = 4
	spotLabelHeight = 12
	// clearance is how much nearer a label is to its own spot than to any other, unless a line joins them.
	clearance = 8
)

var (
	// labelDistances are tried in turn. From the second on, a line joins the label to its spot.
	labelDistances  = []int{spotRadius + 2, 16, 28, 42, 58}
	labelDirections = []image.Point{{1, -1}, {1, 0}, {0, -1}, {-1, 0}, {-1, 1}, {0, 1}, {1, 1}, {-1, -1}}
)

// spotLayout is what a label must keep clear of.
type spotLayout struct {
	within image.Rectangle
	spots  []image.Point
	taken  []image.Rectangle
}

// labelSpots writes each label at its spot, and returns how many had no room.
func (s *canvas) labelSpots(p *plot, labels []string, spots []image.Point) (unlabelled int) {
	layout := spotLayout{within: image.Rect(p.Left, p.Top, s.right, p.Bottom), spots: spots}
	for i, label := range labels {
		place, leader, ok := layout.place(spots[i], image.Pt(TextWidth(label), spotLabelHeight))
		if !ok {
			unlabelled++
			continue
		}
		if leader != spots[i] {
			s.renderer.line("chart-leader chart-c4", spots[i].X, spots[i].Y, leader.X, leader.Y)
		}
		// Text is narrower than its estimate, so it is set against the side of its spot.
		class, x := "chart-legend", place.Min.X
		if place.Max.X <= spots[i].X {
			class, x = "chart-end chart-legend", place.Max.X
		} else if place.Min.X < spots[i].X {
			class, x = "chart-middle chart-legend", (place.Min.X+place.Max.X)/2
		}
		s.renderer.text(class, label, x, place.Min.Y+(spotLabelHeight+capHeight)/2)
	}
	return unlabelled
}

// place takes the nearest free room for a label. The leader is the end of its line, or the spot if it needs none.
func (l *spotLayout) place(spot, size image.Point) (place image.Rectangle, leader image.Point, ok bool) {
	for ring, distance := range labelDistances {
		for _, direction := range labelDirections {
			anchor := spot.Add(direction.Mul(int(float64(distance) / math.Hypot(float64(direction.X), float64(direction.Y)))))
			place = image.Rectangle{Max: size}.Add(anchor).Add(image.Pt((direction.X-1)*size.X/2, (direction.Y-1)*size.Y/2))
			margin, path := distance+clearance, []image.Rectangle(nil)
			if leader = spot; ring > 0 {
				margin, leader, path = spotRadius+2, anchor, pixelsBetween(spot, anchor)
			}
			if l.isFree(place, spot, margin) && !slices.ContainsFunc(path, func(r image.Rectangle) bool { return slices.ContainsFunc(l.taken, r.Overlaps) }) {
				l.taken = append(append(l.taken, place.Inset(-1)), path...)
				return place, leader, true
			}
		}
	}
	return place, spot, false
}

func (l *spotLayout) isFree(place image.Rectangle, own image.Point, margin int) bool {
	return place.In(l.within) && !slices.ContainsFunc(l.taken, place.Overlaps) &&
		!slices.ContainsFunc(l.spots, func(spot image.Point) bool { return spot != own && spot.In(place.Inset(-margin)) })
}

// pixelsBetween samples the part of a line that lies outside its spot.
func pixelsBetween(spot, to image.Point) (pixels []image.Rectangle) {
	const steps = 8
	for step := steps / 2; step < steps; step++ {
		at := spot.Add(to.Sub(spot).Mul(step).Div(steps))
		pixels = append(pixels, image.Rectangle{at, at.Add(image.Pt(1, 1))})
	}
	return pixels
}
