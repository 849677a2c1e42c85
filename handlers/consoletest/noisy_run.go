package consoletest

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"servescope/collector/run/aiperf/aiperftest"
)

// WriteNoisyRun writes the records of 600 requests whose TTFT scatters around a median in ms.
func WriteNoisyRun(t testing.TB, dir string, seed uint64, ttft float64) string {
	t.Helper()
	random := rand.New(rand.NewPCG(seed, 0))
	var records strings.Builder
	for second := range 600 {
		records.WriteString(aiperftest.Record("profiling", second, ttft*math.Exp(random.NormFloat64()/2)))
	}
	WriteFile(t, filepath.Join(dir, RequestRecords), records.String())
	return dir
}
