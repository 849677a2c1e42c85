package history

import (
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"servescope/collector/fleet"
)

const week = 7 * 24 * time.Hour

// epoch is a midnight, so every step starts there.
var epoch = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

var oneInstance = fleet.Key{Proxy: "p", ID: "a"}.Scope()

// recorder writes and reads CPU samples at times counted from the epoch.
type recorder struct {
	*Store
	t         *testing.T
	dir       string
	retention time.Duration
}

func newRecorder(t *testing.T, retention time.Duration) *recorder {
	r := &recorder{t: t, dir: t.TempDir(), retention: retention}
	r.open()
	t.Cleanup(func() { r.Close() })
	return r
}

func (r *recorder) open() {
	r.t.Helper()
	var err error
	if r.Store, err = Open(r.dir, Limits{Retention: r.retention, Bytes: 1 << 30}, slog.New(slog.DiscardHandler)); err != nil {
		r.t.Fatal(err)
	}
}

func (r *recorder) restart() {
	r.t.Helper()
	if err := r.Close(); err != nil {
		r.t.Fatal(err)
	}
	r.open()
}

func (r *recorder) write(at time.Duration, samples ...fleet.Sample) {
	r.t.Helper()
	if err := r.Append(r.t.Context(), epoch.Add(at), samples); err != nil {
		r.t.Fatal(err)
	}
}

// fill writes a value for the fleet and for oneInstance at each interval after from, up to to.
func (r *recorder) fill(from, to, interval time.Duration, value float64) {
	r.t.Helper()
	for at := from + interval; at <= to; at += interval {
		r.write(at, cpu(fleet.WholeFleet, value), cpu(oneInstance, value))
	}
}

func cpu(scope fleet.Scope, value float64) fleet.Sample {
	return fleet.Sample{Metric: fleet.CPUPercent, Scope: scope, Value: value}
}

func (r *recorder) series(scope fleet.Scope, fold Fold, from, to time.Duration, points int) []fleet.Series {
	r.t.Helper()
	window := NewWindow(epoch.Add(from), epoch.Add(to), points)
	series, err := r.Read(r.t.Context(), Query{Metric: fleet.CPUPercent, Scope: scope, Window: window, Fold: fold})
	if err != nil {
		r.t.Fatal(err)
	}
	return series
}

// shape words what a chart would show: each run of equal values once, and | for a gap.
func (r *recorder) shape(scope fleet.Scope, fold Fold, from, to time.Duration, points int) string {
	r.t.Helper()
	var words []string
	for _, series := range r.series(scope, fold, from, to, points) {
		for _, point := range series.Points {
			value, _ := point.Value.MarshalJSON()
			words = append(words, strings.Replace(string(value), "null", "|", 1))
		}
	}
	return strings.Join(slices.Compact(words), " ")
}

func TestGaps(t *testing.T) {
	const s, m = time.Second, time.Minute
	type run struct{ from, to, interval time.Duration }
	for _, test := range []struct {
		name string
		runs []run
		want string
	}{
		{"steady", []run{{0, 15 * m, 3 * s}}, "0"},
		{"slower than the steps", []run{{0, 15 * m, 90 * s}}, "0"},
		{"slowing down", []run{{0, 5 * m, 3 * s}, {5 * m, 15 * m, 30 * s}}, "0 1"},
		{"speeding up", []run{{0, 5 * m, 30 * s}, {5 * m, 15 * m, 3 * s}}, "0 1"},
		{"one missed poll", []run{{0, 5 * m, 3 * s}, {5*m + 3*s, 15 * m, 3 * s}}, "0 1"},
		{"short outage", []run{{0, 5 * m, 3 * s}, {5*m + 21*s, 15 * m, 3 * s}}, "0 | 1"},
		{"outage at a slow cadence", []run{{0, 5 * m, 30 * s}, {8 * m, 15 * m, 30 * s}}, "0 | 1"},
		{"still out", []run{{0, 14 * m, 3 * s}}, "0 |"},
		{"one read between outages", []run{{0, 5 * m, 3 * s}, {7 * m, 7*m + 3*s, 3 * s}, {9 * m, 15 * m, 3 * s}}, "0 | 1 | 2"},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := newRecorder(t, week)
			for i, run := range test.runs {
				r.fill(run.from, run.to, run.interval, float64(i))
			}
			for _, points := range []int{120, 1000} {
				if got := r.shape(fleet.WholeFleet, Max, 0, 15*m, points); got != test.want {
					t.Errorf("in %d points: %s, want %s", points, got, test.want)
				}
			}
		})
	}
}

func TestRollupsAgreeWithTheSamples(t *testing.T) {
	const m, h = time.Minute, time.Hour
	r := newRecorder(t, week)
	r.fill(0, 62*m, m, 10)
	r.restart() // in the middle of a window
	r.fill(62*m, 63*m, m, 130)
	r.fill(63*m, 2*h+2*m, m, 10)
	r.restart()
	r.fill(6*h, 7*h+2*m, m, 20)
	r.fill(7*h+2*m, 7*h+3*m, m, 50) // not rolled up yet

	const now = 7*h + 3*m
	for _, test := range []struct {
		fold   Fold
		points int
		want   string
	}{
		{Max, 90, "10 130 10 | 20 50"},
		{Min, 90, "10 | 20"},
		{Mean, 90, "10 34 10 | 20 30"},
		{Mean, 8, "10 12 10 | 20 30"},
		{Sum, 8, "600 720 20 | 1200 90"},
		{Max, 4, "130 10 | 50"},
	} {
		for _, scope := range []fleet.Scope{fleet.WholeFleet, oneInstance} {
			if got := r.shape(scope, test.fold, 0, now, test.points); got != test.want {
				t.Errorf("%s of %s in %d points: %s, want %s", test.fold, scope.Kind, test.points, got, test.want)
			}
		}
	}
	if got, want := r.shape(fleet.WholeFleet, Max, now-week, now, 120), "130 10 | 50"; got != want {
		t.Errorf("over a week: %s, want %s", got, want)
	}
}

func TestNothingShowsFromBeforeTheWindowOrTheRetention(t *testing.T) {
	const s, m = time.Second, time.Minute
	for name, test := range map[string]struct{ retention, from time.Duration }{
		"window":    {week, 10*m + s},
		"retention": {10*m - s, -time.Hour},
	} {
		r := newRecorder(t, test.retention)
		r.fill(0, 10*m, 5*s, 1)
		r.write(10*m+s/2, cpu(fleet.WholeFleet, 99))
		r.fill(10*m, 20*m, 5*s, 2)
		for _, points := range []int{1000, 30} {
			if got := r.shape(fleet.WholeFleet, Max, test.from, 20*m, points); got != "2" {
				t.Errorf("%s in %d points: %s, want 2", name, points, got)
			}
		}
		if got := r.shape(fleet.WholeFleet, Max, 21*m, 20*m, 100); got != "" {
			t.Errorf("%s that starts in the future: %s", name, got)
		}
	}
}

func TestIDsStayTextInQueries(t *testing.T) {
	ids := []string{"a", ".*", "a|b", `a"} or {name=~".*`, `a\`, "a\n\x00", "上海/a800 03", "😀", "\ufffd"}
	r := newRecorder(t, week)
	samples := []fleet.Sample{cpu(fleet.Key{Proxy: "other", ID: "a"}.Scope(), -1)}
	for i, id := range ids {
		samples = append(samples, cpu(fleet.Key{ID: id}.Scope(), float64(i)))
	}
	r.write(time.Second, samples...)
	for i, id := range ids {
		if got := r.shape(fleet.Key{ID: id}.Scope(), Mean, 0, time.Second, 1); got != strconv.Itoa(i) {
			t.Errorf("%q has %s, want %d", id, got, i)
		}
	}
}

func TestPartsComeInNaturalOrder(t *testing.T) {
	r := newRecorder(t, week)
	for i, part := range []string{"GPU 1", "GPU 2", "GPU 10"} {
		r.write(time.Second, fleet.Sample{Metric: fleet.CPUPercent, Scope: oneInstance, Part: part, Value: float64(i)})
	}
	if got := r.shape(oneInstance, Mean, 0, time.Second, 1); got != "0 1 2" {
		t.Errorf("got %s, want 0 1 2", got)
	}
}

func TestASecondOpenIsToldThatTheFolderIsInUse(t *testing.T) {
	r := newRecorder(t, week)
	if _, err := Open(r.dir, Limits{Retention: week}, slog.New(slog.DiscardHandler)); !errors.Is(err, ErrInUse) {
		t.Errorf("got %v, want ErrInUse", err)
	}
}

func TestAnUnavailableStoreReportsItsCause(t *testing.T) {
	cause := errors.New("the disk is full")
	s := Unavailable(cause)
	_, err := s.Rate(t.Context(), fleet.WholeFleet, NewWindow(epoch, epoch.Add(time.Hour), 10), fleet.OutputTokens)
	if !errors.Is(err, cause) || !errors.Is(err, ErrUnavailable) {
		t.Errorf("read: %v", err)
	}
	if err := s.Append(t.Context(), epoch, nil); !errors.Is(err, cause) {
		t.Errorf("append: %v", err)
	}
	if oldest, err := s.Oldest(epoch), s.Close(); !oldest.Equal(epoch) || err != nil {
		t.Errorf("oldest %s, close %v", oldest, err)
	}
}
