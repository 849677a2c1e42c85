package engine

import (
	"slices"

	"servescope/collector/fleet"
)

var vllm = define(adapter{
	kind: fleet.KindVLLM, prefix: "vllm:", serves: true,
	rules: slices.Concat(vllmLoad(), vllmCache(), vllmWork(), lmcacheEmbedded),
	switches: switchedBy(map[string][]fleet.Signal{
		"Start vLLM without --disable-log-stats.": {
			fleet.KVUsage, fleet.KVCapacity, fleet.Running, fleet.Waiting, fleet.PromptTokens, fleet.OutputTokens,
			fleet.RequestsDone, fleet.Preemptions, fleet.TTFT, fleet.TPOT, fleet.E2E, fleet.QueueTime,
		},
		"Most vLLM versions do not report their CPU pool.": {fleet.CPUKVUsage},
		"Start vLLM with --enable-prefix-caching.": append(
			halves(fleet.HitRate, fleet.GPUHitRate), fleet.PromptFromGPU, fleet.PromptComputed),
		"Give vLLM a KV connector with --kv-transfer-config.": append(
			halves(fleet.ExternalHitRate), fleet.PromptFromExternal),
		"Give vLLM the LMCache connector with --kv-transfer-config.": append(
			halves(fleet.LMCacheHitRate), fleet.LMCacheBytes),
		"Give vLLM the NIXL connector with --kv-transfer-config.": halves(fleet.TransferSpeed),
		"Start vLLM with --speculative-config.":                   halves(fleet.Acceptance, fleet.AcceptedLength),
	}),
})

const vllmConfig = "vllm:cache_config_info"

func vllmLoad() []rule {
	return []rule{
		measure(fleet.KVUsage, dynamoKVUsage),
		measure(fleet.KVUsage, fraction("vllm:kv_cache_usage_perc")),
		measure(fleet.KVUsage, fraction("vllm:gpu_cache_usage_perc")),
		measure(fleet.CPUKVUsage, fraction("vllm:cpu_kv_cache_usage_perc")),
		measure(fleet.CPUKVUsage, fraction("vllm:cpu_cache_usage_perc")),
		measure(fleet.KVCapacity, setting(vllmConfig, "kv_cache_size_tokens")),
		measure(fleet.KVCapacity, setting(vllmConfig, "num_gpu_blocks").times(setting(vllmConfig, "block_size"))),
		measure(fleet.Running, gauge("vllm:num_requests_running")),
		measure(fleet.Waiting, gauge("vllm:num_requests_waiting")),
	}
}

// vllmCache prefers the tokens by source to hits over queries: a waiting request is looked up
// again at every step, so under pressure the queries far outnumber the prompts.
func vllmCache() []rule {
	const bySource = "vllm:prompt_tokens_by_source"
	var (
		all      = counter(bySource)
		local    = counterWhere(bySource, "source", is("local_cache_hit"))
		external = counterWhere(bySource, "source", is("external_kv_transfer"))

		hits, queries       = counter("vllm:prefix_cache_hits"), counter("vllm:prefix_cache_queries")
		oldHits, oldQueries = counter("vllm:gpu_prefix_cache_hits"), counter("vllm:gpu_prefix_cache_queries")
		externalHits        = counter("vllm:external_prefix_cache_hits")
		prompt              = counter("vllm:prompt_tokens")
	)
	rules := []rule{
		ratio(fleet.HitRate, local.plus(external), all).unless(vllmCacheIsOff),
		ratio(fleet.GPUHitRate, local, all).unless(vllmCacheIsOff),
		ratio(fleet.ExternalHitRate, external, all),
		ratio(fleet.ExternalHitRate, externalHits, counter("vllm:external_prefix_cache_queries")),

		count(fleet.PromptFromGPU, local),
		count(fleet.PromptFromGPU, hits),
		count(fleet.PromptFromGPU, oldHits),
		count(fleet.PromptFromExternal, external),
		count(fleet.PromptFromExternal, externalHits),
		count(fleet.PromptComputed, counterWhere(bySource, "source", is("local_compute"))),
		count(fleet.PromptComputed, prompt.minus(hits.or(oldHits)).minus(externalHits.orZero())),
	}
	for _, rate := range []fleet.Ratio{fleet.HitRate, fleet.GPUHitRate} {
		rules = append(rules,
			ratio(rate, hits, queries),
			ratio(rate, oldHits, oldQueries),
			readyMade(rate, fraction("vllm:gpu_prefix_cache_hit_rate"), prompt),
		)
	}
	return rules
}

// vllmCacheIsOff holds when nothing is looked up, so that there is no hit rate, not one of 0.
func vllmCacheIsOff(f *frame) bool {
	return slices.ContainsFunc(f.families[metric{vllmConfig, gaugeShape}], func(s sample) bool {
		return s.labels.Get("enable_prefix_caching") == "False"
	})
}

func vllmWork() []rule {
	accepted, steps := counter("vllm:spec_decode_num_accepted_tokens"), counter("vllm:spec_decode_num_drafts")
	return []rule{
		count(fleet.PromptTokens, counter("vllm:prompt_tokens")),
		count(fleet.OutputTokens, counter("vllm:generation_tokens")),
		count(fleet.RequestsDone, counter("vllm:request_success")),
		count(fleet.Preemptions, counter("vllm:num_preemptions")),
		ratio(fleet.Acceptance, accepted, counter("vllm:spec_decode_num_draft_tokens")),
		ratio(fleet.AcceptedLength, accepted.plus(steps), steps),
		ratio(fleet.TransferSpeed, sumOf("vllm:nixl_bytes_transferred"), sumOf("vllm:nixl_xfer_time_seconds")),
		latency(fleet.TTFT, "vllm:time_to_first_token_seconds"),
		latency(fleet.TPOT, "vllm:inter_token_latency_seconds"),
		latency(fleet.TPOT, "vllm:time_per_output_token_seconds"),
		latency(fleet.TPOT, "vllm:request_time_per_output_token_seconds"),
		latency(fleet.E2E, "vllm:e2e_request_latency_seconds"),
		latency(fleet.QueueTime, "vllm:request_queue_time_seconds"),
	}
}
