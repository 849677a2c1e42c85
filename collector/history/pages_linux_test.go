package history

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
)

func TestMappedPagesAreReleasedAndStayReadable(t *testing.T) {
	t.Parallel()
	const size = 1 << 20
	path := filepath.Join(t.TempDir(), "chunks")
	check(t, os.WriteFile(path, bytes.Repeat([]byte{7}, size), 0o600))
	file, err := os.Open(path)
	check(t, err)
	defer file.Close()
	mapped, err := syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ, syscall.MAP_SHARED)
	check(t, err)
	defer func() { check(t, syscall.Munmap(mapped)) }()
	wantResident := func(kB string) {
		t.Helper()
		smaps, err := os.ReadFile("/proc/self/smaps")
		check(t, err)
		if got := regexp.MustCompile(`(?s)` + regexp.QuoteMeta(path) + `\n.*?Rss: +(\d+)`).FindSubmatch(smaps); got == nil || string(got[1]) != kB {
			t.Errorf("want %s kB resident, got %q", kB, got)
		}
	}
	for range 2 {
		if n := bytes.Count(mapped, []byte{7}); n != size {
			t.Errorf("read %d bytes right, want %d", n, size)
		}
		releasePages([]string{t.TempDir()})()
		wantResident("1024")
		releasePages([]string{filepath.Dir(path)})()
		wantResident("0")
	}
}
