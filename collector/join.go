package collector

import (
	"slices"
	"time"

	"servescope/collector/cacheroute"
	"servescope/collector/engine"
	"servescope/collector/fleet"
)

// join builds a Snapshot from the latest word of every source. It waits for none.
func (c *Collector) join(now time.Time) *fleet.Snapshot {
	s := &fleet.Snapshot{At: now}
	c.joinCacheRoute(s)
	if local := c.local.latest.Load(); c.config.ShowHost && local != nil {
		s.Instances = append(s.Instances, local.instance())
	}
	// A target may belong to an Instance that is only remembered, so those are added first.
	s.Instances = append(s.Instances, c.roster.absent(s, fleet.FromProxy)...)
	engines := c.joinEngines(s)
	c.joinAgents(s)
	s.Instances = append(s.Instances, c.roster.absent(s, fleet.FromEngine)...)
	s.Instances = append(s.Instances, c.roster.absent(s, fleet.FromAgent)...)

	c.roster.update(s.Instances)
	c.assessor.Assess(s)
	s.Seal(engines)
	return s
}

func (c *Collector) joinCacheRoute(s *fleet.Snapshot) {
	local := c.local.latest.Load()
	var observed []fleet.Proxy
	for _, proxy := range c.config.Proxies {
		pool := proxy.Latest()
		if !pool.Proxy.Absent() || c.roster.remembers(pool.Proxy.Name) {
			observed = append(observed, pool.Proxy)
		}
		if !pool.Proxy.Health.Up() {
			continue
		}
		for _, in := range pool.Instances {
			local.complete(&in)
			s.Instances = append(s.Instances, &in)
		}
	}
	if c.config.Scheduler != nil {
		s.Scheduler = c.config.Scheduler.Latest()
	}
	s.Proxies, s.KDNs = cacheroute.Topology(observed, s.Scheduler)
}

func (c *Collector) joinEngines(s *fleet.Snapshot) fleet.Engines {
	if c.config.Engines == nil {
		return fleet.Engines{}
	}
	if c.config.Template != nil {
		c.config.Engines.SetDiscovered(discover(*c.config.Template, s.Instances))
	}
	engines := c.config.Engines.Collect()
	engines.Targets = slices.Clone(engines.Targets)

	known := newDirectory(s.Instances)
	// A target that was scraped before its Proxy answered stood as an Instance of its own for a while.
	c.roster.forget(func(in *fleet.Instance) bool {
		return in.Origin == fleet.FromEngine && known.find(fleet.Owner{InstanceID: in.ID}, in.Address()) != nil
	})
	for _, in := range known.join(engines.Targets) {
		judgeByScrapes(in, s.At)
		s.Instances = append(s.Instances, in)
	}
	return engines
}

// discover returns the template's targets. They stay while a Proxy is down, when they matter most.
func discover(template engine.Template, instances []*fleet.Instance) []engine.Spec {
	var specs []engine.Spec
	for _, in := range instances {
		if in.Origin != fleet.FromProxy || in.State == fleet.Gone {
			continue
		}
		spec, err := template.Expand(in.Host, in.Port)
		if err == nil {
			spec.Owner = fleet.Owner{Proxy: in.Proxy, InstanceID: in.ID}
			specs = append(specs, spec)
		} else if !in.Outdated() {
			in.Problems = append(slices.Clone(in.Problems), "--engine-template: "+err.Error())
		}
	}
	return specs
}

// watches reports whether the source of a recalled Instance is among today's.
func (c *Collector) watches(in *fleet.Instance) bool {
	switch in.Origin {
	case fleet.FromEngine:
		return c.config.Engines != nil
	case fleet.FromAgent:
		return c.config.Engines != nil || len(c.config.Agents) > 0
	}
	return slices.ContainsFunc(c.config.Proxies, func(p *cacheroute.Proxy) bool { return p.Latest().Proxy.Name == in.Proxy })
}
