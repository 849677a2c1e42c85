package trend

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"servescope/collector/fleet"
	"servescope/views/chart"
)

const (
	// A heatmap has up to maxRows. Of more replicas it shows up to maxOddRows that stand out, and a sample.
	maxRows, maxOddRows = 16, 7
	// oddRatio is how far from the median a replica without a finding must be now to get a row.
	oddRatio = 1.5
)

// replicaRow is one row of a heatmap.
type replicaRow struct {
	*fleet.Instance
	// sampled is set if the replica has its row whatever its readings are.
	sampled bool
	// hadFinding is set if it has a warning now, or had one within the range.
	hadFinding bool
	line       chart.Line
}

// ReplicaModels returns the models that have several replicas to compare: that of the worst finding first,
// then the largest.
func ReplicaModels(s *fleet.Snapshot) []string {
	counts := map[string]int{}
	for _, in := range s.Instances {
		if in.State != fleet.Gone && in.Role() != fleet.RoleRouter {
			counts[in.ModelName()]++
		}
	}
	var models []string
	for model, count := range counts {
		if count > 1 {
			models = append(models, model)
		}
	}
	slices.SortFunc(models, func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	for _, in := range s.Troubled() {
		if i := slices.Index(models, in.ModelName()); i >= 0 {
			return slices.Insert(slices.Delete(models, i, i+1), 0, in.ModelName())
		}
	}
	return models
}

// replicas returns the Instances of one model that have been listed since a time, the worst first.
func (s Subject) replicas(since time.Time) (replicas []*fleet.Instance) {
	var model string
	if s.Scope.Kind == fleet.ModelScope {
		model = s.Scope.Name
	} else if s.Instance != nil {
		model = s.Instance.ModelName()
	} else if models := ReplicaModels(s.Snapshot); len(models) > 0 {
		model = models[0]
	}
	for _, in := range s.Instances {
		if in.ModelName() == model && in.Role() != fleet.RoleRouter && (wasListedSince(in, since) || in.Troubled()) &&
			(s.Scope.Kind != fleet.RoleScope || string(in.Role()) == s.Scope.Name) {
			replicas = append(replicas, in)
		}
	}
	return replicas
}

// chooseRows returns the rows in the order in which they are drawn: those with a finding, then peers together.
func chooseRows(replicas []*fleet.Instance, m measure, troubledEarlier []fleet.Key) (rows []replicaRow) {
	var odd []*fleet.Instance
	if len(replicas) > maxRows {
		odd = standingOut(replicas, m, troubledEarlier)
	}
	for _, in := range sample(replicas, maxRows) {
		if len(rows)+len(odd) < maxRows || slices.Contains(odd, in) {
			rows, odd = append(rows, replicaRow{Instance: in, sampled: true}), slices.DeleteFunc(odd, func(other *fleet.Instance) bool { return other == in })
		}
	}
	for _, in := range odd {
		rows = append(rows, replicaRow{Instance: in})
	}
	severity := func(row replicaRow) fleet.Severity { return max(row.Worst().Severity, fleet.Info) }
	slices.SortFunc(rows, func(a, b replicaRow) int {
		return cmp.Or(cmp.Compare(severity(b), severity(a)), cmp.Compare(b.Role(), a.Role()), cmp.Compare(a.GPUSet().Model, b.GPUSet().Model), a.Compare(b.Key))
	})
	return rows
}

// standingOut returns the replicas that have a finding, then those that had one in the range, then those
// that are furthest from their peers now.
func standingOut(replicas []*fleet.Instance, m measure, troubledEarlier []fleet.Key) []*fleet.Instance {
	var now, earlier, rest []*fleet.Instance
	for _, in := range replicas {
		switch {
		case in.Troubled():
			now = append(now, in)
		case slices.Contains(troubledEarlier, in.Key):
			earlier = append(earlier, in)
		default:
			rest = append(rest, in)
		}
	}
	all := slices.Concat(now, earlier, farFromPeers(rest, m))
	return all[:min(len(all), maxOddRows)]
}

// farFromPeers returns the replicas that are oddRatio or more from the median of their peers on the same GPUs,
// the furthest first.
func farFromPeers(replicas []*fleet.Instance, m measure) (far []*fleet.Instance) {
	type class struct {
		fleet.PeerGroup
		fleet.GPUSet
	}
	values := map[class][]float64{}
	for _, in := range replicas {
		if value, known := m.now(in).Get(); known {
			own := class{in.PeerGroup(), in.GPUSet()}
			values[own] = append(values[own], value)
		}
	}
	for _, ofClass := range values {
		slices.Sort(ofClass)
	}
	distances := map[*fleet.Instance]float64{}
	for _, in := range replicas {
		value, known := m.now(in).Get()
		if !known {
			continue
		}
		usual, _ := lowerMedian(values[class{in.PeerGroup(), in.GPUSet()}]).Get()
		distance := m.ratio(value, usual)
		if m.lowIsOdd {
			distance = max(distance, 1/distance)
		}
		if distance >= oddRatio {
			far, distances[in] = append(far, in), distance
		}
	}
	slices.SortStableFunc(far, func(a, b *fleet.Instance) int { return cmp.Compare(distances[b], distances[a]) })
	return far
}

// detail says what sets a row's peers apart from the other rows.
func (row replicaRow) detail(rows []replicaRow) string {
	var words []string
	differs := func(of func(*fleet.Instance) string) {
		if own := of(row.Instance); own != "" && slices.ContainsFunc(rows, func(other replicaRow) bool { return of(other.Instance) != own && of(other.Instance) != "" }) {
			words = append(words, own)
		}
	}
	differs(func(in *fleet.Instance) string { return in.Labels.Namespace() })
	differs(func(in *fleet.Instance) string { return string(in.Role()) })
	differs(func(in *fleet.Instance) string { return in.Machine.Badges().GPU })
	if row.State != fleet.Alive {
		words = append(words, row.Status())
	}
	return strings.Join(words, ", ")
}
