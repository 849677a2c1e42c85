package handlers

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"servescope/collector/datadir"
	"servescope/collector/fleet"
	"servescope/collector/run"
	"servescope/collector/run/library"
	"servescope/views"
)

// A runChange makes or changes a run. The request's Params have the form's fields.
type runChange func(ctx context.Context, r *request, id string) (run.Info, error)

// changeByForm applies a change and redirects to the run's page. A refusal is shown on the form's own page.
func changeByForm(change runChange, form views.Form, page panel) func(echo.Context, *request) error {
	return func(c echo.Context, r *request) error {
		info, err := change.apply(c, r)
		if err != nil {
			return besideForm(c.Request().Context(), r, err, form, page)
		}
		return c.Redirect(http.StatusSeeOther, string(r.URL("/runs/"+info.ID)))
	}
}

// besideForm makes a refusal appear beside the form that was sent. Any other error stays as it is.
func besideForm(ctx context.Context, r *request, err error, form views.Form, page panel) error {
	refused, ok := errors.AsType[refusal](err)
	if !ok || refused.page != nil {
		return err
	}
	r.Refusal = views.Refusal{Form: form, Message: refused.message}
	if built, err := page(ctx, r); err == nil {
		refused.page = built
	}
	return refused
}

// changedRunPage is the page of the run that a form was sent to.
func (s *server) changedRunPage(ctx context.Context, r *request) (templ.Component, error) {
	r.path, r.Path = path.Dir(r.path), path.Dir(r.Path)
	maps.DeleteFunc(r.Params, func(name string, _ []string) bool { return name != "tz" && name != "theme" })
	return s.runPage(ctx, r)
}

func changeByAPI(change runChange) func(echo.Context, *request) error {
	return func(c echo.Context, r *request) error {
		info, err := change.apply(c, r)
		if err != nil {
			return err
		}
		return c.JSON(http.StatusOK, r.describeRun(info))
	}
}

func (change runChange) apply(c echo.Context, r *request) (run.Info, error) {
	sent, deadlines := c.Request(), http.NewResponseController(c.Response())
	if err := readForm(c, r); err != nil {
		return run.Info{}, err
	}
	// The server's deadlines are too short for a rebuild, which may take minutes.
	_, _ = deadlines.SetReadDeadline(time.Time{}), deadlines.SetWriteDeadline(time.Time{})
	info, err := change(sent.Context(), r, c.Param("id"))
	_ = deadlines.SetWriteDeadline(time.Now().Add(stallTimeout))
	if errors.Is(err, library.ErrInvalid) {
		return info, badRequest("That was %s.", err)
	}
	return info, r.unknownRun(c.Param("id"), err)
}

func (s *server) renameRun(ctx context.Context, r *request, id string) (run.Info, error) {
	return s.Runs.Rename(ctx, id, r.Params.Get("name"))
}

// configureRun replaces the Settings. A field named role:URL gives an endpoint's role.
func (s *server) configureRun(ctx context.Context, r *request, id string) (run.Info, error) {
	offload, err := oneOf(r, "offload", "on", "off")
	if err != nil {
		return run.Info{}, err
	}
	settings := run.Settings{Roles: map[string]fleet.Role{}, Unmerged: slices.Clone(r.Params["unmerge"])}
	if offload != "" {
		settings.Offload = new(offload == "on")
	}
	for name := range r.Params {
		switch endpoint, isRole := strings.CutPrefix(name, "role:"); {
		case isRole && r.Params.Get(name) != "":
			settings.Roles[endpoint] = fleet.Role(r.Params.Get(name))
		// A misspelt field would otherwise reset its setting.
		case !isRole && !slices.Contains([]string{"offload", "unmerge", "tz", "theme"}, name):
			return run.Info{}, badRequest("There is no setting %.40q. Use role:URL, offload or unmerge.", name)
		}
	}
	return s.Runs.Configure(ctx, id, settings)
}

func (s *server) recomputeRun(ctx context.Context, _ *request, id string) (run.Info, error) {
	turn, err := s.queues.uploads.enter(ctx)
	if err != nil {
		return run.Info{}, err
	}
	defer turn.leave()
	info, err := s.Runs.Recompute(ctx, id, nil)
	if err != nil && info.ID != "" && !datadir.IsUnwritable(err) {
		return info, refusal{status: http.StatusConflict, message: "Could not " + err.Error() + ". The old result stays."}
	}
	return info, err
}

// saveHistory keeps the range that ends at the until field, or now.
func (s *server) saveHistory(ctx context.Context, r *request, _ string) (run.Info, error) {
	// The form has one select for the fleet, the models, the roles and an Instance, so each option's value
	// is a query string.
	group, _ := url.ParseQuery(r.Params.Get("group")) // a malformed one matches no group
	maps.Copy(r.Params, group)
	subject, badSubject := s.findSubject(ctx, r)
	span, badSpan := r.rangeParam()
	to, badEnd := r.until()
	if err := cmp.Or(badSubject, badSpan, badEnd); err != nil {
		return run.Info{}, err
	}
	from := slices.MaxFunc([]time.Time{to.Add(-span), s.History.Oldest(r.At)}, time.Time.Compare)
	engines := cmp.Or(subject.Engines(), fleet.NewEngineGroup(subject.Scope, nil))
	info, err := s.Runs.SaveHistory(ctx, r.Params.Get("name"), s.History, engines, from.In(r.Zone), to)
	if errors.Is(err, run.ErrNoHistory) {
		return info, badRequest("Nothing was saved: %s. %s", err, s.Storage)
	}
	return info, err
}

// until reads the end of a range, which is never later than now.
func (r *request) until() (time.Time, error) {
	if strings.TrimSpace(r.Params.Get("until")) == "" {
		return r.At, nil
	}
	at, _, err := r.time("until")
	return slices.MinFunc([]time.Time{at, r.At}, time.Time.Compare), err
}

func (s *server) deleteRun(c echo.Context, r *request) error {
	if err := s.Runs.Delete(c.Request().Context(), c.Param("id")); err != nil {
		return r.unknownRun(c.Param("id"), err)
	}
	if c.Request().Method == http.MethodDelete {
		return c.NoContent(http.StatusNoContent)
	}
	return c.Redirect(http.StatusSeeOther, string(r.URL("/runs")))
}
