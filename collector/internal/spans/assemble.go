package spans

import (
	"cmp"
	"slices"
	"strings"

	"servescope/collector/fleet"
	"servescope/collector/trace"
)

// call is one server's handling of a request.
type call struct {
	// span is nil while only the stages of an SGLang request have arrived.
	span      *trace.Span
	side      trace.Side
	phases    []trace.Interval
	estimated bool
	ttftMs    fleet.Reading
}

// request holds one request's spans received so far, in time order.
type request struct {
	spans  []trace.Span
	tree   trace.Tree
	pieces map[string]*trace.Piece
}

// Assemble implements trace.Assembler. Any span may be missing. It sorts its argument.
func Assemble(pieces []trace.Piece) (*trace.Row, error) {
	slices.SortFunc(pieces, func(a, b trace.Piece) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(b.End, a.End), cmp.Compare(a.ID, b.ID))
	})
	r := request{spans: make([]trace.Span, 0, len(pieces)+1), pieces: make(map[string]*trace.Piece, len(pieces))}
	for i := range pieces {
		r.pieces[pieces[i].ID] = &pieces[i]
		r.spans = append(append(r.spans, pieces[i].Span), pieces[i].Events...)
	}
	if err := trace.SetDepths(r.spans); err != nil {
		return nil, err
	}
	r.spans = keepOneRank(r.spans)
	r.tree = trace.NewTree(r.spans)
	calls := append(r.sglangCalls(), r.summaryCalls()...)

	row := &trace.Row{Name: cmp.Or(r.id(), pieces[0].TraceID), TraceID: pieces[0].TraceID, Source: pieces[0].Service, Status: "completed"}
	r.addVisitsAndTokens(row, calls)
	r.attachPhases(calls)
	row.Spans = r.spans
	if row.Error() != "" {
		row.Status = "failed"
	}
	if err := row.Arrange(); err != nil {
		return nil, err
	}
	return row, nil
}

func (r *request) id() string {
	for _, key := range requestIDKeys {
		for i := range r.spans {
			if id := r.spans[i].Attrs.Text(key); id != "" {
				return trace.Clip(id, MaxNameBytes)
			}
		}
	}
	return ""
}

// addVisitsAndTokens sets the Row's Visits and token counts.
func (r *request) addVisitsAndTokens(row *trace.Row, calls []call) {
	decoded := slices.ContainsFunc(calls, func(c call) bool { return c.side == trace.Decode && c.span != nil })
	for _, c := range calls {
		if c.span == nil {
			continue
		}
		row.Visits = append(row.Visits, trace.Visit{
			Instance: r.pieces[c.span.ID].Instance, Side: c.side, Start: c.span.Start, Duration: max(0, c.span.Duration()), TTFTms: c.ttftMs,
		})
		if a := c.span.Attrs; c.side != trace.Prefill || !decoded { // D reports the same prompt again
			row.PromptTokens = row.PromptTokens.Plus(a.Number("gen_ai.usage.prompt_tokens").Or(a.Number("input_tokens")))
			row.OutputTokens = row.OutputTokens.Plus(a.Number("gen_ai.usage.completion_tokens").Or(a.Number("output_tokens")))
		}
	}
}

// attachPhases puts each call's phases on its own span. The phases of a PD pair go on a common ancestor, so
// that they are shown side by side.
func (r *request) attachPhases(calls []call) {
	pair := len(calls) == 2 && calls[0].side != calls[1].side && calls[0].side != trace.Single && calls[1].side != trace.Single
	envelope := trace.Span{ID: "request", Name: "request", Kind: trace.Envelope, Start: r.spans[0].Start}
	shared := &envelope
	if pair && calls[0].span != nil && calls[1].span != nil {
		shared = cmp.Or(r.tree.Ancestor(calls[0].span, func(s *trace.Span) bool { return r.isAncestor(s, calls[1].span) }), shared)
	}
	for _, c := range calls {
		carrier := c.span
		if pair || carrier == nil {
			carrier = shared
		}
		carrier.Phases, carrier.Estimated = append(carrier.Phases, c.phases...), carrier.Estimated || c.estimated
	}
	if len(envelope.Phases) == 0 {
		return
	}
	for i, s := range r.spans {
		envelope.End = max(envelope.End, s.End)
		if r.tree[s.Parent] == nil {
			r.spans[i].Parent = envelope.ID
		}
	}
	r.spans = append(r.spans, envelope)
}

func (r *request) isAncestor(upper, lower *trace.Span) bool {
	return r.tree.Ancestor(lower, func(s *trace.Span) bool { return s == upper }) != nil
}

// sideFromName reads a role from a name, such as a service's.
func sideFromName(name string) trace.Side {
	name = strings.ToLower(name)
	switch prefill, decode := strings.Contains(name, "prefill"), strings.Contains(name, "decode"); {
	case prefill && !decode:
		return trace.Prefill
	case decode && !prefill:
		return trace.Decode
	}
	return trace.Single
}
