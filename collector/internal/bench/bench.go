// Package bench is what the readers of benchmark results share. Each tool has a package below it that
// declares a [Format], and package format lists them.
package bench

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"servescope/collector/fleet"
	"servescope/collector/run"
	"servescope/collector/trace/pyjson"
)

// Format is the files of one load generator.
type Format struct {
	// Tool is its name.
	Tool string
	// Files are the stored names of its kinds of file. A run's id comes from the first of them that it has.
	Files []string
	// Growing are the Files that are written line by line, and so may be imported before they are complete.
	Growing []string
	// Detect returns the one of Files that begins with head, or "". It also returns any benchmark id there.
	Detect func(head *Head) (file, benchmarkID string)
	// NewReader begins a run, whose requests it adds to the given ones.
	NewReader func(*Requests) Reader
	// Split is set if one file may hold several runs, and then no two files make one run. It returns a
	// file for each run. With an error, it may return those that came before it.
	Split func(text io.Reader, into *Spool) ([]*io.SectionReader, error)
}

// Reader accumulates the files of one run.
type Reader interface {
	// Read reads one of the Format's Files, as UTF-8. The name is for warnings.
	Read(file, name string, text io.Reader) error
	// BenchmarkID is empty if no file has one.
	BenchmarkID() string
	// Data derives the run. The Reader cannot be used afterwards.
	Data() (*run.Data, error)
}

// Sweep returns the Format of a tool that writes a single file, with a run for each level of load.
func Sweep(tool string, matches func(*Head) bool, split func(io.Reader, *Spool) ([]*io.SectionReader, error), read func(*jsontext.Decoder, *Requests) (*run.Data, error)) Format {
	return Format{
		Tool: tool, Files: []string{tool}, Split: split,
		NewReader: func(requests *Requests) Reader { return &levelReader{read: read, requests: requests} },
		Detect: func(head *Head) (string, string) {
			if matches(head) {
				return tool, ""
			}
			return "", ""
		},
	}
}

type levelReader struct {
	read     func(*jsontext.Decoder, *Requests) (*run.Data, error)
	requests *Requests
	data     *run.Data
}

// Read names no line in an error, since Split has rewritten the text.
func (r *levelReader) Read(_, _ string, text io.Reader) (err error) {
	d := pyjson.NewDecoder(text)
	if r.data, err = r.read(d, r.requests); err == nil {
		err = expectEnd(d)
	}
	return explain(err)
}

func (r *levelReader) BenchmarkID() string      { return "" }
func (r *levelReader) Data() (*run.Data, error) { return r.data, nil }

// Head is the beginning of a file, as UTF-8.
type Head struct {
	Bytes []byte
	keys  map[string]bool
}

// Has reports whether the file's first JSON object has all the keys at its top level.
func (h *Head) Has(keys ...string) bool {
	if h.keys == nil {
		h.keys = map[string]bool{}
		// The head may end anywhere, or be no JSON at all. The keys before an error stand.
		d := pyjson.NewDecoder(bytes.NewReader(h.Bytes))
		if d.PeekKind() == '[' {
			_, _ = d.ReadToken()
		}
		_ = pyjson.Members(d, func(name string) error {
			h.keys[name] = true
			return d.SkipValue()
		})
	}
	return !slices.ContainsFunc(keys, func(key string) bool { return !h.keys[key] })
}

// Mentions reports whether any of the words is a JSON string somewhere in the head.
func (h *Head) Mentions(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return bytes.Contains(h.Bytes, []byte(`"`+word+`"`)) })
}

// NonNegative returns a count, size or time as a Reading. A negative or implausibly large value is missing.
func NonNegative(v float64) fleet.Reading {
	if v >= 0 && v < 1e30 {
		return fleet.Known(v)
	}
	return fleet.Reading{}
}

// Positive returns a Reading that is above 0. Tools write 0 for a latency that they could not measure.
func Positive(r fleet.Reading) fleet.Reading {
	if r == fleet.Known(0) {
		return fleet.Reading{}
	}
	return r
}

// AtLine adds a line number to an error.
func AtLine(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }

// ErrNoFigures means that a file is in a tool's format, and has none of its results.
var ErrNoFigures = errors.New("it has neither a count of requests nor their latencies")
