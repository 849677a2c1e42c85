package slime

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"servescope/collector/trace"
	"servescope/collector/trace/pyjson"
)

type cacheRow struct {
	Position jsontext.Value `json:"row_id"`
	Index    jsontext.Value `json:"sample_index"`
	Group    jsontext.Value `json:"group_index"`
	Source   jsontext.Value `json:"source"`
	Status   jsontext.Value `json:"status"`
	Label    jsontext.Value `json:"label"`
	Reward   jsontext.Value `json:"reward"`
	TraceID  jsontext.Value `json:"trace_id"`
	Items    []cacheItem    `json:"items"`
}

type cacheItem struct {
	State   string         `json:"state"`
	Name    jsontext.Value `json:"name"`
	ID      jsontext.Value `json:"span_id"`
	Parent  jsontext.Value `json:"parent_span_id"`
	Attempt number         `json:"attempt"`
	At      *number        `json:"ts"`
	Start   *number        `json:"start_ts"`
	End     *number        `json:"end_ts"`
	Attrs   jsontext.Value `json:"attrs"`
}

// number may be written as text, as the viewer writes numpy's numbers.
type number float64

// UnmarshalJSON implements json.Unmarshaler.
func (n *number) UnmarshalJSON(value []byte) error {
	if string(value) == "null" {
		return nil
	}
	parsed, err := strconv.ParseFloat(pyjson.Text(value), 64)
	*n = number(parsed)
	return err
}

var (
	cacheKinds = map[string]trace.Kind{
		"closed_span": trace.Closed, "open_span": trace.Open, "point_event": trace.Instant, "orphan_end": trace.OrphanEnd,
	}
	// A cache has no rollout id, but slime names each dump after it.
	stepInPath = regexp.MustCompile(`(\d+)\.pt"$`)
	lenient    = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
)

// ReadCache calls add for each row of a viewer's cache, and sets the Origin's Step.
func ReadCache(r io.Reader, origin *trace.Origin, add func(*trace.Row) error) error {
	d := pyjson.NewDecoder(r)
	err := pyjson.Members(d, func(name string) error {
		if name == "rows" {
			return pyjson.Elements(d, func() error { return readRow(d, add) })
		}
		value, err := d.ReadValue()
		if err != nil {
			return err
		}
		if name == "cache_version" && trace.Number(pyjson.Text(value)) != trace.Number("1") {
			return fmt.Errorf("it has cache version %.20s, and only version 1 is known", value)
		}
		if step := stepInPath.FindSubmatch(value); name == "pt_path" && step != nil {
			origin.Step = trace.Number(string(step[1]))
		}
		return nil
	})
	if err != nil {
		return pyjson.Explain(err)
	}
	if _, err := d.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("something follows the end of the cache")
	}
	return nil
}

func readRow(d *jsontext.Decoder, add func(*trace.Row) error) error {
	raw, err := d.ReadValue() // whole, so that the limit on one value applies
	if err != nil {
		return err
	}
	var wire cacheRow
	if err := json.Unmarshal(raw, &wire, lenient); err != nil {
		return fmt.Errorf("%s: %w", d.StackPointer(), pyjson.Explain(err))
	}
	row, err := wire.row()
	if err != nil {
		return fmt.Errorf("%s: %w", d.StackPointer(), err)
	}
	return add(row)
}

func label(v jsontext.Value) string { return trace.Clip(pyjson.Text(v), maxLabelBytes) }

// indexLabel reads 7.0 as 7, since data frames turn a column of integers into floats.
func indexLabel(v jsontext.Value) string { return strings.TrimSuffix(label(v), ".0") }

func (c cacheRow) row() (*trace.Row, error) {
	row := &trace.Row{
		Name: "#" + cmp.Or(indexLabel(c.Index), indexLabel(c.Position)), Group: indexLabel(c.Group), Source: label(c.Source),
		Status: label(c.Status), Label: label(c.Label), TraceID: label(c.TraceID),
		Text: trace.Text{Reward: trace.Clip(pyjson.Text(c.Reward), trace.MaxAttrBytes)},
	}
	var parts pyjson.Attrs
	if c.Reward.Kind() == '{' {
		if err := json.Unmarshal(c.Reward, &parts, lenient); err != nil {
			return nil, err
		}
	}
	row.Reward = parseReward(row.Text.Reward, trace.Attrs(parts))
	for _, item := range c.Items {
		s, err := item.span()
		if err != nil {
			return nil, fmt.Errorf("item %q: %w", s.Name, pyjson.Explain(err))
		}
		// The viewer makes up a [P] and a [D] span for each call.
		if s.Attrs.Text("timeline_pd_virtual_role") == "" {
			row.Spans = append(row.Spans, s)
		}
	}
	if len(row.Spans) == 0 {
		return nil, errors.New("it has no items")
	}
	return row, finishRow(row)
}

func (c cacheItem) span() (trace.Span, error) {
	kind, known := cacheKinds[c.State]
	s := trace.Span{ID: label(c.ID), Parent: label(c.Parent), Name: label(c.Name), Kind: kind}
	if c.Attempt > 0 {
		s.Attempt = int(min(c.Attempt, math.MaxInt32))
	}
	start := cmp.Or(c.Start, c.At)
	if !known || start == nil {
		return s, errors.New("it has no known state, or no time")
	}
	var startOK, endOK bool
	s.Start, startOK = trace.StampOf(float64(*start))
	s.End, endOK = trace.StampOf(float64(*cmp.Or(c.End, start)))
	if !startOK || !endOK {
		return s, errors.New("its time is not in Unix seconds")
	}
	if len(c.Attrs) == 0 {
		return s, nil
	} else if kind := c.Attrs.Kind(); kind != '{' && kind != 'n' {
		return s, pyjson.WrongType("/attrs", c.Attrs, "an object")
	}
	if !s.IsBar() {
		err := json.Unmarshal(c.Attrs, (*pyjson.Attrs)(&s.Attrs), lenient)
		return s, err
	}
	var both struct {
		Start pyjson.Attrs `json:"start_attrs"`
		End   pyjson.Attrs `json:"end_attrs"`
	}
	err := json.Unmarshal(c.Attrs, &both, lenient)
	s.Attrs = trace.Attrs(both.Start)
	for _, attr := range both.End {
		s.Attrs.Set(attr.Key, attr.Value)
	}
	return s, err
}
