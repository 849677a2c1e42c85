package main

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"servescope/collector/fleet"
)

// The bounds of the text. --json has up to 500 of each.
const incidentsInFull, incidentsShown, modelsShown = 5, 30, 30

// consoleStatus is the part of /api/v1/status that is put into words.
type consoleStatus struct {
	raw []byte

	AtS                         float64 `json:"at_s"`
	AllClear                    *bool   `json:"all_clear"`
	Simulated                   bool
	Doubt                       string
	Instances, Alive, Incidents int
	Omitted                     int
	Findings                    []listedFinding
	Warnings                    []string
	Words                       struct {
		ModelTable         [][]string `json:"model_table"`
		Checked, Unchecked string
	}
}

type listedFinding struct {
	Rule, Severity, Place     string
	Summary, Evidence, Advice string
	SinceS                    float64 `json:"since_s"`
	UnconfirmedSinceS         float64 `json:"unconfirmed_since_s"`
	Symptoms                  []struct{ Summary string }
}

func (f listedFinding) wording() fleet.Finding {
	found := fleet.Finding{Rule: f.Rule, Place: fleet.Place{Name: f.Place}, Summary: f.Summary, Evidence: f.Evidence, Advice: f.Advice}
	if f.UnconfirmedSinceS > 0 {
		found.Summary = "Unconfirmed: " + f.Summary
	}
	for _, symptom := range f.Symptoms {
		found.Symptoms = append(found.Symptoms, fleet.Finding{Summary: symptom.Summary})
	}
	return found
}

func statusText(s *consoleStatus, zone *time.Location) string {
	var w terminalText
	local := func(seconds float64) time.Time { return time.Unix(int64(seconds), 0).In(zone) }
	w.paragraph("", fmt.Sprintf("%s, as of %s.", s.verdict(), local(s.AtS).Format("Jan 2 15:04:05 MST")))
	if s.Simulated {
		w.paragraph("", "Demo: simulated fleet.")
	}
	w.table(s.Words.ModelTable)

	// The API lists warnings before notes.
	incidents := s.Findings[:min(s.Incidents, len(s.Findings))]
	for _, f := range incidents[:min(len(incidents), incidentsInFull)] {
		w.finding(f.Severity, fmt.Sprintf("since %s (%s)", local(f.SinceS).Format(dayAndTime), fleet.FormatDuration(s.AtS-f.SinceS)), f.wording())
	}
	w.list("Further incidents:", incidents[min(len(incidents), incidentsInFull):], incidentsShown-incidentsInFull, s.Incidents-incidentsInFull)
	w.list("Conditions with no sign of harm:", s.Findings[len(incidents):], notesShown, len(s.Findings)+s.Omitted-s.Incidents)

	if s.Words.Checked+s.Words.Unchecked != "" || len(s.Warnings) > 0 {
		w.WriteString("\n")
	}
	w.paragraph("Checked:     ", s.Words.Checked)
	w.paragraph("Not checked: ", s.Words.Unchecked)
	for _, warning := range s.Warnings {
		w.paragraph("servescope:  ", warning)
	}
	return w.String()
}

func (s *consoleStatus) verdict() string {
	verdict := "Cannot tell"
	if s.Incidents > 0 {
		verdict = counted(s.Incidents, "incident")
	} else if *s.AllClear {
		verdict = "No warning"
	}
	if verdict += " on " + counted(s.Instances, "Instance"); s.Alive < s.Instances {
		verdict += fmt.Sprintf(" (%d alive)", s.Alive)
	}
	return verdict
}

// list writes a line for each of the first findings, of a total.
func (w *terminalText) list(title string, findings []listedFinding, most, total int) {
	if total <= 0 {
		return
	}
	w.WriteString("\n" + title + "\n")
	findings = findings[:min(len(findings), most)]
	for _, f := range findings {
		w.paragraph("  ", fmt.Sprintf("%s: %s. [%s, %s]", f.Place, f.wording().Summary, f.Rule, f.Severity))
	}
	if more := total - len(findings); more > 0 {
		fmt.Fprintf(w, "  and %d more.\n", more)
	}
}

// table writes nothing for a heading without rows.
func (w *terminalText) table(rows [][]string) {
	if len(rows) < 2 {
		return
	}
	w.WriteString("\n")
	columns, isPartial := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0), false
	for _, row := range rows[:min(len(rows), 1+modelsShown)] {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i], isPartial = printable(cell), isPartial || i > 0 && strings.HasSuffix(cell, "*")
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	_ = columns.Flush() // a strings.Builder takes everything
	if more := len(rows) - 1 - modelsShown; more > 0 {
		fmt.Fprintf(w, "and %d more.\n", more)
	}
	if isPartial {
		w.WriteString("* Only some replicas report this.\n")
	}
}
