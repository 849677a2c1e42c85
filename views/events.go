package views

import (
	"strconv"

	"github.com/a-h/templ"

	"servescope/collector/fleet"
	"servescope/views/chart"
)

// EventList is one page of an Instance's events, newest first.
type EventList struct {
	Of                fleet.Key
	Events            []fleet.Event
	Page, Size, Total int
	// Incomplete says why some are missing.
	Incomplete string
}

func (l EventList) pageURL(v View, page int) templ.SafeURL {
	return v.instanceURL(l.Of, "events", strconv.Itoa(page))
}

// EventMarks turns events into marks on a chart. Only the fleet's need to say where they were.
func EventMarks(bursts []fleet.Burst, withPlace bool) []chart.Mark {
	marks := make([]chart.Mark, len(bursts))
	for i, burst := range bursts {
		example := burst.Detail
		switch {
		case withPlace && example == "":
			example = burst.Place.Title()
		case withPlace:
			example = burst.Place.Title() + ", " + example
		}
		marks[i] = chart.Mark{At: burst.At, Severity: burst.Severity, Count: burst.Count, Kind: burst.Kind.Title(), Detail: example}
	}
	return marks
}

// eventShape is the status class of an event.
func eventShape(e fleet.Event) string {
	switch e.Kind {
	case fleet.Joined, fleet.Recovered, fleet.FindingEnded:
		return string(fleet.Alive)
	case fleet.WentStale:
		return string(fleet.Stale)
	case fleet.Vanished:
		return string(fleet.Gone)
	}
	return e.Severity.String()
}
