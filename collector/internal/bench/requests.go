package bench

import (
	"fmt"
	"slices"

	"servescope/collector/run"
)

const (
	// MaxRequests bounds the requests of a run.
	MaxRequests = 2_000_000
	// maxShared bounds the tables through which requests share their texts.
	maxShared = 4096
)

// ErrManyRequests means that a run is over MaxRequests.
var ErrManyRequests = fmt.Errorf("it has more than the limit of %d requests", MaxRequests)

// Requests collects a run's requests as a reader streams them. Every reader adds through it, so it alone
// decides how they are held. The zero value is empty.
type Requests struct {
	phases        [2]run.Requests
	conversations map[string]string
	failures      map[run.Failure]*run.Failure
}

// Add adds a request.
func (rs *Requests) Add(phase run.Phase, r run.Request) error {
	if len(rs.phases[run.Profiling])+len(rs.phases[run.Warmup]) == MaxRequests {
		return ErrManyRequests
	}
	r.Conversation = share(&rs.conversations, r.Conversation, r.Conversation)
	if r.Failure != nil {
		r.Failure = share(&rs.failures, *r.Failure, r.Failure)
	}
	rs.phases[phase] = append(rs.phases[phase], &r)
	return nil
}

// share returns the value that was first given for a key lately, so that equal values are held once.
func share[K comparable, V any](table *map[K]V, key K, value V) V {
	if earlier, ok := (*table)[key]; ok {
		return earlier
	}
	if *table == nil {
		*table = map[K]V{}
	} else if len(*table) == maxShared {
		clear(*table)
	}
	(*table)[key] = value
	return value
}

// Sorted returns each phase's requests in the order of their starts.
func (rs *Requests) Sorted() [2]run.Requests {
	for _, requests := range rs.phases {
		slices.SortStableFunc(requests, func(a, b *run.Request) int { return a.Start.Compare(b.Start) })
	}
	return rs.phases
}
