package views

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/a-h/templ"

	"servescope/collector/fleet"
	"servescope/collector/trace"
)

// JudgedTrace is a trace's Summary, with its Verdict if it is an import.
type JudgedTrace struct {
	*trace.Summary
	Verdict *fleet.Verdict
}

// TraceTimeline returns the Timeline of a trace, without the fields that come from the URL.
func TraceTimeline(s *trace.Summary) *Timeline {
	path := tracePath(s.ID)
	return &Timeline{Path: path, PathParam: "trace", Noun: rowNoun(s), Summary: s, Export: path + "/perfetto.json", Live: s.ID == trace.LiveID}
}

func tracePath(id string) string { return "/traces/" + id }

func traceTitle(s *trace.Summary) string { return cmp.Or(s.File, "Live requests") }

func rowNoun(s *trace.Summary) string {
	if strings.HasPrefix(s.Format, "slime") {
		return "sample"
	}
	return "request"
}

// traceURL leads to a trace's timeline. A live one is paused at the requests that s covers.
func (v View) traceURL(s *trace.Summary, anchor string, pairs ...string) templ.SafeURL {
	if s.ID == trace.LiveID {
		pairs = append(pairs, "until", rowID(s.LastRow))
	}
	return v.link(tracePath(s.ID), viewerParams, pairs) + templ.SafeURL("#"+anchor)
}

// isHeld reports whether the URL keeps a view of the live requests from following them.
func isHeld(v View, traceID string) bool {
	return traceID == trace.LiveID && (v.Params.Get("until") != "" || v.Params.Get("from") != "")
}

// followURL is the page at path without the parameters that tie it to some of the live requests.
func (v View) followURL(path string, pairs ...string) templ.SafeURL {
	return v.sameURL(path, append(pairs, "until", "", "from", "", "to", "", "at", "", "row", "", "span", "", "page", "")...)
}

func (v View) traceRowURL(s *trace.Summary, row int64) templ.SafeURL {
	return v.traceURL(s, "row-"+rowID(row), "row", rowID(row))
}

// requestURL opens a live request, among those that came before it.
func (v View) requestURL(row int64) templ.SafeURL {
	return v.traceRowURL(&trace.Summary{Origin: trace.Origin{ID: trace.LiveID}, LastRow: row}, row)
}

func traceTiles(s *trace.Summary) []tile {
	noun := rowNoun(s)
	rows := tile{label: strings.ToUpper(noun[:1]) + noun[1:] + "s", value: whole(s.Rows + s.SampledOut), detail: plural(s.Spans, "span", "spans")}
	if s.Groups > 0 {
		rows.detail = plural(s.Groups, "group", "groups") + " · " + rows.detail
	}
	errors := tile{label: "Failed spans", value: whole(s.ErrorSpans), detail: whole(s.OpenSpans) + " never ended"}
	if s.ErrorSpans > 0 {
		errors.shape = "critical"
	}
	tiles := []tile{
		rows,
		{label: "Wall time", value: formatElapsed(s.Wall()), detail: "first start to last end"},
		{label: "Time per " + noun + ", p50", value: formatElapsed(s.Own.P50), detail: "p90 " + formatElapsed(s.Own.P90) + " · p99 " + formatElapsed(s.Own.P99)},
		{label: "Output tokens", value: count(s.OutputTokens).Short(), detail: "prompt: " + count(s.PromptTokens).Text},
	}
	if s.Rewarded > 0 {
		tiles = append(tiles, tile{label: "Mean reward", value: amount(s.MeanReward, 3, "").Short(), detail: fmt.Sprintf("%s of %s have one", whole(s.Rewarded), whole(s.Rows))})
	}
	return append(tiles, errors)
}

// callShare is a Spread's sum in percent of the calls' sum.
func callShare(part, calls trace.Spread) fleet.Reading {
	return fleet.Known(100 * part.SumMs).Over(fleet.Known(calls.SumMs))
}

func sideHeading(s *trace.Summary, side trace.Side) string {
	if side == trace.Single && s.HasPD() {
		return "Without PD"
	}
	return sideTitle(side)
}

func barPercent(share fleet.Reading) string {
	pct, _ := share.Get()
	return svgPercent(min(100, pct))
}

func firstFew[T any](all []T) []T {
	const few = 8
	return all[:min(few, len(all))]
}

// searchFor is as much of a message as fits a URL and a search field.
func searchFor(message string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(message), "\n")
	return strings.TrimSuffix(trace.Clip(line, 200), "…")
}
