package run

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"sort"
	"sync"

	"github.com/klauspost/compress/zstd"

	"servescope/collector/run/internal/spill"
	"servescope/collector/trace"
)

// A block ends with the row that brings it to one of these. A trace.Index can list all the rows of one at once.
const blockRows, blockBytes = trace.MaxWindow, 256 << 10

// block locates some consecutive rows of the timeline. It is two zstd frames: their outlines, and then their
// requests. Its fields are exported to be stored.
type block struct {
	// FirstRow counts from 0.
	FirstRow                   int
	Offset                     int64
	OutlineBytes, RequestBytes int
}

// outline is what sorting and counting need of a row.
type outline struct {
	start, end      trace.Stamp
	requests, lanes int
	failed          bool
}

// These fail only on bad options.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(blockBytes))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(2<<30))
		return d
	})
)

func compress(to, content []byte) []byte { return compressor().EncodeAll(content, to) }

func readFrame(from io.ReaderAt, offset int64, size int) ([]byte, error) {
	frame := make([]byte, size)
	if _, err := from.ReadAt(frame, offset); err != nil {
		return nil, err
	}
	content, err := decompressor().DecodeAll(frame, nil)
	if err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	return content, nil
}

// blockWriter takes the rows in order.
type blockWriter struct {
	to     spill.Buffer
	blocks []block
	// written counts the rows in blocks, and pending those in outlines and requests.
	written, pending          int
	outlines, requests, frame []byte
	lastStart                 trace.Stamp
}

// addRequest adds to the row that endRow ends.
func (w *blockWriter) addRequest(place int, r record) {
	w.requests = appendText(binary.AppendVarint(w.requests, int64(place)), r)
}

func (w *blockWriter) endRow(o outline) error {
	for _, v := range [...]int64{int64(o.start - w.lastStart), int64(o.end - o.start), int64(o.requests), int64(o.lanes), int64(flagIf(o.failed, 1))} {
		w.outlines = binary.AppendVarint(w.outlines, v)
	}
	if w.pending, w.lastStart = w.pending+1, o.start; w.pending < blockRows && len(w.requests) < blockBytes {
		return nil
	}
	return w.flush()
}

func (w *blockWriter) flush() error {
	if w.pending == 0 {
		return nil
	}
	w.frame = compress(w.frame[:0], w.outlines)
	b := block{FirstRow: w.written, Offset: w.to.Size(), OutlineBytes: len(w.frame)}
	w.frame = compress(w.frame, w.requests)
	b.RequestBytes = len(w.frame) - b.OutlineBytes
	w.blocks, w.written = append(w.blocks, b), w.written+w.pending
	w.outlines, w.requests, w.pending, w.lastStart = w.outlines[:0], w.requests[:0], 0, 0
	_, err := w.to.Write(w.frame)
	return err
}

func (rs *Records) readFrame(ctx context.Context, offset int64, size int) (decoder, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	content, err := readFrame(rs.blocks, offset, size)
	if err != nil {
		return nil, fmt.Errorf("%w until servescope recompute rebuilds it: %w", ErrUnreadable, err)
	}
	return content, nil
}

func (rs *Records) readOutlines(ctx context.Context, b block) ([]outline, error) {
	rest, err := rs.readFrame(ctx, b.Offset, b.OutlineBytes)
	rows := make([]outline, 0, blockRows)
	for start := trace.Stamp(0); len(rest) > 0; {
		start += trace.Stamp(rest.int())
		rows = append(rows, outline{start: start, end: start + trace.Stamp(rest.int()), requests: rest.int(), lanes: rest.int(), failed: rest.int() != 0})
	}
	return rows, err
}

// eachBlock calls visit with the outlines of every block.
func (rs *Records) eachBlock(ctx context.Context, visit func(block, []outline) error) error {
	for _, b := range rs.digest.Blocks {
		rows, err := rs.readOutlines(ctx, b)
		if err == nil {
			err = visit(b, rows)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// eachRequest calls visit with a block's requests, and their places in the order of starts.
func (rs *Records) eachRequest(ctx context.Context, b block, visit func(place int, r record)) error {
	rest, err := rs.readFrame(ctx, b.Offset+int64(b.OutlineBytes), b.RequestBytes)
	for len(rest) > 0 {
		visit(rest.int(), rest.bytes())
	}
	return err
}

// scan is eachRequest for all blocks.
func (rs *Records) scan(ctx context.Context, visit func(place int, r record)) error {
	for _, b := range rs.digest.Blocks {
		if err := rs.eachRequest(ctx, b, visit); err != nil {
			return err
		}
	}
	return nil
}

// readRows returns the requests of each of a block's rows.
func (rs *Records) readRows(ctx context.Context, b block, outlines []outline) ([][]record, error) {
	all := make([]record, 0, len(outlines))
	if err := rs.eachRequest(ctx, b, func(_ int, r record) { all = append(all, r) }); err != nil {
		return nil, err
	}
	rows := make([][]record, len(outlines))
	for i, o := range outlines {
		rows[i], all = all[:o.requests], all[o.requests:]
	}
	return rows, nil
}

// blockOf returns the block that has a row.
func (rs *Records) blockOf(row int) block {
	blocks := rs.digest.Blocks
	return blocks[sort.Search(len(blocks), func(i int) bool { return blocks[i].FirstRow > row })-1]
}
