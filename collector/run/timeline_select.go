package run

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"strings"

	"servescope/collector/trace"
)

// cachedSelections lets paging, zooming and panning cost only their window.
const cachedSelections = 2

// selectionKey is what a selection depends on.
type selectionKey struct {
	text   string
	failed bool
	// retried asks for a later attempt, which no request has.
	retried bool
	sort    trace.Sort
}

func keyOf(q trace.Query) selectionKey {
	key := selectionKey{text: strings.ToLower(strings.TrimSpace(q.Text)), failed: q.Failed, retried: q.Attempt != nil && *q.Attempt > 0}
	if q.Sort == trace.ByDuration || q.Sort == trace.ByLanes { // in the other orders all rows tie, and so go by start
		key.sort = q.Sort
	}
	return key
}

// selection is the rows that pass a filter, in rising order. Rows count from 0 here.
type selection struct {
	key   selectionKey
	count int
	// order and matches, which is by row, are nil for all rows by start.
	order      []int32
	matches    []bool
	start, end trace.Stamp
	running    []int
}

func (s *selection) has(row int) bool { return s.matches == nil || s.matches[row] }

func (s *selection) rowAt(position int, descending bool) int {
	if descending {
		position = s.count - 1 - position
	}
	if s.matches == nil {
		return position
	}
	return int(s.order[position])
}

func (rs *Records) allRows() *selection {
	t := &rs.digest.Timeline
	return &selection{count: t.Rows, start: t.Start, end: t.End, running: rs.digest.Running}
}

func (rs *Records) selection(ctx context.Context, q trace.Query) (*selection, error) {
	key := keyOf(q)
	if key == (selectionKey{}) && rs.Len() > 0 {
		return rs.allRows(), nil
	} else if s := rs.cachedSelection(key); s != nil {
		return s, nil
	}
	var s *selection
	err := rs.boundScan(ctx, func() (err error) {
		if s = rs.cachedSelection(key); s != nil { // another viewer made it in the meantime
			return nil
		}
		if s, err = rs.newSelection(ctx, key); err != nil {
			return err
		}
		rs.mu.Lock()
		defer rs.mu.Unlock()
		rs.selections = append(slices.Delete(rs.selections, 0, max(0, len(rs.selections)+1-cachedSelections)), s)
		return nil
	})
	return s, err
}

func (rs *Records) cachedSelection(key selectionKey) *selection {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if i := slices.IndexFunc(rs.selections, func(s *selection) bool { return s.key == key }); i >= 0 {
		return rs.selections[i]
	}
	return nil
}

func (rs *Records) newSelection(ctx context.Context, key selectionKey) (*selection, error) {
	s := &selection{key: key, matches: make([]bool, rs.digest.Timeline.Rows)}
	var sortKeys []int64
	err := rs.eachBlock(ctx, func(b block, outlines []outline) error {
		matches := s.matches[b.FirstRow:][:len(outlines)]
		for i, o := range outlines {
			matches[i] = !key.retried && (o.failed || !key.failed)
		}
		if err := rs.narrow(ctx, b, outlines, key.text, matches); err != nil {
			return err
		}
		for i, o := range outlines {
			if matches[i] {
				s.add(b.FirstRow+i, o)
				sortKeys = o.appendSortKey(sortKeys, key.sort)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if key.sort != "" {
		s.order = permuted(s.order, sortedIndexes(sortKeys))
	}
	s.running, err = rs.countRunning(ctx, s)
	return s, err
}

func (s *selection) add(row int, o outline) {
	if s.count++; s.count == 1 {
		s.start = o.start
	}
	s.order, s.end = append(s.order, int32(row)), max(s.end, o.end)
}

func (o outline) appendSortKey(keys []int64, sort trace.Sort) []int64 {
	switch sort {
	case trace.ByDuration:
		return append(keys, int64(o.end-o.start))
	case trace.ByLanes:
		return append(keys, int64(o.lanes))
	default:
		return keys
	}
}

// countRunning returns trace.Selection's Running.
func (rs *Records) countRunning(ctx context.Context, s *selection) ([]int, error) {
	starts, ends := make([]trace.Stamp, 0, s.count), make([]trace.Stamp, 0, s.count)
	err := rs.eachBlock(ctx, func(b block, outlines []outline) error {
		for i, o := range outlines {
			if s.has(b.FirstRow + i) {
				starts, ends = append(starts, o.start), append(ends, o.end)
			}
		}
		return nil
	})
	return trace.PeakRunning(starts, ends, s.start, s.end), err
}

// narrow clears the matches of a block's rows in which a search does not find text. A trace.Index decides, so
// that a search means the same as in a trace.
func (rs *Records) narrow(ctx context.Context, b block, outlines []outline, text string, matches []bool) error {
	if text == "" || !slices.Contains(matches, true) {
		return nil
	}
	rows, err := rs.readRows(ctx, b, outlines)
	if err != nil {
		return err
	}
	var candidates []trace.Entry
	word := requiredWord(text)
	for i, requests := range rows {
		if matches[i] && mayHave(requests, word) {
			candidates = append(candidates, timelineRow(int64(b.FirstRow+i+1), decodeAll(requests)).Entry())
		}
	}
	clear(matches)
	for _, id := range trace.NewIndex(candidates).Select(trace.Query{Text: text}).IDs {
		matches[int(id)-1-b.FirstRow] = true
	}
	return nil
}

var words = regexp.MustCompile(`[a-z0-9]+`)

// requiredWord returns a part of a search that a row can have only in the texts of its requests, or nothing.
// Looking for it spares making most rows.
func requiredWord(text string) (longest []byte) {
	if strings.Contains(text, `\`) { // quoted text may have escapes
		return nil
	}
	for _, word := range words.FindAllString(text, -1) {
		if len(word) > len(longest) && !strings.Contains(addedWords, word) {
			longest = []byte(word)
		}
	}
	return longest
}

// mayHave is false only if the row of some requests lacks a requiredWord.
func mayHave(requests []record, word []byte) bool {
	if len(word) == 0 {
		return true
	}
	// A row that has no other name is named by its number.
	isNumber := len(bytes.Trim(word, "0123456789")) == 0
	for _, r := range requests {
		rest := decoder(r.texts())
		_, _ = rest.int(), rest.int()
		id, conversation := rest.bytes(), rest.bytes()
		if isNumber && len(id)+len(conversation) == 0 || containsLower(id, word) || containsLower(conversation, word) {
			return true
		}
		if r.has(failedFlag) && strings.Contains(strings.ToLower(r.request().Failure.String()), string(word)) {
			return true
		}
	}
	return false
}

func containsLower(text, word []byte) bool { return bytes.Contains(bytes.ToLower(text), word) }
