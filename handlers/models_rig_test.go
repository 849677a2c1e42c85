package handlers_test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"

	fake "servescope/collector/cacheroute/cacheroutetest"
)

// served is what a modelReplica does between two scrapes.
type served struct {
	// firstTokens counts the requests by the upper bound of their TTFT's bucket. Each takes its bound's time.
	firstTokens map[float64]float64
	failed      float64
	// tpot defaults to 20 ms. Each request has 100 tokens.
	tpot             float64
	running, waiting float64
	down             bool
}

// modelReplica is a vLLM whose counters move as a test says.
type modelReplica struct {
	mu     sync.Mutex
	model  string
	bounds []float64
	next   served
	totals map[string]float64
	// names, if set, turns its page into that of another program.
	names *strings.Replacer
}

// addReplica lists a replica with these bounds of TTFT.
func (f labelledFleet) addReplica(id, model, labels string, bounds []float64, each served) *modelReplica {
	r := &modelReplica{model: model, bounds: append(slices.Clip(bounds), math.Inf(1)), next: each, totals: map[string]float64{}}
	server := fake.NewServer(f.T)
	server.Handle("/metrics", r)
	f.list(id, server.Address, labels)
	return r
}

// addFrontend lists "front", the Dynamo frontend of the model "chat".
func (f labelledFleet) addFrontend(each served) *modelReplica {
	r := f.addReplica("front", "chat", "", usualBounds, each)
	r.names = strings.NewReplacer("vllm:request_success", "dynamo_frontend_requests", "vllm:", "dynamo_frontend_", `engine="0",model_name`, "model",
		`finished_reason="stop"`, `status="success"`, `finished_reason="error"`, `status="error",error_type="internal"`)
	return r
}

func (r *modelReplica) set(each served) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next = each
}

func (r *modelReplica) restart() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.totals)
}

func (r *modelReplica) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next.down {
		http.Error(w, "down", http.StatusServiceUnavailable)
		return
	}
	var requests float64
	for _, bound := range r.bounds {
		requests += r.next.firstTokens[bound]
		r.totals[fmt.Sprintf(`time_to_first_token_seconds_bucket{L,le="%g"}`, bound)] += requests
		r.totals["time_to_first_token_seconds_sum{L}"] += r.next.firstTokens[bound] * min(bound, 100)
	}
	for series, increase := range map[string]float64{
		"time_to_first_token_seconds_count{L}": requests, "prompt_tokens_total{L}": 200 * requests, "generation_tokens_total{L}": 100 * requests,
		`request_success_total{L,finished_reason="stop"}`: requests, `request_success_total{L,finished_reason="error"}`: r.next.failed,
		`inter_token_latency_seconds_bucket{L,le="0.1"}`: 100 * requests, `inter_token_latency_seconds_bucket{L,le="+Inf"}`: 100 * requests,
		"inter_token_latency_seconds_count{L}": 100 * requests, "inter_token_latency_seconds_sum{L}": 100 * requests * cmp.Or(r.next.tpot, 0.02),
	} {
		r.totals[series] += increase
	}
	r.totals["num_requests_running{L}"], r.totals["num_requests_waiting{L}"], r.totals["kv_cache_usage_perc{L}"] = r.next.running, r.next.waiting, 0.2
	for _, series := range slices.Sorted(maps.Keys(r.totals)) {
		line := strings.Replace(fmt.Sprintf("vllm:%s %g\n", series, r.totals[series]), "{L", fmt.Sprintf(`{engine="0",model_name=%q`, r.model), 1)
		_, _ = cmp.Or(r.names, strings.NewReplacer()).WriteString(w, line)
	}
}

// ofModel is a Proxy's Instance that declares its model.
func ofModel(id, model string) fake.Instance {
	return fake.Instance{ID: id, Edit: func(row fake.Object) { row["capabilities"] = fake.Object{"model": fake.Object{"identifier": model}} }}
}

// modelReply is an entry of /api/v1/models.
type modelReply struct {
	Model            string
	Instances, Alive int
	RequestsPerS     *float64 `json:"requests_per_s"`
	OutputTokensPerS *float64 `json:"output_tokens_per_s"`
	ErrorRate        *float64 `json:"error_rate"`
	Finding          *findingReply
	SLOs             []sloReply
	Capacity         *struct {
		RequestsPerS   *float64 `json:"requests_per_s"`
		Headroom       *float64
		ReplicasNeeded *float64 `json:"replicas_needed"`
		LimitedBy      string   `json:"limited_by"`
	}
	NoCapacity string `json:"capacity_unknown"`
	Filtered   bool
}

type findingReply struct {
	Rule, Severity, Place, Summary, Evidence string
	UnconfirmedSinceS                        float64 `json:"unconfirmed_since_s"`
	Symptoms                                 []struct{ Rule string }
}

type sloReply struct {
	Signal, State, Why string
	Reporting, Of      int
	Counted            *float64
	SeenS              *float64 `json:"seen_s"`
	AttainmentMin      *float64 `json:"attainment_min"`
	AttainmentMax      *float64 `json:"attainment_max"`
	BudgetLeftMin      *float64 `json:"budget_left_min"`
	BudgetLeftMax      *float64 `json:"budget_left_max"`
	BurnRate           *float64 `json:"burn_rate"`
	BurnRateMax        *float64 `json:"burn_rate_max"`
	BurnRateShort      *float64 `json:"burn_rate_short"`
	Spenders           []struct {
		Instance string
		Share    *float64
	}
}

func (c *console) models(query string) []modelReply {
	c.T.Helper()
	var reply struct{ Models []modelReply }
	c.Decode("/api/v1/models?"+query, &reply)
	return reply.Models
}

// model returns the first model, which is the worst.
func (c *console) model() modelReply {
	c.T.Helper()
	return c.models("")[0]
}

// wantWarnings checks the current warnings, each as "rule on place" with any "+slo_burn" that is folded under it.
func (c *console) wantWarnings(want string) []findingReply {
	c.T.Helper()
	var reply struct{ Findings []findingReply }
	c.Decode("/api/v1/findings?severity=warning", &reply)
	var got []string
	for _, found := range reply.Findings {
		text := found.Rule + " on " + found.Place
		for _, symptom := range found.Symptoms {
			if symptom.Rule == "slo_burn" {
				text += " +slo_burn"
			}
		}
		got = append(got, text)
	}
	if text := strings.Join(slices.Sorted(slices.Values(got)), ", "); text != want {
		c.T.Fatalf("at %s, the warnings are %q, want %q: %+v", c.now().Sub(epoch), text, want, reply.Findings)
	}
	return reply.Findings
}

// modelRow returns the overview's row of a model.
func (c *console) modelRow(query, name string) element {
	c.T.Helper()
	rows := c.Page("/fragments/models?own=1&" + query).All(".model")
	i := slices.IndexFunc(rows, func(row element) bool { return row.Attribute("data-model") == name })
	if i < 0 {
		c.T.Fatalf("no row for %q among %d", name, len(rows))
	}
	return rows[i]
}

// column returns one cell of a model's row.
func column(row element, name string) element {
	for _, cell := range row.All("td") {
		if cell.Attribute("data-name") == name {
			return cell
		}
	}
	return element{}
}

// asOf is the parameter for an earlier time.
func asOf(unixSeconds float64) string { return fmt.Sprintf("at=%.0f", unixSeconds) }
