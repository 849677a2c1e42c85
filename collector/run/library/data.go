package library

import (
	"cmp"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/klauspost/compress/gzip"

	"servescope/collector/archive"
	"servescope/collector/run"
)

// batchRequests is the number of requests in a batch.
const batchRequests = 4096

// batch is some requests of one of requestLists.
type batch struct {
	List     int
	Requests run.Requests
}

func requestLists(data *run.Data) []*run.Requests {
	return []*run.Requests{&data.Requests[run.Profiling], &data.Requests[run.Warmup], &data.Untimed}
}

// newGzipWriter favours speed over size, since an import waits for it.
func newGzipWriter(w io.Writer) *gzip.Writer {
	packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	return packed
}

// writeData stores each Endpoint and each batch of requests as a value of its own, since gob buffers a whole
// value. Earlier versions wrote the requests in the first value, and no batches.
func writeData(d *archive.Draft, data *run.Data) (string, error) {
	return d.Write(".gob.gz", func(file *os.File) error {
		packed := newGzipWriter(file)
		encoder, outline := gob.NewEncoder(packed), *data
		values := []any{&outline}
		for phase, server := range data.Servers {
			outline.Servers[phase].Endpoints = nil
			values = append(values, len(server.Endpoints))
			for _, endpoint := range server.Endpoints {
				values = append(values, endpoint)
			}
		}
		for list, requests := range requestLists(&outline) {
			for some := range slices.Chunk(*requests, batchRequests) {
				values = append(values, batch{list, some})
			}
			*requests = nil
		}
		for _, value := range values {
			if err := encoder.Encode(value); err != nil {
				return err
			}
		}
		return packed.Close()
	})
}

func (l *Library) readData(name string) (*run.Data, error) {
	file, err := os.Open(l.runs.Path(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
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
	if err != nil {
		return nil, err
	}
	for lists := requestLists(data); ; {
		var next batch
		if err := decoder.Decode(&next); errors.Is(err, io.EOF) {
			return data, nil
		} else if err != nil || next.List < 0 || next.List >= len(lists) {
			return nil, cmp.Or(err, errDamaged)
		}
		*lists[next.List] = append(*lists[next.List], next.Requests...)
	}
}
