package run

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"time"

	"servescope/collector/run/internal/spill"
)

// Recorder makes the Records of one phase, from requests in any order. It writes each to a temporary file, and
// keeps only what it needs to sort them.
type Recorder struct {
	spool spill.Buffer
	// These have an element for each request, in the order of arrival. limits says where it ends in the spool.
	starts, limits []int64
	conversations  []uint64
	// zone is that of the first request's start. It is nil if that has none.
	zone    *time.Location
	encoded []byte
}

// NewRecorder takes its temporary files from scratch. If that is nil, it keeps everything in memory.
func NewRecorder(scratch func() (*os.File, error)) *Recorder {
	return &Recorder{spool: spill.Buffer{Scratch: scratch}}
}

// Len returns how many requests have been added.
func (r *Recorder) Len() int { return len(r.limits) }

// Add adds a request. Either all have times, or none.
func (r *Recorder) Add(request *Request) error {
	if r.Len() == 0 && !request.Start.IsZero() {
		r.zone = request.Start.Location()
	}
	r.encoded = appendRecord(r.encoded[:0], request)
	_, err := r.spool.Write(r.encoded)
	r.starts, r.limits = append(r.starts, nanoseconds(request.Start)), append(r.limits, r.spool.Size())
	r.conversations = append(r.conversations, conversationKey(request.Conversation))
	return err
}

// Close frees the requests that have been added. Records that were made of them stay valid.
func (r *Recorder) Close() {
	r.spool.Close()
	*r = Recorder{}
}

// Records derives the Records, and closes the Recorder.
func (r *Recorder) Records(ctx context.Context) (*Records, error) {
	defer r.Close()
	if r.Len() == 0 {
		return &Records{}, nil
	}
	content, err := r.spool.Reader()
	if err != nil {
		return nil, err
	}
	all := &spooled{content: content, limits: r.limits, arrivals: sortedIndexes(r.starts)}
	t := &table{start: permuted(r.starts, all.arrivals), conversations: groupByKey(permuted(r.conversations, all.arrivals))}
	r.starts, r.conversations = nil, nil

	rs := newRecords()
	if err := rs.writeTimeline(ctx, all, t.conversations, r.spool.Scratch); err != nil {
		return nil, err
	}
	if err := rs.digest.derive(ctx, all, t); err != nil {
		return nil, err
	}
	if from, to := t.timeRange(nil); r.zone != nil {
		rs.digest.From, rs.digest.To = time.Unix(0, from).In(r.zone), time.Unix(0, to).In(r.zone)
	}
	return rs, nil
}

// recordsOf makes Records in memory.
func recordsOf(requests Requests) *Records {
	r := NewRecorder(nil)
	for _, request := range requests {
		_ = r.Add(request) // only a file can fail
	}
	rs, _ := r.Records(context.Background())
	return rs
}

// spooled is the requests in the order of arrival. A request's place is its index in the order of starts.
type spooled struct {
	content *io.SectionReader
	limits  []int64
	// arrivals has the index of arrival of the request at each place.
	arrivals []int32
}

func (s *spooled) locate(arrival int32) (offset int64, size int) {
	if arrival > 0 {
		offset = s.limits[arrival-1]
	}
	return offset, int(s.limits[arrival] - offset)
}

// scan calls visit with every request, in no useful order. The record is valid only during the call.
func (s *spooled) scan(ctx context.Context, visit func(place int, r record)) error {
	places := make([]int32, len(s.arrivals))
	for place, arrival := range s.arrivals {
		places[arrival] = int32(place)
	}
	content := bufio.NewReaderSize(io.NewSectionReader(s.content, 0, s.content.Size()), int(min(s.content.Size(), 256<<10)))
	var r record
	for arrival, place := range places {
		_, size := s.locate(int32(arrival))
		r = slices.Grow(r[:0], size)[:size]
		if _, err := io.ReadFull(content, r); err != nil {
			return err
		}
		visit(int(place), r)
	}
	return ctx.Err()
}

// visitInOrder is scan for some places, in their order.
func (s *spooled) visitInOrder(ctx context.Context, places []int32, visit func(place int, r record) error) error {
	const batchBytes = 8 << 20
	var batch []byte
	var offsets []int
	for len(places) > 0 {
		for offsets = append(offsets[:0], 0); len(offsets) <= len(places) && offsets[len(offsets)-1] < batchBytes; {
			_, size := s.locate(s.arrivals[places[len(offsets)-1]])
			offsets = append(offsets, offsets[len(offsets)-1]+size)
		}
		count := len(offsets) - 1
		batch = slices.Grow(batch[:0], offsets[count])[:offsets[count]]
		if err := cmp.Or(ctx.Err(), s.gather(places[:count], batch, offsets)); err != nil {
			return err
		}
		for i, place := range places[:count] {
			if err := visit(int(place), batch[offsets[i]:offsets[i+1]]); err != nil {
				return err
			}
		}
		places = places[count:]
	}
	return nil
}

// gather copies the request at places[i] to batch[offsets[i]:]. It goes through the spool from front to back, so
// that neighbours take one read.
func (s *spooled) gather(places []int32, batch []byte, offsets []int) error {
	const readBytes = 32 << 10
	var window []byte
	var windowAt int64
	arrivals := permuted(s.arrivals, places)
	for _, i := range sortedIndexes(arrivals) {
		offset, size := s.locate(arrivals[i])
		if offset+int64(size) > windowAt+int64(len(window)) {
			length := int(min(int64(max(size, readBytes)), s.content.Size()-offset))
			window, windowAt = slices.Grow(window[:0], length)[:length], offset
			if _, err := s.content.ReadAt(window, offset); err != nil {
				return err
			}
		}
		copy(batch[offsets[i]:offsets[i+1]], window[offset-windowAt:])
	}
	return nil
}

// sortedIndexes returns the indexes of some keys, in the stable order of the keys.
func sortedIndexes[K cmp.Ordered](keys []K) []int32 {
	indexes := make([]int32, len(keys))
	for i := range indexes {
		indexes[i] = int32(i)
	}
	slices.SortFunc(indexes, func(a, b int32) int {
		if keys[a] == keys[b] {
			return int(a - b)
		}
		return cmp.Compare(keys[a], keys[b])
	})
	return indexes
}

func permuted[T any](values []T, indexes []int32) []T {
	picked := make([]T, len(indexes))
	for i, index := range indexes {
		picked[i] = values[index]
	}
	return picked
}
