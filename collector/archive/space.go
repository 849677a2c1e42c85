package archive

import (
	"context"
	"fmt"
	"os"
	"time"
)

const (
	// smallFileBytes can be rewritten in a moment.
	smallFileBytes = 32 << 20
	rewriteRetry   = time.Hour
	// maxLogBytes is above the size at which SQLite starts to reuse its write-ahead log.
	maxLogBytes = 8 << 20

	enableShrinking = `PRAGMA auto_vacuum = INCREMENTAL; VACUUM`
)

// fileUsage is in bytes.
type fileUsage struct {
	used, free, page int64
	// canShrink is SQLite's auto_vacuum.
	canShrink bool
}

func (a *Archive) usage(ctx context.Context) (u fileUsage, err error) {
	err = a.db.QueryRowContext(ctx, `
		SELECT (page_count - freelist_count) * page_size, freelist_count * page_size, page_size, auto_vacuum > 0
		FROM pragma_page_count, pragma_freelist_count, pragma_page_size, pragma_auto_vacuum`).Scan(&u.used, &u.free, &u.page, &u.canShrink)
	return u, classify(err)
}

// keepWithin makes the file and its log fit into a number of bytes, where 0 is no limit, and gives free space back
// to the file system. deleteOldest reports whether it found anything to delete.
func (a *Archive) keepWithin(ctx context.Context, bytes int64, deleteOldest func(context.Context) (bool, error)) error {
	if bytes <= 0 {
		return nil
	}
	a.trimming.Lock()
	defer a.trimming.Unlock()
	logBytes := min(bytes/8, maxLogBytes)
	dataBytes := bytes - logBytes
	// Once over the limit it frees a tenth, so that the next writes need not do so again.
	for allowed := dataBytes; ; allowed = dataBytes - dataBytes/10 {
		if fileSize(a.path+"-wal") > logBytes {
			a.emptyLog(ctx)
		}
		usage, err := a.usage(ctx)
		deleted := false
		if err == nil && usage.used > allowed {
			deleted, err = deleteOldest(ctx)
		}
		if err != nil {
			return err
		} else if !deleted {
			return a.shrink(ctx, usage, dataBytes, logBytes)
		}
	}
}

// shrink leaves the free pages that the next writes will use.
func (a *Archive) shrink(ctx context.Context, usage fileUsage, dataBytes, step int64) error {
	wasteful := usage.free > usage.used/4+step || usage.free > 0 && usage.used+usage.free > dataBytes+step
	if !usage.canShrink {
		if wasteful || usage.used <= smallFileBytes {
			return a.allowShrinking(ctx)
		}
		return nil
	}
	pages := max(1, step/usage.page)
	for left := usage.free; wasteful && left > 0; left -= pages * usage.page {
		if err := a.exec(ctx, fmt.Sprintf(`PRAGMA incremental_vacuum(%d)`, pages)); err != nil {
			return err
		}
		a.emptyLog(ctx) // the file is cut only then
	}
	return nil
}

// allowShrinking rewrites the file, which is the only way to turn auto_vacuum on. That takes room for two more
// copies, and a kill leaves the file as it was.
func (a *Archive) allowShrinking(ctx context.Context) error {
	if isWritable := a.unwritable == nil; !isWritable || time.Since(a.rewriteFailedAt) < rewriteRetry {
		return nil
	}
	_, err := a.db.ExecContext(ctx, enableShrinking)
	if a.emptyLog(ctx); err != nil {
		a.rewriteFailedAt = time.Now()
	}
	return classify(err)
}

// emptyLog waits for readers. A failure loses nothing, and a later write tries again.
func (a *Archive) emptyLog(ctx context.Context) {
	_, _ = a.db.ExecContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`)
}

// fileSize is 0 for a file that is not there.
func fileSize(path string) int64 {
	if info, err := os.Stat(path); err == nil {
		return info.Size()
	}
	return 0
}
