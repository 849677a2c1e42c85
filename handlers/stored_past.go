package handlers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"servescope/collector/archive"
	"servescope/collector/fleet"
	"servescope/collector/promsource"
	"servescope/collector/replay"
	"servescope/collector/timeseries"
	"servescope/handlers/trend"
	"servescope/views"
)

const (
	// A page that polls waits only briefly for the store, since its next poll has more.
	polledStoreWait, storeWait = 2 * time.Second, 25 * time.Second
	// maxSessions bounds the restarts between which the store's findings are listed.
	maxSessions = 20
)

// storeReads is what one request holds of Config.Past.
type storeReads struct {
	// deadline ends its waiting. It is zero for a request that does not use the store.
	deadline time.Time
	held     []*promsource.Period
	// rewound is set if its Snapshot comes from the store.
	rewound bool
}

// useStore lets a request read the store's past, until it calls the result.
func (s *server) useStore(r *request) (release func()) {
	if s.Past != nil && r.Rewinds {
		r.store.deadline = time.Now().Add(polledStoreWait)
		if r.Params.Get("at") != "" || strings.HasPrefix(r.path, "/api/") || strings.HasPrefix(r.path, "/charts/") && strings.Contains(r.path, ".") {
			r.store.deadline = time.Now().Add(storeWait)
		}
	}
	return r.releaseStore
}

func (r *request) releaseStore() {
	for _, period := range r.store.held {
		period.Release()
	}
	r.store.held = nil
}

// await holds a Period for the request, and waits until it has reached a time.
func (r *request) await(ctx context.Context, period *promsource.Period, until time.Time, wait bool) (promsource.Stores, error) {
	r.store.held = append(r.store.held, period)
	ctx, cancel := context.WithDeadline(ctx, r.store.deadline)
	defer cancel()
	if !wait {
		cancel()
	}
	return period.Await(ctx, until)
}

// rewindFromStore shows a time of which the console has no record.
func (s *server) rewindFromStore(ctx context.Context, r *request, at time.Time) error {
	period, err := s.Past.Records(at)
	var stores promsource.Stores
	if err == nil {
		stores, err = r.await(ctx, period, at, true)
	}
	if err != nil {
		_, unread := errors.AsType[promsource.Unread](err)
		message := fmt.Sprintf("%s cannot be shown yet: %s.", r.Clock(at), err)
		return refusal{status: http.StatusServiceUnavailable, message: message, page: views.UnreadPage(r.View, message, unread)}
	}
	moment, err := stores.Pages.At(ctx, at)
	if gap, ok := errors.AsType[replay.Gap](err); ok {
		return r.unrecorded(http.StatusNotFound, gap, "servescope has no record of %s, and the store has no samples of an engine for it.", r.Clock(at))
	}
	r.Snapshot, r.Past.ReadingsAt, r.Past.FromStore, r.store.rewound = moment.Snapshot, moment.ReadingsAt, true, true
	if period.From.Before(r.horizon) {
		r.horizon = period.From
	}
	return err
}

// historyFor returns what a Window's charts are read from, and a note if that lacks what the store has.
func (s *server) historyFor(ctx context.Context, r *request, w timeseries.Window) (_ trend.Source, note string) {
	if r.store.deadline.IsZero() {
		return s.History, ""
	}
	// The console's own history begins with its start, or where the retention has dropped the rest.
	const day = 24 * time.Hour
	missing := w
	if ownFrom := fleet.Later(s.Past.Started(), s.Now().Add(-s.Retention).Truncate(day).Add(day)); !r.store.rewound && ownFrom.Before(w.To) {
		missing.To = ownFrom
	}
	if !missing.From.Before(missing.To) {
		return s.History, ""
	}
	period, err := s.Past.Charts(missing)
	var stores promsource.Stores
	if err == nil {
		stores, err = r.await(ctx, period, missing.To, true)
	}
	if err != nil {
		return s.History, "earlier samples are missing: " + err.Error()
	}
	return trend.Filled{Store: s.History, Other: stores.History, Until: missing.To}, ""
}

// withNote puts a note on missing samples in place of a chart's own.
func withNote(result trend.Result, note string) trend.Result {
	if note != "" && !result.Inapplicable {
		result.Note = note
	}
	return result
}

// records is where the findings and events of some time are.
type records struct {
	*archive.Archive
	archive.Period
}

// recordSet covers the time that a request may see, the latest first.
type recordSet struct {
	parts []records
	// storeFrom is where the store's part begins, if there is one. unread says why that is not whole.
	storeFrom time.Time
	unread    error
}

// recordsFor fills the times in which the console was not running from the store. Unless wait is set, it
// takes what has been read so far.
func (s *server) recordsFor(ctx context.Context, r *request, wait bool) (set recordSet, err error) {
	rest := archive.Period{From: r.horizon, To: r.At}
	if r.store.deadline.IsZero() || !r.store.rewound && s.Past.Started().Before(r.horizon) {
		return recordSet{parts: []records{{s.Archive, rest}}}, nil
	}
	at := r.At
	if !r.store.rewound && at.After(s.Past.Started()) {
		at = s.Past.Started()
	}
	var stores promsource.Stores
	period, err := s.Past.Records(at)
	if set.unread = err; err == nil {
		stores, set.unread = r.await(ctx, period, at, wait)
		set.storeFrom = period.From
	}
	take := func(from *archive.Archive, since time.Time) {
		set.parts = append(set.parts, records{from, archive.Period{From: since, To: rest.To}})
		rest.To = since.Add(-time.Millisecond)
	}
	for i := 0; i < maxSessions && stores.Archive != nil && rest.To.After(set.storeFrom); i++ {
		session, _, err := s.Archive.SessionsAround(ctx, rest.To)
		if err != nil {
			return set, err
		}
		// The latest session's end lags behind its Snapshots.
		if session.To.Before(rest.To) && !session.From.Equal(time.UnixMilli(s.Past.Started().UnixMilli())) {
			take(stores.Archive, fleet.Later(session.To.Add(time.Millisecond), set.storeFrom))
		}
		if !session.From.IsZero() && !rest.To.Before(set.storeFrom) {
			take(s.Archive, session.From)
		}
	}
	take(s.Archive, rest.From)
	return set, nil
}

// readPage reads a page of a list that is ordered latest first, and returns the length of that list.
func readPage[T any](set recordSet, offset, limit int, read func(part records, offset, limit int) ([]T, int, error)) (page []T, total int, err error) {
	for _, part := range set.parts {
		items, count, err := read(part, max(0, offset-total), limit-len(page))
		if err != nil {
			return nil, 0, err
		}
		page, total = append(page, items...), total+count
	}
	return page, total, nil
}

// findInStore returns an Instance that left before the console started, or nil.
func (s *server) findInStore(ctx context.Context, r *request, id string) (*fleet.Instance, error) {
	set, err := s.recordsFor(ctx, r, true)
	if i := slices.IndexFunc(set.parts, func(part records) bool { return part.Archive != s.Archive }); i >= 0 && err == nil {
		return set.parts[i].Find(ctx, id, "")
	}
	return nil, err
}
