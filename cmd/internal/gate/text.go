package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"servescope/collector/run"
)

// Text words the Report for a terminal or the log of a CI job. It leaves out the Doubts, which are an error.
func (r Report) Text() string {
	var lines []string
	checks := 0
	for _, level := range r.Levels {
		lines = append(append(lines, level.lines()...), "")
		checks += len(level.Checks)
	}
	switch {
	case r.Result == Fail:
		lines = append(lines, fmt.Sprintf("Failed checks: %d of %d.", r.Holding(), checks))
		for _, doubt := range r.Doubts {
			lines = append(lines, "Could not tell: "+doubt+".")
		}
	case r.Result == Pass && checks > 0:
		lines = append(lines, "Passed: no condition holds.")
	case len(lines) > 0:
		lines = lines[:len(lines)-1]
	}
	var text strings.Builder
	for _, line := range lines {
		// Names and settings come from files, and must not steer the terminal.
		text.WriteString(strings.Join(strings.FieldsFunc(line, unicode.IsControl), " ") + "\n")
	}
	return text.String()
}

var resultWords = map[Result]string{Pass: "ok", Fail: "FAIL", Unknown: "UNKNOWN"}

func (l Level) lines() []string {
	lines := []string{fmt.Sprintf("%s against %s", l.Labels[1], l.Labels[0])}
	if l.Load != "" {
		lines[0] += " (" + l.Load + ")"
	}
	figures := [][]string{{"", "BASE", "NEW", "change", "95 % interval", ""}}
	remarks := slices.Clone(l.Notes)
	for _, row := range l.Rows {
		cells := []string{row.Name, valueText(&row, 0), valueText(&row, 1), "", "", ""}
		if row.Unit != "" && !strings.HasSuffix(row.Name, "_per_s") {
			cells[0] += ", " + row.Unit
		}
		if d := row.Differences[1]; d != nil {
			if cells[3], cells[4], cells[5] = d.String(), d.IntervalText(), d.Outcome.Word(); d.IsUntested() {
				cells[5] += "?"
			}
		}
		if numbers := l.Footnotes(row.Name); numbers != nil {
			cells[0] += fmt.Sprint(" ", numbers)
		}
		figures = append(figures, cells)
	}
	if !slices.ContainsFunc(figures[1:], func(cells []string) bool { return cells[4] != "" }) {
		figures[0][4] = ""
	}
	for i, d := range l.Disagreements {
		remarks = append(remarks, fmt.Sprintf("[%d] %s", i+1, d.Text))
	}
	for _, warning := range l.Warnings {
		remarks = append(remarks, "Warning: "+warning)
	}

	var settings, checks [][]string
	for _, setting := range l.Settings {
		if setting.Differs {
			settings = append(settings, []string{setting.Name, cmp.Or(setting.Values[0], "not stated"), cmp.Or(setting.Values[1], "not stated")})
		}
	}
	if settings != nil {
		settings = slices.Insert(settings, 0, []string{"Settings that differ", "BASE", "NEW"})
	}
	for _, check := range l.Checks {
		checks = append(checks, []string{resultWords[check.Result], check.Condition, check.Reason})
	}
	for _, block := range [][]string{align(figures, 1, 2, 3, 4), align(settings), remarks, align(checks)} {
		if len(block) > 0 {
			lines = append(append(lines, ""), block...)
		}
	}
	return lines
}

// align sets cells in columns, of which some are aligned to the right.
func align(rows [][]string, right ...int) (lines []string) {
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			if slices.Contains(right, i) {
				fmt.Fprintf(&line, "%*s  ", widths[i], cell)
			} else {
				fmt.Fprintf(&line, "%-*s  ", widths[i], cell)
			}
		}
		lines = append(lines, strings.TrimRight(line.String(), " "))
	}
	return lines
}

func valueText(row *run.Row, side int) string {
	switch v, known := row.Values[side].Get(); {
	case !known:
		return "–"
	case row.IsCoarse(side):
		return fmt.Sprintf("≈%.*f", row.Decimals(), v)
	default:
		return fmt.Sprintf("%.*f", row.Decimals(), v)
	}
}

func withUnit(row *run.Row, side int) string {
	return strings.TrimSpace(valueText(row, side) + " " + row.Unit)
}
