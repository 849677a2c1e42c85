package handlers

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/a-h/templ"

	"servescope/collector/finding"
	"servescope/collector/run"
	"servescope/handlers/trend"
	"servescope/views"
)

func (s *server) runPage(ctx context.Context, r *request) (templ.Component, error) {
	r.Params.Set("run", r.lastSegment())
	shown, err := s.findRun(ctx, r)
	if err != nil {
		return nil, err
	}
	all, err := s.Runs.List(ctx)
	if err != nil {
		return nil, err
	}
	layout := func(v views.View, panels views.Panels) templ.Component {
		return views.RunPage(v, shown, run.Siblings(shown.Info, all), panels)
	}
	return s.page(ctx, r, layout, "run", "aggregates", "run-charts", "run-timeline")
}

// findOneRun is like findRuns, but refuses more than one run.
func (s *server) findOneRun(ctx context.Context, r *request) (trend.Subject, error) {
	subject, err := s.findRuns(ctx, r)
	if len(subject.Runs) > 1 {
		err = badRequest("This is about one run. The comparison takes several.")
	}
	return subject, err
}

// findRun is like findOneRun, and adds the run's summary and verdict.
func (s *server) findRun(ctx context.Context, r *request) (views.Run, error) {
	subject, err := s.findOneRun(ctx, r)
	if err != nil {
		return views.Run{}, err
	}
	first := subject.Runs[0]
	figures := first.Summary(subject.Scope)
	return views.Run{
		Run: first.Run, Phase: first.Phase, Scope: subject.Scope, Shown: first.View,
		Figures: figures, Verdict: finding.OfBenchmark(figures.Client, first.Targets, s.Thresholds),
	}, nil
}

func (s *server) runPanel(ctx context.Context, r *request) (templ.Component, error) {
	shown, err := s.findRun(ctx, r)
	return views.RunSummary(r.View, shown), err
}

func (s *server) aggregatesPanel(ctx context.Context, r *request) (templ.Component, error) {
	if ids, _ := r.runIDs(); len(ids) > 1 {
		subject, err := s.findRuns(ctx, r)
		return views.ComparedAggregates(r.View, infosOf(subject)), err
	}
	shown, err := s.findRun(ctx, r)
	return views.Aggregates(shown), err
}

// runChartsPanel is cached by the revisions of its runs, so any change to a run draws it again.
func (s *server) runChartsPanel(ctx context.Context, r *request) (templ.Component, error) {
	subject, err := s.findRuns(ctx, r)
	if err != nil {
		return nil, err
	}
	key := []byte(r.ChartsKey())
	for _, recording := range subject.Runs {
		key = fmt.Appendf(key, " %s@%d", recording.Derived, recording.Revision)
	}
	doc, err := s.runCharts.get(ctx, nil, string(key), func(ctx context.Context) (*document, error) {
		return html(func(ctx context.Context, r *request) (templ.Component, error) { return drawRunCharts(ctx, r, subject) })(ctx, r)
	})
	if err != nil {
		return nil, err
	}
	return doc.component(), nil
}

func drawRunCharts(ctx context.Context, r *request, subject trend.Subject) (templ.Component, error) {
	if len(subject.Runs) > 1 {
		charts, err := drawRuns(ctx, r, subject, trend.Overlays(), mediumChart)
		return views.OverlaidCharts(r.View, charts, len(subject.Runs), trend.MaxOverlaid), err
	}
	client, clientErr := drawRuns(ctx, r, subject, trend.ForRequests(), mediumChart)
	server, serverErr := drawRuns(ctx, r, subject, trend.ForServer(), mediumChart)
	return views.RunCharts(r.View, client, server), cmp.Or(clientErr, serverErr)
}

func drawRuns(ctx context.Context, r *request, subject trend.Subject, specs []trend.Spec, size chartSize) (charts []views.Trend, err error) {
	options, err := r.chartOptions(size)
	if err != nil {
		return nil, err
	}
	for _, spec := range specs {
		result, err := spec.ReadRuns(ctx, subject)
		if err != nil {
			return nil, err
		}
		drawn, err := draw(spec, result, options)
		if err != nil {
			return nil, err
		}
		charts = append(charts, drawn)
	}
	return charts, nil
}

// findRunChart is findChart for the runs that the parameters name.
func (s *server) findRunChart(ctx context.Context, r *request, name string) (trend.Spec, trend.Subject, error) {
	subject, err := s.findRuns(ctx, r)
	if err != nil {
		return trend.Spec{}, subject, err
	}
	var names []string
	for _, spec := range subject.Catalogue() {
		if names = append(names, spec.Name); spec.Name == name {
			return spec, subject, nil
		}
	}
	slices.Sort(names)
	return trend.Spec{}, subject, notFound("There is no chart or signal %q here. Use one of %q.", name, names)
}

func (s *server) readRunChart(ctx context.Context, r *request, name string) (trend.Result, trend.Subject, error) {
	spec, subject, err := s.findRunChart(ctx, r, name)
	if err != nil {
		return trend.Result{}, subject, err
	}
	result, err := spec.ReadRuns(ctx, subject)
	return result, subject, err
}

func (s *server) largeRunChart(ctx context.Context, r *request, name string) (views.Trends, error) {
	spec, subject, err := s.findRunChart(ctx, r, name)
	if err != nil {
		return views.Trends{}, err
	}
	charts, err := drawRuns(ctx, r, subject, []trend.Spec{spec}, r.largeSize())
	return views.Trends{Title: subject.Title(), Charts: charts, OfRuns: true}, err
}
