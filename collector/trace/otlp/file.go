package otlp

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"servescope/collector/internal/spans"
	"servescope/collector/trace"
	"servescope/collector/trace/pyjson"
)

// maxFileSpans bounds memory: all of a file's spans are held until its end, because any two may belong to
// one request.
const maxFileSpans = 1_000_000

// ReadFile calls add for each request in OTLP JSON: one export, a list of them, or several in a row, as the
// collector's file exporter writes them.
func ReadFile(r io.Reader, add func(*trace.Row) error) error {
	file := fileSpans{position: map[[2]string]int{}}
	if err := pyjson.Records(r, file.addExport); err != nil {
		return err
	}
	for _, request := range groupRequests(file.pieces) {
		row, err := spans.Assemble(request)
		if err != nil {
			return fmt.Errorf("trace %s: %w", request[0].TraceID, err)
		}
		if err := add(row); err != nil {
			return err
		}
	}
	return nil
}

// fileSpans collects the spans of a file, each once.
type fileSpans struct {
	exports int
	pieces  []trace.Piece
	// position is by trace id and span id.
	position map[[2]string]int
}

func (f *fileSpans) addExport(export jsontext.Value) error {
	f.exports++
	traces, err := unmarshalJSON(export)
	if err != nil {
		return fmt.Errorf("export %d: %w", f.exports, err)
	}
	found, invalid := flattenExport(traces, "", nil)
	if invalid > 0 {
		return fmt.Errorf("%d of its spans lack a trace id, a span id or a start time", invalid)
	}
	for _, p := range found {
		if i, ok := f.position[[2]string{p.TraceID, p.ID}]; ok {
			f.pieces[i].Absorb(p)
		} else {
			f.position[[2]string{p.TraceID, p.ID}], f.pieces = len(f.pieces), append(f.pieces, p)
		}
	}
	if len(f.pieces) > maxFileSpans {
		return fmt.Errorf("it has more than the limit of %d spans", maxFileSpans)
	}
	return nil
}

// groupRequests groups Pieces into requests, in time order.
func groupRequests(all []trace.Piece) [][]trace.Piece {
	slices.SortStableFunc(all, func(a, b trace.Piece) int { return cmp.Compare(a.Start, b.Start) })
	index := spans.NewIndex(math.MaxInt)
	var requests [][]trace.Piece // by their id in the index
	for _, pieces := range spans.ByTrace(all) {
		ids := index.Find(pieces)
		if len(ids) == 0 {
			ids, requests = []int64{int64(len(requests))}, append(requests, nil)
		}
		index.Add(pieces, ids[0], ids[1:]...)
		for _, merged := range ids[1:] {
			pieces, requests[merged] = append(pieces, requests[merged]...), nil
		}
		requests[ids[0]] = append(requests[ids[0]], pieces...)
	}
	return slices.DeleteFunc(requests, func(pieces []trace.Piece) bool { return pieces == nil })
}
