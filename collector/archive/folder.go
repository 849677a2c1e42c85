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

// folder is a SQLite file, and beside it the files that it lists. A file is listed only once it
// is complete, so an import that is killed leaves nothing but files to be swept away.
type folder struct {
	dir, database string
	main          *Archive
	// listed is the query for the names of the files that count.
	listed string
	// writing queues this process's writers, which SQLite would have sleep and poll.
	writing sync.Mutex
}

// openFolder opens or creates a folder, and sweeps it.
func openFolder(ctx context.Context, dir, database string, migrations []string, listed string) (*folder, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, database)
	if listIsLost(path) {
		return nil, fmt.Errorf("open %s: %w: it is empty or missing beside imports", path, datadir.ErrDamaged)
	}
	main, err := openSchema(ctx, path, migrations)
	if err != nil {
		return nil, err
	}
	f := &folder{dir: dir, database: path, main: main, listed: listed}
	if err := f.sweep(ctx); err != nil && !datadir.IsUnwritable(err) {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// listIsLost guards the imports against a sweep by a new, empty list.
func listIsLost(path string) bool {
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

// relist is write for the list of files, and returns only once the change is on the disk itself.
// Files are removed on the strength of that list, so a power cut must not take a change back.
func (f *folder) relist(ctx context.Context, work func(*sql.Tx) error) error {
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

// Scratch returns a nameless file in the folder, which is gone once it is closed. The system's
// temporary folder may be in memory.
func (f *folder) Scratch() (*os.File, error) {
	file, err := os.CreateTemp(f.dir, importPrefix)
	if err != nil {
		return nil, err
	}
	return file, remove(file.Name())
}

// lock locks the folder until the result is closed or the process dies. Imports share the lock.
func (f *folder) lock(how int) (*os.File, error) {
	if f.main.unwritable != nil { // which also keeps a sweep from trusting a stand-in for the list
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

// sweep removes the files of imports that were killed, unless one is running.
func (f *folder) sweep(ctx context.Context) error {
	dir, err := f.lock(syscall.LOCK_EX | syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	listed, err := collect(ctx, f.main.db, scanValue[string], f.listed)
	if err != nil {
		return err
	}
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		if strings.HasPrefix(name, importPrefix) && !slices.Contains(listed, name) {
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
