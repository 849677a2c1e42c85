package spans

import (
	"cmp"
	"slices"
	"strings"

	"servescope/collector/fleet"
	"servescope/collector/trace"
)

const (
	engineSpan = "llm_request"     // vLLM and TensorRT-LLM
	workerSpan = "engine.generate" // Dynamo

	maxTokensKey = "gen_ai.request.max_tokens"
)

// latency reads an attribute in seconds, in which a negative number means unknown.
func latency(s *trace.Span, name string) fleet.Reading {
	if r := s.Attrs.Number("gen_ai.latency." + name); r.AtLeast(0) {
		return r
	}
	return fleet.Reading{}
}

func latencyMs(s *trace.Span, name string) fleet.Reading { return latency(s, name).Times(1000) }

// subtract returns a − b, which is unknown if either is.
func subtract(a, b fleet.Reading) fleet.Reading {
	if !a.IsKnown() || !b.IsKnown() {
		return fleet.Reading{}
	}
	return a.Plus(b.Times(-1))
}

// summaryCalls reads the engines that send one span per request, with its times as attributes.
func (r *request) summaryCalls() []call {
	var calls []call
	wrapsEngine := map[*trace.Span]bool{}
	isWorker := func(s *trace.Span) bool { return s.Name == workerSpan }
	for i := range r.spans {
		if s := &r.spans[i]; s.Name == engineSpan || isServerRoot(s) {
			wrapsEngine[r.tree.Ancestor(s, isWorker)] = true
		}
	}
	for i := range r.spans {
		s := &r.spans[i]
		if s.Kind == trace.Closed && (s.Name == engineSpan || isWorker(s) && !wrapsEngine[s]) {
			ttft := latencyMs(s, "time_to_first_token").Or(s.Attrs.Number("ttft_ms"))
			calls = append(calls, call{span: s, side: summarySide(s, r.tree.Ancestor(s, isWorker), r.pieces[s.ID].Service), estimated: true, ttftMs: ttft})
		}
	}
	// vLLM states no role, but its PD proxies ask P for a single token.
	if len(calls) == 2 && !slices.ContainsFunc(calls, func(c call) bool { return c.side != trace.Single }) &&
		calls[0].span.Attrs.Text(maxTokensKey) == "1" && calls[1].span.Attrs.Text(maxTokensKey) != "1" {
		calls[0].side, calls[1].side = trace.Prefill, trace.Decode
	}
	for i := range calls {
		calls[i].estimatePhases()
	}
	return calls
}

// likelySide also uses the signs that count only in a pair, to tell whether two spans can be one.
func likelySide(p *trace.Piece) trace.Side {
	side := cmp.Or(summarySide(&p.Span, nil, p.Service), sideFromName(p.Instance))
	if side == trace.Single && p.Attrs.Text(maxTokensKey) == "1" {
		return trace.Prefill
	}
	return side
}

func summarySide(s, worker *trace.Span, service string) trace.Side {
	if role := cmp.Or(worker, s).Attrs.Text("disagg_role"); role != "" {
		return sideFromName(role)
	}
	if strings.Contains(s.Attrs.Text("gen_ai.response.finish_reasons"), "not_finished") {
		return trace.Prefill
	}
	if copied, _ := latency(s, "kv_cache_transfer_time").Get(); copied > 0 {
		return trace.Decode
	}
	return sideFromName(service)
}

// estimatePhases places the call's reported durations back to back from its start.
func (c *call) estimatePhases() {
	at := c.span.Start
	add := func(phase trace.Phase, seconds fleet.Reading) {
		if length, ok := trace.Seconds(seconds); ok {
			c.phases = append(c.phases, trace.Interval{Side: c.side, Phase: phase, Start: at, Duration: length})
			at = at.Add(length)
		}
	}
	queue, ttft := latency(c.span, "time_in_queue"), c.ttftMs.Times(1e-3)
	untilFirst := subtract(ttft, queue)
	if c.side == trace.Decode {
		add(trace.DecodeWaiting, queue)
	} else {
		add(trace.PrefillWaiting, queue)
	}
	if copied := latency(c.span, "kv_cache_transfer_time"); c.side == trace.Decode && copied.IsKnown() && untilFirst.IsKnown() {
		add(trace.DecodeTransfer, copied)
		untilFirst = subtract(untilFirst, copied)
	}
	if prefill := latency(c.span, "time_in_model_prefill").Or(untilFirst); prefill.IsKnown() {
		add(trace.PrefillForward, prefill)
	} else {
		add(trace.FirstChunk, ttft) // queue and prefill cannot be told apart
	}
	if c.side != trace.Prefill {
		whole := latency(c.span, "e2e").Or(fleet.Known(c.span.Duration().Seconds()))
		add(trace.DecodeForward, latency(c.span, "time_in_model_decode").Or(subtract(whole, ttft)))
	}
}
