package run

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strconv"

	"servescope/collector/run/internal/spill"
	"servescope/collector/trace"
)

// maxPageRequests bounds the requests on one page of a timeline. A larger phase shows a long conversation as
// several rows.
const maxPageRequests = trace.MaxRowSpans

// writeTimeline stores the requests row by row. Rows are in the order of their starts.
func (rs *Records) writeTimeline(ctx context.Context, all *spooled, conversations groups, scratch func() (*os.File, error)) (err error) {
	rowRequests := maxPageRequests
	if len(conversations.places) > maxPageRequests {
		rowRequests /= trace.MaxWindow
	}
	rows, w := conversations.split(rowRequests), blockWriter{to: spill.Buffer{Scratch: scratch}}
	defer func() {
		if err != nil {
			w.to.Close()
		}
	}()
	var counts timelineCounts
	var spans []trace.Span
	var failed bool
	err = all.visitInOrder(ctx, rows.places, func(place int, r record) error {
		w.addRequest(place, r)
		counts.addRequest(r)
		spans, failed = append(spans, r.bar(len(spans))), failed || r.has(failedFlag)
		if len(spans) < len(rows.members(counts.rows)) {
			return nil
		}
		o := outlineOf(spans, failed)
		counts.addRow(o)
		spans, failed = spans[:0], false
		return w.endRow(o)
	})
	if err = cmp.Or(err, w.flush()); err != nil {
		return err
	}
	if rs.blocks, err = w.to.Reader(); err != nil {
		return err
	}
	rs.digest.Blocks, rs.digest.Timeline = w.blocks, counts.summary()
	rs.digest.Running, err = rs.countRunning(ctx, rs.allRows())
	return err
}

// bar returns what laying out a row needs of a request's Span.
func (r record) bar(index int) trace.Span {
	return trace.Span{ID: strconv.Itoa(index), Name: spanName(r.has(subAgentFlag)), Start: trace.Stamp(r.start()), End: trace.Stamp(max(r.start(), r.end()))}
}

func outlineOf(spans []trace.Span, failed bool) outline {
	row := trace.Row{Spans: spans, Start: spans[0].Start, End: spans[0].End, Lanes: 1}
	if len(spans) > 1 {
		_ = row.Arrange() // it refuses only too many Spans, or nested ones
	}
	return outline{start: row.Start, end: row.End, requests: len(spans), lanes: row.Lanes, failed: failed}
}

// timelineCounts stands in for a trace.Summarizer, which would hold several durations of every request.
type timelineCounts struct {
	start, end                        trace.Stamp
	rows, requests, failed, subAgents int
	// streamed counts the requests that have phases.
	streamed int
}

func (c *timelineCounts) addRequest(r record) {
	c.requests++
	if r.has(subAgentFlag) {
		c.subAgents++
	}
	if r.has(failedFlag) {
		c.failed++
	} else if _, ok := firstToken(Column{r.value(TTFTField)}.At(0)); ok {
		c.streamed++
	}
}

func (c *timelineCounts) addRow(o outline) {
	if c.rows++; c.rows == 1 {
		c.start = o.start
	}
	c.end = max(c.end, o.end)
}

func (c *timelineCounts) summary() trace.Summary {
	s := trace.Summary{Start: c.start, End: c.end, Rows: c.rows, FirstRow: 1, LastRow: int64(c.rows), Spans: c.requests, ErrorSpans: c.failed, Attempts: 1}
	for _, name := range commonestNames(c.requests-c.subAgents, c.subAgents) {
		s.Names = append(s.Names, trace.NameSpread{Name: name.Name, Spread: trace.Spread{Count: name.Rows}})
	}
	if c.streamed > 0 {
		for _, phase := range []trace.Phase{trace.FirstToken, trace.Streaming} {
			s.Phases = append(s.Phases, trace.PhaseSpread{Side: trace.Single, Phase: phase, Spread: trace.Spread{Count: c.streamed}})
		}
	}
	return s
}

// commonestNames lists the names of the two kinds of Span with their counts, unless those are 0.
func commonestNames(plain, subAgent int) []trace.NameCount {
	names := []trace.NameCount{{Name: spanName(false), Rows: plain}, {Name: spanName(true), Rows: subAgent}}
	if subAgent > plain {
		slices.Reverse(names)
	}
	return slices.DeleteFunc(names, func(n trace.NameCount) bool { return n.Rows == 0 })
}
