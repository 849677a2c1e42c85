package views

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/a-h/templ"

	"servescope/collector/fleet"
	"servescope/collector/run"
)

const (
	// MaxCompared bounds the runs of one comparison.
	MaxCompared = 50
	// DefaultPercentile is the one that a run's charts follow unless the URL names another.
	DefaultPercentile = 90
)

var (
	percentileChoices = []int{50, 75, DefaultPercentile, 99}
	// runParams select the part of a run that is shown.
	runParams = []string{"phase", "role", "worker", "percentile", "elapsed"}
)

// Run is one phase of a run, narrowed to a Scope.
type Run struct {
	*run.Run
	Phase   run.Phase
	Scope   fleet.Scope
	Shown   *run.View
	Figures run.Summary
	// Verdict is about the whole server, whatever the Scope.
	Verdict fleet.Verdict
}

// TimelineOfRun returns the Timeline of a run's requests, without the fields that come from the URL.
func TimelineOfRun(id string, rows run.Rows) *Timeline {
	return &Timeline{Path: "/runs/" + id, PathParam: "run", Noun: rows.Noun(), Summary: new(rows.Summary())}
}

// HasRequests reports whether any phase has records for a timeline.
func (r Run) HasRequests() bool {
	return r.Data.Records(run.Profiling).Timed() || r.Data.Records(run.Warmup).Timed()
}

// hasVerdict is false if there are no server metrics to judge, or if the list of errors says more.
func (r Run) hasVerdict() bool {
	client := r.Figures.Client
	if client.AllFailed() {
		return len(client.Failures) == 0
	}
	return len(r.Shown.Targets) > 0
}

// ChartsKey is a cache key of the parameters that the charts of runs depend on, apart from the runs.
// Panning or zooming the timeline does not change it.
func (v View) ChartsKey() string {
	return string(v.link("", slices.Concat([]string{"width"}, runParams, viewerParams), nil))
}

// runURL returns a run's page with default parameters.
func (v View) runURL(id string) templ.SafeURL { return v.link("/runs/"+id, viewerParams, nil) }

// shownRunsURL is the page of the run or comparison that the parameters name, with some changed.
func (v View) shownRunsURL(pairs ...string) templ.SafeURL {
	path, keep := "/runs/"+v.Params.Get("run"), slices.Concat(runParams, viewerParams)
	if strings.Contains(path, ",") {
		path, keep = "/runs/compare", append(keep, "run")
	}
	return v.link(path, keep, pairs)
}

func (v View) runChartURL(file string, pairs ...string) templ.SafeURL {
	return v.link("/charts/"+file, slices.Concat([]string{"run"}, runParams, viewerParams), pairs)
}

func (v View) comparisonURL(runs []run.Info) templ.SafeURL {
	if len(runs) == 1 {
		return v.runURL(runs[0].ID)
	}
	ids := make([]string, min(len(runs), MaxCompared))
	for i := range ids {
		ids[i] = runs[i].ID
	}
	return v.link("/runs/compare", append([]string{"percentile"}, viewerParams...), []string{"run", strings.Join(ids, ",")})
}

func without(runs []run.Info, others ...run.Info) []run.Info {
	return slices.DeleteFunc(slices.Clone(runs), func(in run.Info) bool {
		return slices.ContainsFunc(others, func(other run.Info) bool { return other.ID == in.ID })
	})
}

// sweepNeighbours returns the part of a long Sweep that is around one run.
func sweepNeighbours(sweep run.Sweep, id string) run.Sweep {
	const most = 12
	place := slices.IndexFunc(sweep, func(in run.Info) bool { return in.ID == id })
	first := max(0, min(place-most/2, len(sweep)-most))
	return sweep[first:min(first+most, len(sweep))]
}

// phaseURL keeps the worker if the other phase has it.
func (v View) phaseURL(r Run, phase run.Phase) templ.SafeURL {
	pairs := []string{"phase", strings.TrimPrefix(phase.String(), run.Profiling.String())}
	if r.View(phase).Group(r.Scope) == nil {
		pairs = append(pairs, "role", "", "worker", "")
	}
	return v.shownRunsURL(pairs...)
}

func (v View) runScopeURL(scope fleet.Scope) templ.SafeURL {
	return v.shownRunsURL(append([]string{"role", "", "worker", ""}, scopeParams(scope)...)...)
}

func (v View) percentile() string {
	return cmp.Or(v.Params.Get("percentile"), strconv.Itoa(DefaultPercentile))
}

func groupTitle(g *fleet.EngineGroup) string {
	switch g.Scope.Kind {
	case fleet.FleetScope:
		return "All"
	case run.WorkerScope:
		return g.Members[0].HostPort
	}
	return "All " + g.Scope.Name
}

// describeRun is the line below a run's name.
func (v View) describeRun(info run.Info) string {
	parts := []string{info.Benchmark.Tool.Name, info.Benchmark.Model, info.Load()}
	if info.IsSavedHistory() {
		parts = append(parts, "saved from live history")
	}
	if start := info.Summary.Start; !start.IsZero() {
		parts = append(parts, v.clock(start).Text)
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " · ")
}

func (r Run) offloadChoice() string {
	switch offload := r.Settings.Offload; {
	case offload == nil:
		return ""
	case *offload:
		return "on"
	}
	return "off"
}

func failureCode(f run.Failure) Figure {
	if f.Code == 0 {
		return text("", "none")
	}
	return Figure{Text: strconv.Itoa(f.Code)}
}

func fileSize(bytes int64) string {
	if bytes < 1<<20 {
		return amount(fleet.Known(float64(bytes)/(1<<10)), 1, "KiB").Text
	}
	return amount(fleet.Known(float64(bytes)/(1<<20)), 1, "MiB").Text
}

// emptyCharts are the charts that are empty for the same reason.
type emptyCharts struct {
	why    string
	titles []string
}

// partitionCharts separates the charts that have data from the empty ones, which it groups by reason.
func partitionCharts(charts []Trend) (drawn []Trend, blank []emptyCharts) {
	for _, chart := range charts {
		why := strings.Join(chart.Empty, " ")
		switch i := slices.IndexFunc(blank, func(b emptyCharts) bool { return b.why == why }); {
		case chart.SVG != "":
			drawn = append(drawn, chart)
		case i < 0:
			blank = append(blank, emptyCharts{why, []string{chart.Title}})
		default:
			blank[i].titles = append(blank[i].titles, chart.Title)
		}
	}
	return drawn, blank
}

// whyAbsent joins the reasons of the groups of charts that have nothing to draw.
func whyAbsent(groups ...[]Trend) string {
	var reasons []string
	for _, charts := range groups {
		if drawn, blank := partitionCharts(charts); len(drawn) == 0 && len(blank) > 0 {
			reasons = append(reasons, blank[0].why)
		}
	}
	return strings.Join(reasons, " ")
}
