package main

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

// Most of the heap is history and engines' state, which stay, so Go's default would nearly double the console's
// memory. It may grow by gcHeadroom between collections, but by minGCPercent at least and maxGCPercent at most.
const (
	gcHeadroom                 = 96 << 20
	minGCPercent, maxGCPercent = 25, 50
)

// tuneGarbageCollector holds until the process ends. It leaves an operator's GOGC alone.
var tuneGarbageCollector = sync.OnceFunc(func() {
	if os.Getenv("GOGC") != "" {
		return
	}
	go func() {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for ticks, percent := time.Tick(time.Second), uint64(0); ; <-ticks {
			metrics.Read(live)
			if next := min(max(100*gcHeadroom/max(live[0].Value.Uint64(), 1), minGCPercent), maxGCPercent); next != percent {
				percent = next
				debug.SetGCPercent(int(percent)) //nolint:gosec // it is at most maxGCPercent
			}
		}
	}()
})
