package handlers

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a viewer's zone need not be installed on the server

	"github.com/labstack/echo/v4"

	"servescope/collector/archive"
	"servescope/collector/fleet"
	"servescope/views"
)

// request is everything that a reply may depend on.
type request struct {
	views.View
	path string
	// origin is the scheme and host at which other sites reach the console.
	origin string
	// trace is the one that the parameters name, once a panel has opened it.
	trace *archive.Trace
	// horizon is the start of the retention, whichever time the Snapshot is of.
	horizon time.Time
	store   storeReads
	// whole is the Snapshot before the label parameter was applied to it.
	whole *fleet.Snapshot
}

func (s *server) newView() views.View {
	return views.View{Snapshot: s.Snapshot(), Zone: time.UTC, Base: s.Access.PublicURL.EscapedPath(), Demo: s.Demo}
}

func (s *server) newRequest(c echo.Context) (*request, error) {
	r := &request{
		View:   s.newView(),
		path:   c.Request().URL.Path,
		origin: "http://" + c.Request().Host,
	}
	if s.Access.PublicURL.Host != "" {
		r.origin = s.Access.publicOrigin()
	}
	// Echo lets a route's last parameter run on over slashes.
	if names := c.ParamNames(); len(names) > 0 && names[0] != "*" && strings.Contains(c.Param(names[0]), "/") {
		return nil, echo.ErrNotFound
	}
	// A parameter that is passed over would widen the answer, as from one Instance to the fleet.
	params, err := url.ParseQuery(c.Request().URL.RawQuery)
	if err != nil {
		return nil, badRequest("The query cannot be read: %s. Write %% as %%25, and ; as %%3B.", err)
	}
	r.Params, r.Path, r.Framed = params, c.Request().URL.EscapedPath(), strings.HasPrefix(r.path, "/embed/")
	r.Params.Del("sig") // it opens one URL, so no link may carry it along
	if _, err := oneOf(r, "theme", "light", "dark"); err != nil {
		return nil, err
	}
	if name := r.Params.Get("tz"); name != "" {
		zone, err := time.LoadLocation(name)
		if err != nil {
			return nil, badRequest("tz=%q is not a time zone. Give a name such as Asia/Shanghai.", name)
		}
		r.Zone = zone
	} else if cookie, err := c.Cookie("servescope_tz"); err == nil {
		if zone, err := time.LoadLocation(cookie.Value); err == nil {
			r.Zone = zone
		}
	}
	return r, nil
}

func (r *request) cacheKey() string {
	return fmt.Sprintf("%q %q %s %s", r.origin, r.path, r.Zone, r.Params.Encode())
}

// keyOf is the cache key of something that depends only on some of the parameters.
func (r *request) keyOf(names ...string) (key string) {
	for _, name := range names {
		key += strconv.Quote(r.Params.Get(name))
	}
	return key
}

// take returns a parameter that is about this one request, and keeps it out of links.
func (r *request) take(name string) string {
	defer r.Params.Del(name)
	return r.Params.Get(name)
}

// lastSegment returns the route's one path parameter.
func (r *request) lastSegment() string { return r.path[strings.LastIndexByte(r.path, '/')+1:] }

// oneOf returns a parameter that must be absent or one of some values.
func oneOf[T ~string](r *request, name string, allowed ...T) (T, error) {
	value := T(r.Params.Get(name))
	if value != "" && !slices.Contains(allowed, value) {
		return "", badRequest("%s=%q is not known. Use one of %q.", name, value, allowed)
	}
	return value, nil
}

// number returns a whole-number parameter, or fallback if it is absent.
func (r *request) number(name string, fallback, least, most int) (int, error) {
	text := r.Params.Get(name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, badRequest("%s=%q must be a whole number from %d to the limit of %d.", name, text, least, most)
	}
	return n, nil
}

// isOn reads a switch such as resources=1.
func (r *request) isOn(name string) (bool, error) {
	value, err := oneOf(r, name, "1", "true", "0", "false")
	return value == "1" || value == "true", err
}

const maxFormBytes = 1 << 20

// readForm adds the fields of a posted form to the request's Params.
func readForm(c echo.Context, r *request) error {
	sent := c.Request()
	sent.Body = http.MaxBytesReader(c.Response(), sent.Body, maxFormBytes)
	form, err := c.FormParams()
	if err != nil || strings.HasPrefix(sent.Header.Get(echo.HeaderContentType), jsonType) {
		return badRequest("Send the fields as a form, as curl --data-urlencode name=value does, within the limit of %d MiB.", maxFormBytes>>20)
	}
	maps.Copy(r.Params, form)
	return nil
}
