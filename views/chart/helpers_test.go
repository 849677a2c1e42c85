package chart_test

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"servescope/collector/fleet"
	"servescope/views/chart"
)

var (
	start = time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)
	gap   = math.NaN()
	small = chart.Options{Width: 280, PlotHeight: 84}
)

// every returns points at a regular interval from start.
func every(step time.Duration, values ...float64) []fleet.Point {
	points := make([]fleet.Point, len(values))
	for i, v := range values {
		points[i] = fleet.Point{At: start.Add(time.Duration(i) * step), Value: fleet.Known(v)}
	}
	return points
}

// oneLine is a chart of one value a minute, as long as they last.
func oneLine(axis chart.Axis, values ...float64) chart.Lines {
	return chart.Lines{Axis: axis, Lines: []chart.Line{{Label: "load", Points: every(time.Minute, values...)}}}
}

// noisy returns n values up to top, over a quarter of an hour and polled a little unevenly.
func noisy(seed uint64, n int, top float64) []fleet.Point {
	random := rand.New(rand.NewPCG(seed, 0))
	points := make([]fleet.Point, n)
	for i := range points {
		at := start.Add(15*time.Minute*time.Duration(i)/time.Duration(n) + time.Duration(random.IntN(400))*time.Millisecond)
		points[i] = fleet.Point{At: at, Value: fleet.Known(top * random.Float64())}
	}
	return points
}

func labelled(labels ...string) []chart.Line {
	lines := make([]chart.Line, len(labels))
	for i, label := range labels {
		lines[i] = chart.Line{Label: label, Points: noisy(uint64(i), 30, 100)}
	}
	return lines
}

func eleven(format string) []string {
	labels := make([]string, 11)
	for i := range labels {
		labels[i] = fmt.Sprintf(format, 0x500e+i*0x0a31)
	}
	return labels
}

var latencies = chart.Distribution{
	Unit: "ms",
	Bins: []chart.Bin{
		{0, 10, 4}, {10, 20, 30}, {20, 40, 210}, {40, 60, 940}, {60, 80, 1210}, {80, 100, 700}, {100, 250, 420},
		{250, 500, 90}, {1000, 2500, 12}, {2500, math.Inf(1), 1},
	},
	Chips: []chart.Chip{{"p50", 70.2}, {"p75", 88}, {"p90", 174}, {"p95", 240}, {"p99", 455}},
}

// image is a parsed SVG.
type image struct {
	Width   int     `xml:"width,attr"`
	Height  int     `xml:"height,attr"`
	Name    string  `xml:"aria-label,attr"`
	Readout string  `xml:"data-readout,attr"`
	Style   string  `xml:"style"`
	Texts   []shape `xml:"text"`
	Marks   []shape `xml:"g>path"`
}

type shape struct {
	Class string `xml:"class,attr"`
	Path  string `xml:"d,attr"`
	X     int    `xml:"x,attr"`
	Text  string `xml:",chardata"`
}

func render(t testing.TB, c chart.Chart, o chart.Options) []byte {
	t.Helper()
	svg, err := c.SVG(o)
	if err != nil {
		t.Fatalf("SVG: %v", err)
	}
	return svg
}

func parse(t testing.TB, svg []byte) image {
	t.Helper()
	var img image
	if err := xml.Unmarshal(svg, &img); err != nil {
		t.Fatalf("not XML: %v\n%s", err, svg)
	}
	if img.Readout != "" && !json.Valid([]byte(img.Readout)) {
		t.Fatalf("readout is not JSON: %s", img.Readout)
	}
	return img
}

func draw(t testing.TB, c chart.Chart, o chart.Options) image {
	t.Helper()
	return parse(t, render(t, c, o))
}

// texts returns the texts of exactly this class.
func (img image) texts(class string) []string {
	var texts []string
	for _, s := range img.Texts {
		if s.Class == class {
			texts = append(texts, s.Text)
		}
	}
	return texts
}

func (img image) valueTicks() string  { return strings.Join(img.texts("chart-end")[1:], " ") }
func (img image) bottomTicks() string { return strings.Join(img.texts("chart-middle"), ", ") }

// spot is a position in the plot, in whole percent from its bottom left.
type spot struct{ x, y int }

// pieces returns the unbroken pieces of the marks that have all of these classes.
func (img image) pieces(classes ...string) [][]spot {
	corner := coordinates(img.Marks[0].Path)[4:6]
	var pieces [][]spot
	for _, mark := range img.Marks {
		if slices.ContainsFunc(classes, func(c string) bool { return !slices.Contains(strings.Fields(mark.Class), c) }) {
			continue
		}
		for _, piece := range strings.Split(mark.Path, "M")[1:] {
			var spots []spot
			for xy := range slices.Chunk(coordinates(piece), 2) {
				spots = append(spots, spot{int(math.Round(100 * xy[0] / corner[0])), int(math.Round(100 - 100*xy[1]/corner[1]))})
			}
			pieces = append(pieces, spots)
		}
	}
	return pieces
}

// coordinates returns the absolute x and y of each of a path's points.
func coordinates(path string) []float64 {
	var numbers []float64
	relative := false
	for field := range strings.FieldsSeq(strings.ReplaceAll(path, "l", " l ")) {
		n, err := strconv.ParseFloat(field, 64)
		if err != nil {
			relative = field == "l"
			continue
		}
		if relative {
			n += numbers[len(numbers)-2]
		}
		numbers = append(numbers, n)
	}
	return numbers
}
