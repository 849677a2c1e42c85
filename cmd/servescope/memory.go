package main

import (
	"os"
	"runtime/debug"
)

// gcPercent lets the heap grow by half between collections. Most of it is history and engines' state, which
// stay, so Go's default would nearly double the console's memory.
const gcPercent = 50

func tuneGarbageCollector() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}
