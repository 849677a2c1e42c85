package archive

import (
	"context"
	"math"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/trace"
)

// Deprecated: Use [trace.Served].
type Served = trace.Served

// Deprecated: Use [trace.LiveRows].
const LiveRows = trace.LiveRows

// SavedSince returns the Instances that were last saved after a time.
//
// Deprecated: Use Recall, which bounds those that are gone.
func (a *Archive) SavedSince(ctx context.Context, since time.Time) ([]*fleet.Instance, error) {
	return a.Recall(ctx, since, math.MaxInt32)
}

// LastStateChanges returns each Instance's latest change of state.
//
// Deprecated: Use CurrentStates, which leaves out those that are gone.
func (a *Archive) LastStateChanges(ctx context.Context) ([]fleet.Event, error) {
	return a.lastStateChanges(ctx, "true")
}
