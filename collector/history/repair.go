package history

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/oklog/ulid/v2"
	"github.com/prometheus/prometheus/tsdb"
	"github.com/prometheus/prometheus/tsdb/wlog"

	"servescope/collector/datadir"
)

// The folders of the TSDB's head: its log, and chunks that can be made again from that.
const (
	walFolder    = "wal"
	chunksFolder = "chunks_head"
)

// openSound opens the TSDB without the parts that are damaged, which it sets aside. Left to itself
// the TSDB would refuse a bad block with all the good ones, and delete the rest of a bad log.
func (e *embedded) openSound(options *tsdb.Options) (*tsdb.DB, error) {
	aside := datadir.AsideName(filepath.Clean(e.dir))
	setAside := func(damage error, names ...string) error {
		if !isDamage(damage) {
			return damage
		}
		e.log.Warn("a damaged part of the history is set aside", "parts", names, "to", aside, "damage", damage)
		return move(e.dir, aside, names)
	}
	entries, err := os.ReadDir(e.dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		path := filepath.Join(e.dir, entry.Name())
		if entry.Name() == walFolder {
			err = setAside(e.checkLog(path), walFolder, chunksFolder)
		} else if _, notBlock := ulid.ParseStrict(entry.Name()); notBlock == nil {
			err = setAside(e.checkBlock(path), entry.Name())
		}
		if err != nil {
			return nil, err
		}
	}
	db, err := tsdb.Open(e.dir, e.log, nil, options, nil)
	if err == nil {
		return db, nil
	}
	if err := setAside(err, chunksFolder); err != nil {
		return nil, err
	}
	if db, err = tsdb.Open(e.dir, e.log, nil, options, nil); isDamage(err) {
		err = fmt.Errorf("%w: %w", datadir.ErrDamaged, err)
	}
	return db, err
}

// isDamage is false for what the system refuses, such as one more open file. A file that is missing
// is damage, and so is one that is empty, which mmap calls invalid.
func isDamage(err error) bool {
	errno, fromSystem := errors.AsType[syscall.Errno](err)
	return err != nil && (!fromSystem || errno == syscall.ENOENT || errno == syscall.EINVAL)
}

func (e *embedded) checkBlock(dir string) error {
	block, err := tsdb.OpenBlock(e.log, dir, nil, nil)
	if err != nil {
		return err
	}
	return block.Close()
}

// checkLog reads every segment. A last record that is cut short is what a kill leaves, and no damage.
func (e *embedded) checkLog(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if _, notSegment := strconv.Atoi(entry.Name()); notSegment == nil {
			return e.checkSegment(path)
		}
		return nil
	})
}

func (e *embedded) checkSegment(path string) error {
	segment, err := os.Open(path)
	if err != nil {
		return err
	}
	defer segment.Close()
	reader, records := wlog.NewLiveReader(e.log, wlog.NewLiveReaderMetrics(nil), segment), 0
	for reader.Next() {
		records++
	}
	if err := reader.Err(); !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s, after %d records: %w", path, records, err)
	}
	return nil
}
