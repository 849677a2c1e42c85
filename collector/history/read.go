package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/prometheus/promql"

	"servescope/collector/fleet"
)

// Fold is how the samples of one step become one point.
type Fold string

// The folds, under their PromQL names.
const (
	Mean Fold = "avg"
	Min  Fold = "min"
	Max  Fold = "max"
	Sum  Fold = "sum"
)

func (f Fold) of(t fleet.Tally) fleet.Reading {
	switch f {
	case Min:
		return t.Min()
	case Max:
		return t.Max()
	case Sum:
		return t.Sum()
	default:
		return t.Mean()
	}
}

// Window is a span of time cut into steps.
type Window struct {
	From, To time.Time
	Step     time.Duration
}

// Steps from rollupWindow up are multiples of it, so that they can be read from rollups.
var steps = []time.Duration{
	200 * time.Millisecond, 500 * time.Millisecond, time.Second, 2 * time.Second, 3 * time.Second, 5 * time.Second,
	10 * time.Second, 15 * time.Second, 30 * time.Second, time.Minute, 2 * time.Minute,
	5 * time.Minute, 10 * time.Minute, 15 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 6 * time.Hour, 12 * time.Hour, 24 * time.Hour,
}

// NewWindow picks the finest round step that gives at most so many points.
func NewWindow(from, to time.Time, points int) Window {
	i, _ := slices.BinarySearch(steps, to.Sub(from)/time.Duration(points))
	return Window{From: from, To: to, Step: steps[min(i, len(steps)-1)]}
}

// stepEnd returns the end of the step that holds t. Steps are anchored to the clock and not to
// From, so that a point keeps its value from one poll to the next.
func (w Window) stepEnd(t time.Time) time.Time {
	return t.Add(w.Step - time.Millisecond).Truncate(w.Step)
}

// Query asks for every part of one Metric.
type Query struct {
	Metric fleet.Metric
	Scope  fleet.Scope
	Window Window
	Fold   Fold
}

// Read returns a Series for each part, with a point for each step that has samples, and a point
// without a value wherever samples stopped coming.
func (s *Store) Read(ctx context.Context, q Query) ([]fleet.Series, error) {
	series, err := s.fold(ctx, q, q.Window.Step)
	if err != nil {
		return nil, err
	}
	counts := map[string][]fleet.Point{}
	if !q.usesRollups() {
		q.Fold = "count"
		counted, err := s.fold(ctx, q, q.Window.Step)
		if err != nil {
			return nil, err
		}
		for _, part := range counted {
			counts[part.Name] = part.Points
		}
	}
	for i, part := range series {
		series[i].Points = markGaps(part.Points, counts[part.Name], q.Window)
	}
	return series, nil
}

func (q Query) usesRollups() bool {
	return q.Scope.Kind != fleet.InstanceScope && q.Window.Step >= rollupWindow
}

// fold gives each step the fold of the samples in the span before its end.
func (s *Store) fold(ctx context.Context, q Query, span time.Duration) ([]fleet.Series, error) {
	if s.absent != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, s.absent)
	}
	w, name := q.Window, seriesName(q.Metric)
	// The first step is a whole one, so that nothing from before From shows.
	from := w.From
	if limit := w.To.Add(-s.limits.Retention); limit.After(from) {
		from = limit
	}
	first, last := w.stepEnd(from), w.stepEnd(w.To)
	if s.Oldest(w.To).Before(from) || from != w.From {
		first = first.Add(w.Step)
	}
	if first.After(last) {
		return nil, nil
	}

	parts := stepsByPart{}
	if q.usesRollups() {
		if err := s.evaluate(ctx, expression(q, rollupName(name, q.Fold), span), first, last, w.Step, parts); err != nil {
			return nil, err
		}
		// The window that is still open has no rollup yet.
		first, span = last, min(span, last.Sub(time.UnixMilli(s.rolledUpTo.Load())))
	}
	if span > 0 {
		if err := s.evaluate(ctx, expression(q, name, span), first, last, w.Step, parts); err != nil {
			return nil, err
		}
	}
	return parts.series(q), nil
}

// expression quotes every label value, so an id stays text whatever it holds.
func expression(q Query, name string, span time.Duration) string {
	var matchers []string
	for _, label := range selector(name, q.Scope) {
		matchers = append(matchers, label.Name+"="+strconv.QuoteToASCII(label.Value))
	}
	return fmt.Sprintf("%s_over_time({%s}[%dms])", q.Fold, strings.Join(matchers, ","), span.Milliseconds())
}

func (s *Store) evaluate(ctx context.Context, expression string, first, last time.Time, step time.Duration, into stepsByPart) error {
	query, err := s.promql.NewRangeQuery(ctx, s.db, nil, expression, first, last, step)
	if err != nil {
		return fmt.Errorf("read history: %w", err)
	}
	defer query.Close()
	matrix, err := query.Exec(ctx).Matrix()
	if err != nil {
		return fmt.Errorf("read history: %w", err)
	}
	for _, series := range matrix {
		part := series.Metric.Get(partLabel)
		into[part] = append(into[part], series.Floats...)
	}
	return nil
}

// stepsByPart holds results in time order. The last step may come twice: rolled up, and raw.
type stepsByPart map[string][]promql.FPoint

func (parts stepsByPart) series(q Query) []fleet.Series {
	var all []fleet.Series
	for name, steps := range parts {
		points := make([]fleet.Point, 0, len(steps))
		for i, step := range steps {
			point := fleet.Point{At: time.UnixMilli(min(step.T, q.Window.To.UnixMilli())), Value: fleet.Known(step.F)}
			if i == 0 || steps[i-1].T != step.T {
				points = append(points, point)
			} else if q.Fold != Mean { // a few open minutes must not weigh as much as the rest of the step
				var both fleet.Tally
				both.Add(fleet.Known(steps[i-1].F))
				both.Add(point.Value)
				points[len(points)-1].Value = q.Fold.of(both)
			}
		}
		all = append(all, fleet.Series{Name: name, Points: points})
	}
	slices.SortFunc(all, func(a, b fleet.Series) int { return compareNames(a.Name, b.Name) })
	return all
}

// compareNames puts GPU 2 before GPU 10.
func compareNames(a, b string) int {
	stemA, stemB := strings.TrimRight(a, "0123456789"), strings.TrimRight(b, "0123456789")
	return cmp.Or(cmp.Compare(stemA, stemB), len(a)-len(b), cmp.Compare(a, b))
}
