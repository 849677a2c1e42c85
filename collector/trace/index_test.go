package trace

import (
	"slices"
	"testing"
	"time"
)

func TestRunningCountsRowsThatOverlapAndNotThoseInOneStep(t *testing.T) {
	const clients, each = 8, 2000
	var entries []Entry
	for client := range clients {
		for i := range each {
			start := Stamp(time.Duration(client)*time.Millisecond + time.Duration(i+1)*time.Second)
			done := start + Stamp(time.Second)
			entries = append(entries, Entry{Row: int64(len(entries)), Start: start, End: done, Done: done})
		}
	}
	running := NewIndex(entries).Select(Query{Limit: 1}).Running
	if least, most := slices.Min(running), slices.Max(running); least != clients || most != clients {
		t.Errorf("%d clients that each send one request after another have %d to %d running", clients, least, most)
	}
}
