package cacheroute

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"servescope/collector/fleet"
)

// CacheRoute's own UI relays some control-plane routes. These functions give the same bodies from
// the last poll, so that programs written for it keep working and cost the Proxy nothing.

// RelayError is a relayed route that has no answer. Its JSON is that UI's.
type RelayError struct {
	Status int    `json:"-"`
	URL    string `json:"url"`
	Cause  string `json:"error"`
}

func (e RelayError) Error() string { return e.Cause }

// RelayedRoutes maps the names below that UI's /api/proxy/ to the Proxy's routes.
var RelayedRoutes = map[string]string{
	"healthz": "/healthz", "status": statusRoute, "instances": listRoute,
	"resources": resourcesRoute, "loads": loadsRoute, "topology": linksRoute,
}

// Relay returns what the Proxy last answered, or would have, to one of RelayedRoutes.
func Relay(s *fleet.Snapshot, proxy *fleet.Proxy, route string, includeDead bool) (any, error) {
	held, ok := reply(proxy.Source, route)
	list, hasList := reply(proxy.Source, listRoute)
	switch {
	case !proxy.Health.Up():
		return nil, unavailable(proxy.Source, route)
	case route == "/healthz":
		return map[string]any{"ok": true, "ttl_s": proxy.TTLS}, nil
	case route == loadsRoute && proxy.Older:
		return nil, RelayError{http.StatusNotFound, proxy.URL + route, "this older Proxy build answers 404 Not Found"}
	// The light route is not read in a round that reads the list, of which it is a part.
	case route == resourcesRoute && hasList && list.ReadAt.After(held.ReadAt):
		rows, err := listedRows(s, proxy, list.Body, includeDead)
		return map[string]any{"instances": resourceRows(rows)}, err
	case !ok:
		return nil, unavailable(proxy.Source, route)
	case route == listRoute && !includeDead:
		return listedRows(s, proxy, held.Body, false)
	case route == resourcesRoute && !includeDead:
		var resources struct{ Instances json.RawMessage }
		if err := json.Unmarshal(held.Body, &resources); err != nil {
			return nil, err
		}
		rows, err := listedRows(s, proxy, resources.Instances, false)
		return map[string]any{"instances": rows}, err
	}
	return json.RawMessage(held.Body), nil
}

func listedRows(s *fleet.Snapshot, proxy *fleet.Proxy, array []byte, includeDead bool) ([]json.RawMessage, error) {
	var rows []json.RawMessage
	err := json.Unmarshal(array, &rows)
	if includeDead {
		return rows, err
	}
	return slices.DeleteFunc(rows, func(raw json.RawMessage) bool {
		var row struct {
			ID string `json:"instance_id"`
		}
		_ = json.Unmarshal(raw, &row) // a row without an id names no Instance
		in := s.Instance(fleet.Key{Proxy: proxy.Name, ID: row.ID})
		return in == nil || in.State != fleet.Alive
	}), err
}

type relayedResources struct {
	ID         json.RawMessage `json:"instance_id"`
	Host       json.RawMessage `json:"host"`
	Port       json.RawMessage `json:"port"`
	LastSeenAt json.RawMessage `json:"last_seen_at"`
	Resource   object          `json:"resource"`
}

func resourceRows(listed []json.RawMessage) []relayedResources {
	rows := make([]relayedResources, len(listed))
	for i, raw := range listed {
		_ = json.Unmarshal(raw, &rows[i]) // a malformed field stays null
		delete(rows[i].Resource, "raw_resource")
	}
	return rows
}

// RelayRegistration returns the Scheduler's row for a Proxy, in that UI's envelope.
func RelayRegistration(scheduler fleet.Scheduler, listPath, proxyID string) (any, error) {
	if proxyID == "" {
		return map[string]any{"ok": false, "error": "proxy_id_not_configured"}, nil
	}
	if strings.HasSuffix(scheduler.Health.Error, errUnexpectedShape.Error()) {
		return map[string]any{"ok": false, "error": "unexpected_scheduler_payload"}, nil
	}
	held, ok := reply(scheduler.Source, listPath+includeDeadQuery)
	if !ok || !scheduler.Health.Up() {
		return nil, unavailable(scheduler.Source, listPath)
	}
	var rows []json.RawMessage
	if err := json.Unmarshal(held.Body, &rows); err != nil {
		return nil, err
	}
	for _, raw := range rows {
		var row registrationRow
		if _ = json.Unmarshal(raw, &row); row.ID == proxyID {
			return map[string]any{"ok": true, "proxy": raw}, nil
		}
	}
	return map[string]any{"ok": false, "error": "proxy_not_found", "proxy_id": proxyID}, nil
}

func reply(source fleet.Source, route string) (fleet.Reply, bool) {
	i := slices.IndexFunc(source.Replies, func(r fleet.Reply) bool { return r.Route == route })
	if i < 0 {
		return fleet.Reply{}, false
	}
	return source.Replies[i], true
}

func unavailable(source fleet.Source, route string) RelayError {
	path, _, _ := strings.Cut(route, "?")
	failure := RelayError{http.StatusBadGateway, source.URL + path, cmp.Or(source.Health.Error, strings.Join(source.Problems, "; "), "not read yet")}
	if source.URL == "" {
		failure.Cause = "no address is configured"
	}
	if source.Health.Status >= http.StatusBadRequest {
		failure.Status = source.Health.Status
	}
	return failure
}
