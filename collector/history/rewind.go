package history

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/prometheus/tsdb"
)

// rewind moves everything dated after a time to another folder. The TSDB only appends, and counts its
// retention from its newest block, so samples from the future would block new samples or evict all the
// old ones.
func (e *embedded) rewind(to time.Time) error {
	e.compaction.wait()
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.openErr != nil {
		return e.openErr
	}
	if err := e.checkFreeSpace(); err != nil {
		return err
	}
	superseded, err := e.copyBefore(to.UnixMilli())
	if err != nil {
		return err
	}
	aside := fmt.Sprintf("%s-after-%s", filepath.Clean(e.dir), to.UTC().Format("20060102T150405Z"))
	if err = e.db.Close(); err == nil {
		err = move(e.dir, aside, superseded)
	}
	if e.openErr = e.open(); err != nil || e.openErr != nil {
		return errors.Join(err, e.openErr)
	}
	e.totalsOnlyUntil = time.Time{}
	e.compaction.pauseUntil.Store(0)
	e.tracker.warn(rewindWarning, "The clock was set back, so history that was dated later has been moved to "+aside+".")
	return nil
}

// copyBefore writes the samples before ms into new blocks, from the head and from each block that
// extends past ms. It returns the names of the folders that the new blocks replace.
func (e *embedded) copyBefore(ms int64) ([]string, error) {
	compactor, err := tsdb.NewLeveledCompactor(context.Background(), nil, e.log, []int64{blockSpan.Milliseconds()}, nil, nil)
	if err != nil {
		return nil, err
	}
	superseded := []string{walFolder, chunksFolder}
	sources := []tsdb.BlockReader{tsdb.NewRangeHead(e.db.Head(), e.db.Head().MinTime(), ms-1)}
	for _, block := range e.db.Blocks() {
		if block.MaxTime() > ms {
			superseded, sources = append(superseded, filepath.Base(block.Dir())), append(sources, block)
		}
	}
	for _, source := range sources {
		if from := source.Meta().MinTime; from < ms {
			if _, err := compactor.Write(e.dir, source, from, ms, nil); err != nil {
				return nil, err
			}
		}
	}
	return superseded, nil
}

func move(from, to string, names []string) error {
	if err := os.MkdirAll(to, 0o750); err != nil {
		return err
	}
	for _, name := range names {
		if err := os.Rename(filepath.Join(from, name), filepath.Join(to, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
