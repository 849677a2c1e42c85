package fleet

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Kind is the program behind a Target. It is empty until a page has been read.
type Kind string

// The kinds. A Dynamo worker has the Kind of the engine it wraps, if that shows its metrics.
const (
	KindTensorRT       Kind = "trtllm"
	KindVLLM           Kind = "vllm"
	KindSGLang         Kind = "sglang"
	KindLlamaCpp       Kind = "llamacpp"
	KindDynamoFrontend Kind = "dynamo-frontend"
	KindDynamoWorker   Kind = "dynamo-worker"
	KindLMCache        Kind = "lmcache"

	kindNIM          Kind = "nim"
	kindTriton       Kind = "triton"
	kindDynamoRouter Kind = "dynamo-router"

	kindSGLangRouter    Kind = "sglang-router"
	kindEndpointPicker  Kind = "endpoint-picker"
	kindProductionStack Kind = "production-stack-router"
)

var kindTitles = map[Kind]string{
	KindTensorRT:        "TensorRT-LLM",
	KindVLLM:            "vLLM",
	KindSGLang:          "SGLang",
	KindLlamaCpp:        "llama.cpp",
	KindDynamoFrontend:  "Dynamo frontend",
	KindDynamoWorker:    "Dynamo worker",
	KindLMCache:         "LMCache",
	kindNIM:             "NVIDIA NIM",
	kindTriton:          "Triton",
	kindDynamoRouter:    "Dynamo router",
	kindSGLangRouter:    "SGLang router",
	kindEndpointPicker:  "Endpoint picker",
	kindProductionStack: "production-stack router",
}

// Title returns the name for people.
func (k Kind) Title() string { return kindTitles[k] }

// Role is a Target's part in serving a request. An engine whose Role is empty has not said, and
// is taken to do both prefill and decode.
type Role string

// The roles.
const (
	RoleRouter  Role = "router"
	RoleEncode  Role = "encode"
	RolePrefill Role = "prefill"
	RoleDecode  Role = "decode"
	RoleBoth    Role = "both"
)

// Roles lists the roles in the order in which a request meets them.
func Roles() []Role { return []Role{RoleRouter, RoleEncode, RolePrefill, RoleDecode, RoleBoth} }

// Engines is the state of every Target at one instant.
type Engines struct {
	// Targets are in the order given: flags, the targets file, then the template's.
	Targets []Target
	File    TargetsFile
}

// TargetsFile is the state of the file that lists targets. While it is Down, the list last read
// stays in use.
type TargetsFile struct {
	// Path is empty if there is no such file.
	Path    string
	Health  Health
	Targets int
}

// Owner names an Instance that a Target belongs to.
type Owner struct {
	// Proxy is empty unless the Target came from the template.
	Proxy      string
	InstanceID string
}

// Target is one metrics endpoint. While it is down it keeps its identity and has no figures.
type Target struct {
	// URL is unique among the targets, and fit to print.
	URL      string
	HostPort string
	// Owner is the Instance that the target joins or becomes. Its id defaults to HostPort.
	Owner
	// OtherOwners are further Instances with the same endpoint.
	OtherOwners []Owner
	Labels      Labels
	// Stored marks a target that another program scrapes, and that is read from its store.
	Stored bool `json:",omitzero"`

	Kind Kind
	// Dynamo marks a worker that runs under Dynamo.
	Dynamo bool
	Role   Role
	// Model joins the names with ", " if the page has several. If they are too many for that, it has the first
	// few, and AllModels has them all.
	Model     string
	AllModels []string `json:",omitzero"`
	WorkerID  string
	// MirrorOf is the URL of the target that shows the same engines, as declared by the operator.
	MirrorOf string

	Health Health
	// RestartedAt is when it was last seen to have restarted, or zero.
	RestartedAt time.Time
	EngineFigures
	// Backends are the servers behind a router whose Kind ListsBackends, in the order of their names.
	// They name their Instances only in the router's own Instance.RouterTarget.
	Backends []Backend `json:",omitzero"`
	// Found has FoundIn for the Signals up to QueueTime.
	Found      [firstAdded]string
	addedFound [signalCount - firstAdded]string
	// Vanished lists the Signals that the running process used to report, until their metrics left its page.
	Vanished []Signal
	// Settings are the engine's versions and the settings that affect its speed, by name. A page may gain some
	// after its first request, so an absent one is unknown. The map is shared, so treat it as read-only.
	Settings map[string]string
	// Sought is what is looked for on this Kind. It lacks the Signals that the Kind never has.
	Sought map[Signal]Sought
	// Warnings are sentences about skipped lines, restarts, suspected mirrors and the like.
	Warnings []string
}

// EngineFigures is what one Target measures, or several together.
type EngineFigures struct {
	// Pools has one entry for each engine. A router or a cache process has none.
	Pools []Pool
	// Gauges has Gauge for the Signals up to LMCacheBytes.
	Gauges      Gauges
	addedGauges [firstAddedCounter - firstAdded]Reading
	// Latest lies between the last two scrapes. Minute is the last minute, or as much of it as
	// was seen. New is what no earlier Engines value has held.
	Latest, Minute, New Activity
	// Combined says that hits in CPU memory are counted as GPU hits: the GPU figure is then
	// titled CombinedTitle, and there is no CPU hit figure.
	Combined bool
}

// CombinedTitle names the GPU hit figure of engines that are Combined.
const CombinedTitle = "Combined chip + CPU"

// Pool is one engine: a KV cache and the requests that share it.
type Pool struct {
	// Name is unique within its Target, or within its EngineTotals.
	Name string
	// Rank is the data-parallel rank. It is empty if the engine states none.
	Rank     string
	WorkerID string

	KVUsage, KVCapacity, Running, Waiting Reading
}

// Sought is where an engine shows a Signal.
type Sought struct {
	// Metrics are the names looked for, best first.
	Metrics []string
	// Switch says what makes the engine show them, such as a flag.
	Switch string
}

// Reports reports whether the target's page has the metrics for s.
func (t *Target) Reports(s Signal) bool { return t.FoundIn(s) != "" }

// FoundIn names the metrics that supply a Signal. It is empty if the page has none.
func (t *Target) FoundIn(s Signal) string { return *t.found(s) }

// SetFoundIn records the metrics that supply a Signal.
func (t *Target) SetFoundIn(s Signal, metrics string) { *t.found(s) = metrics }

func (t *Target) found(s Signal) *string {
	if s < firstAdded {
		return &t.Found[s]
	}
	return &t.addedFound[s-firstAdded]
}

// Gauge returns any gauge.
func (f *EngineFigures) Gauge(s Signal) Reading { return *f.gauge(s) }

// SetGauge sets any gauge.
func (f *EngineFigures) SetGauge(s Signal, r Reading) { *f.gauge(s) = r }

func (f *EngineFigures) gauge(s Signal) *Reading {
	if s < firstAdded {
		return &f.Gauges[s]
	}
	return &f.addedGauges[s-firstAdded]
}

// Why explains, in a sentence or two, why the target has no value for s. Targets of one Kind that
// lack s give the same text. It is empty if there is a value.
func (t *Target) Why(s Signal) string {
	switch {
	case t.Health.Down():
		return t.Health.Error
	case !t.Health.Up():
		return "The first scrape has not finished yet."
	case t.reading(s).known:
		return ""
	case t.reading(s).why == Pending:
		return "This needs two scrapes in a row."
	case t.Reports(s):
		return fmt.Sprintf("The last scrape had no usable value for %s.", t.FoundIn(s))
	}
	sought, ok := t.Sought[s]
	if slices.Contains(t.Vanished, s) {
		return fmt.Sprintf("%s: looked for %s. It was on the page earlier, and has vanished.", t.Kind.Title(), strings.Join(sought.Metrics, ", "))
	}
	if !ok {
		return fmt.Sprintf("%s has no metric for this.", t.Kind.Title())
	}
	return strings.TrimSpace(fmt.Sprintf("%s: looked for %s. %s", t.Kind.Title(), strings.Join(sought.Metrics, ", "), sought.Switch))
}

// reading returns a gauge's value, or the last minute's increase of any other Signal.
func (f *EngineFigures) reading(s Signal) Reading {
	if s.IsGauge() {
		return f.Gauge(s)
	}
	return f.Minute.Increase(s)
}

func (t *Target) isRouter() bool { return t.Role == RoleRouter || t.Kind == KindDynamoFrontend }
