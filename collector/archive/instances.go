package archive

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"servescope/collector/fleet"
)

// Save stores the Instances as they are at a time, all or none.
func (a *Archive) Save(ctx context.Context, at time.Time, instances []*fleet.Instance) error {
	return a.write(ctx, func(tx *sql.Tx) error {
		for _, in := range instances {
			record, err := json.Marshal(in)
			if err != nil {
				return fmt.Errorf("encode %q: %w", in.ID, err)
			}
			if _, err := tx.ExecContext(ctx, `INSERT OR REPLACE INTO instances VALUES (?, ?, ?, ?)`,
				in.Proxy, in.ID, at.UnixMilli(), string(record)); err != nil {
				return err
			}
		}
		return nil
	})
}

// Recall returns the Instances that were last saved after a time. Of those that are gone, it returns each
// source's latest few, and all that went at the same poll as one of them.
func (a *Archive) Recall(ctx context.Context, since time.Time, gonePerSource int) ([]*fleet.Instance, error) {
	const byState = ` FROM instances INDEXED BY instances_by_state WHERE ` + isGone
	all, err := collect(ctx, a.db, scanInstance, `SELECT record`+byState+` = 0 AND saved_ms > ?`, since.UnixMilli())
	if err != nil {
		return nil, err
	}
	sources, err := collect(ctx, a.db, scanValue[string], `SELECT DISTINCT proxy`+byState+` = 1`)
	for i := 0; i < len(sources) && err == nil; i++ {
		var gone []*fleet.Instance
		gone, err = collect(ctx, a.db, scanInstance, `SELECT record`+byState+` = 1 AND proxy = ?1 AND saved_ms >= max(?2 + 1,
			coalesce((SELECT saved_ms`+byState+` = 1 AND proxy = ?1 ORDER BY saved_ms DESC LIMIT 1 OFFSET ?3 - 1), 0))`,
			sources[i], since.UnixMilli(), gonePerSource)
		all = append(all, gone...)
	}
	return all, err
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

// Forget deletes an Instance with its events and findings. It is for a placeholder that has since matched a
// real Instance.
func (a *Archive) Forget(ctx context.Context, key fleet.Key) error {
	return a.transact(ctx, func(tx *sql.Tx) error {
		instants, err := collect(ctx, tx, scanMillis, `DELETE FROM events WHERE id = ? AND proxy = ? RETURNING at_ms`, key.ID, key.Proxy)
		if err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `
			DELETE FROM instances WHERE id = ?1 AND proxy = ?2;
			DELETE FROM findings WHERE id = ?1 AND proxy = ?2`, key.ID, key.Proxy); err != nil {
			return err
		}
		return countBursts(ctx, tx, instants)
	})
}

// Prune deletes what is older than a time.
func (a *Archive) Prune(ctx context.Context, before time.Time) error {
	return a.exec(ctx, `
		DELETE FROM instances WHERE saved_ms < ?1;
		DELETE FROM sessions WHERE last_poll_ms < ?1;`+pruneEvents, before.UnixMilli())
}

// pruneEvents leaves an Instance that stays its latest change of state, so that it does not join a second
// time after a restart.
const pruneEvents = `
	DELETE FROM findings WHERE last_seen_ms < ?1;
	DELETE FROM bursts WHERE at_ms < ?1;
	DELETE FROM events AS old WHERE at_ms < ?1 AND (
		kind NOT IN ` + stateKinds + ` OR
		NOT EXISTS (SELECT 1 FROM instances WHERE id = old.id AND proxy = old.proxy) OR
		EXISTS (SELECT 1 FROM events WHERE id = old.id AND proxy = old.proxy AND at_ms > old.at_ms AND kind IN ` + stateKinds + `))`
