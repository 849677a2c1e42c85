package engine

import (
	"slices"
	"strings"

	"servescope/collector/fleet"
)

var sglang = define(adapter{
	kind: fleet.KindSGLang, prefix: "sglang:", serves: true,
	rules: slices.Concat(sglangLoad(), sglangCache(), sglangWork()),
	switches: switchedBy(map[string][]fleet.Signal{
		"SGLang shows it under --enable-metrics, after the first request.": append(
			halves(fleet.HitRate, fleet.GPUHitRate),
			fleet.KVUsage, fleet.KVCapacity, fleet.Running, fleet.Waiting, fleet.PromptTokens, fleet.OutputTokens,
			fleet.RequestsDone, fleet.PromptComputed, fleet.TTFT, fleet.TPOT, fleet.E2E, fleet.QueueTime),
		"SGLang shows it after the first cache hit; --disable-radix-cache turns the cache off.": {fleet.PromptFromGPU},
		"SGLang shows it after the first retraction.":                                           {fleet.Preemptions},
		"Start SGLang with --enable-hierarchical-cache.": append(
			halves(fleet.ExternalHitRate), fleet.CPUKVUsage, fleet.PromptFromCPU, fleet.PromptFromExternal),
		"Start SGLang with --disaggregation-mode.": append(
			halves(fleet.TransferSpeed), fleet.PrefillBootstrapQueue, fleet.PrefillInflightQueue,
			fleet.DecodePreallocQueue, fleet.DecodeTransferQueue),
		"Start SGLang with --speculative-algorithm.": halves(fleet.Acceptance, fleet.AcceptedLength),
	}),
})

func sglangLoad() []rule {
	return []rule{
		measure(fleet.KVUsage, dynamoKVUsage),
		measure(fleet.KVUsage, fraction("sglang:token_usage")),
		measure(fleet.KVUsage, fraction("sglang:full_token_usage")),
		measure(fleet.CPUKVUsage, gauge("sglang:hicache_host_used_tokens").over(gauge("sglang:hicache_host_total_tokens"))),
		measure(fleet.KVCapacity, gauge("sglang:max_total_num_tokens")),
		measure(fleet.Running, gauge("sglang:num_running_reqs")),
		measure(fleet.Waiting, gauge("sglang:num_queue_reqs")),
		measure(fleet.Paused, gauge("sglang:num_retracted_reqs")),
		measure(fleet.PrefillBootstrapQueue, gauge("sglang:num_prefill_bootstrap_queue_reqs")),
		measure(fleet.PrefillInflightQueue, gauge("sglang:num_prefill_inflight_queue_reqs")),
		measure(fleet.DecodePreallocQueue, gauge("sglang:num_decode_prealloc_queue_reqs")),
		measure(fleet.DecodeTransferQueue, gauge("sglang:num_decode_transfer_queue_reqs")),
	}
}

func sglangCache() []rule {
	const cachedTokens = "sglang:cached_tokens"
	var (
		prompt  = counter("sglang:prompt_tokens")
		cached  = counter(cachedTokens)
		host    = counterWhere(cachedTokens, "cache_source", is("host"))
		storage = counterWhere(cachedTokens, "cache_source", func(source string) bool { return strings.HasPrefix(source, "storage") })
		// Older versions name no tier, or call it "total".
		device = cached.minus(host).minus(storage)
		// This covers the last batch only, and reads 0 on an idle engine whatever it has hit.
		lastBatch = fraction("sglang:cache_hit_rate")
	)
	return []rule{
		ratio(fleet.HitRate, cached, prompt),
		readyMade(fleet.HitRate, lastBatch, prompt),
		ratio(fleet.GPUHitRate, device, prompt),
		readyMade(fleet.GPUHitRate, lastBatch, prompt),
		ratio(fleet.ExternalHitRate, host.plus(storage), prompt),
		count(fleet.PromptFromGPU, device),
		count(fleet.PromptFromCPU, host),
		count(fleet.PromptFromExternal, storage),
		count(fleet.PromptComputed, counterWhere("sglang:realtime_tokens", "mode", is("prefill_compute"))),
		count(fleet.PromptComputed, prompt.minus(cached.orZero())),
	}
}

func sglangWork() []rule {
	const speed = "sglang:kv_transfer_speed_gb_s"
	output := counter("sglang:generation_tokens")
	return []rule{
		count(fleet.PromptTokens, counter("sglang:prompt_tokens")),
		count(fleet.OutputTokens, output),
		count(fleet.RequestsDone, counter("sglang:num_requests")),
		count(fleet.Preemptions, counter("sglang:num_retracted_requests")),
		readyMade(fleet.Acceptance, fraction("sglang:spec_accept_rate").unlessZero(), output),
		readyMade(fleet.AcceptedLength, fraction("sglang:spec_accept_length").unlessZero(), output),
		transferSpeeds(speed, sumOf("sglang:kv_transfer_latency_ms").times(constant(1e-3))),
		ratio(fleet.TransferSpeed, fraction(speed).unlessZero().mean().times(constant(1e9)).times(seconds), seconds),
		latency(fleet.TTFT, "sglang:time_to_first_token_seconds"),
		latency(fleet.TPOT, "sglang:inter_token_latency_seconds"),
		latency(fleet.TPOT, "sglang:time_per_output_token_seconds"),
		latency(fleet.E2E, "sglang:e2e_request_latency_seconds"),
		latency(fleet.QueueTime, "sglang:queue_time_seconds"),
	}
}
