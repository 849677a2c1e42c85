package run

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/timeseries"
)

const (
	captureTicks = 3600
	// capturedTicks bounds the ticks of all endpoints together.
	capturedTicks = 500_000
	// With up to fewInstances, a saved run has an endpoint for each. Each takes some dozens of queries.
	fewInstances = 16
	// partsTolerance is how far the sum of the parts may be from the group's total, since they are sampled apart.
	partsTolerance = 0.02
)

// ErrNoHistory means that a range holds no engine samples.
var ErrNoHistory = errors.New("there are no engine samples in this range")

// History is the part of history.Store that Capture reads.
type History interface {
	Read(context.Context, timeseries.Query) ([]fleet.Series, error)
}

// capture is the state of one call of Capture.
type capture struct {
	ctx    context.Context
	store  History
	window timeseries.Window
	server Server
	// seconds is the time for which the group has samples.
	seconds fleet.Reading
	// partial is set once a total has been read that lacks a target.
	partial bool
	err     error
}

// Capture copies a range of one live group's history. The Data has no requests. It has an Endpoint for each
// Instance or else for each role, so that a verdict can tell prefill from decode. Where those do not add up to
// the group's totals, as after Instances were replaced, it has the totals as a single Endpoint.
func Capture(ctx context.Context, store History, group *fleet.EngineGroup, from, to time.Time) (*Data, error) {
	if !to.After(from) {
		return nil, ErrNoHistory
	}
	instances, roles := partsOf(group)
	isSplit := hasRole(group, fleet.RolePrefill) && hasRole(group, fleet.RoleDecode)
	choices, ticks := [][]*fleet.EngineGroup{instances, roles}, captureTicks
	if len(instances) > fewInstances {
		if choices = [][]*fleet.EngineGroup{roles}; isSplit {
			choices, ticks = append(choices, instances), max(1, min(ticks, capturedTicks/len(instances)))
		}
	}
	w := timeseries.NewWindow(from, to, ticks)
	c := &capture{ctx: ctx, store: store, window: w, server: Server{Start: from.Truncate(w.Step).Add(w.Step), Step: w.Step}}
	c.server.Ticks = c.tick(to) + 1

	whole := c.endpoint(group, "history")
	if whole == nil {
		return nil, cmp.Or(c.err, ErrNoHistory)
	}
	data := &Data{Benchmark: Benchmark{Model: whole.Model}}
	if c.partial {
		data.Warnings = []string{"Some targets were not reporting for part of this range. The totals lack them there."}
	}
	var fallback []*Endpoint
	for _, parts := range choices {
		endpoints := c.endpoints(parts)
		if addUp(endpoints, whole) {
			c.server.Endpoints = endpoints
			break
		} else if len(endpoints) > 0 && parts[0].Scope.Kind == fleet.InstanceScope {
			fallback = endpoints
		}
	}
	switch {
	case c.server.Endpoints != nil:
	case isSplit && fallback != nil: // as one endpoint, a queue for prefill would look like a full batch
		c.server.Endpoints = fallback
		data.Warnings = append(data.Warnings, "The Instances changed during this range. The run has only those that are there now.")
	default:
		if !isSplit { // a verdict trusts the totals of several engines only if they have a role
			whole.Role = cmp.Or(whole.Role, fleet.RoleBoth)
		}
		c.server.Endpoints = []*Endpoint{whole}
	}
	data.Servers[Profiling] = c.server
	return data, c.err
}

func hasRole(group *fleet.EngineGroup, role fleet.Role) bool {
	return slices.ContainsFunc(group.Members, func(t fleet.Target) bool { return t.Role == role })
}

// partsOf returns the groups that history has for a group's Instances and roles. Those of the roles span the
// fleet, and so may hold more than the group.
func partsOf(group *fleet.EngineGroup) (instances, roles []*fleet.EngineGroup) {
	if group.Scope.Kind == fleet.InstanceScope {
		return nil, nil
	}
	var scopes []fleet.Scope
	members := map[fleet.Scope][]fleet.Target{}
	for _, t := range group.Members {
		if t.MirrorOf != "" {
			continue
		}
		own := fleet.Key{Proxy: t.Proxy, ID: t.InstanceID}.Scope()
		if members[own] == nil {
			scopes = append(scopes, own)
		}
		role := fleet.Scope{Kind: fleet.RoleScope, Name: string(cmp.Or(t.Role, fleet.RoleBoth))}
		members[own], members[role] = append(members[own], t), append(members[role], t)
	}
	for _, scope := range scopes {
		instances = append(instances, fleet.NewEngineGroup(scope, members[scope]))
	}
	for _, role := range fleet.Roles() {
		scope := fleet.Scope{Kind: fleet.RoleScope, Name: string(role)}
		if members[scope] != nil || group.Scope == fleet.WholeFleet {
			roles = append(roles, fleet.NewEngineGroup(scope, members[scope]))
		}
	}
	return instances, roles
}

// endpoints reads the parts that have samples. It returns none for a single part, which is the whole.
func (c *capture) endpoints(parts []*fleet.EngineGroup) (endpoints []*Endpoint) {
	if len(parts) < 2 {
		return nil
	}
	for _, part := range parts {
		name := part.Scope.Name
		if slices.ContainsFunc(endpoints, func(e *Endpoint) bool { return e.URL == name }) {
			name = part.Scope.Proxy + " " + name
		}
		if e := c.endpoint(part, name); e != nil {
			endpoints = append(endpoints, e)
		}
	}
	return endpoints
}

// addUp reports whether several endpoints together have the tokens of the whole.
func addUp(parts []*Endpoint, whole *Endpoint) bool {
	got, want := fleet.Combine(Settings{}.targets(parts)), whole.target()
	return len(parts) > 1 && !slices.ContainsFunc([]fleet.Signal{fleet.PromptTokens, fleet.OutputTokens}, func(s fleet.Signal) bool {
		x, _ := got.Latest.Increase(s).Get()
		y, _ := want.Latest.Increase(s).Get()
		return math.Abs(x-y) > partsTolerance*y
	})
}
