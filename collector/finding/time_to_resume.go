package finding

import (
	"time"

	"servescope/collector/internal/transition"
)

// TimeToResume returns how long after a start the rules may take to find again what still holds.
func (t *Thresholds) TimeToResume() time.Duration {
	return transition.ResumeWindow + duration(max(t.limits.Delays.BurstS, t.limits.Delays.FireAfterS))
}
