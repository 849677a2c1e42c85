// Package spans makes requests of the OpenTelemetry spans of SGLang, vLLM, TensorRT-LLM and Dynamo. An Index
// decides which request a span belongs to, Assemble makes a Row of a request's spans, and Append and Decode
// store them. Spans that it does not know are kept. It does no I/O.
package spans

import (
	"slices"
	"strings"

	"servescope/collector/trace"
)

// MaxNameBytes bounds a name or an id.
const MaxNameBytes = 256

// requestIDKeys are in order of preference for a Row's name.
var requestIDKeys = []string{"x_request_id", "gen_ai.request.id", "rid"}

// SetJoinKeys sets a Piece's Clues and Side from its other fields.
func SetJoinKeys(p *trace.Piece) {
	if len(p.Attrs) == 0 {
		return
	}
	if room := p.Attrs.Text("bootstrap_room"); !slices.Contains([]string{"", "0", "0x0", "None"}, room) {
		p.Clues = append(p.Clues, "room "+trace.Clip(room, MaxNameBytes))
	}
	for _, key := range requestIDKeys {
		// A numeric id is one server's own counter, so it cannot join spans across servers.
		if id := p.Attrs.Text(key); strings.Trim(id, "-0123456789") != "" {
			p.Clues = append(p.Clues, "request "+trace.Clip(id, MaxNameBytes))
		}
	}
	if p.Clues = slices.Compact(p.Clues); len(p.Clues) > 0 {
		p.Side = likelySide(p)
	}
}
