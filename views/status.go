package views

import (
	"slices"
	"strings"

	"servescope/collector/fleet"
)

// Doubt says why there is neither a warning nor an all-clear. It is empty if there is either.
func (v View) Doubt() string {
	switch {
	case v.AllClear() || slices.ContainsFunc(v.Findings, func(f fleet.Finding) bool { return f.Severity >= fleet.Warning }):
		return ""
	case v.Suspect.Label != "":
		return v.Suspect.Instance.ID + " has a condition (" + v.Suspect.Label + ") that is too young to tell from a burst"
	}
	return strings.TrimSuffix(v.whyNotClear(), ".")
}

// Coverage lists what the rules looked at, and what they could not.
func (v View) Coverage() (checked, unchecked string) { return v.checked(), v.unchecked() }

// ModelTable words the table of models for a terminal, with the heading first. A figure that lacks some replicas ends in *.
func ModelTable(models []*fleet.Model) (rows [][]string) {
	rows = append(rows, append([]string{"Model"}, modelColumns...))
	for _, m := range models {
		row := []string{m.Name}
		for _, figure := range modelFigures(m) {
			row = append(row, figure.Short())
		}
		rows = append(rows, row)
	}
	return rows
}
