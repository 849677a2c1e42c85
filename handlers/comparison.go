package handlers

import (
	"context"
	"slices"

	"github.com/a-h/templ"

	"servescope/collector/finding"
	"servescope/collector/fleet"
	"servescope/collector/run"
	"servescope/handlers/trend"
	"servescope/views"
)

// maxListedBytes is the size of a run's files up to which a comparison reads a run that it does not overlay.
const maxListedBytes = 32 << 20

var frontierChart = chartSize{width: 480, plotHeight: 280}

// findCompared is like findRuns, but requires two or more runs.
func (s *server) findCompared(ctx context.Context, r *request) (trend.Subject, error) {
	if ids, err := r.runIDs(); err != nil {
		return trend.Subject{}, err
	} else if len(ids) < 2 {
		return trend.Subject{}, badRequest("A comparison needs two or more runs. Tick them on the list of runs, or name them as run=ID,ID.")
	}
	return s.findRuns(ctx, r)
}

func infosOf(subject trend.Subject) []run.Info {
	infos := make([]run.Info, len(subject.Runs))
	for i, recording := range subject.Runs {
		infos[i] = recording.Info
	}
	return infos
}

// compare makes what the page and its JSON show of the Subject's runs.
func (s *server) compare(ctx context.Context, r *request, subject trend.Subject) (views.Compared, error) {
	runs, verdicts := make([]*run.Run, len(subject.Runs)), make([]*fleet.Verdict, len(subject.Runs))
	for i, recording := range subject.Runs {
		if recording.View == nil && isSmall(recording.Info) {
			if err := s.openRun(ctx, recording.ID, &recording, true); err != nil {
				return views.Compared{}, r.unknownRun(recording.ID, err)
			}
		}
		if runs[i] = recording.Run; recording.View != nil {
			verdicts[i] = new(finding.OfBenchmark(recording.Info.Summary.Client, recording.Targets, s.Thresholds))
		}
	}
	named, _ := r.runIDs() // the Subject was found by them
	missing := slices.DeleteFunc(slices.Clone(named), func(id string) bool {
		return slices.ContainsFunc(subject.Runs, func(found trend.Recording) bool { return found.AskedAs == id })
	})
	return views.Compared{Comparison: run.NewComparison(runs), Verdicts: verdicts, Missing: missing, LostBaseline: named[0] != subject.Runs[0].AskedAs}, nil
}

func isSmall(info run.Info) bool {
	var size int64
	for _, original := range info.Originals {
		size += original.Bytes
	}
	return size <= maxListedBytes
}

func (s *server) comparisonPage(ctx context.Context, r *request) (templ.Component, error) {
	subject, err := s.findCompared(ctx, r)
	if ids, _ := r.runIDs(); len(ids) < 2 { // too few are ticked, or too many
		return nil, besideForm(ctx, r, err, views.CompareForm, s.runsPage)
	} else if err != nil {
		return nil, err
	}
	all, err := s.Runs.List(ctx)
	if err != nil {
		return nil, err
	}
	layout := func(v views.View, panels views.Panels) templ.Component {
		return views.ComparisonPage(v, infosOf(subject), all, panels)
	}
	return s.page(ctx, r, layout, "comparison", "run-charts", "aggregates")
}

func (s *server) comparisonPanel(ctx context.Context, r *request) (templ.Component, error) {
	subject, err := s.findCompared(ctx, r)
	if err != nil {
		return nil, err
	}
	compared, err := s.compare(ctx, r, subject)
	if err != nil {
		return nil, err
	}
	size := frontierChart
	if len(subject.Runs) <= views.MaxBesideCharts { // they stand one above the other
		size.plotHeight /= 2
	}
	frontiers, err := drawRuns(ctx, r, subject, trend.Frontiers(), size)
	return views.ComparisonPanel(r.View, compared, frontiers), err
}
