package guidellm

import (
	"cmp"
	"math"
	"regexp"
	"strings"

	"servescope/collector/fleet"
	"servescope/collector/internal/bench"
)

// benchmarkSettings are in Config from version 0.4 on, and in the others before it.
type benchmarkSettings struct {
	Config bench.Optional[struct {
		Strategy strategy `json:"strategy"`
		Backend  struct {
			Model     bench.Text `json:"model"`
			Route     bench.Text `json:"request_format"`
			Streaming bench.Text `json:"stream"`
		} `json:"backend"`
		PreferServer bench.Text `json:"prefer_response_metrics"`
	}] `json:"config"`
	Args bench.Optional[struct {
		Strategy strategy   `json:"strategy"`
		Requests bench.Text `json:"max_number"`
		Seconds  bench.Text `json:"max_duration"`
	}] `json:"args"`
	Worker bench.Optional[struct {
		Model bench.Text `json:"backend_model"`
	}] `json:"worker"`
	Loader bench.Optional[struct {
		Data      bench.Text `json:"data"`
		Tokenizer bench.Text `json:"processor"`
	}] `json:"request_loader"`
}

type strategy struct {
	Type    bench.Text `json:"type_"`
	Streams bench.Text `json:"streams"`
	Limit   bench.Text `json:"max_concurrency"`
	Rate    bench.Text `json:"rate"`
}

type reportArgs struct {
	Model     bench.Text `json:"model"`
	Data      bench.Text `json:"data"`
	Tokenizer bench.Text `json:"processor"`
	Requests  bench.Text `json:"max_requests"`
	Seconds   bench.Text `json:"max_seconds"`
	Seed      bench.Text `json:"random_seed"`
}

type reportConfig struct {
	Spec struct {
		Data        bench.Text `json:"data"`
		Constraints []struct {
			Kind    bench.Text `json:"kind"`
			Count   bench.Text `json:"count"`
			Seconds bench.Text `json:"seconds"`
		} `json:"constraints"`
		Tokenizer struct {
			Model bench.Text `json:"model"`
		} `json:"tokenizer"`
		Seed struct {
			Value bench.Text `json:"value"`
		} `json:"seed"`
	} `json:"spec"`
}

// A synthetic dataset is "prompt_tokens=256,output_tokens=128", or the same as JSON.
var (
	promptTokens = regexp.MustCompile(`\bprompt_tokens[\\"' ]*[=:] *(\d+)`)
	outputTokens = regexp.MustCompile(`\boutput_tokens[\\"' ]*[=:] *(\d+)`)
)

func (r *report) settings() bench.Settings {
	b := &r.Benchmarks[0]
	config, old, args, spec := b.Config.Value, b.Args.Value, r.Args.Value, r.Config.Value.Spec
	s := bench.Settings{
		bench.Model:        cmp.Or(config.Backend.Model, args.Model, b.Worker.Value.Model),
		bench.Tokenizer:    cmp.Or(spec.Tokenizer.Model, args.Tokenizer, b.Loader.Value.Tokenizer),
		bench.RequestLimit: cmp.Or(args.Requests, old.Requests), bench.TimeLimit: cmp.Or(args.Seconds, old.Seconds),
		bench.Seed: cmp.Or(spec.Seed.Value, args.Seed), bench.Streaming: config.Backend.Streaming,
		bench.API: bench.Text(strings.TrimSuffix(strings.TrimPrefix(string(config.Backend.Route), "/v1/"), "/completions")),
	}
	for _, limit := range spec.Constraints {
		switch limit.Kind {
		case "max_requests":
			s[bench.RequestLimit] = limit.Count
		case "max_duration":
			s[bench.TimeLimit] = limit.Seconds
		}
	}
	s[bench.Dataset] = cmp.Or(spec.Data, args.Data, b.Loader.Value.Data)
	if data := string(s[bench.Dataset]); promptTokens.MatchString(data) {
		s[bench.Dataset], s[bench.InputLength] = bench.Synthetic, bench.Text(promptTokens.FindStringSubmatch(data)[1])
		if match := outputTokens.FindStringSubmatch(data); match != nil {
			s[bench.OutputLength] = bench.Text(match[1])
		}
	}
	cmp.Or(config.Strategy, old.Strategy).describe(s)
	return s
}

func (st strategy) describe(s bench.Settings) {
	switch st.Type {
	case "synchronous":
		s.SetLoad("1", "")
	case "concurrent":
		s.SetLoad(st.Streams, "")
	case "throughput":
		s.SetLoad(st.Limit, bench.Unlimited)
	case bench.Constant, bench.Poisson:
		// A limit is always stated here, by default a very high one. The rate is the load.
		s.SetLoad("", roundRate(st.Rate))
		if s[bench.Arrivals] = st.Type; st.Limit != "" {
			s[bench.Concurrency] = "at most " + st.Limit
		}
	default:
		s[bench.Arrivals] = st.Type
	}
}

// roundRate keeps two decimals of the rates that a sweep picks, so that people can read and type them.
func roundRate(rate bench.Text) bench.Text {
	if v, _ := rate.Number().Get(); v >= 0.1 {
		return bench.TextOf(fleet.Known(math.Round(v*100) / 100))
	}
	return rate
}
