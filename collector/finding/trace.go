package finding

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"servescope/collector/fleet"
	"servescope/collector/trace"
)

// A trace's limits are fixed, so that a file gets the same Verdict wherever it is imported.
const (
	// A wait binds from this share of the calls' time, and from this mean.
	bindingWait, noticeableWaitS = 0.25, 0.1
	// Without such a wait, computing binds from this share.
	bindingWork = 0.6
	// Memory is short on both sides if each waits for it for this share.
	sharedWait = 0.1
	// evictedRows is the share of samples or requests from which evictions bind.
	evictedRows = 0.1
)

// TraceReport is a trace for scripts: the line that an import prints, and an item of the API's list.
type TraceReport struct {
	trace.Report
	Verdict fleet.Verdict `json:"verdict"`
}

// ReportTrace returns the TraceReport of the trace at a URL.
func ReportTrace(s *trace.Summary, url string) TraceReport {
	return TraceReport{s.Report(url), OfTrace(s)}
}

// OfTrace says what a trace's calls to the model spent their time on. Waits go before work, since
// more capacity removes them.
func OfTrace(s *trace.Summary) fleet.Verdict {
	spent := timeOfCalls(s)
	v := noBottleneck(spent.describe(s.Calls), spent.unseen())
	if s.Calls.SumMs == 0 {
		v.Evidence = "No span reports phases."
		return v
	}
	if inCalls := s.Calls.SumMs / s.Own.SumMs; inCalls < 0.5 {
		v.Evidence = sentences(fmt.Sprintf("Calls that report phases take only %s of the time.", percent(inCalls)), v.Evidence)
		v.Advice = "Look at the other spans, such as tool calls and rewards."
		return v
	}
	share := func(ms fleet.Reading) fleet.Reading { return ms.Over(fleet.Known(s.Calls.SumMs)) }
	memory := spent.prefillMemory.Plus(spent.decodeMemory)
	longest := slices.MaxFunc([]fleet.Reading{memory, spent.copying, spent.prefillQueue, spent.decodeQueue}, func(a, b fleet.Reading) int {
		return cmp.Compare(orZero(a), orZero(b))
	})
	binds := func(wait fleet.Reading) bool {
		return wait == longest && share(wait).AtLeast(bindingWait) && wait.AtLeast(1000*noticeableWaitS*float64(s.Calls.Count))
	}
	bothSeen := spent.prefill.IsKnown() && spent.decode.IsKnown()
	blame := func(b fleet.Bottleneck, why, advice string) {
		v.Bottleneck, v.Summary, v.Advice = b, strings.ToUpper(b.Title()[:1])+b.Title()[1:]+": "+why, advice
	}
	switch {
	case float64(s.Evicted) >= evictedRows*float64(s.Rows):
		blame(fleet.KVBound, "running requests are evicted to free KV memory", kvAdvice)
		v.Evidence = sentences(fmt.Sprintf("%d of %d were evicted.", s.Evicted, s.Rows), v.Evidence)
	case binds(memory) && share(spent.prefillMemory).AtLeast(sharedWait) && share(spent.decodeMemory).AtLeast(sharedWait):
		blame(fleet.KVBound, "requests wait for KV memory on both sides", kvAdvice)
	case binds(memory) && orZero(spent.decodeMemory) >= orZero(spent.prefillMemory):
		blame(fleet.DecodeBound, "requests wait for KV memory on decode, which also holds up prefill's bootstrap", decodeAdvice)
	case binds(memory):
		blame(fleet.PrefillBound, "requests wait for memory on prefill", prefillAdvice)
	case binds(spent.copying):
		blame(fleet.TransferBound, "copying KV state delays the first token", transferAdvice)
	case binds(spent.prefillQueue):
		blame(fleet.PrefillBound, "requests wait for their turn to prefill", prefillAdvice)
	case binds(spent.decodeQueue):
		blame(fleet.DecodeBound, "requests wait for their turn to decode", decodeAdvice)
	case bothSeen && share(spent.prefill.Plus(spent.prefillQueue)).AtLeast(bindingWork):
		blame(fleet.PrefillBound, "most of the time goes to reading prompts", prefillAdvice)
	case bothSeen && share(spent.decode.Plus(spent.decodeQueue)).AtLeast(bindingWork):
		blame(fleet.DecodeBound, "most of the time goes to producing tokens", "Only faster decoding or shorter responses would save much.")
	}
	return v
}

func orZero(r fleet.Reading) float64 {
	value, _ := r.Get()
	return value
}

// callTime parts the calls' time, in ms, along a request's path, so that nothing counts twice.
type callTime struct {
	prefillMemory, decodeMemory fleet.Reading
	prefillQueue, decodeQueue   fleet.Reading
	prefill, copying, decode    fleet.Reading
	// forCache is D's wait for the cache, as far as P's phases do not explain it.
	forCache fleet.Reading
	// undivided is an engine's time for replies that were not streamed.
	undivided fleet.Reading
	split     bool
}

func timeOfCalls(s *trace.Summary) callTime {
	count := map[trace.Phase]float64{}
	sum := map[trace.Phase]fleet.Reading{}
	for _, p := range s.Phases {
		count[p.Phase] += float64(p.Count)
		sum[p.Phase] = sum[p.Phase].Plus(fleet.Known(p.SumMs))
	}
	t := callTime{
		prefillMemory: sum[trace.PrefillAllocWait],
		decodeMemory:  sum[trace.DecodeAllocWait].Or(sum[trace.DecodePrealloc]),
		prefillQueue:  sum[trace.PrefillWaiting].Plus(sum[trace.ReadyWait]),
		decodeQueue:   sum[trace.DecodeWaiting],
		prefill:       sum[trace.PrefillForward].Plus(sum[trace.FirstChunk]),
		copying:       sum[trace.KVLinkWait].Plus(sum[trace.KVInject]),
		decode:        sum[trace.DecodeForward].Plus(sum[trace.Streaming]),
		undivided:     sum[trace.WholeReply],
		split:         s.HasPD(),
	}
	// Older engines time the copy of only the odd call, which says nothing of the rest.
	copied := sum[trace.PrefillTransferQueue]
	copyTimed := copied.IsKnown() && 2*count[trace.PrefillTransferQueue] >= count[trace.PrefillForward]
	if copyTimed {
		t.copying = t.copying.Plus(copied)
		t.prefill = fleet.Known(max(0, orZero(t.prefill)-orZero(copied)))
	}
	if count[trace.DecodePrealloc] == 0 && !copyTimed {
		// D is called only after P, so its transfer is the copy alone.
		t.copying = t.copying.Plus(sum[trace.DecodeTransfer])
		return t
	}
	if count[trace.DecodeTransfer] == 0 || t.prefillQueue.IsKnown() && copyTimed {
		return t
	}
	mean := func(p trace.Phase) float64 { return orZero(sum[p]) / max(1, count[p]) }
	rest := mean(trace.DecodeTransfer) - mean(trace.PrefillAllocWait) - mean(trace.PrefillWaiting) - mean(trace.PrefillForward)
	if unexplained := fleet.Known(max(0, rest) * count[trace.DecodeTransfer]); copyTimed {
		t.prefillQueue = unexplained // it has no phase, but it is all that is left
	} else {
		t.forCache = unexplained
	}
	return t
}

// describe words the shares that matter, the largest first.
func (t callTime) describe(calls trace.Spread) string {
	type part struct {
		name string
		ms   fleet.Reading
	}
	parts := []part{
		{"decode", t.decode}, {"prefill", t.prefill}, {"KV copy", t.copying}, {"prefill queue", t.prefillQueue}, {"decode queue", t.decodeQueue},
		{"memory wait on decode", t.decodeMemory}, {"memory wait on prefill", t.prefillMemory}, {"other wait for the cache", t.forCache},
		{"prefill and decode together", t.undivided},
	}
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(orZero(b.ms), orZero(a.ms)) })
	var words []string
	for _, p := range parts {
		if share := orZero(p.ms) / calls.SumMs; share >= 0.005 {
			words = append(words, p.name+" "+percent(share))
		}
	}
	if words == nil {
		return "The phases on record are not the engine's."
	}
	return fmt.Sprintf("Of a mean call of %s: %s.", latency(calls.SumMs/1000/float64(calls.Count)), strings.Join(words, ", "))
}

func (t callTime) unseen() (signals []string) {
	note := func(name string, ms fleet.Reading) {
		if !ms.IsKnown() {
			signals = append(signals, name)
		}
	}
	note("prefill queue", t.prefillQueue)
	note("prefill time", t.prefill)
	if t.split {
		note("KV transfer time", t.copying)
		note("decode queue", t.decodeQueue)
	}
	note("decode time", t.decode)
	note("waits for KV memory", t.prefillMemory.Plus(t.decodeMemory))
	return signals
}
