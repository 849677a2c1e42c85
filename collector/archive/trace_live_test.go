package archive

import (
	"database/sql"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/internal/spans"
	"servescope/collector/trace"
)

func TestASampleIsUnbiased(t *testing.T) {
	var requests []candidate
	var want float64
	for i := range 1000 {
		c := candidate{id: int64(i), measures: measures{float64(1000 + i), float64(100 + i*37%100)}}
		switch i % 50 {
		case 0:
			c.ttftMs *= 10
		case 1:
			c.own *= 10
		}
		requests, want = append(requests, c), want+c.own*c.ttftMs
	}
	const rounds = 400
	var sum float64
	for range rounds {
		weights, _ := sample(requests, 32)
		count := 0
		for i, c := range requests {
			if i%50 < 2 && weights[c.id] != 1 {
				t.Fatalf("the slow request %d has the weight %d", i, weights[c.id])
			}
			count, sum = count+weights[c.id], sum+float64(weights[c.id])*c.own*c.ttftMs
		}
		if count != len(requests) || len(weights) > 80 {
			t.Fatalf("%d requests stand for %d", len(weights), count)
		}
	}
	// That is more than six standard errors.
	if got := sum / rounds; math.Abs(got/want-1) > 0.012 {
		t.Errorf("the mean estimate is %.0f, want %.0f", got, want)
	}
}

func openTraces(t *testing.T, dir string) *Traces {
	t.Helper()
	traces, err := OpenTraces(t.Context(), dir)
	noError(t, err)
	t.Cleanup(func() { noError(t, traces.Close()) })
	return traces
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func describeLive(t *testing.T, traces *Traces) string {
	t.Helper()
	live, err := traces.Live(t.Context(), 0)
	noError(t, err)
	return fmt.Sprintf("%d requests, %d spans, %d failed", live.Rows+live.SampledOut, live.Spans, live.ErrorSpans)
}

func TestALogThatIsReadAgainDoesNotCountItsSampledRequestsTwice(t *testing.T) {
	began := trace.Stamp(time.Now().Add(-time.Hour).UnixNano())
	var log []*trace.Row
	for i := range 1900 {
		start := began.Add(time.Duration(i) * time.Second)
		row := &trace.Row{
			Name: fmt.Sprint("rid ", i), Spans: []trace.Span{{ID: "request", Start: start, End: start.Add(time.Second)}},
			Visits: []trace.Visit{{Instance: "a", Start: start, TTFTms: fleet.Known(100)}},
		}
		if i%19 == 0 {
			row.Visits[0].TTFTms = fleet.Known(2000)
		}
		noError(t, row.Arrange())
		log = append(log, row)
	}
	dir := t.TempDir()
	for range 2 {
		traces := openTraces(t, dir)
		noError(t, traces.Prune(t.Context(), time.Now().Add(-24*time.Hour), 700<<10))
		noError(t, traces.Add(t.Context(), log))
		kept, err := traces.Kept(t.Context())
		noError(t, err)
		ttft, err := traces.TTFT(t.Context(), VisitQuery{[]string{"a"}, began.Time(), time.Now()}, 1)
		noError(t, err)
		got := fmt.Sprint(describeLive(t, traces), ", sampled: ", !kept.SampledUntil.IsZero(), ", mean TTFT: ", ttft[0].Points[0].Value == fleet.Known(200))
		if want := "1900 requests, 1900 spans, 0 failed, sampled: true, mean TTFT: true"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// writeVersion1 leaves a prefill server's half of a failed request, and many megabytes of free pages.
func writeVersion1(t *testing.T, dir string) {
	piece := trace.Piece{TraceID: "P", Instance: "a", Span: trace.Span{
		ID: "p", Name: "prefill Req x", Start: 1e18, End: 1e18 + 1e9, Error: "lost", Attrs: trace.Attrs{{Key: "rid", Value: "x"}},
	}}
	row, err := spans.Assemble([]trace.Piece{piece})
	noError(t, err)
	old, err := openSchema(t.Context(), filepath.Join(dir, tracesFile), traceMigrations[:1])
	noError(t, err)
	noError(t, old.transact(t.Context(), func(tx *sql.Tx) error {
		w := liveWriter{ctx: t.Context(), tx: tx, prepared: map[string]*sql.Stmt{}}
		w.exec(`INSERT INTO requests VALUES (41, ?, 1, ?)`, time.Now().UnixMilli(), w.encode(row))
		w.exec(`INSERT INTO pieces VALUES (41, 'p', ?)`, w.encode(piece))
		w.exec(`INSERT INTO clues VALUES ('trace P', 41, 0, 0)`)
		w.exec(`INSERT INTO visits VALUES (41, 'x', 'lost', 'a', 'P', ?, 1000000000, NULL)`, piece.Start)
		w.exec(`INSERT INTO requests VALUES (42, 0, 1, ?); DELETE FROM requests WHERE id = 42`, strings.Repeat(" ", 8<<20))
		return w.err
	}))
	noError(t, old.Close())
}

func TestAFileOfVersion1OpensWholeAndShrinks(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	writeVersion1(t, dir)

	// A kill during the migration leaves what a failure at its end does.
	interrupted := append([]string{traceMigrations[0]}, traceMigrations[1]+"; SELECT no_such_function()")
	if _, err := openSchema(ctx, filepath.Join(dir, tracesFile), interrupted); err == nil {
		t.Fatal("the migration was not interrupted")
	}

	traces := openTraces(t, dir)
	noError(t, traces.Prune(ctx, time.Now().Add(-time.Hour), 1<<20))
	file, err := os.Stat(filepath.Join(dir, tracesFile))
	noError(t, err)
	failures, err := traces.FailedVisits(ctx, VisitQuery{[]string{"a"}, time.Unix(1e9, 0), time.Unix(1e9+1, 0)}, 9)
	noError(t, err)
	found, err := traces.Search(ctx, 0, trace.Query{Text: "prefill req", Failed: true})
	noError(t, err)
	if got := fmt.Sprint(describeLive(t, traces), ", ", len(failures), found.Rows, file.Size() < 1<<20); got != "1 requests, 1 spans, 1 failed, 1 1 true" {
		t.Errorf("got %s", got)
	}

	late := []trace.Piece{
		{TraceID: "D", Span: trace.Span{ID: "d", Name: "decode Req x", Start: 1e18, End: 1e18 + 2e9, Attrs: trace.Attrs{{Key: "rid", Value: "x"}}}},
		{TraceID: "P", Span: trace.Span{ID: "f", Parent: "p", Name: "prefill_forward", Start: 1e18, End: 1e18 + 1e9}},
	}
	spans.SetJoinKeys(&late[0])
	_, _, err = traces.Merge(ctx, late, spans.Assemble)
	noError(t, err)
	if got := describeLive(t, traces); got != "1 requests, 3 spans, 1 failed" {
		t.Errorf("with the rest of the request: %s", got)
	}
}
