package bench

import (
	"math"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"servescope/collector/fleet"
	"servescope/collector/run"
	"servescope/collector/trace/pyjson"
)

// Statistics is the summary of genai-perf and of its successor AIPerf, by the metrics' current tags.
type Statistics map[string]Statistic

// Statistic is one metric's distribution. A single value, such as a count, is in Avg.
type Statistic struct {
	Unit  Unit   `json:"unit"`
	Avg   Number `json:"avg"`
	P50   Number `json:"p50"`
	P75   Number `json:"p75"`
	P90   Number `json:"p90"`
	P95   Number `json:"p95"`
	P99   Number `json:"p99"`
	Count Number `json:"count"`
}

// tags maps each name of a metric that is read, in a JSON or a CSV of any version, to its tag.
var tags = func() map[string]string {
	tags := map[string]string{
		"ttft": "time_to_first_token", "benchmark_token_count": "total_osl", "num_input_token": "input_sequence_length",
		"num_output_token": "output_sequence_length", "total_input_sequence_length": "total_isl", "total_output_sequence_length": "total_osl",
	}
	for tag := range strings.FieldsSeq(`request_count error_request_count benchmark_duration request_throughput output_token_throughput
		total_isl total_osl input_sequence_length output_sequence_length time_to_first_token inter_token_latency inter_chunk_latency request_latency`) {
		tags[tag] = tag
	}
	return tags
}()

// tagOf returns the tag of "Time to First Token" or of "ttft". It is empty for a metric that is not read.
func tagOf(name string) string { return tags[strings.ToLower(strings.Join(strings.Fields(name), "_"))] }

// ReadMember reads the next value if its name is a metric's, and else skips it.
func (s Statistics) ReadMember(d *jsontext.Decoder, name string) error {
	tag := tagOf(name)
	if tag == "" || d.PeekKind() == 'n' {
		return d.SkipValue()
	}
	var statistic Statistic
	err := json.UnmarshalDecode(d, &statistic)
	s[tag] = statistic
	return err
}

// ReadObject reads an object of metrics.
func (s Statistics) ReadObject(d *jsontext.Decoder) error {
	return pyjson.Members(d, func(name string) error { return s.ReadMember(d, name) })
}

func (s Statistic) stats() run.Stats {
	scale := s.Unit.Milliseconds()
	return run.Stats{
		Mean: s.Avg.Times(scale), P50: s.P50.Times(scale), P75: s.P75.Times(scale), P90: s.P90.Times(scale),
		P95: s.P95.Times(scale), P99: s.P99.Times(scale), N: s.Count.Reading,
	}
}

// Summary returns the figures. Totals that a version leaves out are derived from its means and rates.
func (s Statistics) Summary() run.ClientSummary {
	value := func(tag string) fleet.Reading { return s[tag].Avg.Reading }
	c := run.ClientSummary{
		ISL: s["input_sequence_length"].stats(), OSL: s["output_sequence_length"].stats(), E2E: s["request_latency"].stats(),
		TTFT: s["time_to_first_token"].stats(), TPOT: s["inter_token_latency"].stats(), ITL: s["inter_chunk_latency"].stats(),
		Errors: value("error_request_count"),
	}
	succeeded := value("request_count").Or(c.E2E.N).Or(c.TTFT.N)
	c.Requests = succeeded.Plus(c.Errors)
	c.Seconds = s["benchmark_duration"].stats().Mean.Times(1e-3).Or(succeeded.Over(value("request_throughput")))
	c.InputTokens, c.OutputTokens = value("total_isl").Or(Total(c.ISL.Mean, succeeded)), value("total_osl").Or(Total(c.OSL.Mean, succeeded))
	if !value("total_osl").Over(value("benchmark_duration")).IsKnown() {
		c.StatedOutputRate = value("output_token_throughput")
	}
	return c
}

// Total returns the whole number that a mean was made from.
func Total(mean, count fleet.Reading) fleet.Reading {
	n, counted := count.Get()
	total, known := mean.Times(n).Get()
	if !counted || !known {
		return fleet.Reading{}
	}
	return fleet.Known(math.Round(total))
}
