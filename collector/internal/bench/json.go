package bench

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"servescope/collector/fleet"
	"servescope/collector/trace"
	"servescope/collector/trace/pyjson"
)

// ReadDocument reads a file of one JSON value, and names the line of any error.
func ReadDocument(text io.Reader, read func(*jsontext.Decoder) error) error {
	d, line := pyjson.NewLineDecoder(text)
	err := read(d)
	if err == nil {
		err = expectEnd(d)
	}
	if err != nil {
		return AtLine(line(err), explain(err))
	}
	return nil
}

func expectEnd(d *jsontext.Decoder) error {
	_, err := d.ReadToken()
	if errors.Is(err, io.EOF) {
		return nil
	}
	return cmp.Or(err, errors.New("there is more after the end of its JSON"))
}

// ReadLines reads a file of one JSON value to a line, or the list that "jq -s" makes of it. If the last line is
// cut off it returns a warning, which calls the values by the given plural.
func ReadLines(text io.Reader, plural string, read func(*jsontext.Decoder) error) (warning string, err error) {
	buffered := bufio.NewReader(text)
	if first, _ := buffered.Peek(1); string(first) != "[" { // reading again reports any error
		return readLines(buffered, plural, read)
	}
	return "", ReadDocument(buffered, func(d *jsontext.Decoder) error { return pyjson.Elements(d, func() error { return read(d) }) })
}

func readLines(text io.Reader, plural string, read func(*jsontext.Decoder) error) (warning string, err error) {
	lines := pyjson.Lines(text)
	var line, cutAt, count int
	for lines.Scan() {
		line++
		// A file system may leave zeros where a killed process had not written yet.
		record := bytes.Trim(lines.Bytes(), " \t\r\x00")
		if len(record) == 0 {
			continue
		} else if cutAt > 0 {
			return "", AtLine(cutAt, errors.New("it stops in the middle of a record; each must be on one line"))
		}
		d := pyjson.NewDecoder(bytes.NewReader(record))
		switch err := read(d); {
		case errors.Is(err, io.ErrUnexpectedEOF):
			cutAt = line
		case err != nil:
			return "", AtLine(line, explain(err))
		case expectEnd(d) != nil:
			return "", AtLine(line, errors.New("there is more after the end of its record"))
		default:
			count++
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return "", AtLine(line+1, fmt.Errorf("it is longer than the limit of %d MiB", pyjson.MaxValueBytes>>20))
	case errors.Is(err, io.ErrUnexpectedEOF): // of a gzip stream
		cutAt = cmp.Or(cutAt, line+1)
	case err != nil:
		return "", AtLine(line+1, err)
	}
	if cutAt > 0 && count == 0 {
		return "", AtLine(cutAt, errors.New("it is cut off before the end of its first record"))
	} else if cutAt > 0 {
		warning = fmt.Sprintf("line %d is cut off, as when a benchmark is killed. The %d %s before it were imported.", cutAt, count, plural)
	}
	return warning, nil
}

func explain(err error) error {
	if mismatch, ok := errors.AsType[*json.SemanticError](err); ok {
		if mismatch.Err != nil {
			return fmt.Errorf("%s: %w", mismatch.JSONPointer, mismatch.Err)
		}
		return fmt.Errorf("%s has the wrong type", mismatch.JSONPointer)
	}
	return pyjson.Explain(err)
}

// Number is missing where the file has null, NaN or Infinity. It may be in quotes.
type Number struct{ fleet.Reading }

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (n *Number) UnmarshalJSONFrom(d *jsontext.Decoder) (err error) {
	n.Reading, err = ReadNumber(d)
	return err
}

// Int returns the Number as a count, or 0.
func (n Number) Int() int {
	v, _ := n.Get()
	return int(min(v, 1<<31))
}

// ReadNumber reads the next value as a Number.
func ReadNumber(d *jsontext.Decoder) (fleet.Reading, error) {
	value, err := d.ReadValue()
	if err != nil || value.Kind() == 'n' {
		return fleet.Reading{}, err
	}
	v, err := strconv.ParseFloat(string(bytes.Trim(value, `"`)), 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return fleet.Reading{}, fmt.Errorf("%.40s is not a number", value)
	}
	return NonNegative(v), nil
}

// Nanoseconds is a Unix time, or 0. It is too large for a float64 to hold exactly.
type Nanoseconds int64

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (n *Nanoseconds) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	value, err := d.ReadValue()
	if err != nil || value.Kind() == 'n' {
		return err
	}
	digits := bytes.Trim(value, `"`)
	whole, err := strconv.ParseInt(string(digits), 10, 64)
	if err != nil { // as jq and JavaScript write it
		rounded, _ := strconv.ParseFloat(string(digits), 64)
		if whole = -1; rounded > 0 && rounded < 9e18 {
			whole = int64(rounded)
		}
	}
	if whole < 0 {
		return fmt.Errorf("%.40s is not a time in nanoseconds", value)
	}
	*n = Nanoseconds(whole)
	return nil
}

// Text is a JSON string's content, or the JSON text of any other value.
type Text string

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (t *Text) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	value, err := d.ReadValue()
	if err == nil {
		*t = Text(pyjson.Text(value))
	}
	return err
}

// Clipped returns as much of the Text as is worth storing.
func (t Text) Clipped() string { return trace.Clip(string(t), trace.MaxAttrBytes) }

// Number returns the Text as a number, which is missing if it is none.
func (t Text) Number() fleet.Reading {
	v, err := strconv.ParseFloat(string(t), 64)
	if err != nil {
		return fleet.Reading{}
	}
	return NonNegative(v)
}

// Optional is a part of a file that only describes the run, and whose shape changes between versions.
// What does not fit T is left out, and does not fail the import.
type Optional[T any] struct{ Value T }

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (o *Optional[T]) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	value, err := d.ReadValue()
	if err == nil {
		_ = json.Unmarshal(value, &o.Value, d.Options())
	}
	return err
}

// Unit is a metric's unit. The default for times is milliseconds.
type Unit string

// Milliseconds returns the factor from a Unit of time to milliseconds, and 1 for any other.
func (u Unit) Milliseconds() float64 {
	switch u {
	case "s", "sec", "seconds":
		return 1e3
	case "us":
		return 1e-3
	case "ns":
		return 1e-6
	}
	return 1
}
