package fleet

import (
	"cmp"
	"slices"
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
	// Excess is how many times over its limit the reading is, or 0 if the rule has no such measure.
	Excess float64 `json:",omitzero"`
	// RecoveringSince is set while the condition no longer holds, but the Finding has not cleared yet.
	RecoveringSince time.Time `json:",omitzero"`
	// UnconfirmedSince is set while its evidence cannot be read. It then keeps its last wording.
	UnconfirmedSince time.Time `json:",omitzero"`
	// Gaps are the latest times in which it was unconfirmed, oldest first.
	Gaps []Gap `json:",omitempty"`
	// PartOf is set if it belongs to an incident that has its finding in another Place. Only its own
	// Instance then lists it.
	PartOf Place `json:",omitzero"`
	// Instances are the first of those that share a model's Finding, the worst first.
	Instances []Key `json:",omitempty"`
	// CanBeNormal marks a Finding against the Instance's own past, which an operator can accept as the new normal.
	CanBeNormal bool `json:",omitzero"`
}

// Gap is a time without evidence.
type Gap struct{ From, To time.Time }

// holdsAndWarns tells what needs attention now from what is only remembered or on its way out.
func (f Finding) holdsAndWarns() bool {
	return f.Severity >= Warning && f.UnconfirmedSince.IsZero() && f.RecoveringSince.IsZero()
}

// Check is one kind of problem that the rules look for.
type Check struct {
	Name string
	// Checked Instances had the evidence for it, of those that it Applies to.
	Checked, Applies int
	// Needs says what the others lack.
	Needs string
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

// Title returns the Name, or else the Instance's id.
func (p Place) Title() string { return cmp.Or(p.Name, p.Instance.ID) }

// Worst returns the Instance's most severe Finding, or the zero Finding.
func (in *Instance) Worst() Finding {
	if len(in.Findings) == 0 {
		return Finding{}
	}
	return in.Findings[0]
}

// IsPartOf reports whether a Finding of the Instance belongs to the incident in a Place.
func (in *Instance) IsPartOf(place Place) bool {
	return slices.ContainsFunc(in.Findings, func(f Finding) bool { return f.PartOf == place })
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
