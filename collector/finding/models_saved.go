package finding

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"servescope/collector/fleet"
)

const (
	// modelPrefix begins the name under which a modelState is kept in the BaselineStore.
	modelPrefix = "model "
	// A model is saved every saveModelEvery, or as often as maxModelsSavedPerPoll allows.
	saveModelEvery        = 15 * time.Second
	maxModelsSavedPerPoll = 10
)

func (a *Assessor) restoreModel(name string, data []byte) error {
	state := &modelState{restored: true}
	err := json.Unmarshal(data, state)
	if err == nil {
		a.models[name] = state
	}
	return err
}

// encodeModels adds the models that are due to a save, those that were saved longest ago first. One that
// fails to be saved is in a later save, since every poll changes it.
func (a *Assessor) encodeModels(encoded map[string][]byte, now time.Time) {
	due := slices.DeleteFunc(slices.Collect(maps.Keys(a.models)), func(name string) bool {
		return !a.models[name].dirty || now.Sub(a.models[name].savedAt).Abs() < saveModelEvery
	})
	slices.SortFunc(due, func(x, y string) int { return a.models[x].savedAt.Compare(a.models[y].savedAt) })
	for _, name := range due[:min(len(due), maxModelsSavedPerPoll)] {
		state := a.models[name]
		if data, err := json.Marshal(state); err == nil { // fails only on a number that is not finite
			encoded[modelPrefix+name] = data
		}
		state.dirty, state.savedAt = false, now
	}
}

// adoptModels takes all of a model that is not known yet, and else what it can take, unless an earlier run saved that.
func (a *Assessor) adoptModels(other *Assessor) {
	for name, theirs := range other.models {
		switch own := a.models[name]; {
		case own == nil:
			// The other Assessor had its own Instances and findings.
			for _, counts := range theirs.SLOs {
				counts.replicas, counts.whole, counts.burn = nil, replicaCounts{}, burnState{}
			}
			theirs.Trend = slices.Clone(theirs.Trend)
			for i := range theirs.Trend {
				theirs.Trend[i].Replicas = fleet.Reading{}
			}
			a.models[name] = theirs
		case !own.restored && theirs.Curve.Windows > own.Curve.Windows:
			own.Curve, own.Peaks = theirs.Curve.Clone(), mergePeaks(theirs.Peaks, own.Peaks)
		}
	}
}
