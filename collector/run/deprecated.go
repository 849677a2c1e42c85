package run

import (
	"context"
	"math"
	"slices"

	"servescope/collector/fleet"
	"servescope/collector/trace"
)

// Deprecated: Use [PromptSource].
type Source = PromptSource

// Deprecated: This is the first release's value. Info.Version has that of each run.
const Version = 1

// Deprecated: Use [NewComparison], which also estimates noise.
func Compare(runs []Info) []Row {
	withoutData := make([]*Run, len(runs))
	for i, in := range runs {
		withoutData[i] = &Run{Info: in}
	}
	return NewComparison(withoutData).Rows
}

// Deprecated: Use a [Field].
type Measure func(*Request) fleet.Reading

// Deprecated: Use the [Field] of the same name.
var (
	ISL  Measure = func(r *Request) fleet.Reading { return r.ISL }
	OSL  Measure = func(r *Request) fleet.Reading { return r.OSL }
	TTFT Measure = func(r *Request) fleet.Reading { return r.TTFT }
	TPOT Measure = func(r *Request) fleet.Reading { return r.TPOT }
	E2E  Measure = func(r *Request) fleet.Reading { return r.E2E }
)

func (rs Requests) table() *table {
	t, keys := &table{}, make([]uint64, len(rs))
	for i, r := range rs {
		t.start, t.end, t.failed = append(t.start, nanoseconds(r.Start)), append(t.end, nanoseconds(r.End)), append(t.failed, r.Failure != nil)
		keys[i] = conversationKey(r.Conversation)
	}
	t.byEnd, t.conversations = sortedIndexes(t.end), groupByKey(keys)
	return t
}

func (rs Requests) column(m Measure) Column {
	values := make(Column, len(rs))
	for i, r := range rs {
		if values[i] = valueOrNaN(m(r)); r.Failure != nil {
			values[i] = math.NaN()
		}
	}
	return values
}

// Deprecated: Use [Records.Distribution].
func (rs Requests) Distribution(m Measure) ([]fleet.Bucket, Stats) {
	sorted := rs.column(m).sorted()
	return evenBins(sorted), statsOf(sorted)
}

// Deprecated: Use [Records.Percentile].
func (rs Requests) Percentile(m Measure, q float64) (recent, cumulative []fleet.Point) {
	values := rs.column(m)
	t := rs.table().tails(0, values, values.sorted(), q)[0]
	return t.Recent.points(), t.Cumulative.points()
}

// Deprecated: Use [Records.Interactivity].
func (rs Requests) Interactivity(q float64) (recent, cumulative []fleet.Point) {
	recent, cumulative = rs.Percentile(TPOT, q)
	return speeds(recent), speeds(cumulative)
}

// Deprecated: Use [Records.MeanInFlight].
func (rs Requests) MeanInFlight(m Measure) []fleet.Point {
	return rs.table().meanInFlight(rs.column(m)).points()
}

// Deprecated: Use [Records.UniqueInFlight].
func (rs Requests) UniqueInFlight() (recent, running []fleet.Point) {
	a, b := rs.table().uniqueInFlight(rs.column(ISL))
	return a.points(), b.points()
}

// Deprecated: Use [Records.Rows].
func (rs Requests) Conversations() []Requests {
	var groups []Requests
	indexes := map[string]int{}
	for _, r := range rs {
		index, ok := indexes[r.Conversation]
		if !ok || r.Conversation == "" {
			index, groups = len(groups), append(groups, nil)
			indexes[r.Conversation] = index
		}
		groups[index] = append(groups[index], r)
	}
	return groups
}

// Deprecated: Use [Rows]. This holds every request in memory.
type Timeline struct {
	*trace.Index
	Summary       trace.Summary
	conversations []Requests
}

func newTimeline(rs Requests) *Timeline {
	t := &Timeline{}
	for _, conversation := range rs.Conversations() {
		t.conversations = slices.AppendSeq(t.conversations, slices.Chunk(conversation, trace.MaxRowSpans))
	}
	summarizer, entries := trace.NewSummarizer(), make([]trace.Entry, len(t.conversations))
	for i := range entries {
		row := t.Row(int64(i + 1))
		summarizer.Add(row)
		entries[i] = row.Entry()
	}
	t.Index, t.Summary = trace.NewIndex(entries), summarizer.Summary(trace.Origin{})
	return t
}

// Deprecated: Use [Rows.Noun].
func (t *Timeline) Noun() string { return rowNoun(t.Summary) }

// Deprecated: Use [Rows.Load].
func (t *Timeline) Load(_ context.Context, ids []int64) ([]*trace.Row, error) {
	rows := make([]*trace.Row, len(ids))
	for i, id := range ids {
		rows[i] = t.Row(id)
	}
	return rows, nil
}

// Deprecated: Use [Rows.Load].
func (t *Timeline) Row(id int64) *trace.Row {
	if id < 1 || id > int64(len(t.conversations)) {
		return nil
	}
	return timelineRow(id, t.conversations[id-1])
}
