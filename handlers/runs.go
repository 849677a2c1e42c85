package handlers

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"servescope/collector/archive"
	"servescope/collector/fleet"
	"servescope/collector/run"
	"servescope/handlers/trend"
	"servescope/views"
)

const runsPerPage = 100

func (s *server) routeRuns(e *echo.Echo, get func(string, echo.HandlerFunc)) {
	for path, render := range map[string]renderer{
		"/runs":                html(s.runsPage),
		"/runs/compare":        html(s.comparisonPage),
		"/runs/:id":            html(s.runPage),
		"/api/v1/runs":         asJSON(s.runsJSON),
		"/api/v1/runs/compare": asJSON(s.comparisonJSON),
		"/api/v1/runs/:id":     asJSON(s.runJSON),
	} {
		get(path, s.perSnapshot(render))
	}
	e.POST("/runs", s.direct(changeByForm(s.saveHistory, views.SaveForm, s.runsPage)))
	e.POST("/api/v1/runs", s.direct(changeByAPI(s.saveHistory)))
	for form, change := range map[views.Form]runChange{views.RenameForm: s.renameRun, views.SettingsForm: s.configureRun, views.RecomputeForm: s.recomputeRun} {
		e.POST("/runs/:id/"+string(form), s.direct(changeByForm(change, form, s.changedRunPage)))
		e.POST("/api/v1/runs/:id/"+string(form), s.direct(changeByAPI(change)))
	}
	e.POST("/runs/:id/delete", s.direct(s.deleteRun))
	e.DELETE("/api/v1/runs/:id", s.direct(s.deleteRun))
}

func (s *server) runsPage(ctx context.Context, r *request) (templ.Component, error) {
	if _, err := r.rangeParam(); err != nil {
		return nil, err
	}
	return s.page(ctx, r, views.RunsPage, "runs")
}

// listRuns returns the runs sweep by sweep, the latest sweep first.
func (s *server) listRuns(ctx context.Context, r *request, defaultSize int) (views.Paged[run.Info], error) {
	page, badPage := r.number("page", 1, 1, math.MaxInt32)
	size, badSize := r.number("limit", defaultSize, 1, maxPageSize)
	all, err := s.Runs.List(ctx)
	return views.Paged[run.Info]{All: slices.Concat(run.Sweeps(all)...), Page: page, Size: size}, cmp.Or(badPage, badSize, err)
}

func (s *server) runsPanel(ctx context.Context, r *request) (templ.Component, error) {
	runs, err := s.listRuns(ctx, r, runsPerPage)
	if err != nil {
		return nil, err
	}
	return views.RunList(r.View, runs.Clamped()), nil
}

// runIDs reads the run parameter, which may repeat or have commas, and rewrites it as one comma-separated value.
func (r *request) runIDs() ([]string, error) {
	var ids []string
	for id := range strings.FieldsFuncSeq(strings.Join(r.Params["run"], ","), func(c rune) bool { return c == ',' || c == ' ' }) {
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
		if len(ids) > views.MaxCompared {
			return nil, badRequest("That is more than the limit of %d runs in one comparison.", views.MaxCompared)
		}
	}
	if len(ids) == 0 {
		return nil, badRequest("Tick some runs on the list of runs, or name them with run=.")
	}
	r.Params.Set("run", strings.Join(ids, ","))
	return ids, nil
}

// findRuns opens what the run, phase, role, worker and percentile parameters name.
func (s *server) findRuns(ctx context.Context, r *request) (trend.Subject, error) {
	ids, badRuns := r.runIDs()
	phase, badPhase := oneOf(r, "phase", run.Profiling.String(), run.Warmup.String())
	percentile, badPercentile := r.number("percentile", views.DefaultPercentile, 1, 99)
	scope, badScope := r.runScope()
	if err := cmp.Or(badRuns, badPhase, badPercentile, badScope); err != nil {
		return trend.Subject{}, err
	} else if len(ids) > 1 && (scope != fleet.WholeFleet || phase == run.Warmup.String()) {
		return trend.Subject{}, badRequest("A comparison is of whole runs in their profiling phase, so it takes no worker, role or warmup.")
	}
	shown := trend.Recording{Quantile: float64(percentile) / 100}
	if phase == run.Warmup.String() {
		shown.Phase = run.Warmup
	}
	runs, err := s.openRuns(ctx, r, ids, shown)
	if err != nil {
		return trend.Subject{}, err
	}
	if scope != fleet.WholeFleet && runs[0].Group(scope) == nil {
		return trend.Subject{}, notFound("This run has no %s %q in its %s phase.", scope.Kind, scope.Name, runs[0].Phase)
	}
	return trend.OfRuns(scope, runs...), nil
}

// openRuns passes over runs that are no longer stored, as long as two are left to compare.
func (s *server) openRuns(ctx context.Context, r *request, ids []string, shown trend.Recording) (runs []trend.Recording, _ error) {
	var missing string
	for _, id := range ids {
		switch err := s.openRun(ctx, id, &shown, len(runs) < trend.MaxOverlaid); {
		case errors.Is(err, archive.ErrNotFound):
			missing = cmp.Or(missing, id)
		case err != nil:
			return nil, err
		default:
			shown.AskedAs = id
			runs = append(runs, shown)
		}
	}
	if missing != "" && len(runs) < 2 {
		return nil, r.unknownRun(missing, archive.ErrNotFound, infosOf(trend.Subject{Runs: runs})...)
	}
	return runs, nil
}

func (s *server) openRun(ctx context.Context, id string, into *trend.Recording, withData bool) (err error) {
	if !withData {
		into.Run, into.View = &run.Run{}, nil
		into.Info, err = s.Runs.Info(ctx, id)
	} else if into.Run, err = s.Runs.Load(ctx, id); err == nil {
		into.View = into.Run.View(into.Phase)
	}
	return err
}

func (r *request) runScope() (fleet.Scope, error) {
	switch role, worker := r.Params.Get("role"), r.Params.Get("worker"); {
	case role != "" && worker != "":
		return fleet.Scope{}, badRequest("Give only one of role and worker.")
	case role != "":
		return fleet.Scope{Kind: fleet.RoleScope, Name: role}, nil
	case worker != "":
		return fleet.Scope{Kind: run.WorkerScope, Name: worker}, nil
	}
	return fleet.WholeFleet, nil
}

// unknownRun words the error for a run that is not stored, and returns any other. Left is what remains of a comparison.
func (r *request) unknownRun(id string, err error, left ...run.Info) error {
	if !errors.Is(err, archive.ErrNotFound) {
		return err
	}
	refused := notFound("There is no run %.40q. It may have been deleted: importing its files again brings this address back.", id)
	refused.page = views.MissingRunPage(r.View, refused.message, left)
	return refused
}
