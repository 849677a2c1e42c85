package archive

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"servescope/collector/datadir"
)

// The names of the stores in a data folder.
const (
	File         = "archive.db"
	TracesFolder = "traces"
	RunsFolder   = "runs"

	tracesFile = "traces.db"
	runsFile   = "runs.db"
)

// integrityCheckTimeout bounds SQLite's quick_check, so that a file of gigabytes does not delay the start.
const integrityCheckTimeout = 2 * time.Second

var errNewer = errors.New("use a newer one")

// CheckVersions refuses a data folder in which any store is of a newer version. It changes nothing; call it
// before opening any store. Each store reports its other errors when it is opened.
func CheckVersions(ctx context.Context, dir string) error {
	for name, schema := range map[string][]string{
		File:                                    migrations,
		BaselinesFile:                           baselineMigrations,
		AlertsFile:                              alertMigrations,
		filepath.Join(TracesFolder, tracesFile): traceMigrations,
		filepath.Join(RunsFolder, runsFile):     runMigrations,
	} {
		path, err := filepath.Abs(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		if _, err := connect(path, readingOptions(path), func(a *Archive) error {
			_, err := schemaVersion(ctx, a.db, schema)
			return errors.Join(err, a.Close())
		}); errors.Is(err, errNewer) {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

// openSchema opens a file and brings its schema up to date. On an unwritable disk it opens the file
// read-only, and every write then fails with the cause.
func openSchema(ctx context.Context, path string, schema []string) (*Archive, error) {
	a, err := connect(path, "_pragma=synchronous(NORMAL)&_txlock=immediate", func(a *Archive) error {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := a.checkIntegrity(ctx); err != nil {
			return err
		}
		if err := a.migrate(ctx, schema); err != nil {
			return err
		}
		// With a write-ahead log, pages can read while a poll writes.
		_, err := a.db.ExecContext(ctx, "PRAGMA journal_mode = WAL")
		return err
	})
	if cause := err; datadir.IsUnwritable(cause) {
		if a, err = openReadOnly(ctx, path, schema); err == nil {
			a.unwritable = fmt.Errorf("%s was not writable at the start, so servescope needs a restart once it is: %w", path, cause)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return a, nil
}

// openReadOnly opens the file if its schema is current. Otherwise it opens a database in memory: a migrated copy
// of the file, or an empty one if there is none or it is too large.
func openReadOnly(ctx context.Context, path string, schema []string) (*Archive, error) {
	if a, err := connect(path, readingOptions(path), func(a *Archive) error { return a.migrate(ctx, schema) }); err == nil {
		return a, nil
	}
	if info, err := os.Stat(path); err == nil && info.Size() <= maxCopiedBytes {
		if a, err := openInMemory(ctx, schema, func(name string) error { return copyDatabase(ctx, path, name) }); err == nil {
			return a, nil
		}
	}
	return openInMemory(ctx, schema, func(string) error { return nil })
}

// maxCopiedBytes bounds a file that is migrated in memory. It holds a list of over 20,000 runs.
const maxCopiedBytes = 128 << 20

// openInMemory calls fill with the URI of a new database, and then migrates it.
func openInMemory(ctx context.Context, schema []string, fill func(uri string) error) (*Archive, error) {
	name := "/" + rand.Text()
	return connect(name, "vfs=memdb", func(a *Archive) (err error) {
		if a.keepAlive, err = a.db.Conn(ctx); err != nil {
			return err
		}
		if err := fill("file:" + name + "?vfs=memdb"); err != nil {
			return err
		}
		return a.migrate(ctx, schema)
	})
}

func copyDatabase(ctx context.Context, path, toURI string) error {
	source, err := connect(path, readingOptions(path), func(a *Archive) error {
		_, err := a.db.ExecContext(ctx, "VACUUM INTO ?", toURI)
		return err
	})
	if err != nil {
		return err
	}
	return source.Close()
}

// readingOptions returns the options for reading without creating any file. immutable=1 ignores the WAL, so
// it is used only if the WAL is empty.
func readingOptions(path string) string {
	if log, err := os.Stat(path + "-wal"); err != nil || log.Size() == 0 {
		return "mode=ro&immutable=1"
	}
	return "mode=ro"
}

func connect(path, options string, prepare func(*Archive) error) (*Archive, error) {
	name := url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(5000)&" + options}
	db, err := sql.Open("sqlite", name.String())
	if err != nil {
		return nil, err
	}
	a := &Archive{db: db, path: path}
	if err := prepare(a); err != nil {
		return nil, errors.Join(classify(err), a.Close())
	}
	return a, nil
}

// Close closes the file.
func (a *Archive) Close() error {
	if a.keepAlive != nil {
		_ = a.keepAlive.Close() // fails only if it is closed already
	}
	return a.db.Close()
}

func (a *Archive) checkIntegrity(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, integrityCheckTimeout)
	defer cancel()
	result, err := firstRow(collect(limited, a.db, scanValue[string], "PRAGMA quick_check(1)"))
	switch {
	case limited.Err() != nil:
		return ctx.Err()
	case err == nil && result != "ok":
		return fmt.Errorf("%w: %q", datadir.ErrDamaged, result)
	}
	return err
}

func schemaVersion(ctx context.Context, db querier, schema []string) (int, error) {
	version, err := firstRow(collect(ctx, db, scanValue[int], "PRAGMA user_version"))
	if version > len(schema) {
		err = fmt.Errorf("it has schema version %d, and this servescope reads up to %d: %w", version, len(schema), errNewer)
	} else if version < 0 {
		err = fmt.Errorf("%w: its schema version is %d", datadir.ErrDamaged, version)
	}
	return version, err
}

func (a *Archive) migrate(ctx context.Context, schema []string) error {
	return a.transact(ctx, func(tx *sql.Tx) error {
		version, err := schemaVersion(ctx, tx, schema)
		if err != nil {
			return err
		}
		for ; version < len(schema); version++ {
			if _, err := tx.ExecContext(ctx, fmt.Sprintf("%s; PRAGMA user_version = %d", schema[version], version+1)); err != nil {
				return fmt.Errorf("migrate to schema version %d: %w", version+1, err)
			}
		}
		return nil
	})
}

// classify maps SQLite's error codes to datadir.ErrDamaged and datadir.Unwritable.
func classify(err error) error {
	failure, ok := errors.AsType[*sqlite.Error](err)
	if !ok || errors.Is(err, datadir.ErrDamaged) || datadir.IsUnwritable(err) {
		return err
	}
	switch code := failure.Code(); {
	case code&0xff == codes.SQLITE_CORRUPT, code == codes.SQLITE_NOTADB:
		return fmt.Errorf("%w: %w", datadir.ErrDamaged, err)
	case code&0xff == codes.SQLITE_READONLY, code == codes.SQLITE_FULL, code == codes.SQLITE_CANTOPEN,
		code == codes.SQLITE_IOERR_WRITE, code == codes.SQLITE_IOERR_SHMOPEN, code == codes.SQLITE_IOERR_SHMSIZE:
		return datadir.Unwritable{Cause: err}
	}
	return err
}

// transact is the only way to write.
func (a *Archive) transact(ctx context.Context, work func(*sql.Tx) error) error {
	if a.unwritable != nil {
		return a.unwritable
	}
	tx, err := a.db.BeginTx(ctx, nil)
	if err != nil {
		return classify(err)
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	if err := work(tx); err != nil {
		return classify(err)
	}
	return classify(tx.Commit())
}

func (a *Archive) exec(ctx context.Context, statements string, args ...any) error {
	return a.transact(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, statements, args...)
		return err
	})
}

// querier is a database or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// collect runs a query and scans each of its rows.
func collect[T any](ctx context.Context, db querier, scan func(*sql.Rows) (T, error), query string, args ...any) ([]T, error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		one, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, one)
	}
	return all, rows.Err()
}
