package fleet

import (
	"maps"
	"slices"
	"time"
)

// EngineGroup is the targets of the fleet, a model, a role or one Instance, with their totals.
type EngineGroup struct {
	Scope   Scope
	Members []Target
	EngineTotals
}

// NewEngineGroup adds up some targets.
func NewEngineGroup(scope Scope, members []Target) *EngineGroup {
	return &EngineGroup{Scope: scope, Members: members, EngineTotals: Combine(members)}
}

// ReadAt returns the time of the latest good scrape of any member.
func (g *EngineGroup) ReadAt() time.Time {
	var latest time.Time
	for i := range g.Members {
		if at := g.Members[i].Health.ReadAt; at.After(latest) {
			latest = at
		}
	}
	return latest
}

// OnlyCombined reports whether every hit figure in the group mixes GPU and CPU hits.
func (g *EngineGroup) OnlyCombined() bool {
	return g.Combined && !slices.ContainsFunc(g.Members, func(t Target) bool { return t.Reports(Hits) && !t.Combined && !t.isRouter() })
}

// groupTargets returns the whole fleet's group, then each model's, then each role's.
func groupTargets(targets []Target) []*EngineGroup {
	if len(targets) == 0 {
		return nil
	}
	models, roles := map[string][]*Target{}, map[Role][]*Target{}
	for i := range targets {
		t := &targets[i]
		if t.Model != "" {
			models[t.Model] = append(models[t.Model], t)
		}
		// Until a page has been read, an empty role says nothing.
		if t.Role != "" || t.Kind != "" && t.Kind != KindLMCache {
			roles[t.servingRole()] = append(roles[t.servingRole()], t)
		}
	}
	groups := []*EngineGroup{NewEngineGroup(WholeFleet, targets)}
	for _, model := range slices.Sorted(maps.Keys(models)) {
		groups = append(groups, groups[0].part(Scope{Kind: ModelScope, Name: model}, models[model]))
	}
	for _, role := range Roles() {
		if len(roles[role]) > 0 {
			groups = append(groups, groups[0].part(Scope{Kind: RoleScope, Name: string(role)}, roles[role]))
		}
	}
	return groups
}

// part returns a group of some of the members. A Target takes kilobytes, so each is copied once at most.
func (g *EngineGroup) part(scope Scope, members []*Target) *EngineGroup {
	if len(members) == len(g.Members) {
		return &EngineGroup{scope, g.Members, g.EngineTotals}
	}
	copies := make([]Target, len(members))
	for i, t := range members {
		copies[i] = *t
	}
	return NewEngineGroup(scope, copies)
}

// EngineGroup returns the group of a Scope, or nil if it has no targets.
func (s *Snapshot) EngineGroup(scope Scope) *EngineGroup {
	if scope.Kind == InstanceScope {
		if in := s.Instance(Key{Proxy: scope.Proxy, ID: scope.Name}); in != nil {
			return in.Engine
		}
		return nil
	}
	if i := slices.IndexFunc(s.EngineGroups, func(g *EngineGroup) bool { return g.Scope == scope }); i >= 0 {
		return s.EngineGroups[i]
	}
	return nil
}

// Gauge returns a gauge of the Instance's engines.
func (in *Instance) Gauge(s Signal) Reading {
	if in.Engine == nil {
		return Reading{}
	}
	return in.Engine.Gauge(s)
}

// Inflight returns the requests that the Instance holds, as its Proxy counts them or else its engines.
func (in *Instance) Inflight() Reading {
	if own := in.Gauge(Running).Plus(in.Gauge(Waiting)); own.IsKnown() {
		return in.Load.Inflight.Or(own)
	}
	return in.Load.Inflight
}

// Backlog returns the requests that have no first token yet, as its Proxy counts them or else its engines.
func (in *Instance) Backlog() Reading {
	if own := in.Gauge(Waiting); own.IsKnown() {
		return in.Load.PendingPrefill.Or(own)
	}
	return in.Load.PendingPrefill
}

// Role returns the part that the Instance's engine plays, or empty if it has not said.
func (in *Instance) Role() Role {
	if in.Engine == nil {
		return ""
	}
	return in.Engine.Members[0].Role
}

// TTFTP90 returns the last minute's p90 time to first token, in seconds.
func (in *Instance) TTFTP90() Reading {
	if in.Engine == nil {
		return Reading{}
	}
	return in.Engine.Minute.Quantile(TTFT, 0.9)
}

// MemberList returns the members as a list that may be reordered, without copying them.
func (g *EngineGroup) MemberList() []*Target {
	list := make([]*Target, len(g.Members))
	for i := range list {
		list[i] = &g.Members[i]
	}
	return list
}
