package proxytrace

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"servescope/collector/trace"
	"servescope/collector/trace/pyjson"
)

// metaReader reads and numbers the meta records of one file.
type metaReader struct {
	count int
	add   func(*trace.Row) error
}

// read takes JSON values, one after another, each a record or a list of them.
func (r *metaReader) read(text io.Reader) error { return pyjson.Records(text, r.take) }

func (r *metaReader) take(value jsontext.Value) error {
	row, err := readMeta(value, r.count+1)
	if err != nil {
		return fmt.Errorf("record %d: %w", r.count+1, err)
	}
	if row == nil {
		return nil
	}
	r.count++
	return r.add(row)
}

// ReadJSON calls add with a Row for each meta record or saved completion: one, a list, or one per line.
func ReadJSON(text io.Reader, add func(*trace.Row) error) error {
	return (&metaReader{add: add}).read(text)
}

// ReadLines calls add with a Row for each timed or failed request of a log, each meta event of a saved stream,
// and each record among other text, such as the benchmark client's tables.
func ReadLines(text io.Reader, add func(*trace.Row) error) error {
	r, log := metaReader{add: add}, newLogImport(add)
	lines := pyjson.Lines(text)
	var printed strings.Builder // an indented object, from a line "{" to a line "}"
	for n := 1; lines.Scan(); n++ {
		line := strings.TrimRight(lines.Text(), " \t\r")
		data, isEvent := strings.CutPrefix(line, "data:")
		var err error
		switch {
		case printed.Len() > 0 && line == "}" || printed.Len() > pyjson.MaxValueBytes:
			err = r.read(strings.NewReader(printed.String() + line))
			printed.Reset()
		case printed.Len() > 0 || line == "{":
			printed.WriteString(line)
		case (isEvent || strings.HasPrefix(line, "{")) && strings.Contains(data, `"trace":`):
			err = r.read(strings.NewReader(data))
		default:
			err = log.read(lines.Text(), n)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", n, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("one of its lines is longer than the limit of %d MiB", pyjson.MaxValueBytes>>20)
	} else if lines.Err() != nil {
		return lines.Err()
	}
	if err := log.finish(); err != nil {
		return err
	}
	return r.read(strings.NewReader(printed.String()))
}
