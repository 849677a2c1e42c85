package handlers

import (
	"cmp"
	"context"
	"math"
	"slices"

	"servescope/collector/fleet"
	"servescope/collector/timeseries"
	"servescope/handlers/trend"
	"servescope/views"
	"servescope/views/chart"
)

const eventsPerPage = 12

// eventMarks returns the marks for a Subject's charts. A model's are those of its deployment.
func (s *server) eventMarks(ctx context.Context, r *request, subject trend.Subject, w timeseries.Window) ([]chart.Mark, error) {
	var place fleet.Place
	switch {
	case subject.Runs != nil, subject.Scope.Kind == fleet.RoleScope, subject.IsFiltered():
		return nil, nil
	case subject.Instance != nil:
		place.Instance = subject.Instance.Key
	default:
		place.Name = subject.Scope.Name
	}
	set, err := s.recordsFor(ctx, r, false)
	var bursts []fleet.Burst
	for _, part := range slices.Backward(set.parts) {
		if part.From = fleet.Later(part.From, w.From); err == nil && !part.From.After(part.To) {
			var more []fleet.Burst
			more, err = part.Bursts(ctx, place, part.Period, w.Step)
			bursts = append(bursts, more...)
		}
	}
	return views.EventMarks(bursts, subject.Scope == fleet.WholeFleet), err
}

func (s *server) readEvents(ctx context.Context, r *request, of fleet.Key, wait bool, offset, limit int) ([]fleet.Event, int, error) {
	set, err := s.recordsFor(ctx, r, wait)
	if err != nil {
		return nil, 0, err
	}
	return readPage(set, offset, limit, func(part records, offset, limit int) ([]fleet.Event, int, error) {
		return part.Events(ctx, of, part.Period, offset, limit)
	})
}

func (s *server) instanceEvents(ctx context.Context, r *request, key fleet.Key) (views.EventList, error) {
	list := views.EventList{Of: key, Size: eventsPerPage}
	var err error
	if list.Page, err = r.number("events", 1, 1, math.MaxInt32); err != nil {
		return list, err
	}
	if list.Incomplete, err = s.trimmedEvents(ctx, r, r.horizon); err != nil {
		return list, err
	}
	for {
		list.Events, list.Total, err = s.readEvents(ctx, r, key, false, (list.Page-1)*list.Size, list.Size)
		if last := lastPage(list.Total, list.Size); err == nil && list.Page > last {
			list.Page = last
			continue
		}
		return list, err
	}
}

// lastPage is where a list falls back to, since it may have shrunk since it was bookmarked.
func lastPage(total, size int) int { return max(1, (total+size-1)/size) }

type eventsReply struct {
	Total     int         `json:"total"`
	Page      int         `json:"page"`
	Limit     int         `json:"limit"`
	Simulated bool        `json:"simulated"`
	Events    []eventJSON `json:"events"`
	// Incomplete says why some are missing.
	Incomplete *string `json:"incomplete"`
}

type eventJSON struct {
	AtS      fleet.Reading   `json:"at_s"`
	Kind     fleet.EventKind `json:"kind"`
	Severity string          `json:"severity"`
	Instance *string         `json:"instance"`
	Proxy    *string         `json:"proxy"`
	Place    string          `json:"place"`
	Detail   *string         `json:"detail"`
}

func (s *server) eventsJSON(ctx context.Context, r *request) (eventsReply, error) {
	page, badPage := r.number("page", 1, 1, math.MaxInt32)
	size, badSize := r.number("limit", maxPageSize, 1, maxPageSize)
	reply := eventsReply{Page: page, Limit: size, Simulated: r.Demo, Events: []eventJSON{}}
	if err := cmp.Or(badPage, badSize); err != nil {
		return reply, err
	}
	var of fleet.Key
	if r.Params.Get("instance") != "" {
		in, err := s.findInstance(ctx, r, "instance")
		if err != nil {
			return reply, err
		}
		of = in.Key
	}
	trimmed, err := s.trimmedEvents(ctx, r, r.horizon)
	if reply.Incomplete = orNull(trimmed); err != nil {
		return reply, err
	}
	events, total, err := s.readEvents(ctx, r, of, true, (page-1)*size, size)
	for _, e := range events {
		reply.Events = append(reply.Events, eventJSON{
			AtS: unixSeconds(e.At), Kind: e.Kind, Severity: e.Severity.String(), Detail: orNull(e.Detail),
			Instance: orNull(e.Place.Instance.ID), Proxy: orNull(e.Place.Instance.Proxy), Place: e.Place.Title(),
		})
	}
	reply.Total = total
	return reply, err
}
