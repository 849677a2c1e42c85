package handlers

import (
	"cmp"
	"context"

	"github.com/a-h/templ"

	"servescope/collector/archive"
	"servescope/collector/run"
	"servescope/collector/trace"
	"servescope/views"
)

func (s *server) runTimelinePanel(ctx context.Context, r *request) (templ.Component, error) {
	subject, err := s.findOneRun(ctx, r)
	if err != nil {
		return nil, err
	}
	rows := &runRows{Rows: subject.Runs[0].Records.Rows(), ctx: ctx}
	panel, err := drawTimeline(ctx, r, views.TimelineOfRun(subject.Runs[0].ID, rows.Rows), rows)
	return panel, cmp.Or(rows.err, err)
}

// runRows is a run's requests as the rowReader of one reply.
type runRows struct {
	run.Rows
	ctx context.Context
	// err is the first failure of a method that returns none.
	err error
}

func (rows *runRows) Select(q trace.Query) trace.Selection {
	selection, err := rows.Rows.Select(rows.ctx, q)
	rows.err = cmp.Or(rows.err, err)
	return selection
}

func (rows *runRows) Position(q trace.Query, row int64) int {
	position, err := rows.Rows.Position(rows.ctx, q, row)
	rows.err = cmp.Or(rows.err, err)
	return position
}

func (rows *runRows) CountAt(q trace.Query, at trace.Stamp) trace.RowCounts {
	counts, err := rows.Rows.CountAt(rows.ctx, q, at)
	rows.err = cmp.Or(rows.err, err)
	return counts
}

func (rows *runRows) Row(ctx context.Context, id int64) (*trace.Row, error) {
	loaded, err := rows.Load(ctx, []int64{id})
	if err != nil {
		return nil, err
	} else if loaded[0] == nil {
		return nil, archive.ErrNotFound
	}
	return loaded[0], nil
}
