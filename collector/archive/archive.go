// Package archive keeps what is not a time series in SQLite: each Instance's last record, events,
// past findings and frames (Archive), request traces (Traces) and benchmark runs (Runs).
package archive

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"

	_ "modernc.org/sqlite" // registers the driver
)

// migrations[n] takes the schema from version n to n+1. A released entry never changes.
var migrations = []string{`
	CREATE TABLE instances (
		proxy    TEXT NOT NULL,
		id       TEXT NOT NULL,
		saved_ms INTEGER NOT NULL,
		record   TEXT NOT NULL, -- fleet.Instance as JSON
		PRIMARY KEY (id, proxy)
	) STRICT;
	CREATE TABLE sessions ( -- the times in which a server ran
		started_ms   INTEGER PRIMARY KEY,
		last_poll_ms INTEGER NOT NULL
	) STRICT;
	CREATE TABLE events (
		id       TEXT NOT NULL, -- id, proxy and place are a fleet.Place
		proxy    TEXT NOT NULL,
		at_ms    INTEGER NOT NULL,
		kind     TEXT NOT NULL,
		place    TEXT NOT NULL,
		detail   TEXT NOT NULL,
		severity INTEGER NOT NULL,
		PRIMARY KEY (id, proxy, at_ms, kind, place, detail)
	) STRICT, WITHOUT ROWID;
	CREATE INDEX events_in_time ON events (at_ms);
	CREATE TABLE bursts ( -- the count of the events of one instant and kind, and the worst of them
		at_ms    INTEGER NOT NULL,
		kind     TEXT NOT NULL,
		events   INTEGER NOT NULL,
		severity INTEGER NOT NULL,
		id       TEXT NOT NULL,
		proxy    TEXT NOT NULL,
		place    TEXT NOT NULL,
		detail   TEXT NOT NULL,
		PRIMARY KEY (at_ms, kind)
	) STRICT, WITHOUT ROWID;
	CREATE TABLE findings (
		id           TEXT NOT NULL,
		proxy        TEXT NOT NULL,
		place        TEXT NOT NULL,
		rule         TEXT NOT NULL,
		raised_ms    INTEGER NOT NULL,
		last_seen_ms INTEGER, -- NULL while it holds
		interrupted  INTEGER NOT NULL,
		peak_ms      INTEGER NOT NULL,
		severity     INTEGER NOT NULL,
		rules        TEXT NOT NULL, -- its own and its symptoms', each between spaces
		search       TEXT NOT NULL,
		record       TEXT NOT NULL, -- fleet.Finding as JSON
		UNIQUE (id, proxy, place, rule, raised_ms)
	) STRICT;
	CREATE INDEX findings_by_end ON findings (last_seen_ms);
	CREATE TABLE frames (
		at_ms INTEGER PRIMARY KEY,
		whole INTEGER NOT NULL,
		data  BLOB NOT NULL -- see package replay
	) STRICT;`,
}

// Archive is one SQLite file. It is safe for concurrent use.
type Archive struct{ db *sql.DB }

// Open opens or creates the archive at an absolute path and brings its schema up to date. It
// leaves a file of a newer version untouched.
func Open(ctx context.Context, path string) (*Archive, error) {
	return openSchema(ctx, path, migrations)
}

func openSchema(ctx context.Context, path string, migrations []string) (*Archive, error) {
	name := url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(5000)&_pragma=synchronous(NORMAL)&_txlock=immediate"}
	db, err := sql.Open("sqlite", name.String())
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	a := &Archive{db}
	if err := a.migrate(ctx, migrations); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	return a, nil
}

// Close closes the file.
func (a *Archive) Close() error { return a.db.Close() }

func (a *Archive) migrate(ctx context.Context, migrations []string) error {
	err := a.transact(ctx, func(tx *sql.Tx) error {
		var version int
		if err := tx.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version); err != nil {
			return err
		}
		if version > len(migrations) {
			return fmt.Errorf("it has schema version %d, and this servescope reads up to %d: use a newer one", version, len(migrations))
		}
		for ; version < len(migrations); version++ {
			if _, err := tx.ExecContext(ctx, fmt.Sprintf("%s; PRAGMA user_version = %d", migrations[version], version+1)); err != nil {
				return fmt.Errorf("migrate to schema version %d: %w", version+1, err)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	// With a write-ahead log, pages can read while a poll writes.
	_, err = a.db.ExecContext(ctx, "PRAGMA journal_mode = WAL")
	return err
}

func (a *Archive) transact(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := a.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// querier is a database or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// collect runs a query and scans each of its rows.
func collect[T any](ctx context.Context, db querier, scan func(*sql.Rows) (T, error), query string, args ...any) ([]T, error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		one, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, one)
	}
	return all, rows.Err()
}
