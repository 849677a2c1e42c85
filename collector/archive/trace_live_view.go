package archive

import (
	"cmp"
	"context"
	"database/sql"
	"maps"
	"math"
	"slices"

	"github.com/go-json-experiment/json"

	"servescope/collector/internal/spans"
	"servescope/collector/trace"
)

// cachedLiveRows is enough for the latest requests and a few searches.
const cachedLiveRows = 3 * trace.LiveRows

type liveRow struct {
	id, revision int64
	row          *trace.Row
	entry        trace.Entry
}

// Live returns a view of the latest trace.LiveRows requests whose ID is at most until, where 0 means no
// bound. Its Summary covers only those.
func (t *Traces) Live(ctx context.Context, until int64) (*Trace, error) {
	wanted, err := collect(ctx, t.reader(ctx), func(rows *sql.Rows) (r liveRow, err error) {
		err = rows.Scan(&r.id, &r.revision)
		return r, err
	}, `SELECT id, revision FROM requests WHERE id <= ? AND revision > 0 ORDER BY id DESC LIMIT ?`, cmp.Or(until, math.MaxInt64), trace.LiveRows)
	if err != nil {
		return nil, err
	}
	rows, err := t.decode(ctx, wanted)
	return t.liveView(rows), err
}

func indexOf(rows []liveRow) *trace.Index {
	entries := make([]trace.Entry, len(rows))
	for i, r := range rows {
		entries[i] = r.entry
	}
	return trace.NewIndex(entries)
}

// liveView makes a view of requests, given the latest first.
func (t *Traces) liveView(rows []liveRow) *Trace {
	summarizer, byID := trace.NewSummarizer(), make(map[int64]*trace.Row, len(rows))
	for _, r := range slices.Backward(rows) {
		summarizer.Add(r.row)
		byID[r.id] = r.row
	}
	load := func(ctx context.Context, ids []int64, _ bool) ([]*trace.Row, error) {
		loaded := make([]*trace.Row, len(ids))
		for i, id := range ids {
			if loaded[i] = byID[id]; loaded[i] == nil {
				return t.liveRows(ctx, ids)
			}
		}
		return loaded, nil
	}
	return &Trace{Summary: summarizer.Summary(trace.Origin{ID: trace.LiveID}), Index: indexOf(rows), load: load}
}

// decode fills in the wanted requests, from the cache where they have not changed. It leaves out those that
// have been deleted meanwhile.
func (t *Traces) decode(ctx context.Context, wanted []liveRow) ([]liveRow, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	decoded, revisions := make(map[int64]liveRow, len(wanted)), map[int64]int64{}
	for _, w := range wanted {
		if known, ok := t.live[w.id]; ok && known.revision == w.revision {
			decoded[w.id] = known
		} else {
			revisions[w.id] = w.revision
		}
	}
	changed, err := t.liveRows(ctx, slices.Collect(maps.Keys(revisions)))
	for _, row := range changed {
		decoded[row.ID] = liveRow{row.ID, revisions[row.ID], row, row.Entry()}
	}
	if t.live == nil || len(t.live)+len(changed) > cachedLiveRows {
		t.live = map[int64]liveRow{}
	}
	maps.Copy(t.live, decoded)
	rows := make([]liveRow, 0, len(decoded))
	for _, w := range wanted {
		if r, ok := decoded[w.id]; ok {
			rows = append(rows, r)
		}
	}
	return rows, err
}

func (t *Traces) liveRows(ctx context.Context, ids []int64) ([]*trace.Row, error) {
	return rowsByID(ctx, t.main.db, scanLiveRow, "revision, coalesce(weight, 1), record, spans", "requests", ids)
}

// scanLiveRow returns nil for a request that has nothing to show yet.
func scanLiveRow(rows *sql.Rows) (row *trace.Row, err error) {
	var id, revision int64
	var weight int
	var record, ofSpans []byte
	switch err := rows.Scan(&id, &revision, &weight, &record, &ofSpans); {
	case err != nil || revision == 0:
		return nil, err
	case record != nil:
		row = &trace.Row{ID: id, Weight: weight}
		return row, json.Unmarshal(record, row, recordFormat)
	}
	pieces, err := spans.Decode(ofSpans)
	if err != nil {
		return nil, err
	}
	if row, err = spans.Assemble(pieces); err == nil {
		row.ID, row.Weight = id, weight
	}
	return row, err
}
