package archive

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"servescope/collector/run"
)

// runMigrations are the schema migrations of Runs.
var runMigrations = []string{`
	CREATE TABLE runs (
		id   TEXT PRIMARY KEY,
		info TEXT NOT NULL -- run.Info as JSON
	) STRICT`, `
	CREATE TABLE run_keys (
		kind TEXT NOT NULL,
		key  TEXT NOT NULL,
		run  TEXT NOT NULL,
		UNIQUE (run, kind, key)
	) STRICT;
	CREATE INDEX run_keys_by_key ON run_keys (kind, key);
	INSERT OR IGNORE INTO run_keys
		SELECT 'content', original.value ->> 'hash', runs.id FROM runs, json_each(info, '$.originals') AS original WHERE original.type = 'object'
		UNION SELECT 'content', info ->> '$.benchmark.id', id FROM runs WHERE info ->> '$.benchmark.id' != ''`,
}

// The kinds of run_keys.
const (
	aliasKey   = "alias"
	contentKey = "content"
)

// maxRelated bounds the runs that Related returns for one key.
const maxRelated = 16

const runFiles = `SELECT info ->> 'derived' FROM runs
	UNION SELECT original.value ->> 'kept' FROM runs, json_each(info, '$.originals') AS original`

// Runs is a folder of benchmark runs: a list of run.Info, and the files that they name. It is safe
// for concurrent use, also by several processes.
type Runs struct{ *folder }

// OpenRuns opens or creates the folder, and clears away what a killed import left in it.
func OpenRuns(ctx context.Context, dir string) (*Runs, error) {
	f, err := openFolder(ctx, dir, runsFile, runMigrations, runFiles)
	if err != nil {
		return nil, err
	}
	return &Runs{f}, nil
}

// List returns the runs, the latest first.
func (r *Runs) List(ctx context.Context) ([]run.Info, error) {
	return collect(ctx, r.main.db, scanJSON[run.Info], `SELECT info FROM runs ORDER BY rowid DESC`)
}

// Info returns one run, by its id or one of its Aliases.
func (r *Runs) Info(ctx context.Context, id string) (run.Info, error) {
	return runInfo(ctx, r.main.db, id)
}

func runInfo(ctx context.Context, db querier, id string) (run.Info, error) {
	info, err := runByID(ctx, db, id)
	if errors.Is(err, ErrNotFound) {
		return firstRow(runsByKey(ctx, db, aliasKey, id))
	}
	return info, err
}

func runByID(ctx context.Context, db querier, id string) (run.Info, error) {
	return firstRow(collect(ctx, db, scanJSON[run.Info], `SELECT info FROM runs WHERE id = ?`, id))
}

func runsByKey(ctx context.Context, db querier, kind, key string) ([]run.Info, error) {
	return collect(ctx, db, scanJSON[run.Info], `SELECT info FROM run_keys CROSS JOIN runs ON runs.id = run
		WHERE kind = ? AND key = ? ORDER BY run_keys.rowid DESC LIMIT ?`, kind, key, maxRelated)
}

// Related returns the runs that share a benchmark id, a file or the Head of a file with one, the oldest first.
func (r *Runs) Related(ctx context.Context, to run.Info) (related []run.Info, err error) {
	for _, key := range contentKeys(to) {
		found, err := runsByKey(ctx, r.main.db, contentKey, key)
		if err != nil {
			return nil, err
		}
		related = append(related, found...)
	}
	slices.SortFunc(related, func(a, b run.Info) int { return cmp.Or(a.Imported.Compare(b.Imported), cmp.Compare(a.ID, b.ID)) })
	return slices.CompactFunc(related, func(a, b run.Info) bool { return a.ID == b.ID }), nil
}

func contentKeys(info run.Info) []string {
	keys := []string{info.Benchmark.ID}
	for _, original := range info.Originals {
		keys = append(keys, original.Hash, original.Head)
	}
	return slices.DeleteFunc(keys, func(key string) bool { return key == "" })
}

func putRun(ctx context.Context, tx *sql.Tx, info run.Info) error {
	record, err := encode(info)
	if err == nil {
		_, err = tx.ExecContext(ctx, `INSERT INTO runs VALUES (?1, ?2) ON CONFLICT DO UPDATE SET info = ?2;
			DELETE FROM run_keys WHERE run = ?1`, info.ID, record)
	}
	for kind, keys := range map[string][]string{aliasKey: info.Aliases, contentKey: contentKeys(info)} {
		for _, key := range keys {
			if err == nil {
				_, err = tx.ExecContext(ctx, `INSERT OR IGNORE INTO run_keys VALUES (?, ?, ?)`, kind, key, info.ID)
			}
		}
	}
	return err
}

func deleteRun(ctx context.Context, tx *sql.Tx, id string) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM runs WHERE id = ?1; DELETE FROM run_keys WHERE run = ?1`, id)
	return err
}

// Path locates a file that an Info names.
func (r *Runs) Path(name string) string { return filepath.Join(r.dir, name) }

// Delete removes a run and its files.
func (r *Runs) Delete(ctx context.Context, id string) error {
	var info run.Info
	err := r.writeDurably(ctx, func(tx *sql.Tx) (err error) {
		if info, err = runInfo(ctx, tx, id); err != nil {
			return err
		}
		return deleteRun(ctx, tx, info.ID)
	})
	if err != nil {
		return err
	}
	return r.removeAll(filesOf(info))
}

func filesOf(info run.Info) []string {
	var names []string
	for _, original := range info.Originals {
		names = append(names, original.Kept)
	}
	if info.Derived != "" {
		names = append(names, info.Derived)
	}
	return names
}

func (r *Runs) removeAll(names []string) (err error) {
	for _, name := range names {
		err = errors.Join(err, remove(r.Path(name)))
	}
	return err
}

// Draft is a pending change to one run. Its new files take effect only when Commit lists them.
type Draft struct {
	runs *Runs
	lock *os.File
	// unlisted are removed by Close.
	unlisted []string
}

// Draft begins a change. Close it.
func (r *Runs) Draft() (*Draft, error) {
	lock, err := r.lock(syscall.LOCK_SH)
	return &Draft{runs: r, lock: lock}, err
}

// Write makes a file, whose name ends in ext, and returns that name.
func (d *Draft) Write(ext string, write func(*os.File) error) (string, error) {
	file, err := os.CreateTemp(d.runs.dir, importPrefix+"*"+ext)
	if err != nil {
		return "", err
	}
	defer file.Close()
	name := filepath.Base(file.Name())
	d.unlisted = append(d.unlisted, name)
	if err := write(file); err != nil {
		return "", err
	}
	return name, file.Sync()
}

// Commit changes a run in one transaction, and raises its Revision. change is given an Info
// without an ID if there is no such run yet.
func (d *Draft) Commit(ctx context.Context, id string, change func(*run.Info) error) (run.Info, error) {
	return d.commit(ctx, func(tx *sql.Tx) (info run.Info, replaced []string, err error) {
		if info, err = runInfo(ctx, tx, id); err != nil && !errors.Is(err, ErrNotFound) {
			return info, nil, err
		}
		id, replaced = cmp.Or(info.ID, id), filesOf(info)
		err = change(&info)
		info.ID = id
		return info, replaced, err
	})
}

// Replace stores a run in the place of some others, which may be none, in one transaction. It returns
// ErrRunChanged if one of them has been changed since it was read, or if another run has the id.
func (d *Draft) Replace(ctx context.Context, olds []run.Info, info run.Info) (run.Info, error) {
	return d.commit(ctx, func(tx *sql.Tx) (_ run.Info, replaced []string, err error) {
		for _, old := range olds {
			if now, err := runByID(ctx, tx, old.ID); err != nil && !errors.Is(err, ErrNotFound) {
				return info, nil, err
			} else if now.Revision != old.Revision {
				return info, nil, ErrRunChanged
			}
			if err := deleteRun(ctx, tx, old.ID); err != nil {
				return info, nil, err
			}
			replaced, info.Revision = append(replaced, filesOf(old)...), max(info.Revision, old.Revision)
		}
		if _, err := runByID(ctx, tx, info.ID); !errors.Is(err, ErrNotFound) {
			return info, nil, cmp.Or(err, ErrRunChanged)
		}
		return info, replaced, nil
	})
}

// ErrRunChanged means that another import or change came first.
var ErrRunChanged = errors.New("the run was changed in the meantime: try again")

// commit stores the run that prepare returns. Of the replaced files, those that it does not name are removed.
func (d *Draft) commit(ctx context.Context, prepare func(*sql.Tx) (info run.Info, replaced []string, err error)) (info run.Info, err error) {
	if err := d.lock.Sync(); err != nil { // the files' names must be on disk before the list names them
		return info, err
	}
	var replaced []string
	err = d.runs.writeDurably(ctx, func(tx *sql.Tx) (err error) {
		if info, replaced, err = prepare(tx); err != nil {
			return err
		}
		info.Revision++
		return putRun(ctx, tx, info)
	})
	if err == nil {
		d.unlisted = slices.DeleteFunc(append(d.unlisted, replaced...), func(name string) bool { return slices.Contains(filesOf(info), name) })
	}
	return info, err
}

// Close removes the files that were never listed, or that Commit replaced.
func (d *Draft) Close() error { return errors.Join(d.runs.removeAll(d.unlisted), d.lock.Close()) }
