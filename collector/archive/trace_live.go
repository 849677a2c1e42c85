package archive

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"servescope/collector/internal/spans"
	"servescope/collector/trace"
)

const (
	// maxLivePieces bounds the cost of one request.
	maxLivePieces = 10_000
	// joinedKeys is how many of the latest trace ids and join keys are remembered at least, and
	// rejoinedRequests how many requests are read for theirs after a restart.
	joinedKeys       = 100_000
	rejoinedRequests = 20_000
)

// liveStore writes the live requests.
//
// A request's spans come in many exports, and to rewrite it for each would cost far more than to receive them.
// So an export is only appended to the inbox table, and joined to its requests in memory. A flush writes each
// of those requests once and empties the inbox, in one transaction. It runs before every read, and when enough
// is pending. After a restart, the inbox is joined again.
type liveStore struct {
	*folder

	mu sync.Mutex
	// index is nil until the first use, so that a process that only imports leaves the inbox to the server.
	index  *spans.Index
	lastID int64
	// selectRequest is closed with the database.
	selectRequest *sql.Stmt
	// buffer is reused for each record.
	buffer []byte
	// pending are the requests that have changed since the last flush, and merged those that have become part of another.
	pending      map[int64]*pendingRequest
	merged       []int64
	pendingBytes int
	flushedAt    time.Time

	budget budget
	room   roomPlan
	// grown means that requests have been written since room was last made.
	grown bool
	// sampledAtStartMs is how far an earlier process had sampled the requests.
	sampledAtStartMs int64

	// Readers look at these without mu, so that they do not wait for a file that is locked.
	flushed, failing atomic.Bool
}

type pendingRequest struct {
	pieces []trace.Piece
	keptMs int64
	// stored means that the requests table has an earlier form of it.
	stored bool
}

// row is nil while there is nothing to show.
func (r *pendingRequest) row() *trace.Row {
	if spans.OnlySteps(r.pieces) {
		return nil
	}
	row, _ := spans.Assemble(r.pieces) // Merge has refused what would fail
	return row
}

func newLiveStore(f *folder) *liveStore {
	return &liveStore{folder: f, pending: map[int64]*pendingRequest{}, budget: budget{bytes: math.MaxInt64}}
}

// Merge adds Pieces to the live requests, by trace id and by join key. It drops those that would give a request
// that is too large or that assemble refuses, and returns their number and the reason. Once it returns, the
// Pieces survive kill -9.
func (t *Traces) Merge(ctx context.Context, pieces []trace.Piece, assemble trace.Assembler) (refused int, why string, err error) {
	groups, l := spans.ByTrace(pieces), t.writer
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return 0, "", err
	}
	ctx = context.WithoutCancel(ctx) // memory and the file must stay in step
	if err := l.resume(ctx); err != nil {
		return 0, "", err
	}
	for len(groups) > 0 {
		n, err := l.appendToInbox(ctx, groups)
		if err != nil {
			return 0, "", err
		}
		for _, group := range groups[:n] {
			if err := l.join(ctx, group, assemble); errors.As(err, new(refusal)) {
				refused, why = refused+len(group), fmt.Sprintf("trace %s: %v", group[0].TraceID, err)
			} else if err != nil {
				return 0, "", err
			}
		}
		groups = groups[n:]
	}
	return refused, why, nil
}

// refusal is why a request cannot take some spans. To send them again would not help.
type refusal struct{ error }

// appendToInbox commits as many of the groups as may be pending, at least one, and returns how many that is.
func (l *liveStore) appendToInbox(ctx context.Context, groups [][]trace.Piece) (n int, err error) {
	if l.pendingBytes >= l.budget.batchBytes() {
		if err := l.flush(ctx); err != nil {
			return 0, err
		}
	}
	if err := l.makeRoom(ctx); err != nil {
		return 0, err
	}
	record := l.buffer[:0]
	for ; n < len(groups) && l.pendingBytes+len(record) < l.budget.batchBytes(); n++ {
		if spans.Size(groups[n]) <= l.budget.requestBytes() { // join refuses the others
			record = spans.Append(record, groups[n])
		}
	}
	if l.buffer = record; len(record) == 0 {
		return n, nil
	}
	if err := l.commit(ctx, func(w *liveWriter) { w.exec(`INSERT INTO inbox VALUES (?)`, record) }); err != nil {
		return 0, err
	}
	l.pendingBytes += len(record)
	l.flushed.Store(false)
	return n, nil
}

// join adds the Pieces of one trace id to their request, in memory.
func (l *liveStore) join(ctx context.Context, group []trace.Piece, assemble trace.Assembler) error {
	ids := l.index.Find(group)
	var request *pendingRequest
	added := group
	for i, id := range ids {
		found, err := l.load(ctx, id)
		if err != nil {
			return err
		}
		if i == 0 {
			request = found
		} else {
			added = slices.Concat(found.pieces, added)
		}
	}
	if request == nil {
		request = &pendingRequest{keptMs: time.Now().UnixMilli()}
	}
	if err := l.extend(request, added, assemble); err != nil {
		return refusal{err}
	}
	if len(ids) == 0 {
		l.lastID++
		ids = append(ids, l.lastID)
	}
	l.index.Add(group, ids[0], ids[1:]...)
	l.pending[ids[0]], l.merged = request, append(l.merged, ids[1:]...)
	for _, id := range ids[1:] {
		delete(l.pending, id)
	}
	return nil
}

// extend adds Pieces to a request, or leaves it as it is and says why.
func (l *liveStore) extend(request *pendingRequest, added []trace.Piece, assemble trace.Assembler) error {
	if limit := l.budget.requestBytes(); spans.Size(request.pieces)+spans.Size(added) > limit {
		return fmt.Errorf("its spans are larger than the limit of %d KiB for one request, which grows with --retention-size", limit>>10)
	}
	if spans.SurelyAssembles(request.pieces, added) {
		request.pieces = spans.Combine(request.pieces, added)
		return nil
	}
	all := spans.Combine(slices.Clone(request.pieces), added)
	if len(all) > maxLivePieces {
		return fmt.Errorf("it has more than the limit of %d spans", maxLivePieces)
	}
	if _, err := assemble(all); err != nil {
		return err
	}
	request.pieces = all
	return nil
}

// load returns a request from memory or from the file. It is empty if it has been deleted.
func (l *liveStore) load(ctx context.Context, id int64) (*pendingRequest, error) {
	if request := l.pending[id]; request != nil {
		return request, nil
	}
	request := &pendingRequest{keptMs: time.Now().UnixMilli()}
	var record []byte
	err := l.selectRequest.QueryRowContext(ctx, id).Scan(&request.keptMs, &record)
	if errors.Is(err, sql.ErrNoRows) {
		return request, nil
	} else if err != nil {
		return nil, err
	}
	request.stored, l.pendingBytes = true, l.pendingBytes+len(record)
	if request.pieces, err = decodePieces(record); err != nil {
		return nil, refusal{err}
	}
	return request, nil
}

func (l *liveStore) forgetPending() {
	clear(l.pending)
	l.merged, l.pendingBytes, l.flushedAt = nil, 0, time.Now()
}

// flush writes the pending requests.
func (l *liveStore) flush(ctx context.Context) error {
	if err := l.resume(ctx); err != nil || l.pendingBytes == 0 {
		l.flushed.Store(err == nil)
		return err
	}
	err := l.commit(ctx, func(w *liveWriter) {
		w.exec(`PRAGMA cache_size = -8192`) // KiB: all that a flush changes, so that no page is written twice
		w.exec(`DELETE FROM inbox`)
		w.deleteRequests(l.merged)
		for _, id := range slices.Sorted(maps.Keys(l.pending)) {
			request := l.pending[id]
			l.buffer = spans.Append(l.buffer[:0], request.pieces)
			w.store(storedRequest{id: id, keptMs: request.keptMs, replaces: request.stored, spans: l.buffer, row: request.row()})
		}
	})
	if err == nil {
		l.forgetPending()
		l.grown = true
		l.flushed.Store(true)
	}
	return err
}

// flushForReader lets a read see all that has been acknowledged. If the file cannot be written, the read goes
// on without the pending requests, and Prune reports the cause and tries again.
func (l *liveStore) flushForReader(ctx context.Context) {
	if l.flushed.Load() || l.failing.Load() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.failing.Load() {
		_ = l.flush(context.WithoutCancel(ctx))
	}
}
