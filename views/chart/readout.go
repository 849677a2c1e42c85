package chart

import (
	"encoding/json"
	"time"
)

// readout is what chart.js needs to say what is under the pointer. It is sent with every poll, so it is kept small.
type readout struct {
	Unit string `json:"unit"`

	// A chart over time. From, Span and Grain are in ms. Without Zones, time counts from Skipped before From.
	From    int64           `json:"from"`
	Skipped int64           `json:"skipped,omitzero"`
	Span    int64           `json:"span,omitzero"`
	Grain   int64           `json:"grain,omitzero"`
	Zones   []readoutZone   `json:"zones,omitzero"`
	Series  []readoutSeries `json:"series,omitzero"`

	// A distribution.
	Bins []readoutBin `json:"bins,omitzero"`
}

// readoutZone is the wall clock from a time on.
type readoutZone struct {
	Since  int64  `json:"since"`
	Offset int64  `json:"offset"`
	Name   string `json:"name"`
}

type readoutSeries struct {
	Label  string `json:"label"`
	Colour string `json:"colour"`
	// Steps are the times since the previous sample, or since From, in units of Grain. They repeat, so they
	// compress well.
	Steps  []int64           `json:"steps"`
	Values []json.RawMessage `json:"values"` // null is a gap
}

type readoutBin struct {
	Left  json.Number `json:"left"` // positions in the plot
	Right json.Number `json:"right"`
	Range string      `json:"range"`
	Count json.Number `json:"count"`
}

func (t timeChart) readout(zone *time.Location, columns int) readout {
	r := readout{Unit: ellipsise(t.axis.Unit, maxLabelWidth), From: t.from, Span: t.to - t.from, Grain: 1}
	if r.Span >= 5*minute { // finer times would only record the jitter of polling
		r.Grain = second
	}
	if t.elapsed {
		r.Skipped = t.from - t.start
	} else {
		for _, p := range t.periods(zone) {
			r.Zones = append(r.Zones, readoutZone{p.from, p.offset, p.name})
		}
	}
	labels := make([]string, len(t.series))
	for i, series := range t.series {
		labels[i] = series.label
	}
	for i, label := range Shorten(labels, maxLabelWidth) {
		series := t.series[i]
		samples := thin(series.values, t.window, columns)
		read := readoutSeries{
			Label: label, Colour: series.colour,
			Steps: make([]int64, len(samples)), Values: make([]json.RawMessage, len(samples)),
		}
		last := t.from / r.Grain
		for i, s := range samples {
			grains := s.at / r.Grain
			read.Steps[i], last = grains-last, grains
			if !s.isGap() {
				read.Values[i] = json.RawMessage(formatPrecise(s.value))
			}
		}
		r.Series = append(r.Series, read)
	}
	return r
}
