package archive

import (
	"context"
	"database/sql"
	"time"
)

// BaselinesFile is the name of the store of learnt speeds in a data folder.
const BaselinesFile = "baselines.db"

// A released entry never changes.
var baselineMigrations = []string{`
	CREATE TABLE baselines (
		name     TEXT PRIMARY KEY,
		saved_ms INTEGER NOT NULL,
		model    BLOB NOT NULL -- see package baseline
	) STRICT;
	CREATE INDEX baselines_by_age ON baselines (saved_ms);`,
}

// maxBaselines is how many are kept, those that were saved last. One takes 1 to 8 kB.
const maxBaselines = 30_000

// Baselines keeps what was learnt about each engine's speed. It is safe for concurrent use.
type Baselines struct{ file *Archive }

// OpenBaselines opens or creates the store at an absolute path.
func OpenBaselines(ctx context.Context, path string) (*Baselines, error) {
	file, err := openSchema(ctx, path, baselineMigrations)
	return &Baselines{file}, err
}

// Close closes the file.
func (b *Baselines) Close() error { return b.file.Close() }

type namedBaseline struct {
	name  string
	model []byte
}

// Load returns every baseline, by name.
func (b *Baselines) Load(ctx context.Context) (map[string][]byte, error) {
	rows, err := collect(ctx, b.file.db, func(rows *sql.Rows) (row namedBaseline, err error) {
		err = rows.Scan(&row.name, &row.model)
		return row, err
	}, `SELECT name, model FROM baselines`)
	models := make(map[string][]byte, len(rows))
	for _, row := range rows {
		models[row.name] = row.model
	}
	return models, err
}

// LimitSize makes every later Save delete what was saved longest ago and does not fit into a number of bytes.
func (b *Baselines) LimitSize(bytes int64) { b.file.maxBytes = bytes }

// Save stores some baselines and deletes those that are nil, all or none.
func (b *Baselines) Save(ctx context.Context, at time.Time, models map[string][]byte) error {
	if err := b.file.transact(ctx, func(tx *sql.Tx) (err error) {
		for name, model := range models {
			if model == nil {
				_, err = tx.ExecContext(ctx, `DELETE FROM baselines WHERE name = ?`, name)
			} else {
				_, err = tx.ExecContext(ctx, `INSERT OR REPLACE INTO baselines VALUES (?, ?, ?)`, name, at.UnixMilli(), model)
			}
			if err != nil {
				return err
			}
		}
		_, err = tx.ExecContext(ctx, `DELETE FROM baselines WHERE rowid IN (SELECT rowid FROM baselines ORDER BY saved_ms DESC LIMIT -1 OFFSET ?)`, maxBaselines)
		return err
	}); err != nil {
		return err
	}
	return b.file.keepWithin(ctx, b.file.maxBytes, b.deleteOldest)
}

// deleteOldest begins with the baselines of single Instances, which can inherit that of their class.
func (b *Baselines) deleteOldest(ctx context.Context) (deleted bool, err error) {
	err = b.file.transact(ctx, func(tx *sql.Tx) error {
		times, err := collect(ctx, tx, scanMillis, `DELETE FROM baselines WHERE rowid IN (
			SELECT rowid FROM baselines ORDER BY name NOT LIKE 'instance %', saved_ms LIMIT (SELECT count(*) / 8 + 1 FROM baselines)) RETURNING saved_ms`)
		deleted = len(times) > 0
		return err
	})
	return deleted, err
}
