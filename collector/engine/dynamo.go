package engine

import "servescope/collector/fleet"

// What Dynamo adds to the page of any engine that it wraps.
var (
	dynamoKVUsage = fraction("dynamo_component_gpu_cache_usage_percent").
			or(fraction("dynamo_component_kvstats_gpu_cache_usage_percent"))
	dynamoBlocks  = gauge("dynamo_component_total_blocks").or(gauge("dynamo_component_kvstats_total_blocks"))
	dynamoHitRate = fraction("dynamo_component_kv_cache_hit_rate").
			or(fraction("dynamo_component_kvstats_gpu_prefix_cache_hit_rate"))
	// A worker has other endpoints besides "generate", for housekeeping.
	dynamoRequests = counterWhere("dynamo_component_requests", "dynamo_endpoint", is("generate"))
)

// dynamoWorker reads a worker whose engine shows no metrics of its own.
var dynamoWorker = define(adapter{
	kind: fleet.KindDynamoWorker, prefix: "dynamo_component_", serves: true,
	rules: []rule{
		measure(fleet.KVUsage, dynamoKVUsage),
		measure(fleet.Running, gaugeWhere("dynamo_component_inflight_requests", "dynamo_endpoint", "generate")),
		count(fleet.RequestsDone, dynamoRequests),
		readyMade(fleet.HitRate, dynamoHitRate, seconds),
	},
})

var dynamoFrontend = define(adapter{
	kind: fleet.KindDynamoFrontend, prefix: "dynamo_frontend_",
	rules: dynamoFrontendRules(),
	switches: switchedBy(map[string][]fleet.Signal{
		"The frontend shows it after the first request.": append(
			halves(fleet.HitRate), fleet.Running, fleet.Waiting, fleet.PromptTokens, fleet.OutputTokens,
			fleet.RequestsDone, fleet.TTFT, fleet.TPOT, fleet.E2E),
	}),
})

func dynamoFrontendRules() []rule {
	var (
		prompt = sumOf("dynamo_frontend_input_sequence_tokens")
		// Active requests include the queued ones, which have no first token yet.
		active = gauge("dynamo_frontend_active_requests").or(gauge("dynamo_frontend_inflight_requests"))
		queued = gauge("dynamo_frontend_queued_requests")
	)
	return []rule{
		measure(fleet.Running, active.minus(queued)),
		measure(fleet.Running, active),
		measure(fleet.Waiting, queued),
		count(fleet.PromptTokens, prompt),
		count(fleet.OutputTokens, counter("dynamo_frontend_output_tokens")),
		count(fleet.RequestsDone, counter("dynamo_frontend_requests")),
		ratio(fleet.HitRate, sumOf("dynamo_frontend_cached_tokens"), prompt),
		latency(fleet.TTFT, "dynamo_frontend_time_to_first_token_seconds"),
		latency(fleet.TPOT, "dynamo_frontend_inter_token_latency_seconds"),
		latency(fleet.E2E, "dynamo_frontend_request_duration_seconds"),
	}
}
