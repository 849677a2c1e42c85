package chart_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"servescope/views/chart"
)

func TestCSV(t *testing.T) {
	for name, test := range map[string]struct {
		chart chart.Chart
		want  string
	}{
		"gaps and other times are empty": {
			chart.Stack{Axis: chart.Axis{Unit: "Mbps"}, Layers: []chart.Line{
				{Label: "RX", Points: every(time.Second, 0, gap, 12345678.5)},
				{Label: `上海, "TX"`, Points: every(1500*time.Millisecond, -1, 0.25)},
			}},
			`time,RX (Mbps),"上海, ""TX"" (Mbps)"
2026-03-02T09:00:00Z,0,-1
2026-03-02T09:00:01Z,,
2026-03-02T09:00:01.5Z,,0.25
2026-03-02T09:00:02Z,12345678.5,
`,
		},
		"a band has its own columns": {
			chart.Lines{Axis: percent, Lines: []chart.Line{{Points: every(0, 2), Low: every(0, 1), High: every(0, 3)}}},
			"time,value (%),value min (%),value max (%)\n2026-03-02T09:00:00Z,2,1,3\n",
		},
		"formulas stay text": {
			chart.Lines{Lines: []chart.Line{{Label: "=1+1"}, {Label: "\t\r+1"}, {Label: " -1"}, {Label: "@A1"}, {Label: "a=1"}}},
			"time,'=1+1,'+1,'-1,'@A1,a=1\n",
		},
		"an open bin has no upper bound": {
			chart.Distribution{Unit: "ms", Bins: []chart.Bin{{5, math.Inf(1), 2}, {0, 5, 7}}},
			"low (ms),high (ms),count\n0,5,7\n5,,2\n",
		},
	} {
		var got strings.Builder
		if err := test.chart.CSV(&got); err != nil || got.String() != test.want {
			t.Errorf("%s: got %v\n%swant\n%s", name, err, &got, test.want)
		}
	}
}
