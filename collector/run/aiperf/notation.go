package aiperf

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"servescope/collector/fleet"
)

// notation is how a CSV writes numbers, which a spreadsheet changes to its user's. It is the
// decimal mark, or empty if the file does not show it.
type notation string

var (
	// These can be read in one way only: no thousands are set off like that.
	pointNumber = regexp.MustCompile(`^(\d*\.(\d{1,2}|\d{4,})|(0|\d{4,})\.\d+|\d+(,\d{3})+\.\d+|\d+(,\d{3}){2,})$`)
	commaNumber = regexp.MustCompile(`^(\d*,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+|\d+(\.\d{3})+,\d+|\d+(\.\d{3}){2,})$`)

	thousands = regexp.MustCompile(`^-?[1-9]\d{0,2}([.,]\d{3})+$`)
	// A spreadsheet writes a number that is too wide for its column as 1.91E+07.
	shortened = regexp.MustCompile(`^\d([.,]\d{1,5})?E\+\d+$`)
	spacers   = strings.NewReplacer(" ", "", "\u00a0", "", "\u202f", "", "'", "", "’", "")
)

// notationOf goes by the majority of the figures.
func notationOf(rows []row) notation {
	var points int
	for _, r := range rows {
		for column, i := range r.own {
			// An info value, such as a version, is no figure.
			if cell := spacers.Replace(r.cells[i]); column != "value" && pointNumber.MatchString(cell) {
				points++
			} else if column != "value" && commaNumber.MatchString(cell) {
				points--
			}
		}
	}
	switch {
	case points > 0:
		return "."
	case points < 0:
		return ","
	}
	return ""
}

func (n notation) parse(cell string) (fleet.Reading, error) {
	plain := spacers.Replace(cell)
	switch {
	case plain == "":
		return fleet.Reading{}, nil
	case shortened.MatchString(plain):
		return fleet.Reading{}, fmt.Errorf("a spreadsheet has rounded %q; import AIPerf's own file, or save it with all digits", cell)
	case n == "" && thousands.MatchString(plain):
		return fleet.Reading{}, fmt.Errorf("%q may have a decimal mark or a thousands separator; import AIPerf's own file", cell)
	}
	whole, fraction, marked := plain, "", false
	if n != "" {
		whole, fraction, marked = strings.Cut(plain, string(n))
	}
	if thousands.MatchString(whole) {
		whole = strings.NewReplacer(",", "", ".", "").Replace(whole)
	}
	if marked {
		whole += "." + fraction
	}
	v, err := strconv.ParseFloat(whole, 64)
	if err != nil {
		return fleet.Reading{}, fmt.Errorf("%.40q is not a number", cell)
	}
	return amount(v), nil
}

// label undoes what a spreadsheet does to a label that looks like a truth value or a whole number.
func (n notation) label(cell string) string {
	switch cell {
	case "TRUE":
		return "True"
	case "FALSE":
		return "False"
	}
	if strings.ContainsAny(cell, "., \u00a0\u202f'’") {
		if value, _ := n.parse(cell); value.IsKnown() {
			v, _ := value.Get()
			return strconv.FormatFloat(v, 'f', -1, 64)
		}
	}
	return cell
}
