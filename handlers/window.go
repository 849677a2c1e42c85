package handlers

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"servescope/collector/fleet"
	"servescope/collector/timeseries"
	"servescope/views"
)

const (
	minRange, maxRange = 10 * time.Second, 400 * 24 * time.Hour
	// minFittedRange is the shortest range of a chart that is fitted to a short history.
	minFittedRange = time.Minute
)

// rangeParam reads the range parameter.
func (r *request) rangeParam() (time.Duration, error) {
	text := cmp.Or(r.Params.Get("range"), views.DefaultRange)
	span, err := model.ParseDuration(text)
	if err != nil || time.Duration(span) < minRange || time.Duration(span) > maxRange {
		return 0, badRequest("range=%q must be a duration from 10s to the limit of 400d, such as 15m or 7d.", text)
	}
	return time.Duration(span), nil
}

// zoomParam reads the zoom parameter. It ends no later than the Snapshot, which may be of an earlier time.
func (r *request) zoomParam() (from, to time.Time, err error) {
	text := r.Params.Get("zoom")
	first, last, _ := strings.Cut(text, "-")
	from, _, badFrom := fleet.ParseTime(first, r.Zone)
	to, _, badTo := fleet.ParseTime(last, r.Zone)
	if cmp.Or(badFrom, badTo) != nil || to.Before(from) || to.Sub(from) > maxRange {
		return from, to, badRequest("zoom=%.60q must be two times in Unix seconds, the earlier first and at most 400d apart, such as 1773489600-1773489900.", text)
	}
	if to.After(r.At) {
		to = r.At
	}
	if from.After(to) {
		from = to.Add(-minRange)
	}
	return from, to, nil
}

// elapsedParam reads the elapsed parameter, which zooms a run's charts. Without it both times are 0.
func (r *request) elapsedParam() (from, to time.Duration, err error) {
	text := r.Params.Get("elapsed")
	if text == "" {
		return 0, 0, nil
	}
	first, last, _ := strings.Cut(text, "-")
	from, badFrom := time.ParseDuration(first + "s")
	to, badTo := time.ParseDuration(last + "s")
	if cmp.Or(badFrom, badTo) != nil || to-from < time.Second || to > maxRange {
		return 0, 0, badRequest("elapsed=%.60q must be two numbers of seconds from the run's start, the lower first and at least 1 apart, such as 60-120.", text)
	}
	return from, to, nil
}

// picksTime reports whether the URL says which time the charts show.
func (r *request) picksTime() bool {
	return cmp.Or(r.Params.Get("zoom"), r.Params.Get("range"), r.Params.Get("since")) != ""
}

// window reads the zoom parameter, or else range and since. With none of them, a history shorter than the
// default range is stretched to fill the chart.
func (s *server) window(r *request, points int) (timeseries.Window, error) {
	span, badSpan := r.rangeParam()
	since, badSince := r.number("since", 0, 0, math.MaxUint32)
	if err := cmp.Or(badSpan, badSince); err != nil {
		return timeseries.Window{}, err
	}
	if r.Params.Get("zoom") != "" {
		from, to, err := r.zoomParam()
		return timeseries.NewWindow(from, to, points), err
	}
	from := r.At.Add(-span)
	if r.Params.Get("range") == "" {
		from = s.fitToHistory(r, from)
	}
	return timeseries.NewWindow(fleet.Later(from, time.Unix(int64(since), 0)), r.At, points), nil
}

// fitToHistory moves the start of a chart up to the first sample.
func (s *server) fitToHistory(r *request, from time.Time) time.Time {
	if oldest := s.History.Oldest(r.At); oldest.After(from) && s.Past == nil {
		return r.At.Add(-max(r.At.Sub(oldest), minFittedRange))
	}
	return from
}
