package handlers

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"servescope/collector/fleet"
	"servescope/handlers/exposition"
)

var runtimeMetrics = sync.OnceValue(func() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
})

// metrics is servescope's own health and the fleet, for Prometheus. A missing value has no series.
func (s *server) metrics(_ context.Context, r *request) (*document, error) {
	var page exposition.Page
	all := page.Group("servescope_")
	if s.Demo {
		all = all.With("simulated", "true")
	}
	all.With("version", s.Version).Flag("build_info", "The version of servescope.", true)
	all.Add("snapshot_timestamp_seconds", "When the sources were last joined.", unixSeconds(r.At))
	all.Add("warnings", "Troubles of servescope itself, such as a store that cannot be written.", counted(len(r.Warnings)))
	all.Flag("all_clear", "Whether every source answers and nothing needs attention.", r.AllClear())
	exposeFindings(all, r.Findings)
	exposeAlerts(all.Under("alerts_"), s.Notifier)
	exposeHistory(all, s.History.Status())
	exposeSources(all.Under("source_"), r.Snapshot)
	exposeFleet(all.Under("fleet_"), r.Snapshot)
	for _, m := range r.Models {
		exposeModel(all.Under("model_").With("model", m.Name), m)
	}
	for _, in := range r.Instances {
		exposeInstance(all.Under("instance_").With("instance_id", in.ID, "proxy", in.Proxy), in)
	}

	runtime, err := runtimeMetrics().Gather()
	if err != nil {
		return nil, err
	}
	text, err := page.Text(runtime...)
	return newDocument(exposition.ContentType, text), err
}

func exposeSources(g exposition.Group, s *fleet.Snapshot) {
	// Sources that differ only in their query, which is never printed, share a URL.
	uses := map[string]int{}
	for _, status := range s.Statuses() {
		health := status.Health
		if health.CheckedAt.IsZero() {
			continue
		}
		source, key := g.With("kind", string(status.Kind), "url", status.URL), string(status.Kind)+" "+status.URL
		if uses[key]++; uses[key] > 1 {
			source = source.With("twin", strconv.Itoa(uses[key]))
		}
		source.Flag("up", "Whether the last read succeeded.", health.Up())
		source.Add("last_success_timestamp_seconds", "When a read last succeeded.", unixSeconds(health.ReadAt))
		if health.Took > 0 {
			source.Add("read_duration_seconds", "How long the last read took.", fleet.Known(health.Took.Seconds()))
		}
	}
}

func exposeFleet(g exposition.Group, s *fleet.Snapshot) {
	total := s.Summary
	for i, n := range []int{total.Alive, total.Stale, total.Unknown, total.Gone} {
		state := []fleet.State{fleet.Alive, fleet.Stale, fleet.Unknown, fleet.Gone}[i]
		g.With("state", string(state)).Add("instances", "Instances in each state.", counted(n))
	}
	g.Add("troubled_instances", "Instances with a warning or a critical finding.", counted(total.Troubled))
	g.Add("reporting_instances", "Instances behind the resource figures.", counted(total.Reporting))
	g.Add("reporting_hosts", "Hosts behind the resource figures, each counted once.", counted(total.Hosts))
	exposeLoad(g, total.Inflight.Sum(), total.PendingPrefill.Sum())
	g.Host(total.CPUPct, total.Memory, total.Network, total.RDMA)
	g.Add("gpu_usage_ratio", gpuUsageHelp, total.GPUPct.Times(exposition.PerPercent))
	exposeEngines(g, s.EngineGroup(fleet.WholeFleet))
}

const gpuUsageHelp = "Share of time in which a kernel ran, averaged over GPUs."

func exposeInstance(g exposition.Group, in *fleet.Instance) {
	if in.State == fleet.Gone {
		return
	}
	badges := in.Machine.Badges()
	g.With("model", in.Model, "role", string(in.Role()), "hostname", in.Machine.Hostname, "cpu", badges.CPU, "gpu", badges.GPU, "nic", badges.NIC).
		Flag("info", "What the Instance is and runs on.", true)
	exposeEngines(g, in.Engine)
	if in.Outdated() {
		return
	}
	g.Flag("alive", "Whether the Instance is alive, as opposed to stale.", in.State == fleet.Alive)
	g.Flag("troubled", "Whether it has a warning or a critical finding.", in.Troubled())
	g.Add("report_age_seconds", "Age of its resource report when that was read.", in.Report.AgeS)
	exposeLoad(g, in.Load.Inflight, in.Load.PendingPrefill)
	if !in.Reporting() {
		return
	}
	m := in.Machine
	g.Host(m.CPU.UsagePct, m.Memory, m.Network, m.RDMA)
	g.Add("gpu_usage_ratio", gpuUsageHelp, in.Report.GPUPct.Times(exposition.PerPercent))
	g.Under("gpu_").Memory(in.Report.GPUMemory)
	var heat fleet.Tally
	for _, gpu := range m.GPUs.Devices {
		heat.Add(gpu.TemperatureC)
	}
	g.Add("gpu_max_temperature_celsius", "Temperature of its hottest GPU.", heat.Max())
}

func exposeLoad(g exposition.Group, inflight, pendingPrefill fleet.Reading) {
	g.Add("inflight_requests", "Requests in flight as a Proxy counts them, queued ones included.", inflight)
	g.Add("pending_prefill_requests", "Requests without a first token as a Proxy counts them.", pendingPrefill)
}

// exposedAsDerived are the Signals that are on the page only as a ratio or a stage time.
var exposedAsDerived = []fleet.Signal{
	fleet.RequestsEnded, fleet.PrefillSeconds, fleet.PrefillTokens, fleet.PrefillTime, fleet.DecodeTime, fleet.TransferTime,
}

// exposeEngines gives rates and percentiles of the last minute, since servescope keeps no running totals.
func exposeEngines(g exposition.Group, engines *fleet.EngineGroup) {
	if engines == nil {
		return
	}
	g = g.Under("engine_")
	g.Add("targets", "Endpoints that are scraped.", counted(engines.Targets))
	g.Add("targets_up", "Endpoints that answer.", counted(engines.Up))
	for _, signal := range fleet.AllSignals() {
		switch {
		case slices.Contains(exposedAsDerived, signal):
		case signal.IsUsage():
			g.Add(signal.String()+"_ratio", signal.Title()+", averaged over engines.", engines.Gauge(signal))
		case signal.IsGauge():
			g.Add(signal.String(), signal.Title()+".", engines.Gauge(signal))
		case signal.IsCounter():
			g.Add(signal.String()+"_per_second", signal.Title()+", over the last minute.", engines.Minute.Rate(signal))
		default:
			for _, percentile := range []int{50, 90, 99} {
				g.With("percentile", strconv.Itoa(percentile)).
					Add(signal.String(), signal.Title()+", over the last minute.", engines.Minute.Quantile(signal, float64(percentile)/100))
			}
			g.Add(strings.TrimSuffix(signal.String(), "_seconds")+"_mean_seconds", signal.Title()+", the last minute's mean.", engines.Minute.Mean(signal))
		}
	}
	g.Add("hit_ratio", "Prefix cache hit rate over the last minute.", engines.Minute.Ratio(fleet.HitRate))
	g.Add("error_ratio", "Share of requests that ended in a server error, over the last minute.", engines.Minute.Ratio(fleet.ErrorRate))
	g.Add("prefill_per_token_seconds", "Prefill time for each computed prompt token, over the last minute.", engines.Minute.Ratio(fleet.PrefillTimePerToken))
	for _, stage := range engines.Stages() {
		g.With("stage", stage.Name).Add("stage_seconds", "Mean time that a request spent in a stage, over the last minute.", stage.Seconds)
	}
	if engines.Scope.Kind == fleet.InstanceScope {
		exposeRanksAndSettings(g, engines)
	}
}

func exposeRanksAndSettings(g exposition.Group, engines *fleet.EngineGroup) {
	if len(engines.Pools) > 1 {
		for _, pool := range engines.Pools {
			rank := g.Under("rank_").With("rank", pool.Name)
			rank.Add("running", "Running requests of one data-parallel rank.", pool.Running)
			rank.Add("waiting", "Waiting requests of one data-parallel rank.", pool.Waiting)
			rank.Add("kv_usage_ratio", "KV cache usage of one data-parallel rank.", pool.KVUsage)
		}
	}
	if settings := settingsOf(engines.Members...); len(settings) > 0 {
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			g = g.With(name, settings[name])
		}
		g.Flag("settings_info", "The engine's versions, and its settings that affect speed.", true)
	}
}

func counted(n int) fleet.Reading { return fleet.Known(float64(n)) }

func unixSeconds(t time.Time) fleet.Reading {
	if t.IsZero() {
		return fleet.Reading{}
	}
	return fleet.Known(float64(t.UnixMilli()) / 1000)
}
