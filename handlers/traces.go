package handlers

import (
	"cmp"
	"context"
	"errors"
	"math"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"servescope/collector/archive"
	"servescope/collector/finding"
	"servescope/collector/trace"
	"servescope/collector/trace/otlp"
	"servescope/collector/trace/perfetto"
	"servescope/collector/trace/proxytrace"
	"servescope/views"
)

const (
	exportPath    = "/v1/traces"
	importsListed = 25
	sendersListed = 25
)

// Tracing is where request traces are kept, and what feeds the live ones.
type Tracing struct {
	Traces   *archive.Traces
	Receiver *otlp.Receiver
	// GRPCAddress is empty unless the Receiver listens for gRPC.
	GRPCAddress string
	Logs        []*proxytrace.Follower
}

func (s *server) routeTraces(e *echo.Echo, get func(string, echo.HandlerFunc)) {
	get("/traces", s.perSnapshot(html(s.tracesPage)))
	get("/traces/:id", s.perSnapshot(html(s.tracePage)))
	get("/traces/:id/perfetto.json", s.direct(s.exportTrace))
	get("/api/v1/traces", s.perSnapshot(asJSON(s.tracesJSON)))
	get("/api/v1/traces/:id", s.perSnapshot(asJSON(s.traceJSON)))
	e.POST(exportPath, echo.WrapHandler(s.Receiver))
	e.POST("/traces/:id/delete", s.direct(s.deleteTrace))
	e.DELETE("/api/v1/traces/:id", s.direct(s.deleteTrace))
}

// noteDeniedExports runs before the access check and records refused exports, so that the traces page can
// say why nothing arrives.
func (s *server) noteDeniedExports(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		err := next(c)
		if denied, ok := errors.AsType[denial](err); ok && c.Path() == exportPath {
			s.Receiver.NoteRefusal(c.Request(), denied.message)
		}
		return err
	}
}

func (s *server) tracesPage(ctx context.Context, r *request) (templ.Component, error) {
	return s.page(ctx, r, views.TracesPage, "senders", "training", "traces")
}

func (s *server) tracesPanel(ctx context.Context, r *request) (templ.Component, error) {
	page, err := r.number("page", 1, 1, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	all, err := s.Traces.List(ctx)
	list := views.Paged[views.JudgedTrace]{Page: page, Size: importsListed}
	for i := range all {
		list.All = append(list.All, withVerdict(&all[i]))
	}
	return views.Imports(r.View, list.Clamped()), err
}

// withVerdict adds the Verdict of an import. Live requests get none, since they may come from several deployments.
func withVerdict(s *trace.Summary) views.JudgedTrace {
	if s.ID == trace.LiveID {
		return views.JudgedTrace{Summary: s}
	}
	return views.JudgedTrace{Summary: s, Verdict: new(finding.OfTrace(s))}
}

// trainingPanel shows the training run of the dump that the URL names, or else the latest on
// the first page of imports.
func (s *server) trainingPanel(ctx context.Context, r *request) (templ.Component, error) {
	all, err := s.Traces.List(ctx)
	named := r.Params.Get("trace")
	var run []trace.Summary
	for i := 0; i < len(all) && len(run) < 2; i++ {
		if all[i].ID == named || named == "" && i < importsListed {
			run = trace.TrainingRun(all, all[i].Origin)
		}
	}
	return views.Training(r.View, run, named), err
}

func (s *server) sendersPanel(ctx context.Context, r *request) (templ.Component, error) {
	live, err := s.Traces.Live(ctx, 0)
	if err != nil {
		return nil, err
	}
	kept, err := s.Traces.Kept(ctx)
	if err != nil {
		return nil, err
	}
	senders := s.Receiver.Senders()
	slices.SortStableFunc(senders, func(a, b trace.Sender) int { return cmp.Compare(b.Rejections, a.Rejections) })
	feeds := views.Feeds{
		Live: &live.Summary, Kept: kept, Senders: views.Paged[trace.Sender]{All: senders, Page: 1, Size: sendersListed},
		GRPC: s.GRPCAddress, HTTP: r.origin + s.Access.PublicURL.EscapedPath() + exportPath, NeedsToken: s.Access.Token != "",
	}
	for _, log := range s.Logs {
		feeds.Logs = append(feeds.Logs, log.Status())
	}
	return views.Senders(r.View, feeds), nil
}

// findTrace opens the trace that the trace parameter names, once per request.
func (s *server) findTrace(ctx context.Context, r *request) (_ *archive.Trace, err error) {
	switch id := r.Params.Get("trace"); {
	case r.trace != nil:
	case id == "":
		err = badRequest("Name a trace with trace=, by its id or as %s.", trace.LiveID)
	case id == trace.LiveID:
		var until int
		if until, err = r.number("until", 0, 1, math.MaxInt); err == nil {
			r.trace, err = s.Traces.Live(ctx, int64(until))
		}
	default:
		r.trace, err = s.Traces.Imported(ctx, id)
	}
	return r.trace, unknownTrace(err)
}

func unknownTrace(err error) error {
	if errors.Is(err, archive.ErrNotFound) {
		return notFound("There is no such trace. It may have been deleted: importing its file again brings this address back.")
	}
	return err
}

func (s *server) tracePage(ctx context.Context, r *request) (templ.Component, error) {
	r.Params.Set("trace", r.lastSegment())
	found, err := s.findTrace(ctx, r)
	if err != nil {
		return nil, err
	}
	layout := func(v views.View, panels views.Panels) templ.Component {
		return views.TracePage(v, &found.Summary, panels)
	}
	if !found.Step.IsKnown() {
		return s.page(ctx, r, layout, "trace", "timeline", "phases")
	}
	return s.page(ctx, r, layout, "trace", "timeline", "phases", "training")
}

// ofSummary makes a panel of a component that shows a whole trace.
func (s *server) ofSummary(component func(views.View, views.JudgedTrace) templ.Component) panel {
	return func(ctx context.Context, r *request) (templ.Component, error) {
		found, err := s.findTrace(ctx, r)
		if err != nil {
			return nil, err
		}
		return component(r.View, withVerdict(&found.Summary)), nil
	}
}

// findFiltered opens the trace for a timeline, and reads its filter into t. A filter on the live requests
// searches all that are kept, and not only the latest.
func (s *server) findFiltered(ctx context.Context, r *request, t *views.Timeline) (*archive.Trace, error) {
	if err := r.readQuery(t); err != nil {
		return nil, err
	}
	if t.Searched = r.Params.Get("trace") == trace.LiveID && (strings.TrimSpace(t.Query.Text) != "" || t.Query.Failed); !t.Searched {
		return s.findTrace(ctx, r)
	}
	until, err := r.number("until", 0, 1, math.MaxInt)
	if err != nil {
		return nil, err
	}
	return s.Traces.Search(ctx, int64(until), t.Query)
}

func (s *server) timelinePanel(ctx context.Context, r *request) (templ.Component, error) {
	var filter views.Timeline
	found, err := s.findFiltered(ctx, r, &filter)
	if err != nil {
		return nil, err
	}
	t := views.TraceTimeline(&found.Summary)
	t.Searched, t.Unsearched = filter.Searched, found.Unsearched
	if t.Searched {
		if t.Kept, err = s.Traces.Kept(ctx); err != nil {
			return nil, err
		}
	}
	return drawTimeline(ctx, r, t, found)
}

// exportTrace streams the Rows that pass the timeline's filter.
func (s *server) exportTrace(c echo.Context, r *request) error {
	ctx := c.Request().Context()
	r.Params.Set("trace", c.Param("id"))
	var t views.Timeline
	found, err := s.findFiltered(ctx, r, &t)
	if err != nil {
		return err
	}
	name := cmp.Or(found.File, found.ID) + ".perfetto.json"
	if r.Demo && found.ID == trace.LiveID {
		name = "simulated-" + name
	}
	header := c.Response().Header()
	header.Set(echo.HeaderContentType, jsonType)
	header.Set(echo.HeaderContentDisposition, mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	return perfetto.Write(stallTimeoutWriter{c.Response()}, found.Start, found.All(ctx, t.Query))
}

func (s *server) deleteTrace(c echo.Context, r *request) error {
	if err := s.Traces.Delete(c.Request().Context(), c.Param("id")); err != nil {
		return unknownTrace(err)
	}
	if c.Request().Method == http.MethodDelete {
		return c.NoContent(http.StatusNoContent)
	}
	return c.Redirect(http.StatusSeeOther, string(r.URL("/traces")))
}
