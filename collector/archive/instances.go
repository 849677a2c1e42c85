package archive

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"servescope/collector/fleet"
)

// Save stores the Instances as they are at a time, all or none, and logs each whose State differs
// from the last one logged. Unknown is not logged: it is a fact about the source.
func (a *Archive) Save(ctx context.Context, at time.Time, instances []*fleet.Instance) error {
	return a.transact(ctx, func(tx *sql.Tx) error {
		for _, in := range instances {
			record, err := json.Marshal(in)
			if err != nil {
				return fmt.Errorf("encode %q: %w", in.ID, err)
			}
			if _, err := tx.ExecContext(ctx, `INSERT OR REPLACE INTO instances VALUES (?, ?, ?, ?)`,
				in.Proxy, in.ID, at.UnixMilli(), string(record)); err != nil {
				return err
			}
			if in.State == fleet.Unknown {
				continue
			}
			if _, err := tx.ExecContext(ctx, `
				INSERT INTO state_changes SELECT ?1, ?2, ?3, ?4
				WHERE ?4 IS NOT (SELECT state FROM state_changes WHERE id = ?2 AND proxy = ?1 ORDER BY at_ms DESC LIMIT 1)`,
				in.Proxy, in.ID, at.UnixMilli(), string(in.State)); err != nil {
				return err
			}
		}
		return nil
	})
}

// SavedSince returns the Instances that were last saved after a time.
func (a *Archive) SavedSince(ctx context.Context, since time.Time) ([]*fleet.Instance, error) {
	return collect(ctx, a.db, scanInstance, `SELECT record FROM instances WHERE saved_ms > ?`, since.UnixMilli())
}

// Find returns the Instance with this id that was saved last, or nil. An empty proxy means any.
func (a *Archive) Find(ctx context.Context, id, proxy string) (*fleet.Instance, error) {
	found, err := collect(ctx, a.db, scanInstance,
		`SELECT record FROM instances WHERE id = ?1 AND ?2 IN ('', proxy) ORDER BY saved_ms DESC LIMIT 1`, id, proxy)
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

func scanInstance(rows *sql.Rows) (*fleet.Instance, error) {
	var record []byte
	if err := rows.Scan(&record); err != nil {
		return nil, err
	}
	var in fleet.Instance
	return &in, json.Unmarshal(record, &in)
}

// StateChanges returns an Instance's latest changes, newest first.
func (a *Archive) StateChanges(ctx context.Context, key fleet.Key, limit int) ([]fleet.StateChange, error) {
	scan := func(rows *sql.Rows) (fleet.StateChange, error) {
		var ms int64
		var state fleet.State
		err := rows.Scan(&ms, &state)
		return fleet.StateChange{At: time.UnixMilli(ms), State: state}, err
	}
	return collect(ctx, a.db, scan,
		`SELECT at_ms, state FROM state_changes WHERE id = ? AND proxy = ? ORDER BY at_ms DESC LIMIT ?`, key.ID, key.Proxy, limit)
}

// Forget deletes an Instance that turned out to be another one.
func (a *Archive) Forget(ctx context.Context, key fleet.Key) error {
	_, err := a.db.ExecContext(ctx, `
		DELETE FROM instances WHERE id = ?1 AND proxy = ?2;
		DELETE FROM state_changes WHERE id = ?1 AND proxy = ?2`, key.ID, key.Proxy)
	return err
}

// Prune deletes what is older than a time. An Instance that stays keeps its latest state change.
func (a *Archive) Prune(ctx context.Context, before time.Time) error {
	_, err := a.db.ExecContext(ctx, `
		DELETE FROM instances WHERE saved_ms < ?1;
		DELETE FROM state_changes AS old WHERE at_ms < ?1 AND (
			NOT EXISTS (SELECT 1 FROM instances WHERE id = old.id AND proxy = old.proxy) OR
			EXISTS (SELECT 1 FROM state_changes WHERE id = old.id AND proxy = old.proxy AND at_ms > old.at_ms))`,
		before.UnixMilli())
	return err
}
