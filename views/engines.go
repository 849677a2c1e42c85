package views

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"servescope/collector/fleet"
)

func ratioPercent(r fleet.Reading) Figure { return percent(r.Times(100)) }

// latency writes seconds in the unit that suits them.
func latency(seconds fleet.Reading) Figure {
	if seconds.AtLeast(10) {
		return amount(seconds, 1, "s")
	}
	return amount(seconds.Times(1000), 0, "ms")
}

// perSecond keeps two decimals for a low rate, so that a request a minute does not read as 0.
func perSecond(r fleet.Reading, unit string) Figure {
	switch {
	case r.AtLeast(100) || r == fleet.Known(0):
		return amount(r, 0, unit)
	case r.AtLeast(1):
		return amount(r, 1, unit)
	}
	return amount(r, 2, unit)
}

// millions shortens a count of a million or more, so that it fits a tile.
func millions(r fleet.Reading) Figure {
	if r.AtLeast(1e6) {
		return amount(r.Times(1e-6), 1, "M")
	}
	return count(r)
}

// errorPercent never rounds a rate above zero down to 0.
func errorPercent(r fleet.Reading, unit string) Figure {
	if r.IsKnown() && r != fleet.Known(0) && !r.AtLeast(0.001) {
		return Figure{Text: strings.TrimSpace("<0.1 " + unit)}
	}
	return amount(r.Times(100), 1, unit)
}

// meanLatency keeps a decimal below 10 ms.
func meanLatency(seconds fleet.Reading) Figure {
	if seconds.AtLeast(0.01) {
		return latency(seconds)
	}
	return amount(seconds.Times(1000), 1, "ms")
}

func targetsTile(g *fleet.EngineGroup) tile {
	t := tile{label: "Targets", value: fmt.Sprintf("%s / %s up", whole(g.Up), whole(g.Targets)), detail: plural(g.Engines(), "engine", "engines"), shape: "alive"}
	if g.Up < g.Targets {
		t.shape = "critical"
	}
	if asleep := g.Gauge(fleet.Asleep); asleep.AtLeast(1) {
		t.detail += ", " + count(asleep).Text + " asleep"
	}
	return t
}

func engineTiles(g *fleet.EngineGroup) []tile {
	// figure replaces the detail with the coverage of the first of the signals that is partial.
	figure := func(label string, f Figure, detail string, signals ...fleet.Signal) tile {
		if g.Up == 0 {
			return tile{label: label, value: dash, detail: "no target is up"}
		} else if f.Missing {
			return tile{label: label, value: dash, detail: f.Text}
		}
		for _, signal := range slices.Backward(signals) {
			if reporting, of := g.CoverageOf(signal); reporting > 0 {
				detail = cmp.Or(coverage(reporting, of), detail)
			}
		}
		return tile{label: label, value: f.Text, detail: detail}
	}
	latencyTile := func(name string, signal fleet.Signal) tile {
		// llama.cpp's observations have no bounds, so percentiles would leave them out.
		if slices.ContainsFunc(g.Minute.Histogram(signal).Buckets, func(b fleet.Bucket) bool { return b.Low == 0 && math.IsInf(b.High, 1) }) {
			return figure(name+" mean, 1 min", meanLatency(g.Minute.Mean(signal)), "llama.cpp has no p90", signal)
		}
		return figure(name+" p90, 1 min", percentile(g.Minute.Percentile(signal, 0.9)), "p50 "+percentile(g.Minute.Percentile(signal, 0.5)).Short(), signal)
	}

	tiles := []tile{targetsTile(g)}
	if slices.ContainsFunc(g.MemberList(), func(t *fleet.Target) bool { return len(t.Sought[fleet.RequestsArrived].Metrics) > 0 }) {
		failed := g.Minute.Increase(fleet.RequestsFailed)
		tiles = append(tiles,
			figure("Arriving, 1 min", perSecond(g.Minute.Rate(fleet.RequestsArrived), "/s"), "requests", fleet.RequestsArrived),
			figure("Failed, 1 min", errorPercent(g.Minute.Ratio(fleet.ErrorRate), "%"),
				count(failed).Text+" of "+count(g.Minute.Increase(fleet.RequestsEnded)).Text, fleet.RequestsFailed),
		)
	}
	hits := "all tiers"
	if g.OnlyCombined() {
		hits = fleet.CombinedTitle
	}
	return append(tiles,
		latencyTile("TTFT", fleet.TTFT),
		latencyTile("TPOT", fleet.TPOT),
		figure("Running, waiting", pair(count(g.Gauges[fleet.Running]), count(g.Gauges[fleet.Waiting])), "requests", fleet.Running, fleet.Waiting),
		figure("KV cache usage", ratioPercent(g.Gauges[fleet.KVUsage]), "of "+millions(g.Gauges[fleet.KVCapacity]).Short()+" tokens", fleet.KVUsage),
		figure("Prefix hit rate, 1 min", ratioPercent(g.Minute.Ratio(fleet.HitRate)), hits, fleet.HitQueries),
		figure("Input, 1 min", count(g.Minute.Rate(fleet.PromptTokens)), "tokens/s", fleet.PromptTokens),
		figure("Output, 1 min", count(g.Minute.Rate(fleet.OutputTokens)), "tokens/s", fleet.OutputTokens),
	)
}

// enginesTile is the overview's line on the engines.
func (v View) enginesTile() tile {
	g := v.EngineGroup(fleet.WholeFleet)
	t := targetsTile(g)
	t.label, t.detail = "Engine targets", "TTFT p90 "+percentile(g.Minute.Percentile(fleet.TTFT, 0.9)).Short()
	return t
}

// scopeParams returns the parameters that name a Scope.
func scopeParams(scope fleet.Scope) []string {
	if scope.Kind == fleet.FleetScope {
		return nil
	}
	return []string{string(scope.Kind), scope.Name, "proxy", scope.Proxy}
}

func (v View) enginesURL(scope fleet.Scope) templ.SafeURL {
	return v.pageURL("/engines", scopeParams(scope)...)
}

func (v View) groupsOf(kind fleet.ScopeKind) []*fleet.EngineGroup {
	return slices.DeleteFunc(slices.Clone(v.EngineGroups), func(g *fleet.EngineGroup) bool { return g.Scope.Kind != kind })
}

func kindTitle(t *fleet.Target) Figure {
	if t.Dynamo && t.Kind != fleet.KindDynamoWorker && t.Kind != fleet.KindDynamoFrontend {
		return Figure{Text: t.Kind.Title() + " (Dynamo)"}
	}
	return text(t.Kind.Title(), "not read yet")
}

// engineLine names an Instance's engine, such as "SGLang (Dynamo), decode".
func engineLine(in *fleet.Instance) string {
	line := kindTitle(&in.Engine.Members[0]).Text
	if role := in.Role(); role != "" && role != fleet.RoleBoth && in.RouterTarget() == nil {
		line += ", " + string(role)
	}
	return line
}

// signalsOf splits what is looked for on a target into what is there and what is not.
func signalsOf(t *fleet.Target) (found, missing []fleet.Signal) {
	for _, signal := range fleet.AllSignals() {
		if _, sought := t.Sought[signal]; t.Reports(signal) {
			found = append(found, signal)
		} else if sought && t.Health.Up() {
			missing = append(missing, signal)
		}
	}
	return found, missing
}

// maxRankRows bounds the table of one target's ranks.
const maxRankRows = 256

// ranksSummary gives the spread of a target's ranks, such as "8 ranks: 0 to 117 waiting, KV 45 to 100 %".
func ranksSummary(pools []fleet.Pool) string {
	var waiting, usage fleet.Tally
	for _, pool := range pools {
		waiting.Add(pool.Waiting)
		usage.Add(pool.KVUsage.Times(100))
	}
	spread := func(t fleet.Tally) string {
		return strings.Join(slices.Compact([]string{count(t.Min()).Text, count(t.Max()).Text}), " to ")
	}
	var parts []string
	if waiting.Reporting > 0 {
		parts = append(parts, spread(waiting)+" waiting")
	}
	if usage.Reporting > 0 {
		parts = append(parts, "KV "+spread(usage)+" %")
	}
	return strings.TrimSuffix(whole(len(pools))+" ranks: "+strings.Join(parts, ", "), ": ")
}

// stageFacts gives the mean time that a target's requests spent in each stage that it measures.
func stageFacts(t *fleet.Target) (facts []fleet.Fact) {
	alone := fleet.EngineGroup{Members: []fleet.Target{*t}}
	for _, stage := range alone.StageSplitter()(t.Minute.Mean) {
		if stage.Seconds.IsKnown() {
			facts = append(facts, fleet.Fact{Name: stage.Title, Value: meanLatency(stage.Seconds).Text})
		}
	}
	return facts
}

func inapplicable(trends Trends) []Trend {
	return slices.DeleteFunc(slices.Clone(trends.Charts), func(t Trend) bool { return !t.Inapplicable })
}

func ownerKey(t *fleet.Target) fleet.Key { return fleet.Key{Proxy: t.Proxy, ID: t.InstanceID} }

func settingFacts(settings map[string]string) (facts []fleet.Fact) {
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		facts = append(facts, fleet.Fact{Name: name, Value: settings[name]})
	}
	return facts
}
