package views

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"servescope/collector/fleet"
	"servescope/collector/run"
)

func milliseconds(ms fleet.Reading) Figure { return latency(ms.Times(1e-3)) }

// autoDecimals formats with one decimal, or with none from 100 up and for whole counts.
func autoDecimals(r fleet.Reading, unit string) Figure {
	if v, _ := r.Get(); v >= 100 || v == math.Trunc(v) && unit == "" {
		return amount(r, 0, unit)
	}
	return amount(r, 1, unit)
}

func share(r fleet.Reading) Figure { return amount(r.Times(100), 1, "%") }

// tail is the p90 of a latency, or the nearest statistic that the tool saves.
type tail struct {
	statistic string
	ms        fleet.Reading
	all       run.Stats
	// ofServer is set if only the engines have it. The client's includes the network and the router.
	ofServer bool
}

func tailOf(client, server run.Stats) tail {
	for i, stats := range []run.Stats{client, server} {
		for _, statistic := range []string{"p90", "p99", "p50", "mean"} {
			if ms := stats.Named(statistic); ms.IsKnown() {
				return tail{statistic, ms, stats, i > 0}
			}
		}
	}
	return tail{}
}

// mark puts "≈" before a percentile of the engines, which is estimated inside a bucket of their histogram.
func (t tail) mark(f Figure) Figure { return estimate(f, t.ofServer && t.statistic != "mean") }

func estimate(f Figure, estimated bool) Figure {
	if estimated && !f.Missing {
		f.Text = "≈" + f.Text
	}
	return f
}

func (t tail) tokensPerSecond() fleet.Reading { return fleet.Known(1000).Over(t.ms) }

// runTiles returns those that the run has figures for.
func runTiles(s run.Summary) (tiles []tile) {
	add := func(label string, f Figure, detail string) {
		if !f.Missing {
			tiles = append(tiles, tile{label: label, value: f.Text, detail: detail})
		}
	}
	detail := func(before string, f Figure, after string) string {
		if f.Missing {
			return ""
		}
		return before + f.Text + after
	}
	addLatency := func(name string, t tail) {
		beside := "p50"
		if t.ofServer { // of a histogram, only the mean is exact
			name, beside = "Server "+name, "mean"
		}
		var other string
		if beside != t.statistic {
			other = detail(beside+" ", milliseconds(t.all.Named(beside)), "")
		}
		add(name+" "+t.statistic, t.mark(milliseconds(t.ms)), other)
	}

	add("Requests", count(s.Client.Requests), detail("", count(s.Client.Errors), " failed"))
	if len(tiles) > 0 && s.Client.Errors.AtLeast(1) {
		tiles[0].shape = "critical"
	}
	add("Duration", span(s.Client.Seconds.Or(s.Server.Seconds)), "")
	addLatency("TTFT", tailOf(s.Client.TTFT, s.Server.TTFT))
	tpot := tailOf(s.Client.TPOT, s.Server.TPOT)
	add("Interactivity "+tpot.statistic, tpot.mark(autoDecimals(tpot.tokensPerSecond(), "")), "tokens/s per user")
	if !s.Server.Engines.IsKnown() { // there is room for it
		addLatency("E2E", tailOf(s.Client.E2E, run.Stats{}))
	}
	add("Input", count(s.InputRate()), "tokens/s")
	add("Output", autoDecimals(s.OutputRate(), ""), "tokens/s")
	engines, _ := s.Server.Engines.Get()
	add("KV cache usage, mean", share(s.Server.KVUsage.Mean), "over "+plural(int(engines), "engine", "engines"))
	if s.Server.Combined {
		add("Hit rate", share(s.Server.GPUHitRate), fleet.CombinedTitle)
	} else {
		add(fleet.GPUHitRate.Title, share(s.Server.GPUHitRate), cmp.Or(detail("CPU or external ", share(s.Server.ExternalHitRate), ""), "of prompt tokens"))
	}
	return tiles
}

// aggregate is one row of statistics, in its unit.
type aggregate struct {
	title string
	read  func(run.Summary) run.Stats
	scale float64
	// decimals are the same along a row, so that its figures line up.
	decimals int
}

var (
	// comparedAggregates are those that a comparison lists for each run.
	comparedAggregates = []aggregate{
		{"ISL, tokens", func(s run.Summary) run.Stats { return s.Client.ISL }, 1, 0},
		{"OSL, tokens", func(s run.Summary) run.Stats { return s.Client.OSL }, 1, 0},
		{"KV cache usage, %", func(s run.Summary) run.Stats { return s.Server.KVUsage }, 100, 1},
		{"Prefix hit rate, %", func(s run.Summary) run.Stats { return s.Server.HitRate }, 100, 1},
	}
	allAggregates = append([]aggregate{
		{"Client TTFT, ms", func(s run.Summary) run.Stats { return s.Client.TTFT }, 1, 1},
		{"Client TPOT, ms", func(s run.Summary) run.Stats { return s.Client.TPOT }, 1, 1},
		{"Client ITL, ms", func(s run.Summary) run.Stats { return s.Client.ITL }, 1, 1},
		{"Client E2E, ms", func(s run.Summary) run.Stats { return s.Client.E2E }, 1, 1},
		{"Server TTFT, ms", func(s run.Summary) run.Stats { return s.Server.TTFT }, 1, 1},
		{"Server TPOT, ms", func(s run.Summary) run.Stats { return s.Server.TPOT }, 1, 1},
	}, comparedAggregates...)
)

func (a aggregate) has(s run.Summary) bool { return tailOf(a.read(s), run.Stats{}).ms.IsKnown() }

func (a aggregate) figure(s run.Summary, statistic string) Figure {
	if statistic == "n" {
		return count(a.read(s).N)
	}
	inBucket := strings.HasPrefix(a.title, "Server ") && statistic != "mean"
	return estimate(amount(a.read(s).Named(statistic).Times(a.scale), a.decimals, ""), inBucket)
}

// statisticsOf returns the columns of a table of aggregates that have any value.
func statisticsOf(aggregates []aggregate, summaries ...run.Summary) []string {
	return slices.DeleteFunc([]string{"mean", "p50", "p75", "p90", "p99", "n"}, func(statistic string) bool {
		return !slices.ContainsFunc(aggregates, func(a aggregate) bool {
			return slices.ContainsFunc(summaries, func(s run.Summary) bool { return !a.figure(s, statistic).Missing })
		})
	})
}

type total struct {
	title string
	Figure
}

func wideBucket(p fleet.Percentile) Figure { return Figure{Text: p.String(), Missing: !p.Coarse()} }

// totals returns those that the run has.
func (r Run) totals() []total {
	client, server := r.Figures.Client, r.Figures.Server
	all := []total{
		{"Input tokens, client", count(client.InputTokens)},
		{"Input tokens, server", count(server.PromptTokens)},
		{"Output tokens, client", count(client.OutputTokens)},
		{"Output tokens, server", count(server.OutputTokens)},
		{"Most requests in flight", count(client.PeakInFlight)},
	}
	if client.Conversations != client.Requests {
		all = append(all, total{"Conversations", count(client.Conversations)}, total{"Sub-agent requests", count(client.SubAgentRequests)})
	}
	if g := r.Shown.Group(r.Scope); g != nil {
		all = append(all,
			total{"Prompt tokens computed", share(g.Latest.Increase(fleet.PromptComputed).Over(server.PromptTokens))},
			total{"Running, waiting, mean", pair(amount(g.Gauges[fleet.Running], 1, ""), amount(g.Gauges[fleet.Waiting], 1, ""))},
			total{"Server TTFT p90, its bucket", wideBucket(g.Latest.Percentile(fleet.TTFT, 0.9))},
			total{"Server TPOT p90, its bucket", wideBucket(g.Latest.Percentile(fleet.TPOT, 0.9))},
			total{"Queue time, mean", latency(g.Latest.Mean(fleet.QueueTime))},
			total{"Preemptions", count(server.Preemptions)},
			total{"KV capacity", amount(server.KVCapacity, 0, "tokens")},
			total{"CPU pool usage, mean", share(g.Gauges[fleet.CPUKVUsage])},
		)
	}
	return slices.DeleteFunc(all, func(t total) bool { return t.Missing })
}
