package handlers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/replay"
	"servescope/views"
)

// rewinding are the starts of the paths that take the at parameter, besides the overview's.
var rewinding = []string{
	"/instances/", "/models", "/engines", "/findings", "/charts/", "/fragments/", "/embed/", "/share/",
	"/api/v1/instances", "/api/v1/models", "/api/v1/engines", "/api/v1/history", "/api/v1/findings", "/api/v1/events", "/api/v1/diagnostics",
}

// recordingLag is how far the records may be behind, since a Snapshot is published before it is stored.
const recordingLag = 15 * time.Second

func rewinds(path string) bool {
	return path == "/" || slices.ContainsFunc(rewinding, func(start string) bool { return strings.HasPrefix(path, start) })
}

// rewound renders with the Snapshot of the time in the at parameter, if there is one, and of the labels asked for.
func (s *server) rewound(render renderer) renderer {
	return func(ctx context.Context, r *request) (*document, error) {
		r.horizon, r.Rewinds = r.At.Add(-s.Retention), rewinds(r.path) && !r.showsImports()
		defer s.useStore(r)()
		switch {
		case r.Params.Get("at") == "":
		case r.Rewinds:
			if err := s.rewind(ctx, r); err != nil {
				return nil, err
			}
		// A script would take the present for the time that it asked about.
		case strings.HasPrefix(r.path, "/api/v1/"), r.path == "/metrics":
			return nil, badRequest("This cannot be shown as of an earlier time, so it takes no at.")
		}
		if err := r.filterByLabels(); err != nil {
			return nil, err
		}
		return render(ctx, r)
	}
}

func (s *server) rewind(ctx context.Context, r *request) error {
	at, onWallClock, err := r.time("at")
	if err != nil {
		return err
	}
	r.Params.Set("at", views.Timestamp(at))
	if onWallClock && !isEmbeddable(r.path) && !strings.HasPrefix(r.path, "/api/") {
		// Passed on, the link would mean another time in another zone.
		return seeOther("?" + r.Params.Encode())
	}
	r.Past = &views.Past{Asked: at, Now: r.At, Params: maps.Clone(r.Params)}

	switch {
	case at.After(s.Now()):
		return r.unrecorded(http.StatusBadRequest, replay.Gap{}, "%s is in the future. It is now %s.", r.Clock(at), r.Clock(s.Now()))
	case at.Before(r.horizon) && s.Past != nil:
		return s.rewindFromStore(ctx, r, at)
	case at.Before(r.horizon):
		return r.unrecorded(http.StatusNotFound, replay.Gap{}, "%s is before the retention, which reaches back to %s. A longer --retention keeps more from now on.", r.Clock(at), r.Clock(r.horizon))
	case at.After(r.At):
		at = r.At
	}
	moment, err := s.player.At(ctx, at)
	if gap, ok := errors.AsType[replay.Gap](err); ok && gap.After.IsZero() && at.Sub(gap.Before) <= recordingLag {
		moment, err = s.player.At(ctx, gap.Before)
	}
	if gap, ok := errors.AsType[replay.Gap](err); ok && s.Past != nil {
		return s.rewindFromStore(ctx, r, at)
	} else if ok {
		if gap.Before.Before(r.horizon) {
			gap.Before = time.Time{}
		}
		return r.unrecorded(http.StatusNotFound, gap, "%s", r.explain(gap))
	}
	r.Snapshot, r.Past.ReadingsAt = moment.Snapshot, moment.ReadingsAt
	return err
}

func (r *request) explain(gap replay.Gap) string {
	asked := r.Clock(r.Past.Asked)
	switch {
	case gap.Running:
		return fmt.Sprintf("The pages of %s were not kept: the data folder could not be written, or had reached --retention-size.", asked)
	case gap.After.IsZero():
		return fmt.Sprintf("Nothing was recorded at %s, because the data folder could not be written.", asked)
	case gap.Before.IsZero():
		return fmt.Sprintf("servescope was not running at %s. Its records begin at %s.", asked, r.Clock(gap.After))
	}
	return fmt.Sprintf("servescope was not running at %s. It stopped at %s and started again at %s.", asked, r.Clock(gap.Before), r.Clock(gap.After))
}

// unrecorded refuses a time, and offers the nearest that have a record.
func (r *request) unrecorded(status int, gap replay.Gap, format string, args ...any) error {
	message := fmt.Sprintf(format, args...)
	r.Past.ReadingsAt = time.Time{}
	return refusal{status: status, message: message, page: views.UnrecordedPage(r.View, message, gap.Before, gap.After)}
}

// time reads a parameter. One without an offset is on the viewer's wall clock.
func (r *request) time(name string) (t time.Time, onWallClock bool, err error) {
	if t, onWallClock, err = fleet.ParseTime(r.Params.Get(name), r.Zone); err != nil {
		err = badRequest("%s=%s.", name, err)
	}
	return t, onWallClock, err
}
