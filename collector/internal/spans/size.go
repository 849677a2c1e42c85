package spans

import (
	"slices"

	"servescope/collector/trace"
)

// VisitErrorBytes is how much of its request's error is stored with a Visit.
const VisitErrorBytes = 300

// Size returns about how many bytes the Pieces of one request take when they are stored: their record, and a line
// for each Visit, which repeats the request's name and error, and is indexed by its Instance.
func Size(parts ...[]trace.Piece) (bytes int) {
	const spanBytes, visitBytes = 20, 80
	var visits, nameBytes, errorBytes int
	addSpan := func(s *trace.Span) {
		bytes += spanBytes + len(s.ID) + len(s.Parent) + len(s.Name) + len(s.Error)
		errorBytes = max(errorBytes, len(s.Error))
		for _, a := range s.Attrs {
			if bytes += len(a.Key) + len(a.Value); len(a.Value) > nameBytes && slices.Contains(requestIDKeys, a.Key) {
				nameBytes = len(a.Value)
			}
		}
	}
	previous := &trace.Piece{}
	for _, pieces := range parts {
		for i := range pieces {
			p := &pieces[i]
			addSpan(&p.Span)
			for j := range p.Events {
				addSpan(&p.Events[j])
			}
			for _, key := range p.Clues {
				bytes += len(key)
			}
			if p.TraceID != previous.TraceID || p.Service != previous.Service || p.Instance != previous.Instance {
				bytes += len(p.TraceID) + len(p.Service) + len(p.Instance)
			}
			if p.Name == engineSpan || p.Name == workerSpan || isServerRoot(&p.Span) {
				visits, bytes = visits+1, bytes+2*len(p.Instance)
			}
			previous = p
		}
	}
	return bytes + visits*(visitBytes+min(nameBytes, MaxNameBytes)+min(errorBytes, VisitErrorBytes))
}
