package trend

import (
	"cmp"
	"slices"

	"servescope/collector/fleet"
)

// maxReasons limits the reasons in an empty chart, so that it is no taller than one with data.
const maxReasons = 3

// explainLines is explainSignal for the first signal, with a note on the first of them that is partial.
// Prefill and decode targets may supply one line each.
func explainLines(first fleet.Signal, others ...fleet.Signal) func(Subject) (string, []string) {
	return func(s Subject) (note string, empty []string) {
		note, empty = explainSignal(first)(s)
		for _, signal := range others {
			otherNote, _ := explainSignal(signal)(s)
			note = cmp.Or(note, otherNote)
		}
		return note, empty
	}
}

func explainServerCPU(s Subject) (note string, empty []string) {
	note, empty = explainSignal(fleet.ServerCPUSeconds)(s)
	if g := s.Engines(); g != nil && g.Targets > 1 && g.Up < g.Targets {
		note = "the busiest that answers"
	} else if g != nil && g.Targets > 1 {
		note = "the busiest server"
	}
	return note, empty
}

// kindHas is a Spec's applies function for a chart that applies to every engine whose kind can report
// any of the signals. If it is empty, it stays in view and says which flag to set.
func kindHas(signals ...fleet.Signal) func(Subject) bool {
	return func(s Subject) bool {
		return anyTarget(s, func(t *fleet.Target) bool {
			return slices.ContainsFunc(signals, func(signal fleet.Signal) bool { return len(t.Sought[signal].Metrics) > 0 })
		})
	}
}

// inUse is a Spec's applies function for a chart of a feature that many deployments do not use.
func inUse(signals ...fleet.Signal) func(Subject) bool {
	return func(s Subject) bool {
		return anyTarget(s, func(t *fleet.Target) bool {
			return slices.ContainsFunc(signals, func(signal fleet.Signal) bool { return t.Reports(signal) || slices.Contains(t.Vanished, signal) })
		})
	}
}

func anyTarget(s Subject, condition func(*fleet.Target) bool) bool {
	if g := s.Engines(); g != nil {
		for i := range g.Members {
			if condition(&g.Members[i]) {
				return true
			}
		}
	}
	return false
}

// explainSignal returns a Spec's explain function. If any of the signals is reported, the note states
// its coverage, for a chart of one signal only. If none is, the reasons are those for the first signal.
func explainSignal(signals ...fleet.Signal) func(Subject) (string, []string) {
	return func(s Subject) (note string, empty []string) {
		g := s.Engines()
		if g == nil {
			return "", []string{"No engine is scraped here. Add one with --engine, --targets or --engine-template."}
		}
		for _, signal := range signals {
			if reporting, of := g.CoverageOf(signal); reporting > 0 {
				if len(signals) == 1 {
					note = partial(reporting, of)
				}
				if !signal.IsGauge() {
					empty = []string{noTraffic}
				}
				return note, empty
			}
		}
		for i := range g.Members {
			if why := g.Members[i].Why(signals[0]); why != "" && !slices.Contains(empty, why) {
				empty = append(empty, why)
			}
		}
		if len(empty) > maxReasons {
			empty = append(empty[:maxReasons], "The targets list has the rest.")
		}
		return "", empty
	}
}
