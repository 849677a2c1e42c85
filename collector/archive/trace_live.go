package archive

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"servescope/collector/internal/spanjoin"
	"servescope/collector/trace"
)

// maxLivePieces bounds the cost of a request, which is assembled again each time more of its spans arrive.
const maxLivePieces = 10_000

// Merge adds Pieces to the stored requests, by trace id and by join key, and assembles the requests that
// changed. It drops the Pieces of a request that cannot be assembled, and returns their number and the
// reason. Once it returns, the Pieces survive kill -9.
func (t *Traces) Merge(ctx context.Context, pieces []trace.Piece, assemble trace.Assembler) (refused int, why string, err error) {
	err = t.write(ctx, func(tx *sql.Tx) error {
		for _, pieces := range spanjoin.ByTrace(pieces) {
			w := liveWriter{ctx: ctx, tx: tx}
			w.exec(`SAVEPOINT request`)
			if refusal := w.merge(pieces, assemble); refusal != nil {
				refused, why = refused+len(pieces), fmt.Sprintf("trace %s: %v", pieces[0].TraceID, refusal)
				w.exec(`ROLLBACK TO request`)
			}
			if w.exec(`RELEASE request`); w.err != nil {
				return w.err
			}
		}
		return nil
	})
	return refused, why, err
}

// Add stores whole requests. It ignores one that is stored already, unless that has failed since. Their age
// counts from their start, so that reading an old log again does not renew them.
func (t *Traces) Add(ctx context.Context, rows []*trace.Row) error {
	return t.write(ctx, func(tx *sql.Tx) error {
		w := liveWriter{ctx: ctx, tx: tx}
		for _, row := range rows {
			identity := identityOf(row)
			if stored, known := w.findJoinKey(identity); !known {
				id := w.create(min(time.Now().UnixMilli(), row.Start.Time().UnixMilli()))
				w.saveJoinKey(identity, id, trace.Span{})
				w.store(id, row)
			} else if row.Error() != "" && len(query(&w, scanValue[int], `SELECT 1 FROM visits WHERE request = ? AND error = ''`, stored.request)) > 0 {
				w.store(stored.request, row)
			}
		}
		return w.err
	})
}

// identityOf goes by the Span's ID for a request that is only an instant, since its time is an estimate.
func identityOf(row *trace.Row) string {
	if len(row.Spans) == 1 && row.Spans[0].Kind == trace.Instant {
		return fmt.Sprintf("instant %q %q %q", row.Name, row.Label, row.Spans[0].ID)
	}
	return fmt.Sprintf("row %q %q %d", row.Name, row.Label, row.Start)
}

// liveWriter runs statements in a transaction. After the first error, which it keeps in err, it does nothing.
type liveWriter struct {
	ctx context.Context
	tx  *sql.Tx
	err error
}

func (w *liveWriter) exec(query string, args ...any) {
	if w.err == nil {
		_, w.err = w.tx.ExecContext(w.ctx, query, args...)
	}
}

func (w *liveWriter) encode(v any) (record string) {
	if w.err == nil {
		record, w.err = encode(v)
	}
	return record
}

func query[T any](w *liveWriter, scan func(*sql.Rows) (T, error), query string, args ...any) (found []T) {
	if w.err == nil {
		found, w.err = collect(w.ctx, w.tx, scan, query, args...)
	}
	return found
}

// merge stores the Pieces of one trace id. If it returns an error, the caller must roll them back.
func (w *liveWriter) merge(pieces []trace.Piece, assemble trace.Assembler) error {
	id := w.requestOf(pieces)
	for _, p := range pieces {
		if p.Step {
			for _, earlier := range query(w, scanJSON[trace.Piece], `SELECT record FROM pieces WHERE request = ? AND id = ?`, id, p.ID) {
				earlier.Absorb(p)
				p = earlier
			}
		}
		w.exec(`INSERT OR REPLACE INTO pieces VALUES (?, ?, ?)`, id, p.ID, w.encode(p))
	}
	// Per-step spans arrive by the thousand, usually before their parent, so assembling waits for the parent.
	onlySteps := !slices.ContainsFunc(pieces, func(p trace.Piece) bool { return !p.Step })
	if onlySteps && len(query(w, scanValue[int], `SELECT 1 FROM pieces WHERE request = ? AND id = ?`, id, pieces[0].Parent)) == 0 {
		return nil
	}
	all := query(w, scanJSON[trace.Piece], `SELECT record FROM pieces WHERE request = ? LIMIT ?`, id, maxLivePieces+1)
	if len(all) == 0 {
		return nil
	} else if len(all) > maxLivePieces {
		return fmt.Errorf("it has more than the limit of %d spans", maxLivePieces)
	}
	row, err := assemble(all)
	if err == nil {
		w.store(id, row)
	}
	return err
}

type joinMatch struct {
	request    int64
	start, end trace.Stamp
}

func (w *liveWriter) findJoinKey(key string) (joinMatch, bool) {
	found := query(w, func(rows *sql.Rows) (c joinMatch, err error) {
		err = rows.Scan(&c.request, &c.start, &c.end)
		return c, err
	}, `SELECT request, start_ns, end_ns FROM clues WHERE clue = ?`, key)
	if len(found) == 0 {
		return joinMatch{}, false
	}
	return found[0], true
}

func (w *liveWriter) saveJoinKey(key string, request int64, seen trace.Span) {
	w.exec(`INSERT OR REPLACE INTO clues VALUES (?, ?, ?, ?)`, key, request, seen.Start, seen.End)
}

func (w *liveWriter) create(keptMs int64) int64 {
	for _, id := range query(w, scanValue[int64], `INSERT INTO requests (kept_ms) VALUES (?) RETURNING id`, keptMs) {
		return id
	}
	return 0
}

// requestOf finds or creates the request for the Pieces of one trace id. If their join keys match other
// requests, those are merged under the oldest id.
func (w *liveWriter) requestOf(pieces []trace.Piece) int64 {
	traceKey := "trace " + pieces[0].TraceID
	own, known := w.findJoinKey(traceKey)
	id := own.request
	if !known {
		id = w.create(time.Now().UnixMilli())
		w.saveJoinKey(traceKey, id, trace.Span{})
	}
	for _, p := range pieces {
		for _, key := range p.Clues {
			if c, ok := w.findJoinKey(key); !ok || !p.Near(c.start, c.end) || c.request != id && w.hasRoleOf(c.request, p) {
				w.saveJoinKey(key, id, p.Span)
			} else if c.request != id {
				w.exec(`
					UPDATE OR IGNORE pieces SET request = ?1 WHERE request = ?2;
					UPDATE clues SET request = ?1 WHERE request = ?2;
					DELETE FROM requests WHERE id = ?2`, min(id, c.request), max(id, c.request))
				id = min(id, c.request)
			}
		}
	}
	return id
}

// hasRoleOf reports whether a request has a span like p already, so that their join key is an id used again.
func (w *liveWriter) hasRoleOf(request int64, p trace.Piece) bool {
	return slices.ContainsFunc(query(w, scanJSON[trace.Piece], `SELECT record FROM pieces WHERE request = ?`, request), func(other trace.Piece) bool {
		return other.Family() == p.Family() && other.Side == p.Side
	})
}

func (w *liveWriter) store(id int64, row *trace.Row) {
	w.exec(`UPDATE requests SET revision = revision + 1, record = ? WHERE id = ?`, w.encode(row), id)
	w.exec(`DELETE FROM visits WHERE request = ?`, id)
	for _, v := range row.Visits {
		var ttft sql.NullFloat64
		ttft.Float64, ttft.Valid = v.TTFTms.Get()
		w.exec(`INSERT INTO visits VALUES (?, ?, ?, ?, ?, ?, ?, ?)`, id, row.Name, row.Error(), v.Instance, v.Side, v.Start, v.Duration, ttft)
	}
}

// Prune deletes the live requests that came before a time, and then the oldest until the rest take at most
// maxBytes. It uses short transactions, so that it does not block exports. It deletes no import.
func (t *Traces) Prune(ctx context.Context, before time.Time, maxBytes int64) error {
	const step = 64
	for deleted := true; deleted; {
		err := t.write(ctx, func(tx *sql.Tx) error {
			var used int64
			if err := tx.QueryRowContext(ctx, `
				SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size`).Scan(&used); err != nil {
				return err
			}
			ids, err := collect(ctx, tx, scanValue[int64], `
				DELETE FROM requests WHERE id IN (SELECT id FROM requests ORDER BY kept_ms LIMIT ?) AND (kept_ms < ? OR ?) RETURNING id`,
				step, before.UnixMilli(), used > maxBytes)
			deleted = len(ids) > 0
			return err
		})
		if err != nil {
			return err
		}
	}
	return t.removeUnlisted(ctx)
}
