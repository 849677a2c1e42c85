package archive

import (
	"context"
	"database/sql"
	"time"
)

// Frame is an encoded Snapshot: a Whole one, or what changed since the Frame before it.
type Frame struct {
	At    time.Time
	Whole bool
	Data  []byte
}

// AddFrame stores a Frame.
func (a *Archive) AddFrame(ctx context.Context, f Frame) error {
	return a.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `INSERT OR REPLACE INTO frames VALUES (?, ?, ?)`, f.At.UnixMilli(), f.Whole, f.Data)
		return err
	})
}

// Frames returns the last Whole Frame of a Period and those that follow it there, in time order.
func (a *Archive) Frames(ctx context.Context, p Period) ([]Frame, error) {
	return collect(ctx, a.db, func(rows *sql.Rows) (f Frame, err error) {
		var ms int64
		err = rows.Scan(&ms, &f.Whole, &f.Data)
		f.At = time.UnixMilli(ms)
		return f, err
	}, `SELECT at_ms, whole, data FROM frames WHERE at_ms <= ?2 AND at_ms >= (
			SELECT at_ms FROM frames WHERE whole AND at_ms BETWEEN ?1 AND ?2 ORDER BY at_ms DESC LIMIT 1
		) ORDER BY at_ms`, p.From.UnixMilli(), p.To.UnixMilli())
}

// PruneFrames deletes the Frames that are needed only for times earlier than before, and then the oldest
// until the rest fit into the given bytes. It always keeps the last Whole Frame.
func (a *Archive) PruneFrames(ctx context.Context, before time.Time, bytes int64) error {
	return a.exec(ctx, `
		DELETE FROM frames WHERE at_ms < (SELECT max(at_ms) FROM frames WHERE whole AND at_ms <= ?1);
		DELETE FROM frames WHERE at_ms < (
			SELECT coalesce(min(at_ms) FILTER (WHERE kept <= ?2), max(at_ms))
			FROM (SELECT at_ms, whole, sum(size) OVER (ORDER BY at_ms DESC) AS kept FROM (SELECT at_ms, whole, length(data) AS size FROM frames))
			WHERE whole)`, before.UnixMilli(), bytes)
}
