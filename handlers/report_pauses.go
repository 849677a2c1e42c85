package handlers

import (
	"context"
	"time"

	"servescope/collector/archive"
	"servescope/collector/fleet"
	"servescope/collector/timeseries"
)

const (
	// Pauses are looked for at pauseSteps points of a session.
	pauseSteps = 1000
	// pauseMargin is read on both sides of a session, since a gap shows only between samples.
	pauseMargin = 5 * time.Minute
)

// withoutPauses cuts out of the console's own sessions the times in which it ran but read nothing, as while its
// machine slept. The embedded history has a count of Instances for every read, and marks its gaps.
func (c *consoleReport) withoutPauses(ctx context.Context, part records, sessions []archive.Period) []archive.Period {
	if part.Archive != c.Archive || c.History.Status().Remote {
		return sessions
	}
	from, to := sessions[0].From.Add(-pauseMargin), sessions[len(sessions)-1].To.Add(pauseMargin)
	if to.After(c.live.At) {
		to = c.live.At
	}
	window := timeseries.NewWindow(from, to, pauseSteps)
	series, err := c.History.Read(ctx, timeseries.Query{Metric: fleet.AliveInstances, Scope: fleet.WholeFleet, Window: window, Fold: timeseries.Mean})
	if err != nil {
		c.Doubt = "the history cannot be read: " + err.Error()
		return sessions
	}
	var points []fleet.Point
	if len(series) > 0 {
		points = series[0].Points
	}
	// History may have been trimmed further than the archive.
	unreadFrom := fleet.Later(from, c.History.Oldest(c.live.At))
	for _, point := range points {
		switch known := point.Value.IsKnown(); {
		case known && !unreadFrom.IsZero():
			sessions, unreadFrom = without(sessions, archive.Period{From: unreadFrom, To: point.At.Add(-window.Step)}), time.Time{}
		case !known:
			unreadFrom = point.At
		}
	}
	if !unreadFrom.IsZero() {
		sessions = without(sessions, archive.Period{From: unreadFrom, To: to})
	}
	return sessions
}

// without returns what is left of some Periods around a pause. A short one is the time between two reads.
func without(periods []archive.Period, pause archive.Period) (left []archive.Period) {
	if pause.To.Sub(pause.From) <= recordingLag {
		return periods
	}
	for _, period := range periods {
		if before := period; before.From.Before(pause.From) {
			if before.To.After(pause.From) {
				before.To = pause.From
			}
			left = append(left, before)
		}
		if period.To.After(pause.To) {
			left = append(left, archive.Period{From: fleet.Later(period.From, pause.To), To: period.To})
		}
	}
	return left
}
