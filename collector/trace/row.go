package trace

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"servescope/collector/fleet"
)

// Limits on what a trace holds. Text over its limit is clipped, and anything else is refused.
const (
	MaxDepth     = 200
	MaxRowSpans  = 100_000
	MaxAttrs     = 512
	MaxAttrBytes = 4 << 10
	MaxTextBytes = 256 << 10
	// maxLanesPerDepth is how many concurrent Spans of one depth get lanes of their own.
	maxLanesPerDepth = 64
)

// Row is one sample of a rollout, or one request.
type Row struct {
	// ID is given by the archive. It names the Row within its trace.
	ID int64 `json:"-"`
	// Weight is how many live requests this one stands for, once the others have been sampled out. 0 means 1.
	Weight int `json:"-"`
	// Name is a sample's "#index", or a request's id.
	Name string `json:"name"`
	// Group is shared by the samples of one prompt.
	Group   string `json:"group,omitzero"`
	Source  string `json:"source,omitzero"`
	Status  string `json:"status,omitzero"`
	Label   string `json:"label,omitzero"`
	TraceID string `json:"trace_id,omitzero"`

	Reward       fleet.Reading `json:"reward"`
	PromptTokens fleet.Reading `json:"prompt_tokens"`
	OutputTokens fleet.Reading `json:"output_tokens"`

	// Start and End bound the Spans. A sample's include the wait for the rest of its group.
	Start Stamp `json:"start"`
	End   Stamp `json:"end"`
	// Own is the time spent on this Row alone, which ended at Done.
	Own  time.Duration `json:"own"`
	Done Stamp         `json:"done"`

	// Spans are ordered by depth and then time, which is the order to paint them in.
	Spans  []Span  `json:"spans"`
	Lanes  int     `json:"lanes"`
	Visits []Visit `json:"visits,omitzero"`
	// Text is loaded only when a single Row is asked for.
	Text Text `json:"-"`
}

// Text is a sample's prompt, response and reward. Chat messages and a reward with several parts are JSON.
type Text struct{ Prompt, Response, Reward string }

// Visit is the part of a request that one Instance served.
type Visit struct {
	Instance string        `json:"instance"`
	Side     Side          `json:"side"`
	Start    Stamp         `json:"start"`
	Duration time.Duration `json:"duration"`
	TTFTms   fleet.Reading `json:"ttft_ms"`
}

// Span finds a Span by its ID.
func (r *Row) Span(id string) (Span, bool) {
	i := slices.IndexFunc(r.Spans, func(s Span) bool { return s.ID == id })
	if i < 0 {
		return Span{}, false
	}
	return r.Spans[i], true
}

// Error returns the error of the innermost Span that failed, which is the nearest to the cause.
func (r *Row) Error() string {
	for _, s := range slices.Backward(r.Spans) {
		if s.Error != "" {
			return s.Error
		}
	}
	return ""
}

// Arrange sorts a Row's Spans, and sets their depths and lanes and the Row's bounds. Call it once all
// Spans, at least one, are added. The caller may then narrow Own and Done.
func (r *Row) Arrange() error {
	if err := SetDepths(r.Spans); err != nil {
		return err
	}
	slices.SortStableFunc(r.Spans, func(a, b Span) int {
		return cmp.Or(cmp.Compare(a.Depth, b.Depth), cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End), cmp.Compare(a.Name, b.Name))
	})
	r.Start, r.End, r.Lanes = r.Spans[0].Start, r.Spans[0].End, 0
	var top int      // the first lane of the current depth
	var busy []Stamp // until when each of its lanes is taken
	taken := make(map[string]bool, len(r.Spans))
	for i := range r.Spans {
		s := &r.Spans[i]
		if i > 0 && s.Depth != r.Spans[i-1].Depth {
			top, busy = r.Lanes, busy[:0]
		}
		if s.ID == "" || taken[s.ID] {
			s.ID = fmt.Sprintf("%s~%d", s.ID, i)
		}
		taken[s.ID] = true
		s.End, s.Lane = max(s.Start, s.End), top
		if s.IsBar() {
			s.Lane += takeLane(&busy, s)
		}
		r.Start, r.End, r.Lanes = min(r.Start, s.Start), max(r.End, s.End), max(r.Lanes, s.Lane+1)
	}
	r.Own, r.Done = r.End.Sub(r.Start), r.End
	return nil
}

func takeLane(busy *[]Stamp, s *Span) int {
	lane := slices.IndexFunc(*busy, func(until Stamp) bool { return until <= s.Start })
	if lane < 0 {
		if len(*busy) < maxLanesPerDepth {
			*busy = append(*busy, 0)
		}
		lane = len(*busy) - 1
	}
	(*busy)[lane] = max((*busy)[lane], s.End)
	return lane
}

// Tree indexes, by ID, the Spans that can be parents.
type Tree map[string]*Span

// NewTree indexes spans, which must not move while it is in use.
func NewTree(spans []Span) Tree {
	tree := make(Tree, len(spans))
	for i := range spans {
		if s := &spans[i]; s.ID != "" && s.IsBar() {
			tree[s.ID] = s
		}
	}
	return tree
}

// Ancestor returns the nearest Span above s that matches, or nil. SetDepths must have succeeded.
func (t Tree) Ancestor(s *Span, match func(*Span) bool) *Span {
	for s = t[s.Parent]; s != nil && !match(s); {
		s = t[s.Parent]
	}
	return s
}

// SetDepths sets each Span's Depth, and refuses what is not a tree within the limits.
func SetDepths(spans []Span) error {
	if len(spans) > MaxRowSpans {
		return fmt.Errorf("it has more than %d spans, the limit for one row", MaxRowSpans)
	}
	tree := NewTree(spans)
	for i := range spans {
		s := &spans[i]
		s.Depth = 0
		for above := tree[s.Parent]; above != nil; above = tree[above.Parent] {
			if s.Depth++; s.Depth >= MaxDepth {
				return tree.explainDepth(s)
			}
		}
	}
	return nil
}

// explainDepth says why a Span has too many ancestors.
func (t Tree) explainDepth(s *Span) error {
	seen := map[*Span]bool{}
	for above := t[s.Parent]; len(seen) < MaxDepth; above = t[above.Parent] {
		if seen[above] {
			return fmt.Errorf("its spans form a cycle: %q is its own ancestor", above.Name)
		}
		seen[above] = true
	}
	return fmt.Errorf("its spans are nested deeper than the limit of %d levels", MaxDepth)
}
