package bench

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"servescope/collector/trace/pyjson"
)

// Row is a row of a CSV that is neither empty nor a comment. Its cells are trimmed.
type Row struct {
	Line  int
	Cells []string
	// Unfinished is set on a last row that has no line end.
	Unfinished bool
}

// ReadCSV returns a CSV whole, since its decimal mark shows only in all its rows. These files are small.
func ReadCSV(text io.Reader) ([]byte, error) {
	all, err := io.ReadAll(io.LimitReader(text, pyjson.MaxValueBytes+1))
	if err != nil {
		return nil, AtLine(1+bytes.Count(all, []byte("\n")), err)
	} else if len(all) > pyjson.MaxValueBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB for a CSV", pyjson.MaxValueBytes>>20)
	}
	return WithNewlines(all), nil
}

// WithNewlines converts CR and CRLF to LF. Spreadsheets on a Mac end lines in CR, which encoding/csv does
// not accept.
func WithNewlines(table []byte) []byte {
	return []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(table)))
}

// Rows splits a CSV by the separator of its first header.
func Rows(table []byte, header *regexp.Regexp) (rows []Row, err error) {
	reader := csv.NewReader(bytes.NewReader(table))
	reader.FieldsPerRecord, reader.LazyQuotes = -1, true
	first := string(header.Find(table))
	reader.Comma = slices.MaxFunc([]rune(",;\t"), func(a, b rune) int { return strings.Count(first, string(a)) - strings.Count(first, string(b)) })
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return rows, nil
		} else if err != nil {
			return nil, err
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		if joined := strings.Join(cells, ""); joined != "" && joined[0] != '#' {
			line, _ := reader.FieldPos(0)
			rows = append(rows, Row{line, cells, int(reader.InputOffset()) == len(table) && !bytes.HasSuffix(table, []byte("\n"))})
		}
	}
}

// CheckWidth returns an error unless the Row has as many cells as its header, or further ones that are empty.
func (r Row) CheckWidth(width int) error {
	if len(r.Cells) < width || strings.Join(r.Cells[width:], "") != "" {
		return AtLine(r.Line, fmt.Errorf("it has %d cells where its header has %d", len(r.Cells), width))
	}
	return nil
}

// CutOff returns the warning about a Row that was not written to its end.
func (r Row) CutOff() string {
	return fmt.Sprintf("line %d is cut off, as when a benchmark is killed. The rows before it were imported.", r.Line)
}
