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

// A timeline is long from so many bars. Each takes about 1 KiB to draw.
const longTimelineSpans = 10_000

func (s *server) runTimelinePanel(ctx context.Context, r *request) (templ.Component, error) {
	subject, err := s.findOneRun(ctx, r)
	if err != nil {
		return nil, err
	}
	rows := &runRows{Rows: subject.Runs[0].Records.Rows(), ctx: ctx, long: turn{queue: s.queues.timelines}}
	defer rows.long.leave()
	panel, err := drawTimeline(ctx, r, views.TimelineOfRun(subject.Runs[0].ID, rows.Rows), rows)
	if err = cmp.Or(rows.err, err); err != nil {
		return nil, err
	}
	doc, err := renderHTML(ctx, panel) // so that the rows are no longer held when the turn ends
	if err != nil {
		return nil, err
	}
	return doc.component(), nil
}

// runRows is a run's requests as the rowReader of one reply.
type runRows struct {
	run.Rows
	ctx context.Context
	// err is the first failure of a method that returns none.
	err error
	// long is held once many Spans have been loaded.
	long turn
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

func (rows *runRows) Load(ctx context.Context, ids []int64) ([]*trace.Row, error) {
	spans, err := rows.Spans(ctx, ids)
	if err == nil && spans >= longTimelineSpans && !rows.long.held {
		err = run.Paused(ctx, func() error { return rows.long.take(ctx) })
	}
	if err != nil {
		return nil, err
	}
	return rows.Rows.Load(ctx, ids)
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
