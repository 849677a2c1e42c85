package main

import (
	"fmt"
	"strings"
	"unicode"

	"servescope/collector/fleet"
)

const (
	textWidth  = 100
	dayAndTime = "Jan 2 15:04"
	// notesShown bounds the conditions that are no warning.
	notesShown = 10
)

// terminalText is text for a terminal, in which nothing from the fleet can be a command.
type terminalText struct{ strings.Builder }

// finding writes one in full. Its severity is a word, as the API gives it.
func (w *terminalText) finding(severity, when string, found fleet.Finding) {
	w.WriteString("\n")
	w.paragraph("", fmt.Sprintf("%s  %s  %s  [%s]", strings.ToUpper(severity), found.Place.Title(), when, found.Rule))
	w.paragraph("  ", found.Summary+".")
	w.paragraph("  Evidence: ", found.Evidence)
	for _, symptom := range found.Symptoms {
		w.paragraph("  Also:     ", symptom.Summary+".")
	}
	w.paragraph("  Advice:   ", found.Advice)
}

// paragraph wraps a text under its own first line. It writes nothing for an empty one.
func (w *terminalText) paragraph(label, text string) {
	if text == "" {
		return
	}
	line, isEmpty := label, true
	for word := range strings.SplitSeq(printable(text), " ") {
		switch {
		case isEmpty:
		case len([]rune(line+word)) >= textWidth && word != "%":
			w.WriteString(line + "\n")
			line = strings.Repeat(" ", len(label))
		default:
			line += " "
		}
		line, isEmpty = line+word, false
	}
	w.WriteString(line + "\n")
}

// printable keeps a label's value from sending commands to the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
