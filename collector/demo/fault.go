package demo

import (
	"fmt"
	"slices"
	"time"
)

// Mishap is something that goes wrong. Each changes a cause, such as a clock or a share of the
// traffic. Queues, latencies and the rest follow from the model.
type Mishap string

// The mishaps of a host. Only an agent that is not the stock one reports clocks, errors and links.
const (
	Overheating  Mishap = "overheating" // a GPU slows itself down
	PowerBrake   Mishap = "power brake"
	PoorCooling  Mishap = "poor cooling" // a GPU is hot, at full speed
	LockedClock  Mishap = "locked clock"
	LostGPU      Mishap = "lost GPU" // it takes the engine with it
	BadMemory    Mishap = "bad memory"
	NVLinkError  Mishap = "NVLink error"
	SlowPort     Mishap = "slow port"
	FlappingPort Mishap = "flapping port"
	DeadPort     Mishap = "dead port"
	MemoryLeak   Mishap = "memory leak"
	CPUHog       Mishap = "CPU hog"
)

// The mishaps of an engine and its traffic.
const (
	Crash           Mishap = "crash"
	Unreachable     Mishap = "unreachable" // its metrics page, or a whole Proxy
	SkewedRouting   Mishap = "skewed routing"
	LongContexts    Mishap = "long contexts"  // conversations grow, and stay mostly cached
	LongDocuments   Mishap = "long documents" // few requests, each with a long new prompt
	LongOutputs     Mishap = "long outputs"
	ColdCache       Mishap = "cold cache"
	SlowKernels     Mishap = "slow kernels"
	SmallBatchLimit Mishap = "small batch limit"
	ScarcePrefill   Mishap = "scarce prefill"
	CongestedFabric Mishap = "congested fabric"
)

// Fault is a Mishap at a place and a time.
type Fault struct {
	Mishap Mishap
	// On is the id of an Instance, a worker or a Proxy. GPU is the card, where one is affected.
	On  string
	GPU int
	// Strength goes from 0, mild, to 1, severe.
	Strength float64
	// It begins at Start, builds up over Onset and is over after Length, which 0 makes endless.
	// It then recurs at Every, unless that is 0.
	Start                time.Time
	Onset, Length, Every time.Duration
}

// Inject adds faults to those that the fleet has.
func (f *Fleet) Inject(faults ...Fault) error {
	for _, fault := range faults {
		victim := f.world.victims[fault.On]
		if victim == nil {
			return fmt.Errorf("the simulated fleet has nothing with the id %q", fault.On)
		}
		victim.add(fault)
	}
	return nil
}

// spell is a Fault while it lasts. The zero value is none, and has no effect.
type spell struct {
	*Fault
	began time.Time
	// level rises from 0 to 1 during the onset.
	level float64
}

func (s spell) holds() bool { return s.Fault != nil }

// shift moves a value towards one between mild and severe.
func (s spell) shift(usual, mild, severe float64) float64 {
	if !s.holds() {
		return usual
	}
	return usual + (mild+(severe-mild)*s.Strength-usual)*s.level
}

func (s spell) factor(mild, severe float64) float64 { return s.shift(1, mild, severe) }

// spells is what is wrong with one victim at one instant.
type spells []spell

func (all spells) of(mishap Mishap) spell {
	if i := slices.IndexFunc(all, func(s spell) bool { return s.Mishap == mishap }); i >= 0 {
		return all[i]
	}
	return spell{}
}

// onCard leaves out the spells that are on another GPU.
func (all spells) onCard(index, cards int) spells {
	return slices.DeleteFunc(slices.Clone(all), func(s spell) bool { return s.GPU%cards != index })
}

// clock is the share of its usual speed at which the slowest GPU runs.
func (all spells) clock() float64 {
	return all.of(Overheating).factor(0.7, 0.35) * all.of(PowerBrake).factor(0.6, 0.3) * all.of(LockedClock).factor(0.65, 0.4)
}

// portRate is the share of its usual rate at which the first port runs.
func (all spells) portRate() float64 {
	switch s := all.of(SlowPort); {
	case !s.holds():
		return 1
	case s.Strength < 0.5:
		return 0.25
	}
	return 0.125
}

func (all spells) portIsDown(t time.Time) bool {
	const flapPeriod, flapLength = 28 * time.Second, 12 * time.Second
	flapping := all.of(FlappingPort)
	return all.of(DeadPort).holds() || flapping.holds() && t.Sub(flapping.began)%flapPeriod < flapLength
}
