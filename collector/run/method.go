package run

import "strings"

// Tool is the load generator that made a run. Saved history has none.
type Tool struct {
	// Name is as its makers write it, such as "vllm bench serve".
	Name string `json:"name"`
	// Version is empty if the files do not state it.
	Version string `json:"version"`
}

func (t Tool) String() string { return strings.TrimSpace(t.Name + " " + t.Version) }

// Parameter is one setting of the load generator. Tools share a Name, and write the Value alike, where they
// mean the same. A setting that the files do not state is left out. Both are untrusted input.
type Parameter struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Definitions say how a run's client figures were measured. Two runs define a figure alike if their texts
// are equal. Each text completes a sentence such as "TTFT is …", and is empty if the definition is not known.
type Definitions struct {
	TTFT string `json:"ttft"`
	// TPOT also defines interactivity.
	TPOT string `json:"tpot"`
	ITL  string `json:"itl"`
	E2E  string `json:"e2e"`
	// InputTokens also defines ISL and the input throughput. OutputTokens defines OSL and the output throughput.
	InputTokens  string `json:"input_tokens"`
	OutputTokens string `json:"output_tokens"`
	// Duration is the time by which each throughput is divided.
	Duration string `json:"duration"`
	// Percentiles is how a percentile between two values is chosen.
	Percentiles string `json:"percentiles"`
}
