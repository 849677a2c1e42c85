package handlers

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"servescope/collector/cacheroute"
	"servescope/collector/datadir"
	"servescope/collector/fleet"
	"servescope/collector/history"
	"servescope/collector/run"
	"servescope/views"
)

// refusal is an error with a message fit for a person. Any other reaches them as a generic line.
type refusal struct {
	status  int
	message string
	// suggestions are Instances that they may have meant.
	suggestions []*fleet.Instance
	// page takes the place of the usual error page.
	page templ.Component
}

// seeOther sends the viewer to a better URL for the same thing.
type seeOther string

func (location seeOther) Error() string { return "see " + string(location) }

func (r refusal) Error() string { return r.message }

func badRequest(format string, args ...any) error {
	return refusal{status: http.StatusBadRequest, message: fmt.Sprintf(format, args...)}
}

func notFound(format string, args ...any) refusal {
	return refusal{status: http.StatusNotFound, message: fmt.Sprintf(format, args...)}
}

func unwritable(cause error) refusal {
	return refusal{status: http.StatusInsufficientStorage, message: "The data folder cannot be written: " + cause.Error() + "."}
}

// handleError is the one place where errors become responses.
func (s *server) handleError(err error, c echo.Context) {
	if c.Response().Committed {
		return
	}
	if err := s.sendError(err, c); err != nil {
		s.Log.Debug("could not send an error", "error", err)
	}
}

func (s *server) sendError(err error, c echo.Context) error {
	if denied, ok := errors.AsType[denial](err); ok && isEmbeddable(c.Request().URL.Path) {
		return refusePanel(c, denied.status, denied.message)
	} else if ok {
		return c.String(denied.status, denied.message+"\n")
	}
	if failed, ok := errors.AsType[cacheroute.RelayError](err); ok {
		return c.JSON(failed.Status, map[string]cacheroute.RelayError{"detail": failed})
	}
	if location, ok := errors.AsType[seeOther](err); ok {
		return c.Redirect(http.StatusSeeOther, string(location))
	}
	path := c.Request().URL.Path
	reply, ok := errors.AsType[refusal](err)
	switch routing, isRouting := errors.AsType[*echo.HTTPError](err); {
	case isRouting:
		reply = refusal{status: routing.Code, message: fmt.Sprintf("There is no route for %s %s.", c.Request().Method, path)}
	case errors.Is(err, history.ErrUnavailable):
		reply = refusal{status: http.StatusServiceUnavailable, message: "The " + err.Error() + "."}
	case !ok && c.Request().Context().Err() != nil: // work that ends with its request is no fault
		reply = refusal{status: http.StatusServiceUnavailable, message: "The request was cancelled."}
	case datadir.IsUnwritable(err):
		reply = unwritable(err)
	case errors.Is(err, run.ErrUnreadable):
		reply = refusal{status: http.StatusInternalServerError, message: "The " + err.Error() + "."}
	case !ok:
		s.Log.Error("request failed", "path", path, "error", err)
		reply = refusal{status: http.StatusInternalServerError, message: "Something went wrong in servescope. Its log has the cause."}
	}

	switch {
	case strings.HasPrefix(path, "/api/") && !strings.HasPrefix(path, "/api/v1/"):
		return c.JSON(reply.status, newProxyUIError(reply, c.QueryParam("include_dead")))
	case strings.HasPrefix(path, "/api/"):
		return c.JSON(reply.status, map[string]string{"error": reply.message})
	// A signed URL must not be answered with a page, whose suggestions would name other Instances.
	case isEmbeddable(path), strings.HasPrefix(path, "/charts/") && strings.Contains(path, "."):
		return refusePanel(c, reply.status, reply.message)
	}
	if reply.page == nil {
		reply.page = views.ErrorPage(s.newView(), reply.status, reply.message, reply.suggestions)
	}
	page, err := renderHTML(c.Request().Context(), reply.page)
	if err != nil {
		return err
	}
	return page.send(c, reply.status)
}
