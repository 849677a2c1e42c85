package run

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"servescope/collector/fleet"
	"servescope/collector/trace"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantEqual(t rapid.TB, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %.600s\nwant %.600s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

// variedRequest has few distinct times, so that there are ties.
func variedRequest(random *rand.Rand, n, conversations int) *Request {
	maybe := func(v float64) fleet.Reading {
		if random.IntN(10) == 0 {
			return fleet.Reading{}
		}
		return fleet.Known(v)
	}
	start := time.Unix(1e9+random.Int64N(int64(n)), 0)
	r := &Request{
		Start: start, End: start.Add(time.Duration(random.IntN(20)) * time.Second), Turn: random.IntN(3), Depth: random.IntN(5) / 4,
		ISL: maybe(float64(random.IntN(50))), OSL: maybe(3), TTFT: maybe(random.Float64()), TPOT: maybe(float64(random.IntN(9))), Cancelled: random.IntN(20) == 0,
	}
	if random.IntN(5) > 0 {
		r.ID = fmt.Sprintf("Id-%x", random.IntN(4096))
	}
	if c := random.IntN(conversations + 1); c > 0 {
		r.Conversation = []string{fmt.Sprint("Chat ", c), fmt.Sprintf("%032x", c)}[c%2]
	}
	if random.IntN(8) == 0 {
		r.Failure = []*Failure{{}, {Code: 500 + random.IntN(30), Type: "Refused", Message: "too\n busy"}}[random.IntN(2)]
	}
	return r
}

// stored records some requests through files, and opens what it wrote.
func stored(t *testing.T, requests func(yield func(*Request) bool)) (*Records, *countingReader) {
	dir := t.TempDir()
	recorder := NewRecorder(func() (*os.File, error) { return os.CreateTemp(dir, "") })
	for r := range requests {
		must(0, recorder.Add(r))
	}
	var written bytes.Buffer
	must(must(recorder.Records(t.Context())).WriteTo(&written))
	file := &countingReader{content: written.Bytes()}
	return must(OpenRecords(io.NewSectionReader(file, 0, int64(written.Len())))), file
}

type countingReader struct {
	content []byte
	read    int
}

func (r *countingReader) ReadAt(p []byte, offset int64) (int, error) {
	r.read += len(p)
	return bytes.NewReader(r.content).ReadAt(p, offset)
}

// storedAndSorted also returns the requests in the order of their starts.
func storedAndSorted(t *testing.T, seed uint64, n, conversations int) (*Records, Requests) {
	random, all := rand.New(rand.NewPCG(seed, 1)), make(Requests, n)
	for i := range all {
		all[i] = variedRequest(random, n, conversations)
	}
	rs, _ := stored(t, slices.Values(all))
	slices.SortStableFunc(all, func(a, b *Request) int { return a.Start.Compare(b.Start) })
	return rs, all
}

func TestRowsAnswerAsTheIndexOfATraceDoes(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	searches := []string{
		"", "", "", " CHAT 1", "id-a", "request_id=id-1", "id-7f", "#3", "1", "50", "refused too busy", "failed", "sub-agent", "true", "cancelled=true",
		`"chat 2"`, `"\x63hat 2"`, "000000…", "00001", "nothing", "=",
	}
	rapid.Check(t, func(r *rapid.T) {
		n := rapid.SampledFrom([]int{1, 2, 30, 30, 200, 1100}).Draw(r, "requests")
		rs, all := storedAndSorted(t, rapid.Uint64().Draw(r, "seed"), n, rapid.SampledFrom([]int{0, 3, n}).Draw(r, "conversations"))
		rows, want := rs.Rows(), newTimeline(all)
		wantEqual(r, "summary", rows.Summary(), countsOf(want.Summary))
		wantEqual(r, "noun", rows.Noun(), want.Noun())
		for range 8 {
			q := trace.Query{
				Text: rapid.SampledFrom(searches).Draw(r, "text"), Failed: rapid.IntRange(0, 3).Draw(r, "failed") == 3, Descending: rapid.Bool().Draw(r, "descending"),
				Sort:    rapid.SampledFrom([]trace.Sort{"", trace.ByStart, trace.ByDuration, trace.ByLanes, trace.ByReward, trace.ByOpenSpans}).Draw(r, "sort"),
				Attempt: rapid.SampledFrom([]*int{nil, nil, new(0), new(1)}).Draw(r, "attempt"),
				Offset:  rapid.IntRange(0, n).Draw(r, "offset"), Limit: rapid.IntRange(0, 40).Draw(r, "limit"),
			}
			id, at := rapid.Int64Range(0, int64(n)+1).Draw(r, "row"), trace.Stamp((1e9+rapid.Int64Range(0, int64(n)).Draw(r, "at"))*1e9)
			selection := must(rows.Select(t.Context(), q))
			wantEqual(r, "selection", selection, want.Select(q))
			wantEqual(r, "position", must(rows.Position(t.Context(), q, id)), want.Position(q, id))
			wantEqual(r, "counts", fmt.Sprint(must(rows.CountAt(t.Context(), q, at))), fmt.Sprint(want.CountAt(q, at)))
			ids := append(selection.IDs, id) //nolint:gocritic // the selection is not used again
			wantEqual(r, "rows", must(rows.Load(t.Context(), ids)), must(want.Load(t.Context(), ids)))
		}
	})
}

func countsOf(s trace.Summary) trace.Summary {
	s.Own, s.Calls, s.Sides, s.Slowest, s.Stragglers, s.Errors, s.Overruns = trace.Spread{}, trace.Spread{}, nil, nil, nil, nil, 0
	s.PromptTokens, s.OutputTokens = fleet.Reading{}, fleet.Reading{}
	for i, name := range s.Names {
		s.Names[i].Spread = trace.Spread{Count: name.Count}
	}
	for i, phase := range s.Phases {
		s.Phases[i].Spread = trace.Spread{Count: phase.Count}
	}
	return s
}

func TestRecordsGiveBackTheirRequestsAndFigures(t *testing.T) {
	rs, all := storedAndSorted(t, 1, 2*maxUnstoredTails, 700) // enough to need the files
	var data Data
	data.SetRecords(Profiling, rs)
	must(0, data.SetRequests(t.Context()))
	wantEqual(t, "requests", data.Requests[Profiling], all)

	var failures []FailureCount
	var done Requests
	for _, r := range all {
		if r.Failure != nil {
			failures = append(failures, FailureCount{*r.Failure, 1})
		} else if r.TTFT.IsKnown() {
			done = append(done, r)
		}
	}
	summary := data.clientSummary(Profiling)
	wantEqual(t, "failures", summary.Failures, Commonest(failures))
	wantEqual(t, "conversations", summary.Conversations, fleet.Known(float64(len(all.Conversations()))))
	wantEqual(t, "TTFT", summary.TTFT, statsOf(sortedValues(done, TTFT)))

	slices.SortStableFunc(done, func(a, b *Request) int { return a.End.Compare(b.End) })
	for _, q := range []float64{0.9, 0.37} { // one is stored, and one is not
		recent, cumulative, err := rs.Percentile(t.Context(), TTFTField, q)
		must(0, err)
		for _, point := range []int{0, 7, len(recent) / 2, len(recent) - 1} {
			ended := done[:min(len(done), (point+1)*(1+len(done)/maxPoints))]
			at := ended[len(ended)-1].End
			wantEqual(t, "cumulative", cumulative[point], fleet.Point{At: at, Value: quantile(sortedValues(ended, TTFT), q)})
			wantEqual(t, "recent", recent[point], fleet.Point{At: at, Value: quantile(sortedValues(ended[max(0, len(ended)-recentRequests):], TTFT), q)})
		}
	}
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestALargeRunIsNeitherHeldNorReadWhole(t *testing.T) {
	const n = maxPageRequests + 1
	random := rand.New(rand.NewPCG(1, 1))
	var recording int
	rs, file := stored(t, func(yield func(*Request) bool) {
		before := liveHeap()
		for i := range n {
			r := variedRequest(random, n, 0)
			r.ID, r.Conversation = fmt.Sprintf("%x%x", random.Uint64(), random.Uint64()), fmt.Sprint("session-", i%10)
			yield(r)
		}
		recording = liveHeap() - before
	})
	if recording > 50*n {
		t.Errorf("recording holds %d bytes for each request", recording/n)
	}
	if size := rs.size(); size > 2<<20 {
		t.Errorf("the open Records hold %d bytes", size)
	}

	file.read = 0
	for _, q := range storedQuantiles {
		if recent, _, err := rs.Interactivity(t.Context(), q); err != nil || len(recent) == 0 || file.read > 0 {
			t.Errorf("the quantile %v has %d points, and read %d bytes: %v", q, len(recent), file.read, err)
		}
	}
	load := func(limit int) (requests int) {
		for _, row := range must(rs.Rows().Load(t.Context(), must(rs.Rows().Select(t.Context(), trace.Query{Limit: limit})).IDs)) {
			requests += len(row.Spans)
		}
		return requests
	}
	if requests := load(32); requests != 32*200 || file.read > 1<<20 {
		t.Errorf("the first page has %d requests, and read %d of %d bytes", requests, file.read, len(file.content))
	}
	if requests := load(trace.MaxWindow); requests > maxPageRequests || rs.Rows().Summary().Spans != n {
		t.Errorf("the longest page has %d of %d requests", requests, rs.Rows().Summary().Spans)
	}

	wantScansPausedAndOneAtATime(t, rs)
	wantEqual(t, "the name of a part of a conversation", rs.Rows().Noun(), "row")

	before := rs.size()
	for i := range 3 * cachedSelections {
		must(rs.Rows().Select(t.Context(), trace.Query{Text: fmt.Sprint("absent", i)}))
	}
	if grown := rs.size() - before; grown <= 0 || grown > cachedSelections*5*rs.Rows().Summary().Rows {
		t.Errorf("the selections hold %d bytes", grown)
	}
}

func wantScansPausedAndOneAtATime(t *testing.T, rs *Records) {
	refused := errors.New("refused")
	ctx := WithPause(t.Context(), func(context.Context, func() error) error { return refused })
	_, search := rs.Rows().Select(ctx, trace.Query{Text: "request"})
	_, _, percentile := rs.Percentile(ctx, TTFTField, 0.37)
	_, firstPage := rs.Rows().Select(ctx, trace.Query{})
	wantEqual(t, "what is paused", []error{search, percentile, firstPage}, []error{refused, refused, nil})

	left, leave := context.WithCancel(t.Context())
	leave()
	must(0, rs.boundScan(t.Context(), func() error {
		for range 20 { // select would pick a free turn half the time
			wantEqual(t, "a second scan", rs.boundScan(left, func() error { return nil }), context.Canceled)
		}
		return nil
	}))
}

func TestASearchThatIsGivenUpIsNotKept(t *testing.T) {
	rs, all := storedAndSorted(t, 1, 1100, 0)
	left, cancel := context.WithCancel(t.Context())
	cancel()
	q := trace.Query{Text: "id-a"}
	if _, err := rs.Rows().Select(left, q); !errors.Is(err, context.Canceled) {
		t.Errorf("the search went on: %v", err)
	}
	wantEqual(t, "the next search", must(rs.Rows().Select(t.Context(), q)), newTimeline(all).Select(q))
}

func TestDamagedRequestsAreAnError(t *testing.T) {
	rs, file := stored(t, slices.Values(Requests{request("a", 0, 1, 1), request("b", 1, 2, 1)}))
	file.content[rs.blocks.Size()-8]++
	if rows, err := rs.Rows().Load(t.Context(), []int64{1}); !errors.Is(err, ErrUnreadable) || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("got %v, %v", rows, err)
	}
	for size := 1; size < len(file.content); size++ {
		if _, err := OpenRecords(io.NewSectionReader(file, 0, int64(size))); err == nil {
			t.Fatalf("the first %d bytes opened", size)
		}
	}
}
