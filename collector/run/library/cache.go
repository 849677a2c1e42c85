package library

import (
	"slices"
	"sync"

	"servescope/collector/run"
)

// cachedRuns is enough for a comparison, and bounds the open files.
const cachedRuns, cachedBytes = 64, 128 << 20

// runCache holds the recently read runs. The latest stays whatever its size.
type runCache struct {
	maxBytes int

	mu sync.Mutex
	// runs has the most recent last.
	runs []*run.Run
}

// get returns the run under an Info, or nil if its Data has to be read.
func (c *runCache) get(info run.Info) *run.Run {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.runs, func(r *run.Run) bool { return r.ID == info.ID && r.Derived == info.Derived })
	if i < 0 {
		return nil
	}
	r := c.runs[i]
	if r.Revision != info.Revision {
		r = run.New(info, r.Data)
	}
	c.makeLatest(r)
	return r
}

func (c *runCache) put(r *run.Run) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.makeLatest(r)
}

// makeLatest measures all runs again, since they grow as they are viewed.
func (c *runCache) makeLatest(latest *run.Run) {
	c.runs = append(slices.DeleteFunc(c.runs, func(r *run.Run) bool { return r.ID == latest.ID }), latest)
	first, bytes := len(c.runs)-1, latest.Size()
	for ; first > 0 && len(c.runs)-first < cachedRuns; first-- {
		if bytes += c.runs[first-1].Size(); bytes > c.maxBytes {
			break
		}
	}
	c.runs = slices.Delete(c.runs, 0, first)
}

// drop forgets a run, by its id or an alias.
func (c *runCache) drop(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.runs = slices.DeleteFunc(c.runs, func(r *run.Run) bool { return r.ID == id || slices.Contains(r.Aliases, id) })
}
