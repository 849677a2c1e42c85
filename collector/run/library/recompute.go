package library

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"servescope/collector/archive"
	"servescope/collector/input"
	"servescope/collector/internal/bench"
	"servescope/collector/internal/files"
	"servescope/collector/internal/format"
	"servescope/collector/run"
	"servescope/collector/run/internal/derivation"
)

var errDamaged = errors.New("it is damaged")

// A failed rebuild is tried again after retryFactor times as long as it took, and minRetryDelay at
// least. Its cause may pass, and if it does not, the attempts cost little.
const (
	retryFactor   = 100
	minRetryDelay = time.Minute
)

// needsRebuild reports whether an older version derived the run, unless a rebuild has just failed.
func (l *Library) needsRebuild(info run.Info) bool {
	retryAt, failed := l.retryAt.Load(info.ID)
	return info.Version < derivation.Version && (!failed || !time.Now().Before(retryAt.(time.Time)))
}

// Refresh rebuilds every stale run. A server calls it once, in the background.
func (l *Library) Refresh(ctx context.Context) error {
	all, err := l.List(ctx)
	for _, info := range all {
		if l.needsRebuild(info) {
			_, failed := l.refresh(ctx, info)
			err = errors.Join(err, failed)
		}
	}
	return err
}

// refresh rebuilds a stale run once, however many ask for it.
func (l *Library) refresh(ctx context.Context, stale run.Info) (run.Info, error) {
	return share(ctx, l.shared, "rebuild "+stale.ID, isLarge(stale), func(ctx context.Context) (run.Info, error) {
		turn := l.newLargeTurn(ctx)
		defer turn.release()
		if err := turn.takeIf(isLarge(stale)); err != nil {
			return stale, err
		}
		if info, err := l.runs.Info(ctx, stale.ID); err != nil || !l.needsRebuild(info) {
			return info, err
		}
		start := time.Now()
		// recompute records a failure on the run.
		if _, err := l.recompute(ctx, stale.ID, turn, nil); err != nil && ctx.Err() == nil {
			l.retryAt.Store(stale.ID, time.Now().Add(max(minRetryDelay, retryFactor*time.Since(start))))
		}
		return l.runs.Info(ctx, stale.ID)
	})
}

// Recompute derives a run again from its kept files. If that fails, the old result stays, and
// the error is also kept as its RebuildError. progress is as for Import.
func (l *Library) Recompute(ctx context.Context, id string, progress func(done float64)) (run.Info, error) {
	turn := l.newLargeTurn(ctx)
	defer turn.release()
	return l.recompute(ctx, id, turn, progress)
}

func (l *Library) recompute(ctx context.Context, id string, turn *largeTurn, progress func(float64)) (run.Info, error) {
	old, err := l.runs.Info(ctx, id)
	if err == nil {
		err = turn.takeIf(isLarge(old))
	}
	if err != nil {
		return old, err
	}
	info, err := l.withDraft(func(d *archive.Draft) (run.Info, error) {
		data, originals, err := l.derive(ctx, old, l.runs.Scratch, turn, progress)
		if err != nil {
			return old, err
		}
		return commitData(ctx, d, id, data, mustExist(func(info *run.Info) error {
			if !slices.Equal(info.Originals, old.Originals) {
				return archive.ErrRunChanged
			}
			info.Originals = originals
			return nil
		}))
	})
	if err != nil {
		_, unrecorded := l.update(ctx, id, func(info *run.Info) error {
			info.RebuildError, info.TriedVersion = err.Error(), derivation.Version
			return nil
		})
		return old, errors.Join(fmt.Errorf("rebuild %s: %w", old.Name, err), unrecorded)
	}
	reportDone(progress)
	return info, nil
}

// derive also returns the Originals as this version describes them.
func (l *Library) derive(ctx context.Context, info run.Info, scratch files.Scratch, turn *largeTurn, progress func(float64)) (*run.Data, []run.Original, error) {
	if info.IsSavedHistory() { // there are no files to derive it from
		data, err := l.readData(ctx, info.Derived)
		return data, nil, err
	}
	tool, originals := l.detectKept(ctx, info.Originals)
	if tool == nil {
		return nil, nil, fmt.Errorf("this version does not read %s", originals[0].Format)
	}
	into := newParser(ctx, tool, scratch, turn)
	defer into.requests.Close()
	originals, err := l.readKept(ctx, into, originals, progress)
	if err != nil {
		return nil, nil, err
	}
	data, err := into.Data()
	return data, originals, err
}

// detectKept returns the tool of a run's files. A single file is detected again, since earlier versions took
// genai-perf's summary for AIPerf's.
func (l *Library) detectKept(ctx context.Context, originals []run.Original) (*bench.Format, []run.Original) {
	only := originals[0]
	if file, err := files.Stat(l.runs.Path(only.Kept)); err == nil && len(originals) == 1 {
		if found := format.Detect(ctx, file); found.Run != nil {
			only.Format = found.Kind
			return found.Run, []run.Original{only}
		}
	}
	return format.OfKind(only.Format), originals
}

func (l *Library) readKept(ctx context.Context, into parser, originals []run.Original, progress func(float64)) (read []run.Original, err error) {
	var kept []files.File
	for _, original := range originals {
		file, err := files.Stat(l.runs.Path(original.Kept))
		if err != nil {
			return nil, fmt.Errorf("the kept copy of %s: %w", original.Name, err)
		}
		kept = append(kept, file)
	}
	meter := input.NewMeter(ctx, files.TotalSize(kept), progress)
	for i, original := range originals {
		again, err := into.parse(meter, kept[i], original, io.Discard)
		if err == nil && again.Hash != original.Hash {
			err = errDamaged
		}
		if err != nil {
			return nil, fmt.Errorf("the kept copy of %s: %w", original.Name, err)
		}
		read = append(read, again)
	}
	return read, nil
}
