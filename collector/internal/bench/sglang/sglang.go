// Package sglang reads the lines that sglang.bench_serving appends to its output file.
package sglang

import (
	"cmp"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"servescope/collector/internal/bench"
	"servescope/collector/run"
)

const tool = "sglang.bench_serving"

// Format is a JSON object for each run.
var Format = bench.Sweep(tool, matches, bench.SplitValues, read)

func matches(head *bench.Head) bool {
	return head.Has("completed", "duration") && (head.Has("total_output_tokens_retokenized") || head.Has("backend", "dataset_name") && !head.Has("date"))
}

// serverInfo is the server's own settings. Behind a router, they are listed by role.
type serverInfo struct {
	Name    bench.Text   `json:"served_model_name"`
	Path    bench.Text   `json:"model_path"`
	Version bench.Text   `json:"version"`
	TP      bench.Text   `json:"tp_size"`
	DP      bench.Text   `json:"dp_size"`
	Decode  []serverInfo `json:"decode"`
}

var apis = map[bench.Text]bench.Text{
	"sglang": "generate", "sglang-native": "generate",
	"sglang-oai": bench.Completions, "vllm": bench.Completions, "lmdeploy": bench.Completions,
	"sglang-oai-chat": bench.Chat, "vllm-chat": bench.Chat, "lmdeploy-chat": bench.Chat,
}

func read(d *jsontext.Decoder, requests *bench.Requests) (*run.Data, error) {
	var server bench.Optional[serverInfo]
	result, err := bench.ReadServing(d, func(name string) error {
		if name == "server_info" {
			return server.UnmarshalJSONFrom(d)
		}
		return d.SkipValue()
	})
	if err != nil {
		return nil, err
	}
	data, err := result.Data("e2e_latency", time.Time{}, requests)
	if err != nil {
		return nil, err
	}
	settings := settingsOf(result, server.Value)
	settings.Describe(data)
	data.Benchmark.Tool = run.Tool{Name: tool}
	definitions := run.Definitions{
		TTFT: bench.ToFirstText, TPOT: bench.PerRequest, ITL: bench.ChunkGap, E2E: bench.ToStreamEnd,
		InputTokens: bench.ByClient, OutputTokens: bench.ByServer, Duration: bench.WallClock, Percentiles: bench.Interpolated,
	}
	if settings[bench.API] == "generate" {
		definitions.ITL = bench.TokenGap
	}
	if data.Records(run.Profiling).Len() > 0 {
		definitions.E2E = bench.ToLastChunk
	}
	data.Benchmark.Definitions = definitions
	return data, nil
}

func settingsOf(result *bench.Serving, server serverInfo) bench.Settings {
	if len(server.Decode) > 0 {
		server = server.Decode[0]
	}
	fields := result.Fields
	s := bench.Settings{
		bench.Model: cmp.Or(server.Name, server.Path), bench.Dataset: fields["dataset_name"], bench.API: cmp.Or(apis[fields["backend"]], fields["backend"]),
		"Tag": fields["tag"], "Server version": server.Version, "Tensor parallel size": server.TP, "Data parallel size": server.DP,
	}
	if s.SetLoad(result.Load()); s[bench.RequestRate].Number().IsKnown() {
		s[bench.Arrivals] = bench.Poisson
	}
	// The lengths of every dataset are written, whichever one was used.
	switch dataset := string(fields["dataset_name"]); {
	case strings.HasPrefix(dataset, "random"):
		s[bench.Dataset], s[bench.InputLength], s[bench.OutputLength] = bench.Synthetic, fields["random_input_len"], fields["random_output_len"]
		s["Shortest length, as a share"] = fields["random_range_ratio"]
	case dataset == "sharegpt":
		s[bench.OutputLength] = fields["sharegpt_output_len"]
	}
	return s
}
