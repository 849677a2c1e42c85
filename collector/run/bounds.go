package run

import (
	"fmt"
	"strings"

	"servescope/collector/fleet"
)

// serverP90 returns the percentile of one of the engines' histograms. It is empty for a Run without Data.
func (r *Run) serverP90(s fleet.Signal) fleet.Percentile {
	if r.Data != nil {
		if g := r.View(Profiling).Group(fleet.WholeFleet); g != nil {
			return g.Latest.Percentile(s, 0.9)
		}
	}
	return fleet.Percentile{}
}

// coarseBucket returns the percentile behind a run's figure, if that is an estimate inside a wide bucket.
func (m Metric) coarseBucket(r *Run) (p fleet.Percentile, coarse bool) {
	switch {
	case m.Name == serverTTFTMetric:
		p = r.serverP90(fleet.TTFT)
	case m.Name == serverTPOTMetric, m.Name == interactivityMetric && !r.Summary.Client.TPOT.P90.IsKnown():
		p = r.serverP90(fleet.TPOT)
	}
	return p, p.Coarse()
}

// bounds returns the least and the most that a run's figure can be. They are equal unless its bucket is wide.
func (m Metric) bounds(r *Run) Interval {
	switch p, coarse := m.coarseBucket(r); {
	case !coarse:
		value, _ := m.Read(r.Summary).Get()
		return Interval{value, value}
	case m.Name == interactivityMetric:
		return Interval{1 / p.High, 1 / p.Low}
	default:
		return Interval{1000 * p.Low, 1000 * p.High}
	}
}

func (i Interval) overlaps(other Interval) bool { return i.Low <= other.High && other.Low <= i.High }

// IsCoarse reports whether a run's value is an estimate inside a wide bucket of a histogram.
func (r *Row) IsCoarse(run int) bool { return r.Bounds[run].Low < r.Bounds[run].High }

// bucketNotes gives the buckets of the engines' percentiles, where those are wide.
func (c *Comparison) bucketNotes(runs []*Run) (notes []string) {
	for _, m := range metrics {
		if m.Name == interactivityMetric { // the note on TPOT covers it
			continue
		}
		var clauses []string
		for _, group := range groupNames(c.Labels, func(i int) string {
			if p, coarse := m.coarseBucket(runs[i]); coarse {
				return p.String()
			}
			return ""
		}) {
			clauses = append(clauses, group.key+" for "+group.String())
		}
		if clauses != nil {
			notes = append(notes, fmt.Sprintf("%s is estimated inside a wide bucket: %s.", m.Title, strings.Join(clauses, "; ")))
		}
	}
	return notes
}
