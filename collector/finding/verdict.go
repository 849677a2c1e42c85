package finding

import (
	"fmt"
	"strings"

	"servescope/collector/fleet"
)

const (
	prefillAdvice = "Add prefill capacity, or raise the prefix hit rate so that there is less to compute."
	decodeAdvice  = "Add decode capacity, or give its KV cache more room."
)

// bars are the limits of a verdict, eased while it stands.
type bars struct{ kvUsage, queued, queueS, copyShare, copyS float64 }

func (t *Thresholds) bars(eased bool) bars {
	if eased {
		return bars{t.kvUsage - kvHysteresis, easing * t.queueWaiting, easing * t.queueP95S, easing * t.copyShare, easing * t.copyAtLeastS}
	}
	return bars{t.kvUsage, t.queueWaiting, t.queueP95S, t.copyShare, t.copyAtLeastS}
}

func (s *stage) full(b bars) bool { return s.kvUsage.AtLeast(b.kvUsage) }

func (s *stage) queues(b bars) bool {
	queued, _ := s.queued.Get()
	return queued > b.queued || s.queueS.AtLeast(b.queueS)
}

// hasRoom needs evidence: a side that cannot be seen is not known to have any.
func (s *stage) hasRoom(b bars) bool {
	return (s.kvUsage.IsKnown() || s.queued.IsKnown()) && !s.full(b) && !s.queues(b)
}

// describe words what is known, such as "Decode: KV 97 %, 12 waiting."
func (s *stage) describe(name string) string {
	var parts []string
	if usage, ok := s.kvUsage.Get(); ok {
		parts = append(parts, "KV "+percent(usage))
	}
	if queued, ok := s.queued.Get(); ok {
		parts = append(parts, fmt.Sprintf("%.0f waiting", queued))
	}
	if seconds, ok := s.queueS.Get(); ok {
		parts = append(parts, "queue time "+latency(seconds))
	}
	if count, _ := s.preemptions.Get(); count >= 1 {
		parts = append(parts, fmt.Sprintf("%.0f preemptions among all", count))
	}
	if parts == nil {
		return ""
	}
	return name + ": " + strings.Join(parts, ", ") + "."
}

func (s *stage) unseen(name string) (signals []string) {
	if !s.kvUsage.IsKnown() {
		signals = append(signals, name+" KV usage")
	}
	if !s.queued.IsKnown() && !s.queueS.IsKnown() {
		signals = append(signals, name+" queues")
	}
	return signals
}

func sentences(parts ...string) string {
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

func noBottleneck(evidence string, unseen []string) fleet.Verdict {
	return fleet.Verdict{Bottleneck: fleet.NoBottleneck, Summary: "No clear bottleneck", Evidence: evidence, Unseen: unseen}
}

// splitVerdict blames the side that queues or is out of memory while the other has room.
func splitVerdict(s *stages, b bars) fleet.Verdict {
	prefill, decode := &s.prefill, &s.decode
	copyS := prefill.copyS.Or(decode.copyS)
	share := copyS.Over(s.firstToken())
	v := noBottleneck(sentences(prefill.describe("Typical prefill worker"), decode.describe("Typical decode worker")),
		append(prefill.unseen("prefill"), decode.unseen("decode")...))
	if value, ok := share.Get(); ok {
		seconds, _ := copyS.Get()
		v.Evidence = sentences(v.Evidence, fmt.Sprintf("The copy takes %s, %s of TTFT.", latency(seconds), percent(min(value, 1))))
	} else {
		v.Unseen = append(v.Unseen, "KV transfer time")
	}
	switch {
	case prefill.full(b) && decode.full(b):
		v.Bottleneck, v.Summary, v.Advice = fleet.KVBound, "KV-bound: both prefill and decode are out of KV memory", kvAdvice
	case decode.full(b) && prefill.hasRoom(b):
		v.Bottleneck, v.Summary, v.Advice = fleet.DecodeBound, "Decode-bound: decode is out of KV memory while prefill has room", decodeAdvice
	// A slow copy holds memory and places on both sides, so it goes before their queues.
	case share.AtLeast(b.copyShare) && copyS.AtLeast(b.copyS) && prefill.requests.Plus(decode.requests).AtLeast(enoughRequests):
		v.Bottleneck, v.Summary, v.Advice = fleet.TransferBound, "Transfer-bound: copying KV state delays the first token", transferAdvice
	case decode.queues(b) && prefill.hasRoom(b):
		v.Bottleneck, v.Summary, v.Advice = fleet.DecodeBound, "Decode-bound: requests wait for decode while prefill has room", decodeAdvice
	case prefill.queues(b) && decode.hasRoom(b):
		v.Bottleneck, v.Summary, v.Advice = fleet.PrefillBound, "Prefill-bound: requests wait for prefill while decode has room", prefillAdvice
	case prefill.full(b) && decode.hasRoom(b):
		v.Bottleneck, v.Summary, v.Advice = fleet.PrefillBound, "Prefill-bound: prefill is out of KV memory while decode has room", prefillAdvice
	}
	return v
}
