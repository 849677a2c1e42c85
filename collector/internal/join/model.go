package join

import (
	"cmp"

	"servescope/collector/fleet"
)

// keepModels gives an engine that has not answered since the start the model that it had in the previous run.
// Its findings then stay in the same place.
func (r *instanceRegistry) keepModels(s *fleet.Snapshot) {
	for _, in := range s.Instances {
		if in.Model == "" && in.Engine != nil && in.Engine.Up == 0 {
			in.Model = cmp.Or(r.latest[in.Key], in).Model
		}
	}
}
