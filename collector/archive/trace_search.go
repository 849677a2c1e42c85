package archive

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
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
)

// Search is like Live, but of the requests that pass a Query's text and its filter of failures. Its work is
// bounded, so it may stop before the oldest request: see Trace.Unsearched.
func (t *Traces) Search(ctx context.Context, until int64, q trace.Query) (*Trace, error) {
	s := search{traces: t, filter: trace.Query{Text: q.Text, Failed: q.Failed}, next: cmp.Or(until, math.MaxInt64)}
	s.needle = needleOf(q.Text)
	t.writer.flushForReader(ctx)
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

// search goes through the requests from the latest back. A look at their bytes picks those that may match,
// and the Index decides.
type search struct {
	traces *Traces
	filter trace.Query
	// instance is set if the text is an Instance's name in quotes, whose requests are indexed.
	instance string
	needle   []byte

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

var (
	// plainText is spelt the same in every record.
	plainText = regexp.MustCompile(`[a-z0-9_ .:/#-]+`)
	escapes   = regexp.MustCompile(`\\(x..|u.{4}|U.{8}|[0-7]{3}|.)`)
)

// needleOf returns lower-case text that the record of every request that matches has. It may be empty.
func needleOf(text string) (needle []byte) {
	const addedByAssembly = "completed failed request"
	text = strings.TrimSpace(text[strings.LastIndexByte(text, '=')+1:]) // records abbreviate attribute names
	for _, part := range plainText.FindAllString(strings.ToLower(escapes.ReplaceAllString(text, "?")), -1) {
		if len(part) > len(needle) && !strings.Contains(addedByAssembly, part) {
			needle = []byte(part)
		}
	}
	return needle
}

// mayMatch changes the record.
func (s *search) mayMatch(record []byte) bool {
	for i, c := range record {
		if 'A' <= c && c <= 'Z' {
			record[i] = c + 'a' - 'A'
		}
	}
	return bytes.Contains(record, s.needle)
}

// candidates looks at the next searchStep requests. It returns those that may match, and where to go on.
func (s *search) candidates(ctx context.Context) (possible []liveRow, next int64, err error) {
	conditions := `id <= ?1 AND revision > 0`
	if s.instance != "" {
		conditions += ` AND id IN (SELECT request FROM visits WHERE instance = ?4)`
	}
	// Requests that were migrated from version 1 have no state.
	seen, err := collect(ctx, s.traces.main.db, func(rows *sql.Rows) (int64, error) {
		var r liveRow
		var record sql.RawBytes
		err := rows.Scan(&r.id, &r.revision, &record)
		if record != nil && s.mayMatch(record) {
			possible = append(possible, r)
		}
		return r.id, err
	}, `SELECT id, revision, iif(NOT ?2 OR coalesce(state = `+strconv.Itoa(int(failed))+`, record LIKE '%"error":%'), coalesce(CAST(record AS BLOB), spans))
		FROM requests WHERE `+conditions+` ORDER BY id DESC LIMIT ?3`, s.next, s.filter.Failed, searchStep, s.instance)
	if s.searched += len(seen); len(seen) == searchStep {
		next = seen[len(seen)-1] - 1
	}
	return possible, next, err
}

func (s *search) step(ctx context.Context) error {
	possible, next, err := s.candidates(ctx)
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(possible, trace.MaxWindow) {
		if err := s.check(ctx, batch); err != nil || s.full() {
			return err
		}
	}
	s.next = next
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
