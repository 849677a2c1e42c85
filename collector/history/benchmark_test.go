package history

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"servescope/collector/fleet"
)

// onePoll returns the samples of a poll in which every Instance has new values: 20 series each.
func onePoll(instances int) []fleet.Sample {
	var samples []fleet.Sample
	for i := range instances {
		scope := fleet.Key{Proxy: fmt.Sprintf("proxy-%d.example.net:8002", i/1000), ID: fmt.Sprintf("10.0.%d.%d:9001", i/250, i%250)}.Scope()
		for metric := range 20 {
			samples = append(samples, fleet.Sample{Metric: fleet.Metric(fmt.Sprint("some_metric_percent_", metric)), Scope: scope})
		}
	}
	return samples
}

// vary gives the samples new values, rounded to a tenth as agents report them.
func vary(samples []fleet.Sample, random *rand.Rand) {
	for i := range samples {
		samples[i].Value = math.Round(1000*random.Float64()) / 10
	}
}

// BenchmarkHoursOfAppends polls without the pauses, and reports the memory hour by hour.
func BenchmarkHoursOfAppends(b *testing.B) {
	for _, size := range []struct {
		instances int
		interval  time.Duration
	}{{1000, 3 * s}, {10_000, 15 * s}} {
		instances, interval := size.instances, size.interval
		b.Run(fmt.Sprint(instances, " every ", interval), func(b *testing.B) {
			store, err := Open(b.TempDir(), Limits{Retention: week, Bytes: 10 << 30}, discardLog)
			check(b, err)
			defer store.Close()
			samples, random, at := onePoll(instances), rand.New(rand.NewPCG(1, 2)), epoch
			var appending time.Duration
			for b.Loop() {
				for hour := 1; hour <= 3; hour++ {
					var heap, resident, peak uint64
					for range 4 {
						for range 15 * m / interval {
							vary(samples, random)
							at = at.Add(interval)
							began := time.Now()
							check(b, store.Append(b.Context(), at, samples))
							appending += time.Since(began)
						}
						store.backend.(*embedded).compaction.wait()
						live, status := memory(b)
						heap, resident, peak = max(heap, live), max(resident, status.VmRSS), status.VmHWM
					}
					b.ReportMetric(float64(heap>>20), fmt.Sprintf("MiB-heap/hour%d", hour))
					b.ReportMetric(float64(resident>>20), fmt.Sprintf("MiB-at-rest/hour%d", hour))
					b.ReportMetric(float64(peak>>20), fmt.Sprintf("MiB-peak/hour%d", hour))
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(appending.Seconds()*1000/float64(at.Sub(epoch)/interval), "ms/poll")
		})
	}
}

// memory returns the live heap and the process's status, whose resident sizes include mapped files.
func memory(b *testing.B) (uint64, procfs.ProcStatus) {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	self, err := procfs.Self()
	check(b, err)
	status, err := self.NewStatus()
	check(b, err)
	return stats.HeapAlloc, status
}

func BenchmarkAppend(b *testing.B) {
	store, err := Open(b.TempDir(), Limits{Retention: week}, discardLog)
	check(b, err)
	defer store.Close()
	samples, random, at := onePoll(10_000), rand.New(rand.NewPCG(1, 2)), epoch
	check(b, store.Append(b.Context(), at, samples))
	b.ReportAllocs()
	for b.Loop() {
		vary(samples, random)
		at = at.Add(3 * s)
		check(b, store.Append(b.Context(), at, samples))
	}
}

func BenchmarkEncodeForARemoteStore(b *testing.B) {
	samples := onePoll(10_000)
	vary(samples, rand.New(rand.NewPCG(1, 2)))
	b.ReportAllocs()
	for b.Loop() {
		o := newWriteQueue(RemoteConfig{Console: Console{Name: "console-1:8202"}, BufferBytes: math.MaxInt}, defaultTiming, nil, &statusTracker{})
		check(b, o.add(epoch, samples))
		b.ReportMetric(float64(o.bytes)/float64(len(samples)), "B/sample")
	}
}
