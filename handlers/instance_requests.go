package handlers

import (
	"cmp"
	"context"
	"slices"

	"github.com/a-h/templ"

	"servescope/collector/archive"
	"servescope/collector/fleet"
	"servescope/views"
	"servescope/views/chart"
)

const (
	requestsShown = 6
	ttftSteps     = 40
)

func (s *server) requestsPanel(ctx context.Context, r *request) (templ.Component, error) {
	in, err := s.findInstance(ctx, r, "id")
	if err != nil {
		return nil, err
	}
	requests, err := s.requestsOf(ctx, r, in)
	return views.InstanceRequests(r.View, requests), err
}

// requestsOf reads the live requests that an Instance served within the page's time range.
func (s *server) requestsOf(ctx context.Context, r *request, in *fleet.Instance) (requests views.Requests, err error) {
	window, badWindow := s.window(r, ttftSteps)
	options, badOptions := r.chartOptions(mediumChart)
	if err := cmp.Or(badWindow, badOptions); err != nil {
		return requests, err
	}
	q := archive.VisitQuery{Names: traceNames(r.Snapshot, in), From: window.From, To: window.To}
	requests.Instance = in.ID
	if kept, err := s.Traces.Kept(ctx); err != nil {
		return requests, err
	} else if kept.SampledUntil.After(q.From) || kept.Since.After(q.From) {
		requests.Kept = kept
	}
	if requests.Recent, err = s.Traces.RecentVisits(ctx, q, requestsShown); err != nil || len(requests.Recent) == 0 {
		return requests, err
	}
	var failures [4]error
	requests.Slowest, failures[0] = s.Traces.SlowestVisits(ctx, q, requestsShown)
	requests.Longest, failures[1] = s.Traces.LongestVisits(ctx, q, requestsShown)
	requests.Failed, failures[2] = s.Traces.FailedVisits(ctx, q, requestsShown)
	if r.Past != nil {
		requests.LastRow, failures[3] = s.Traces.LastVisit(ctx, q)
	}
	if err := cmp.Or(failures[:]...); err != nil {
		return requests, err
	}
	requests.TTFT = views.Trend{Title: "TTFT of traced requests", Empty: []string{"These requests state no time to first token."}}
	if len(requests.Slowest) == 0 || !requests.Slowest[0].TTFTms.IsKnown() {
		return requests, nil
	}
	series, err := s.Traces.TTFT(ctx, q, ttftSteps)
	if err != nil {
		return requests, err
	}
	lines := chart.Lines{From: q.From, To: q.To, Axis: chart.Axis{Unit: "ms"}}
	for _, one := range series {
		lines.Lines = append(lines.Lines, chart.Line{Label: one.Name, Points: one.Points})
	}
	options.Title = requests.TTFT.Title
	svg, err := lines.SVG(options)
	requests.TTFT.SVG = string(svg)
	return requests, err
}

// traceNames are what spans and log lines may call an Instance. Its host counts only if no other
// Instance shares it.
func traceNames(s *fleet.Snapshot, in *fleet.Instance) []string {
	names := []string{in.ID}
	if in.Host == "" {
		return names
	}
	if !slices.ContainsFunc(s.Instances, func(other *fleet.Instance) bool { return other.Host == in.Host && other.Key != in.Key }) {
		names = append(names, in.Host)
	}
	return append(names, in.Address())
}
