package handlers

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/a-h/templ"

	"servescope/collector/fleet"
	"servescope/handlers/trend"
	"servescope/views"
)

// targetsPerPage is low because each target lists all its signals.
const targetsPerPage = 16

func (s *server) enginesPage(ctx context.Context, r *request) (templ.Component, error) {
	return s.page(ctx, r, views.EnginesPage, "engines", "targets")
}

func (s *server) enginesPanel(ctx context.Context, r *request) (templ.Component, error) {
	subject, err := s.findSubject(ctx, r)
	if err != nil {
		return nil, err
	}
	trends, err := s.drawTrends(ctx, r, subject, trend.ForEngines(), mediumChart)
	trends.Title, trends.Path, trends.Storage = "Engines: "+subject.Title(), "/engines", s.Storage
	return views.Engines(r.View, subject.Engines(), trends), err
}

// selectTargets returns the targets that the parameters name.
func (s *server) selectTargets(ctx context.Context, r *request, defaultSize int) (*fleet.EngineGroup, views.Paged[*fleet.Target], error) {
	subject, badSubject := s.findSubject(ctx, r)
	page, badPage := r.number("page", 1, 1, math.MaxInt32)
	size, badSize := r.number("limit", defaultSize, 1, maxPageSize)
	if err := cmp.Or(badSubject, badPage, badSize); err != nil {
		return nil, views.Paged[*fleet.Target]{}, err
	}
	group := cmp.Or(subject.Engines(), &fleet.EngineGroup{})
	return group, views.Paged[*fleet.Target]{All: group.MemberList(), Page: page, Size: size}, nil
}

func (s *server) targetsPanel(ctx context.Context, r *request) (templ.Component, error) {
	_, targets, err := s.selectTargets(ctx, r, targetsPerPage)
	if err != nil {
		return nil, err
	}
	urgency := func(t *fleet.Target) int {
		if t.Health.Down() {
			return 2
		}
		return min(len(t.Warnings), 1)
	}
	slices.SortStableFunc(targets.All, func(a, b *fleet.Target) int { return urgency(b) - urgency(a) })
	return views.Targets(r.View, targets.Clamped()), nil
}

type enginesReply struct {
	Totals    totalsJSON   `json:"totals"`
	Total     int          `json:"total"`
	Page      int          `json:"page"`
	Limit     int          `json:"limit"`
	Simulated bool         `json:"simulated"`
	Targets   []targetJSON `json:"targets"`
	// Verdicts has one for each deployment with prefill and decode apart.
	Verdicts []fleet.Verdict `json:"verdicts"`
	// FileError is why the targets file could not be read again.
	FileError *string `json:"targets_file_error"`
}

type totalsJSON struct {
	Engines          int           `json:"engines"`
	Running          fleet.Reading `json:"running"`
	Waiting          fleet.Reading `json:"waiting"`
	KVUsage          fleet.Reading `json:"kv_usage"`
	CPUKVUsage       fleet.Reading `json:"cpu_kv_usage"`
	KVCapacityTokens fleet.Reading `json:"kv_capacity_tokens"`
	HitRate          fleet.Reading `json:"hit_rate"`
	HitRateCombined  bool          `json:"hit_rate_combined"`
	PromptTokensPerS fleet.Reading `json:"prompt_tokens_per_s"`
	OutputTokensPerS fleet.Reading `json:"output_tokens_per_s"`
	PreemptionsPerS  fleet.Reading `json:"preemptions_per_s"`
	Acceptance       fleet.Reading `json:"acceptance"`
	TTFTMs           latencyJSON   `json:"ttft_ms"`
	TPOTMs           latencyJSON   `json:"tpot_ms"`
	E2EMs            latencyJSON   `json:"e2e_ms"`
	QueueMs          latencyJSON   `json:"queue_ms"`

	RequestsPerS        fleet.Reading `json:"requests_per_s"`
	FinishedPerS        fleet.Reading `json:"finished_per_s"`
	FailedPerS          fleet.Reading `json:"failed_per_s"`
	AbortedPerS         fleet.Reading `json:"aborted_per_s"`
	ErrorRate           fleet.Reading `json:"error_rate"`
	TransfersFailedPerS fleet.Reading `json:"transfers_failed_per_s"`
	MigrationsPerS      fleet.Reading `json:"migrations_per_s"`
	Deferred            fleet.Reading `json:"deferred"`
	GrammarQueue        fleet.Reading `json:"grammar_queue"`
	Asleep              fleet.Reading `json:"asleep"`
	ServerCPUCores      fleet.Reading `json:"server_cpu_cores"`
	PrefillPerTokenMs   fleet.Reading `json:"prefill_per_token_ms"`

	StagesMs map[string]fleet.Reading `json:"stages_ms"`
	// Partial has the signals that only some of the targets supply.
	Partial map[string]coverageJSON `json:"partial"`
	// Ranks and Settings are given only for one Instance.
	Ranks    []rankJSON        `json:"ranks,omitzero"`
	Settings map[string]string `json:"settings,omitzero"`
}

type coverageJSON struct {
	Reporting int `json:"reporting"`
	Of        int `json:"of"`
}

type rankJSON struct {
	Name             string        `json:"name"`
	Running          fleet.Reading `json:"running"`
	Waiting          fleet.Reading `json:"waiting"`
	KVUsage          fleet.Reading `json:"kv_usage"`
	KVCapacityTokens fleet.Reading `json:"kv_capacity_tokens"`
}

type latencyJSON struct {
	Mean fleet.Reading `json:"mean"`
	P50  fleet.Reading `json:"p50"`
	P90  fleet.Reading `json:"p90"`
	P99  fleet.Reading `json:"p99"`
}

type targetJSON struct {
	URL        string        `json:"url"`
	Instance   string        `json:"instance"`
	Kind       *string       `json:"kind"`
	Dynamo     bool          `json:"dynamo"`
	Role       *string       `json:"role"`
	Model      *string       `json:"model"`
	MirrorOf   *string       `json:"mirror_of"`
	Up         bool          `json:"up"`
	Error      *string       `json:"error"`
	ScrapeAgeS fleet.Reading `json:"last_scrape_age_s"`
	Warnings   []string      `json:"warnings"`
	// Signals maps each signal that was found to the metrics that supply it.
	Signals  map[string]string `json:"signals"`
	Vanished []string          `json:"vanished_signals"`
	Ranks    []rankJSON        `json:"ranks"`
	Settings map[string]string `json:"settings"`
	Backends []backendJSON     `json:"backends"`
}

func (s *server) enginesJSON(ctx context.Context, r *request) (enginesReply, error) {
	group, targets, err := s.selectTargets(ctx, r, maxPageSize)
	if err != nil {
		return enginesReply{}, err
	}
	reply := enginesReply{
		Totals: describeTotals(group), Total: len(targets.All), Page: targets.Page, Limit: targets.Size,
		Simulated: r.Demo, Targets: []targetJSON{}, FileError: orNull(r.TargetsFile.Health.Error),
		Verdicts: append([]fleet.Verdict{}, r.VerdictsOf(group.Scope)...),
	}
	for _, t := range targets.Shown() {
		described := targetJSON{
			URL: t.URL, Instance: t.InstanceID, Kind: orNull(string(t.Kind)), Dynamo: t.Dynamo, Role: orNull(string(t.Role)),
			Model: orNull(t.Model), MirrorOf: orNull(t.MirrorOf), Up: t.Health.Up(), Error: orNull(t.Health.Error),
			ScrapeAgeS: r.secondsSince(t.Health.ReadAt), Warnings: append([]string{}, t.Warnings...), Signals: map[string]string{},
			Vanished: []string{}, Ranks: describeRanks(t.Pools), Settings: settingsOf(*t), Backends: r.describeBackends(t),
		}
		for _, signal := range t.Vanished {
			described.Vanished = append(described.Vanished, signal.String())
		}
		for _, signal := range fleet.AllSignals() {
			if t.Reports(signal) {
				described.Signals[signal.String()] = t.FoundIn(signal)
			}
		}
		reply.Targets = append(reply.Targets, described)
	}
	return reply, nil
}

func describeTotals(g *fleet.EngineGroup) totalsJSON {
	latency := func(signal fleet.Signal) latencyJSON {
		quantile := func(q float64) fleet.Reading { return g.Minute.Quantile(signal, q).Times(1000) }
		return latencyJSON{g.Minute.Mean(signal).Times(1000), quantile(0.5), quantile(0.9), quantile(0.99)}
	}
	totals := totalsJSON{
		Engines:          g.Engines(),
		Running:          g.Gauges[fleet.Running],
		Waiting:          g.Gauges[fleet.Waiting],
		KVUsage:          g.Gauges[fleet.KVUsage],
		CPUKVUsage:       g.Gauges[fleet.CPUKVUsage],
		KVCapacityTokens: g.Gauges[fleet.KVCapacity],
		HitRate:          g.Minute.Ratio(fleet.HitRate),
		HitRateCombined:  g.Combined,
		PromptTokensPerS: g.Minute.Rate(fleet.PromptTokens),
		OutputTokensPerS: g.Minute.Rate(fleet.OutputTokens),
		PreemptionsPerS:  g.Minute.Rate(fleet.Preemptions),
		Acceptance:       g.Minute.Ratio(fleet.Acceptance),
		TTFTMs:           latency(fleet.TTFT),
		TPOTMs:           latency(fleet.TPOT),
		E2EMs:            latency(fleet.E2E),
		QueueMs:          latency(fleet.QueueTime),

		RequestsPerS:        g.Minute.Rate(fleet.RequestsArrived),
		FinishedPerS:        g.Minute.Rate(fleet.RequestsDone),
		FailedPerS:          g.Minute.Rate(fleet.RequestsFailed),
		AbortedPerS:         g.Minute.Rate(fleet.RequestsAborted),
		ErrorRate:           g.Minute.Ratio(fleet.ErrorRate),
		TransfersFailedPerS: g.Minute.Rate(fleet.TransfersFailed),
		MigrationsPerS:      g.Minute.Rate(fleet.Migrations),
		Deferred:            g.Gauge(fleet.Deferred),
		GrammarQueue:        g.Gauge(fleet.GrammarQueue),
		Asleep:              g.Gauge(fleet.Asleep),
		ServerCPUCores:      g.Minute.Rate(fleet.ServerCPUSeconds),
		PrefillPerTokenMs:   g.Minute.Ratio(fleet.PrefillTimePerToken).Times(1000),

		StagesMs: map[string]fleet.Reading{},
		Partial:  map[string]coverageJSON{},
	}
	for _, stage := range g.Stages() {
		totals.StagesMs[stage.Name] = stage.Seconds.Times(1000)
	}
	for _, signal := range fleet.AllSignals() {
		if reporting, of := g.CoverageOf(signal); reporting > 0 && reporting < of {
			totals.Partial[signal.String()] = coverageJSON{reporting, of}
		}
	}
	if g.Scope.Kind == fleet.InstanceScope {
		totals.Ranks, totals.Settings = describeRanks(g.Pools), settingsOf(g.Members...)
	}
	return totals
}

func describeRanks(pools []fleet.Pool) []rankJSON {
	ranks := make([]rankJSON, len(pools))
	for i, pool := range pools {
		ranks[i] = rankJSON{pool.Name, pool.Running, pool.Waiting, pool.KVUsage, pool.KVCapacity}
	}
	return ranks
}

// settingsOf merges the settings of some targets. Each comes from the first target that has it.
func settingsOf(targets ...fleet.Target) map[string]string {
	settings := map[string]string{}
	for i := range slices.Backward(targets) {
		maps.Copy(settings, targets[i].Settings)
	}
	return settings
}
