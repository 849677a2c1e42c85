// Package importer stores trace files in the archive. It stores each content once.
package importer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"servescope/collector/archive"
	"servescope/collector/input"
	"servescope/collector/internal/files"
	"servescope/collector/internal/format"
	"servescope/collector/trace"
)

// ErrNotTrace means that a file is in none of the trace formats, and was left alone.
var ErrNotTrace = errors.New("it is not a slime dump or cache, OTLP JSON, or CacheRoute's meta records or Proxy log")

// Importer imports into one archive. Every error that it returns begins with the file's name.
type Importer struct {
	Traces *archive.Traces
	// Progress, if set, is told how much of a file is done, from 0 to 1, at most once per
	// percent. It is called from one goroutine at a time.
	Progress func(done float64)
	// Copied means that the files are temporary copies, so their folder is not recorded.
	Copied bool
}

// Result is an imported trace.
type Result struct {
	trace.Summary
	// Known means that the same content had been imported before.
	Known bool
}

// File detects the format of the file at a path, and stores it.
func (im Importer) File(ctx context.Context, path string) (result Result, err error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return result, err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return result, fmt.Errorf("%s: it is a folder: %w", path, ErrNotTrace)
	}
	file, release, err := files.Take(absolute, im.Traces.Scratch)
	if err != nil {
		return result, fmt.Errorf("%s: %w", path, err)
	}
	defer release()
	folder := filepath.Dir(absolute)
	if file.Path = path; im.Copied {
		folder = ""
	}
	return im.Store(ctx, format.Detect(ctx, file), folder)
}

// Store stores a file. Dumps of one folder form a training run.
func (im Importer) Store(ctx context.Context, file format.File, folder string) (result Result, err error) {
	switch {
	case file.Trace != nil:
		origin := trace.Origin{File: input.Printable(filepath.Base(file.Path)), Folder: input.Printable(folder)}
		err = file.Seekable(ctx, im.Traces.Scratch, func(content *io.SectionReader) (err error) {
			result, err = im.store(ctx, origin, file.Trace, content)
			return err
		})
	case file.Run != nil || errors.Is(file.Err, format.ErrUnknown):
		err = ErrNotTrace
	default:
		err = file.Err
	}
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", file.Path, err)
	}
	return result, nil
}

func (im Importer) store(ctx context.Context, origin trace.Origin, f *format.Trace, file *io.SectionReader) (Result, error) {
	m := input.NewMeter(ctx, file.Size()*int64(1+f.Passes), im.Progress).Watch(file)
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(m, 0, file.Size())); err != nil {
		return Result{}, err
	}
	origin.ID, origin.Format, origin.Imported = fmt.Sprintf("%.8x", hash.Sum(nil)), f.Name, time.Now()
	summary, err := im.Traces.Summary(ctx, origin.ID)
	known := err == nil
	if errors.Is(err, archive.ErrNotFound) {
		summary, err = im.Traces.Import(ctx, origin, func(origin *trace.Origin, add func(*trace.Row) error) error {
			return f.Read(io.NewSectionReader(m, 0, file.Size()), origin, add)
		})
	}
	if err == nil && im.Progress != nil {
		im.Progress(1)
	}
	return Result{summary, known}, err
}
