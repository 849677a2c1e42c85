package archive

import (
	"bytes"
	"context"
	"database/sql"
	"errors"

	"github.com/go-json-experiment/json"

	"servescope/collector/internal/spans"
	"servescope/collector/trace"
)

// resume rebuilds what an earlier process had in memory, once.
func (l *liveStore) resume(ctx context.Context) (err error) {
	if l.index != nil {
		return nil
	}
	l.index = spans.NewIndex(joinedKeys)
	defer func() {
		if err != nil {
			l.index = nil
			l.startBatch(map[int64]*pendingRequest{})
		}
	}()
	if l.selectRequest == nil {
		if l.selectRequest, err = l.main.db.PrepareContext(ctx, `SELECT kept_ms, iif(weight > 1, weight, 0), spans FROM requests WHERE id = ?`); err != nil {
			return err
		}
	}
	if l.insertInbox == nil {
		if l.insertInbox, err = l.main.db.PrepareContext(ctx, insertInbox); err != nil {
			return err
		}
	}
	if err := l.main.db.QueryRowContext(ctx, `SELECT coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'requests'), 0), until_ms FROM sampling`).
		Scan(&l.lastID, &l.sampledAtStartMs); err != nil {
		return err
	}
	if _, err := collect(ctx, l.main.db, l.rejoin, `SELECT id, spans FROM requests WHERE id > ? AND spans IS NOT NULL ORDER BY id`, l.lastID-rejoinedRequests); err != nil {
		return err
	}
	inbox, err := collect(ctx, l.main.db, scanValue[[]byte], `SELECT spans FROM inbox ORDER BY rowid`)
	for _, record := range inbox {
		if err := l.replay(ctx, record); err != nil {
			return err
		}
	}
	return err
}

func (l *liveStore) rejoin(rows *sql.Rows) (id int64, err error) {
	var record sql.RawBytes
	if err := rows.Scan(&id, &record); err != nil {
		return 0, err
	}
	pieces, _ := decodePieces(record) // one damaged request must not stop all others
	l.index.Add(pieces, id)
	return id, nil
}

func (l *liveStore) replay(ctx context.Context, record []byte) error {
	pieces, _ := spans.Decode(record) // as in rejoin
	l.pendingBytes++                  // so that a flush empties the inbox, even if nothing in it is kept
	for _, group := range spans.ByTrace(pieces) {
		if _, err := l.join(ctx, group, spans.Assemble); err != nil && !errors.As(err, new(refusal)) {
			return err
		}
	}
	return nil
}

// decodePieces also reads the JSON of requests that were migrated from version 1.
func decodePieces(record []byte) (pieces []trace.Piece, err error) {
	if !bytes.HasPrefix(record, []byte("[")) {
		return spans.Decode(record)
	}
	err = json.Unmarshal(record, &pieces, recordFormat)
	for i := range pieces {
		spans.SetJoinKeys(&pieces[i])
	}
	return pieces, err
}
