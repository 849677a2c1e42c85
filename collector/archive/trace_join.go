package archive

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"servescope/collector/internal/spans"
	"servescope/collector/trace"
)

// maxLivePieces bounds the cost of one request.
const maxLivePieces = 10_000

type pendingRequest struct {
	pieces []trace.Piece
	keptMs int64
	// bytes is the spans.Size of the pieces, or 0 while they are as in the file.
	bytes int
	// weight is set if it stands for others.
	weight int
	// stored means that the requests table has an earlier form of it.
	stored bool
}

func (l *liveStore) newRequest() *pendingRequest {
	request := &pendingRequest{keptMs: time.Now().UnixMilli()}
	if last := len(l.spare) - 1; last >= 0 {
		request.pieces, l.spare = l.spare[last], l.spare[:last]
	}
	return request
}

// recycle takes the slice of a request that is no longer pending. To grow new ones is a quarter of all allocation.
func (l *liveStore) recycle(request *pendingRequest) {
	const maxSpare, maxSparePieces = 1024, 32
	if len(l.spare) < maxSpare && cap(request.pieces) <= maxSparePieces {
		clear(request.pieces)
		l.spare = append(l.spare, request.pieces[:0])
	}
}

// rowOf returns nil while there is nothing to show.
func rowOf(pieces []trace.Piece) *trace.Row {
	if spans.OnlySteps(pieces) {
		return nil
	}
	row, _ := spans.Assemble(pieces) // extend refuses what fails
	return row
}

// refusal is why a request cannot take some spans. To send them again would not help.
type refusal struct{ error }

// join adds the Pieces of one trace id to their request, in memory. It reports whether they are kept.
//
// Spans that come after the sampling count for their request's whole group if it was kept, and are dropped if not.
// If they show a failure or slowness, the request stands for itself from then on, whether it was kept or not.
// Either way every member of a group is treated alike, so the estimates stay unbiased.
func (l *liveStore) join(ctx context.Context, group []trace.Piece, assemble trace.Assembler) (kept bool, err error) {
	ids := l.index.Find(group)
	var request *pendingRequest
	added, wasPending := group, 0
	for i, id := range ids {
		found, err := l.load(ctx, id)
		switch {
		case err != nil:
			return false, err
		case found == nil:
			continue
		case i == 0:
			request = found
		default:
			added = slices.Concat(found.pieces, added)
		}
		wasPending += found.bytes
	}
	sampledOut := request == nil && len(ids) > 0 && ids[0] > l.lastDeleted
	standsAlone := (sampledOut || request != nil && request.weight > 0) && l.isNotable(added)
	if sampledOut && !standsAlone {
		l.link(group, ids)
		l.pendingBytes += len(ids) - 1 // for a flush to delete the others
		return false, nil
	}
	isNew := request == nil
	if isNew {
		request = l.newRequest()
	}
	if err := l.extend(request, added, assemble); err != nil {
		return false, refusal{err}
	}
	if standsAlone {
		request.weight = 0
	}
	if isNew {
		l.lastID++
		ids = slices.Insert(ids, 0, l.lastID)
	}
	l.link(group, ids)
	l.pending[ids[0]] = request
	l.pendingBytes += max(request.bytes-wasPending, spans.Size(group)) // what a flush writes, or else the inbox
	return true, nil
}

// link makes the first of some requests that of the Pieces, and of the other requests.
func (l *liveStore) link(group []trace.Piece, ids []int64) {
	l.index.Add(group, ids[0], ids[1:]...)
	for _, id := range ids[1:] {
		request := l.pending[id]
		if request == nil || request.stored {
			l.merged = append(l.merged, id)
		}
		if request != nil {
			l.recycle(request)
			delete(l.pending, id)
		}
	}
}

// isNotable reports whether Pieces would be kept from the sampling on their own.
func (l *liveStore) isNotable(pieces []trace.Piece) bool {
	if slices.ContainsFunc(pieces, func(p trace.Piece) bool { return p.Error != "" }) {
		return true
	}
	row := rowOf(slices.Clone(pieces))
	return row != nil && l.slow.exceededBy(measure(row))
}

// extend adds Pieces to a request, or leaves it as it is and says why.
func (l *liveStore) extend(request *pendingRequest, added []trace.Piece, assemble trace.Assembler) error {
	limit := l.budget.requestBytes()
	if bytes := spans.Size(request.pieces, added); bytes <= limit && spans.SurelyAssembles(request.pieces, added) {
		request.pieces, request.bytes = spans.Combine(request.pieces, added), bytes
		return nil
	}
	all := spans.Combine(slices.Clone(request.pieces), added)
	bytes := spans.Size(all)
	if max(bytes, spans.Size(added)) > limit {
		return fmt.Errorf("its spans are larger than the limit of %d KiB for one request, which grows with --retention-size", limit>>10)
	}
	if len(all) > maxLivePieces {
		return fmt.Errorf("it has more than the limit of %d spans", maxLivePieces)
	}
	if _, err := assemble(all); err != nil {
		return err
	}
	request.pieces, request.bytes = all, bytes
	return nil
}

// load returns a request from memory or from the file, or nil if it has been deleted.
func (l *liveStore) load(ctx context.Context, id int64) (*pendingRequest, error) {
	if request := l.pending[id]; request != nil {
		return request, nil
	}
	request := &pendingRequest{stored: true}
	var record []byte
	err := l.selectRequest.QueryRowContext(ctx, id).Scan(&request.keptMs, &request.weight, &record)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil //nolint:nilnil // that is not a fault
	} else if err != nil {
		return nil, err
	}
	if request.pieces, err = decodePieces(record); err != nil {
		return nil, refusal{err}
	}
	return request, nil
}
