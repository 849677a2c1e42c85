package handlers

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"servescope/collector/fleet"
	"servescope/collector/notify"
	"servescope/handlers/exposition"
	"servescope/views"
)

// AlertLinks returns notify's Config.Link, for the console at a URL without a trailing slash.
func AlertLinks(console string) func(fleet.Place, time.Time) string {
	return func(place fleet.Place, at time.Time) string {
		path, params := "/findings", url.Values{"at": {views.Timestamp(at)}}
		if key := place.Instance; key.ID != "" {
			path = "/instances/"
			if params.Set("id", key.ID); key.Proxy != "" {
				params.Set("proxy", key.Proxy)
			}
		} else if place.Name != "" {
			params.Set("q", place.Name)
		}
		return console + path + "?" + params.Encode()
	}
}

// DescribeFinding is notify's Config.Describe. It gives a finding as /api/v1/findings has it.
func DescribeFinding(e fleet.Episode, isOver bool) any {
	if isOver {
		return describeEpisode(e, views.PastFindings)
	}
	return describeEpisode(e, views.CurrentFindings)
}

func (s *server) routeAlerts(e *echo.Echo, get func(string, echo.HandlerFunc)) {
	get("/alerts", s.perSnapshot(html(s.alertsPage)))
	get("/api/v1/alerts", s.perSnapshot(asJSON(s.alertsJSON)))
	e.POST("/alerts/test", s.direct(s.testAlertsForm))
	e.POST("/api/v1/alerts/test", s.direct(s.testAlertsJSON))
}

func (s *server) alertsPage(ctx context.Context, r *request) (templ.Component, error) {
	return s.page(ctx, r, func(v views.View, panels views.Panels) templ.Component {
		return views.AlertsPage(v, panels, s.Notifier != nil)
	}, "alerts")
}

func (s *server) alertsPanel(_ context.Context, r *request) (templ.Component, error) {
	return views.Receivers(r.View, s.Notifier.Statuses(), s.Notifier.Open()), nil
}

type alertsReply struct {
	Simulated bool           `json:"simulated"`
	Open      int            `json:"open"`
	Receivers []receiverJSON `json:"receivers"`
}

type receiverJSON struct {
	Kind notify.Kind `json:"kind"`
	Name string      `json:"name"`
	// Up is null until something has been sent.
	Up        *bool         `json:"up"`
	Error     *string       `json:"error"`
	RetryAtS  fleet.Reading `json:"retry_at_s"`
	SentAtS   fleet.Reading `json:"sent_at_s"`
	Sent      int           `json:"sent"`
	Failed    int           `json:"failed"`
	Waiting   int           `json:"waiting"`
	Dropped   int           `json:"dropped"`
	TestedAtS fleet.Reading `json:"tested_at_s"`
	TestError *string       `json:"test_error"`
}

func (s *server) alertsJSON(_ context.Context, r *request) (alertsReply, error) {
	return s.describeAlerts(r), nil
}

func (s *server) describeAlerts(r *request) alertsReply {
	reply := alertsReply{Simulated: r.Demo, Open: s.Notifier.Open(), Receivers: []receiverJSON{}}
	for _, status := range s.Notifier.Statuses() {
		receiver := receiverJSON{
			Kind: status.Kind, Name: status.Name, Error: orNull(status.Error), RetryAtS: unixSeconds(status.RetryAt), SentAtS: unixSeconds(status.SentAt),
			Sent: status.Sent, Failed: status.Failed, Waiting: status.Waiting, Dropped: status.Dropped,
			TestedAtS: unixSeconds(status.TestedAt), TestError: orNull(status.TestError),
		}
		if status.Tried() {
			receiver.Up = new(status.Error == "")
		}
		reply.Receivers = append(reply.Receivers, receiver)
	}
	return reply
}

func (s *server) testAlerts(c echo.Context, r *request) error {
	if err := readForm(c, r); err != nil {
		return err
	}
	severity, err := oneOf(r, "severity", "warning", "critical")
	if err != nil {
		return err
	}
	if s.Notifier == nil {
		return refusal{status: http.StatusConflict, message: "There is no receiver. Start servescope with --alertmanager or --webhook."}
	}
	err = s.Notifier.Test(c.Request().Context(), cmp.Or(severities[severity], fleet.Warning))
	if errors.Is(err, notify.ErrTesting) {
		return refusal{status: http.StatusTooManyRequests, message: "Wait a moment: " + err.Error() + "."}
	}
	return err
}

func (s *server) testAlertsForm(c echo.Context, r *request) error {
	return cmp.Or[error](s.testAlerts(c, r), seeOther(r.URL("/alerts")))
}

// testAlertsJSON answers 502 if any receiver failed, so that curl --fail can tell.
func (s *server) testAlertsJSON(c echo.Context, r *request) error {
	if err := s.testAlerts(c, r); err != nil {
		return err
	}
	reply := s.describeAlerts(r)
	if slices.ContainsFunc(reply.Receivers, func(r receiverJSON) bool { return r.TestError != nil }) {
		return c.JSON(http.StatusBadGateway, reply)
	}
	return c.JSON(http.StatusOK, reply)
}

func exposeAlerts(g exposition.Group, notifier *notify.Notifier) {
	if notifier == nil {
		return
	}
	g.Add("open", "Incidents that have begun, and not ended.", counted(notifier.Open()))
	// Alertmanagers that differ only in their credentials or query, which are never printed, share a name.
	uses := map[string]int{}
	for _, status := range notifier.Statuses() {
		receiver := g.Under("receiver_").With("kind", string(status.Kind), "receiver", status.Name)
		if uses[status.Name]++; uses[status.Name] > 1 {
			receiver = receiver.With("twin", strconv.Itoa(uses[status.Name]))
		}
		if status.Tried() {
			receiver.Flag("up", "Whether the receiver accepted the last request.", status.Error == "")
		}
		receiver.Add("last_success_timestamp_seconds", "When it last accepted a request.", unixSeconds(status.SentAt))
		receiver.Add("sent_total", "Requests that it accepted.", counted(status.Sent))
		receiver.Add("failed_total", "Requests that failed.", counted(status.Failed))
		receiver.Add("waiting", "Alerts and changes that it has yet to accept.", counted(status.Waiting))
		receiver.Add("dropped_total", "Changes that were dropped, because the queue was full or it kept refusing them.", counted(status.Dropped))
	}
}
