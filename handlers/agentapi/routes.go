// Package agentapi is the HTTP surface of servescope-agent. No route waits on the hardware.
package agentapi

import (
	"net/http"
	"strconv"

	"servescope/collector/agent"
	"servescope/collector/cacheroute"
	"servescope/handlers/access"
	"servescope/handlers/exposition"
)

// Config is what the routes read from.
type Config struct {
	Latest func() *cacheroute.Sample
	// Pusher is nil if the agent does not push.
	Pusher *agent.Pusher
	Access access.Rule
}

// New returns the agent's routes.
func New(config Config) http.Handler {
	guarded := http.NewServeMux()
	guarded.Handle("GET "+cacheroute.SnapshotRoute, reply("application/json", func() ([]byte, error) { return config.Latest().MarshalJSON() }))
	guarded.Handle("GET /metrics", reply(exposition.ContentType, config.metrics))

	routes := http.NewServeMux()
	routes.Handle("GET /healthz", reply("application/json", func() ([]byte, error) { return []byte(`{"ok":true}`), nil }))
	routes.Handle("/", config.Access.Guard(guarded))
	return routes
}

func reply(contentType string, render func() ([]byte, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		body, err := render()
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_, _ = w.Write(body) // a client that has left needs no answer
	})
}
