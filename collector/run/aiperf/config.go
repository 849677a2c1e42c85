package aiperf

import (
	"cmp"
	"slices"

	"servescope/collector/internal/bench"
	"servescope/collector/run"
)

// inputConfig has the settings that were given. Defaults are left out.
type inputConfig struct {
	Models struct {
		Items []struct {
			Name bench.Text `json:"name"`
		} `json:"items"`
	} `json:"models"`
	Endpoint struct {
		Models       []bench.Text `json:"model_names"`
		Type         bench.Text   `json:"type"`
		Streaming    bench.Text   `json:"streaming"`
		ServerCounts bench.Text   `json:"use_server_token_count"`
	} `json:"endpoint"`
	Phases   []phaseConfig `json:"phases"`
	Datasets bench.Optional[[]struct {
		Type    bench.Text `json:"type"`
		Name    bench.Text `json:"dataset"`
		Path    bench.Text `json:"path"`
		Seed    bench.Text `json:"random_seed"`
		Prompts struct {
			ISL length `json:"isl"`
			OSL length `json:"osl"`
		} `json:"prompts"`
	}] `json:"datasets"`
	Tokenizer struct {
		Name bench.Text `json:"name"`
	} `json:"tokenizer"`

	// Earlier layouts have these in place of Models, Phases and Datasets.
	ModelNames []bench.Text `json:"model_names"`
	Load       struct {
		Concurrency bench.Text `json:"concurrency"`
		Rate        bench.Text `json:"request_rate"`
		Arrivals    bench.Text `json:"arrival_pattern"`
		RateMode    bench.Text `json:"request_rate_mode"`
		Requests    bench.Text `json:"request_count"`
		Seconds     bench.Text `json:"benchmark_duration"`
		Warmup      bench.Text `json:"warmup_request_count"`
	} `json:"loadgen"`
	Input struct {
		File   bench.Text `json:"file"`
		Public bench.Text `json:"public_dataset"`
		Seed   bench.Text `json:"random_seed"`
		Prompt struct {
			ISL length `json:"input_tokens"`
			OSL length `json:"output_tokens"`
		} `json:"prompt"`
	} `json:"input"`
}

type phaseConfig struct {
	Name        bench.Text `json:"name"`
	Kind        bench.Text `json:"kind"`
	Excluded    bench.Text `json:"exclude_from_results"`
	Type        bench.Text `json:"type"`
	Concurrency bench.Text `json:"concurrency"`
	Rate        bench.Text `json:"rate"`
	Requests    bench.Text `json:"requests"`
	Seconds     bench.Text `json:"duration"`
}

func (p phaseConfig) isWarmup() bool {
	return cmp.Or(p.Kind, p.Name) == "warmup" || p.Excluded == "true"
}

// length is a distribution of lengths. Only one with a mean or a fixed value is described.
type length = bench.Optional[struct {
	Mean  bench.Text `json:"mean"`
	Value bench.Text `json:"value"`
}]

func meanOf(l length) bench.Text { return cmp.Or(l.Value.Mean, l.Value.Value) }

func (c *inputConfig) settings() bench.Settings {
	models := slices.Concat(c.Endpoint.Models, c.ModelNames)
	for _, item := range c.Models.Items {
		models = append(models, item.Name)
	}
	// A run of several profiling phases has no single load, and lists theirs.
	each := func(warmup bool, read func(phaseConfig) bench.Text) bench.Text {
		var values []bench.Text
		for _, phase := range c.Phases {
			if phase.isWarmup() == warmup {
				values = append(values, read(phase))
			}
		}
		return bench.List(values)
	}
	requests := func(p phaseConfig) bench.Text { return p.Requests }
	s := bench.Settings{
		bench.Model: bench.List(models), bench.API: c.Endpoint.Type, bench.Streaming: c.Endpoint.Streaming, bench.Tokenizer: c.Tokenizer.Name,
		bench.RequestLimit: cmp.Or(each(false, requests), c.Load.Requests), bench.Warmup: cmp.Or(each(true, requests), c.Load.Warmup),
		bench.TimeLimit: cmp.Or(each(false, func(p phaseConfig) bench.Text { return p.Seconds }), c.Load.Seconds),
		bench.Dataset:   cmp.Or(c.Input.Public, c.Input.File), bench.Seed: c.Input.Seed,
		bench.InputLength: meanOf(c.Input.Prompt.ISL), bench.OutputLength: meanOf(c.Input.Prompt.OSL),
	}
	rate := cmp.Or(each(false, func(p phaseConfig) bench.Text { return p.Rate }), c.Load.Rate)
	s.SetLoad(cmp.Or(each(false, func(p phaseConfig) bench.Text { return p.Concurrency }), c.Load.Concurrency), rate)
	if rate != "" {
		s[bench.Arrivals] = cmp.Or(each(false, func(p phaseConfig) bench.Text { return p.Type }), c.Load.Arrivals, c.Load.RateMode)
	}
	if len(c.Datasets.Value) > 0 {
		d := c.Datasets.Value[0]
		s[bench.Dataset], s[bench.Seed] = cmp.Or(d.Name, d.Path, d.Type), d.Seed
		s[bench.InputLength], s[bench.OutputLength] = meanOf(d.Prompts.ISL), meanOf(d.Prompts.OSL)
	} else if s[bench.Dataset] == "" && s[bench.InputLength] != "" {
		s[bench.Dataset] = bench.Synthetic
	}
	return s
}

// describe says how the run was made and measured.
func (f *Files) describe(data *run.Data) {
	data.Benchmark.ID, data.Benchmark.Tool = f.BenchmarkID(), bench.NewTool("AIPerf", f.version)
	// AIPerf's "inter token latency" is TPOT, and its "inter chunk latency" is ITL.
	data.Benchmark.Definitions = run.Definitions{
		TTFT: bench.ToFirstText, TPOT: bench.PerRequest, ITL: bench.ChunkGap, E2E: bench.ToLastChunk,
		Duration: bench.RequestSpan, Percentiles: bench.Interpolated,
	}
	if f.config == nil {
		return
	}
	settings, counted := f.config.settings(), bench.ByClient
	settings[bench.Seed] = cmp.Or(f.seed, settings[bench.Seed])
	settings.Describe(data)
	if f.config.Endpoint.ServerCounts == "true" {
		counted = bench.ByServer
	}
	data.Benchmark.Definitions.InputTokens, data.Benchmark.Definitions.OutputTokens = counted, counted
}
