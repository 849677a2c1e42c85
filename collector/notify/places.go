package notify

import (
	"slices"
	"sync"

	"servescope/collector/fleet"
)

const sourceDownRule, stalledRule = "source_down", "stalled"

var livenessRules = []string{sourceDownRule, "instance_stale", "pool_empty"}

// evidence is what was being read of an Instance while its finding held. It is stored.
type evidence struct {
	Engine, Hardware bool `json:",omitempty"`
}

// places answers questions about the places of one Snapshot. Most polls ask none, so its indexes are made on demand.
type places struct {
	*fleet.Snapshot
	sources func() sources
	byModel func() map[string][]*fleet.Instance
}

// sources says which sources are not up.
type sources struct {
	// isUp has those that are a Place of their own.
	isUp map[fleet.Place]bool
	// failing has the Instances whose own engine or agent is not up.
	failing               map[fleet.Key]bool
	anyDown, listerIsDown bool
}

func newPlaces(s *fleet.Snapshot) *places {
	return &places{s, sync.OnceValue(func() sources { return indexSources(s) }), sync.OnceValue(func() map[string][]*fleet.Instance {
		byModel := map[string][]*fleet.Instance{}
		for _, in := range s.Instances {
			if in.State != fleet.Gone {
				byModel[in.ModelName()] = append(byModel[in.ModelName()], in)
			}
		}
		return byModel
	})}
}

func indexSources(s *fleet.Snapshot) sources {
	index := sources{isUp: map[fleet.Place]bool{}, failing: map[fleet.Key]bool{}}
	for _, status := range s.Statuses() {
		up := status.Health.Up()
		if status.Instance == (fleet.Key{}) {
			index.isUp[status.Place()] = up
		} else if !up {
			index.failing[status.Instance] = true
		}
		index.anyDown, index.listerIsDown = index.anyDown || !up, index.listerIsDown || !up && status.Lists != ""
	}
	return index
}

func (p *places) evidenceOf(place fleet.Place) evidence {
	in := p.Instance(place.Instance)
	if in == nil {
		return evidence{}
	}
	return evidence{Engine: in.Engine != nil && in.Engine.Up > 0, Hardware: in.Reporting()}
}

// canObserve reports whether the absence of an incident's finding means anything. Within a run the rules
// keep a finding whose evidence is away. After a restart they know nothing of it, so that is judged here.
func (p *places) canObserve(open *incident) bool {
	key := open.key()
	if key.Place.Name != "" {
		return p.canObserveGroup(open)
	}
	in := p.Instance(key.Place.Instance)
	switch {
	case in == nil:
		return !p.sources().listerIsDown
	case in.State == fleet.Gone || in.InTransition():
		return true
	case in.State != fleet.Alive:
		return false
	case !open.isRecalled():
		return true
	case key.Rule == sourceDownRule:
		return !p.sources().failing[in.Key]
	case mayStillHang(open, in):
		return false
	}
	// Evidence that no source supplies any more will not come back, and is not waited for.
	had, has, anyDown := open.Evidence, p.evidenceOf(key.Place), p.sources().anyDown
	awaitsEngine := had.Engine && !has.Engine && anyDown
	awaitsHardware := had.Hardware && !has.Hardware && (anyDown || in.Report.Exists())
	return !awaitsEngine && !awaitsHardware
}

// canObserveGroup is for a source, which must be up, or for a model, most of whose Instances must be read.
func (p *places) canObserveGroup(open *incident) bool {
	place := open.key().Place
	if up, isSource := p.sources().isUp[place]; isSource {
		return up
	}
	members := p.membersOf(place, open.Parts)
	if len(members) == 0 {
		return !p.sources().listerIsDown
	}
	var unread int
	for _, in := range members {
		if !in.InTransition() && (in.State != fleet.Alive || in.Engine != nil && in.Engine.Up == 0 || mayStillHang(open, in)) {
			unread++
		}
	}
	return 2*unread < len(members)
}

// mayStillHang reports whether an engine that had stalled before a restart holds requests, and has shown no work.
// The rule may need longer than any other to be sure of that.
func mayStillHang(open *incident, in *fleet.Instance) bool {
	if !open.isRecalled() || open.key().Rule != stalledRule || in.Engine == nil {
		return false
	}
	worked := slices.ContainsFunc([]fleet.Signal{fleet.Progress, fleet.OutputTokens, fleet.PromptTokens, fleet.RequestsDone}, func(counter fleet.Signal) bool {
		return in.Engine.Minute.View().Increase(counter).AtLeast(1)
	})
	return !worked && (in.Gauge(fleet.Running).AtLeast(1) || in.Gauge(fleet.Waiting).AtLeast(1))
}

// membersOf returns the listed Instances that have a part in a group's finding, or else those of its model.
func (p *places) membersOf(place fleet.Place, parts []fleet.FindingKey) (members []*fleet.Instance) {
	seen := map[*fleet.Instance]bool{}
	for _, key := range parts {
		if in := p.Instance(key.Place.Instance); in != nil && in.State != fleet.Gone && !seen[in] {
			members, seen[in] = append(members, in), true
		}
	}
	if len(members) == 0 {
		return p.byModel()[place.Name]
	}
	return members
}

// endingOf says why an incident's finding is no longer listed, if not simply because its Place is well again.
func (p *places) endingOf(open *incident, otherwise ending) ending {
	found := open.Alert.Finding
	if found.Place.Name != "" {
		_, isSource := p.sources().isUp[found.Place]
		switch {
		case isSource || len(p.membersOf(found.Place, open.Parts)) > 0:
			return otherwise
		case len(open.Parts) > 0 || open.Alert.Labels["model"] != "":
			return gone
		case slices.Contains(livenessRules, found.Rule):
			return unwatched
		}
		return otherwise
	}
	switch in := p.Instance(found.Place.Instance); {
	case in == nil:
		return unwatched
	case in.State == fleet.Gone:
		return gone
	case in.InTransition():
		return inTransition
	}
	return otherwise
}
