package library

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"slices"

	"servescope/collector/input"
	"servescope/collector/internal/bench"
	"servescope/collector/internal/files"
	"servescope/collector/run"
)

// headBytes is less than any record, and holds its id or its time.
const headBytes = 200

// parser reads the files of one run.
type parser struct {
	bench.Reader
	tool     *bench.Format
	requests *bench.Requests
	// turn gets a copy of the parsed bytes. It blocks once the run is large, while another large one is in progress.
	turn io.Writer
}

// newParser begins a run. Close its requests.
func newParser(ctx context.Context, tool *bench.Format, scratch files.Scratch, turn io.Writer) parser {
	requests := bench.NewRequests(ctx, scratch)
	return parser{tool.NewReader(requests), tool, requests, turn}
}

// parse reads a file. In the same pass it sets the Original's hashes and size, and copies the content to keep.
func (p parser) parse(meter *input.Meter, file files.File, original run.Original, keep io.Writer) (run.Original, error) {
	hash, seen := sha256.New(), &measure{}
	err := file.Stream(meter, func(content io.Reader) error {
		return files.Tee(content, io.MultiWriter(p.turn, hash, seen, keep), func(tee io.Reader) error {
			return p.Read(original.Format, original.Name, files.Text(tee))
		})
	})
	original.Hash, original.Bytes = hex.EncodeToString(hash.Sum(nil)), seen.bytes
	if slices.Contains(p.tool.Growing, original.Format) {
		original.Head = fmt.Sprintf("%.16x", sha256.Sum256(seen.head))
	}
	return original, err
}

// measure counts what is written to it, and keeps the beginning.
type measure struct {
	bytes int64
	head  []byte
}

func (m *measure) Write(p []byte) (int, error) {
	m.bytes, m.head = m.bytes+int64(len(p)), append(m.head, p[:min(len(p), headBytes-len(m.head))]...)
	return len(p), nil
}
