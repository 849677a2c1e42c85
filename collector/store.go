package collector

import (
	"context"
	"fmt"

	"servescope/collector/datadir"
	"servescope/collector/fleet"
)

// store keeps what next has learnt, and warns in it of whatever could not be kept. It hands next to
// the replay, after which it must not change.
func (c *Collector) store(ctx context.Context, previous, next *fleet.Snapshot) {
	var unwritable error
	for _, outcome := range []struct {
		failure string
		err     error
	}{
		{"History is not being recorded", c.record(ctx, previous, next)},
		{"Instances are not being archived", c.roster.save(ctx, next.At)},
		{"Events are not being recorded", c.journal.Record(ctx, next)},
		{"The pages are not being kept for looking back", c.config.Replay.Err()},
		{"Earlier Instances and findings could not be recalled", c.recallErr},
	} {
		if err := outcome.err; err != nil && !datadir.IsUnwritable(err) {
			next.Warnings = append(next.Warnings, fmt.Sprintf("%s: %s", outcome.failure, err))
		} else if unwritable == nil {
			unwritable = err
		}
	}
	if unwritable != nil { // one cause, one warning
		next.Warnings = append(next.Warnings, fmt.Sprintf("The data folder cannot be written: %s. The live view goes on, but is not being recorded.", unwritable))
	}
	next.Warnings = append(next.Warnings, c.config.History.Warnings()...)
	next.Warnings = append(next.Warnings, c.config.Folder.Warnings()...)
	c.config.Replay.Offer(next)
}
