package trace

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// MaxWindow is the most Rows that one Query returns.
const MaxWindow = 500

// Sort is an order of Rows. Its value is fit for a URL.
type Sort string

// The orders. An unknown one means ByStart. Rows without a reward come last in both directions.
const (
	ByStart     Sort = "start"
	ByDuration  Sort = "duration" // the Row's own time, so that a group does not tie
	ByReward    Sort = "reward"
	ByLanes     Sort = "lanes"
	ByOpenSpans Sort = "open"
)

// Query filters, sorts and windows Rows. The zero value is the first MaxWindow of all, by start.
type Query struct {
	// Text is a case-insensitive substring of a Row's name, group, source, status, label, trace id,
	// Instances, Span names or errors. "#7" matches only sample 7, and quoted text must equal one of those
	// fields. A text attribute matches key=value, or its whole value.
	Text string
	// Attempt keeps the Rows that have a Span of that attempt.
	Attempt *int
	// Failed keeps the Rows with an error.
	Failed     bool
	Sort       Sort
	Descending bool
	// An Offset past the end gives the first window.
	Offset, Limit int
}

// Entry is what an Index needs of a Row. Its fields are exported to be stored.
type Entry struct {
	Row              int64
	Name, Words      string
	Start, End, Done Stamp
	Own              time.Duration
	Reward           float64 // NaN if there is none
	Lanes, OpenSpans int
	Failed           bool
	Attempts         []int
	Bars             []Bar
	// Attrs has a line key=value for each attribute that can be searched for.
	Attrs string
}

// Bar is a Span reduced to what a time cursor counts.
type Bar struct {
	Name       string
	Start, End Stamp
}

// Entry returns the Row's index entry. The Row's ID must be set.
func (r *Row) Entry() Entry {
	e := Entry{Row: r.ID, Name: r.Name, Start: r.Start, End: r.End, Done: r.Done, Own: r.Own, Reward: math.NaN(), Lanes: r.Lanes}
	if reward, ok := r.Reward.Get(); ok {
		e.Reward = reward
	}
	words := []string{r.Name, r.Source, r.Status, r.Label, r.TraceID}
	if r.Group != "" {
		words = append(words, GroupName(r.Group))
	}
	for _, v := range r.Visits {
		words = append(words, v.Instance)
	}
	for _, s := range r.Spans {
		words = append(words, s.Name, s.Error)
		e.Attempts = append(e.Attempts, s.Attempt)
		e.Failed = e.Failed || s.Error != ""
		if s.Kind == Open {
			e.OpenSpans++
		}
		if s.IsBar() {
			e.Bars = append(e.Bars, Bar{s.Family(), s.Start, s.End})
		}
	}
	slices.Sort(e.Attempts)
	e.Words, e.Attrs, e.Attempts = searchable(words), searchable(r.textAttrs())+"\n", slices.Compact(e.Attempts)
	return e
}

// GroupName is what a group is called on a page and in a search.
func GroupName(group string) string { return "group " + group }

// textAttrs leaves out numbers and long values, which would make an Index as large as its trace.
func (r *Row) textAttrs() (lines []string) {
	const longest, most = 128, 256
	for _, s := range r.Spans {
		for _, a := range s.Attrs {
			if len(lines) == most {
				return lines
			}
			if len(a.Value) > longest || Number(a.Value).IsKnown() {
				continue
			}
			if line := a.Key + "=" + a.Value; !slices.Contains(lines, line) {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

func searchable(lines []string) string {
	slices.Sort(lines)
	return strings.ToLower(strings.Join(slices.Compact(lines), "\n"))
}

// Index answers Queries about a trace that does not change. It is safe for concurrent use. Recent
// selections are cached, so that paging, zooming and panning cost only their window.
type Index struct {
	entries []Entry

	mu    sync.Mutex
	cache map[filterKey]*selection
	// sorted has all Entries in each order asked for, so that a new search does not sort again.
	sorted map[ordering][]*Entry
}

// filterKey is a Query without its offset and limit, and the key of the selection cache.
type filterKey struct {
	text    string
	attempt int // or -1
	failed  bool
	ordering
}

type ordering struct {
	sort       Sort
	descending bool
}

type selection struct {
	entries    []*Entry
	start, end Stamp
	running    []int
}

// NewIndex indexes a trace's Entries. The caller must not change them afterwards.
func NewIndex(entries []Entry) *Index {
	return &Index{entries: entries, cache: map[filterKey]*selection{}, sorted: map[ordering][]*Entry{}}
}

// Selection is the answer to a Query.
type Selection struct {
	// IDs are the Rows in the window, which begins at Offset.
	IDs    []int64
	Offset int
	// Matching counts all Rows that pass the filter, and Start and End bound them.
	Matching   int
	Start, End Stamp
	// Running has the most matching Rows that ran at once, in each of 400 equal steps from Start to End.
	Running []int
}

// Select answers a Query.
func (x *Index) Select(q Query) Selection {
	all := x.selection(q)
	s := Selection{Matching: len(all.entries), Start: all.start, End: all.end, Running: all.running}
	if q.Offset > 0 && q.Offset < s.Matching {
		s.Offset = q.Offset
	}
	if q.Limit <= 0 || q.Limit > MaxWindow {
		q.Limit = MaxWindow
	}
	for _, e := range all.entries[s.Offset:min(s.Offset+q.Limit, s.Matching)] {
		s.IDs = append(s.IDs, e.Row)
	}
	return s
}

// Position returns the offset of a Row under a Query, or -1 if the filter leaves it out.
func (x *Index) Position(q Query, row int64) int {
	return slices.IndexFunc(x.selection(q).entries, func(e *Entry) bool { return e.Row == row })
}

// RowCounts counts Rows by their state at an instant. A Row that only waits for its group has ended.
type RowCounts struct {
	NotStarted, Running, Ended int
	// Active counts the Rows inside a Span of each name, commonest first.
	Active []NameCount
}

// NameCount is the number of Rows that are inside a Span of one name.
type NameCount struct {
	Name string
	Rows int
}

// CountAt counts the Rows that pass a Query's filter, by their state at an instant.
func (x *Index) CountAt(q Query, at Stamp) RowCounts {
	var c RowCounts
	type seen struct {
		rows int
		last *Entry
	}
	active := map[string]*seen{}
	for _, e := range x.selection(q).entries {
		switch {
		case at < e.Start:
			c.NotStarted++
		case at < e.Done:
			c.Running++
		default:
			c.Ended++
		}
		if at < e.Start || at >= e.End {
			continue
		}
		for _, bar := range e.Bars {
			if at < bar.Start || at >= bar.End {
				continue
			}
			if s := active[bar.Name]; s == nil {
				active[bar.Name] = &seen{1, e}
			} else if s.last != e {
				*s = seen{s.rows + 1, e}
			}
		}
	}
	for name, s := range active {
		c.Active = append(c.Active, NameCount{name, s.rows})
	}
	c.Active = top(c.Active, listedNames, func(a, b NameCount) int { return cmp.Or(b.Rows-a.Rows, cmp.Compare(a.Name, b.Name)) })
	return c
}

func (x *Index) selection(q Query) *selection {
	const cacheSize = 16
	c := filterKey{strings.ToLower(strings.TrimSpace(q.Text)), -1, q.Failed, ordering{q.Sort, q.Descending}}
	if q.Attempt != nil {
		c.attempt = *q.Attempt
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if s := x.cache[c]; s != nil {
		return s
	}
	s, matches := &selection{}, c.matcher()
	for _, e := range x.inOrder(c.ordering) {
		if matches(e) {
			if len(s.entries) == 0 {
				s.start = e.Start
			}
			s.entries, s.start, s.end = append(s.entries, e), min(s.start, e.Start), max(s.end, e.End)
		}
	}
	s.countRunning()
	if len(x.cache) == cacheSize {
		clear(x.cache)
	}
	x.cache[c] = s
	return s
}

func (x *Index) inOrder(o ordering) []*Entry {
	if x.sorted[o] == nil {
		all := make([]*Entry, len(x.entries))
		for i := range all {
			all[i] = &x.entries[i]
		}
		slices.SortFunc(all, o.compare)
		x.sorted[o] = all
	}
	return x.sorted[o]
}

func (s *selection) countRunning() {
	starts, ends := make([]Stamp, len(s.entries)), make([]Stamp, len(s.entries))
	for i, e := range s.entries {
		starts[i], ends[i] = e.Start, e.Done
	}
	s.running = PeakRunning(starts, ends, s.start, s.end)
}

// PeakRunning returns a Selection's Running from each Row's start and end, and overwrites both lists.
func PeakRunning(starts, ends []Stamp, start, end Stamp) []int {
	const steps = 400
	step := func(at Stamp) int { return int(at.Sub(start) / (end.Sub(start)/steps + 1)) }
	for i := range ends {
		ends[i] = max(ends[i], starts[i]+1) // a Row without a length still shows
	}
	slices.Sort(starts)
	slices.Sort(ends)
	peaks := make([]int, steps)
	for running, from := 0, start; len(ends) > 0; {
		at, change := ends[0], -1
		if len(starts) > 0 && starts[0] < at {
			at, change, starts = starts[0], 1, starts[1:]
		} else {
			ends = ends[1:]
		}
		for i := step(from); at > from && i <= min(step(at-1), steps-1); i++ {
			peaks[i] = max(peaks[i], running)
		}
		running, from = running+change, at
	}
	return peaks
}

func (c filterKey) matcher() func(*Entry) bool {
	inAttrs := c.text
	if !strings.Contains(c.text, "=") {
		inAttrs = "=" + c.text + "\n"
	}
	found := func(e *Entry) bool { return strings.Contains(e.Words, c.text) || strings.Contains(e.Attrs, inAttrs) }
	if number, ok := strings.CutPrefix(c.text, "#"); ok && Number(number).IsKnown() {
		found = func(e *Entry) bool { return e.Name == c.text }
	} else if whole, err := strconv.Unquote(c.text); err == nil {
		found = func(e *Entry) bool {
			return strings.Contains("\n"+e.Words+"\n", "\n"+whole+"\n") || strings.Contains(e.Words, c.text)
		}
	}
	return func(e *Entry) bool {
		return (e.Failed || !c.failed) && (c.attempt < 0 || slices.Contains(e.Attempts, c.attempt)) && found(e)
	}
}

func (o ordering) compare(a, b *Entry) int {
	var order int
	switch o.sort {
	case ByDuration:
		order = cmp.Compare(a.Own, b.Own)
	case ByReward:
		order = cmp.Compare(a.Reward, b.Reward)
		if math.IsNaN(a.Reward) != math.IsNaN(b.Reward) {
			return -order // cmp puts NaN first
		}
	case ByLanes:
		order = a.Lanes - b.Lanes
	case ByOpenSpans:
		order = a.OpenSpans - b.OpenSpans
	}
	order = cmp.Or(order, cmp.Compare(a.Start, b.Start), cmp.Compare(a.Row, b.Row))
	if o.descending {
		return -order
	}
	return order
}
