package views

import (
	"fmt"
	"slices"
	"strings"

	"servescope/collector/fleet"
	"servescope/collector/run"
	"servescope/views/chart"
)

const (
	// nameWidth is the room in px for a run's name where several stand side by side.
	nameWidth = 190
	// MaxBesideCharts is the most runs whose table leaves room for charts beside it.
	MaxBesideCharts = 3
)

// Compared is a comparison of stored runs.
type Compared struct {
	run.Comparison
	// Verdicts has nil for a run whose data was not read.
	Verdicts []*fleet.Verdict `json:"verdicts"`
	// Missing has the ids that were asked for and are not stored. LostBaseline is set if the first is one.
	Missing      []string `json:"missing"`
	LostBaseline bool     `json:"-"`
}

// shortNames tells runs apart in little room.
func shortNames(runs []run.Info) []string { return chart.Shorten(run.Labels(runs), nameWidth) }

func summariesOf(runs []run.Info) (summaries []run.Summary) {
	for _, in := range runs {
		summaries = append(summaries, in.Summary)
	}
	return summaries
}

func changeColumns(run int) int { return min(run+1, 2) }

// hasVerdicts is false if the row would only say that no run has server metrics.
func (c Compared) hasVerdicts() bool {
	return slices.ContainsFunc(c.Runs, func(in run.Info) bool { return in.Summary.Server.Engines.IsKnown() || in.Summary.Client.AllFailed() })
}

func (c Compared) verdict(i int) (shown Figure, title string) {
	switch summary, verdict := c.Runs[i].Summary, c.Verdicts[i]; {
	case summary.Client.AllFailed():
		return Figure{Text: "every request failed"}, ""
	case verdict == nil:
		return text("", dash), "Its own page has it"
	case !summary.Server.Engines.IsKnown():
		return text("", "no server metrics"), ""
	default:
		return Figure{Text: verdict.Bottleneck.Title(), Missing: verdict.Bottleneck == fleet.NoBottleneck}, verdict.Summary + ". " + verdict.Evidence
	}
}

// setupRows are the load, and the other settings that differ.
func (c Compared) setupRows() []run.SettingRow {
	load := run.SettingRow{Name: "Load"}
	for _, in := range c.Runs {
		load.Values = append(load.Values, in.Load())
	}
	rows := slices.DeleteFunc(slices.Clone(c.Settings), func(s run.SettingRow) bool { return !s.Differs || s.IsLoad() })
	if strings.Join(load.Values, "") == "" {
		return rows
	}
	return slices.Insert(rows, 0, load)
}

// sharedSettings are those on which the runs agree, as far as they state them.
func (c Compared) sharedSettings() (shared []run.Parameter) {
	for _, s := range c.Settings {
		if !s.Differs && !slices.Contains(s.Values, "") {
			shared = append(shared, run.Parameter{Name: s.Name, Value: s.Values[0]})
		}
	}
	return shared
}

func (c Compared) footnoteMarks(row run.Row) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(c.Footnotes(row.Name)), "[]"), " ", ",")
}

func (c Compared) hasIntervals() bool {
	return slices.ContainsFunc(c.Rows, func(row run.Row) bool {
		return slices.ContainsFunc(row.Differences, func(d *run.Difference) bool { return d != nil && d.ChangeInterval != nil })
	})
}

func (c Compared) hasUntested() bool {
	return slices.ContainsFunc(c.Rows, func(row run.Row) bool { return slices.ContainsFunc(row.Differences, (*run.Difference).IsUntested) })
}
