package archive

import (
	"cmp"
	"context"
	"database/sql"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"servescope/collector/trace"
)

const (
	// One Search looks at no more than maxSearched requests, and decodes no more than maxDecoded of them.
	maxSearched = 500_000
	maxDecoded  = 10 * trace.LiveRows
	// searchStep keeps each read short, since a reader holds up the reuse of the write-ahead log.
	searchStep = 10_000
	// cachedLiveRows is enough for the latest requests and a few searches.
	cachedLiveRows = 3 * trace.LiveRows
)

type liveRow struct {
	id, revision int64
	row          *trace.Row
	entry        trace.Entry
}

// Live returns a view of the latest trace.LiveRows requests whose ID is at most until, where 0 means no
// bound. Its Summary covers only those.
func (t *Traces) Live(ctx context.Context, until int64) (*Trace, error) {
	wanted, err := collect(ctx, t.main.db, func(rows *sql.Rows) (r liveRow, err error) {
		err = rows.Scan(&r.id, &r.revision)
		return r, err
	}, `SELECT id, revision FROM requests WHERE id <= ? AND revision > 0 ORDER BY id DESC LIMIT ?`, cmp.Or(until, math.MaxInt64), trace.LiveRows)
	if err != nil {
		return nil, err
	}
	rows, err := t.decode(ctx, wanted)
	return t.liveView(rows), err
}

// Search is like Live, but of the requests that pass a Query's text and its filter of failures. Its work is
// bounded, so it may stop before the oldest request: see Trace.Unsearched.
func (t *Traces) Search(ctx context.Context, until int64, q trace.Query) (*Trace, error) {
	s := search{traces: t, filter: trace.Query{Text: q.Text, Failed: q.Failed}, next: cmp.Or(until, math.MaxInt64)}
	if err := s.chooseSource(ctx); err != nil {
		return nil, err
	}
	for s.next > 0 && !s.full() && s.searched < maxSearched {
		if err := s.step(ctx); err != nil {
			return nil, err
		}
	}
	view := t.liveView(s.found)
	view.Unsearched = s.next
	return view, nil
}

// search goes through the requests from the latest back. SQLite picks those that may match, and the Index decides.
type search struct {
	traces *Traces
	filter trace.Query
	// instance is set if the text is an Instance's name in quotes, whose requests are indexed.
	instance string

	// next is the latest request that is still to be looked at, or 0 at the end.
	next              int64
	searched, decoded int
	found             []liveRow
}

func (s *search) full() bool { return len(s.found) == trace.LiveRows || s.decoded >= maxDecoded }

func (s *search) chooseSource(ctx context.Context) error {
	name, notQuoted := strconv.Unquote(strings.TrimSpace(s.filter.Text))
	if notQuoted != nil {
		return nil //nolint:nilerr // any other text is searched for in every request
	}
	known, err := collect(ctx, s.traces.main.db, scanValue[string], `SELECT instance FROM visits WHERE instance = ? LIMIT 1`, name)
	s.instance = cmp.Or(known...)
	return err
}

// unsafeInPattern matches what a record may spell differently from a search, or what LIKE gives a meaning.
var unsafeInPattern = regexp.MustCompile(`\\(x..|u.{4}|U.{8}|.)|[^a-zA-Z0-9_ .:/#-]+`)

func (s *search) step(ctx context.Context) error {
	const longestPattern = 200
	type candidate struct {
		liveRow
		possible bool
	}
	pattern := unsafeInPattern.ReplaceAllString(strings.TrimSpace(s.filter.Text), "%")
	ofInstance := ""
	if s.instance != "" {
		ofInstance = `AND id IN (SELECT request FROM visits WHERE instance = ?5)`
	}
	seen, err := collect(ctx, s.traces.main.db, func(rows *sql.Rows) (c candidate, err error) {
		err = rows.Scan(&c.id, &c.revision, &c.possible)
		return c, err
	}, `SELECT id, revision, record LIKE ?2 AND (NOT ?3 OR record LIKE '%"error":%') FROM requests
		WHERE id <= ?1 AND revision > 0 `+ofInstance+` ORDER BY id DESC LIMIT ?4`,
		s.next, "%"+pattern[:min(len(pattern), longestPattern)]+"%", s.filter.Failed, searchStep, s.instance)
	if err != nil {
		return err
	}
	var possible []liveRow
	for _, c := range seen {
		if c.possible {
			possible = append(possible, c.liveRow)
		}
	}
	for batch := range slices.Chunk(possible, trace.MaxWindow) {
		if err := s.check(ctx, batch); err != nil || s.full() {
			return err
		}
	}
	if s.searched, s.next = s.searched+len(seen), 0; len(seen) == searchStep {
		s.next = seen[len(seen)-1].id - 1
	}
	return nil
}

// check adds those of at most trace.MaxWindow requests that match, until there are enough.
func (s *search) check(ctx context.Context, batch []liveRow) error {
	rows, err := s.traces.decode(ctx, batch)
	matching := indexOf(rows).Select(s.filter).IDs
	for _, r := range rows {
		if s.full() {
			break
		}
		if s.next, s.decoded = r.id-1, s.decoded+1; slices.Contains(matching, r.id) {
			s.found = append(s.found, r)
		}
	}
	return err
}

func indexOf(rows []liveRow) *trace.Index {
	entries := make([]trace.Entry, len(rows))
	for i, r := range rows {
		entries[i] = r.entry
	}
	return trace.NewIndex(entries)
}

// liveView makes a view of requests, given the latest first.
func (t *Traces) liveView(rows []liveRow) *Trace {
	summarizer, byID := trace.NewSummarizer(), make(map[int64]*trace.Row, len(rows))
	for _, r := range slices.Backward(rows) {
		summarizer.Add(r.row)
		byID[r.id] = r.row
	}
	load := func(ctx context.Context, ids []int64, _ bool) ([]*trace.Row, error) {
		loaded := make([]*trace.Row, len(ids))
		for i, id := range ids {
			if loaded[i] = byID[id]; loaded[i] == nil {
				return rowsByID(ctx, t.main.db, "requests", ids)
			}
		}
		return loaded, nil
	}
	return &Trace{Summary: summarizer.Summary(trace.Origin{ID: trace.LiveID}), Index: indexOf(rows), load: load}
}

// decode fills in the wanted requests, from the cache where they have not changed. It leaves out those that
// have been deleted meanwhile.
func (t *Traces) decode(ctx context.Context, wanted []liveRow) ([]liveRow, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	decoded, revisions := make(map[int64]liveRow, len(wanted)), map[int64]int64{}
	for _, w := range wanted {
		if known, ok := t.live[w.id]; ok && known.revision == w.revision {
			decoded[w.id] = known
		} else {
			revisions[w.id] = w.revision
		}
	}
	changed, err := rowsByID(ctx, t.main.db, "requests", slices.Collect(maps.Keys(revisions)))
	for _, row := range changed {
		decoded[row.ID] = liveRow{row.ID, revisions[row.ID], row, row.Entry()}
	}
	if t.live == nil || len(t.live)+len(changed) > cachedLiveRows {
		t.live = map[int64]liveRow{}
	}
	maps.Copy(t.live, decoded)
	rows := make([]liveRow, 0, len(decoded))
	for _, w := range wanted {
		if r, ok := decoded[w.id]; ok {
			rows = append(rows, r)
		}
	}
	return rows, err
}
