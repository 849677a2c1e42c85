package demo

var (
	largeModel = profile{model: "Qwen/Qwen2.5-72B-Instruct", requestsPerS: 1.1, promptTokens: 3400, outputTokens: 190,
		prefillS: 0.42, perTokenS: 0.024, gpuHits: 0.52, hostHits: 0.18, kvUsage: 0.46}
	smallModel = profile{model: "Qwen/Qwen3-8B", requestsPerS: 1.6, promptTokens: 900, outputTokens: 160,
		prefillS: 0.11, perTokenS: 0.014, gpuHits: 0.44, hostHits: 0.1, kvUsage: 0.34}
	disaggregatedModel = profile{model: "deepseek-ai/DeepSeek-V3.2", requestsPerS: 5, promptTokens: 7800, outputTokens: 320,
		prefillS: 0.48, perTokenS: 0.016, gpuHits: 0.58, hostHits: 0.16, kvUsage: 0.56, handshakeS: 0.12, transferS: 0.09, draftsAccepted: 0.62}
	offloadedModel = profile{model: "openai/gpt-oss-120b", requestsPerS: 3, promptTokens: 5200, outputTokens: 410,
		prefillS: 0.26, perTokenS: 0.011, gpuHits: 0.41, hostHits: 0.3, kvUsage: 0.55}
)

// simulatedTag is on everything that registers, so that no one takes it for real.
const simulatedTag = "simulated"

type fault int

const (
	healthy fault = iota
	backlog       // with one hot GPU
	stale
	noAgent
)

// part describes an Instance to be made. An empty id is derived from the build.
type part struct {
	build      build
	id         string
	fault      fault
	stockAgent bool
}

// cast is the default fleet, and the start of every larger one.
var cast = [defaultInstances]part{
	{build: a800Host},
	{build: h100Host},
	{build: h100Host, fault: backlog},
	{build: a800Host, id: "杭州/a800 04"},
	{build: mixedHost},
	{build: workstation, id: "hp_192.0.2.6:9001", stockAgent: true},
	{build: a800Host, fault: stale},
	{build: h100Host},
	{build: a800Host, fault: noAgent},
	{build: a800Host, stockAgent: true},
	{build: h100Host},
	{build: a800Host},
}

// scrapedInstances is how many of the cast, from the top, have an engine target.
const scrapedInstances = 4

// partAt keeps one Instance in 50 troubled, once the fleet has outgrown the cast's share.
func partAt(index int, uniform bool) part {
	const troubleEvery = 50
	faults := [...]fault{backlog, stale, noAgent}
	p := cast[index%len(cast)]
	if index >= len(cast) {
		p.id, p.fault = "", healthy
	}
	if turn := index / troubleEvery; index%troubleEvery == 0 && turn >= len(faults) {
		p.fault = faults[turn%len(faults)]
	}
	if uniform && len(p.build.gpus) != 8 {
		p.build = a800Host
	}
	if uniform && p.fault == noAgent {
		p.fault = healthy
	}
	return p
}
