package library

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"servescope/collector/input"
	"servescope/collector/internal/files"
	"servescope/collector/internal/format"
	"servescope/collector/run"
)

// Read returns the runs in a file or a folder, named as an import would name them. It stores nothing, and
// fails if there is no run or if any cannot be read.
func Read(ctx context.Context, path string) (runs []*run.Run, err error) {
	root, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	all, err := files.Walk(root)
	if err != nil {
		return nil, err
	}
	var found []format.File
	for _, file := range all {
		if detected := format.Detect(ctx, file); detected.Run != nil {
			found = append(found, detected)
		} else if detected.Err != nil && !format.IsOther(detected.Err) {
			return nil, fmt.Errorf("%s: %w", file.Path, detected.Err)
		}
	}
	if len(found) == 0 {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("%s: it holds no run that servescope reads (%s)", path, format.RunNames()))
	}
	for _, job := range plan(found) {
		err := job.eachRun(ctx, tempFile, func(job Job) error {
			r, err := job.readRun(ctx)
			runs = append(runs, r)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return runs, nil
}

func tempFile() (*os.File, error) {
	file, err := os.CreateTemp("", "servescope-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

func (j Job) readRun(ctx context.Context) (*run.Run, error) {
	into, info := newParser(ctx, j.tool, tempFile, io.Discard), run.Info{Sweep: j.sweep}
	defer into.requests.Close()
	for i, file := range j.Files {
		original, err := into.parse(input.NewMeter(ctx, 0, nil), files.File(file), j.original(i), io.Discard)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Path, err)
		}
		info.Originals = append(info.Originals, original)
	}
	data, err := into.Data()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", j.Files[0].Path, err)
	}
	info.ID, info.Name = idOf(mainFile(j.tool, info.Originals)), input.Printable(j.nameFor(data.Benchmark))
	summarise(&info, data)
	return run.New(info, data), nil
}
