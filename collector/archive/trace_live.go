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
	// joinedKeys is how many of the latest trace ids and join keys are remembered at least, and
	// rejoinedRequests how many requests are read for theirs after a restart.
	joinedKeys       = 100_000
	rejoinedRequests = 20_000
)

const insertInbox = `INSERT INTO inbox VALUES (?)`

// liveStore writes the live requests.
//
// A request's spans come in many exports, and to rewrite it for each would cost far more than to receive them.
// So an export is only appended to the inbox table, and joined to its requests in memory. A flush writes each
// of those requests once and empties the inbox, in one transaction. It runs before every read, and when enough
// is pending. After a restart, the inbox is joined again. Unless it is for a read, a flush leaves the latest
// requests that wait for more spans in the inbox, so that they too are written only once.
type liveStore struct {
	*folder

	mu sync.Mutex
	// index is nil until the first use, so that a process that only imports leaves the inbox to the server.
	index  *spans.Index
	lastID int64
	// These are closed with the database.
	selectRequest, insertInbox *sql.Stmt
	// buffer is reused for each record, and carriedRecord for that of the requests that a flush leaves in the inbox.
	buffer, carriedRecord []byte
	// spare are empty slices for the pieces of new requests.
	spare [][]trace.Piece
	// pending are the requests that have changed since the last flush, and merged those that have become part of another.
	pending map[int64]*pendingRequest
	merged  []int64
	// pendingBytes is how much they have grown since.
	pendingBytes int
	flushedAt    time.Time

	budget budget
	room   roomPlan
	// grown means that requests have been written since room was last made.
	grown bool
	// waiting are the requests that the sampling has passed over, since they may get more spans.
	waiting map[int64]bool
	// slow has the limits above which a request is slow, from the last step of sampling.
	slow measures
	// lastDeleted is the latest request that was deleted for its age. A later one that is missing was sampled out.
	lastDeleted int64
	// sampledAtStartMs is how far an earlier process had sampled the requests.
	sampledAtStartMs int64

	// Readers look at these without mu, so that they do not wait for a file that is locked.
	flushed, failing atomic.Bool
}

func newLiveStore(f *folder) *liveStore {
	return &liveStore{folder: f, pending: map[int64]*pendingRequest{}, waiting: map[int64]bool{}, budget: budget{bytes: math.MaxInt64}}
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
		if err := l.prepareBatch(ctx); err != nil {
			return 0, "", err
		}
		record := l.buffer[:0]
		for ; len(groups) > 0 && l.pendingBytes < l.budget.batchBytes(); groups = groups[1:] {
			group := groups[0]
			if kept, err := l.join(ctx, group, assemble); kept {
				record = spans.Append(record, group)
			} else if _, isRefusal := errors.AsType[refusal](err); isRefusal {
				refused, why = refused+len(group), fmt.Sprintf("trace %s: %v", group[0].TraceID, err)
			} else if err != nil {
				return 0, "", err
			}
		}
		l.flushed.Store(false)
		if l.buffer = record; len(record) == 0 {
			continue
		}
		// If this fails, the sender sends again what is in memory already, which does no harm.
		if err := l.appendToInbox(ctx, record); err != nil {
			return 0, "", err
		}
	}
	return refused, why, nil
}

// prepareBatch returns once more may be pending.
func (l *liveStore) prepareBatch(ctx context.Context) error {
	if l.pendingBytes >= l.budget.batchBytes() {
		if err := l.flush(ctx, l.budget.carriedBytes()); err != nil {
			return err
		}
	}
	return l.makeRoom(ctx)
}

// startBatch leaves only some requests pending.
func (l *liveStore) startBatch(carried map[int64]*pendingRequest) {
	l.pending, l.merged, l.pendingBytes = carried, nil, 0
	if len(carried) == 0 {
		l.flushedAt = time.Now()
	}
}

// flush writes the pending requests. Of those that wait for more spans, up to carry bytes stay in the inbox.
func (l *liveStore) flush(ctx context.Context, carry int) error {
	if err := l.resume(ctx); err != nil || l.pendingBytes+len(l.pending) == 0 {
		l.flushed.Store(err == nil)
		return err
	}
	ids, carried := slices.Sorted(maps.Keys(l.pending)), map[int64]*pendingRequest{}
	var bytes int64
	for _, id := range slices.Backward(ids) {
		request := l.pending[id]
		if bytes += int64(request.bytes); !request.stored && request.bytes <= carry && spans.MayGoOn(request.pieces) {
			carried[id], carry = request, carry-request.bytes
		}
	}
	if bytes > l.budget.bytes/7 { // large requests would not fit beside a full log
		l.main.emptyLog(ctx)
	}
	err := l.commit(ctx, func(w *liveWriter) {
		w.exec(`PRAGMA cache_size = -8192`) // KiB: all that a flush changes, so that no page is written twice
		w.exec(`DELETE FROM inbox`)
		w.deleteRequests(l.merged)
		inbox := l.carriedRecord[:0]
		for _, id := range ids {
			request := l.pending[id]
			if carried[id] != nil {
				inbox = spans.Append(inbox, request.pieces)
				continue
			}
			row := rowOf(request.pieces)
			l.buffer = spans.Append(l.buffer[:0], request.pieces)
			w.store(storedRequest{
				id: id, keptMs: request.keptMs, weight: request.weight, replaces: request.stored,
				mayGoOn: spans.MayGoOn(request.pieces), spans: l.buffer, row: row,
			})
		}
		if l.carriedRecord = inbox; len(inbox) > 0 {
			w.exec(insertInbox, inbox)
		}
	})
	if err != nil {
		return err
	}
	for _, id := range ids {
		if carried[id] == nil {
			l.recycle(l.pending[id])
		}
	}
	l.stopWaiting(ids)
	l.stopWaiting(l.merged)
	l.startBatch(carried)
	l.grown = true
	l.flushed.Store(len(carried) == 0)
	return nil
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
		_ = l.flush(context.WithoutCancel(ctx), 0)
	}
}
