package archive

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// stateKinds are the events that change an Instance's state, as an SQL list.
const stateKinds = `('` + string(fleet.Joined+`', '`+fleet.WentStale+`', '`+fleet.Recovered+`', '`+fleet.Vanished) + `')`

// Poll is what one poll adds to the archive.
type Poll struct {
	// Session is the time of the server's first poll.
	Session, At time.Time
	// Events may repeat those of earlier Polls. Duplicates are stored once.
	Events []fleet.Event
	// Findings are those that began, got worse or ended.
	Findings []FindingRecord
}

// Record stores a Poll, all or none.
func (a *Archive) Record(ctx context.Context, p Poll) error {
	return a.write(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `INSERT OR REPLACE INTO sessions VALUES (?, ?)`, p.Session.UnixMilli(), p.At.UnixMilli()); err != nil {
			return err
		}
		if err := saveFindings(ctx, tx, p.Findings); err != nil {
			return err
		}
		var instants []int64
		err := executeEach(ctx, tx, `INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?, ?)`, p.Events, func(e fleet.Event) ([]any, error) {
			instants = append(instants, e.At.UnixMilli())
			return []any{e.Place.Instance.ID, e.Place.Instance.Proxy, e.At.UnixMilli(), string(e.Kind), e.Place.Name, e.Detail, int(e.Severity)}, nil
		})
		if err != nil {
			return err
		}
		return countBursts(ctx, tx, instants)
	})
}

// executeEach runs one statement for each item.
func executeEach[T any](ctx context.Context, tx *sql.Tx, query string, items []T, arguments func(T) ([]any, error)) error {
	if len(items) == 0 {
		return nil
	}
	statement, err := tx.PrepareContext(ctx, query)
	if err != nil {
		return err
	}
	defer statement.Close()
	for _, item := range items {
		args, err := arguments(item)
		if err == nil {
			_, err = statement.ExecContext(ctx, args...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// countBursts rebuilds the bursts table for some instants, so that the cost of marking the fleet's charts
// does not grow with the fleet. In a query with max(), SQLite takes the other columns from the row with the
// maximum.
func countBursts(ctx context.Context, tx *sql.Tx, instants []int64) error {
	slices.Sort(instants)
	for _, ms := range slices.Compact(instants) {
		if _, err := tx.ExecContext(ctx, `
			DELETE FROM bursts WHERE at_ms = ?1;
			INSERT INTO bursts SELECT at_ms, kind, count(*), max(severity), id, proxy, place, detail FROM events WHERE at_ms = ?1 GROUP BY kind`, ms); err != nil {
			return err
		}
	}
	return nil
}

// Period is the time from From to To, both included.
type Period struct{ From, To time.Time }

// Bursts returns the Events of one Place, or with the zero Place those of the whole fleet, in time
// order. Those of one Kind within one step make one Burst.
func (a *Archive) Bursts(ctx context.Context, of fleet.Place, p Period, step time.Duration) ([]fleet.Burst, error) {
	args := []any{p.From.UnixMilli(), p.To.UnixMilli(), step.Milliseconds()}
	source := `sum(events) FROM bursts WHERE`
	if of != (fleet.Place{}) {
		source = `count(*) FROM events WHERE id = ?4 AND proxy = ?5 AND place = ?6 AND`
		args = append(args, of.Instance.ID, of.Instance.Proxy, of.Name)
	}
	return collect(ctx, a.db, func(rows *sql.Rows) (b fleet.Burst, err error) {
		b.Event, err = scanEvent(rows, &b.Count)
		return b, err
	}, `SELECT at_ms, id, proxy, place, kind, max(severity), detail, `+source+` at_ms BETWEEN ?1 AND ?2
		GROUP BY at_ms / ?3, kind ORDER BY at_ms`, args...)
}

// Events returns a page of the Events of one Instance, or with the zero Key those of the whole fleet,
// newest first, and how many there are.
func (a *Archive) Events(ctx context.Context, of fleet.Key, p Period, offset, limit int) (events []fleet.Event, total int, err error) {
	args := []any{p.From.UnixMilli(), p.To.UnixMilli()}
	matching := ` FROM events WHERE at_ms BETWEEN ? AND ?`
	if of != (fleet.Key{}) {
		matching, args = matching+` AND id = ? AND proxy = ?`, append(args, of.ID, of.Proxy)
	}
	if err := a.db.QueryRowContext(ctx, `SELECT count(*)`+matching, args...).Scan(&total); err != nil {
		return nil, 0, err
	}
	// Within one poll, the order from oldest to newest is: joining, other changes of state, then everything else.
	events, err = collect(ctx, a.db, func(rows *sql.Rows) (fleet.Event, error) { return scanEvent(rows) },
		`SELECT at_ms, id, proxy, place, kind, severity, detail`+matching+`
		ORDER BY at_ms DESC, id, proxy, kind IN `+stateKinds+`, kind = 'joined', kind LIMIT ? OFFSET ?`, append(args, limit, offset)...)
	return events, total, err
}

func scanEvent(rows *sql.Rows, more ...any) (e fleet.Event, err error) {
	var ms int64
	err = rows.Scan(append([]any{&ms, &e.Place.Instance.ID, &e.Place.Instance.Proxy, &e.Place.Name, &e.Kind, &e.Severity, &e.Detail}, more...)...)
	e.At = time.UnixMilli(ms)
	return e, err
}

func scanMillis(rows *sql.Rows) (ms int64, err error) {
	err = rows.Scan(&ms)
	return ms, err
}

// CurrentStates returns the latest change of state of each Instance that was not gone at the last recorded Poll.
func (a *Archive) CurrentStates(ctx context.Context) ([]fleet.Event, error) {
	return a.lastStateChanges(ctx, `(id, proxy) IN (
		SELECT id, proxy FROM instances INDEXED BY instances_by_state WHERE `+isGone+` = 0 UNION ALL
		SELECT id, proxy FROM instances WHERE saved_ms > (SELECT coalesce(max(last_poll_ms), 0) FROM sessions))`)
}

// lastStateChanges takes WentStale for the later event of an Instance that was stale when it joined.
func (a *Archive) lastStateChanges(ctx context.Context, condition string) ([]fleet.Event, error) {
	return collect(ctx, a.db, func(rows *sql.Rows) (fleet.Event, error) { return scanEvent(rows, new(int64)) },
		`SELECT at_ms, id, proxy, place, kind, severity, detail, max(2 * at_ms + (kind != 'joined')) FROM events
		WHERE kind IN `+stateKinds+` AND `+condition+` GROUP BY id, proxy`)
}

// SessionsAround returns the last server session that began by t, and the first that began after t. Either
// is zero if there is none.
func (a *Archive) SessionsAround(ctx context.Context, t time.Time) (before, after Period, err error) {
	sessions, err := collect(ctx, a.db, func(rows *sql.Rows) (Period, error) {
		var from, to int64
		err := rows.Scan(&from, &to)
		return Period{time.UnixMilli(from), time.UnixMilli(to)}, err
	}, `SELECT started_ms, last_poll_ms FROM sessions WHERE started_ms IN (
		(SELECT max(started_ms) FROM sessions WHERE started_ms <= ?1), (SELECT min(started_ms) FROM sessions WHERE started_ms > ?1))`, t.UnixMilli())
	for _, session := range sessions {
		if session.From.After(t) {
			after = session
		} else {
			before = session
		}
	}
	return before, after, err
}
