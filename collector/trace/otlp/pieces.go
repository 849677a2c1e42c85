// Package otlp turns the OpenTelemetry spans of SGLang, vLLM, TensorRT-LLM and Dynamo into Rows,
// from a file (ReadFile) or as they are sent (Receiver). Spans that it does not know are kept.
package otlp

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"servescope/collector/trace"
)

const maxNameBytes = 256

var (
	// stepNames are the spans that are sent once per step and rank.
	stepNames = []string{"decode_loop", "chunked_prefill"}
	// requestIDKeys are in order of preference for a Row's name.
	requestIDKeys = []string{"x_request_id", "gen_ai.request.id", "rid"}
)

// flattenExport returns an export's spans, and counts those that lack an id or a valid start time. sender
// is used as the Instance if the resource names none.
func flattenExport(traces ptrace.Traces, sender string, known instanceIDs) (all []trace.Piece, invalid int) {
	for _, resource := range traces.ResourceSpans().All() {
		resourceAttrs := attrs(resource.Resource().Attributes())
		service, instance := resourceAttrs.Text("service.name"), known.instanceOf(resourceAttrs, sender)
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				if span.TraceID().IsEmpty() || span.SpanID().IsEmpty() || !isValidTimestamp(span.StartTimestamp()) {
					invalid++
					continue
				}
				p := newPiece(span)
				p.Service, p.Instance = trace.Clip(service, maxNameBytes), trace.Clip(instance, maxNameBytes)
				if len(p.Clues) > 0 {
					p.Side = likelySide(&p)
				}
				all = append(all, p)
			}
		}
	}
	return all, invalid
}

func isValidTimestamp(t pcommon.Timestamp) bool { return t > 0 && t < math.MaxInt64/4*3 }

func newPiece(span ptrace.Span) trace.Piece {
	p := trace.Piece{TraceID: span.TraceID().String(), Span: trace.Span{
		ID: span.SpanID().String(), Parent: span.ParentSpanID().String(), Name: trace.Clip(span.Name(), maxNameBytes),
		Start: trace.Stamp(span.StartTimestamp()), End: trace.Stamp(span.EndTimestamp()),
	}}
	if !isValidTimestamp(span.EndTimestamp()) {
		p.Kind, p.End = trace.Open, p.Start
	}
	if span.Status().Code() == ptrace.StatusCodeError {
		p.Error = cmp.Or(trace.Clip(span.Status().Message(), trace.MaxAttrBytes), "error")
	}
	if slices.Contains(stepNames, p.Name) && p.Parent != "" {
		p.ID, p.Step = p.Parent+"-"+p.Name, true
		return p
	}
	p.Attrs, p.Clues = attrs(span.Attributes()), joinKeys(span.Attributes())
	for _, event := range span.Events().All() {
		if at := trace.Stamp(event.Timestamp()); isValidTimestamp(event.Timestamp()) {
			p.Events = append(p.Events, trace.Span{
				Parent: p.ID, Name: trace.Clip(event.Name(), maxNameBytes), Kind: trace.Instant,
				Start: at, End: at, Attrs: attrs(event.Attributes()),
			})
		}
	}
	return p
}

func attrs(from pcommon.Map) (to trace.Attrs) {
	for key, value := range from.All() {
		to.Set(trace.Clip(key, maxNameBytes), value.AsString())
	}
	return to
}

func joinKeys(attributes pcommon.Map) (found []string) {
	if room, ok := attributes.Get("bootstrap_room"); ok && !slices.Contains([]string{"", "0", "0x0", "None"}, room.AsString()) {
		found = append(found, "room "+trace.Clip(room.AsString(), maxNameBytes))
	}
	for _, key := range requestIDKeys {
		// A numeric id is one server's own counter, so it cannot join spans across servers.
		if id, ok := attributes.Get(key); ok && id.Str() != "" && strings.Trim(id.Str(), "0123456789") != "" {
			found = append(found, "request "+trace.Clip(id.Str(), maxNameBytes))
		}
	}
	return slices.Compact(found)
}
