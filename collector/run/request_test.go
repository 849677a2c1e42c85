package run

import (
	"flag"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"servescope/collector/fleet"
)

func request(conversation string, start, end int64, isl float64) *Request {
	return &Request{Conversation: conversation, Start: time.Unix(start, 0), End: time.Unix(end, 0), ISL: fleet.Known(isl)}
}

func near(a fleet.Reading, want float64) bool {
	v, ok := a.Get()
	return ok && math.Abs(v-want) < 1e-6
}

func TestTokensInFlight(t *testing.T) {
	failed := request("c", 0, 60, 1e6)
	failed.Failure = &Failure{}
	rs := Requests{failed, request("a", 0, 60, 100), request("a", 0, 30, 400), request("b", 0, 60, 10), request("b", 200, 210, 10)}

	recent, running := rs.UniqueInFlight()
	if !near(recent[29].Value, 410) || !near(recent[59].Value, 110) || !near(running[59].Value, 260) || !near(recent[150].Value, 0) {
		t.Errorf("unique tokens: %v, %v, %v and %v", recent[29], recent[59], running[59], recent[150])
	}
	mean := rs.MeanInFlight(ISL)
	if !near(mean[29].Value, 170) || !near(mean[59].Value, 55) || mean[150].Value.IsKnown() {
		t.Errorf("mean length: %v, %v and %v", mean[29], mean[59], mean[150])
	}
	if got := rs.Conversations(); len(got) != 3 || len(got[1]) != 2 {
		t.Errorf("conversations = %v", got)
	}
}

func TestInteractivityIsTheSlowTailOfRecentRequests(t *testing.T) {
	var rs Requests
	for i := range int64(100) {
		r := request("", i, i+1, 1)
		r.TPOT = fleet.Known(float64(100 - i/50*90))
		rs = append(rs, r)
	}
	recent, cumulative := rs.Interactivity(0.9)
	if !near(recent[99].Value, 100) || !near(cumulative[99].Value, 10) {
		t.Errorf("recent %v, cumulative %v", recent[99], cumulative[99])
	}
}

func TestChartsAndAggregatesAgree(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		lengths := rapid.SliceOfN(rapid.IntRange(0, 1000), 1, 200).Draw(t, "lengths")
		// Enough of them are thinned.
		lengths = slices.Repeat(lengths, rapid.SampledFrom([]int{1, 1, 1, 1, 1, 60}).Draw(t, "copies"))
		var rs Requests
		for i, length := range lengths {
			rs = append(rs, request("", int64(i), int64(i+length), float64(length)))
		}
		bins, stats := rs.Distribution(ISL)
		if counted := (fleet.Histogram{Buckets: bins}).Count(); !near(stats.N, counted) || len(bins) < minBins || len(bins) > maxBins {
			t.Fatalf("%d bins count %v of %d", len(bins), counted, len(rs))
		}
		if _, cumulative := rs.Percentile(ISL, 0.9); cumulative[len(cumulative)-1].Value != stats.P90 || len(cumulative) > maxPoints {
			t.Fatalf("the chart ends at %v, and p90 is %v", cumulative[len(cumulative)-1], stats.P90)
		}
	})
}
