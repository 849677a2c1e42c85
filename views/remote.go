package views

import (
	"fmt"
	"strings"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/timeseries"
)

// maxLapses keeps the caption short when a console with many Proxies is away.
const maxLapses = 3

// coverageCaption says what the totals in a shared store are made of.
func (v View) coverageCaption(c timeseries.Coverage) string {
	if c.Consoles == 0 {
		return ""
	}
	words := []string{fmt.Sprintf("Totals cover %s, from %s.", plural(c.Sources, "source", "sources"), plural(c.Consoles, "console", "consoles"))}
	if len(c.Lapses) > 0 {
		words[0] = fmt.Sprintf("Some totals cover only %s of %s.", whole(c.Least), plural(c.Sources, "source", "sources"))
	}
	for _, lapse := range c.Lapses[:min(len(c.Lapses), maxLapses)] {
		words = append(words, v.lapse(lapse))
	}
	if more := len(c.Lapses) - maxLapses; more > 0 {
		words = append(words, fmt.Sprintf("And so for %s more.", whole(more)))
	}
	if len(c.Spare) > 0 {
		words = append(words, fmt.Sprintf("Left out, so that no Proxy counts twice: console %s.", strings.Join(c.Spare, ", ")))
	}
	return strings.Join(words, " ")
}

func (v View) lapse(l timeseries.Lapse) string {
	at := func(t time.Time) string { return v.clock(t).Text }
	if l.Ongoing {
		return fmt.Sprintf("They lack %s now, and first did at %s.", l.Source, at(l.From))
	}
	return fmt.Sprintf("They lack %s at times from %s to %s.", l.Source, at(l.From), at(l.To))
}

// recordingCaption says how much history there is, and counts the samples that are not in it.
func recordingCaption(s timeseries.Status) string {
	var words []string
	if days := s.Held.Hours() / 24; days >= 1 {
		words = append(words, fmt.Sprintf("History now holds %.1f days.", days))
	} else if s.Held >= 2*time.Minute {
		words = append(words, "History now holds "+fleet.FormatDuration(s.Held.Seconds())+".")
	}
	if s.WriteErr != nil {
		words = append(words, fmt.Sprintf("Waiting for the store: %s, in %d %% of the buffer.",
			plural(s.Waiting, "sample", "samples"), min(100, 100*s.WaitingBytes/s.BufferBytes)))
	}
	if lost := s.TotalLost(); lost > 0 {
		words = append(words, fmt.Sprintf("Lost since this console started: %s.", plural(lost, "sample", "samples")))
	}
	return strings.Join(words, " ")
}
