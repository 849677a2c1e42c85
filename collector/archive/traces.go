package archive

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"servescope/collector/trace"
)

// traceMigrations are the schema migrations of Traces. The version also covers the imports' files.
var traceMigrations = []string{`
	CREATE TABLE imports (
		id      TEXT PRIMARY KEY,
		file    TEXT NOT NULL,
		summary TEXT NOT NULL -- trace.Summary as JSON
	) STRICT;
	CREATE TABLE requests (
		id       INTEGER PRIMARY KEY AUTOINCREMENT,
		kept_ms  INTEGER NOT NULL, -- retention counts from here
		revision INTEGER NOT NULL DEFAULT 0,
		record   TEXT              -- trace.Row as JSON; null while only steps have come
	) STRICT;
	CREATE INDEX requests_by_age ON requests (kept_ms);
	CREATE TABLE pieces (
		request INTEGER NOT NULL,
		id      TEXT NOT NULL,
		record  TEXT NOT NULL, -- trace.Piece as JSON
		PRIMARY KEY (request, id)
	) STRICT, WITHOUT ROWID;
	CREATE TABLE clues (
		clue     TEXT PRIMARY KEY,
		request  INTEGER NOT NULL,
		start_ns INTEGER NOT NULL,
		end_ns   INTEGER NOT NULL
	) STRICT, WITHOUT ROWID;
	CREATE INDEX clues_of_request ON clues (request);
	CREATE TABLE visits (
		request     INTEGER NOT NULL,
		name        TEXT NOT NULL,
		error       TEXT NOT NULL,
		instance    TEXT NOT NULL,
		side        TEXT NOT NULL,
		start_ns    INTEGER NOT NULL,
		duration_ns INTEGER NOT NULL,
		ttft_ms     REAL
	) STRICT;
	CREATE INDEX visits_of_request ON visits (request);
	CREATE INDEX visits_of_instance ON visits (instance, start_ns, ttft_ms, duration_ns);
	CREATE TRIGGER request_deleted AFTER DELETE ON requests BEGIN
		DELETE FROM pieces WHERE request = old.id;
		DELETE FROM clues WHERE request = old.id;
		DELETE FROM visits WHERE request = old.id;
	END`, `
	DROP TRIGGER request_deleted;
	CREATE TABLE inbox (spans BLOB NOT NULL) STRICT; -- exports that are not in requests yet
	CREATE TABLE sampling (until_ms INTEGER NOT NULL) STRICT;
	INSERT INTO sampling VALUES (0);

	ALTER TABLE requests ADD COLUMN weight INTEGER DEFAULT 1; -- how many it stands for; null until it is sampled
	ALTER TABLE requests ADD COLUMN state INTEGER;            -- a requestState
	ALTER TABLE requests ADD COLUMN own_ns INTEGER;
	ALTER TABLE requests ADD COLUMN ttft_ms REAL;
	ALTER TABLE requests ADD COLUMN spans BLOB;               -- what its Row is assembled from, if it has no record
	CREATE INDEX requests_not_sampled ON requests (id) WHERE weight IS NULL;

	-- The latest requests may get more spans. The records of the others say all that their pieces do.
	UPDATE requests SET spans = (SELECT CAST('[' || group_concat(pieces.record) || ']' AS BLOB) FROM pieces WHERE request = requests.id)
	WHERE id > (SELECT max(id) - 2000 FROM requests);
	DROP TABLE pieces;
	DELETE FROM clues WHERE clue NOT GLOB 'row *' AND clue NOT GLOB 'instant *';

	ALTER TABLE visits RENAME TO old_visits;
	CREATE TABLE visits (
		instance    TEXT NOT NULL,
		start_ns    INTEGER NOT NULL,
		request     INTEGER NOT NULL,
		number      INTEGER NOT NULL, -- tells a request's visits apart
		duration_ns INTEGER NOT NULL,
		ttft_ms     REAL,
		weight      INTEGER NOT NULL,
		side        TEXT NOT NULL,
		name        TEXT NOT NULL,
		error       TEXT NOT NULL,
		PRIMARY KEY (instance, start_ns, request, number)
	) STRICT, WITHOUT ROWID;
	INSERT INTO visits SELECT instance, start_ns, request, rowid, duration_ns, ttft_ms, 1, side, name, error FROM old_visits;
	DROP TABLE old_visits;
	CREATE INDEX visits_of_request ON visits (request)`,
}

// ErrNotFound means that there is no such run or trace, or no such Row in it.
var ErrNotFound = errors.New("no such run, trace or request")

// Traces is a folder of request traces. It is safe for concurrent use, also by several processes.
//
// One SQLite file holds the live requests and the list of imports. Each import has a file of its
// own, which is listed only once it is complete: so a long import neither blocks the receiver nor
// can be seen half done, and deleting it frees its space.
//
// Pages start from List, Imported, Live and the methods about an Instance's visits.
type Traces struct {
	*folder
	writer *liveStore

	mu      sync.Mutex
	indexes map[string]*trace.Index // of the imports viewed lately, by file
	live    map[int64]liveRow       // the requests of the latest live views
}

// OpenTraces opens or creates the folder, and clears away what a killed import left in it.
func OpenTraces(ctx context.Context, dir string) (*Traces, error) {
	f, err := openFolder(ctx, dir, tracesFile, traceMigrations, `SELECT file FROM imports`)
	if err != nil {
		return nil, err
	}
	return &Traces{folder: f, writer: newLiveStore(f), indexes: map[string]*trace.Index{}}, nil
}

// reader returns the database for a read of the live requests.
func (t *Traces) reader(ctx context.Context) *sql.DB {
	t.writer.flushForReader(ctx)
	return t.main.db
}

// List returns the Summaries of the imports, the latest first.
func (t *Traces) List(ctx context.Context) ([]trace.Summary, error) {
	return collect(ctx, t.main.db, scanJSON[trace.Summary], `SELECT summary FROM imports ORDER BY rowid DESC`)
}

// Summary returns the Summary of one import.
func (t *Traces) Summary(ctx context.Context, id string) (trace.Summary, error) {
	return firstRow(collect(ctx, t.main.db, scanJSON[trace.Summary], `SELECT summary FROM imports WHERE id = ?`, id))
}

// Delete removes an import.
func (t *Traces) Delete(ctx context.Context, id string) error {
	var file string
	err := t.writeDurably(ctx, func(tx *sql.Tx) (err error) {
		file, err = firstRow(collect(ctx, tx, scanValue[string], `DELETE FROM imports WHERE id = ? RETURNING file`, id))
		return err
	})
	if err != nil {
		return err
	}
	t.mu.Lock()
	delete(t.indexes, file)
	t.mu.Unlock()
	return remove(filepath.Join(t.dir, file))
}

func firstRow[T any](found []T, err error) (T, error) {
	if err != nil || len(found) == 0 {
		var none T
		if err == nil {
			err = ErrNotFound
		}
		return none, err
	}
	return found[0], nil
}

var recordFormat = json.JoinOptions(jsonv1.FormatDurationAsNano(true), jsontext.AllowInvalidUTF8(true))

func encode(v any) (string, error) {
	record, err := json.Marshal(v, recordFormat)
	return string(record), err
}

func scanValue[T any](rows *sql.Rows) (v T, err error) {
	err = rows.Scan(&v)
	return v, err
}

func scanJSON[T any](rows *sql.Rows) (v T, err error) {
	record, err := scanValue[[]byte](rows)
	if err == nil {
		err = json.Unmarshal(record, &v, recordFormat)
	}
	return v, err
}

// scanRow reads an id and a record.
func scanRow(rows *sql.Rows) (*trace.Row, error) {
	var id int64
	var record []byte
	if err := rows.Scan(&id, &record); err != nil {
		return nil, err
	}
	row := &trace.Row{ID: id}
	return row, json.Unmarshal(record, row, recordFormat)
}
