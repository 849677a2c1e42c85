package collector

import (
	"log/slog"
	"slices"

	"servescope/collector/fleet"
)

// logChanges logs a trouble when it begins and when it ends, not at every poll.
func logChanges(log *slog.Logger, previous, next *fleet.Snapshot) {
	before, now := troubles(previous), troubles(next)
	for _, trouble := range now {
		if !slices.Contains(before, trouble) {
			log.Warn("trouble began", "cause", trouble)
		}
	}
	for _, trouble := range before {
		if !slices.Contains(now, trouble) {
			log.Info("trouble ended", "cause", trouble)
		}
	}
}

func troubles(s *fleet.Snapshot) []string {
	if s == nil {
		return nil
	}
	all := slices.Clone(s.Warnings)
	for _, source := range s.Sources() {
		if source.Health.Down() {
			all = append(all, source.Health.Error)
		}
	}
	if s.TargetsFile.Health.Down() {
		all = append(all, s.TargetsFile.Health.Error)
	}
	return all
}
