package views

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/a-h/templ"

	"servescope/collector/trace"
	"servescope/views/timeline"
)

const (
	// DefaultLaneHeight is in pixels.
	DefaultLaneHeight = 22
	// pageMarks is the most Marks on a page, however many Spans its Rows have. The open Row may have openRowMarks.
	pageMarks    = 6000
	openRowMarks = 2000
)

// Timeline is one page of the Rows of a trace or a run, over a stretch of time.
type Timeline struct {
	// Path is its page. PathParam is the panel's parameter that the Path already holds.
	Path, PathParam string
	// Noun is what a Row is, such as "sample".
	Noun    string
	Summary *trace.Summary
	// Export is the path of its Perfetto file, if it has one.
	Export string
	// Live means that Rows are still coming.
	Live bool
	// Searched means that the Summary is of the live requests that pass the filter. Unsearched is the latest
	// request that the search did not get to, or 0.
	Searched   bool
	Unsearched int64
	// Kept is set if Searched is.
	Kept trace.Kept

	// The rest is read from the URL.
	timeline.Options
	Query     trace.Query
	Selection trace.Selection
	Rows      []*trace.Row
	// Aligned draws every Row from its own start, and the Window counts from there.
	Expanded, Aligned bool
	Selected          *trace.Row
	Cursor            trace.Stamp
	Census            trace.RowCounts
}

// Fit returns the Window that holds the listed Rows.
func (t *Timeline) Fit() timeline.Window {
	rows := t.Rows
	if len(rows) == 0 && t.Selected == nil {
		return t.around(t.Summary.Start, t.Summary.End, t.Summary.Start)
	} else if len(rows) == 0 || t.selectedElsewhere() {
		rows = append([]*trace.Row{t.Selected}, rows...)
	}
	from, to := rows[0].Start-t.rowOrigin(rows[0]), trace.Stamp(0)
	for _, row := range rows {
		from, to = min(from, row.Start-t.rowOrigin(row)), max(to, row.End-t.rowOrigin(row))
	}
	return timeline.Around(from, to)
}

// rowOrigin returns the time that is drawn as zero for a Row: its start if Rows are aligned.
func (t *Timeline) rowOrigin(row *trace.Row) trace.Stamp {
	if t.Aligned {
		return row.Start
	}
	return 0
}

// around returns the Window that shows an interval of a Row that began at some time.
func (t *Timeline) around(start, end, began trace.Stamp) timeline.Window {
	if t.Aligned {
		return timeline.Around(start-began, end-began)
	}
	return timeline.Around(start, end)
}

func (t *Timeline) isSelected(row *trace.Row) bool {
	return t.Selected != nil && t.Selected.ID == row.ID
}

func (t *Timeline) selectedElsewhere() bool {
	return t.Selected != nil && !slices.ContainsFunc(t.Rows, t.isSelected)
}

func (t *Timeline) lay(row *trace.Row) timeline.Track {
	o := t.Options
	o.Window, o.MaxMarks = o.Shifted(t.rowOrigin(row)), pageMarks/max(1, len(t.Rows))
	if t.isSelected(row) {
		o.MaxMarks = max(o.MaxMarks, openRowMarks)
	}
	return o.Lay(row, t.Expanded || t.isSelected(row))
}

// outOfView points to where a Row lies, if none of it is in the Window.
func (t *Timeline) outOfView(row *trace.Row) (class, text string) {
	switch w := t.Shifted(t.rowOrigin(row)); {
	case row.End < w.From:
		return "earlier", "← " + formatElapsed(w.From.Sub(row.End)) + " earlier"
	case row.Start > w.To:
		return "later", formatElapsed(row.Start.Sub(w.To)) + " later →"
	}
	return "", ""
}

func (t *Timeline) countRows(n int) string { return plural(n, t.Noun, t.Noun+"s") }

// url is the Timeline's page as it is now, with some parameters changed.
func (t *Timeline) url(v View, pairs ...string) templ.SafeURL {
	return v.sameURL(t.Path, append(pairs, t.PathParam, "")...)
}

// paused returns a View whose links pause the live timeline at its current last Row.
func (t *Timeline) paused(v View) View {
	v.Params = maps.Clone(v.Params)
	v.Params.Del(t.PathParam)
	if t.Live && t.Summary.Rows > 0 && v.Params.Get("until") == "" {
		v.Params.Set("until", rowID(t.Summary.LastRow))
	}
	return v
}

func (t *Timeline) windowURL(v View, w timeline.Window) templ.SafeURL {
	return t.url(t.paused(v), "from", unixSeconds(w.From), "to", unixSeconds(w.To))
}

// listURL changes which Rows are listed, and so starts again at the first page.
func (t *Timeline) listURL(v View, pairs ...string) templ.SafeURL {
	return t.url(v, append(pairs, "page", "", "row", "", "span", "")...)
}

// rowURL opens a Row, or closes the open one.
func (t *Timeline) rowURL(paused View, row *trace.Row) templ.SafeURL {
	if t.isSelected(row) {
		return t.url(paused, "row", "", "span", "", "page", t.pageParam())
	}
	return t.url(paused, "row", rowID(row.ID), "span", "")
}

// earlierURL goes on with a search where it stopped.
func (t *Timeline) earlierURL(v View) templ.SafeURL {
	return t.listURL(v, "until", rowID(t.Unsearched), "from", "", "to", "", "at", "")
}

func (t *Timeline) spanURL(paused View, row *trace.Row, s trace.Span) templ.SafeURL {
	return t.url(paused, "row", rowID(row.ID), "span", s.ID)
}

func (t *Timeline) page() int { return t.Selection.Offset/t.Query.Limit + 1 }

func (t *Timeline) pageParam() string {
	if t.page() == 1 {
		return ""
	}
	return strconv.Itoa(t.page())
}

func rowID(id int64) string { return strconv.FormatInt(id, 10) }

// attempts are those that the picker offers.
func (t *Timeline) attempts() []int {
	const offered = 10
	var all []int
	for attempt := range min(t.Summary.Attempts, offered) {
		all = append(all, attempt)
	}
	return all
}

type axisTick struct {
	x     float64
	label string
	// minor labels are hidden on a narrow screen.
	minor bool
}

func (t *Timeline) ticks(v View) []axisTick {
	origin := t.Summary.Start
	if t.Aligned {
		origin = 0
	} else if t.Live {
		_, offset := t.From.Time().In(v.Zone).Zone()
		origin = trace.Stamp(0).Add(-time.Duration(offset) * time.Second)
	}
	instants, step := t.Ticks(origin)
	ticks := make([]axisTick, len(instants))
	for i, at := range instants {
		ticks[i] = axisTick{t.X(at), t.tickLabel(v, at, step), at.Sub(origin)/step%2 != 0}
	}
	return ticks
}

func (t *Timeline) tickLabel(v View, at trace.Stamp, step time.Duration) string {
	decimals := 0
	for d := step; d < time.Second; d *= 10 {
		decimals++
	}
	since := at.Sub(t.Summary.Start)
	switch {
	case t.Aligned:
		since = at.Sub(0)
	case t.Live && step >= time.Hour:
		return at.Time().In(v.Zone).Format("Jan 2 15:04")
	case t.Live:
		return at.Time().In(v.Zone).Format(strings.TrimSuffix("15:04:05."+strings.Repeat("0", decimals), "."))
	}
	if step >= time.Minute {
		return english.Sprintf("%.0f min", since.Minutes())
	}
	return english.Sprintf("%.*f s", decimals, since.Seconds())
}

// formatInstant formats an instant: on the clock for live Rows, and otherwise from the trace's start.
func (t *Timeline) formatInstant(v View, at trace.Stamp) string {
	if t.Live {
		return at.Time().In(v.Zone).Format("15:04:05.000")
	}
	return english.Sprintf("%.3f s", at.Sub(t.Summary.Start).Seconds())
}

// overviewWindow returns the time range of the overview strip: that of all Rows that pass the filter.
func (t *Timeline) overviewWindow() timeline.Window {
	return timeline.Window{From: t.Selection.Start, To: max(t.Selection.End, t.Selection.Start+1)}
}

// concurrencyPath returns the SVG path of the number of running Rows over time, 100 units high and one wide
// per step.
func (t *Timeline) concurrencyPath() string {
	var path strings.Builder
	peak := max(1, slices.Max(t.Selection.Running))
	path.WriteString("M0 100")
	for i, n := range t.Selection.Running {
		if i == 0 || n != t.Selection.Running[i-1] {
			fmt.Fprintf(&path, "H%dV%d", i, 100-(100*n+peak-1)/peak)
		}
	}
	return fmt.Sprintf("%sH%dV100z", &path, len(t.Selection.Running))
}

// viewportBox returns the Window's position in the overview strip.
func (t *Timeline) viewportBox() timeline.Box {
	left, right := min(100, max(0, t.overviewWindow().X(t.From))), min(100, max(0, t.overviewWindow().X(t.To)))
	return timeline.Box{X: left, Width: right - left}
}

// rowDetail returns the Instances that served a Row, else its status unless that is "completed", else its source.
func rowDetail(row *trace.Row) string {
	var instances []string
	for _, visit := range row.Visits {
		if visit.Instance != "" {
			instances = append(instances, visit.Instance)
		}
	}
	return cmp.Or(strings.Join(slices.Compact(instances), ", "), strings.TrimPrefix(row.Status, "completed"), row.Source)
}

func unixSeconds(at trace.Stamp) string {
	return strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%d.%06d", at/1e9, at%1e9/1e3), "0"), ".")
}

func svgPercent(x float64) string { return strconv.FormatFloat(x, 'f', 3, 64) + "%" }

// formatElapsed formats a duration to about three digits.
func formatElapsed(d time.Duration) string {
	switch {
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.2f ms", trace.Ms(d))
	case d < 100*time.Millisecond:
		return fmt.Sprintf("%.1f ms", trace.Ms(d))
	case d < time.Second:
		return fmt.Sprintf("%.0f ms", trace.Ms(d))
	case d < 10*time.Second:
		return fmt.Sprintf("%.2f s", d.Seconds())
	case d < 10*time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < 10*time.Hour:
		return fmt.Sprintf("%.1f min", d.Minutes())
	}
	return english.Sprintf("%.1f h", d.Hours())
}

func tenthsOfMs(d time.Duration) string { return english.Sprintf("%.1f", trace.Ms(d)) }
