package library

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"

	"servescope/collector/archive"
	"servescope/collector/run"
)

// A file of Data has three sections: the gzipped gob of all but the requests, and the Records of each phase.
// It ends with the offset at which each section ends.
const dataExtension = ".run"

type sectionEnds [3]int64

var phases = []run.Phase{run.Profiling, run.Warmup}

// maxBufferedBytes is the size up to which Records are read into memory. For larger ones the file stays open.
const maxBufferedBytes = 256 << 10

// newGzipWriter favours speed over size, since an import waits for it.
func newGzipWriter(w io.Writer) *gzip.Writer {
	packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	return packed
}

func writeData(d *archive.Draft, data *run.Data) (string, error) {
	return d.Write(dataExtension, func(file *os.File) (err error) {
		var ends sectionEnds
		if err := writeOutline(file, data); err != nil {
			return err
		}
		if ends[0], err = file.Seek(0, io.SeekCurrent); err != nil {
			return err
		}
		for i, phase := range phases {
			size, err := data.Records(phase).WriteTo(file)
			if err != nil {
				return err
			}
			ends[i+1] = ends[i] + size
		}
		return binary.Write(file, binary.LittleEndian, ends)
	})
}

// writeOutline stores each Endpoint as a value of its own, since gob buffers a whole value.
func writeOutline(to io.Writer, data *run.Data) error {
	packed := newGzipWriter(to)
	encoder, outline := gob.NewEncoder(packed), *data
	outline.Requests, outline.Untimed = [2]run.Requests{}, nil
	values := []any{&outline}
	for phase, server := range data.Servers {
		outline.Servers[phase].Endpoints = nil
		values = append(values, len(server.Endpoints))
		for _, endpoint := range server.Endpoints {
			values = append(values, endpoint)
		}
	}
	for _, value := range values {
		if err := encoder.Encode(value); err != nil {
			return err
		}
	}
	return packed.Close()
}

// readOutline also returns the decoder of any values that follow.
func readOutline(from io.Reader) (*run.Data, *gob.Decoder, error) {
	unpacked, err := gzip.NewReader(from)
	if err != nil {
		return nil, nil, err
	}
	decoder, data := gob.NewDecoder(unpacked), &run.Data{}
	err = decoder.Decode(data)
	for phase := range data.Servers {
		var count int
		if err == nil {
			err = decoder.Decode(&count)
		}
		for server := &data.Servers[phase]; err == nil && len(server.Endpoints) < count; {
			endpoint := &run.Endpoint{}
			server.Endpoints, err = append(server.Endpoints, endpoint), decoder.Decode(endpoint)
		}
	}
	return data, decoder, err
}

// readStored is readData with an error for a person.
func (l *Library) readStored(ctx context.Context, info run.Info) (*run.Data, error) {
	data, err := l.readData(ctx, info.Derived)
	if err == nil {
		return data, nil
	} else if info.IsSavedHistory() {
		return nil, fmt.Errorf("%w, and saved history has no files to rebuild it from: %w", run.ErrUnreadable, err)
	}
	return nil, fmt.Errorf("%w until servescope recompute %s rebuilds it: %w", run.ErrUnreadable, info.ID, err)
}

// readData leaves a large file open for the Records, so that they outlast a rebuild or a deletion of the run.
// The file closes itself once they are no longer in use.
func (l *Library) readData(ctx context.Context, name string) (_ *run.Data, err error) {
	file, err := os.Open(l.runs.Path(name))
	if err != nil {
		return nil, err
	}
	inUse := false
	defer func() {
		if err != nil || !inUse {
			_ = file.Close() // it was only read
		}
	}()
	if isOldFormat(name) {
		return l.convert(ctx, file)
	}
	ends, err := readSectionEnds(file)
	if err != nil {
		return nil, err
	}
	data, rest, err := readOutline(io.NewSectionReader(file, 0, ends[0]))
	if err != nil {
		return nil, err
	} else if err := rest.Decode(new(int)); err != io.EOF { //nolint:errorlint // gzip checks its sum at the end, and then returns this
		return nil, errDamaged
	}
	for i, phase := range phases {
		section := io.NewSectionReader(file, ends[i], ends[i+1]-ends[i])
		if section.Size() > maxBufferedBytes {
			inUse = true
		} else if section, err = buffered(section); err != nil {
			return nil, err
		}
		records, err := run.OpenRecords(section)
		if err != nil {
			return nil, err
		}
		data.SetRecords(phase, records)
	}
	return data, nil
}

func readSectionEnds(file *os.File) (ends sectionEnds, _ error) {
	last, err := file.Seek(-int64(binary.Size(ends)), io.SeekEnd)
	if err != nil || binary.Read(file, binary.LittleEndian, &ends) != nil || ends[0] < 0 || ends[0] > ends[1] || ends[1] > ends[2] || ends[2] != last {
		return ends, errDamaged
	}
	return ends, nil
}

func buffered(section *io.SectionReader) (*io.SectionReader, error) {
	content := make([]byte, section.Size())
	_, err := io.ReadFull(section, content)
	return io.NewSectionReader(bytes.NewReader(content), 0, section.Size()), err
}
