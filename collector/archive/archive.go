// Package archive keeps what is not a time series in SQLite: each Instance's last record and the
// changes of its state (Archive), request traces (Traces) and benchmark runs (Runs).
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
	CREATE TABLE state_changes (
		proxy TEXT NOT NULL,
		id    TEXT NOT NULL,
		at_ms INTEGER NOT NULL,
		state TEXT NOT NULL
	) STRICT;
	CREATE INDEX state_changes_of_instance ON state_changes (id, proxy, at_ms);`,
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
