// Package vllm reads what "vllm bench serve" writes with --save-result or --append-result, and what
// benchmark_serving.py wrote before it.
package vllm

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"servescope/collector/fleet"
	"servescope/collector/internal/bench"
	"servescope/collector/run"
)

const tool = "vllm bench serve"

// Format is a JSON object for each run.
var Format = bench.Sweep(tool, matches, bench.SplitValues, read)

func matches(head *bench.Head) bool {
	return head.Has("completed", "duration") && (head.Has("model_id") || head.Has("date", "backend"))
}

// ownField matches what the tool writes. Any other string is the user's, from --metadata.
var ownField = regexp.MustCompile(`^(date|backend|endpoint_type|(model|tokenizer)_id|num_prompts|best_of|request_rate|burstiness|max_concurrency|` +
	`duration|completed|failed|rtfx|max_output_tokens_per_s|max_concurrent_requests|run_number|(total|probe|spec_decode|diffusion)_\w+|\w+_(throughput|goodput):?|.+_ms)$`)

var apis = map[bench.Text]bench.Text{"vllm": bench.Completions, "openai": bench.Completions, "openai-chat": bench.Chat}

func read(d *jsontext.Decoder, requests *bench.Requests) (*run.Data, error) {
	result, err := bench.ReadServing(d, func(string) error { return d.SkipValue() })
	if err != nil {
		return nil, err
	}
	// The date is the client's local time when it saved the file. Its zone is not stated.
	end, _ := time.Parse("20060102-150405", string(result.Fields["date"]))
	data, err := result.Data("e2el", end, requests)
	if err != nil {
		return nil, err
	}
	settingsOf(result).Describe(data)
	data.Benchmark.Tool = run.Tool{Name: tool}
	data.Benchmark.Definitions = run.Definitions{
		TTFT: bench.ToFirstChunk, TPOT: bench.PerRequest, ITL: bench.ChunkGap, E2E: bench.ToLastChunk,
		InputTokens: bench.ByEither, OutputTokens: bench.ByServer, Duration: bench.WallClock, Percentiles: bench.Interpolated,
	}
	return data, nil
}

func settingsOf(result *bench.Serving) bench.Settings {
	fields := result.Fields
	backend := cmp.Or(fields["backend"], fields["endpoint_type"])
	s := bench.Settings{
		bench.Model: fields["model_id"], bench.Tokenizer: fields["tokenizer_id"], bench.RequestLimit: fields["num_prompts"],
		bench.API: cmp.Or(apis[backend], backend),
	}
	s.SetLoad(result.Load())
	switch burstiness := fields["burstiness"]; {
	case fields["ramp_up_strategy"] != "":
		s[bench.RequestRate] = fields["ramp_up_start_rps"] + " to " + fields["ramp_up_end_rps"]
	case !s[bench.RequestRate].Number().IsKnown():
	case burstiness == "" || burstiness.Number() == fleet.Known(1):
		s[bench.Arrivals] = bench.Poisson
	case burstiness == "Infinity":
		s[bench.Arrivals] = bench.Constant
	default:
		s[bench.Arrivals] = "gamma, burstiness " + burstiness
	}
	names := result.Labels
	if fields["run_number"] != "" { // "vllm bench sweep" adds the parameters that it varies, which may be numbers
		names = slices.Collect(maps.Keys(fields))
	}
	for _, name := range names {
		if _, taken := s[name]; !taken && !ownField.MatchString(name) {
			s[name] = fields[name]
		}
	}
	return s
}
