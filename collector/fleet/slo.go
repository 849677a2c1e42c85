package fleet

import (
	"fmt"
	"math"
	"strconv"
)

// SLOSignal is what an Objective is about. The values are those of the thresholds file and the API.
type SLOSignal string

// The signals that can have an Objective.
const (
	SLOOnTTFT   SLOSignal = "ttft"
	SLOOnTPOT   SLOSignal = "tpot"
	SLOOnE2E    SLOSignal = "e2e"
	SLOOnErrors SLOSignal = "errors"
)

// Title returns the name for people.
func (s SLOSignal) Title() string {
	return map[SLOSignal]string{SLOOnTTFT: "TTFT", SLOOnTPOT: "TPOT", SLOOnE2E: "E2E", SLOOnErrors: "errors"}[s]
}

// Counts names what is counted for it, in the plural.
func (s SLOSignal) Counts() string {
	if s == SLOOnTPOT {
		return "tokens"
	}
	return "requests"
}

// Objective is the share of requests that must take at most some time, or must not fail.
type Objective struct {
	// Model is a pattern in which * stands for any text. Empty means every model.
	Model  string
	Signal SLOSignal
	// Seconds is 0 for errors.
	Seconds, Target float64
}

// String writes it as "99 % of requests with TTFT ≤ 0.5 s" or "99.9 % of requests without an error".
func (o Objective) String() string {
	if o.Signal == SLOOnErrors {
		return o.TargetText() + " of requests without an error"
	}
	return fmt.Sprintf("%s of %s with %s ≤ %g s", o.TargetText(), o.Signal.Counts(), o.Signal.Title(), o.Seconds)
}

// TargetText writes the Target as a percentage, with every digit that was given.
func (o Objective) TargetText() string {
	return strconv.FormatFloat(math.Round(o.Target*1e10)/1e8, 'f', -1, 64) + " %"
}

// Attainment counts requests, or tokens, against an Objective.
type Attainment struct {
	// Total includes the others. Unsure ones are in a bucket that has the Objective inside it.
	Total, Missed, Unsure float64
}

// Attainment counts the observations against a limit in seconds. Buckets need not share their bounds.
// It leaves out the observations of engines that give only a sum and a count.
func (h Histogram) Attainment(limit float64) (a Attainment) {
	for _, b := range h.withoutUnbounded().Buckets {
		switch a.Total += b.Count; {
		case b.Low >= limit:
			a.Missed += b.Count
		case b.High > limit:
			a.Unsure += b.Count
		}
	}
	return a
}

// Plus adds the counts.
func (a Attainment) Plus(other Attainment) Attainment {
	return Attainment{a.Total + other.Total, a.Missed + other.Missed, a.Unsure + other.Unsure}
}

// Min returns the share that is known to have met the Objective.
func (a Attainment) Min() Reading { return Known(a.Total - a.Missed - a.Unsure).Over(Known(a.Total)) }

// Max returns the share that may have met it.
func (a Attainment) Max() Reading { return Known(a.Total - a.Missed).Over(Known(a.Total)) }

// Burn returns the least and the most that the burn rate can be: the share that missed, over the share that may.
func (a Attainment) Burn(target float64) (least, most Reading) {
	allowed := Known(a.Total * (1 - target))
	return Known(a.Missed).Over(allowed), Known(a.Missed + a.Unsure).Over(allowed)
}

// SLOWindow is the Attainment of the last LengthS seconds, of which SeenS had data.
type SLOWindow struct {
	Attainment
	LengthS, SeenS float64
}

// SLOState sums up an SLO. The values are those of the API.
type SLOState string

// The states, from the best to the worst.
const (
	SLOMet SLOState = "met"
	// SLOIdle has had no request to count.
	SLOIdle SLOState = "no_traffic"
	// SLOPartial is met by what can be counted, which is not all.
	SLOPartial SLOState = "partial"
	// SLOUnsure has its Target inside the range of its attainment.
	SLOUnsure SLOState = "unsure"
	// SLOUnknown cannot be measured now.
	SLOUnknown SLOState = "unknown"
	// SLOAtRisk has budget left, but spends it over the short window as fast as one that burns.
	SLOAtRisk SLOState = "at_risk"
	// SLOMissed has spent its budget.
	SLOMissed SLOState = "missed"
	// SLOBurning has a finding.
	SLOBurning SLOState = "burning"
)

var sloStateRanks = map[SLOState]int{SLOMet: 1, SLOIdle: 2, SLOPartial: 3, SLOUnsure: 4, SLOUnknown: 5, SLOAtRisk: 6, SLOMissed: 7, SLOBurning: 8}

// IsBad reports whether requests are known to miss more than they may.
func (s SLOState) IsBad() bool { return sloStateRanks[s] >= sloStateRanks[SLOAtRisk] }

// SLO is how one model does against one Objective.
type SLO struct {
	Objective
	State SLOState
	// Why is a sentence on what cannot be measured now. It is empty if all can.
	Why string
	// Reporting replicas, or routers, supply the signal now, Of those that should.
	Reporting, Of int
	// Short and Long are the windows of the burn rate. Budget is that of the attainment and the budget.
	Short, Long, Budget SLOWindow
	// BucketBounds are those of the last bucket that had the Objective inside it, without an infinite one.
	BucketBounds []float64
	// Spenders are the first of the replicas that had misses in the last SpentOverS seconds, those with the most first.
	Spenders   []Spender
	SpentOverS float64
}

// Spender is one replica's part in an SLO's misses.
type Spender struct {
	Instance Key
	Attainment
	// Share is its part of the model's misses, and TrafficShare its part of the replicas' requests.
	Share, TrafficShare float64
}

// BudgetLeft returns the least and the most that is left, as a share of the misses that the Budget window allows.
// It is negative once that is overspent.
func (s *SLO) BudgetLeft() (least, most Reading) {
	slowest, fastest := s.Budget.Burn(s.Target)
	if !slowest.known {
		return slowest, fastest
	}
	return Known(1 - fastest.value), Known(1 - slowest.value)
}
