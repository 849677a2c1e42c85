package history

import (
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// releaseEvery is short, since a merge reads over 1 MiB a millisecond.
const releaseEvery = 5 * time.Millisecond

// releasePages keeps the mapped files of some folders out of resident memory until stop is called. A compaction
// reads each page once, and would otherwise hold all of its blocks at its end. The pages stay in the kernel's
// cache. The files must stay mapped until stop returns, since their addresses could be given to other memory.
func releasePages(folders []string) (stop func()) {
	mappings := mappingsIn(folders)
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for ticks, last := time.Tick(releaseEvery), false; !last; {
			select {
			case <-ticks:
			case <-stopping:
				last = true
			}
			for _, m := range mappings {
				_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, syscall.MADV_DONTNEED) // a failure only leaves the pages
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

// mappingsIn returns the read-only mappings of files below some folders, or none if /proc cannot be read.
func mappingsIn(folders []string) []*procfs.ProcMap {
	var prefixes []string
	for _, folder := range folders {
		if resolved, err := filepath.EvalSymlinks(folder); err == nil {
			prefixes = append(prefixes, resolved+"/")
		}
	}
	self, err := procfs.Self()
	if err != nil {
		return nil
	}
	mappings, _ := self.ProcMaps()
	return slices.DeleteFunc(mappings, func(m *procfs.ProcMap) bool {
		return m.Perms.Write || !m.Perms.Shared || !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(m.Pathname, prefix) })
	})
}
