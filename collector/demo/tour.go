package demo

import "time"

const (
	// The first fault begins soon after the start, and each is over before the next, so that the
	// last minute's figures have recovered.
	tourStart  = 6 * time.Second
	tourTurn   = 4 * time.Minute
	tourLength = 130 * time.Second
	tourOnset  = 6 * time.Second
)

// Tour returns faults that take turns for ever, one of each main kind. Give them to Inject.
func (f *Fleet) Tour() []Fault {
	w := f.world
	scraped := func(i int) []*instance { return w.scraped[i%len(w.scraped):][:1] }
	var faults []Fault
	stops := []struct {
		mishap Mishap
		on     []*instance
	}{
		{Overheating, scraped(2)},
		{LongOutputs, w.decoders},
		{SkewedRouting, scraped(1)},
		{SlowPort, w.prefillers[:min(1, len(w.prefillers))]},
		{LongContexts, scraped(0)},
		{Crash, scraped(3)},
		{ScarcePrefill, w.prefillers},
		{ColdCache, scraped(1)},
		{LostGPU, scraped(2)},
	}
	for i, stop := range stops {
		for _, in := range stop.on {
			faults = append(faults, Fault{
				Mishap: stop.mishap, On: in.id, GPU: 5, Strength: 0.8, Start: w.started.Add(tourStart + time.Duration(i)*tourTurn),
				Onset: tourOnset, Length: tourLength, Every: time.Duration(len(stops)) * tourTurn,
			})
		}
	}
	return faults
}
