package library

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"servescope/collector/run"
)

func TestTheCacheIsBoundedInBytes(t *testing.T) {
	l := newLibrary(t, t.TempDir())
	var loaded []*run.Run
	for i := range 6 {
		result := importOne(t, l, tree{fmt.Sprint(i, "/", records): strings.Replace(manyRecords(1000), "100", fmt.Sprint(900+i), 1)}.write(t))
		loaded = append(loaded, must(l.Load(t.Context(), result.ID)))
		l.cache.maxBytes = loaded[0].Size() * 7 / 2
	}
	if len(l.cache.runs) != 3 || must(l.Load(t.Context(), loaded[3].ID)) != loaded[3] || must(l.Load(t.Context(), loaded[2].ID)) == loaded[2] {
		t.Errorf("the cache has %d runs, want the latest 3", len(l.cache.runs))
	}
	l.cache.maxBytes = 1
	if latest := must(l.Load(t.Context(), loaded[0].ID)); len(l.cache.runs) != 1 || l.cache.runs[0] != latest {
		t.Errorf("the cache has %d runs, want only the one that is over its limit", len(l.cache.runs))
	}
	if check(t, l.Delete(t.Context(), loaded[0].ID)); len(l.cache.runs) > 0 {
		t.Error("a deleted run is still cached")
	}
}

func TestADamagedFileOfDataIsAnError(t *testing.T) {
	l, r := load(t, tree{records: threeRecords}.write(t))
	path := l.runs.Path(r.Derived)
	whole := must(os.ReadFile(path))
	for _, content := range [][]byte{nil, whole[:len(whole)/2], whole[:len(whole)-1], whole[1:]} {
		check(t, os.WriteFile(path, content, 0o600))
		l.cache.drop(r.ID)
		if _, err := l.Load(t.Context(), r.ID); !errors.Is(err, errDamaged) {
			t.Errorf("%d of %d bytes gave %v", len(content), len(whole), err)
		}
	}
	must(l.Recompute(t.Context(), r.ID, nil))
	must(l.Load(t.Context(), r.ID))
}
