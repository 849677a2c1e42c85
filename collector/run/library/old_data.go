package library

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"servescope/collector/internal/bench"
	"servescope/collector/internal/files"
	"servescope/collector/run"
)

// isOldFormat reports whether a file of Data is a gzipped gob that includes the requests. Such a run is
// rebuilt when it is opened, so the file is read only if that fails, as in a read-only folder.
func isOldFormat(name string) bool { return strings.HasSuffix(name, ".gob.gz") }

// batch is some requests of an old file. The first release has them in the Data itself, and no batches.
type batch struct {
	// List is an index of listPhases.
	List     int
	Requests run.Requests
}

// listPhases are those of Data's two lists of Requests, and of Untimed.
var listPhases = []run.Phase{run.Profiling, run.Warmup, run.Profiling}

// maxConverted bounds the requests that are read from an old file. The first release stored them as one value,
// which takes about 600 bytes a request to decode.
const maxConverted = 400_000

// readOld reads a run that has an old file. If that has too many requests, it derives the run from the kept files
// instead, and stores nothing.
func (l *Library) readOld(ctx context.Context, info run.Info) (data *run.Data, err error) {
	turn := l.newLargeTurn(ctx)
	defer turn.release()
	if err := turn.takeIf(isLarge(info)); err != nil {
		return nil, err
	}
	// A summary without requests counts no conversations.
	if client := info.Summary.Client; !client.Conversations.IsKnown() || !client.Requests.AtLeast(maxConverted+1) {
		return l.readStored(ctx, info)
	}
	if scratch := firstWritable(l.runs.Scratch, tempFile); scratch == nil {
		err = errors.New("neither the data folder nor the temporary folder can be written")
	} else if data, _, err = l.derive(ctx, info, scratch, turn, nil); err == nil {
		return data, nil
	}
	return nil, fmt.Errorf("%w: an earlier version stored it with over %d requests, so it must be rebuilt, and that failed: %w", run.ErrUnreadable, maxConverted, err)
}

// convert reads an old file, and derives its Records.
func (l *Library) convert(ctx context.Context, file io.Reader) (*run.Data, error) {
	data, decoder, err := readOutline(file)
	if err != nil {
		return nil, err
	}
	all := bench.NewRequests(ctx, firstWritable(l.runs.Scratch, tempFile))
	defer all.Close()
	for list, requests := range []run.Requests{data.Requests[run.Profiling], data.Requests[run.Warmup], data.Untimed} {
		if err := (batch{list, requests}).moveTo(all); err != nil {
			return nil, err
		}
	}
	data.Requests, data.Untimed = [2]run.Requests{}, nil
	for {
		var next batch
		if err := decoder.Decode(&next); errors.Is(err, io.EOF) {
			return data, all.MoveTo(data)
		} else if err = cmp.Or(err, ctx.Err(), next.moveTo(all)); err != nil {
			return nil, err
		}
	}
}

func (b batch) moveTo(all *bench.Requests) error {
	if b.List < 0 || b.List >= len(listPhases) {
		return errDamaged
	}
	for i, r := range b.Requests {
		if err := all.Add(listPhases[b.List], *r); err != nil {
			return err
		}
		b.Requests[i] = nil
	}
	return nil
}

// firstWritable returns nil, which stands for memory, if none can be written.
func firstWritable(choices ...files.Scratch) func() (*os.File, error) {
	for _, scratch := range choices {
		if file, err := scratch(); err == nil {
			_, err = file.Write([]byte{0}) // a full disk lets an empty file be made
			if errors.Join(err, file.Close()) == nil {
				return scratch
			}
		}
	}
	return nil
}
