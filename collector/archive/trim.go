package archive

import (
	"cmp"
	"context"
	"database/sql"
	"path/filepath"
	"slices"
	"time"
)

// LimitSize makes every later write delete the oldest data that does not fit into a number of bytes. It returns
// the part of them that is for Frames. Call it before the first write.
func (a *Archive) LimitSize(bytes int64) (forFrames int64) {
	a.maxBytes = bytes
	// The rest is for the log, and for the pages that are partly filled.
	return bytes * frameShare / 100 * 7 / 8
}

// The shares of a full archive, in percent. Each kind of data may also use what the others leave.
const frameShare, instanceShare, eventShare = 70, 20, 10

// write is transact for what makes the archive grow.
func (a *Archive) write(ctx context.Context, work func(*sql.Tx) error) error {
	if err := a.transact(ctx, work); err != nil || a.maxBytes == 0 {
		return err
	}
	// Alerts that wait for a receiver are not deleted to make room, so they take it from here.
	alerts := fileSize(filepath.Join(filepath.Dir(a.path), AlertsFile))
	return a.keepWithin(ctx, max(a.maxBytes-alerts, a.maxBytes/4), a.deleteOldest)
}

// deleteOldest deletes an eighth of the kind of data that is furthest over its share.
func (a *Archive) deleteOldest(ctx context.Context) (deleted bool, err error) {
	type kind struct {
		bytes, share int64
		trim         func(context.Context, *sql.Tx) (bool, error)
	}
	kinds := []kind{{0, frameShare, trimFrames}, {0, instanceShare, trimInstances}, {0, eventShare, trimEvents}}
	const eventBytes = 200 // with its index and its burst
	if err := a.db.QueryRowContext(ctx, `SELECT
		(SELECT coalesce(sum(length(data)), 0) FROM frames),
		(SELECT coalesce(sum(octet_length(record)), 0) FROM instances),
		(SELECT coalesce(sum(octet_length(record) + octet_length(search)), 0) FROM findings) + (SELECT count(*) * ? FROM events)`,
		eventBytes).Scan(&kinds[0].bytes, &kinds[1].bytes, &kinds[2].bytes); err != nil {
		return false, classify(err)
	}
	slices.SortFunc(kinds, func(a, b kind) int { return cmp.Compare(b.bytes/b.share, a.bytes/a.share) })
	err = a.transact(ctx, func(tx *sql.Tx) (err error) {
		for i := 0; i < len(kinds) && !deleted && err == nil; i++ {
			deleted, err = kinds[i].trim(ctx, tx)
		}
		return err
	})
	return deleted, err
}

// trimFrames may leave partial Frames without their Whole one. Those are never read, and go next.
func trimFrames(ctx context.Context, tx *sql.Tx) (bool, error) {
	deleted, err := collect(ctx, tx, scanMillis, `
		DELETE FROM frames WHERE at_ms IN (SELECT at_ms FROM frames ORDER BY at_ms LIMIT (SELECT count(*) / 8 + 1 FROM frames)) RETURNING at_ms`)
	return len(deleted) > 0, err
}

// isEvidence holds for the Instances that a finding may need after a restart: those that have one, and the last
// that a source listed.
const isEvidence = `((id, proxy) IN (SELECT id, proxy FROM findings WHERE last_seen_ms IS NULL OR interrupted) OR
	(proxy, saved_ms) IN (SELECT proxy, max(saved_ms) FROM instances INDEXED BY instances_by_state WHERE proxy != '' GROUP BY proxy))`

// trimInstances deletes gone Instances first, then listed ones. Evidence goes last, since it is never saved again.
func trimInstances(ctx context.Context, tx *sql.Tx) (bool, error) {
	for _, condition := range []string{isGone + ` = 1 AND NOT ` + isEvidence, isGone + ` = 0`, isGone + ` = 1`} {
		deleted, err := collect(ctx, tx, scanMillis, `
			DELETE FROM instances WHERE rowid IN (
				SELECT rowid FROM instances INDEXED BY instances_by_state WHERE `+condition+` ORDER BY saved_ms
				LIMIT (SELECT count(*) / 8 + 1 FROM instances)
			) RETURNING saved_ms`)
		if err != nil {
			return false, err
		} else if len(deleted) > 0 {
			return true, noteTrimmed(ctx, tx, "instances", slices.Max(deleted)+1)
		}
	}
	return false, nil
}

// trimEvents deletes the findings that ended in the same time too. It goes by bursts, since some old events stay.
func trimEvents(ctx context.Context, tx *sql.Tx) (bool, error) {
	last, err := collect(ctx, tx, scanMillis, `SELECT at_ms FROM bursts ORDER BY at_ms LIMIT 1 OFFSET (SELECT count(*) / 8 FROM bursts)`)
	if len(last) == 0 {
		return false, err
	}
	if _, err := tx.ExecContext(ctx, pruneEvents, last[0]+1); err != nil {
		return false, err
	}
	// A host whose clock is wrong may date an Xid after events that have yet to come.
	polled, err := firstRow(collect(ctx, tx, scanMillis, `SELECT coalesce(max(last_poll_ms), 0) FROM sessions`))
	if err != nil {
		return false, err
	}
	return true, noteTrimmed(ctx, tx, "events", min(last[0], polled)+1)
}

func noteTrimmed(ctx context.Context, tx *sql.Tx, name string, beforeMs int64) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO trimmed VALUES (?1, ?2) ON CONFLICT DO UPDATE SET before_ms = max(before_ms, ?2)`, name, beforeMs)
	return err
}

// Trimmed has the times before which data has been deleted to make room. They are zero if none has.
type Trimmed struct {
	Instances time.Time
	// Events covers past findings too.
	Events time.Time
}

// Trimmed returns what the limit on the size has cost.
func (a *Archive) Trimmed(ctx context.Context) (t Trimmed, err error) {
	_, err = collect(ctx, a.db, func(rows *sql.Rows) (name string, err error) {
		var ms int64
		if err = rows.Scan(&name, &ms); name == "events" {
			t.Events = time.UnixMilli(ms)
		} else {
			t.Instances = time.UnixMilli(ms)
		}
		return name, err
	}, `SELECT name, before_ms FROM trimmed`)
	return t, err
}
