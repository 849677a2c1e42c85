package importer_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"servescope/collector/trace"
	"servescope/collector/trace/slime/slimetest"
)

// BenchmarkImport imports generated dumps, then loads a sorted window of 100 rows from the middle.
// The dumps are left in SERVESCOPE_DUMPS, if that is set, to compare other readers on.
func BenchmarkImport(b *testing.B) {
	for _, samples := range []int{512, 32_768} {
		b.Run(fmt.Sprint(samples), func(b *testing.B) {
			path := filepath.Join(cmp.Or(os.Getenv("SERVESCOPE_DUMPS"), b.TempDir()), fmt.Sprint(samples, ".pt"))
			file := must(os.Create(path))
			check(b, cmp.Or(slimetest.Write(file, slimetest.Rollout(0, samples)), file.Close()))
			im, id := newImporter(b), ""
			for b.Loop() {
				im = newImporter(b)
				id = must(im.File(b.Context(), path)).ID
			}
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.Sys)/(1<<20), "peak-MiB")
			b.ReportMetric(float64(must(os.Stat(path)).Size())/1e6, "file-MB")
			windows := func(n int) float64 {
				start := time.Now()
				for range n {
					view := must(im.Traces.Imported(b.Context(), id))
					must(view.Load(b.Context(), view.Select(trace.Query{Sort: trace.ByDuration, Offset: samples / 2, Limit: 100}).IDs))
				}
				return trace.Ms(time.Since(start)) / float64(n)
			}
			b.ReportMetric(windows(1), "first-window-ms")
			b.ReportMetric(windows(50), "window-ms")
		})
	}
}
