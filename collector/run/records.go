package run

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/trace"
)

// Records are the requests of one phase. What a page first shows of them was derived by a [Recorder], and is in
// memory. The requests themselves stay in compressed blocks, which are read when they are needed. Every series and
// statistic leaves out the requests that failed.
//
// The zero value is empty. Records are safe for concurrent use, and the series that they return are the caller's.
type Records struct {
	digest digest
	// blocks has the frames that digest.Blocks locate.
	blocks *io.SectionReader
	// scanning is full during a scan of large Records, so that they leave room in largeScans for others.
	scanning chan struct{}

	mu sync.Mutex
	// selections has the latest last.
	selections []*selection
}

func newRecords() *Records { return &Records{scanning: make(chan struct{}, 1)} }

// digest is what is derived from a phase's requests. Its size hardly depends on their number. Its fields are
// exported to be stored.
type digest struct {
	Count, Succeeded int
	// From and To are zero if the tool does not record when each request was sent.
	From, To time.Time
	Summary  ClientSummary
	// Batches are empty if there are too few requests to estimate noise.
	OnlyBatch, WithoutBatch []ClientSummary

	Lengths                     [OSLField + 1]lengthDigest
	UniqueRecent, UniqueRunning curve
	Tails                       []tail

	Timeline trace.Summary
	// Running is that of the selection of all rows.
	Running []int
	Blocks  []block
}

type lengthDigest struct {
	Bins     []fleet.Bucket
	InFlight curve
}

// curve is a series of points, in a third of their size.
type curve struct {
	At     []int64
	Values Column
}

func (c *curve) add(at int64, value fleet.Reading) {
	c.At, c.Values = append(c.At, at), append(c.Values, valueOrNaN(value))
}

func (c curve) points() []fleet.Point {
	points := slices.Grow([]fleet.Point(nil), len(c.At))
	for i, at := range c.At {
		points = append(points, fleet.Point{At: time.Unix(0, at), Value: c.Values.At(i).Or(fleet.Missing(fleet.NoTraffic))})
	}
	return points
}

// Len returns the number of requests, with those that failed.
func (rs *Records) Len() int { return rs.digest.Count }

// Start returns when the first request was sent. It is zero unless the Records are Timed.
func (rs *Records) Start() time.Time { return rs.digest.From }

// Timed reports whether there are requests, and they have times. Others have only statistics and distributions.
func (rs *Records) Timed() bool { return !rs.digest.From.IsZero() }

// Distribution returns √n even bins of ISLField or OSLField, 15 to 50 of them, and the Stats of the same values.
func (rs *Records) Distribution(f Field) ([]fleet.Bucket, Stats) {
	return slices.Clone(rs.digest.Lengths[f].Bins), *rs.digest.Summary.stats(f)
}

// MeanInFlight returns the mean of ISLField or OSLField over the requests in flight in the last 30 s.
func (rs *Records) MeanInFlight(f Field) []fleet.Point { return rs.digest.Lengths[f].InFlight.points() }

// UniqueInFlight returns the input tokens in flight, as a mean over the last 30 s and from the
// start. Requests of one conversation share a prefix, so only its longest counts. Compare it with
// the gauge fleet.KVCapacity of a Group.
func (rs *Records) UniqueInFlight() (recent, running []fleet.Point) {
	return rs.digest.UniqueRecent.points(), rs.digest.UniqueRunning.points()
}

// Percentile returns the quantile q of a Field as requests end: over the last 50, and over all so far.
func (rs *Records) Percentile(ctx context.Context, f Field, q float64) (recent, cumulative []fleet.Point, _ error) {
	if !rs.Timed() {
		return nil, nil, nil
	}
	for _, t := range rs.digest.Tails {
		if t.Field == f && t.Quantile == q {
			return t.Recent.points(), t.Cumulative.points(), nil
		}
	}
	err := rs.boundScan(ctx, func() error {
		ends, values := make([]int64, rs.Len()), make(Column, rs.Len())
		if err := rs.scan(ctx, func(place int, r record) { ends[place], values[place] = r.end(), r.measured(f) }); err != nil {
			return err
		}
		t := (&table{end: ends, byEnd: sortedIndexes(ends)}).tails(f, values, values.sorted(), q)[0]
		recent, cumulative = t.Recent.points(), t.Cumulative.points()
		return nil
	})
	return recent, cumulative, err
}

// Interactivity is Percentile for tokens per second per user: 1 over the quantile q of TPOT, so
// that p90 is the slow tail.
func (rs *Records) Interactivity(ctx context.Context, q float64) (recent, cumulative []fleet.Point, _ error) {
	recent, cumulative, err := rs.Percentile(ctx, TPOTField, q)
	return speeds(recent), speeds(cumulative), err
}

// speeds turns points of TPOT into tokens per second, in place.
func speeds(points []fleet.Point) []fleet.Point {
	for i := range points {
		points[i].Value = tokensPerSecond(points[i].Value)
	}
	return points
}

func tokensPerSecond(tpotMs fleet.Reading) fleet.Reading { return fleet.Known(1000).Over(tpotMs) }

// SetRequests sets Requests and Untimed from the Records, for callers that need structs. They take about
// 300 bytes each.
func (d *Data) SetRequests(ctx context.Context) error {
	for phase, rs := range d.records {
		if rs == nil || rs.Len() == 0 {
			continue
		}
		all := make(Requests, rs.Len())
		if err := rs.scan(ctx, func(place int, r record) { all[place] = r.request() }); err != nil {
			return err
		}
		if rs.Timed() {
			d.Requests[phase] = all
			continue
		}
		for _, r := range all {
			r.Start, r.End = time.Time{}, time.Time{}
		}
		d.Untimed = all
	}
	return nil
}

// largeScans bounds the scans of large Records that run at once, since each takes about 35 bytes a request.
var largeScans = make(chan struct{}, 2)

// boundScan calls scan once there is memory for a pass over all requests.
func (rs *Records) boundScan(ctx context.Context, scan func() error) error {
	if rs.Len() <= maxPageRequests {
		return scan()
	}
	return Paused(ctx, func() error {
		return inTurn(ctx, rs.scanning, func() error { return inTurn(ctx, largeScans, scan) })
	})
}

func inTurn(ctx context.Context, running chan struct{}, work func() error) error {
	select {
	case running <- struct{}{}:
		defer func() { <-running }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// size returns roughly how many bytes of memory the Records hold.
func (rs *Records) size() int {
	d := &rs.digest
	points := len(d.UniqueRecent.At) + len(d.UniqueRunning.At) + len(d.Lengths[ISLField].InFlight.At) + len(d.Lengths[OSLField].InFlight.At)
	for _, t := range d.Tails {
		points += len(t.Recent.At) + len(t.Cumulative.At)
	}
	size := 16*points + 40*len(d.Blocks)
	if rs.blocks != nil {
		if source, _, _ := rs.blocks.Outer(); isInMemory(source) {
			size += int(rs.blocks.Size())
		}
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, s := range rs.selections {
		size += 4*len(s.order) + len(s.matches)
	}
	return size
}

func isInMemory(source io.ReaderAt) bool {
	_, ok := source.(*bytes.Reader)
	return ok
}

// WriteTo stores the Records: the blocks, a frame with the digest, and the size of the blocks in 8 bytes.
// Empty ones write nothing.
func (rs *Records) WriteTo(w io.Writer) (int64, error) {
	if rs.Len() == 0 {
		return 0, nil
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(&rs.digest); err != nil {
		return 0, err
	}
	size := rs.blocks.Size()
	return io.Copy(w, io.MultiReader(io.NewSectionReader(rs.blocks, 0, size), bytes.NewReader(appendInt64(compress(nil, encoded.Bytes()), size))))
}

// OpenRecords reads the digest of what WriteTo wrote. The Records go on reading from stored's source.
func OpenRecords(stored *io.SectionReader) (*Records, error) {
	rs := newRecords()
	if stored.Size() == 0 {
		return rs, nil
	}
	trailer, end := make([]byte, 8), stored.Size()-8
	if _, err := stored.ReadAt(trailer, end); err != nil {
		return nil, err
	}
	size := int64At(trailer, 0)
	if size < 0 || size > end || end-size > maxDigestBytes {
		return nil, fmt.Errorf("it is damaged: %d of its %d bytes are said to be requests", size, end)
	}
	encoded, err := readFrame(stored, size, int(end-size))
	if err != nil {
		return nil, err
	}
	source, offset, _ := stored.Outer()
	rs.blocks = io.NewSectionReader(source, offset, size)
	return rs, gob.NewDecoder(bytes.NewReader(encoded)).Decode(&rs.digest)
}

// maxDigestBytes is many times the largest digest.
const maxDigestBytes = 64 << 20
