package archive

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/internal/spans"
	"servescope/collector/trace"
)

// Add stores whole requests. It ignores one that is stored already, unless that has failed since. Their age
// counts from their start, so that reading an old log again does not renew them.
func (t *Traces) Add(ctx context.Context, rows []*trace.Row) error {
	l := t.writer
	l.mu.Lock()
	defer l.mu.Unlock()
	ctx = context.WithoutCancel(ctx)
	if err := l.resume(ctx); err != nil {
		return err
	}
	const rowBytes = 4000
	for batch := range slices.Chunk(rows, max(1, l.budget.batchBytes()/rowBytes)) {
		if err := l.commit(ctx, func(w *liveWriter) {
			for _, row := range batch {
				l.add(w, row)
			}
		}); err != nil {
			return err
		}
		l.grown = true
		if err := l.makeRoom(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (l *liveStore) add(w *liveWriter, row *trace.Row) {
	identity := identityOf(row)
	stored := storedRequest{keptMs: min(time.Now().UnixMilli(), row.Start.Time().UnixMilli()), row: row}
	if known := query(w, scanValue[int64], `SELECT request FROM clues WHERE clue = ?`, identity); len(known) == 0 {
		if row.Error() == "" && stored.keptMs <= l.sampledAtStartMs {
			return // a log is read again after a restart, and another request stands for this one
		}
		l.lastID++
		stored.id = l.lastID
		w.exec(`INSERT INTO clues VALUES (?, ?, 0, 0)`, identity, stored.id)
	} else if row.Error() != "" && len(query(w, scanValue[int], `SELECT 1 FROM visits WHERE request = ? AND error = ''`, known[0])) > 0 {
		stored.id, stored.replaces = known[0], true
	} else {
		return
	}
	stored.record = sql.NullString{String: w.encode(row), Valid: true}
	w.store(stored)
}

// identityOf goes by the Span's ID for a request that is only an instant, since its time is an estimate.
func identityOf(row *trace.Row) string {
	if len(row.Spans) == 1 && row.Spans[0].Kind == trace.Instant {
		return fmt.Sprintf("instant %q %q %q", row.Name, row.Label, row.Spans[0].ID)
	}
	return fmt.Sprintf("row %q %q %d", row.Name, row.Label, row.Start)
}

// commit runs a transaction.
func (l *liveStore) commit(ctx context.Context, work func(*liveWriter)) error {
	err := l.write(ctx, func(tx *sql.Tx) error {
		w := liveWriter{ctx: ctx, tx: tx, prepared: map[string]*sql.Stmt{}}
		work(&w)
		return w.err
	})
	return l.afterWrite(ctx, err)
}

// appendToInbox is one statement, since to begin and commit a transaction would cost as much again.
func (l *liveStore) appendToInbox(ctx context.Context, record []byte) error {
	err := l.main.unwritable
	if err == nil {
		l.writing.Lock()
		_, err = l.insertInbox.ExecContext(ctx, record)
		l.writing.Unlock()
	}
	return l.afterWrite(ctx, classify(err))
}

// afterWrite keeps the write-ahead log within its part of the budget, and returns the write's error.
func (l *liveStore) afterWrite(ctx context.Context, err error) error {
	l.failing.Store(err != nil)
	if fileSize(l.database+"-wal") > l.budget.logBytes() {
		l.main.emptyLog(ctx)
	}
	return err
}

// liveWriter runs statements in a transaction. After the first error, which it keeps in err, it does nothing.
type liveWriter struct {
	ctx context.Context
	tx  *sql.Tx
	// prepared are closed with the transaction.
	prepared map[string]*sql.Stmt
	err      error
}

func (w *liveWriter) exec(query string, args ...any) {
	if w.err == nil && w.prepared[query] == nil {
		w.prepared[query], w.err = w.tx.PrepareContext(w.ctx, query) //nolint:sqlclosecheck // the transaction closes it
	}
	if w.err == nil {
		_, w.err = w.prepared[query].ExecContext(w.ctx, args...)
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

// requestState is what sampling and searching need to know of a request without decoding it.
type requestState int64

const (
	ended requestState = iota
	failed
	unfinished
)

// storedRequest has either a record of its Row or one of its spans.
type storedRequest struct {
	id, keptMs int64
	// weight is 0 until it is sampled.
	weight            int
	replaces, mayGoOn bool
	record            sql.NullString
	spans             []byte
	// row is nil if there is nothing to show yet.
	row *trace.Row
}

// store says OR FAIL to spare SQLite a journal for each statement: any error ends the transaction.
func (w *liveWriter) store(r storedRequest) {
	if r.replaces {
		w.exec(`DELETE FROM visits WHERE request = ?`, r.id)
	}
	state, revision, measured := unfinished, int64(0), measures{}
	if row := r.row; row != nil {
		failure := trace.Clip(row.Error(), spans.VisitErrorBytes)
		if revision, measured = 1, measure(row); failure != "" {
			state = failed
		} else if !r.mayGoOn {
			state = ended
		}
		for i, v := range row.Visits {
			w.exec(`INSERT OR FAIL INTO visits VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
				v.Instance, int64(v.Start), r.id, int64(i), int64(v.Duration), orNull(v.TTFTms), int64(max(1, r.weight)), string(v.Side), row.Name, failure)
		}
	}
	w.exec(`
		INSERT OR FAIL INTO requests (id, kept_ms, revision, record, weight, state, own_ns, ttft_ms, spans) VALUES (?, ?, ?, ?, nullif(?, 0), ?, ?, ?, ?)
		ON CONFLICT DO UPDATE SET revision = revision + excluded.revision, (record, weight, state, own_ns, ttft_ms, spans) =
			(excluded.record, excluded.weight, excluded.state, excluded.own_ns, excluded.ttft_ms, excluded.spans)`,
		r.id, r.keptMs, revision, r.record, int64(r.weight), int64(state), int64(measured.own), measured.ttftMs, r.spans)
}

func orNull(r fleet.Reading) any {
	if v, known := r.Get(); known {
		return v
	}
	return nil
}

func (w *liveWriter) deleteRequests(ids []int64) {
	if len(ids) == 0 {
		return
	}
	list := w.encode(ids)
	w.exec(`DELETE FROM visits WHERE request IN (SELECT value FROM json_each(?))`, list)
	w.exec(`DELETE FROM clues WHERE request IN (SELECT value FROM json_each(?))`, list)
	w.exec(`DELETE FROM requests WHERE id IN (SELECT value FROM json_each(?))`, list)
}
