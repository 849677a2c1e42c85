package handlers

import (
	"context"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/run"
	"servescope/views"
)

// listedRun is the report of import --json, plus the fields that identify a run in a list.
type listedRun struct {
	run.Report
	ID               string        `json:"id"`
	Sweep            *string       `json:"sweep"`
	Model            *string       `json:"model"`
	Concurrency      fleet.Reading `json:"concurrency"`
	RequestsPerS     fleet.Reading `json:"request_rate_per_s"`
	OutputTokensPerS fleet.Reading `json:"output_tokens_per_s"`
	Interactivity    fleet.Reading `json:"interactivity_tokens_per_s"`
	SavedHistory     bool          `json:"saved_history"`
	ImportedAt       time.Time     `json:"imported_at"`
	ComputedAt       time.Time     `json:"computed_at"`
	RebuildError     *string       `json:"rebuild_error"`
}

func (r *request) describeRun(info run.Info) listedRun {
	return listedRun{
		Report: info.Report(r.origin + r.Base + "/runs/" + info.ID), ID: info.ID, Sweep: orNull(info.Sweep),
		Model: orNull(info.Benchmark.Model), Concurrency: info.Benchmark.Concurrency, RequestsPerS: info.Benchmark.RequestRate,
		OutputTokensPerS: info.Summary.OutputRate(), Interactivity: info.Summary.Interactivity(), SavedHistory: info.IsSavedHistory(),
		ImportedAt: info.Imported.UTC(), ComputedAt: info.Computed.UTC(), RebuildError: orNull(info.RebuildError),
	}
}

func (r *request) describeRuns(infos []run.Info) []listedRun {
	runs := make([]listedRun, len(infos))
	for i, info := range infos {
		runs[i] = r.describeRun(info)
	}
	return runs
}

type runsReply struct {
	Total     int         `json:"total"`
	Page      int         `json:"page"`
	Limit     int         `json:"limit"`
	Simulated bool        `json:"simulated"`
	Runs      []listedRun `json:"runs"`
}

func (s *server) runsJSON(ctx context.Context, r *request) (runsReply, error) {
	runs, err := s.listRuns(ctx, r, maxPageSize)
	if err != nil {
		return runsReply{}, err
	}
	return runsReply{len(runs.All), runs.Page, runs.Size, r.Demo, r.describeRuns(runs.Shown())}, nil
}

type runReply struct {
	listedRun
	Simulated bool `json:"simulated"`
	// The phase, worker and role parameters apply to Summary and Endpoints, but not to listedRun. The
	// Verdict depends only on the phase.
	Phase     string         `json:"phase"`
	Verdict   fleet.Verdict  `json:"verdict"`
	Summary   run.Summary    `json:"summary"`
	Endpoints []endpointJSON `json:"endpoints"`
	Offload   *bool          `json:"offload"`
	Files     []fileJSON     `json:"files"`
	// Settings begin with the tool.
	Settings    []run.Parameter `json:"settings"`
	Definitions run.Definitions `json:"definitions"`
}

type endpointJSON struct {
	URL      string  `json:"url"`
	Kind     string  `json:"kind"`
	Role     *string `json:"role"`
	Engines  int     `json:"engines"`
	MirrorOf *string `json:"mirror_of"`
}

type fileJSON struct {
	Name   string `json:"name"`
	Bytes  int64  `json:"size_bytes"`
	SHA256 string `json:"sha256"`
}

func (s *server) runJSON(ctx context.Context, r *request) (runReply, error) {
	r.Params.Set("run", r.lastSegment())
	shown, err := s.findRun(ctx, r)
	if err != nil {
		return runReply{}, err
	}
	reply := runReply{
		listedRun: r.describeRun(shown.Info), Simulated: r.Demo, Phase: shown.Phase.String(), Verdict: shown.Verdict, Summary: shown.Figures,
		Endpoints: []endpointJSON{}, Offload: shown.Settings.Offload, Files: []fileJSON{},
		Settings: shown.Setup(), Definitions: shown.Benchmark.Definitions,
	}
	if group := shown.Shown.Group(shown.Scope); group != nil {
		for _, t := range group.MemberList() {
			reply.Endpoints = append(reply.Endpoints, endpointJSON{t.URL, string(t.Kind), orNull(string(t.Role)), len(t.Pools), orNull(t.MirrorOf)})
		}
	}
	for _, original := range shown.Originals {
		reply.Files = append(reply.Files, fileJSON{original.Name, original.Bytes, original.Hash})
	}
	return reply, nil
}

type comparisonReply struct {
	Simulated bool        `json:"simulated"`
	Runs      []listedRun `json:"runs"`
	views.Compared
}

func (s *server) comparisonJSON(ctx context.Context, r *request) (comparisonReply, error) {
	subject, err := s.findCompared(ctx, r)
	if err != nil {
		return comparisonReply{}, err
	}
	compared, err := s.compare(ctx, r, subject)
	return comparisonReply{r.Demo, r.describeRuns(compared.Runs), compared}, err
}
