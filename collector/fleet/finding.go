package fleet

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

// Finding is one thing that is wrong with an Instance.
type Finding struct {
	Rule     string
	Severity Severity
	// Label is a word or two for tight places; Summary gives the evidence.
	Label, Summary string
	// Rank orders findings of equal Severity, the highest first.
	Rank float64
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
