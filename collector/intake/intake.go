// Package intake is the one way in for files, from the commands and from uploads. It walks folders, has package
// format detect each file by its content, and hands the files to the Kind that stores them.
package intake

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"servescope/collector/fleet"
	"servescope/collector/internal/files"
	"servescope/collector/internal/format"
)

// ErrUnknownFormat means that an Item has no file that a Kind takes.
var ErrUnknownFormat = format.ErrUnknown

type progressFunc = func(path string, done float64)

// Item is a file or a folder to import.
type Item struct {
	Path string
	// Uploaded means that Path is a temporary copy, so the folders above it are not recorded.
	Uploaded bool
	// Progress, if set, is told how much of a file is done, from 0 to 1.
	Progress func(path string, done float64)
}

// Kind is one sort of thing that can be imported.
type Kind struct {
	// Formats lists what it reads, for the error about a file that no Kind takes.
	Formats string
	// Deprecated: Use [Intake.Import], and add a format to package format.
	Import func(context.Context, Item) ([]fleet.ImportReceipt, error)
	// Deprecated: As for Import.
	Gather func(context.Context, []Item) (receipts []fleet.ImportReceipt, taken []string, err error)

	takes func(format.File) bool
	// store gets all its files at once, since they may belong together. Its errors name the files.
	store func(context.Context, []format.File, progressFunc) ([]fleet.ImportReceipt, error)
	// scratch is set if the Kind reads pipes.
	scratch files.Scratch
}

// Intake imports into its Kinds.
type Intake struct {
	Kinds []Kind
	// Spool is the folder that holds uploads until they are imported.
	Spool string
}

// Import stores the runs and traces in some Items. In a folder, files of unknown formats are skipped. A bad
// file does not stop the others, so it may return both receipts and an error.
func (in Intake) Import(ctx context.Context, items ...Item) ([]fleet.ImportReceipt, error) {
	return in.newBatch().run(ctx, items)
}

// batch is the state of one Import.
type batch struct {
	Intake
	// found has the files of each Kind.
	found [][]format.File
	// taken has the absolute paths of all of them.
	taken    map[string]bool
	receipts []fleet.ImportReceipt
	failures []error
}

func (in Intake) newBatch() *batch {
	return &batch{Intake: in, found: make([][]format.File, len(in.Kinds)), taken: map[string]bool{}}
}

func (b *batch) run(ctx context.Context, items []Item) ([]fleet.ImportReceipt, error) {
	b.gatherDeprecated(ctx, items)
	var progress progressFunc
	for _, item := range items {
		defer b.collect(ctx, item)()
		progress = item.Progress
	}
	for i, kind := range b.Kinds {
		if len(b.found[i]) > 0 && ctx.Err() == nil {
			b.add(kind.store(ctx, b.found[i], progress))
		}
	}
	if ctx.Err() != nil {
		return b.receipts, ctx.Err()
	}
	return b.receipts, errors.Join(b.failures...)
}

func (b *batch) add(receipts []fleet.ImportReceipt, err error) {
	b.receipts, b.failures = append(b.receipts, receipts...), append(b.failures, err)
}

// collect gives each file of an Item to its Kind. Call release once they are stored.
func (b *batch) collect(ctx context.Context, item Item) (release func()) {
	root := absolute(item.Path)
	all, err := files.Walk(root)
	if errors.Is(err, files.ErrNotFile) {
		return b.collectPipe(ctx, item)
	}
	recognised, advice := err != nil, ""
	b.add(nil, err)
	for _, file := range all {
		if b.taken[file.Path] {
			recognised = true
			continue
		}
		path, detected := file.Path, format.Detect(ctx, file)
		if item.Uploaded {
			detected.Path = relativeTo(root, path)
		}
		switch kind := b.kindOf(detected); {
		case kind >= 0:
			b.found[kind], b.taken[path] = append(b.found[kind], detected), true
		case b.importDeprecated(ctx, item, path):
		case path == root && errors.Is(detected.Err, format.ErrArchive):
			advice = ". Unpack an archive first, or save a spreadsheet as CSV"
			continue
		case detected.Err == nil || errors.Is(detected.Err, ErrUnknownFormat) || path != root && format.IsOther(detected.Err):
			continue
		default:
			b.add(nil, fmt.Errorf("%s: %w", path, detected.Err))
		}
		recognised = true
	}
	if !recognised {
		var formats []string
		for _, kind := range b.Kinds {
			formats = append(formats, kind.Formats)
		}
		b.add(nil, fmt.Errorf("%s: %w (%s)%s", item.Path, ErrUnknownFormat, strings.Join(formats, "; "), advice))
	}
	return func() {}
}

func (b *batch) collectPipe(ctx context.Context, item Item) (release func()) {
	for i, kind := range b.Kinds {
		if kind.scratch == nil {
			continue
		}
		file, release, err := files.Take(absolute(item.Path), kind.scratch)
		if err != nil {
			b.add(nil, fmt.Errorf("%s: %w", item.Path, err))
			return func() {}
		} else if detected := format.Detect(ctx, file); kind.takes(detected) {
			b.found[i] = append(b.found[i], detected)
			return release
		}
		release()
	}
	b.add(nil, fmt.Errorf("%s: it is no trace, and nothing else is read from a pipe: save it as a file first", item.Path))
	return func() {}
}

func (b *batch) kindOf(file format.File) int {
	return slices.IndexFunc(b.Kinds, func(kind Kind) bool { return kind.takes != nil && kind.takes(file) })
}

func absolute(path string) string {
	path, _ = filepath.Abs(path) // without a working folder, no relative path can be read either
	return path
}

// relativeTo returns a path from the last element of root on.
func relativeTo(root, path string) string {
	return strings.TrimLeft(strings.TrimPrefix(path, filepath.Dir(root)), string(filepath.Separator))
}
