package fleet

import (
	"cmp"
	"maps"
	"slices"
)

var (
	// usualLabels come first wherever labels are listed or chosen.
	usualLabels = []string{"namespace", "revision", "version", "workload", "cluster", "pod_template_hash", "app", "job", "node"}
	// ungroupedLabels name an Instance, or repeat another label, and so make no groups.
	ungroupedLabels = []string{"pod", "instance", "instance_id", "container", "node_ip", "pod-template-hash", "controller-revision-hash"}
)

// History is kept for the labels that have at most maxLabelValues, until they make maxLabelGroups. Each
// label costs a pass over the fleet, so a large one has only labelBudget / Instances of them.
const maxLabelValues, maxLabelGroups, labelBudget = 16, 64, 4000

func usualFirst(a, b string) int {
	rank := func(name string) uint { return uint(slices.Index(usualLabels, name)) } //nolint:gosec // -1 is meant to come last
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
}

// Shared returns the names of the labels that Instances may have in common, the usual ones first.
func (l Labels) Shared() []string {
	return slices.DeleteFunc(slices.SortedFunc(maps.Keys(l), usualFirst), func(name string) bool { return slices.Contains(ungroupedLabels, name) })
}

// LabelNames returns the Shared labels of the listed Instances, and those of them that history is kept for.
// The lists are shared, so treat them as read-only.
func (s *Snapshot) LabelNames() (all, recorded []string) {
	if s.labelNames == nil {
		return s.findLabelNames()
	}
	return s.labelNames()
}

func (s *Snapshot) findLabelNames() (all, recorded []string) {
	names, values := Labels{}, map[string][]string{}
	for _, in := range s.Instances {
		for name, value := range in.Labels {
			if seen := values[name]; in.State != Gone && len(seen) <= maxLabelValues && !slices.Contains(seen, value) {
				names[name], values[name] = value, append(seen, value)
			}
		}
	}
	all = names.Shared()
	groups := 0
	for _, name := range all {
		if n := len(values[name]); n <= maxLabelValues && groups+n <= maxLabelGroups && len(recorded)*s.Summary.Listed() < labelBudget {
			recorded, groups = append(recorded, name), groups+n
		}
	}
	return slices.Clip(all), slices.Clip(recorded)
}

// LabelGroup is the Instances that have one value of a label.
type LabelGroup struct {
	Value   string
	Summary Summary
	// Engines is never nil, and has the group's Scope.
	Engines *EngineGroup
}

func labelScope(name, value string) Scope { return Scope{Kind: LabelScope, Name: name + "=" + value} }

// GroupBy returns a group for each value of a label, in their order. Instances without it come first.
func (s *Snapshot) GroupBy(name string) (groups []LabelGroup) {
	byValue := map[string][]*Instance{}
	for _, in := range s.Instances {
		byValue[in.Labels[name]] = append(byValue[in.Labels[name]], in)
	}
	values := slices.Sorted(maps.Keys(byValue))
	// A group of all Instances has the fleet's totals, which need not be added up again.
	if all := s.EngineGroup(WholeFleet); all != nil && len(values) == 1 {
		return []LabelGroup{{values[0], s.Summary, &EngineGroup{labelScope(name, values[0]), all.Members, all.EngineTotals}}}
	}
	for _, value := range values {
		groups = append(groups, LabelGroup{value, summarize(byValue[value]), NewEngineGroup(labelScope(name, value), targetsOf(byValue[value]))})
	}
	return groups
}

// HistoryOf returns the Scope whose history is that of the Instances of a Scope that a Selector keeps. There is
// one if a single recorded label, or the Scope itself, has just those Instances.
func (s *Snapshot) HistoryOf(scope Scope, selector Selector, recorded []string) (Scope, bool) {
	count := func(scope Scope, selector Selector) (n int) {
		for _, in := range s.Instances {
			if in.isIn(scope) && selector.matches(in) {
				n++
			}
		}
		return n
	}
	wanted := count(scope, selector)
	for _, m := range slices.Backward(selector) {
		if !m.Not && m.Value != "" && slices.Contains(recorded, m.Name) && count(WholeFleet, Selector{m}) == wanted {
			return labelScope(m.Name, m.Value), true
		}
	}
	return scope, count(scope, nil) == wanted
}

func (in *Instance) isIn(scope Scope) bool {
	switch scope.Kind {
	case ModelScope:
		return in.Model == scope.Name
	case RoleScope:
		return in.Engine != nil && string(in.Engine.Members[0].servingRole()) == scope.Name
	default:
		return true
	}
}
