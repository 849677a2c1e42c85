package run

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// maxFailures is how many kinds of Failure a summary lists.
const maxFailures = 20

// Summary is one phase in numbers.
type Summary struct {
	// Start is zero if there are only statistics.
	Start  time.Time     `json:"start"`
	Client ClientSummary `json:"client"`
	Server ServerSummary `json:"server"`
}

// ClientSummary is what the load generator saw.
type ClientSummary struct {
	// Requests includes the Errors. The figures below Failures leave them out.
	Requests fleet.Reading `json:"requests"`
	Errors   fleet.Reading `json:"errors"`
	// Failures are the most frequent failures, in falling order.
	Failures []FailureCount `json:"failures"`

	Seconds      fleet.Reading `json:"seconds"`
	InputTokens  fleet.Reading `json:"input_tokens"`
	OutputTokens fleet.Reading `json:"output_tokens"`
	ISL          Stats         `json:"isl"`
	OSL          Stats         `json:"osl"`
	TTFT         Stats         `json:"ttft_ms"`
	TPOT         Stats         `json:"tpot_ms"`
	E2E          Stats         `json:"e2e_ms"`
	// ITL is over the gaps between streamed chunks, where TPOT is over each request's mean time per token.
	ITL Stats `json:"itl_ms"`
	// StatedOutputRate is the tool's own output tokens per second. It is set, with the tool's own Seconds,
	// unless both follow from the span of the requests.
	StatedOutputRate fleet.Reading `json:"stated_output_tokens_per_s"`

	Conversations    fleet.Reading `json:"conversations"`
	SubAgentRequests fleet.Reading `json:"sub_agent_requests"`
	PeakInFlight     fleet.Reading `json:"peak_in_flight"`
}

// FailureCount is how often one Failure happened.
type FailureCount struct {
	Failure Failure `json:"failure"`
	Count   int     `json:"count"`
}

// ServerSummary is what a group of endpoints showed. Usage and shares are 0 to 1.
type ServerSummary struct {
	Engines fleet.Reading `json:"engines"`
	// Merged counts the endpoints that are left out as mirrors.
	Merged int `json:"merged"`
	// Combined means that GPUHitRate includes CPU hits, and is titled fleet.CombinedTitle.
	Combined bool `json:"combined"`

	Seconds      fleet.Reading `json:"seconds"`
	PromptTokens fleet.Reading `json:"prompt_tokens"`
	OutputTokens fleet.Reading `json:"output_tokens"`
	Preemptions  fleet.Reading `json:"preemptions"`
	KVCapacity   fleet.Reading `json:"kv_capacity_tokens"`
	// KVUsage and HitRate aggregate the charted series. Without time slices they have only a Mean.
	KVUsage Stats `json:"kv_usage"`
	HitRate Stats `json:"hit_rate"`
	// These are ratios of the phase's totals.
	GPUHitRate      fleet.Reading `json:"hit_rate_gpu"`
	ExternalHitRate fleet.Reading `json:"hit_rate_external"`
	// These are estimated from the engines' histograms.
	TTFT Stats `json:"ttft_ms"`
	TPOT Stats `json:"tpot_ms"`
}

// Summary summarises the phase. The Scope narrows the server's side only.
func (v *View) Summary(scope fleet.Scope) Summary {
	s := Summary{Start: v.From, Client: v.client()}
	if group := v.Group(scope); group != nil {
		s.Server = v.serverSummary(group)
	}
	return s
}

// clientSummary summarises a phase's requests, and takes the rest from the load generator's summary.
func (d *Data) clientSummary(phase Phase) ClientSummary {
	reported, requests := d.Reported[phase], d.Records(phase)
	if requests.Len() == 0 {
		return reported
	}
	s := requests.digest.Summary
	if reported.Requests.AtLeast(float64(requests.Len() + 1)) {
		return s // the tool's figures are of other requests
	}
	s.ISL, s.OSL, s.TPOT, s.ITL = cmp.Or(s.ISL, reported.ISL), cmp.Or(s.OSL, reported.OSL), cmp.Or(s.TPOT, reported.TPOT), reported.ITL
	s.InputTokens, s.OutputTokens = s.InputTokens.Or(reported.InputTokens), s.OutputTokens.Or(reported.OutputTokens)
	if reported.StatedOutputRate.IsKnown() || !requests.Timed() {
		s.Seconds, s.StatedOutputRate = reported.Seconds, reported.StatedOutputRate
	}
	if d.ErrorsUnknown {
		s.Errors = fleet.Reading{}
	}
	return s
}

// Commonest adds up equal Failures and returns the most frequent.
func Commonest(failures []FailureCount) []FailureCount {
	var distinct []FailureCount
	indexes := map[Failure]int{}
	for _, f := range failures {
		if index, ok := indexes[f.Failure]; ok {
			distinct[index].Count += f.Count
		} else {
			indexes[f.Failure], distinct = len(distinct), append(distinct, f)
		}
	}
	slices.SortStableFunc(distinct, func(a, b FailureCount) int { return cmp.Compare(b.Count, a.Count) })
	return distinct[:min(len(distinct), maxFailures)]
}

func (v *View) serverSummary(g *fleet.EngineGroup) ServerSummary {
	whole := &g.Latest
	// Ratios use totals and not rates, so an endpoint seen for only part of the phase counts in proportion.
	share := func(r fleet.Ratio) fleet.Reading { return r.Of(whole.Increase(r.Part), whole.Increase(r.Whole)) }
	s := ServerSummary{
		Merged: len(g.Members) - g.Targets, Combined: g.OnlyCombined(),
		PromptTokens: whole.Increase(fleet.PromptTokens), OutputTokens: whole.Increase(fleet.OutputTokens),
		Preemptions: whole.Increase(fleet.Preemptions), KVCapacity: g.Gauges[fleet.KVCapacity],
		KVUsage: Stats{Mean: g.Gauges[fleet.KVUsage]}, HitRate: Stats{Mean: share(fleet.HitRate)},
		GPUHitRate: share(fleet.GPUHitRate), ExternalHitRate: share(fleet.ExternalHitRate),
		TTFT: latencyStats(whole, fleet.TTFT), TPOT: latencyStats(whole, fleet.TPOT),
	}
	if g.Engines() > 0 {
		s.Engines = fleet.Known(float64(g.Engines()))
	}
	var seconds fleet.Tally
	for _, e := range v.server.Endpoints {
		seconds.Add(e.Seconds)
	}
	s.Seconds = seconds.Max()
	s.KVUsage = cmp.Or(statsOfPoints(v.points(v.Window(), v.track(g.Scope).column(fleet.KVUsage).At)), s.KVUsage)
	s.HitRate = cmp.Or(statsOfPoints(v.ratio(g.Scope, v.Window(), fleet.HitRate)), s.HitRate)
	return s
}

func latencyStats(a *fleet.Activity, s fleet.Signal) Stats {
	ms := func(q float64) fleet.Reading { return a.Quantile(s, q).Times(1000) }
	return Stats{Mean: a.Mean(s).Times(1000), P50: ms(0.5), P75: ms(0.75), P90: ms(0.9), P95: ms(0.95), P99: ms(0.99), N: a.Increase(s)}
}

// OutputRate returns output tokens per second: the client's figure, else the server's.
func (s Summary) OutputRate() fleet.Reading {
	return s.Client.StatedOutputRate.Or(s.Client.OutputTokens.Over(s.Client.Seconds)).Or(s.Server.OutputTokens.Over(s.Server.Seconds))
}

// InputRate is OutputRate for input tokens.
func (s Summary) InputRate() fleet.Reading {
	return s.Client.InputTokens.Over(s.Client.Seconds).Or(s.Server.PromptTokens.Over(s.Server.Seconds))
}

// Interactivity returns tokens per second per user at p90 TPOT: the client's figure, else the server's.
func (s Summary) Interactivity() fleet.Reading {
	return tokensPerSecond(s.Client.TPOT.P90.Or(s.Server.TPOT.P90))
}

// Report is a run as "import --json" prints it.
type Report struct {
	Kind            string        `json:"kind"`
	URL             string        `json:"url"`
	Name            string        `json:"name"`
	Tool            string        `json:"tool"`
	Requests        fleet.Reading `json:"requests"`
	Errors          fleet.Reading `json:"errors"`
	TTFT            Stats         `json:"ttft_ms"`
	PromptTokens    fleet.Reading `json:"prompt_tokens"`
	OutputTokens    fleet.Reading `json:"output_tokens"`
	Engines         fleet.Reading `json:"engines"`
	KVUsageMean     fleet.Reading `json:"kv_usage_mean"`
	GPUHitRate      fleet.Reading `json:"hit_rate_gpu"`
	ExternalHitRate fleet.Reading `json:"hit_rate_external"`
	Warnings        []string      `json:"warnings,omitempty"`
}

// Report returns the profiling phase of the run whose page is at url.
func (in Info) Report(url string) Report {
	client, server := in.Summary.Client, in.Summary.Server
	warnings := in.Warnings
	if server.Merged > 0 {
		warnings = append(slices.Clone(warnings), fmt.Sprintf(
			"Endpoints that show the same engines as another are not counted: %d. If they are replicas, choose \"Count separately\" on the run's page.", server.Merged))
	}
	return Report{
		Kind: "run", URL: url, Name: in.Name, Tool: in.Benchmark.Tool.Name, Requests: client.Requests, Errors: client.Errors, TTFT: client.TTFT,
		PromptTokens: server.PromptTokens.Or(client.InputTokens), OutputTokens: server.OutputTokens.Or(client.OutputTokens),
		Engines: server.Engines, KVUsageMean: server.KVUsage.Mean,
		GPUHitRate: server.GPUHitRate, ExternalHitRate: server.ExternalHitRate, Warnings: warnings,
	}
}
