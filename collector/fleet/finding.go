package fleet

import (
	"cmp"
	"time"
)

// Severity is how urgently a Finding needs a person. The zero value is no finding.
type Severity int

// The severities, from none to worst.
const (
	Healthy Severity = iota
	Info
	Warning
	Critical
)

func (s Severity) String() string {
	return [...]string{"healthy", "info", "warning", "critical"}[s]
}

// Finding is one thing that is wrong. Its Rule and Place identify it from poll to poll.
type Finding struct {
	Rule     string
	Place    Place
	Severity Severity
	// Label is a word or two for tight places, and Summary the conclusion, without the Place's name.
	Label, Summary string
	// Evidence gives the value and the threshold that it crossed, and Advice the next step.
	Evidence, Advice string
	// Since is when the condition began to hold, which is before the Finding was raised.
	Since time.Time
	// Chart names the chart that shows it, if one does.
	Chart string
	// Symptoms are the Findings in the same Place that this one is the likely cause of.
	Symptoms []Finding
	// Rank orders findings of equal Severity, the highest first.
	Rank float64
}

// Suspect is what would be a Finding on an Instance if it lasted.
type Suspect struct {
	Instance Key
	Label    string
	Since    time.Time
}

// Place is where a Finding is: an Instance, or else something that Name words, such as "Proxy p1".
type Place struct {
	Instance Key
	Name     string
}

// Worst returns the Instance's most severe Finding, or the zero Finding.
func (in *Instance) Worst() Finding {
	if len(in.Findings) == 0 {
		return Finding{}
	}
	return in.Findings[0]
}

// Troubled reports whether the Instance needs attention.
func (in *Instance) Troubled() bool { return in.Worst().Severity >= Warning }

// HeatLimits are the temperatures from which a GPU is a Warning and Critical.
type HeatLimits struct{ WarningC, CriticalC float64 }

// UsualHeatLimits apply unless the operator sets others.
var UsualHeatLimits = HeatLimits{80, 90}

// Judge judges a temperature. The zero HeatLimits are the usual ones.
func (h HeatLimits) Judge(celsius Reading) Severity {
	switch h = cmp.Or(h, UsualHeatLimits); {
	case celsius.AtLeast(h.CriticalC):
		return Critical
	case celsius.AtLeast(h.WarningC):
		return Warning
	}
	return Healthy
}
