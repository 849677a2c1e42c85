// Package genaiperf reads genai-perf's summary, as JSON or CSV, and the requests that Perf Analyzer
// recorded for it.
package genaiperf

import (
	"cmp"
	"fmt"
	"io"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"

	"servescope/collector/fleet"
	"servescope/collector/internal/bench"
	"servescope/collector/run"
	"servescope/collector/trace/pyjson"
)

const (
	tool        = "genai-perf"
	summaryJSON = "profile_export_genai_perf.json"
	summaryCSV  = "profile_export_genai_perf.csv"
	records     = "profile_export.json"
)

// Format is up to three files for each run.
var Format = bench.Format{
	Tool: tool, Files: []string{summaryJSON, summaryCSV, records}, Detect: detect,
	NewReader: func(requests *bench.Requests) bench.Reader { return &reader{recorded: experiment{requests: requests}} },
}

// AIPerf's CSV has the same tables, with other units.
var ownUnit = regexp.MustCompile(`(?i)request\s+(throughput\s+\(per\s+sec\)|count\s+\(count\))`)

func detect(head *bench.Head) (file, benchmarkID string) {
	switch {
	case head.Has("input_config") && head.Mentions("perf_analyzer", "subcommand", "formatted_model_name"):
		return summaryJSON, ""
	case head.Has("experiments") && head.Mentions("experiment") && head.Mentions("request_inputs", "response_timestamps"):
		return records, ""
	case bench.IsStatisticsCSV(head.Bytes) && ownUnit.Match(head.Bytes):
		return summaryCSV, ""
	}
	return "", ""
}

type reader struct {
	json, csv bench.Statistics
	config    bench.Optional[inputConfig]
	recorded  experiment
	warnings  []string
}

func (r *reader) BenchmarkID() string { return "" }

func (r *reader) Read(file, name string, text io.Reader) (err error) {
	switch file {
	case records:
		return bench.ReadDocument(text, r.recorded.readFile)
	case summaryCSV:
		var warning string
		if r.csv, warning, err = bench.ReadStatisticsCSV(text); warning != "" {
			r.warnings = append(r.warnings, name+": "+warning)
		}
		return err
	}
	r.json = bench.Statistics{}
	return bench.ReadDocument(text, func(d *jsontext.Decoder) error {
		return pyjson.Members(d, func(name string) error {
			if name == "input_config" {
				return r.config.UnmarshalJSONFrom(d)
			}
			return r.json.ReadMember(d, name)
		})
	})
}

func (r *reader) Data() (*run.Data, error) {
	data := &run.Data{Warnings: r.warnings, Incomplete: len(r.warnings) > 0}
	if r.json == nil {
		r.json = r.csv
	}
	summary, requests := r.json.Summary(), r.recorded.requests
	if n := requests.Len(); n > 0 && summary.Requests.IsKnown() && summary.Requests != fleet.Known(float64(n)) {
		data.Warnings = append(data.Warnings, fmt.Sprintf("%s has %d replies with text, and the summary counts %s. The figures are the summary's.",
			records, n, bench.TextOf(summary.Requests)))
	} else if err := requests.MoveTo(data); err != nil {
		return nil, err
	}
	if !summary.Requests.IsKnown() && !summary.E2E.Mean.IsKnown() && data.Records(run.Profiling).Len() == 0 {
		return nil, bench.ErrNoFigures
	}
	data.Reported[run.Profiling], data.ErrorsUnknown = summary, true
	settings := r.config.Value.settings()
	if settings[bench.Concurrency] == "" {
		r.recorded.describe(settings)
	}
	settings.Describe(data)
	if counted, ok := summary.Requests.Get(); ok && settings[bench.RequestLimit].Number().AtLeast(counted+1) {
		data.Incomplete = true
		data.Warnings = append(data.Warnings, fmt.Sprintf("The summary counts only %.0f of the %s requests to send. genai-perf leaves out those that failed or had no text.",
			counted, settings[bench.RequestLimit]))
	}
	data.Benchmark.Tool = run.Tool{Name: tool}
	data.Benchmark.Definitions = run.Definitions{
		TTFT: bench.ToFirstText, TPOT: bench.PerRequest, E2E: bench.ToLastChunk,
		InputTokens: bench.ByClient, OutputTokens: bench.ByClient, Duration: bench.RequestSpan, Percentiles: bench.Interpolated,
	}
	return data, nil
}

type load struct {
	Concurrency bench.Text `json:"concurrency"`
	Rate        bench.Text `json:"request_rate"`
}

type length struct {
	Mean bench.Text `json:"mean"`
}

type inputConfig struct {
	Models   []bench.Text `json:"model_names"`
	Analyzer struct {
		Stimulus    load       `json:"stimulus"`
		Warmup      bench.Text `json:"warmup_request_count"`
		Measurement struct {
			Mode bench.Text `json:"mode"`
			Num  bench.Text `json:"num"`
		} `json:"measurement"`
	} `json:"perf_analyzer"`
	Endpoint bench.Optional[struct {
		Type      bench.Text `json:"type"`
		Streaming bench.Text `json:"streaming"`
	}] `json:"endpoint"`
	Input struct {
		File bench.Text `json:"file"`
		Seed bench.Text `json:"random_seed"`
		ISL  length     `json:"synthetic_tokens"`
		OSL  length     `json:"output_tokens"`
	} `json:"input"`
	Tokenizer bench.Optional[struct {
		Name bench.Text `json:"name"`
	}] `json:"tokenizer"`

	// Earlier versions have the command's flags instead.
	load
	Model     bench.Text `json:"formatted_model_name"`
	Type      bench.Text `json:"endpoint_type"`
	Streaming bench.Text `json:"streaming"`
	File      bench.Text `json:"input_file"`
	Requests  bench.Text `json:"request_count"`
	Warmup    bench.Text `json:"warmup_request_count"`
	Seed      bench.Text `json:"random_seed"`
	ISL       bench.Text `json:"synthetic_input_tokens_mean"`
	OSL       bench.Text `json:"output_tokens_mean"`
}

func (c *inputConfig) settings() bench.Settings {
	s := bench.Settings{
		bench.Model: cmp.Or(bench.List(c.Models), c.Model), bench.Warmup: cmp.Or(c.Analyzer.Warmup, c.Warmup), bench.Seed: cmp.Or(c.Input.Seed, c.Seed),
		bench.API: cmp.Or(c.Endpoint.Value.Type, c.Type), bench.Streaming: cmp.Or(c.Endpoint.Value.Streaming, c.Streaming),
		bench.Tokenizer: c.Tokenizer.Value.Name, bench.Dataset: cmp.Or(c.Input.File, c.File),
		// A length of -1 leaves it to the model.
		bench.OutputLength: bench.TextOf(cmp.Or(c.Input.OSL.Mean, c.OSL).Number()),
	}
	if isl := cmp.Or(c.Input.ISL.Mean, c.ISL); isl != "" && (s[bench.Dataset] == "" || s[bench.Dataset] == ".") {
		s[bench.Dataset], s[bench.InputLength] = bench.Synthetic, isl
	}
	if c.Analyzer.Measurement.Mode == "request_count" {
		c.Requests = c.Analyzer.Measurement.Num
	}
	s[bench.RequestLimit] = bench.TextOf(bench.Positive(c.Requests.Number()))
	stated := cmp.Or(c.Analyzer.Stimulus, c.load)
	s.SetLoad(stated.Concurrency, stated.Rate)
	return s
}
