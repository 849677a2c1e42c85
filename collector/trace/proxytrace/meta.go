// Package proxytrace reads a CacheRoute Proxy's timing of requests: the meta records that it
// returns to callers, and the [Timing] and failure lines of its log. Only the log names the Instance,
// and only the records go on past the first chunk.
package proxytrace

import (
	"cmp"
	"errors"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"servescope/collector/fleet"
	"servescope/collector/trace"
	"servescope/collector/trace/pyjson"
)

// meta is a record, or a completion that holds one.
type meta struct {
	Trace  pyjson.Attrs   `json:"trace"`
	Error  jsontext.Value `json:"error"`
	KVAck  jsontext.Value `json:"kv_ack"`
	Inside *meta          `json:"_cacheroute_meta"`
}

// phaseBounds lists the timestamps that begin and end each phase. The wait for a free forwarding worker
// counts as ready wait.
var phaseBounds = []struct {
	phase    trace.Phase
	from, to string
}{
	{trace.Admission, "proxy_recv_ms", "proxy_enqueue_ms"},
	{trace.Prepare, "proxy_enqueue_ms", "ready_enqueue_ms"},
	{trace.KnowledgeFetch, "kdn_fetch_start_ms", "kdn_fetch_end_ms"},
	{trace.KVLinkWait, "kv_inject_queue_enqueue_ms", "kv_inject_start_ms"},
	{trace.KVInject, "kv_inject_start_ms", "kv_inject_end_ms"},
	{trace.OrderingHold, "prepare_self_done_ms", "ready_enqueue_ms"},
	{trace.ReadyWait, "ready_enqueue_ms", "forward_start_ms"},
	{trace.FirstChunk, "forward_start_ms", "first_token_ms"},
	{trace.Streaming, "first_token_ms", "forward_end_ms"},
	{trace.WholeReply, "forward_start_ms", "forward_end_ms"},
}

func stamp(attrs trace.Attrs, key string) (trace.Stamp, bool) {
	ms, known := attrs.Number(key).Get()
	at, valid := trace.StampOf(ms / 1000)
	return at, known && valid
}

// spanOf builds a request's span from its timestamps.
func spanOf(name string, stamps trace.Attrs) (trace.Span, error) {
	s := trace.Span{ID: "request", Name: name}
	start, ok := stamp(stamps, "proxy_enqueue_ms")
	if !ok {
		return s, errors.New("the request has no enqueue time")
	}
	s.Start, s.End = start, start
	// A reply that is not streamed has a first_token_ms too, but it is the reply's end.
	_, streamed := stamp(stamps, "first_token_ms")
	streamed = streamed && stamps.Number("ttft_observable") != fleet.Known(0)
	for _, bounds := range phaseBounds {
		from, hasFrom := stamp(stamps, bounds.from)
		to, hasTo := stamp(stamps, bounds.to)
		needsChunk := bounds.phase == trace.FirstChunk || bounds.phase == trace.Streaming
		if !hasFrom || !hasTo || to < from || needsChunk && !streamed || bounds.phase == trace.WholeReply && streamed {
			continue
		}
		s.Phases = append(s.Phases, trace.Interval{Phase: bounds.phase, Start: from, Duration: to.Sub(from)})
		s.Start, s.End = min(s.Start, from), max(s.End, to)
	}
	return s, nil
}

// readMeta makes a Row of the nth record, or returns nil for JSON that holds none.
func readMeta(record jsontext.Value, n int) (*trace.Row, error) {
	m := new(meta)
	if err := json.Unmarshal(record, m, jsontext.AllowDuplicateNames(true)); err != nil {
		return nil, pyjson.Explain(err)
	}
	if m = cmp.Or(m.Inside, m); m.Trace == nil {
		return nil, nil
	}
	attrs := trace.Attrs(m.Trace)
	s, err := spanOf("request", attrs)
	if err != nil {
		return nil, err
	}
	if ack := pyjson.Text(m.KVAck); ack != "" && ack != "{}" {
		attrs.Set("kv_ack", ack)
	}
	// A failed request still gets HTTP 200, so the error field is the only sign.
	s.Attrs, s.Error = attrs, trace.Clip(pyjson.Text(m.Error), trace.MaxAttrBytes)
	row := &trace.Row{
		Name: "#" + strconv.Itoa(n), Source: attrs.Text("injection_mode"), Status: "completed",
		Label: cmp.Or(attrs.Text("kvcache_actual_path"), attrs.Text("text_actual_path")), Spans: []trace.Span{s},
	}
	if s.Error != "" {
		row.Status = "failed"
	}
	return row, row.Arrange()
}
