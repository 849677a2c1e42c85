package agent

import (
	"slices"
	"time"

	"servescope/collector/fleet"
)

// usageWindow keeps each GPU's recent utilisation, since a single reading swings between 0 and 100.
type usageWindow struct {
	span   time.Duration
	limit  int
	points map[int][]usagePoint // by the GPU's index, oldest first
}

type usagePoint struct {
	at  time.Time
	pct fleet.Reading
}

// add returns each GPU's window, which ends with this reading.
func (w *usageWindow) add(now time.Time, gpus []fleet.GPU) map[int]fleet.Tally {
	if w.points == nil {
		w.points = map[int][]usagePoint{}
	}
	windows := make(map[int]fleet.Tally, len(gpus))
	for _, gpu := range gpus {
		points := slices.DeleteFunc(w.points[gpu.Index], func(p usagePoint) bool { return now.Sub(p.at) >= w.span })
		points = append(points, usagePoint{now, gpu.UsagePct})
		points = slices.Delete(points, 0, max(len(points)-w.limit, 0))
		var window fleet.Tally
		for _, p := range points {
			window.Add(p.pct)
		}
		w.points[gpu.Index], windows[gpu.Index] = points, window
	}
	return windows
}
