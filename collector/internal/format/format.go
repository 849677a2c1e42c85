// Package format lists the formats that can be imported, and tells them apart by their content.
package format

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"servescope/collector/internal/bench"
	"servescope/collector/internal/bench/genaiperf"
	"servescope/collector/internal/bench/guidellm"
	"servescope/collector/internal/bench/sglang"
	"servescope/collector/internal/bench/vllm"
	"servescope/collector/internal/files"
	"servescope/collector/run/aiperf"
)

// runs are tried in order, and before traces. AIPerf's files are told by the fewest signs, so it comes last.
var runs = []*bench.Format{
	&vllm.Format,
	&sglang.Format,
	&guidellm.Format,
	&genaiperf.Format,
	AIPerf,
}

// AIPerf has its requests first among its Files, since a run's other files may be missing or come later.
var AIPerf = &bench.Format{
	Tool: "AIPerf",
	Files: []string{
		string(aiperf.Records), string(aiperf.Statistics), string(aiperf.ServerJSON),
		string(aiperf.Scrapes), string(aiperf.ServerCSV), string(aiperf.StatisticsCSV),
	},
	Growing: []string{string(aiperf.Records), string(aiperf.Scrapes)},
	Detect: func(head *bench.Head) (string, string) {
		file, id, _ := aiperf.Recognise(head.Bytes) // with an error, the file is empty
		return string(file), id
	},
	NewReader: func(requests *bench.Requests) bench.Reader { return &aiperfReader{aiperf.NewFiles(requests)} },
}

type aiperfReader struct{ *aiperf.Files }

func (r *aiperfReader) Read(file, name string, text io.Reader) error {
	return r.Files.Read(aiperf.Format(file), name, text)
}

var (
	// ErrUnknown means that a file is in none of the formats.
	ErrUnknown = errors.New("it is in no format that servescope reads")
	// ErrEmpty means that a file has nothing but white space.
	ErrEmpty = errors.New("it is empty")
	// ErrArchive is the ErrUnknown of a zip or a tar.
	ErrArchive = fmt.Errorf("%w: it is an archive", ErrUnknown)
)

const (
	zipSignature   = "PK\x03\x04"
	tarSignatureAt = 257
)

var tarSignature = regexp.MustCompile(`^ustar(\x00|  \x00)`)

// File is a file with its format. It has a Run, a Trace or an Err. One that has the name of a file of AIPerf's
// and other content has both a Run and an Err, so that no run silently lacks a part.
type File struct {
	files.File
	Run *bench.Format
	// Kind is which of the Run's Files it is. BenchmarkID is empty unless its beginning has one.
	Kind, BenchmarkID string
	Trace             *Trace
	// Err does not name the file.
	Err error
}

// Detect reads the beginning of a file.
func Detect(ctx context.Context, file files.File) File {
	text, unreadable := file.Head(ctx)
	// A tar has the text of its files as it is, and would pass for the first of them.
	if tarSignature.Match(text[min(len(text), tarSignatureAt):]) {
		return File{File: file, Err: ErrArchive}
	}
	head := &bench.Head{Bytes: text}
	for _, run := range runs {
		if kind, id := run.Detect(head); kind != "" {
			return File{File: file, Run: run, Kind: kind, BenchmarkID: id}
		}
	}
	for _, trace := range traces {
		if trace.signature.Match(text) {
			return File{File: file, Trace: trace}
		}
	}
	found := File{File: file, Err: cmp.Or(unreadable, ErrUnknown)}
	if unreadable == nil && len(bytes.TrimSpace(text)) == 0 {
		found.Err = ErrEmpty
	} else if bytes.HasPrefix(text, []byte(zipSignature)) {
		found.Err = ErrArchive
	}
	name := aiperf.Format(strings.TrimSuffix(filepath.Base(file.Path), ".gz"))
	if slices.Contains([]aiperf.Format{aiperf.ServerJSON, aiperf.ServerCSV, aiperf.Records, aiperf.Statistics}, name) {
		if found.Run, found.Kind = AIPerf, string(name); errors.Is(found.Err, ErrUnknown) {
			found.Err = fmt.Errorf("line 1: it does not begin like AIPerf's %s", name)
		}
	}
	return found
}

// OfKind returns the format that has a kind of file, or nil.
func OfKind(kind string) *bench.Format {
	if i := slices.IndexFunc(runs, func(run *bench.Format) bool { return slices.Contains(run.Files, kind) }); i >= 0 {
		return runs[i]
	}
	return nil
}

// RunNames lists the formats of runs, for a message.
func RunNames() string {
	var names []string
	for _, run := range runs {
		names = append(names, run.Tool)
	}
	return "runs of " + strings.Join(names, ", ")
}

// TraceNames lists the formats of traces.
func TraceNames() string {
	var names []string
	for _, trace := range traces {
		if !slices.Contains(names, trace.Name) {
			names = append(names, trace.Name)
		}
	}
	return "traces as " + strings.Join(names, ", ")
}

// IsOther reports whether a File's Err only says that it is something else, which in a folder is no failure.
func IsOther(err error) bool { return errors.Is(err, ErrUnknown) || errors.Is(err, ErrEmpty) }
