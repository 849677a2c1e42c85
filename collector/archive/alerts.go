package archive

import (
	"context"
	"database/sql"
)

// AlertsFile is the name of the store of open alerts and unsent messages in a data folder.
const AlertsFile = "alerts.db"

// A released entry never changes.
var alertMigrations = []string{`
	CREATE TABLE records (
		name   TEXT PRIMARY KEY,
		record BLOB NOT NULL -- see package notify
	) STRICT;`,
}

// Alerts keeps what receivers have been told, and have yet to be told. It is safe for concurrent use.
type Alerts struct{ file *Archive }

// OpenAlerts opens or creates the store at an absolute path.
func OpenAlerts(ctx context.Context, path string) (*Alerts, error) {
	file, err := openSchema(ctx, path, alertMigrations)
	return &Alerts{file}, err
}

// Close closes the file.
func (a *Alerts) Close() error { return a.file.Close() }

// Load returns every record, by name.
func (a *Alerts) Load(ctx context.Context) (map[string][]byte, error) {
	records := map[string][]byte{}
	_, err := collect(ctx, a.file.db, func(rows *sql.Rows) (name string, err error) {
		var record []byte
		if err = rows.Scan(&name, &record); err == nil {
			records[name] = record
		}
		return name, err
	}, `SELECT name, record FROM records`)
	return records, err
}

// Save stores some records and deletes those that are nil, all or none.
func (a *Alerts) Save(ctx context.Context, records map[string][]byte) error {
	err := a.file.transact(ctx, func(tx *sql.Tx) (err error) {
		for name, record := range records {
			if record == nil {
				_, err = tx.ExecContext(ctx, `DELETE FROM records WHERE name = ?`, name)
			} else {
				_, err = tx.ExecContext(ctx, `INSERT OR REPLACE INTO records VALUES (?, ?)`, name, record)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	// Nothing is deleted to make room, but the room of a queue that has been sent is given back.
	const idleBytes = 1 << 20
	return a.file.keepWithin(ctx, idleBytes, func(context.Context) (bool, error) { return false, nil })
}
