package finding

import (
	"time"

	"servescope/collector/fleet"
)

// Needs reports whether an Instance that is gone must stay in the Snapshots: it has a finding, may yet get one,
// or is the evidence for one on its source.
func (a *Assessor) Needs(in *fleet.Instance, now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	state, goneAt := a.instances[in.Key], in.Liveness.GoneAt
	switch {
	case state == nil, len(state.alerts) > 0, len(in.Findings) > 0:
		return true
	case a.isEmptied(in.Proxy) && goneAt.Equal(a.pools[in.Proxy].lastGoneAt):
		return true
	}
	return !state.replaced && in.Lifecycle != fleet.Finished && now.Sub(goneAt) <= duration(a.limitsOf(in.ModelName()).InstanceStale.VanishedForS)
}
