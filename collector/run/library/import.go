package library

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"servescope/collector/archive"
	"servescope/collector/fleet"
	"servescope/collector/input"
	"servescope/collector/internal/files"
	"servescope/collector/internal/format"
	"servescope/collector/run"
)

// errAlreadyImported ends an import whose files are all stored already.
var errAlreadyImported = errors.New("known")

// Result is an imported run.
type Result struct {
	run.Info
	// Targets are the endpoints in the profiling phase.
	Targets []fleet.Target
	// Known means that all the files had been imported before.
	Known bool
}

// Store sorts benchmark files into runs, and imports each. A bad run does not stop the others, so it may return
// both Results and an error. progress, unless nil, is told how much of each run is done.
func (l *Library) Store(ctx context.Context, found []format.File, progress func(name string, done float64)) (results []Result, _ error) {
	var failures []error
	for _, job := range plan(found) {
		failures = append(failures, job.eachRun(ctx, l.runs.Scratch, func(job Job) error {
			result, err := l.Import(ctx, job, func(done float64) {
				if progress != nil {
					progress(job.Name, done)
				}
			})
			if err == nil {
				results = append(results, result)
			}
			return err
		}))
		if ctx.Err() != nil {
			break
		}
	}
	return results, errors.Join(failures...)
}

// Import stores a run, whole or not at all. Files that belong to stored runs, by their content
// or their benchmark id, join them into one. An error names the file. progress, unless nil, is told how much
// is done, from 0 to 1, at most once per percent.
func (l *Library) Import(ctx context.Context, job Job, progress func(done float64)) (result Result, err error) {
	if job.err != nil {
		return result, job.err
	}
	var data *run.Data
	result.Info, err = l.withDraft(func(d *archive.Draft) (info run.Info, _ error) {
		turn := l.newLargeTurn(ctx)
		defer turn.release()
		into := newParser(ctx, job.tool, l.runs.Scratch, turn)
		defer into.requests.Close()
		originals, err := job.keep(ctx, d, into, progress)
		if err != nil {
			return info, err
		}
		if info, data, err = l.add(ctx, d, job, into, originals); errors.Is(err, archive.ErrRunChanged) {
			info, data, err = l.add(ctx, d, job, parser{tool: job.tool, turn: turn}, originals) // another import of it came first
		}
		if err != nil && !errors.Is(err, errAlreadyImported) {
			err = fmt.Errorf("%s: %w", job.Files[0].Path, err)
		}
		return info, err
	})
	if result.Known = errors.Is(err, errAlreadyImported); result.Known {
		var stored *run.Run
		if stored, err = l.Load(ctx, result.ID); err == nil {
			result.Info, data = stored.Info, stored.Data
		}
	}
	if err != nil {
		return Result{}, err
	}
	result.Targets = run.New(result.Info, data).View(run.Profiling).Targets
	reportDone(progress)
	return result, nil
}

func reportDone(progress func(float64)) {
	if progress != nil {
		progress(1)
	}
}

func (j Job) original(i int) run.Original {
	return run.Original{Name: filepath.Base(j.Files[i].Path), Format: j.kinds[i]}
}

// keep parses the files and keeps their copies.
func (j Job) keep(ctx context.Context, d *archive.Draft, into parser, progress func(float64)) (originals []run.Original, err error) {
	var size int64
	for _, file := range j.Files {
		size += file.Size
	}
	meter := input.NewMeter(ctx, size, progress)
	for i, file := range j.Files {
		var original run.Original
		kept, err := d.Write(".gz", func(copied *os.File) (err error) {
			buffered := bufio.NewWriterSize(copied, 256<<10)
			packed := newGzipWriter(buffered)
			if original, err = into.parse(meter, files.File(file), j.original(i), packed); err != nil {
				return err
			}
			return errors.Join(packed.Close(), buffered.Flush())
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Path, err)
		}
		original.Kept = kept
		originals = append(originals, original)
	}
	return originals, nil
}

// add stores the originals, with the stored runs that they belong to. into has parsed them, unless it has no Reader.
func (l *Library) add(ctx context.Context, d *archive.Draft, job Job, into parser, originals []run.Original) (info run.Info, _ *run.Data, _ error) {
	added := run.Info{Originals: originals}
	if into.Reader != nil {
		added.Benchmark.ID = into.BenchmarkID()
	}
	joined, err := l.join(ctx, added)
	if err != nil {
		return info, nil, err
	} else if joined.known {
		info, err := l.reuseStored(ctx, joined.runs[0], job)
		return info, nil, err
	}
	unread := without(joined.originals, originals)
	if into.Reader == nil || len(without(originals, joined.originals)) > 0 {
		if into.Reader != nil {
			into.requests.Close()
		}
		into, unread = newParser(ctx, job.tool, l.runs.Scratch, into.turn), joined.originals
		defer into.requests.Close()
	}
	if _, err := l.readKept(ctx, into, unread, nil); err != nil {
		return info, nil, err
	}
	data, err := into.Data()
	if err != nil {
		return info, nil, err
	}
	derived, err := writeData(d, data)
	if err != nil {
		return info, nil, err
	}

	if len(joined.runs) == 0 {
		info.Name, info.Sweep, info.Imported = input.Printable(job.nameFor(data.Benchmark)), job.sweep, time.Now()
	} else if info = joined.runs[0]; job.siblings > 0 {
		info.Sweep = job.sweep
	}
	info.Originals = joined.originals
	if info.ID, info.Aliases, err = l.address(ctx, job.tool, joined); err != nil {
		return info, nil, err
	}
	setData(&info, derived, data)
	info, err = d.Replace(ctx, joined.runs, info)
	return info, data, err
}

// reuseStored returns the stored run and errAlreadyImported. If the job is part of a sweep, the run joins it.
func (l *Library) reuseStored(ctx context.Context, info run.Info, job Job) (run.Info, error) {
	job.nameFor(info.Benchmark) // so that a later run of the same load is numbered
	if job.siblings == 0 || info.Sweep == job.sweep {
		return info, errAlreadyImported
	}
	info, err := l.update(ctx, info.ID, func(info *run.Info) error {
		info.Sweep = job.sweep
		return nil
	})
	if err != nil {
		return info, err
	}
	return info, errAlreadyImported
}

// without returns the originals whose content is not among others.
func without(originals, others []run.Original) []run.Original {
	return slices.DeleteFunc(slices.Clone(originals), func(o run.Original) bool {
		return slices.ContainsFunc(others, func(other run.Original) bool { return other.Hash == o.Hash })
	})
}
