package collector

import (
	"context"

	"servescope/collector/fleet"
)

// remember records a Snapshot's events and hands it to the replay, after which it must not change.
func (c *Collector) remember(ctx context.Context, s *fleet.Snapshot) {
	if err := c.journal.Record(ctx, s); err != nil {
		s.Warnings = append(s.Warnings, "Events are not being recorded: "+err.Error())
	}
	if err := c.config.Replay.Err(); err != nil {
		s.Warnings = append(s.Warnings, "The pages are not being kept for looking back: "+err.Error())
	}
	c.config.Replay.Offer(s)
}
