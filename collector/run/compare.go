package run

import (
	"fmt"
	"slices"
	"strings"

	"servescope/collector/fleet"
)

// Comparison sets the profiling phases of runs side by side. The first is the baseline. The page, its JSON
// and the compare command all show one of these.
type Comparison struct {
	Runs []Info `json:"-"`
	// Labels tell the Runs apart.
	Labels []string `json:"labels"`
	Rows   []Row    `json:"figures"`
	// Settings are those that any of the Runs states.
	Settings      []SettingRow   `json:"settings"`
	Disagreements []Disagreement `json:"definitions"`
	// Warnings are about Runs whose figures cannot be taken as they stand.
	Warnings []string `json:"warnings"`
	// Notes say whose noise is unknown and why, and which figures are coarse.
	Notes []string `json:"notes"`
}

// Row is one figure across runs.
type Row struct {
	Name   string          `json:"name"`
	Title  string          `json:"title"`
	Unit   string          `json:"unit"`
	Better Direction       `json:"better"`
	Values []fleet.Reading `json:"values"`
	// Changes are relative to the first run: 0.1 is 10 % more. The first has none.
	Changes []fleet.Reading `json:"changes"`
	// Differences has nil for the first run, and for one that cannot be compared with it.
	Differences []*Difference `json:"differences"`
	// Bounds are the least and the most that each value can be. They differ if it IsCoarse, and High may be infinite.
	Bounds []Interval `json:"-"`
}

// Decimals returns how many decimals show the Row's smallest value to three digits or so.
func (r *Row) Decimals() (decimals int) {
	for _, value := range r.Values {
		switch v, _ := value.Get(); {
		case r.Unit == "" || v == 0 || v >= 1000:
		case v >= 10:
			decimals = max(decimals, 1)
		default:
			decimals = 2
		}
	}
	return decimals
}

// NewComparison has a Row for each of the usual figures, and each that extra names, if any run has it.
// A Run without Data is compared by its Info alone.
func NewComparison(runs []*Run, extra ...string) Comparison {
	c := Comparison{Rows: []Row{}, Warnings: []string{}}
	for _, r := range runs {
		c.Runs = append(c.Runs, r.Info)
	}
	c.Labels = Labels(c.Runs)
	for _, m := range metrics {
		if m.extra && !slices.Contains(extra, m.Name) {
			continue
		}
		if row := newRow(m, runs); slices.ContainsFunc(row.Values, fleet.Reading.IsKnown) {
			c.Rows = append(c.Rows, row)
		}
	}
	c.judgeErrorsByRate()
	c.Settings, c.Disagreements, c.Notes = compareSettings(c.Runs), c.disagreements(), append(c.noiseNotes(runs), c.bucketNotes(runs)...)
	for i, in := range c.Runs {
		for _, warning := range in.doubts(c.Runs[0]) {
			c.Warnings = append(c.Warnings, c.Labels[i]+": "+warning)
		}
	}
	return c
}

// Row returns the Row of a Metric, or nil if no run has the figure.
func (c *Comparison) Row(name string) *Row {
	if i := slices.IndexFunc(c.Rows, func(r Row) bool { return r.Name == name }); i >= 0 {
		return &c.Rows[i]
	}
	return nil
}

func newRow(m Metric, runs []*Run) Row {
	row := Row{
		Name: m.Name, Title: m.Title, Unit: m.Unit, Better: m.Better,
		Values: make([]fleet.Reading, len(runs)), Changes: make([]fleet.Reading, len(runs)), Differences: make([]*Difference, len(runs)),
	}
	for i, r := range runs {
		row.Bounds = append(row.Bounds, m.bounds(r))
		if row.Values[i] = m.Read(r.Summary); i == 0 {
			continue
		}
		if d := differenceOf(m, runs[0], r); d != nil {
			if (row.IsCoarse(0) || row.IsCoarse(i)) && row.Bounds[0].overlaps(row.Bounds[i]) {
				d.Outcome = Neutral
			}
			row.Differences[i], row.Changes[i] = d, d.Change
		}
	}
	return row
}

// judgeErrorsByRate keeps a longer run from looking worse for having more errors.
func (c *Comparison) judgeErrorsByRate() {
	errors, rate := c.Row(errorsMetric), c.Row(errorRateMetric)
	if errors == nil || rate == nil {
		return
	}
	for i, d := range errors.Differences {
		switch byRate := rate.Differences[i]; {
		case d == nil || byRate == nil:
		case d.Amount*byRate.Amount > 0:
			d.Outcome, d.byRate = byRate.Outcome, byRate.Interval != nil
		default:
			d.Outcome = Neutral
		}
	}
}

// doubts lists what limits the trust in a run's figures.
func (in Info) doubts(baseline Info) (doubts []string) {
	client := in.Summary.Client
	failed, _ := client.Errors.Get()
	requests, _ := client.Requests.Get()
	if client.AllFailed() {
		doubts = append(doubts, "Every request failed.")
	} else if client.ErrorRate().AtLeast(0.05) {
		doubts = append(doubts, fmt.Sprintf("%.0f of %.0f requests failed, and its latencies are of the others.", failed, requests))
	} else if short := in.Shortfall(baseline); short >= 0.1 {
		doubts = append(doubts, fmt.Sprintf("It has %.0f %% fewer requests than the baseline. They may have failed, which its file does not say.", 100*short))
	}
	return append(doubts, in.Warnings...)
}

// Shortfall returns the share of a baseline's requests that may have failed unseen: the run has that many fewer
// under the same tool and load, and states neither its errors nor how many it was to send.
func (in Info) Shortfall(baseline Info) float64 {
	kept, known := in.Summary.Client.Requests.Over(baseline.Summary.Client.Requests).Get()
	if !known || in.Summary.Client.Errors.IsKnown() || in.Benchmark.Tool.Name != baseline.Benchmark.Tool.Name || in.Load() != baseline.Load() ||
		slices.ContainsFunc(in.Parameters, func(p Parameter) bool { return p.Name == "Requests to send" }) {
		return 0
	}
	return max(0, 1-kept)
}

// batches returns nil if the run's noise is unknown.
func (r *Run) batches() *batches {
	if r.whyNoiseIsUnknown() != "" {
		return nil
	}
	return r.View(Profiling).batches()
}

func (r *Run) whyNoiseIsUnknown() string {
	if r.Data == nil {
		return "too large to read beside so many others"
	}
	switch records := r.View(Profiling).Records.Len(); {
	case records == 0:
		return "no per-request data"
	case r.Summary.Client.Requests != fleet.Known(float64(records)):
		return "records of only some requests"
	case r.View(Profiling).batches() == nil:
		return fmt.Sprintf("fewer than %d successful requests", minBatched)
	}
	return ""
}

func (c *Comparison) noiseNotes(runs []*Run) []string {
	notes := []string{}
	add := func(what string, why func(*Run) string) {
		for _, group := range groupNames(c.Labels, func(i int) string { return why(runs[i]) }) {
			whose := " for " + group.String()
			if !slices.ContainsFunc(runs, func(r *Run) bool { return why(r) != group.key }) {
				whose = ""
			}
			notes = append(notes, fmt.Sprintf("%s is unknown%s: %s.", what, whose, group.key))
		}
	}
	add("Noise", func(r *Run) string {
		if r.Summary.Client.AllFailed() { // a warning says more
			return ""
		}
		return r.whyNoiseIsUnknown()
	})
	add("The noise of throughput", func(r *Run) string {
		if b := r.batches(); b != nil && !b.without[0].Client.Seconds.IsKnown() {
			return "the tool does not record when each request was sent"
		}
		return ""
	})
	return notes
}

// nameGroup is the runs that have something in common.
type nameGroup struct {
	key   string
	names []string
}

func (g nameGroup) String() string {
	if len(g.names) > 2 {
		return fmt.Sprintf("%s and %d more", g.names[0], len(g.names)-1)
	}
	return strings.Join(g.names, " and ")
}

// groupNames groups the names of runs by a key, and leaves out those whose key is empty.
func groupNames(names []string, keyOf func(run int) string) (groups []nameGroup) {
	for i, name := range names {
		key := keyOf(i)
		switch at := slices.IndexFunc(groups, func(g nameGroup) bool { return g.key == key }); {
		case key == "":
		case at < 0:
			groups = append(groups, nameGroup{key, []string{name}})
		case !slices.Contains(groups[at].names, name):
			groups[at].names = append(groups[at].names, name)
		}
	}
	return groups
}
