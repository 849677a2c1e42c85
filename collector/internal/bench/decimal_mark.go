package bench

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"servescope/collector/fleet"
)

// DecimalMark is a CSV's decimal mark, or empty if its numbers do not reveal it. A spreadsheet saves the
// file with the mark of its user's locale.
type DecimalMark string

var (
	// These match only numbers whose mark cannot be a thousands separator.
	pointNumber = regexp.MustCompile(`^(\d*\.(\d{1,2}|\d{4,})|(0|\d{4,})\.\d+|\d+(,\d{3})+\.\d+|\d+(,\d{3}){2,})$`)
	commaNumber = regexp.MustCompile(`^(\d*,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+|\d+(\.\d{3})+,\d+|\d+(\.\d{3}){2,})$`)

	thousands = regexp.MustCompile(`^-?[1-9]\d{0,2}([.,]\d{3})+$`)
	// A spreadsheet writes a number that is too wide for its column as 1.91E+07.
	roundedExponent = regexp.MustCompile(`^\d([.,]\d{1,5})?E\+\d+$`)
	digitSeparators = strings.NewReplacer(" ", "", "\u00a0", "", "\u202f", "", "'", "", "’", "")
)

// MarkVotes counts the numbers that can only have a decimal point, less those that can only have a comma.
type MarkVotes int

// Add counts a cell.
func (v *MarkVotes) Add(cell string) {
	if cell = digitSeparators.Replace(cell); pointNumber.MatchString(cell) {
		*v++
	} else if commaNumber.MatchString(cell) {
		*v--
	}
}

// Mark returns the mark that most of them use.
func (v MarkVotes) Mark() DecimalMark {
	switch {
	case v > 0:
		return "."
	case v < 0:
		return ","
	}
	return ""
}

// Parse reads a number. An empty cell is missing.
func (n DecimalMark) Parse(cell string) (fleet.Reading, error) {
	plain := digitSeparators.Replace(cell)
	switch {
	case plain == "":
		return fleet.Reading{}, nil
	case roundedExponent.MatchString(plain):
		return fleet.Reading{}, fmt.Errorf("a spreadsheet has rounded %q; import the tool's own file, or save it with all digits", cell)
	case n == "" && thousands.MatchString(plain):
		return fleet.Reading{}, fmt.Errorf("%q may have a decimal mark or a thousands separator; import the tool's own file", cell)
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
	return NonNegative(v), nil
}

// Label restores a label that a spreadsheet reformatted as a boolean or a number.
func (n DecimalMark) Label(cell string) string {
	switch cell {
	case "TRUE":
		return "True"
	case "FALSE":
		return "False"
	}
	if strings.ContainsAny(cell, "., \u00a0\u202f'’") {
		if value, _ := n.Parse(cell); value.IsKnown() {
			v, _ := value.Get()
			return strconv.FormatFloat(v, 'f', -1, 64)
		}
	}
	return cell
}
