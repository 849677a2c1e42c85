package handlers

import (
	"cmp"
	"context"
	"math"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/trace"
	"servescope/views"
)

// listedTrace is the report of import --json, plus the fields that identify a trace in a list.
type listedTrace struct {
	trace.Report
	Verdict    *fleet.Verdict `json:"verdict"`
	ID         string         `json:"id"`
	File       *string        `json:"file"`
	Format     *string        `json:"format"`
	Step       fleet.Reading  `json:"step"`
	BeganAt    *time.Time     `json:"began_at"`
	MeanReward fleet.Reading  `json:"mean_reward"`
}

func (r *request) describeTrace(s *trace.Summary) listedTrace {
	listed := listedTrace{
		Report: s.Report(r.origin + r.Base + "/traces/" + s.ID), Verdict: withVerdict(s).Verdict,
		ID: s.ID, File: orNull(s.File), Format: orNull(s.Format), Step: s.Step, MeanReward: s.MeanReward,
	}
	if s.Rows > 0 {
		listed.BeganAt = new(s.Start.Time().UTC())
	}
	return listed
}

type tracesReply struct {
	Total     int           `json:"total"`
	Page      int           `json:"page"`
	Limit     int           `json:"limit"`
	Simulated bool          `json:"simulated"`
	Traces    []listedTrace `json:"traces"`
}

func (s *server) tracesJSON(ctx context.Context, r *request) (tracesReply, error) {
	page, badPage := r.number("page", 1, 1, math.MaxInt32)
	limit, badLimit := r.number("limit", trace.MaxWindow, 1, trace.MaxWindow)
	if err := cmp.Or(badPage, badLimit); err != nil {
		return tracesReply{}, err
	}
	all, err := s.Traces.List(ctx)
	reply := tracesReply{len(all), page, limit, r.Demo, []listedTrace{}}
	for _, summary := range (views.Paged[trace.Summary]{All: all, Page: page, Size: limit}).Shown() {
		reply.Traces = append(reply.Traces, r.describeTrace(&summary))
	}
	return reply, err
}

// traceReply is all that a trace's page says outside its timeline.
type traceReply struct {
	listedTrace
	Simulated    bool               `json:"simulated"`
	SampledOut   int                `json:"sampled_out"`
	PromptTokens fleet.Reading      `json:"prompt_tokens"`
	OutputTokens fleet.Reading      `json:"output_tokens"`
	Own          *spreadJSON        `json:"own"`
	Phases       []phaseJSON        `json:"phases"`
	Slowest      []rankedRowJSON    `json:"slowest"`
	Stragglers   []rankedRowJSON    `json:"stragglers"`
	Errors       []trace.ErrorCount `json:"errors"`
}

type spreadJSON struct {
	Count int     `json:"count"`
	SumMs float64 `json:"sum_ms"`
	P50Ms float64 `json:"p50_ms"`
	P90Ms float64 `json:"p90_ms"`
	P99Ms float64 `json:"p99_ms"`
	MaxMs float64 `json:"max_ms"`
}

func describeSpread(s trace.Spread) spreadJSON {
	return spreadJSON{s.Count, s.SumMs, trace.Ms(s.P50), trace.Ms(s.P90), trace.Ms(s.P99), trace.Ms(s.Max)}
}

type phaseJSON struct {
	Phase  trace.Phase `json:"phase"`
	Side   *string     `json:"side"`
	PartOf *string     `json:"part_of"`
	spreadJSON
}

type rankedRowJSON struct {
	Row    int64   `json:"row"`
	Name   string  `json:"name"`
	Group  *string `json:"group"`
	TimeMs float64 `json:"time_ms"`
}

func describeRankedRows(rows []trace.RankedRow) []rankedRowJSON {
	described := make([]rankedRowJSON, len(rows))
	for i, m := range rows {
		described[i] = rankedRowJSON{m.Row, m.Name, orNull(m.Group), trace.Ms(m.Time)}
	}
	return described
}

func (s *server) traceJSON(ctx context.Context, r *request) (traceReply, error) {
	r.Params.Set("trace", r.lastSegment())
	found, err := s.findTrace(ctx, r)
	if err != nil {
		return traceReply{}, err
	}
	reply := traceReply{
		listedTrace: r.describeTrace(&found.Summary), Simulated: r.Demo, SampledOut: found.SampledOut,
		PromptTokens: found.PromptTokens, OutputTokens: found.OutputTokens,
		Phases: []phaseJSON{}, Slowest: describeRankedRows(found.Slowest), Stragglers: describeRankedRows(found.Stragglers),
		Errors: append([]trace.ErrorCount{}, found.Errors...),
	}
	if found.Own.Count > 0 {
		reply.Own = new(describeSpread(found.Own))
	}
	for _, p := range found.Phases {
		reply.Phases = append(reply.Phases, phaseJSON{p.Phase, orNull(string(p.Side)), orNull(string(p.Phase.Inside())), describeSpread(p.Spread)})
	}
	return reply, nil
}
