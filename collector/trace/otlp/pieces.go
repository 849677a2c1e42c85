// Package otlp turns the OpenTelemetry spans of SGLang, vLLM, TensorRT-LLM and Dynamo into Rows,
// from a file (ReadFile) or as they are sent (Receiver). Spans that it does not know are kept.
package otlp

import (
	"cmp"
	"math"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"servescope/collector/internal/spans"
	"servescope/collector/trace"
)

const maxNameBytes = spans.MaxNameBytes

// stepNames are the spans that are sent once per step and rank.
var stepNames = []string{"decode_loop", "chunked_prefill"}

// flattenExport returns an export's spans, and counts those that lack an id or a valid start time. sender
// is used as the Instance if the resource names none.
func flattenExport(traces ptrace.Traces, sender string, known instanceIDs) (all []trace.Piece, invalid int) {
	all = make([]trace.Piece, 0, traces.SpanCount())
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
				all = append(all, p)
				spans.SetJoinKeys(&all[len(all)-1])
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
	p.Attrs = attrs(span.Attributes())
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
	to = slices.Grow(to, min(from.Len(), trace.MaxAttrs))
	for key, value := range from.All() {
		to.Set(trace.Clip(key, maxNameBytes), value.AsString())
	}
	return to
}
