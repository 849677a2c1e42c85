package views

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"servescope/collector/fleet"
)

const dash = "–"

// Figure is a value as text. A missing one is worded where there is room, and a dash elsewhere.
type Figure struct {
	Text    string
	Missing bool
}

// Short returns the text for a tight place.
func (f Figure) Short() string {
	if f.Missing {
		return dash
	}
	return f.Text
}

var absences = map[fleet.Absence]string{
	fleet.NotReported: "not reported",
	fleet.Unsupported: "not supported",
	fleet.NoTraffic:   "no traffic yet",
	fleet.Pending:     "measuring",
	fleet.Failed:      "unreadable",
}

func format(r fleet.Reading, text func(float64) string) Figure {
	if v, ok := r.Get(); ok {
		return Figure{Text: text(v)}
	}
	return Figure{Text: absences[r.Why()], Missing: true}
}

var english = message.NewPrinter(language.English)

func amount(r fleet.Reading, decimals int, unit string) Figure {
	return format(r, func(v float64) string { return strings.TrimSpace(english.Sprintf("%.*f %s", decimals, v, unit)) })
}

func count(r fleet.Reading) Figure   { return amount(r, 0, "") }
func percent(r fleet.Reading) Figure { return percentage(r, "%") }
func whole(n int) string             { return english.Sprint(n) }

// percentage keeps a decimal where rounding would claim all or nothing.
func percentage(pct fleet.Reading, unit string) Figure {
	switch v, _ := pct.Get(); {
	case v > 0 && v < 0.5:
		return amount(fleet.Known(max(v, 0.1)), 1, unit)
	case v >= 99.5 && v < 100:
		return amount(fleet.Known(min(v, 99.9)), 1, unit)
	}
	return amount(pct, 0, unit)
}

// exact keeps every digit that was given, for settings such as a weight.
func exact(r fleet.Reading) Figure {
	return format(r, func(v float64) string { return strconv.FormatFloat(math.Round(v*1e6)/1e6, 'f', -1, 64) })
}

func span(seconds fleet.Reading) Figure { return format(seconds, fleet.FormatDuration) }

func ago(seconds fleet.Reading) Figure {
	return format(seconds, func(v float64) string { return fleet.FormatDuration(v) + " ago" })
}

func memory(m fleet.Memory) Figure {
	return format(m.UsedPct(), func(float64) string {
		const gibPerMiB = 1.0 / 1024
		return fmt.Sprintf("%s of %s", amount(m.UsedMiB.Times(gibPerMiB), 1, "").Text, amount(m.TotalMiB.Times(gibPerMiB), 1, "GiB").Text)
	})
}

// text words an empty string as the given absence.
func text(s, absent string) Figure { return Figure{Text: cmp.Or(s, absent), Missing: s == ""} }

func joined(items []string) Figure { return text(strings.Join(items, ", "), "none") }

func plural(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return whole(n) + " " + many
}

// coverage words a partial total, and is empty for a complete one.
func coverage(reporting, of int) string {
	if reporting == of {
		return ""
	}
	return fmt.Sprintf("%s of %s reporting", whole(reporting), whole(of))
}

func (v View) clock(t time.Time) Figure {
	if t.IsZero() {
		return format(fleet.Reading{}, nil)
	}
	return Figure{Text: t.In(v.Zone).Format("2006-01-02 15:04:05 MST")}
}

// since words how long before the Snapshot something happened on servescope's own clock.
func (v View) since(t time.Time) Figure {
	if t.IsZero() {
		return Figure{Text: "never", Missing: true}
	}
	return ago(fleet.Known(v.At.Sub(t).Seconds()))
}

func sentences(clauses []string) string { return strings.Join(clauses, "; ") + "." }

func port(n int) Figure {
	if n == 0 {
		return format(fleet.Reading{}, nil)
	}
	return Figure{Text: strconv.Itoa(n)}
}

// pair shows two Figures that belong together, or their common reason for being missing.
func pair(a, b Figure) Figure {
	if a.Missing && b.Missing {
		return a
	}
	return Figure{Text: a.Short() + ", " + b.Short()}
}
