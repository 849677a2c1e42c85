package handlers

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"servescope/collector/fleet"
	"servescope/collector/timeseries"
	"servescope/handlers/exposition"
	"servescope/handlers/trend"
)

const (
	// chartsAtOnce hides the round trips to a remote store. chartTimeout is all that a panel waits for it.
	chartsAtOnce = 6
	chartTimeout = 5 * time.Second
)

// readCharts reads a panel's charts. One that history cannot supply holds the reason instead.
func (s *server) readCharts(ctx context.Context, r *request, specs []trend.Spec, subject trend.Subject, window timeseries.Window) ([]trend.Result, error) {
	from, note := s.historyFor(ctx, r, window)
	var reads errgroup.Group
	reads.SetLimit(1)
	if s.History.Status().Remote {
		reads.SetLimit(chartsAtOnce)
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, chartTimeout)
		defer cancel()
	}
	results := make([]trend.Result, len(specs))
	for i, spec := range specs {
		read := func() (err error) {
			if errors.Is(ctx.Err(), context.Canceled) {
				return ctx.Err()
			}
			results[i], err = s.readSpec(ctx, r, from, spec, subject, window)
			results[i] = withNote(results[i], note)
			return explainOutage(&results[i], err)
		}
		reads.Go(func() error { return fleet.CatchPanic(read) })
	}
	return results, reads.Wait()
}

func exposeHistory(g exposition.Group, status timeseries.Status) {
	for why, samples := range status.Lost {
		g.With("reason", timeseries.Loss(why).String()).Add("history_lost_samples_total", "Samples that were not recorded.", counted(samples))
	}
	if !status.Remote {
		return
	}
	g = g.Under("remote_")
	g.Flag("write_up", "Whether the remote store answered the last write.", status.WriteErr == nil)
	g.Flag("query_up", "Whether the remote store answered the last probe.", status.ReadErr == nil)
	g.Add("sent_samples_total", "Samples that the remote store has taken.", counted(status.Sent))
	g.Add("waiting_samples", "Samples in the buffer.", counted(status.Waiting))
	g.Add("buffer_used_bytes", "Compressed size of the samples in the buffer.", counted(status.WaitingBytes))
	g.Add("buffer_size_bytes", "Size at which the buffer drops samples.", counted(status.BufferBytes))
}
