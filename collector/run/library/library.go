// Package library keeps benchmark runs: it imports them, saves live history as one, and renames,
// adjusts, rebuilds and deletes them. Package run says what a page can take from one.
//
// Package intake hands it the files to import, through [Library.Store].
// Several processes may use one folder at once. A change is stored
// whole or not at all, and raises Info.Revision. A missing run is archive.ErrNotFound.
package library

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"servescope/collector/archive"
	"servescope/collector/fleet"
	"servescope/collector/input"
	"servescope/collector/run"
	"servescope/collector/run/internal/derivation"
)

const maxNameRunes = 200

// ErrInvalid marks a name or Settings that cannot be accepted.
var ErrInvalid = errors.New("not accepted")

// Library is a folder of runs. It is safe for concurrent use.
type Library struct {
	runs   *archive.Runs
	shared *sharedWork
	// largeWork is full while a largeTurn is held.
	largeWork chan struct{}
	// retryAt has, by run id, the time.Time before which a failed rebuild is not tried again.
	retryAt sync.Map
	cache   runCache
}

// Open opens or creates the folder.
func Open(ctx context.Context, dir string) (*Library, error) {
	runs, err := archive.OpenRuns(ctx, dir)
	if err != nil {
		return nil, err
	}
	return &Library{runs: runs, shared: newSharedWork(), largeWork: make(chan struct{}, 1), cache: runCache{maxBytes: cachedBytes}}, nil
}

// Close closes the folder.
func (l *Library) Close() error {
	l.shared.stop()
	return l.runs.Close()
}

// List returns the runs, the latest first, as they are stored: it rebuilds none.
func (l *Library) List(ctx context.Context) ([]run.Info, error) { return l.runs.List(ctx) }

// Info returns a run's Info, and rebuilds the run first if it is stale. If the rebuild fails, it returns
// the old Info with RebuildError set.
func (l *Library) Info(ctx context.Context, id string) (run.Info, error) {
	info, err := l.runs.Info(ctx, id)
	if err == nil && l.needsRebuild(info) {
		return l.refresh(ctx, info)
	}
	return info, err
}

// Load is Info with the run's Data.
func (l *Library) Load(ctx context.Context, id string) (*run.Run, error) {
	info, err := l.Info(ctx, id)
	if err != nil {
		return nil, err
	}
	r, err := l.load(ctx, info)
	if errors.Is(err, fs.ErrNotExist) { // a concurrent rebuild may have replaced the file
		if info, err = l.runs.Info(ctx, id); err == nil {
			return l.load(ctx, info)
		}
	}
	return r, err
}

func (l *Library) load(ctx context.Context, info run.Info) (*run.Run, error) {
	if r := l.cache.get(info); r != nil {
		return r, nil
	}
	r, err := share(ctx, l.shared, "read "+info.Derived, isOldFormat(info.Derived) && isLarge(info), func(ctx context.Context) (*run.Run, error) {
		if r := l.cache.get(info); r != nil { // another read has just ended
			return r, nil
		}
		read := l.readStored
		if isOldFormat(info.Derived) {
			read = l.readOld
		}
		data, err := read(ctx, info)
		if err != nil {
			return nil, err
		}
		r := run.New(info, data)
		l.cache.put(r)
		return r, nil
	})
	if err == nil && r.Revision != info.Revision {
		r = run.New(info, r.Data)
	}
	return r, err
}

// Delete removes a run and its files.
func (l *Library) Delete(ctx context.Context, id string) error {
	defer l.cache.drop(id)
	return l.runs.Delete(ctx, id)
}

// Rename gives a run another name. Its id stays.
func (l *Library) Rename(ctx context.Context, id, name string) (run.Info, error) {
	name, err := normaliseName(name)
	if err != nil {
		return run.Info{}, err
	}
	return l.update(ctx, id, func(info *run.Info) error {
		info.Name = name
		return nil
	})
}

func normaliseName(name string) (string, error) {
	name = input.Printable(strings.Join(strings.Fields(name), " "))
	if name == "" || utf8.RuneCountInString(name) > maxNameRunes {
		return "", fmt.Errorf("%w: a name has 1 to %d characters", ErrInvalid, maxNameRunes)
	}
	return name, nil
}

// Configure replaces a run's Settings. That needs no rebuild.
func (l *Library) Configure(ctx context.Context, id string, settings run.Settings) (run.Info, error) {
	for _, role := range settings.Roles {
		if role != "" && !slices.Contains(fleet.Roles(), role) {
			return run.Info{}, fmt.Errorf("%w: the role %.40q is none of %v", ErrInvalid, role, fleet.Roles())
		}
	}
	// Loading may wait for a rebuild, which could not end while the update keeps others from writing.
	r, err := l.Load(ctx, id)
	if err != nil {
		return run.Info{}, err
	}
	for _, url := range slices.AppendSeq(slices.Clone(settings.Unmerged), maps.Keys(settings.Roles)) {
		if !slices.ContainsFunc(r.Endpoints(), func(t fleet.Target) bool { return t.URL == url }) {
			return run.Info{}, fmt.Errorf("%w: the run has no endpoint %.200q", ErrInvalid, url)
		}
	}
	info, err := l.update(ctx, id, func(info *run.Info) error {
		if info.Derived != r.Derived {
			return archive.ErrRunChanged
		}
		info.Settings = settings
		summarise(info, r.Data)
		return nil
	})
	if errors.Is(err, archive.ErrRunChanged) {
		return l.Configure(ctx, id, settings)
	}
	return info, err
}

func summarise(info *run.Info, data *run.Data) {
	info.Benchmark, info.Parameters, info.Warnings, info.Incomplete = data.Benchmark, data.Parameters, data.Warnings, data.Incomplete
	info.Summary = run.New(*info, data).View(run.Profiling).Summary(fleet.WholeFleet)
}

// update changes a run that exists.
func (l *Library) update(ctx context.Context, id string, change func(*run.Info) error) (run.Info, error) {
	return l.withDraft(func(d *archive.Draft) (run.Info, error) { return d.Commit(ctx, id, mustExist(change)) })
}

func mustExist(change func(*run.Info) error) func(*run.Info) error {
	return func(info *run.Info) error {
		if info.ID == "" {
			return archive.ErrNotFound
		}
		return change(info)
	}
}

func (l *Library) withDraft(work func(*archive.Draft) (run.Info, error)) (run.Info, error) {
	d, err := l.runs.Draft()
	if err != nil {
		return run.Info{}, err
	}
	defer d.Close() // a file that it cannot remove is swept away later
	return work(d)
}

// commitData writes the Data, and commits it together with a change.
func commitData(ctx context.Context, d *archive.Draft, id string, data *run.Data, change func(*run.Info) error) (run.Info, error) {
	derived, err := writeData(d, data)
	if err != nil {
		return run.Info{}, err
	}
	return d.Commit(ctx, id, func(info *run.Info) error {
		if err := change(info); err != nil {
			return err
		}
		setData(info, derived, data)
		return nil
	})
}

// setData records the Data that has been written to the file derived.
func setData(info *run.Info, derived string, data *run.Data) {
	info.Derived, info.Version, info.TriedVersion, info.RebuildError = derived, derivation.Version, derivation.Version, ""
	info.Computed = time.Now()
	summarise(info, data)
}

// SaveHistory keeps a range of one live group's history as a run, which outlives the retention. The default
// name has the group's name and the start of the range. The error may be run.ErrNoHistory.
func (l *Library) SaveHistory(ctx context.Context, name string, history run.History, group *fleet.EngineGroup, from, to time.Time) (run.Info, error) {
	name, err := normaliseName(cmp.Or(strings.TrimSpace(name), fmt.Sprintf("Live %.100s from %s", group.Scope.Name, from.Format("2006-01-02 15:04 MST"))))
	if err != nil {
		return run.Info{}, err
	}
	data, err := run.Capture(ctx, history, group, from, to)
	if err != nil {
		return run.Info{}, err
	}
	return l.withDraft(func(d *archive.Draft) (run.Info, error) {
		return commitData(ctx, d, strings.ToLower(rand.Text()[:16]), data, func(info *run.Info) error {
			info.Name, info.Imported = name, time.Now()
			return nil
		})
	})
}
