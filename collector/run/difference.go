package run

import (
	"fmt"
	"math"
	"strings"

	"servescope/collector/fleet"
)

const (
	// leastChange is the least change that is called better or worse. An Interval does not cover what
	// changes from one start of a server to the next.
	leastChange = 0.02
	// leastUntestedChange is the same for a change whose noise is unknown.
	leastUntestedChange = 0.10
)

// Outcome is what a Difference means.
type Outcome string

// The Outcomes.
const (
	Better Outcome = "better"
	Worse  Outcome = "worse"
	// Noise is a Difference whose Interval includes zero.
	Noise Outcome = "noise"
	// Neutral is one that is small, or of a figure that is neither better high nor low.
	Neutral Outcome = "neutral"
)

// Word is empty for an Outcome that needs no remark.
func (o Outcome) Word() string { return strings.TrimPrefix(string(o), string(Neutral)) }

// Difference is how one figure of a run differs from the baseline's.
type Difference struct {
	// Amount and Interval are in the Row's unit. Interval is nil if the noise is unknown.
	Amount   float64   `json:"amount"`
	Interval *Interval `json:"interval"`
	// Change and ChangeInterval are relative: 0.1 is 10 % more. A baseline of zero has neither.
	Change         fleet.Reading `json:"change"`
	ChangeInterval *Interval     `json:"change_interval"`
	Outcome        Outcome       `json:"outcome"`
	// byRate marks a count that has the Outcome of a rate with an Interval.
	byRate bool
}

// differenceOf returns nil unless both runs have the figure.
func differenceOf(m Metric, baseline, other *Run) *Difference {
	base, baseKnown := m.Read(baseline.Summary).Get()
	value, known := m.Read(other.Summary).Get()
	nothingServed := baseline.Summary.Client.AllFailed() || other.Summary.Client.AllFailed()
	if !baseKnown || !known || !fleet.Known(value-base).IsKnown() || nothingServed && !m.CountsRequests() {
		return nil
	}
	d := &Difference{Amount: value - base, Change: fleet.Known(value - base).Over(fleet.Known(base))}
	// The counts follow the length of a run. The error rate has their noise.
	if m.Name != requestsMetric && m.Name != errorsMetric {
		if a, b := baseline.batches(), other.batches(); a != nil && b != nil {
			d.Interval = differenceInterval(m.Read, base, value, a, b)
		}
	}
	if d.Interval != nil && fleet.Known((d.Interval.High-d.Interval.Low)/base).IsKnown() {
		d.ChangeInterval = &Interval{d.Interval.Low / base, d.Interval.High / base}
	}
	d.Outcome = d.judge(m.Better)
	return d
}

func (d *Difference) judge(better Direction) Outcome {
	least := leastChange
	if d.Interval == nil {
		least = leastUntestedChange
	}
	// Any rise from zero counts, such as the first errors.
	switch change, relative := d.Change.Get(); {
	case d.Amount == 0:
		return Neutral
	case relative && d.Interval != nil && d.Interval.Has(0):
		return Noise
	case better == Neither, relative && math.Abs(change) < least:
		return Neutral
	case d.Amount*float64(better) > 0:
		return Better
	}
	return Worse
}

// IsUntested reports whether a change is called better or worse although it could be noise.
func (d *Difference) IsUntested() bool {
	return d != nil && (d.Outcome == Better || d.Outcome == Worse) && d.Change.IsKnown() && d.Interval == nil && !d.byRate
}

// String words the change: "same", "−4.2 %", "× 2.5", or "from 0" where it has no ratio.
func (d *Difference) String() string {
	switch change, relative := d.Change.Get(); {
	case d.Amount == 0:
		return "same"
	case !relative:
		return "from 0"
	case change >= 1:
		return "× " + factor(change)
	default:
		return signedPercent(change, 1) + " %"
	}
}

// IntervalText words the ChangeInterval, such as "−3.1 to +8.4 %". It is empty without one.
func (d *Difference) IntervalText() string {
	i := d.ChangeInterval
	if i == nil {
		return ""
	}
	if d.Change.AtLeast(1) {
		return "× " + factor(i.Low) + " to " + factor(i.High)
	}
	decimals := 1
	if i.High-i.Low >= 0.2 {
		decimals = 0
	}
	return signedPercent(i.Low, decimals) + " to " + signedPercent(i.High, decimals) + " %"
}

func factor(change float64) string {
	if change >= 99 {
		return fmt.Sprintf("%.0f", 1+change)
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", 1+change), ".0")
}

func signedPercent(ratio float64, decimals int) string {
	return strings.Replace(fmt.Sprintf("%+.*f", decimals, 100*ratio), "-", "−", 1)
}
