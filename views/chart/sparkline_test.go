package chart

import (
	"math"
	"testing"
	"time"

	"servescope/collector/fleet"
)

func TestASparklineStartsFromZeroAndKeepsItsGaps(t *testing.T) {
	from, missing := time.Unix(0, 0), math.NaN()
	for want, bySecond := range map[string]map[int]float64{
		"M0 16l0 0 10 -8 10 -8":     {0: 0, 10: 2, 20: 4},
		"M0 16l0 0 10 0":            {0: 0, 10: 0},
		"M0 16l0 0M20 0l0 0":        {0: 0, 10: missing, 20: 4},
		"M0 16l0 0 10 -16M60 8l0 0": {0: 0, 10: 4, 60: 2},
		"":                          {0: missing, 60: 2},
	} {
		line := Sparkline{From: from, To: from.Add(time.Minute), Step: 10 * time.Second}
		for second := range 61 {
			if value, has := bySecond[second]; has {
				line.Points = append(line.Points, fleet.Point{At: from.Add(time.Duration(second) * time.Second), Value: fleet.Known(value)})
			}
		}
		if got := line.Path(); got != want {
			t.Errorf("%v gives %q, want %q", bySecond, got, want)
		}
	}
}
