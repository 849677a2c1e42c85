package run

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/trace"
)

// longHash matches the hash that a conversation's id shares with its sub-agents' ids. It is shortened so
// that the part that differs stays visible.
var longHash = regexp.MustCompile(`^([0-9a-f]{6})[0-9a-f]{18,}`)

// addedWords are those that a search can find in a row, and that are not in its requests.
const addedWords = "sub-agent request_id cancelled=true"

// Rows are timed Records as the Rows of a trace: a Row for each conversation, and in it a Span for each request.
// Their IDs count from 1, in the order of their starts. The methods are as those of a trace.Index.
type Rows struct{ records *Records }

// Rows returns the timeline. It is empty unless the Records are Timed.
func (rs *Records) Rows() Rows {
	if !rs.Timed() {
		return Rows{&Records{}}
	}
	return Rows{rs}
}

// Summary has the times and the counts, and no durations.
func (t Rows) Summary() trace.Summary { return t.records.digest.Timeline }

// Noun returns what a Row represents: "conversation" or "request", or only "row" if a conversation takes several.
func (t Rows) Noun() string {
	if conversations, _ := t.records.digest.Summary.Conversations.Get(); t.Summary().Rows > int(conversations) {
		return "row"
	}
	return rowNoun(t.Summary())
}

func rowNoun(s trace.Summary) string {
	if s.Spans > s.Rows {
		return "conversation"
	}
	return "request"
}

// Select answers a Query.
func (t Rows) Select(ctx context.Context, q trace.Query) (trace.Selection, error) {
	all, err := t.records.selection(ctx, q)
	if err != nil {
		return trace.Selection{}, err
	}
	s := trace.Selection{Matching: all.count, Start: all.start, End: all.end, Running: all.running}
	if q.Offset > 0 && q.Offset < s.Matching {
		s.Offset = q.Offset
	}
	if q.Limit <= 0 || q.Limit > trace.MaxWindow {
		q.Limit = trace.MaxWindow
	}
	for position := s.Offset; position < min(s.Offset+q.Limit, s.Matching); position++ {
		s.IDs = append(s.IDs, int64(all.rowAt(position, q.Descending)+1))
	}
	return s, nil
}

// Position returns the offset of a Row under a Query, or -1 if the filter leaves it out.
func (t Rows) Position(ctx context.Context, q trace.Query, id int64) (int, error) {
	all, err := t.records.selection(ctx, q)
	if err != nil {
		return -1, err
	}
	for position := range all.count {
		if int64(all.rowAt(position, q.Descending)+1) == id {
			return position, nil
		}
	}
	return -1, nil
}

// CountAt counts the Rows that pass a Query's filter, by their state at an instant.
func (t Rows) CountAt(ctx context.Context, q trace.Query, at trace.Stamp) (c trace.RowCounts, _ error) {
	selected, err := t.records.selection(ctx, q)
	if err != nil {
		return c, err
	}
	var plain, subAgent int
	err = t.records.eachBlock(ctx, func(b block, outlines []outline) error {
		var running []int
		for i, o := range outlines {
			switch {
			case !selected.has(b.FirstRow + i):
			case at < o.start:
				c.NotStarted++
			case at < o.end:
				c.Running, running = c.Running+1, append(running, i)
			default:
				c.Ended++
			}
		}
		if len(running) == 0 {
			return nil
		}
		rows, err := t.records.readRows(ctx, b, outlines)
		if err != nil {
			return err
		}
		for _, i := range running {
			plain, subAgent = plain+countIfActive(rows[i], at, false), subAgent+countIfActive(rows[i], at, true)
		}
		return nil
	})
	c.Active = commonestNames(plain, subAgent)
	return c, err
}

// countIfActive is 1 if a row has a request of one kind in flight at an instant.
func countIfActive(row []record, at trace.Stamp, subAgent bool) int {
	for _, r := range row {
		if r.has(subAgentFlag) == subAgent && r.start() <= int64(at) && int64(at) < r.end() {
			return 1
		}
	}
	return 0
}

// Spans counts the Spans that Load would return, without reading them.
func (t Rows) Spans(ctx context.Context, ids []int64) (spans int, err error) {
	err = t.eachRow(ctx, ids, func(_ int, _ block, outlines []outline, row int) error {
		spans += outlines[row].requests
		return nil
	})
	return spans, err
}

// Load returns some Rows. That of an unknown id is nil.
func (t Rows) Load(ctx context.Context, ids []int64) ([]*trace.Row, error) {
	loaded := make([]*trace.Row, len(ids))
	var current block
	var rows [][]record
	err := t.eachRow(ctx, ids, func(i int, b block, outlines []outline, row int) (err error) {
		if b != current {
			if rows, err = t.records.readRows(ctx, b, outlines); err != nil {
				return err
			}
			current = b
		}
		loaded[i] = timelineRow(ids[i], decodeAll(rows[row]))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return loaded, nil
}

// eachRow calls visit for each ids[i] that is known, with its block and its index there. It goes block by block.
func (t Rows) eachRow(ctx context.Context, ids []int64, visit func(i int, b block, outlines []outline, row int) error) (err error) {
	var current block
	var outlines []outline
	for _, i := range sortedIndexes(ids) {
		if ids[i] < 1 || ids[i] > t.Summary().LastRow {
			continue
		}
		row := int(ids[i] - 1)
		if b := t.records.blockOf(row); b != current {
			if outlines, err = t.records.readOutlines(ctx, b); err != nil {
				return err
			}
			current = b
		}
		if err := visit(int(i), current, outlines, row-current.FirstRow); err != nil {
			return err
		}
	}
	return nil
}

func decodeAll(records []record) Requests {
	requests := make(Requests, len(records))
	for i, r := range records {
		requests[i] = r.request()
	}
	return requests
}

func timelineRow(id int64, requests Requests) *trace.Row {
	name := cmp.Or(requests[0].Conversation, requests[0].ID, fmt.Sprint("#", id))
	row := &trace.Row{ID: id, Name: longHash.ReplaceAllString(name, "$1…")}
	if row.Name != name {
		row.Label = name
	}
	for i, r := range requests {
		row.Spans = append(row.Spans, r.span(strconv.Itoa(i+1)))
		if r.Failure == nil {
			row.PromptTokens, row.OutputTokens = row.PromptTokens.Plus(r.ISL), row.OutputTokens.Plus(r.OSL)
		}
	}
	_ = row.Arrange() // it refuses only too many Spans, or nested ones
	return row
}

func spanName(subAgent bool) string {
	if subAgent {
		return "sub-agent request"
	}
	return "request"
}

func firstToken(ttftMs fleet.Reading) (time.Duration, bool) { return trace.Seconds(ttftMs.Times(1e-3)) }

func (r *Request) span(id string) trace.Span {
	s := trace.Span{ID: id, Name: spanName(r.Depth > 0), Start: trace.Stamp(r.Start.UnixNano()), End: trace.Stamp(r.End.UnixNano())}
	if r.ID != "" {
		s.Attrs.Set("request_id", r.ID)
	}
	s.Attrs.Set("turn", strconv.Itoa(r.Turn))
	for _, figure := range []struct {
		key      string
		value    fleet.Reading
		decimals int
	}{{"prompt_tokens", r.ISL, 0}, {"completion_tokens", r.OSL, 0}, {"tpot_ms", r.TPOT, 2}} {
		if v, ok := figure.value.Get(); ok {
			s.Attrs.Set(figure.key, strconv.FormatFloat(v, 'f', figure.decimals, 64))
		}
	}
	if r.Cancelled {
		s.Attrs.Set("cancelled", "true")
	}
	if r.Failure != nil {
		s.Error = trace.Clip(r.Failure.String(), trace.MaxAttrBytes)
	} else if ttft, ok := firstToken(r.TTFT); ok {
		s.Phases = []trace.Interval{
			{Phase: trace.FirstToken, Start: s.Start, Duration: ttft},
			{Phase: trace.Streaming, Start: s.Start.Add(ttft), Duration: max(0, s.Duration()-ttft)},
		}
	}
	return s
}

func (f Failure) String() string {
	code := ""
	if f.Code != 0 {
		code = strconv.Itoa(f.Code)
	}
	return cmp.Or(strings.Join(strings.Fields(code+" "+f.Type+" "+f.Message), " "), "failed")
}
