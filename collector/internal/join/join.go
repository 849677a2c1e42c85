// Package join makes one Snapshot of what all the sources observed.
package join

import (
	"maps"
	"slices"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/source"
)

// Joiner remembers Instances from one Snapshot to the next. It is for one goroutine.
type Joiner struct {
	registry   instanceRegistry
	lifecycles lifecycles
}

// New returns a Joiner that lists a vanished Instance for at most the retention, or while it is needed. needed may be nil.
func New(retention time.Duration, needed Needed) *Joiner {
	return &Joiner{registry: instanceRegistry{listedFor: min(goneListedFor, retention), latest: map[fleet.Key]*fleet.Instance{}, needed: needed}}
}

// Remember adds Instances of the previous run.
func (j *Joiner) Remember(instances []*fleet.Instance) {
	j.registry.update(instances)
	j.registry.recalled = make(map[fleet.Key]bool, len(instances))
	for _, in := range instances {
		j.registry.recalled[in.Key] = true
	}
	// Where more are given than the lists hold, the archive may have more still.
	for _, in := range j.registry.surplus() {
		j.registry.noteOmitted(in)
	}
}

// Result is a Snapshot that is neither assessed nor sealed.
type Result struct {
	*fleet.Snapshot
	Engines fleet.Engines
	// Merged are placeholder Instances whose target has since matched a real one.
	Merged []fleet.Key
}

// Join gives each engine and host to its Instance, and adds the Instances that are only remembered.
func (j *Joiner) Join(now time.Time, observations []source.Observation, discoveries []source.Discovery) Result {
	s := &fleet.Snapshot{At: now, Reported: []fleet.SourceStatus{}, GoneOmittedUntil: j.registry.dropSurplus(now)}
	var all source.Observation
	var outcomes []*source.RouterOutcomes
	for _, seen := range observations {
		s.Reported, s.Instances = append(s.Reported, seen.Statuses...), append(s.Instances, seen.Instances...)
		all.Engines, all.Hosts = append(all.Engines, seen.Engines...), append(all.Hosts, seen.Hosts...)
		all.Exporters = append(all.Exporters, seen.Exporters...)
		if seen.Local != nil {
			all.Local = seen.Local
		}
		if seen.Outcomes != nil {
			outcomes = append(outcomes, seen.Outcomes)
		}
		if t := seen.Topology; t != nil {
			s.Proxies, s.Scheduler, s.KDNs = t.Proxies, t.Scheduler, t.KDNs
		}
	}
	for _, found := range discoveries {
		if found.Status != nil {
			s.Reported = append(s.Reported, *found.Status)
		}
	}
	for _, in := range s.Instances {
		completeFromLocal(in, all.Local)
		addProblems(in, discoveries)
	}

	// A target may belong to an Instance that is only remembered, so those are added first.
	s.Instances = append(s.Instances, j.registry.absent(s, func(in *fleet.Instance) bool { return in.Proxy != "" })...)
	merged := j.joinEngines(s, all.Engines)
	all.Engines = j.lifecycles.apply(s, all.Engines, discoveries)
	j.registry.completePods(s)
	j.registry.keepModels(s)
	merged = slices.Concat(merged, j.joinHosts(s, all.Hosts, all.Local), j.joinExporters(s, all.Exporters))
	s.Instances = append(s.Instances, j.registry.absent(s, isPlaceholder)...)
	joinOutcomes(s, outcomes)
	j.registry.update(s.Instances)
	s.Group(all.Engines)
	return Result{s, fleet.Engines{Targets: all.Engines}, merged}
}

// isPlaceholder reports whether the Instance was made here, for a target that belongs to no listed one.
func isPlaceholder(in *fleet.Instance) bool {
	return in.Origin == fleet.FromEngine || in.Origin == fleet.FromAgent || in.Origin == fleet.FromExporter
}

// Watched returns the Instances of the previous run whose source is among today's.
func Watched(instances []*fleet.Instance, observations []source.Observation, findsTargets bool) []*fleet.Instance {
	listers := map[string]bool{}
	for _, seen := range observations {
		for _, status := range seen.Statuses {
			listers[status.Name] = listers[status.Name] || status.Lists == fleet.ListsInstances
			findsTargets = findsTargets || status.Lists == fleet.ListsScrapes
		}
	}
	return slices.DeleteFunc(slices.Clone(instances), func(in *fleet.Instance) bool {
		if isPlaceholder(in) {
			return !findsTargets
		}
		return !listers[in.Proxy]
	})
}

func addProblems(in *fleet.Instance, discoveries []source.Discovery) {
	for _, found := range discoveries {
		if problem, ok := found.Problems[in.Key]; ok {
			in.Problems = append(slices.Clip(in.Problems), problem)
		}
	}
}

// addLabels gives an Instance the labels that it lacks, without changing a map that others share.
func addLabels(in *fleet.Instance, labels fleet.Labels) {
	if len(in.Labels) == 0 {
		in.Labels = labels
	} else if len(labels) > 0 {
		merged := maps.Clone(labels)
		maps.Copy(merged, in.Labels)
		in.Labels = merged
	}
}
