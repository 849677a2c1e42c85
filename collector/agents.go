package collector

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"servescope/collector/cacheroute"
	"servescope/collector/engine"
	"servescope/collector/fleet"
	"servescope/collector/upstream"
)

// watchedAgent is an agent that a flag or the targets file names.
type watchedAgent struct {
	source
	client  *cacheroute.Agent
	address upstream.Address
	// labels are the ids that the targets file gives it.
	labels []string
	// recalled is an Instance that it reported in an earlier run, or nil.
	recalled *fleet.Instance
}

// followAgents brings the watched agents in line with the targets file, and returns them as sources.
func (c *Collector) followAgents() []*source {
	var listed []engine.ListedAgent
	for _, address := range c.config.Agents {
		listed = append(listed, engine.ListedAgent{Address: address})
	}
	if c.config.Engines != nil {
		listed = append(listed, c.config.Engines.ListedAgents()...)
	}
	previous, current := map[string]*watchedAgent{}, map[string]*watchedAgent{}
	for _, a := range c.agents {
		previous[a.address.String()] = a
	}
	remembered := sync.OnceValue(c.roster.reportedByAgents)
	c.agents = nil
	var sources []*source
	for _, entry := range listed {
		address := cacheroute.AgentAddress(entry.Address)
		url := address.String()
		a := current[url]
		if a == nil {
			if a = previous[url]; a == nil || !a.address.Equal(address) {
				client := cacheroute.NewAgent(cacheroute.Config{Address: address, Client: c.config.Client})
				a = &watchedAgent{source: source{poll: client.Poll}, client: client, address: address, recalled: remembered()[url]}
			}
			a.labels, current[url] = nil, a
			c.agents, sources = append(c.agents, a), append(sources, &a.source)
		}
		if entry.InstanceID != "" {
			a.labels = append(a.labels, entry.InstanceID)
		}
	}
	return sources
}

// latest returns the agent's last word, which outlasts a restart of servescope.
func (a *watchedAgent) latest(now time.Time) *fleet.Agent {
	agent := a.client.Latest()
	if in := a.recalled; in != nil && !agent.Report.Exists() {
		agent.InstanceID, agent.Machine, agent.Report = in.ID, in.Machine, in.Report
	}
	if agent.Health.Up() {
		now = agent.Health.ReadAt
	}
	if agent.Report.Exists() {
		agent.Report.AgeS = fleet.Known(max(0, now.Sub(agent.Report.At).Seconds()))
	}
	return &agent
}

// joinAgents gives each agent to the Instances on its host, or makes it one.
func (c *Collector) joinAgents(s *fleet.Snapshot) {
	if len(c.agents) == 0 {
		return
	}
	labels := map[*fleet.Agent][]string{}
	watched := map[string]*fleet.Agent{}
	for _, a := range c.agents {
		agent := a.latest(s.At)
		s.Agents, labels[agent], watched[agent.URL] = append(s.Agents, agent), a.labels, agent
	}
	s.Instances = append(s.Instances, matchAgents(s, labels)...)

	local := c.local.latest.Load()
	for _, in := range s.Instances {
		if in.Agent == nil || in.Outdated() {
			continue
		}
		takeReport(in, s.At)
		local.complete(in)
	}
	// An agent stands as an Instance of its own until it, or its Proxy, has answered.
	c.roster.forget(func(in *fleet.Instance) bool {
		agent := watched[in.Report.AgentURL]
		return in.Origin == fleet.FromAgent && agent != nil && !slices.Contains(agent.Serves, in.Key)
	})
}

// takeReport prefers the agent's own report to the copy that came through a Proxy, unless that is
// newer. While the agent keeps up it always wins, so that the page does not flicker between the two.
func takeReport(in *fleet.Instance, now time.Time) {
	agent := in.Agent
	if !agent.Report.Exists() {
		return
	}
	keepsUp := agent.Health.Up() && !agent.Report.AgeS.AtLeast(fleet.ReportLateS)
	relayedAgeS, relayed := in.Report.AgeS.Get()
	if relayed && in.Origin == fleet.FromProxy && !keepsUp && agent.Report.AgeS.AtLeast(relayedAgeS+now.Sub(in.Liveness.ReadAt).Seconds()) {
		completeHardware(&in.Machine, agent.Machine)
		return
	}
	declared := in.Machine
	in.Machine, in.Report = agent.Machine, agent.Report
	completeHardware(&in.Machine, declared)
	in.Colocated = in.Colocated && (agent.Machine.CPU.Model == "" || !agent.Machine.NICs.Known)
	if in.Origin != fleet.FromProxy {
		in.Report.Admission = "" // a hint to CacheRoute, which means nothing without it
	}
}

// agentInstance makes an Instance of an agent, with the liveness of its reads.
func agentInstance(id string, agent *fleet.Agent, now time.Time) *fleet.Instance {
	in := &fleet.Instance{Key: fleet.Key{ID: id}, Origin: fleet.FromAgent, State: fleet.Unknown}
	in.Host, in.Port = splitAddress(agent.HostPort)
	in.Machine, in.Report = agent.Machine, agent.Report
	in.Report.AgentURL, in.Report.Admission, in.Liveness.ReadAt = agent.URL, "", agent.Health.CheckedAt
	if agent.Health.Up() {
		in.State = fleet.Alive
	} else if agent.Health.Down() {
		in.State = fleet.Stale
	}
	if seen := cmp.Or(agent.Health.ReadAt, agent.Report.At); !seen.IsZero() {
		in.Liveness.LastSeenAt, in.Liveness.AgeS = seen, fleet.Known(max(0, now.Sub(seen).Seconds()))
	}
	return in
}
