package run

import (
	"slices"
	"strings"

	"servescope/collector/fleet"
)

// Direction is the way in which a figure improves.
type Direction int8

// The Directions.
const (
	Lower   Direction = -1
	Neither Direction = 0
	Higher  Direction = 1
)

// Metric is a figure by which runs are compared.
type Metric struct {
	// Name is what JSON and conditions call it, so it never changes.
	Name, Title, Unit string
	Better            Direction
	Read              func(Summary) fleet.Reading
	// extra marks one that a comparison has only on request.
	extra bool
}

// CountsRequests reports whether the Metric means something for a run in which every request failed.
func (m Metric) CountsRequests() bool {
	return m.Name == requestsMetric || m.Name == errorsMetric || m.Name == errorRateMetric
}

const (
	requestsMetric, errorsMetric, errorRateMetric = "requests", "errors", "error_rate"
	serverTTFTMetric, serverTPOTMetric            = "server_ttft_p90", "server_tpot_p90"
	interactivityMetric                           = "interactivity"
)

// The client's and the server's latencies have rows of their own, as they time different things.
var metrics = slices.Concat(
	[]Metric{
		{Name: requestsMetric, Title: "Requests", Read: func(s Summary) fleet.Reading { return s.Client.Requests }},
		{Name: errorsMetric, Title: "Errors", Better: Lower, Read: func(s Summary) fleet.Reading { return s.Client.Errors }},
		{Name: errorRateMetric, Title: "Error rate", Unit: "%", Better: Lower, Read: func(s Summary) fleet.Reading { return s.Client.ErrorRate().Times(100) }},
		{Name: "requests_per_s", Title: "Request throughput", Unit: "requests/s", Better: Higher, Read: servedRate},
		{Name: "input_tokens_per_s", Title: "Input throughput", Unit: "tokens/s", Better: Higher, Read: Summary.InputRate},
		{Name: "output_tokens_per_s", Title: "Output throughput", Unit: "tokens/s", Better: Higher, Read: Summary.OutputRate},
		{Name: interactivityMetric, Title: "Interactivity p90", Unit: "tokens/s", Better: Higher, Read: Summary.Interactivity},
	},
	latencyMetrics("TTFT", func(s Summary) Stats { return s.Client.TTFT }),
	latencyMetrics("TPOT", func(s Summary) Stats { return s.Client.TPOT }),
	latencyMetrics("ITL", func(s Summary) Stats { return s.Client.ITL }),
	latencyMetrics("E2E", func(s Summary) Stats { return s.Client.E2E }),
	[]Metric{
		{Name: "isl_mean", Title: "ISL mean", Unit: "tokens", Read: func(s Summary) fleet.Reading { return s.Client.ISL.Mean }},
		{Name: "osl_mean", Title: "OSL mean", Unit: "tokens", Read: func(s Summary) fleet.Reading { return s.Client.OSL.Mean }},
		{Name: "server_ttft_mean", Title: "Server TTFT mean", Unit: "ms", Better: Lower, Read: func(s Summary) fleet.Reading { return s.Server.TTFT.Mean }},
		{Name: serverTTFTMetric, Title: "Server TTFT p90", Unit: "ms", Better: Lower, Read: func(s Summary) fleet.Reading { return s.Server.TTFT.P90 }},
		{Name: "server_tpot_mean", Title: "Server TPOT mean", Unit: "ms", Better: Lower, Read: func(s Summary) fleet.Reading { return s.Server.TPOT.Mean }},
		{Name: serverTPOTMetric, Title: "Server TPOT p90", Unit: "ms", Better: Lower, Read: func(s Summary) fleet.Reading { return s.Server.TPOT.P90 }},
		{Name: "engines", Title: "Engines", Read: func(s Summary) fleet.Reading { return s.Server.Engines }},
		{Name: "kv_usage_mean", Title: "KV usage mean", Unit: "%", Read: func(s Summary) fleet.Reading { return s.Server.KVUsage.Mean.Times(100) }},
		{Name: "hit_rate_gpu", Title: fleet.GPUHitRate.Title, Unit: "%", Better: Higher, Read: func(s Summary) fleet.Reading { return gpuHitPercent(s, false) }},
		{Name: "hit_rate_combined", Title: fleet.CombinedTitle, Unit: "%", Better: Higher, Read: func(s Summary) fleet.Reading { return gpuHitPercent(s, true) }},
		{Name: "hit_rate_external", Title: fleet.ExternalHitRate.Title, Unit: "%", Read: func(s Summary) fleet.Reading { return s.Server.ExternalHitRate.Times(100) }},
		{Name: "preemptions", Title: "Preemptions", Better: Lower, Read: func(s Summary) fleet.Reading { return s.Server.Preemptions }},
	},
)

// Metrics returns every Metric, in the order of a comparison's rows.
func Metrics() []Metric { return slices.Clone(metrics) }

func latencyMetrics(title string, stats func(Summary) Stats) (all []Metric) {
	for _, statistic := range []string{"mean", "p50", "p75", "p90", "p95", "p99"} {
		all = append(all, Metric{
			Name: strings.ToLower(title) + "_" + statistic, Title: title + " " + statistic, Unit: "ms", Better: Lower,
			Read:  func(s Summary) fleet.Reading { return stats(s).Named(statistic) },
			extra: !slices.Contains([]string{"p50", "p90", "p99"}, statistic),
		})
	}
	return all
}

// ErrorRate returns the share of the requests that failed.
func (c ClientSummary) ErrorRate() fleet.Reading { return c.Errors.Over(c.Requests) }

// AllFailed reports whether there were requests, and none succeeded.
func (c ClientSummary) AllFailed() bool { return c.ErrorRate().AtLeast(1) }

// servedRate returns the requests that succeeded in a second.
func servedRate(s Summary) fleet.Reading {
	if !s.Client.Requests.IsKnown() {
		return s.Client.Requests
	}
	return s.Client.Requests.Plus(s.Client.Errors.Times(-1)).Over(s.Client.Seconds)
}

func gpuHitPercent(s Summary, combined bool) fleet.Reading {
	if s.Server.Combined != combined {
		return fleet.Reading{}
	}
	return s.Server.GPUHitRate.Times(100)
}
