package trace

import (
	"math/rand/v2"
	"testing"
	"time"
)

// either counts a whole or, without it, its parts.
func either(lengths map[Phase]time.Duration, whole Phase, parts ...Phase) time.Duration {
	sum, ok := lengths[whole]
	for _, part := range parts {
		if !ok {
			sum += lengths[part]
		}
	}
	return sum
}

func TestOverlapRulesHoldForAnyLengths(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	length := func() time.Duration { return time.Duration(random.IntN(1000)) * time.Millisecond }
	for range 5000 {
		lengths := map[Phase]time.Duration{}
		for _, info := range phases[:DecodeForward.order()+1] {
			if p := info.phase; random.IntN(3) > 0 && p != PrefillCompute && p != PrefillWaiting && p != DecodeWaiting {
				lengths[p] = length()
			}
		}
		want := map[Side]time.Duration{
			Prefill: either(lengths, PrefillBootstrapQueue, PrefillBootstrap, PrefillAllocWait) + either(lengths, PrefillForward, PrefillTransferQueue),
			Decode:  either(lengths, DecodePrealloc, DecodeBootstrap, DecodeAllocWait) + lengths[DecodeTransfer] + lengths[DecodeForward],
		}
		s := Span{Start: 1e18, End: Stamp(1e18).Add(4 * length())}
		s.Estimate(lengths, length())
		for _, a := range s.Breakdown() {
			painted, at := time.Duration(0), s.Start
			for _, segment := range a.Segments {
				if segment.Start < at {
					t.Fatalf("%v: segments overlap: %v", lengths, a.Segments)
				}
				painted, at = painted+segment.Duration, segment.End()
			}
			switch {
			case a.Total != want[a.Side] || painted != a.Total:
				t.Fatalf("%v: %s totals %v and paints %v, want %v", lengths, a.Side, a.Total, painted, want[a.Side])
			case a.Total+a.Unattributed-a.Excess != s.Duration() || (a.Excess > 0) != (at > s.End):
				t.Fatalf("%v: %+v does not account for %v", lengths, a, s.Duration())
			}
		}
	}
}

func TestConcurrentSiblingsGetTheirOwnLanes(t *testing.T) {
	row := Row{Spans: []Span{
		{ID: "c", Parent: "root", Start: 5, End: 9}, {ID: "b", Parent: "root", Start: 2, End: 6},
		{ID: "a", Parent: "root", Start: 1, End: 5}, {ID: "root", Parent: "absent", End: 9},
	}}
	if err := row.Arrange(); err != nil {
		t.Fatal(err)
	}
	for id, want := range map[string]int{"root": 0, "a": 1, "b": 2, "c": 1} {
		if s, _ := row.Span(id); s.Lane != want {
			t.Errorf("%s is on lane %d, want %d", id, s.Lane, want)
		}
	}
}
