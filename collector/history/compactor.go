package history

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"path/filepath"

	"github.com/oklog/ulid/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/prometheus/tsdb"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
)

const (
	// A merge holds its blocks twice on disk, and deleting the result drops them all at once. So they may
	// take 1/mergeDivisor of Limits.Bytes.
	mergeDivisor = 8
	// maxMergedSeries bounds the memory of a merge, which builds an index of them all.
	maxMergedSeries = 250_000
)

// compactor is the TSDB's own, with bounds on the disk space and the memory that it takes.
type compactor struct {
	tsdb.Compactor
	store *embedded
	// spans are those of merged blocks, the shortest first.
	spans []int64
}

func (e *embedded) newCompactor(_ context.Context, _ prometheus.Registerer, log *slog.Logger, spans []int64, pool chunkenc.Pool, options *tsdb.Options) (tsdb.Compactor, error) {
	own, err := tsdb.NewLeveledCompactorWithOptions(e.compaction.ctx, nil, log, spans, pool, tsdb.LeveledCompactorOptions{
		MaxBlockChunkSegmentSize: options.MaxBlockChunkSegmentSize, EnableOverlappingCompaction: true,
	})
	return &compactor{own, e, spans}, err
}

// Plan returns the next blocks to merge: neighbours within one span that has ended.
func (c *compactor) Plan(string) ([]string, error) {
	blocks := c.store.db.Blocks()
	for _, span := range c.spans {
		for i := range blocks {
			end := alignedEnd(blocks[i].MinTime(), span)
			if end > blocks[len(blocks)-1].MaxTime() {
				break
			}
			if dirs := c.mergeable(blocks[i:], end); len(dirs) > 1 {
				return dirs, nil
			}
		}
	}
	return nil, nil
}

// mergeable returns the folders of as many of the first blocks as end in time and are small enough together.
func (c *compactor) mergeable(blocks []*tsdb.Block, end int64) (dirs []string) {
	room, series := cmp.Or(c.store.limits.Bytes, math.MaxInt64)/mergeDivisor, uint64(0)
	for _, block := range blocks {
		if room, series = room-block.Size(), series+block.Meta().Stats.NumSeries; block.MaxTime() > end || room < 0 || series > maxMergedSeries {
			break
		}
		dirs = append(dirs, block.Dir())
	}
	return dirs
}

func (c *compactor) Write(dest string, head tsdb.BlockReader, mint, maxt int64, base *tsdb.BlockMeta) ([]ulid.ULID, error) {
	defer releasePages(c.mappedFolders())()
	return c.Compactor.Write(dest, head, mint, maxt, base)
}

func (c *compactor) Compact(dest string, dirs []string, open []*tsdb.Block) ([]ulid.ULID, error) {
	defer releasePages(c.mappedFolders())()
	return c.Compactor.Compact(dest, dirs, open)
}

// mappedFolders returns those whose files stay mapped until a call of the compactor has returned. The TSDB
// unmaps them only under the lock that it holds for that call, and when it is closed.
func (c *compactor) mappedFolders() []string {
	folders := []string{filepath.Join(c.store.dir, chunksFolder)}
	for _, block := range c.store.db.Blocks() {
		folders = append(folders, block.Dir())
	}
	return folders
}
