package trace

import (
	"cmp"
	"slices"

	"servescope/collector/fleet"
)

// The maximum lengths of a Summary's lists.
const (
	listedNames = 64
	listedRows  = 20
)

// Summarizer reduces Rows to a Summary, keeping only their durations.
type Summarizer struct {
	counts     Summary
	rewards    fleet.Tally
	rows       []RankedRow
	own, calls durations
	sides      map[Side]sideDurations
	phases     map[sidePhase]durations
	names      map[string]durations
	errors     map[string]int
	groups     map[string]*groupEnd
}

type sideDurations struct{ calls, total, unattributed durations }

type sidePhase struct {
	side  Side
	phase Phase
}

// groupEnd records which member of a group ended last, and when the one before it ended.
type groupEnd struct {
	members          int
	last             RankedRow
	done, beforeLast Stamp
}

// NewSummarizer returns an empty Summarizer.
func NewSummarizer() *Summarizer {
	return &Summarizer{
		sides:  map[Side]sideDurations{},
		phases: map[sidePhase]durations{},
		names:  map[string]durations{},
		errors: map[string]int{},
		groups: map[string]*groupEnd{},
	}
}

// Add counts a Row, whose ID must be set.
func (t *Summarizer) Add(row *Row) {
	c := &t.counts
	if c.Rows++; c.Rows == 1 {
		c.Start, c.FirstRow = row.Start, row.ID
	}
	c.FirstRow, c.LastRow = min(c.FirstRow, row.ID), max(c.LastRow, row.ID)
	c.Start, c.End = min(c.Start, row.Start), max(c.End, row.End)
	weight := max(1, row.Weight)
	c.SampledOut += weight - 1
	c.PromptTokens = c.PromptTokens.Plus(row.PromptTokens.Times(float64(weight)))
	c.OutputTokens = c.OutputTokens.Plus(row.OutputTokens.Times(float64(weight)))
	t.rewards.Add(row.Reward)
	ranked := RankedRow{row.ID, row.Name, row.Group, row.Own}
	// A request of which only the failure is known has no duration.
	if len(row.Spans) != 1 || row.Spans[0].Kind != Instant {
		t.rows, t.own = append(t.rows, ranked), t.own.with(row.Own, weight)
	}
	if row.Group != "" {
		t.addMember(ranked, row.Done)
	}
	for _, s := range row.Spans {
		t.addSpan(s, weight)
	}
	if slices.ContainsFunc(row.Spans, showsEviction) {
		c.Evicted += weight
	}
}

// showsEviction detects SGLang's two signs of an eviction: a retract event, or a negative queue_time.
func showsEviction(s Span) bool {
	queued, _ := s.Attrs.Number("queue_time").Get()
	return s.Kind == Instant && s.Name == "retract" || len(s.Phases) > 0 && queued < 0
}

func (t *Summarizer) addMember(member RankedRow, done Stamp) {
	f := t.groups[member.Group]
	if f == nil {
		f = &groupEnd{}
		t.groups[member.Group] = f
	}
	f.members++
	f.beforeLast = max(f.beforeLast, min(f.done, done))
	if done > f.done {
		f.last, f.done = member, done
	}
}

func (t *Summarizer) addSpan(s Span, weight int) {
	c := &t.counts
	c.Attempts = max(c.Attempts, s.Attempt+1)
	switch s.Kind {
	case Closed:
		c.Spans += (1 + s.Folded) * weight
		t.names[s.Family()] = t.names[s.Family()].with(s.Duration(), weight)
	case Open:
		c.Spans += weight
		c.OpenSpans += weight
	case Instant:
		c.Instants += weight
	case OrphanEnd:
		c.OrphanEnds += weight
	}
	if s.Error != "" {
		t.errors[s.Error] += weight
		c.ErrorSpans += weight
	}
	if len(s.Phases) == 0 {
		return
	}
	t.calls = t.calls.with(s.Duration(), weight)
	overruns := false
	for _, a := range s.Breakdown() {
		overruns = overruns || a.Excess > 0
		side := t.sides[a.Side]
		t.sides[a.Side] = sideDurations{side.calls.with(s.Duration(), weight), side.total.with(a.Total, weight), side.unattributed.with(a.Unattributed, weight)}
		for _, share := range a.Shares {
			key := sidePhase{a.Side, share.Phase}
			t.phases[key] = t.phases[key].with(share.Duration, weight)
		}
	}
	if overruns {
		c.Overruns += weight
	}
}

// Summary describes the Rows added so far.
func (t *Summarizer) Summary(origin Origin) Summary {
	s := t.counts
	s.Origin, s.Groups = origin, len(t.groups)
	s.MeanReward, s.Rewarded = t.rewards.Mean(), t.rewards.Reporting
	s.Own, s.Calls = spread(t.own), spread(t.calls)
	for _, side := range sides {
		if lengths, ok := t.sides[side]; ok {
			s.Sides = append(s.Sides, SideSpread{side, spread(lengths.calls), spread(lengths.total), spread(lengths.unattributed)})
		}
		for _, info := range phases {
			if lengths, ok := t.phases[sidePhase{side, info.phase}]; ok {
				s.Phases = append(s.Phases, PhaseSpread{side, info.phase, spread(lengths)})
			}
		}
	}
	for name, lengths := range t.names {
		s.Names = append(s.Names, NameSpread{name, spread(lengths)})
	}
	s.Names = top(s.Names, listedNames, func(a, b NameSpread) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Name, b.Name)) })
	for message, spans := range t.errors {
		s.Errors = append(s.Errors, ErrorCount{message, spans})
	}
	s.Errors = top(s.Errors, listedRows, func(a, b ErrorCount) int { return cmp.Or(b.Spans-a.Spans, cmp.Compare(a.Error, b.Error)) })
	for _, f := range t.groups {
		if f.last.Time = f.done.Sub(f.beforeLast); f.members > 1 && f.last.Time > 0 {
			s.Stragglers = append(s.Stragglers, f.last)
		}
	}
	longest := func(a, b RankedRow) int { return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Row, b.Row)) }
	s.Slowest, s.Stragglers = top(t.rows, listedRows, longest), top(s.Stragglers, listedRows, longest)
	return s
}

func top[T any](all []T, n int, compare func(a, b T) int) []T {
	slices.SortFunc(all, compare)
	return slices.Clone(all[:min(n, len(all))])
}
