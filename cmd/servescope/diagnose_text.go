package main

import (
	"fmt"
	"strings"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/promsource"
)

// diagnosisWriter words a Diagnosis for a terminal.
type diagnosisWriter struct {
	terminalText
	*promsource.Diagnosis
	zone *time.Location
}

func diagnosisText(d *promsource.Diagnosis, zone *time.Location) string {
	w := &diagnosisWriter{Diagnosis: d, zone: zone}
	warnings := d.Warnings()
	verdict := "No warning"
	switch {
	case warnings > 0:
		verdict = counted(warnings, "incident")
	case d.Doubt != "":
		verdict = "Cannot tell"
	}
	w.paragraph("", fmt.Sprintf("%s on %s, %s %s.", verdict, counted(d.Instances, "Instance"), w.span(d.From, d.To), d.To.In(zone).Format("MST")))
	for _, incident := range d.Incidents[:warnings] {
		w.finding(incident.Severity.String(), w.when(incident), incident.Finding)
	}
	w.notes(d.Incidents[warnings:])
	w.coverage()
	return w.String()
}

func (w *diagnosisWriter) notes(notes []promsource.Incident) {
	if len(notes) > 0 {
		w.WriteString("\nConditions with no sign of harm:\n")
	}
	for _, note := range notes[:min(len(notes), notesShown)] {
		w.paragraph("  ", fmt.Sprintf("%s, %s: %s.", note.Place.Title(), w.when(note), note.Summary))
	}
	if more := max(0, len(notes)-notesShown) + w.Omitted; more > 0 {
		fmt.Fprintf(w, "  and %d more, milder or later.\n", more)
	}
}

func (w *diagnosisWriter) coverage() {
	checked, inPart, unchecked := w.Coverage()
	w.WriteString("\n")
	w.paragraph("Checked:     ", strings.Join(checked, ", "))
	for _, line := range inPart {
		w.paragraph("In part:     ", line)
	}
	for _, line := range unchecked {
		w.paragraph("Not checked: ", line)
	}
	for _, gap := range w.Gaps {
		w.paragraph("Not checked: ", w.span(gap.From, gap.To)+" (no samples were read)")
	}
	for _, note := range w.Notes {
		w.paragraph("Note:        ", note)
	}
	if w.Doubt != "" && w.Warnings() > 0 {
		w.paragraph("Note:        ", "There may have been more: "+w.Doubt+".")
	}
}

func (w *diagnosisWriter) when(incident promsource.Incident) string {
	lasted := fleet.FormatDuration(incident.End().Sub(incident.Since).Seconds())
	switch {
	case incident.Ongoing:
		return fmt.Sprintf("since %s (%s, and not over)", incident.Since.In(w.zone).Format(dayAndTime), lasted)
	case incident.RecoveringSince.IsZero() && !incident.UnconfirmedSince.IsZero():
		lasted += ", until its readings stopped"
	}
	return fmt.Sprintf("%s (%s)", w.span(incident.Since, incident.End()), lasted)
}

func (w *diagnosisWriter) span(from, to time.Time) string {
	from, to = from.In(w.zone), to.In(w.zone)
	if from.Format(time.DateOnly) == to.Format(time.DateOnly) {
		return from.Format(dayAndTime) + " to " + to.Format("15:04")
	}
	return from.Format(dayAndTime) + " to " + to.Format(dayAndTime)
}
