// Package archive keeps what is not a time series in SQLite: each Instance's last record, events,
// past findings and frames (Archive), request traces (Traces) and benchmark runs (Runs).
package archive

import (
	"context"
	"database/sql"
	"sync"
	"time"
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
	) STRICT;`, `
	CREATE INDEX instances_by_age ON instances (saved_ms);
	CREATE INDEX instances_by_state ON instances (iif(json_valid(record), record ->> 'state' IS 'gone', 0), proxy, saved_ms);
	CREATE TABLE trimmed ( -- see Trimmed
		name      TEXT PRIMARY KEY,
		before_ms INTEGER NOT NULL
	) STRICT;`,
}

// isGone is the first column of instances_by_state, which a query must spell in the same way to use it.
const isGone = `iif(json_valid(record), record ->> 'state' IS 'gone', 0)`

// Archive is one SQLite file. It is safe for concurrent use.
type Archive struct {
	db *sql.DB
	// unwritable is why it was opened for reading only.
	unwritable error
	// keepAlive is an open connection, without which SQLite would drop an in-memory database.
	keepAlive *sql.Conn

	path     string
	maxBytes int64
	// trimming keeps two writers from both making room.
	trimming        sync.Mutex
	rewriteFailedAt time.Time
}

// Open opens or creates the archive at an absolute path and brings its schema up to date. It
// leaves a file of a newer version untouched.
func Open(ctx context.Context, path string) (*Archive, error) {
	return openSchema(ctx, path, migrations)
}
