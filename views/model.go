package views

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"servescope/collector/fleet"
)

// modelFindingsShown bounds the findings on a model's page.
const modelFindingsShown = 5

func warningsOf(m *fleet.Model) (n int) {
	for _, found := range m.Findings {
		if found.Severity >= fleet.Warning {
			n++
		}
	}
	return n
}

// between writes a range, or one figure if both ends read the same. The unit comes once.
func between(least, most Figure, unit string) Figure {
	switch {
	case least.Missing:
		return least
	case least == most:
		return Figure{Text: least.Text + unit}
	}
	return Figure{Text: least.Text + " to " + most.Text + unit}
}

// attainment has one decimal more than the target needs, and rounds down, so that a miss never reads as met.
func attainment(s *fleet.SLO) Figure {
	decimals := max(1, int(math.Ceil(-math.Log10(1-s.Target)-1e-9))-1)
	scale := math.Pow10(decimals)
	write := func(r fleet.Reading) Figure {
		return format(r, func(v float64) string { return fmt.Sprintf("%.*f", decimals, math.Floor(100*v*scale+1e-6)/scale) })
	}
	return ifCounted(s, between(write(s.Budget.Min()), write(s.Budget.Max()), " %"))
}

// ifCounted keeps an SLO that cannot be measured from reading as one without traffic.
func ifCounted(s *fleet.SLO, f Figure) Figure {
	if f.Missing && s.State == fleet.SLOUnknown {
		f.Text = "not measured"
	}
	return f
}

func budgetLeft(s *fleet.SLO) Figure {
	least, most := s.BudgetLeft()
	if most.IsKnown() && !most.AtLeast(-1e-9) {
		spent, _ := s.Budget.Burn(s.Target)
		return Figure{Text: "none: spent " + amount(spent, 1, "").Text + "×"}
	}
	write := func(r fleet.Reading) Figure {
		return format(r, func(v float64) string { return fmt.Sprintf("%.0f", math.Floor(100*max(0, v)+1e-6)) })
	}
	return ifCounted(s, between(write(least), write(most), " %"))
}

func burnRate(s *fleet.SLO, w fleet.SLOWindow) Figure {
	least, most := w.Burn(s.Target)
	return ifCounted(s, between(amount(least, 1, ""), amount(most, 1, ""), "×"))
}

// budgetNote words the window of attainment and budget, and how much of it had data for every SLO that has any.
func budgetNote(m *fleet.Model) string {
	var seenS fleet.Tally
	for i := range m.SLOs {
		if w := m.SLOs[i].Budget; w.Total > 0 {
			seenS.Add(fleet.Known(w.SeenS))
		}
	}
	if seenS.Reporting == 0 {
		return ""
	}
	lengthS := m.SLOs[0].Budget.LengthS
	window := "the last " + fleet.FormatDuration(lengthS)
	if !seenS.Min().AtLeast(0.99 * lengthS) {
		window += ", of which " + span(seenS.Min()).Text + " had data"
	}
	return "Attainment and budget cover " + window + ". A burn rate of 1× spends exactly the budget."
}

// sharedWhy returns the reason that all of a model's SLOs give for what they cannot measure, or "".
func sharedWhy(m *fleet.Model) string {
	if len(m.SLOs) < 2 || slices.ContainsFunc(m.SLOs, func(s fleet.SLO) bool { return s.Why != m.SLOs[0].Why }) {
		return ""
	}
	return m.SLOs[0].Why
}

// unsureNote says why an attainment is a range, and how to make it exact.
func unsureNote(s *fleet.SLO) string {
	if s.Budget.Unsure == 0 || len(s.BucketBounds) == 0 {
		return ""
	}
	var bounds []string
	for _, bound := range s.BucketBounds {
		bounds = append(bounds, fmt.Sprintf("%g s", bound))
	}
	return fmt.Sprintf("%g s lies inside one of the engine's buckets, so the figures are ranges. They would be exact for %s.", s.Seconds, strings.Join(bounds, " or "))
}

var limitTitles = map[fleet.Limit]string{
	fleet.LimitedByTPOT: "Time per token", fleet.LimitedByKV: "KV cache", fleet.LimitedByQueue: "Queueing",
}

func replicasNeeded(c *fleet.Capacity) Figure {
	least, most := count(c.ReplicasFor(c.Most)), count(c.ReplicasFor(fleet.Known(c.Least)))
	if least.Missing {
		return Figure{Text: "at most " + most.Text}
	}
	return between(least, most, "")
}

func shareText(share float64) string { return ratioPercent(fleet.Known(share)).Text }

// minuteOf returns what an Instance's engines did in the last minute. Without engines, all of that is missing.
func minuteOf(in *fleet.Instance) *fleet.Activity {
	if in.Engine == nil {
		return &fleet.Activity{}
	}
	return &in.Engine.Minute
}
