package handlers

import (
	"cmp"
	"context"
	"strconv"

	"servescope/collector/fleet"
	"servescope/handlers/exposition"
	"servescope/views"
)

type modelsReply struct {
	Total     int         `json:"total"`
	Page      int         `json:"page"`
	Limit     int         `json:"limit"`
	Simulated bool        `json:"simulated"`
	Models    []modelJSON `json:"models"`
	// Omitted counts the models over the limit, which Total leaves out.
	Omitted int `json:"omitted"`
	// These are the entries of the thresholds file that apply to no model.
	UnmatchedSLOs   []objectiveJSON `json:"unmatched_slos"`
	UnmatchedLimits []string        `json:"unmatched_limits"`
}

type modelJSON struct {
	Model string `json:"model"`
	// Instances counts the listed replicas. Routers are not among them.
	Instances int `json:"instances"`
	Alive     int `json:"alive"`
	Troubled  int `json:"troubled"`
	Unscraped int `json:"unscraped"`
	totalsJSON
	// The true ttft_ms.p90 lies between these bounds of its bucket.
	TTFTP90MinMs fleet.Reading `json:"ttft_p90_min_ms"`
	TTFTP90MaxMs fleet.Reading `json:"ttft_p90_max_ms"`
	// Finding is the worst, if that is a warning or critical.
	Finding  *episodeJSON  `json:"finding"`
	SLOs     []sloJSON     `json:"slos"`
	Capacity *capacityJSON `json:"capacity"`
	// NoCapacity says why Capacity is null.
	NoCapacity *string `json:"capacity_unknown"`
	// Filtered says that labels left out some replicas, which SLOs and Capacity still cover.
	Filtered bool `json:"filtered"`
}

type objectiveJSON struct {
	Pattern *string         `json:"pattern"`
	Signal  fleet.SLOSignal `json:"signal"`
	Seconds fleet.Reading   `json:"seconds"`
	Target  float64         `json:"target"`
}

type sloJSON struct {
	objectiveJSON
	State     fleet.SLOState `json:"state"`
	Why       *string        `json:"why"`
	Reporting int            `json:"reporting"`
	Of        int            `json:"of"`

	// These are over the last WindowS, of which SeenS had data.
	AttainmentMin fleet.Reading `json:"attainment_min"`
	AttainmentMax fleet.Reading `json:"attainment_max"`
	BudgetLeftMin fleet.Reading `json:"budget_left_min"`
	BudgetLeftMax fleet.Reading `json:"budget_left_max"`
	Counted       float64       `json:"counted"`
	WindowS       float64       `json:"window_s"`
	SeenS         float64       `json:"seen_s"`

	// BurnRate is over the long window, and counts only certain misses.
	BurnRate         fleet.Reading `json:"burn_rate"`
	BurnRateMax      fleet.Reading `json:"burn_rate_max"`
	BurnRateShort    fleet.Reading `json:"burn_rate_short"`
	BurnRateShortMax fleet.Reading `json:"burn_rate_short_max"`
	Spenders         []spenderJSON `json:"spenders"`
}

type spenderJSON struct {
	Instance string  `json:"instance"`
	Proxy    *string `json:"proxy"`
	Missed   float64 `json:"missed"`
	Counted  float64 `json:"counted"`
	Share    float64 `json:"share"`
}

type capacityJSON struct {
	RequestsPerS      float64       `json:"requests_per_s"`
	RequestsPerSMin   float64       `json:"min_requests_per_s"`
	RequestsPerSMax   fleet.Reading `json:"max_requests_per_s"`
	Headroom          float64       `json:"headroom"`
	TimesLoadMin      fleet.Reading `json:"times_load_min"`
	TimesLoadMax      fleet.Reading `json:"times_load_max"`
	Replicas          int           `json:"replicas"`
	ReplicasNeeded    fleet.Reading `json:"replicas_needed"`
	ReplicasNeededMin fleet.Reading `json:"replicas_needed_min"`
	ReplicasNeededMax fleet.Reading `json:"replicas_needed_max"`
	PeakRequestsPerS  float64       `json:"peak_requests_per_s"`
	LimitedBy         fleet.Limit   `json:"limited_by"`
	Evidence          string        `json:"evidence"`
}

func modelsJSON(_ context.Context, r *request) (modelsReply, error) {
	models, err := paged(r, r.Models, maxPageSize)
	if err == nil && r.Params.Get("model") != "" {
		var m *fleet.Model
		m, err = findModel(r)
		models.All = []*fleet.Model{m}
	}
	if err != nil {
		return modelsReply{}, err
	}
	reply := modelsReply{
		Total: len(models.All), Page: models.Page, Limit: models.Size, Simulated: r.Demo, Omitted: r.OmittedModels,
		Models: []modelJSON{}, UnmatchedSLOs: []objectiveJSON{}, UnmatchedLimits: append([]string{}, r.Unmatched.Limits...),
	}
	for _, objective := range r.Unmatched.SLOs {
		reply.UnmatchedSLOs = append(reply.UnmatchedSLOs, describeObjective(objective))
	}
	for _, m := range models.Shown() {
		reply.Models = append(reply.Models, r.describeModel(m))
	}
	return reply, nil
}

func (r *request) describeModel(m *fleet.Model) modelJSON {
	described := modelJSON{
		Model: m.Name, Instances: m.Replicas.Listed(), Alive: m.Replicas.Alive, Troubled: m.Replicas.Troubled, Unscraped: m.Unscraped,
		totalsJSON: describeTotals(cmp.Or(m.Engines, &fleet.EngineGroup{})), SLOs: []sloJSON{}, NoCapacity: orNull(m.NoCapacity), Filtered: m.Filtered,
	}
	described.RequestsPerS, described.ErrorRate = m.RequestsPerS(), m.ErrorRate()
	if p90 := m.Minute().Percentile(fleet.TTFT, 0.9); p90.Estimate.IsKnown() {
		described.TTFTP90MinMs, described.TTFTP90MaxMs = fleet.Known(1000*p90.Low), fleet.Known(1000*p90.High)
	}
	if worst := m.Worst(); worst.Severity >= fleet.Warning {
		described.Finding = new(describeEpisode(fleet.Episode{Finding: worst, LastSeen: r.At}, views.CurrentFindings))
	}
	for i := range m.SLOs {
		described.SLOs = append(described.SLOs, describeSLO(&m.SLOs[i]))
	}
	if c := m.Capacity; c != nil {
		least, most := c.TimesLoad()
		described.Capacity = &capacityJSON{
			RequestsPerS: c.RequestsPerS, RequestsPerSMin: c.Least, RequestsPerSMax: c.Most, Headroom: c.Headroom(), TimesLoadMin: least, TimesLoadMax: most,
			Replicas: c.Replicas, ReplicasNeeded: c.ReplicasFor(fleet.Known(c.RequestsPerS)),
			ReplicasNeededMin: c.ReplicasFor(c.Most), ReplicasNeededMax: c.ReplicasFor(fleet.Known(c.Least)),
			PeakRequestsPerS: c.PeakPerS, LimitedBy: c.LimitedBy, Evidence: c.Evidence,
		}
	}
	return described
}

func describeObjective(o fleet.Objective) objectiveJSON {
	described := objectiveJSON{Pattern: orNull(o.Model), Signal: o.Signal, Target: o.Target}
	if o.Signal != fleet.SLOOnErrors {
		described.Seconds = fleet.Known(o.Seconds)
	}
	return described
}

func describeSLO(slo *fleet.SLO) sloJSON {
	described := sloJSON{
		objectiveJSON: describeObjective(slo.Objective), State: slo.State, Why: orNull(slo.Why), Reporting: slo.Reporting, Of: slo.Of,
		AttainmentMin: slo.Budget.Min(), AttainmentMax: slo.Budget.Max(), Counted: slo.Budget.Total, WindowS: slo.Budget.LengthS, SeenS: slo.Budget.SeenS,
		Spenders: []spenderJSON{},
	}
	described.BudgetLeftMin, described.BudgetLeftMax = slo.BudgetLeft()
	described.BurnRate, described.BurnRateMax = slo.Long.Burn(slo.Target)
	described.BurnRateShort, described.BurnRateShortMax = slo.Short.Burn(slo.Target)
	for _, s := range slo.Spenders {
		described.Spenders = append(described.Spenders, spenderJSON{s.Instance.ID, orNull(s.Instance.Proxy), s.Missed, s.Total, s.Share})
	}
	return described
}

func exposeModel(g exposition.Group, m *fleet.Model) {
	g.Add("replicas", "Listed Instances that serve the model, without routers.", counted(m.Replicas.Listed()))
	g.Add("alive_replicas", "Replicas that are alive.", counted(m.Replicas.Alive))
	g.Add("troubled_replicas", "Replicas with a warning or a critical finding.", counted(m.Replicas.Troubled))
	exposeEngines(g, m.Engines)
	for i := range m.SLOs {
		exposeSLO(g.Under("slo_"), &m.SLOs[i])
	}
	if c := m.Capacity; c != nil {
		exposeBounds(g, "capacity_requests_per_second", "Rate of requests that its replicas can take.", fleet.Known(c.Least), c.Most)
		g.Add("headroom_ratio", "Share of the estimated capacity that is not in use.", fleet.Known(c.Headroom()))
		g.Add("replicas_needed", "Replicas that the peak of the last day needs.", c.ReplicasFor(fleet.Known(c.RequestsPerS)))
	}
}

func exposeSLO(g exposition.Group, slo *fleet.SLO) {
	var seconds string
	if slo.Signal != fleet.SLOOnErrors {
		seconds = strconv.FormatFloat(slo.Seconds, 'f', -1, 64)
	}
	g = g.With("signal", string(slo.Signal), "seconds", seconds, "target", strconv.FormatFloat(slo.Target, 'f', -1, 64))
	g.With("state", string(slo.State)).Flag("info", "The state of an SLO.", true)
	exposeBounds(g, "attainment_ratio", "Share that met the objective, over the budget's window.", slo.Budget.Min(), slo.Budget.Max())
	least, most := slo.BudgetLeft()
	exposeBounds(g, "budget_left_ratio", "Share of the error budget that is left. Negative once it is overspent.", least, most)
	exposeBurn(g.With("window", "short"), slo.Short, slo.Target)
	exposeBurn(g.With("window", "long"), slo.Long, slo.Target)
}

func exposeBurn(g exposition.Group, window fleet.SLOWindow, target float64) {
	least, most := window.Burn(target)
	exposeBounds(g, "burn_rate", "Share that missed the objective, over the share that may.", least, most)
}

func exposeBounds(g exposition.Group, name, help string, least, most fleet.Reading) {
	g.With("bound", "min").Add(name, help, least)
	g.With("bound", "max").Add(name, help, most)
}
