// Package gate decides whether the runs of a release are worse than those of a baseline. What it cannot
// tell never passes.
package gate

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"servescope/collector/run"
)

// Result is the answer for one Condition, or for all of them.
type Result string

// The Results.
const (
	Pass Result = "pass"
	// Fail means that a Condition holds.
	Fail    Result = "fail"
	Unknown Result = "unknown"
)

// mostFailed is the error rate from which the requests that succeeded no longer stand for a run.
const mostFailed = 0.5

// Report is the decision on two sets of runs.
type Report struct {
	Result Result `json:"result"`
	// Doubts are the reasons why it could not tell. A Condition that holds outweighs them.
	Doubts []string `json:"doubts"`
	Levels []Level  `json:"comparisons"`
}

// Level is the comparison of two runs under one load.
type Level struct {
	// Load is empty if two single runs differ in it, or state none.
	Load string `json:"load"`
	run.Comparison
	Checks []Check `json:"conditions"`
}

// Check is a Condition's answer on one Level.
type Check struct {
	Condition string `json:"condition"`
	Figure    string `json:"figure"`
	Result    Result `json:"result"`
	Reason    string `json:"reason"`
}

// Decide pairs the runs by load, and checks every Condition on every pair.
func Decide(base, next []*run.Run, conditions []Condition) Report {
	pairs, doubts := match(base, next)
	report := Report{Result: Pass, Doubts: append([]string{}, doubts...), Levels: []Level{}}
	for _, p := range pairs {
		level := newLevel(p.base, p.next, conditions)
		for _, doubt := range level.doubts() {
			if len(pairs) > 1 {
				doubt = fmt.Sprintf("%s: %s", cmp.Or(level.Load, p.next.Name), doubt)
			}
			report.Doubts = append(report.Doubts, doubt)
		}
		report.Levels = append(report.Levels, level)
	}
	if report.Holding() > 0 {
		report.Result = Fail
	} else if len(report.Doubts) > 0 {
		report.Result = Unknown
	}
	return report
}

// Holding counts the Checks that failed.
func (r Report) Holding() (n int) {
	for _, level := range r.Levels {
		for _, check := range level.Checks {
			if check.Result == Fail {
				n++
			}
		}
	}
	return n
}

// sides are what messages call the two runs of a Level.
var sides = [2]string{"BASE", "NEW"}

func newLevel(base, next *run.Run, conditions []Condition) Level {
	var named []string
	for _, c := range conditions {
		named = append(named, c.metric.Name)
	}
	level := Level{Comparison: run.NewComparison([]*run.Run{base, next}, named...), Checks: []Check{}}
	if loadOf(base).isNear(loadOf(next)) {
		level.Load = next.Load()
	}
	for _, c := range conditions {
		result, reason := level.check(c)
		level.Checks = append(level.Checks, Check{c.text, c.metric.Name, result, reason})
	}
	return level
}

// unusable says why the runs' latencies and rates cannot be judged. It is empty if they can.
func (l Level) unusable() string {
	for i, in := range slices.Backward(l.Runs) {
		switch client := in.Summary.Client; {
		case client.AllFailed():
			return "every request of " + sides[i] + " failed"
		case client.ErrorRate().AtLeast(mostFailed):
			return "half or more of the requests of " + sides[i] + " failed"
		case client.Requests.IsKnown() && !client.Requests.AtLeast(1):
			return sides[i] + " has no requests"
		case in.Incomplete:
			return sides[i] + " is incomplete"
		}
	}
	return ""
}

func (l Level) doubts() (doubts []string) {
	if why := l.unusable(); why != "" {
		return []string{why}
	}
	if l.Runs[1].Shortfall(l.Runs[0]) >= mostFailed {
		doubts = append(doubts, "NEW has at most half the requests of BASE, and its file does not say whether the others failed")
	}
	for _, check := range l.Checks {
		if check.Result == Unknown {
			doubts = append(doubts, check.Condition+": "+check.Reason)
		}
	}
	if !slices.ContainsFunc(l.Rows, func(row run.Row) bool { return row.Differences[1] != nil }) {
		doubts = append(doubts, "the runs have no figure in common")
	}
	return doubts
}

func (l Level) check(c Condition) (Result, string) {
	row := l.Row(c.metric.Name)
	switch why := l.unusable(); {
	case why != "" && !c.metric.CountsRequests():
		return Unknown, why
	case row == nil:
		return Unknown, "neither run has " + c.metric.Name
	case !row.Values[1].IsKnown():
		return Unknown, "NEW has no " + c.metric.Name
	case c.kind != onValue && row.Differences[1] == nil:
		return Unknown, "BASE has no " + c.metric.Name
	case c.liesWithin(row.Bounds[0], row.Bounds[1]):
		return Unknown, "the engines' buckets are too wide to tell. Limit server_ttft_mean or server_tpot_mean"
	case c.kind == onValue:
		value, _ := row.Values[1].Get()
		return resultOf(c.isPast(value)), "it is " + withUnit(row, 1)
	}
	return checkDifference(c, row)
}

// checkDifference goes by the measured change. The interval only keeps noise from being called a failure.
func checkDifference(c Condition, row *run.Row) (Result, string) {
	d := row.Differences[1]
	measured, interval := d.Amount, d.Interval
	if c.kind == onChange {
		var relative bool
		if measured, relative = d.Change.Get(); !relative && d.Amount != 0 {
			measured = math.Inf(1)
		}
		interval = d.ChangeInterval
	}
	reason := fmt.Sprintf("%s to %s (%s)", valueText(row, 0), withUnit(row, 1), d)
	switch past := c.isPast(measured); {
	case past && d.Outcome == run.Noise && !c.isPast(0):
		return Unknown, reason + " is past the limit, but within noise. Longer runs would tell"
	case past:
		return Fail, reason
	case interval != nil && (c.isPast(interval.Low) || c.isPast(interval.High)):
		return Pass, reason + ", though its interval reaches the limit"
	}
	return Pass, reason
}

func resultOf(holds bool) Result {
	if holds {
		return Fail
	}
	return Pass
}
