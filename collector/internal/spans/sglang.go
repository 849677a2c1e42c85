package spans

import (
	"cmp"
	"slices"
	"strings"

	"servescope/collector/trace"
)

// stages maps SGLang's span names to phases. Its two bootstrap spans are top-level phases, although slime
// has sub-phases of the same names.
var stages = map[string]trace.Phase{
	"prefill_bootstrap":         trace.PrefillBootstrapQueue,
	"prefill_waiting":           trace.PrefillWaiting,
	"prefill_forward":           trace.PrefillForward,
	"prefill_transfer_kv_cache": trace.PrefillTransferQueue,
	"decode_bootstrap":          trace.DecodePrealloc,
	"decode_transferred":        trace.DecodeTransfer,
	"decode_waiting":            trace.DecodeWaiting,
	"decode_forward":            trace.DecodeForward,
}

func isServerRoot(s *trace.Span) bool {
	at := strings.IndexByte(s.Name, 'R') // no role has one
	return at >= 0 && strings.HasPrefix(s.Name[at:], "Req ") && slices.Contains([]string{"", "prefill", "decode"}, strings.TrimSpace(s.Name[:at]))
}

func rootSide(s *trace.Span) trace.Side {
	role, _, _ := strings.Cut(s.Name, "Req ")
	return sideFromName(role)
}

func isProcess(s *trace.Span) bool { return s.Attrs.Text("thread_label") != "" }

func compareRanks(a, b *trace.Span) int {
	for _, key := range []string{"pp_rank", "dp_rank", "tp_rank"} {
		x, _ := a.Attrs.Number(key).Get()
		y, _ := b.Attrs.Number(key).Get()
		if x != y {
			return cmp.Compare(x, y)
		}
	}
	return 0
}

// keepOneRank merges the ranks of a server, which all report the same stages, into the lowest rank. A
// failure on any rank stays visible.
func keepOneRank(spans []trace.Span) []trace.Span {
	type peers struct{ parent, label string }
	peersOf := func(s *trace.Span) peers { return peers{s.Parent, s.Attrs.Text("thread_label")} }
	lowest := map[peers]*trace.Span{}
	var processes int
	for i := range spans {
		if s := &spans[i]; isProcess(s) {
			if processes++; lowest[peersOf(s)] == nil || compareRanks(s, lowest[peersOf(s)]) < 0 {
				lowest[peersOf(s)] = s
			}
		}
	}
	if len(lowest) == processes {
		return spans
	}
	isRepeat := func(s *trace.Span) bool { return isProcess(s) && compareRanks(s, lowest[peersOf(s)]) > 0 }
	tree := trace.NewTree(spans)
	var kept []int
	for i := range spans {
		s := &spans[i]
		process := s
		if !isRepeat(s) {
			process = tree.Ancestor(s, isRepeat)
		}
		if process == nil {
			kept = append(kept, i)
		} else if into := lowest[peersOf(process)]; s.IsBar() {
			into.Folded, into.Error = into.Folded+1+s.Folded, cmp.Or(into.Error, s.Error)
		}
	}
	one := make([]trace.Span, len(kept))
	for to, from := range kept {
		one[to] = spans[from]
	}
	return one
}

func (r *request) sglangCalls() []call {
	var calls []call
	for i := range r.spans {
		if s := &r.spans[i]; isServerRoot(s) && s.IsBar() {
			calls = append(calls, call{span: s, side: rootSide(s), ttftMs: latencyMs(s, "time_to_first_token")})
		}
	}
	type stage struct {
		call  int
		phase trace.Phase
	}
	counted := map[stage]string{} // the one parent whose stage counts, in case the ranks are not merged yet
	disaggregated := slices.ContainsFunc(r.spans, func(s trace.Span) bool {
		return stages[s.Name] != "" && (strings.Contains(s.Name, "bootstrap") || strings.Contains(s.Name, "transfer"))
	})
	for i := range r.spans {
		s := &r.spans[i]
		phase := stages[s.Name]
		if phase == "" || s.Kind != trace.Closed {
			continue
		}
		root, side := r.tree.Ancestor(s, isServerRoot), r.stageSide(s, disaggregated)
		at := slices.IndexFunc(calls, func(c call) bool { return root != nil && c.span == root || root == nil && c.side == side })
		if at < 0 {
			at, calls = len(calls), append(calls, call{side: side})
		}
		if parent, ok := counted[stage{at, phase}]; !ok || parent == s.Parent {
			counted[stage{at, phase}] = s.Parent
			calls[at].addStage(phase, s)
		}
	}
	return calls
}

// stageSide infers a stage's side without its server's root span.
func (r *request) stageSide(s *trace.Span, disaggregated bool) trace.Side {
	if process := r.tree.Ancestor(s, isProcess); process != nil {
		return sideFromName(process.Attrs.Text("thread_label"))
	}
	if disaggregated {
		return sideFromName(s.Name)
	}
	return trace.Single
}

func (c *call) addStage(phase trace.Phase, s *trace.Span) {
	length := max(0, s.Duration())
	if phase == trace.PrefillTransferQueue {
		// SGLang's forward span stops before the copy, and ours includes it.
		for i, earlier := range slices.Backward(c.phases) {
			if earlier.Phase == trace.PrefillForward {
				c.phases[i].Duration += length
				break
			}
		}
	}
	c.phases = append(c.phases, trace.Interval{Side: c.side, Phase: phase, Start: s.Start, Duration: length})
}
