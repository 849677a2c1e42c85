package trace

import (
	"cmp"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// The maximum lengths of a Summary's lists.
const (
	listedNames = 64
	listedRows  = 20
)

// Summarizer reduces Rows to a Summary, keeping only their durations.
type Summarizer struct {
	counts  Summary
	rewards fleet.Tally
	rows    []RankedRow
	calls   []time.Duration
	sides   map[Side]sideDurations
	phases  map[sidePhase][]time.Duration
	names   map[string][]time.Duration
	errors  map[string]int
	groups  map[string]*groupEnd
}

type sideDurations struct{ calls, total, unattributed []time.Duration }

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
		phases: map[sidePhase][]time.Duration{},
		names:  map[string][]time.Duration{},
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
	c.PromptTokens, c.OutputTokens = c.PromptTokens.Plus(row.PromptTokens), c.OutputTokens.Plus(row.OutputTokens)
	t.rewards.Add(row.Reward)
	ranked := RankedRow{row.ID, row.Name, row.Group, row.Own}
	// A request of which only the failure is known has no duration.
	if len(row.Spans) != 1 || row.Spans[0].Kind != Instant {
		t.rows = append(t.rows, ranked)
	}
	if row.Group != "" {
		t.addMember(ranked, row.Done)
	}
	for _, s := range row.Spans {
		t.addSpan(s)
	}
	if slices.ContainsFunc(row.Spans, showsEviction) {
		c.Evicted++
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

func (t *Summarizer) addSpan(s Span) {
	c := &t.counts
	c.Attempts = max(c.Attempts, s.Attempt+1)
	switch s.Kind {
	case Closed:
		c.Spans += 1 + s.Folded
		t.names[s.Family()] = append(t.names[s.Family()], s.Duration())
	case Open:
		c.Spans++
		c.OpenSpans++
	case Instant:
		c.Instants++
	case OrphanEnd:
		c.OrphanEnds++
	}
	if s.Error != "" {
		t.errors[s.Error]++
		c.ErrorSpans++
	}
	if len(s.Phases) == 0 {
		return
	}
	t.calls = append(t.calls, s.Duration())
	overruns := false
	for _, a := range s.Breakdown() {
		overruns = overruns || a.Excess > 0
		side := t.sides[a.Side]
		t.sides[a.Side] = sideDurations{append(side.calls, s.Duration()), append(side.total, a.Total), append(side.unattributed, a.Unattributed)}
		for _, share := range a.Shares {
			key := sidePhase{a.Side, share.Phase}
			t.phases[key] = append(t.phases[key], share.Duration)
		}
	}
	if overruns {
		c.Overruns++
	}
}

// Summary describes the Rows added so far.
func (t *Summarizer) Summary(origin Origin) Summary {
	s := t.counts
	s.Origin, s.Groups = origin, len(t.groups)
	s.MeanReward, s.Rewarded = t.rewards.Mean(), t.rewards.Reporting
	own := make([]time.Duration, len(t.rows))
	for i, row := range t.rows {
		own[i] = row.Time
	}
	s.Own, s.Calls = spread(own), spread(t.calls)
	for _, side := range sides {
		if lengths, ok := t.sides[side]; ok {
			s.Sides = append(s.Sides, SideSpread{side, spread(lengths.calls), spread(lengths.total), spread(lengths.unattributed)})
		}
		for _, info := range phases {
			if lengths := t.phases[sidePhase{side, info.phase}]; len(lengths) > 0 {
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

func spread(lengths []time.Duration) Spread {
	n := len(lengths)
	if n == 0 {
		return Spread{}
	}
	slices.Sort(lengths)
	rank := func(percent int) time.Duration { return lengths[(n*percent+99)/100-1] }
	var sum float64
	for _, d := range lengths {
		sum += float64(d)
	}
	return Spread{n, sum / float64(time.Millisecond), rank(50), rank(90), rank(99), rank(100)}
}
