package fleet

// Bottleneck is what holds a deployment, a run or a trace back. Its value is its name in JSON.
type Bottleneck string

// The bottlenecks.
const (
	PrefillBound  Bottleneck = "prefill"
	DecodeBound   Bottleneck = "decode"
	TransferBound Bottleneck = "transfer"
	KVBound       Bottleneck = "kv"
	NoBottleneck  Bottleneck = "none"
)

// Title returns the name for people.
func (b Bottleneck) Title() string {
	switch b {
	case NoBottleneck:
		return "no clear bottleneck"
	case KVBound:
		return "KV-bound"
	}
	return string(b) + "-bound"
}

// Verdict names a Bottleneck, or says that the evidence shows none.
type Verdict struct {
	// Model is that of a live deployment.
	Model      string     `json:"model,omitempty"`
	Bottleneck Bottleneck `json:"bottleneck"`
	Summary    string     `json:"summary"`
	Evidence   string     `json:"evidence"`
	Advice     string     `json:"advice"`
	// Unseen names the signals that the Verdict had to do without.
	Unseen []string `json:"unseen,omitempty"`
}
