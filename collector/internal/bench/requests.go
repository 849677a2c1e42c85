package bench

import (
	"context"
	"fmt"
	"os"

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
// decides how they are held.
type Requests struct {
	ctx    context.Context
	phases [2]*run.Recorder
}

// NewRequests begins a run, which is read for as long as ctx lasts. scratch is as for run.NewRecorder. Close it.
func NewRequests(ctx context.Context, scratch func() (*os.File, error)) *Requests {
	return &Requests{ctx, [2]*run.Recorder{run.NewRecorder(scratch), run.NewRecorder(scratch)}}
}

// Add adds a request. Either all of a phase have times, or none.
func (rs *Requests) Add(phase run.Phase, r run.Request) error {
	if rs.Len() == MaxRequests {
		return ErrManyRequests
	}
	return rs.phases[phase].Add(&r)
}

// Len counts the requests of both phases.
func (rs *Requests) Len() int { return rs.phases[run.Profiling].Len() + rs.phases[run.Warmup].Len() }

// MoveTo derives the Data's Records.
func (rs *Requests) MoveTo(data *run.Data) error {
	for phase, recorder := range rs.phases {
		records, err := recorder.Records(rs.ctx)
		if err != nil {
			return err
		}
		data.SetRecords(run.Phase(phase), records)
	}
	return nil
}

// Close frees the requests that have not been moved.
func (rs *Requests) Close() {
	for _, recorder := range rs.phases {
		recorder.Close()
	}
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
