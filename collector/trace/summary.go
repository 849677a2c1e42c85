package trace

import (
	"time"

	"servescope/collector/fleet"
)

// Summary is what is known about a whole trace without reading its Rows.
type Summary struct {
	Origin
	Start Stamp `json:"start"`
	End   Stamp `json:"end"`

	Rows   int `json:"rows"`
	Groups int `json:"groups"`
	// SampledOut counts the live requests that are not kept, and for which some of the Rows stand. The other counts,
	// sums and Spreads include an estimate for them.
	SampledOut int `json:"sampled_out,omitzero"`
	// FirstRow and LastRow bound the Rows' IDs.
	FirstRow int64 `json:"first_row"`
	LastRow  int64 `json:"last_row"`
	// Spans counts those recorded, open and folded ones included.
	Spans      int `json:"spans"`
	OpenSpans  int `json:"open_spans"`
	ErrorSpans int `json:"error_spans"`
	Instants   int `json:"instants"`
	OrphanEnds int `json:"orphan_ends"`
	// Attempts is one more than the highest attempt.
	Attempts int `json:"attempts"`

	PromptTokens fleet.Reading `json:"prompt_tokens"`
	OutputTokens fleet.Reading `json:"output_tokens"`
	// MeanReward is the mean over the Rows that have a reward, and Rewarded is their number.
	MeanReward fleet.Reading `json:"mean_reward"`
	Rewarded   int           `json:"rewarded"`

	// Own is the distribution of the Rows' own times, and Calls that of the durations of the Spans that
	// have phases.
	Own   Spread `json:"own"`
	Calls Spread `json:"calls"`
	// Overruns counts the calls in which a side is longer than the call.
	Overruns int `json:"overruns"`
	// Evicted counts the Rows with a request that the engine put back in its queue to free memory.
	Evicted int `json:"evicted"`
	// Sides are those that have Phases.
	Sides []SideSpread `json:"sides"`
	// Phases are ordered by side, each before its sub-phases.
	Phases []PhaseSpread `json:"phases"`
	// Names has the distribution of closed Spans' durations by name, most frequent first. It and the lists
	// below are truncated.
	Names      []NameSpread `json:"names"`
	Slowest    []RankedRow  `json:"slowest"`
	Stragglers []RankedRow  `json:"stragglers"`
	Errors     []ErrorCount `json:"errors"`
}

// LiveID is the ID of a view of the live requests. No import has it.
const LiveID = "live"

// Origin says where a trace came from.
type Origin struct {
	// ID names the trace in URLs.
	ID string `json:"id"`
	// File is the imported file's name. Folder is the folder that held it, and is empty for an upload.
	File     string    `json:"file"`
	Folder   string    `json:"folder"`
	Format   string    `json:"format"`
	Imported time.Time `json:"imported"`
	// Step is a dump's rollout id.
	Step fleet.Reading `json:"step"`
	// Untraced counts a dump's samples that have no trace, and so no Row.
	Untraced int `json:"untraced"`
}

// Spread describes a set of durations. Percentiles are nearest-rank. With a Count of 0 the rest
// is unknown, not zero.
type Spread struct {
	Count int           `json:"count"`
	SumMs float64       `json:"sum_ms"`
	P50   time.Duration `json:"p50"`
	P90   time.Duration `json:"p90"`
	P99   time.Duration `json:"p99"`
	Max   time.Duration `json:"max"`
}

// PhaseSpread is the Spread of a Phase over the calls that have it.
type PhaseSpread struct {
	Side  Side  `json:"side"`
	Phase Phase `json:"phase"`
	Spread
}

// SideSpread describes the calls that have phases on a Side.
type SideSpread struct {
	Side  Side   `json:"side"`
	Calls Spread `json:"calls"`
	// Total is the side's own time in each call: the sum of its top-level phases. Older imports lack it.
	Total        Spread `json:"total"`
	Unattributed Spread `json:"unattributed"`
}

// NameSpread is the Spread of the Spans of one name.
type NameSpread struct {
	Name string `json:"name"`
	Spread
}

// RankedRow is a Row in a list of the slowest or of stragglers. Among the slowest, Time is its own time.
// Among stragglers, it is how long after the rest of its group the Row ended.
type RankedRow struct {
	Row   int64         `json:"row"`
	Name  string        `json:"name"`
	Group string        `json:"group"`
	Time  time.Duration `json:"time"`
}

// ErrorCount is how many Spans failed with one message. Searching for it finds their Rows.
type ErrorCount struct {
	Error string `json:"error"`
	Spans int    `json:"spans"`
}

// Wall is the time from the first start to the last end.
func (s *Summary) Wall() time.Duration { return s.End.Sub(s.Start) }

// HasPD reports whether any call has phases on a prefill or a decode server.
func (s *Summary) HasPD() bool { return len(s.Phases) > 0 && s.Phases[0].Side != Single }

// Report is the JSON line that an import prints.
type Report struct {
	Kind       string            `json:"kind"`
	URL        string            `json:"url"`
	Rows       int               `json:"rows"`
	Spans      int               `json:"spans"`
	OpenSpans  int               `json:"open_spans"`
	ErrorSpans int               `json:"error_spans"`
	WallMs     float64           `json:"wall_ms"`
	PhaseMs    map[Phase]float64 `json:"phase_ms"`
}

// Report returns the Summary of the trace at a URL, for scripts.
func (s *Summary) Report(url string) Report {
	sums := map[Phase]float64{}
	for _, p := range s.Phases {
		if p.Phase != PrefillCompute {
			sums[p.Phase] += p.SumMs
		}
	}
	return Report{"trace", url, s.Rows, s.Spans, s.OpenSpans, s.ErrorSpans, Ms(s.Wall()), sums}
}

// Ms returns a duration in milliseconds.
func Ms(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
