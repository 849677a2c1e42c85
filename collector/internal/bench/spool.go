package bench

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/go-json-experiment/json/jsontext"

	"servescope/collector/trace/pyjson"
)

const maxRunsInFile = 10_000

var errManyRuns = fmt.Errorf("it has more than the limit of %d runs", maxRunsInFile)

// Spool holds the runs of one file in a temporary file. Each is rewritten without white space, so a run has
// the same content however its file was indented, and whatever runs were appended to it.
type Spool struct {
	File   *os.File
	copies int
}

// Copy copies the next JSON value, of any size.
func (s *Spool) Copy(d *jsontext.Decoder) (*io.SectionReader, error) {
	if s.copies++; s.copies > maxRunsInFile {
		return nil, errManyRuns
	}
	return s.write(func() error {
		encoder := jsontext.NewEncoder(s.File, d.Options())
		for {
			token, err := d.ReadToken()
			if err == nil {
				err = encoder.WriteToken(token)
			}
			if err != nil || encoder.StackDepth() == 0 {
				return err
			}
		}
	})
}

// Join writes some pieces one after the other.
func (s *Spool) Join(pieces ...io.Reader) (*io.SectionReader, error) {
	return s.write(func() error {
		_, err := io.Copy(s.File, io.MultiReader(pieces...))
		return err
	})
}

func (s *Spool) write(write func() error) (*io.SectionReader, error) {
	start, err := s.File.Seek(0, io.SeekCurrent)
	if err == nil {
		err = write()
	}
	if err != nil {
		return nil, err
	}
	end, err := s.File.Seek(0, io.SeekCurrent)
	return io.NewSectionReader(s.File, start, end-start), err
}

// SplitValues splits a file that has a JSON object for each run: one after the other, or in a list.
func SplitValues(text io.Reader, into *Spool) (runs []*io.SectionReader, err error) {
	d, line := pyjson.NewLineDecoder(text)
	add := func() error {
		one, err := into.Copy(d)
		if err == nil {
			runs = append(runs, one)
		}
		return err
	}
	for err == nil {
		if d.PeekKind() == '[' {
			err = pyjson.Elements(d, add)
		} else {
			err = add()
		}
	}
	if errors.Is(err, io.EOF) {
		return runs, nil
	}
	return runs, AtLine(line(err), explain(err))
}
