// Package cacheroute speaks CacheRoute's protocols. It reads Proxies, the Scheduler and resource
// agents, and writes what an agent sends.
package cacheroute

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/upstream"
)

const (
	replyLimitMiB  = 256
	defaultTimeout = 5 * time.Second
	// maxProblems keeps a reply that is wrong in every row from flooding the page.
	maxProblems = 5
)

// Config says how to reach a control plane.
type Config struct {
	Address upstream.Address
	Client  *upstream.Client
	// Guessed marks a default port, where it is no fault that nothing answers.
	Guessed bool
	// Timeout bounds a light request. Zero means 5 s.
	Timeout time.Duration
	// ProxyID stands in for the id that a Proxy gives, which older builds do not.
	ProxyID string
	// ProxyListPath is where the Scheduler lists Proxies. Empty means DefaultProxyListPath.
	ProxyListPath string
	// Now is the clock. Nil means time.Now.
	Now func() time.Time
}

// endpoint asks a control plane one thing at a time, and keeps the last good reply of each route.
type endpoint struct {
	Config
	limitMiB int64
	replies  map[string]fleet.Reply
}

func newEndpoint(config Config) endpoint {
	if config.Timeout == 0 {
		config.Timeout = defaultTimeout
	}
	if config.Now == nil {
		config.Now = time.Now
	}
	return endpoint{Config: config, limitMiB: replyLimitMiB, replies: map[string]fleet.Reply{}}
}

// A checker is a reply that can tell whether it is the one that was asked for.
type checker interface{ check() error }

// get decodes a route into v.
func (e *endpoint) get(ctx context.Context, route string, v any) error {
	body, _, err := e.fetch(ctx, route, e.Timeout)
	if err != nil {
		return err
	}
	return e.accept(route, body, v)
}

// fetch returns a route's body, and the time on the server's clock.
func (e *endpoint) fetch(ctx context.Context, route string, timeout time.Duration) ([]byte, time.Time, error) {
	// A reply that does not state its length is about as long as the last one.
	var body bytes.Buffer
	last := len(e.replies[route].Body)
	body.Grow(last + last/16)
	request := upstream.Request{Address: e.Address.Join(route), Accept: "application/json", Timeout: timeout, LimitMiB: e.limitMiB}
	header, err := e.Client.Get(ctx, request, &body)
	serverTime, noDate := http.ParseTime(header.Get("Date"))
	if noDate != nil {
		serverTime = e.Now()
	}
	if body.Available() > body.Len()/8 { // it grew by doubling, and will be kept
		return bytes.Clone(body.Bytes()), serverTime, err
	}
	return body.Bytes(), serverTime, err
}

func (e *endpoint) accept(route string, body []byte, v any) error {
	err := decodeReply(body, v)
	if reply, ok := v.(checker); ok && err == nil {
		err = reply.check()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", e.Address.Join(route), err)
	}
	e.replies[route] = fleet.Reply{Route: route, Body: body, ReadAt: e.Now()}
	return nil
}

func (e *endpoint) source(health fleet.Health, problems []string) fleet.Source {
	if extra := len(problems) - maxProblems; extra > 1 {
		problems = append(problems[:maxProblems:maxProblems], fmt.Sprintf("and %d more", extra))
	}
	source := fleet.Source{URL: e.Address.String(), Guessed: e.Guessed, Health: health, Problems: problems}
	for _, route := range slices.Sorted(maps.Keys(e.replies)) {
		source.Replies = append(source.Replies, e.replies[route])
	}
	return source
}

// withPortHint adds a hint to the 404 of a data plane, which has none of the control plane's routes.
func withPortHint(err error, part string, dataPort, controlPort int) error {
	if !upstream.IsNotFound(err) {
		return err
	}
	return fmt.Errorf("%w. This may be the %s's data-plane port (%d by default): give its control-plane port, usually the next one (%d)",
		err, part, dataPort, controlPort)
}
