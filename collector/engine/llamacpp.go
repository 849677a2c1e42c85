package engine

import "servescope/collector/fleet"

var llamaCpp = define(adapter{
	kind: fleet.KindLlamaCpp, prefix: "llamacpp:", serves: true,
	rules: []rule{
		measure(fleet.Running, gauge("llamacpp:requests_processing")),
		measure(fleet.Waiting, gauge("llamacpp:requests_deferred")),
		// It counts only the prompt tokens that it computed, and nowhere those that were cached.
		count(fleet.PromptTokens, counter("llamacpp:prompt_tokens")),
		count(fleet.PromptComputed, counter("llamacpp:prompt_tokens")),
		count(fleet.OutputTokens, counter("llamacpp:tokens_predicted")),
	},
})
