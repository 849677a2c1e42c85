package archive

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/gob"
	"iter"
	"slices"

	"servescope/collector/trace"
)

const cachedIndexes = 8

// Trace is a view of an import or of live requests, meant for rendering one page. It needs no closing. The
// Rows that it returns must not be changed.
//
// The Index selects Rows and counts them at a time cursor, Load fetches a selection's window, and
// Row one Row with its text. All is for exports.
type Trace struct {
	trace.Summary
	*trace.Index
	// Unsearched is the ID of the latest request that a Search did not get to, or 0 if it saw them all.
	Unsearched int64
	load       func(ctx context.Context, ids []int64, withText bool) ([]*trace.Row, error)
}

// Load fetches Rows in the order given, without their Text.
func (t *Trace) Load(ctx context.Context, ids []int64) ([]*trace.Row, error) {
	return t.load(ctx, ids, false)
}

// Row loads one Row with its Text. In a live view it finds any request that is still kept.
func (t *Trace) Row(ctx context.Context, id int64) (*trace.Row, error) {
	return firstRow(t.load(ctx, []int64{id}, true))
}

// All yields the Rows that pass a Query's filter, in its order, holding one window at a time.
func (t *Trace) All(ctx context.Context, q trace.Query) iter.Seq2[*trace.Row, error] {
	return func(yield func(*trace.Row, error) bool) {
		q.Limit = trace.MaxWindow
		matching := t.Select(q).Matching
		for q.Offset = 0; q.Offset < matching; q.Offset += q.Limit {
			rows, err := t.Load(ctx, t.Select(q).IDs)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, row := range rows {
				if !yield(row, nil) {
					return
				}
			}
		}
	}
}

// Imported returns a view of an import. Its Index is read on first use and then cached.
func (t *Traces) Imported(ctx context.Context, id string) (*Trace, error) {
	summary, err := t.Summary(ctx, id)
	if err != nil {
		return nil, err
	}
	file, err := firstRow(collect(ctx, t.main.db, scanValue[string], `SELECT file FROM imports WHERE id = ?`, id))
	if err != nil {
		return nil, err
	}
	index, err := t.index(ctx, file)
	if err != nil {
		return nil, err
	}
	return &Trace{Summary: summary, Index: index, load: func(ctx context.Context, ids []int64, withText bool) ([]*trace.Row, error) {
		return t.importedRows(ctx, file, ids, withText)
	}}, nil
}

const readOnly = "mode=ro&immutable=1"

func (t *Traces) index(ctx context.Context, file string) (*trace.Index, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if index := t.indexes[file]; index != nil {
		return index, nil
	}
	db, err := t.openImport(file, readOnly)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	stored, err := firstRow(collect(ctx, db, scanValue[[]byte], `SELECT gob FROM entries`))
	if err != nil {
		return nil, err
	}
	var entries []trace.Entry
	if err := gob.NewDecoder(bytes.NewReader(stored)).Decode(&entries); err != nil {
		return nil, err
	}
	if len(t.indexes) == cachedIndexes {
		clear(t.indexes)
	}
	t.indexes[file] = trace.NewIndex(entries)
	return t.indexes[file], nil
}

func (t *Traces) importedRows(ctx context.Context, file string, ids []int64, withText bool) ([]*trace.Row, error) {
	db, err := t.openImport(file, readOnly)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	rows, err := rowsByID(ctx, db, scanRow, "record", "rows", ids)
	if err != nil || !withText {
		return rows, err
	}
	for _, row := range rows {
		if err := db.QueryRowContext(ctx, `SELECT prompt, response, reward FROM texts WHERE id = ?`, row.ID).
			Scan(&row.Text.Prompt, &row.Text.Response, &row.Text.Reward); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// rowsByID scans the id and some more columns of Rows, in the order given.
func rowsByID(ctx context.Context, db *sql.DB, scan func(*sql.Rows) (*trace.Row, error), columns, table string, ids []int64) ([]*trace.Row, error) {
	list, err := encode(ids)
	if err != nil {
		return nil, err
	}
	rows, err := collect(ctx, db, scan, `
		SELECT stored.id, `+columns+` FROM json_each(?) AS wanted CROSS JOIN `+table+` AS stored ON stored.id = wanted.value`, list)
	return slices.DeleteFunc(rows, func(row *trace.Row) bool { return row == nil }), err
}
