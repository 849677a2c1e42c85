package finding

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"servescope/collector/fleet"
)

// BenchmarkAssess judges peers of 8 GPUs and one engine each, all of which have news at every poll.
// The time per Instance should not grow with the fleet.
func BenchmarkAssess(b *testing.B) {
	for _, size := range []int{1000, 10_000} {
		for _, troubledOneIn := range []int{50, 1} {
			b.Run(fmt.Sprintf("instances=%d/troubled=%d", size, size/troubledOneIn), func(b *testing.B) { benchmarkAssess(b, size, troubledOneIn) })
		}
	}
}

func benchmarkAssess(b *testing.B, size, troubledOneIn int) {
	now := time.Unix(1_800_000_000, 0)
	instances := make([]*fleet.Instance, size)
	for i := range instances {
		instances[i] = busyInstance(i, now)
		holding(8+float64(i%997)/997, 1)(instances[i])
		if i%troubledOneIn == 0 {
			holding(20, 12)(instances[i])
			instances[i].Machine.GPUs.Devices[5].TemperatureC = fleet.Known(88)
		}
	}
	before, assessor := liveBytes(), NewAssessor(Defaults(testPoll))
	poll := func() {
		now = now.Add(testPoll)
		for _, in := range instances {
			in.Liveness.ReadAt, in.Engine.Members[0].Health.ReadAt = now, now
			in.Report.DevicesStamp, in.Report.DevicesReadAt = now.UnixMilli(), now
		}
		assessor.Assess(&fleet.Snapshot{At: now, Instances: instances})
	}
	for range 10 {
		poll()
	}
	if !instances[0].Troubled() {
		b.Fatal("nothing fired")
	}
	kept := liveBytes() - before
	b.ReportAllocs()
	for b.Loop() {
		poll()
	}
	b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*size), "µs/instance")
	b.ReportMetric(kept/float64(size), "kept-B/instance")
}

func liveBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
