package library

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"servescope/collector/input"
	"servescope/collector/run"
	"servescope/collector/run/aiperf"
)

// Read returns the runs in a file or a folder, named as an import would name them. It stores nothing, and
// fails if there is no run or if any cannot be read.
func Read(ctx context.Context, path string) ([]*run.Run, error) {
	found, err := Find(path)
	if err != nil {
		return nil, err
	}
	jobs, _ := Plan(ctx, found)
	if len(jobs) == 0 {
		return nil, errors.Join(ctx.Err(), fmt.Errorf("%s: %w", path, aiperf.ErrNotRun))
	}
	var runs []*run.Run
	for _, job := range jobs {
		if job.err != nil {
			return nil, job.err
		}
		var files aiperf.Files
		info := run.Info{Sweep: job.sweep}
		for i, file := range job.Files {
			original, err := file.read(input.NewMeter(ctx, 0, nil), &files, run.Original{Name: filepath.Base(file.Path), Format: string(job.formats[i])}, nil)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", file.Path, err)
			}
			info.Originals = append(info.Originals, original)
		}
		data, err := files.Data()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", job.Files[0].Path, err)
		}
		info.ID, info.Name = idOf(info.Originals), input.Printable(job.nameFor(data.Benchmark))
		summarise(&info, data)
		runs = append(runs, run.New(info, data))
	}
	return runs, nil
}
