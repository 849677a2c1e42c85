package engine

import (
	"slices"

	"servescope/collector/fleet"
)

var tensorRT = define(adapter{
	kind: fleet.KindTensorRT, prefix: "trtllm_", serves: true,
	rules:   slices.Concat(tensorRTLoad(), tensorRTCache(), tensorRTWork()),
	offload: []term{tensorRTHostUsage.mean(), counter("trtllm_kv_cache_offload_bytes")},
	switches: switchedBy(map[string][]fleet.Signal{
		"Set enable_iter_perf_stats: true in TensorRT-LLM's options.": {
			fleet.KVUsage, fleet.KVCapacity, fleet.Running, fleet.Waiting, fleet.Paused,
		},
		"Set enable_iter_perf_stats: true and kv_cache_config.host_cache_size in TensorRT-LLM's options.": {fleet.CPUKVUsage},
		"TensorRT-LLM shows it under return_perf_metrics: true, after the first request.": {
			fleet.PromptTokens, fleet.OutputTokens, fleet.RequestsDone, fleet.PromptComputed,
			fleet.TTFT, fleet.TPOT, fleet.E2E, fleet.QueueTime,
		},
		"Set return_perf_metrics: true and kv_cache_config.enable_block_reuse: true in TensorRT-LLM's options.": append(
			halves(fleet.HitRate, fleet.GPUHitRate), fleet.PromptFromGPU),
		"Set speculative_config in TensorRT-LLM's options.": halves(fleet.Acceptance, fleet.AcceptedLength),
		"Dynamo adds it to disaggregated workers.":          halves(fleet.TransferSpeed),
	}),
})

// tensorRTUnprefixed are the families that the first releases wrote without a prefix.
var tensorRTUnprefixed = map[string]bool{
	"trtllm_request_success":               true,
	"trtllm_time_to_first_token_seconds":   true,
	"trtllm_time_per_output_token_seconds": true,
	"trtllm_e2e_request_latency_seconds":   true,
	"trtllm_request_queue_time_seconds":    true,
}

var (
	tensorRTHostUsage = fraction("trtllm_kv_cache_host_utilization")
	tensorRTBlockSize = fraction("trtllm_kv_cache_tokens_per_block")
)

// tensorRTLoad prefers Dynamo's gauges, which have a series for each rank where the native ones
// show rank 0 alone.
func tensorRTLoad() []rule {
	return []rule{
		measure(fleet.KVUsage, dynamoKVUsage),
		measure(fleet.KVUsage, fraction("trtllm_kv_cache_utilization")),
		measure(fleet.CPUKVUsage, tensorRTHostUsage),
		measure(fleet.KVCapacity, dynamoBlocks.times(tensorRTBlockSize)),
		measure(fleet.KVCapacity, gauge("trtllm_kv_cache_max_blocks").times(tensorRTBlockSize)),
		measure(fleet.Running, gauge("trtllm_num_requests_running")),
		measure(fleet.Waiting, gauge("trtllm_num_requests_waiting")),
		measure(fleet.Paused, gauge("trtllm_num_paused_requests")),
	}
}

func tensorRTCache() []rule {
	var (
		prompt   = counter("trtllm_prompt_tokens")
		cached   = counter("trtllm_prompt_cached_tokens")
		computed = sumOf("trtllm_prefill_batch_tokens")

		// Blocks are turned into tokens where possible, to weigh the same as other engines' hits.
		blockSize = tensorRTBlockSize.mean().or(constant(1))
		reused    = counter("trtllm_kv_cache_reused_blocks").times(blockSize)
		missed    = counter("trtllm_kv_cache_missed_blocks").times(blockSize)
	)
	rules := []rule{
		count(fleet.PromptTokens, prompt),
		count(fleet.PromptTokens, cached.orZero().plus(computed)),
		count(fleet.PromptFromGPU, cached),
		count(fleet.PromptComputed, computed),
		count(fleet.PromptComputed, prompt.minus(cached)),
	}
	for _, rate := range []fleet.Ratio{fleet.HitRate, fleet.GPUHitRate} {
		rules = append(rules,
			ratio(rate, cached, prompt),
			ratio(rate, cached, cached.plus(computed)),
			ratio(rate, reused, reused.plus(missed)),
			readyMade(rate, fraction("trtllm_kv_cache_hit_rate"), prompt),
			readyMade(rate, fraction("trtllm_kv_cache_iter_reuse_rate"), prompt),
			readyMade(rate, dynamoHitRate, prompt),
		)
	}
	return rules
}

func tensorRTWork() []rule {
	output, transferTime := counter("trtllm_generation_tokens"), sumOf("trtllm_kv_transfer_latency_seconds")
	return []rule{
		count(fleet.OutputTokens, output),
		count(fleet.RequestsDone, counter("trtllm_request_success")),
		count(fleet.RequestsDone, dynamoRequests),
		ratio(fleet.Acceptance, counter("trtllm_spec_decode_num_accepted_tokens"), counter("trtllm_spec_decode_num_draft_tokens")),
		readyMade(fleet.AcceptedLength, fraction("trtllm_spec_decode_acceptance_length").unlessZero(), output),
		ratio(fleet.TransferSpeed, sumOf("trtllm_kv_transfer_bytes"), transferTime),
		transferSpeeds("trtllm_kv_transfer_speed_gb_s", transferTime),
		latency(fleet.TTFT, "trtllm_time_to_first_token_seconds"),
		latency(fleet.TPOT, "trtllm_time_per_output_token_seconds"),
		latency(fleet.E2E, "trtllm_e2e_request_latency_seconds"),
		latency(fleet.QueueTime, "trtllm_request_queue_time_seconds"),
	}
}
