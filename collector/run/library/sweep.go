package library

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"servescope/collector/input"
	"servescope/collector/internal/bench"
	"servescope/collector/internal/files"
	"servescope/collector/run"
)

// eachRun calls use with the Job, or with a Job for each run in its file. A bad run does not stop the others.
func (j Job) eachRun(ctx context.Context, scratch files.Scratch, use func(Job) error) error {
	if j.err != nil {
		return j.err
	} else if j.tool.Split == nil {
		return use(j)
	}
	spool, err := scratch()
	if err != nil {
		return err
	}
	defer spool.Close()
	path := j.Files[0].Path
	var parts []*io.SectionReader
	failures := files.File(j.Files[0]).Stream(input.NewMeter(ctx, 0, nil), func(content io.Reader) (err error) {
		parts, err = j.tool.Split(files.Text(content), &bench.Spool{File: spool})
		return err
	})
	if failures != nil {
		failures = fmt.Errorf("%s: %w", path, failures)
	}
	if len(parts) > 1 {
		j.sweep, j.siblings, j.level = sweepAt(path), len(parts)-1, levelNamer()
	}
	for i, part := range parts {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		j.Files = []File{File(files.Section(path, part))}
		if err := use(j); err != nil && len(parts) > 1 {
			failures = errors.Join(failures, fmt.Errorf("%w (run %d of %d)", err, i+1, len(parts)))
		} else if err != nil {
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

// levelNamer names the runs of one file by their loads, and numbers those that repeat one.
func levelNamer() func(string, run.Benchmark) string {
	seen := map[string]int{}
	return func(name string, b run.Benchmark) string {
		name = fmt.Sprintf("%.150s, %s", name, cmp.Or(b.Load(), "unlimited load"))
		if seen[name]++; seen[name] > 1 {
			return fmt.Sprintf("%s (%d)", name, seen[name])
		}
		return name
	}
}
