package handlers

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/a-h/templ"

	"servescope/collector/fleet"
	"servescope/collector/history"
	"servescope/collector/timeseries"
	"servescope/handlers/trend"
	"servescope/views"
	"servescope/views/chart"
)

// chartSize is a chart's size until the browser says how wide it really is.
type chartSize struct{ width, plotHeight, points int }

var (
	evidenceChart = chartSize{280, 56, 60}
	heatmapChart  = chartSize{1380, 0, 120}
	smallChart    = chartSize{260, 76, 120}
	mediumChart   = chartSize{330, 96, 120}
	imageChart    = chartSize{720, 220, 360}
	largeChart    = chartSize{1300, 400, 1000}
)

const minChartWidth, maxChartWidth = 160, 4000

func (r *request) chartOptions(size chartSize) (chart.Options, error) {
	width, badWidth := r.number("width", size.width, minChartWidth, maxChartWidth)
	from, to, badElapsed := r.elapsedParam()
	return chart.Options{
		Width: width, PlotHeight: min(size.plotHeight, width*2/3), // a tall chart on a phone would be all scrolling
		Zone: r.Zone, Theme: r.Params.Get("theme"), ZoomFrom: from, ZoomTo: to, LinkTo: r.InstanceLink,
	}, cmp.Or(badWidth, badElapsed)
}

func (s *server) drawTrends(ctx context.Context, r *request, subject trend.Subject, specs []trend.Spec, size chartSize) (views.Trends, error) {
	window, err := s.window(r, size.points)
	if err != nil {
		return views.Trends{Scope: subject.Scope}, err
	}
	results, err := s.readCharts(ctx, r, specs, subject, window)
	if err != nil {
		return views.Trends{Scope: subject.Scope}, err
	}
	return s.drawResults(ctx, r, subject, specs, results, size)
}

// drawResults draws charts that have been read, with the marks of the Subject's events.
func (s *server) drawResults(ctx context.Context, r *request, subject trend.Subject, specs []trend.Spec, results []trend.Result, size chartSize) (views.Trends, error) {
	trends := views.Trends{Scope: subject.Scope}
	window, badWindow := s.window(r, size.points)
	options, badOptions := r.chartOptions(size)
	err := cmp.Or(badWindow, badOptions)
	if err != nil {
		return trends, err
	}
	if options.Marks, err = s.eventMarks(ctx, r, subject, window); err != nil {
		return trends, err
	}
	trends.Recording, trends.From, trends.To = s.History.Status(), window.From, window.To
	for i, spec := range specs {
		result := results[i]
		if result.Chart != nil {
			trends.Coverage = result.Coverage
		}
		drawn, err := draw(spec, result, options)
		if err != nil {
			return trends, err
		}
		trends.Charts = append(trends.Charts, drawn)
	}
	return trends, nil
}

func draw(spec trend.Spec, result trend.Result, options chart.Options) (views.Trend, error) {
	drawn := views.Trend{Name: spec.Name, OfEngines: spec.OfEngines(), Compares: spec.Compares(), Title: result.Title, Note: result.Note, Empty: result.Empty, Inapplicable: result.Inapplicable}
	if result.Chart == nil {
		return drawn, nil
	}
	options.Title = result.Title
	svg, err := result.Chart.SVG(options)
	drawn.SVG = string(svg)
	return drawn, err
}

// explainOutage replaces the chart with the reason why history cannot be read, so that the rest of the page
// still renders. It returns any other error.
func explainOutage(result *trend.Result, err error) error {
	if !errors.Is(err, history.ErrUnavailable) {
		return err
	}
	result.Chart, result.Note, result.Empty = nil, "", []string{"The " + err.Error() + "."}
	return nil
}

// findChart returns a chart by name, and the Subject that the parameters name.
func (s *server) findChart(ctx context.Context, r *request, name string) (trend.Spec, trend.Subject, error) {
	spec, ok := trend.Named(name)
	if !ok {
		return spec, trend.Subject{}, notFound("There is no chart or signal %q. Use one of %q.", name, trend.Names())
	}
	subject, badSubject := s.findSubject(ctx, r)
	window, badWindow := s.window(r, 1)
	withPeers, badPeers := r.isOn("peers")
	if withPeers {
		subject = subject.AgainstPeers(window.From)
	}
	return spec, subject, cmp.Or(badSubject, badWindow, badPeers)
}

// findSubject reads the instance, model or role parameter. Without one it is the whole fleet.
func (s *server) findSubject(ctx context.Context, r *request) (trend.Subject, error) {
	subject := trend.Subject{Snapshot: r.Snapshot, Scope: fleet.WholeFleet}
	if _, err := oneOf(r, "role", fleet.Roles()...); err != nil {
		return subject, err
	}
	for _, kind := range []fleet.ScopeKind{fleet.InstanceScope, fleet.ModelScope, fleet.RoleScope} {
		if name := r.Params.Get(string(kind)); name != "" && subject.Scope != fleet.WholeFleet {
			return subject, badRequest("Give only one of instance, model and role.")
		} else if name != "" {
			subject.Scope = fleet.Scope{Kind: kind, Name: name}
		}
	}
	if subject.Scope.Kind == fleet.InstanceScope {
		in, err := s.findInstance(ctx, r, "instance")
		if err != nil {
			return subject, err
		}
		subject.Scope, subject.Instance = in.Scope(), in
	}
	return r.byLabels(subject), nil
}

func (s *server) readChart(ctx context.Context, r *request, name string, points int) (trend.Result, trend.Subject, error) {
	if r.Params.Has("run") {
		return s.readRunChart(ctx, r, name)
	}
	spec, subject, badChart := s.findChart(ctx, r, name)
	window, badWindow := s.window(r, points)
	if err := cmp.Or(badChart, badWindow); err != nil {
		return trend.Result{}, subject, err
	}
	from, note := s.historyFor(ctx, r, window)
	result, err := s.readSpec(ctx, r, from, spec, subject, window)
	return withNote(result, note), subject, err
}

func (s *server) readSpec(ctx context.Context, r *request, from trend.Source, spec trend.Spec, subject trend.Subject, window timeseries.Window) (trend.Result, error) {
	subject, err := s.withTroubledEarlier(ctx, r, spec, subject, window)
	if err != nil {
		return trend.Result{}, err
	}
	return spec.Read(ctx, from, subject, window)
}

// chartFile serves /charts/cpu as a page, and cpu.svg and cpu.csv as files.
func (s *server) chartFile(ctx context.Context, r *request) (*document, error) {
	switch name, extension, _ := strings.Cut(r.lastSegment(), "."); extension {
	case "":
		r.Params.Set("name", name)
		trends, err := s.largeChart(ctx, r, name)
		if err != nil {
			return nil, err
		}
		return renderHTML(ctx, views.ChartPage(r.View, trends))
	case "svg":
		return s.chartImage(ctx, r, name)
	case "csv":
		return s.chartTable(ctx, r, name)
	default:
		return nil, notFound("A chart comes as .svg or .csv, not as .%s.", extension)
	}
}

func (s *server) chartPanel(ctx context.Context, r *request) (templ.Component, error) {
	trends, err := s.largeChart(ctx, r, r.Params.Get("name"))
	return views.LargeChart(r.View, trends), err
}

func (s *server) largeChart(ctx context.Context, r *request, name string) (views.Trends, error) {
	if r.Params.Has("run") {
		return s.largeRunChart(ctx, r, name)
	}
	spec, subject, err := s.findChart(ctx, r, name)
	if err != nil {
		return views.Trends{}, err
	}
	trends, err := s.drawTrends(ctx, r, subject, []trend.Spec{spec}, r.largeSize())
	trends.Title, trends.Path, trends.Storage = subject.Title(), "/charts/"+name, s.Storage
	trends.HasPeers = subject.AgainstPeers(trends.From).Peers.Total > 0
	return trends, err
}

func (r *request) largeSize() chartSize {
	size := largeChart
	if r.Framed {
		size.plotHeight = imageChart.plotHeight
	}
	return size
}

func (s *server) chartImage(ctx context.Context, r *request, name string) (*document, error) {
	options, badOptions := r.chartOptions(imageChart)
	result, subject, badChart := s.readChart(ctx, r, name, imageChart.points)
	if err := cmp.Or(badOptions, explainOutage(&result, badChart)); err != nil {
		return nil, err
	}
	options.Standalone, options.Title = true, result.Title
	options.Caption = subject.Title()
	if subject.Runs == nil {
		options.Caption += " · " + r.Zone.String()
	}
	if result.Note != "" {
		options.Caption += " · " + result.Note
	}
	if r.Demo {
		options.Caption = "Simulated · " + options.Caption
	}
	if result.Chart == nil {
		return newDocument(svgType, chart.Message(strings.Join(result.Empty, " "), options)), nil
	}
	var err error
	if options.Marks, err = s.eventMarks(ctx, r, subject, result.Window); err != nil {
		return nil, err
	}
	svg, err := result.Chart.SVG(options)
	return newDocument(svgType, svg), err
}

func (s *server) chartTable(ctx context.Context, r *request, name string) (*document, error) {
	result, _, err := s.readChart(ctx, r, name, largeChart.points)
	if err != nil {
		return nil, err
	}
	var table bytes.Buffer
	if err := cmp.Or[chart.Chart](result.Chart, chart.Lines{}).CSV(&table); err != nil {
		return nil, err
	}
	doc := newDocument("text/csv; charset=utf-8", table.Bytes())
	if len(result.Coverage.Lapses) > 0 {
		name = "partial-" + name
	}
	if r.Demo {
		name = "simulated-" + name
	}
	doc.offerAs(name + ".csv")
	return doc, nil
}
