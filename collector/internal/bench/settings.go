package bench

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"servescope/collector/fleet"
	"servescope/collector/input"
	"servescope/collector/run"
	"servescope/collector/trace"
)

// The names of the settings that several tools have.
const (
	Model        = "Model"
	Concurrency  = "Concurrency"
	RequestRate  = "Request rate (1/s)"
	Arrivals     = "Arrivals"
	RequestLimit = "Requests to send"
	TimeLimit    = "Time limit (s)"
	Warmup       = "Warmup requests"
	Dataset      = "Dataset"
	InputLength  = "Input length (tokens)"
	OutputLength = "Output length (tokens)"
	API          = "API"
	Streaming    = "Streaming"
	Tokenizer    = "Tokenizer"
	Seed         = "Seed"
)

// Values that several tools have, under words of their own.
const (
	Unlimited   = "unlimited"
	Synthetic   = "synthetic"
	Poisson     = "poisson"
	Constant    = "constant"
	Chat        = "chat"
	Completions = "completions"
)

const (
	maxSettings     = 64
	maxSettingBytes = 200
)

var settingOrder = []string{
	Model, Concurrency, RequestRate, Arrivals, RequestLimit, TimeLimit, Warmup, Dataset, InputLength, OutputLength, API, Streaming, Tokenizer, Seed,
}

// Settings are a run's settings by name. Empty ones are not stated.
type Settings map[string]Text

// SetLoad sets the concurrency and the request rate. A tool that limits only one leaves the other open.
func (s Settings) SetLoad(concurrency, rate Text) {
	if concurrency != "" || rate != "" {
		s[Concurrency], s[RequestRate] = cmp.Or(concurrency, Unlimited), cmp.Or(rate, Unlimited)
	}
}

// Describe gives a run its Parameters, and the model and the load that they state.
func (s Settings) Describe(data *run.Data) {
	data.Benchmark.Model = printable(string(s[Model]))
	data.Benchmark.Concurrency, data.Benchmark.RequestRate = Positive(s[Concurrency].Number()), Positive(s[RequestRate].Number())
	own := slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(name string) bool { return slices.Contains(settingOrder, name) })
	for _, name := range slices.Concat(settingOrder, own) {
		if value := s[name]; value != "" && len(data.Parameters) < maxSettings {
			data.Parameters = append(data.Parameters, run.Parameter{Name: printable(name), Value: normalise(value)})
		}
	}
}

// floatNotation leaves out other decimals, which may be versions such as 0.10.
var floatNotation = regexp.MustCompile(`^\d+(\.0|(\.\d+)?[eE][+-]\d+)$`)

// normalise writes 8, 8.0 and 8E+00 alike.
func normalise(value Text) string {
	if floatNotation.MatchString(string(value)) {
		value = TextOf(value.Number())
	}
	return printable(string(value))
}

func printable(text string) string { return input.Printable(trace.Clip(text, maxSettingBytes)) }

// TextOf returns a Reading as a setting's value.
func TextOf(r fleet.Reading) Text {
	if v, ok := r.Get(); ok {
		return Text(strconv.FormatFloat(v, 'f', -1, 64))
	}
	return ""
}

// List joins the distinct values of a setting.
func List(values []Text) Text {
	var distinct []string
	for _, value := range values {
		if text := normalise(value); text != "" && len(distinct) < maxSettings && !slices.Contains(distinct, text) {
			distinct = append(distinct, text)
		}
	}
	return Text(strings.Join(distinct, ", "))
}

// NewTool returns a Tool with the version that a file states.
func NewTool(name string, version Text) run.Tool {
	return run.Tool{Name: name, Version: printable(string(version))}
}
