package fleet

import (
	"cmp"
	"slices"
	"strings"
)

// Query selects and orders Instances. The zero value is all of them, trouble first.
type Query struct {
	// Text is words that must all occur in the id, address, tags, labels, model or hardware.
	Text          string
	State         State
	Proxy         string
	WithResources bool
	Troubled      bool
	Sort          Sort
	Reverse       bool
}

// Sort is an order of Instances. Each puts first what an operator is likely to look for.
type Sort string

// The orders. An Instance without the value comes last, in either direction.
const (
	ByTrouble  Sort = "trouble"
	ByID       Sort = "id"
	ByState    Sort = "state"
	ByLastSeen Sort = "age"
	ByLoad     Sort = "load"
	ByBacklog  Sort = "backlog"
	ByCPU      Sort = "cpu"
	ByMemory   Sort = "memory"
	ByGPU      Sort = "gpu"
	ByReport   Sort = "resource"
	ByKV       Sort = "kv"
	ByTTFT     Sort = "ttft"
)

// Sorts lists every Sort, the default first.
var Sorts = []Sort{ByTrouble, ByLoad, ByBacklog, ByState, ByLastSeen, ByCPU, ByMemory, ByGPU, ByReport, ByKV, ByTTFT, ByID}

// Select returns the Instances that match q, in its order.
func (s *Snapshot) Select(q Query) []*Instance {
	q.Proxy = s.ProxyName(q.Proxy)
	hasWords := func(int) bool { return true }
	if words := strings.Fields(normalize(q.Text)); len(words) > 0 {
		hasWords = s.searchIndex().matcher(words)
	}
	selected := make([]*Instance, 0, len(s.Instances))
	for i, in := range s.Instances {
		if hasWords(i) && q.matches(in) {
			selected = append(selected, in)
		}
	}

	switch q.Sort {
	case "", ByTrouble:
	case ByID:
		slices.SortFunc(selected, func(a, b *Instance) int { return a.Compare(b.Key) })
	default:
		s.sortByValue(selected, q)
		return selected
	}
	if q.Reverse {
		slices.Reverse(selected)
	}
	return selected
}

func (q Query) matches(in *Instance) bool {
	return (q.State == "" || in.State == q.State) &&
		(q.Proxy == "" || in.Proxy == q.Proxy) &&
		(!q.WithResources || in.Report.Exists()) &&
		(!q.Troubled || in.Troubled())
}

func (s *Snapshot) sortByValue(instances []*Instance, q Query) {
	type valued struct {
		in    *Instance
		value Reading
	}
	order := make([]valued, len(instances))
	for i, in := range instances {
		if order[i] = (valued{in, s.sortValue(in, q.Sort)}); q.Reverse {
			order[i].value = order[i].value.Times(-1)
		}
	}
	slices.SortFunc(order, func(a, b valued) int {
		if byValue := cmp.Or(trueFirst(a.value.known, b.value.known), cmp.Compare(b.value.value, a.value.value)); byValue != 0 {
			return byValue
		}
		return a.in.Compare(b.in.Key)
	})
	for i := range order {
		instances[i] = order[i].in
	}
}

var statesByUrgency = []State{Alive, Gone, Unknown, Stale}

// sortValue returns the number by which to sort, the highest first.
func (s *Snapshot) sortValue(in *Instance, by Sort) Reading {
	switch by {
	case ByState:
		return Known(float64(slices.Index(statesByUrgency, in.State)))
	case ByLastSeen:
		return in.AgeAt(in.Liveness.AgeS, s.At)
	case ByLoad:
		return in.Inflight()
	case ByBacklog:
		return in.Backlog()
	case ByCPU:
		return in.Machine.CPU.UsagePct
	case ByMemory:
		return in.Machine.Memory.UsedPct()
	case ByGPU:
		return in.Report.GPUPct
	case ByKV:
		return in.Gauge(KVUsage)
	case ByTTFT:
		return in.TTFTP90()
	case ByReport:
		return in.AgeAt(in.Report.AgeS, s.At)
	default:
		return Reading{}
	}
}
