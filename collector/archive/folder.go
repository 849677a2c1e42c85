package archive

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"servescope/collector/datadir"
)

const importPrefix = "import-"

// folder is a SQLite database and the files that it lists. A file is listed only once it is complete, so a
// killed import leaves only unlisted files, which removeUnlisted deletes.
type folder struct {
	dir, database string
	main          *Archive
	// listQuery selects the names of the listed files.
	listQuery string
	// writing serialises this process's writers. Otherwise they would wait in SQLite's busy handler, which
	// sleeps and polls.
	writing sync.Mutex
}

// openFolder opens or creates a folder, and removes its unlisted files.
func openFolder(ctx context.Context, dir, database string, migrations []string, listed string) (*folder, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, database)
	if databaseIsLost(path) {
		return nil, fmt.Errorf("open %s: %w: it is empty or missing beside imports", path, datadir.ErrDamaged)
	}
	main, err := openSchema(ctx, path, migrations)
	if err != nil {
		return nil, err
	}
	f := &folder{dir: dir, database: path, main: main, listQuery: listed}
	if err := f.removeUnlisted(ctx); err != nil && !datadir.IsUnwritable(err) {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// databaseIsLost reports whether there are imports but no database. A new, empty one would list none of
// them, and they would all be deleted.
func databaseIsLost(path string) bool {
	imports, _ := fs.Glob(os.DirFS(filepath.Dir(path)), importPrefix+"*") // fails only on a bad pattern
	info, err := os.Stat(path)
	return len(imports) > 0 && (err != nil || info.Size() == 0)
}

// Close closes the folder.
func (f *folder) Close() error { return f.main.Close() }

func (f *folder) write(ctx context.Context, work func(*sql.Tx) error) error {
	f.writing.Lock()
	defer f.writing.Unlock()
	return f.main.transact(ctx, work)
}

// writeDurably is like write, but returns only after an fsync. Use it to change the list of files: unlisted
// files are deleted, so a power cut must not undo such a change.
func (f *folder) writeDurably(ctx context.Context, work func(*sql.Tx) error) error {
	f.writing.Lock()
	defer f.writing.Unlock()
	durable, err := connect(f.database, "_pragma=synchronous(FULL)&_txlock=immediate", func(a *Archive) error {
		a.unwritable = f.main.unwritable
		return a.transact(ctx, work)
	})
	if err == nil {
		_ = durable.Close() // the change stands, so it must not be reported as failed
	}
	return err
}

// Scratch returns an unlinked temporary file in the folder, since the system's temporary folder may be in memory.
func (f *folder) Scratch() (*os.File, error) {
	file, err := os.CreateTemp(f.dir, importPrefix)
	if err != nil {
		return nil, err
	}
	return file, remove(file.Name())
}

// lock locks the folder until the result is closed or the process dies. Imports share the lock.
func (f *folder) lock(how int) (*os.File, error) {
	if f.main.unwritable != nil { // so an empty in-memory database never causes files to be deleted
		return nil, f.main.unwritable
	}
	dir, err := os.Open(f.dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), how); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

// removeUnlisted deletes the files of killed imports. It does nothing while an import is running.
func (f *folder) removeUnlisted(ctx context.Context) error {
	dir, err := f.lock(syscall.LOCK_EX | syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	listed, err := collect(ctx, f.main.db, scanValue[string], f.listQuery)
	if err != nil {
		return err
	}
	names, err := dir.Readdirnames(0)
	slices.Sort(listed)
	for _, name := range names {
		if _, isListed := slices.BinarySearch(listed, name); strings.HasPrefix(name, importPrefix) && !isListed {
			err = errors.Join(err, remove(filepath.Join(f.dir, name)))
		}
	}
	return err
}

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
