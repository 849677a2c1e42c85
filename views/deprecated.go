package views

import (
	"github.com/a-h/templ"

	"servescope/collector/fleet"
	"servescope/collector/run"
)

// Deprecated: Use [ComparisonPanel].
func Comparison(v View, runs []run.Info, verdicts []*fleet.Verdict, frontier Trend) templ.Component {
	withoutData := make([]*run.Run, len(runs))
	for i, in := range runs {
		withoutData[i] = &run.Run{Info: in}
	}
	return ComparisonPanel(v, Compared{Comparison: run.NewComparison(withoutData), Verdicts: verdicts}, []Trend{frontier})
}

// Deprecated: Use [TimelineOfRun].
func RunTimeline(id string, rows *run.Timeline) *Timeline {
	t := TimelineOfRun(id, new(run.Records).Rows())
	t.Noun, t.Summary = rows.Noun(), &rows.Summary
	return t
}
