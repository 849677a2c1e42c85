package fleet

import "time"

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

// A GPU's temperature is a Warning from GPUWarmC and Critical from GPUHotC.
const (
	GPUWarmC = 80
	GPUHotC  = 90
)

// Heat judges the GPU's temperature.
func (g GPU) Heat() Severity {
	switch {
	case g.TemperatureC.AtLeast(GPUHotC):
		return Critical
	case g.TemperatureC.AtLeast(GPUWarmC):
		return Warning
	}
	return Healthy
}
