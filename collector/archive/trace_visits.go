package archive

import (
	"context"
	"database/sql"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/trace"
)

// VisitQuery picks the live requests that one Instance served in a time range.
type VisitQuery struct {
	// Names are the names that spans or log lines may use for the Instance: its id, host name and address.
	Names    []string
	From, To time.Time
}

const (
	visitsInRange = `FROM visits WHERE instance IN (SELECT value FROM json_each(?1)) AND start_ns BETWEEN ?2 AND ?3`
	// longestVisit is how long before a range a request may have begun, and still be found running in it.
	longestVisit = time.Hour
)

// RecentVisits returns the latest requests first.
func (t *Traces) RecentVisits(ctx context.Context, q VisitQuery, limit int) ([]trace.Served, error) {
	return t.visits(ctx, q, "ORDER BY start_ns DESC", limit)
}

// SlowestVisits orders requests by time to first token, longest first. Those without one follow, by
// duration. Duration alone would mostly measure the length of the output.
func (t *Traces) SlowestVisits(ctx context.Context, q VisitQuery, limit int) ([]trace.Served, error) {
	return t.visits(ctx, q, "ORDER BY ttft_ms DESC, duration_ns DESC", limit)
}

// LongestVisits orders requests by duration, longest first.
func (t *Traces) LongestVisits(ctx context.Context, q VisitQuery, limit int) ([]trace.Served, error) {
	return t.visits(ctx, q, "ORDER BY duration_ns DESC", limit)
}

// FailedVisits returns the requests that failed, the latest first.
func (t *Traces) FailedVisits(ctx context.Context, q VisitQuery, limit int) ([]trace.Served, error) {
	return t.visits(ctx, q, "AND error != '' ORDER BY start_ns DESC", limit)
}

// LastVisit returns the highest Row ID among the requests, or 0 if there are none.
func (t *Traces) LastVisit(ctx context.Context, q VisitQuery) (int64, error) {
	last, err := t.visits(ctx, q, "ORDER BY request DESC", 1)
	if len(last) == 0 {
		return 0, err
	}
	return last[0].Row, err
}

func (t *Traces) visits(ctx context.Context, q VisitQuery, clauses string, limit int) ([]trace.Served, error) {
	names, err := encode(q.Names)
	if err != nil {
		return nil, err
	}
	scan := func(rows *sql.Rows) (s trace.Served, err error) {
		var ttft sql.NullFloat64
		if err = rows.Scan(&s.Row, &s.Name, &s.Error, &s.Instance, &s.Side, &s.Start, &s.Duration, &ttft); ttft.Valid {
			s.TTFTms = fleet.Known(ttft.Float64)
		}
		return s, err
	}
	return collect(ctx, t.reader(ctx), scan,
		`SELECT request, name, error, instance, side, start_ns, duration_ns, ttft_ms `+visitsInRange+` AND start_ns + duration_ns >= ?4 `+clauses+` LIMIT ?5`,
		names, q.From.Add(-longestVisit).UnixNano(), q.To.UnixNano(), q.From.UnixNano(), limit)
}

// TTFT returns the Series "mean" and "max" of the requests' time to first token, in ms, over a
// number of equal steps. A step without requests is a gap. So is the mean of a sampled step in which only a few
// slow or failed requests are kept, since the others may have been many.
func (t *Traces) TTFT(ctx context.Context, q VisitQuery, steps int) ([]fleet.Series, error) {
	names, err := encode(q.Names)
	if err != nil {
		return nil, err
	}
	width := max(0, q.To.Sub(q.From))/time.Duration(max(1, steps)) + 1
	type step struct {
		index       int
		mean, max   float64
		onlyNotable bool
	}
	found, err := collect(ctx, t.reader(ctx), func(rows *sql.Rows) (s step, err error) {
		err = rows.Scan(&s.index, &s.mean, &s.max, &s.onlyNotable)
		return s, err
	}, `SELECT (start_ns - ?2) / ?4, sum(ttft_ms * weight) / sum(weight), max(ttft_ms),
			max(weight) = 1 AND count(*) < ?5 AND start_ns - (start_ns - ?2) % ?4 < (SELECT until_ms * 1000000 FROM sampling)
		`+visitsInRange+` AND ttft_ms IS NOT NULL GROUP BY 1`,
		names, q.From.UnixNano(), q.To.UnixNano(), width, maxWeight)
	means, maxima := fleet.Series{Name: "mean"}, fleet.Series{Name: "max"}
	for i := range max(1, steps) {
		gap := fleet.Point{At: q.From.Add(time.Duration(i)*width + width/2), Value: fleet.Missing(fleet.NoTraffic)}
		means.Points, maxima.Points = append(means.Points, gap), append(maxima.Points, gap)
	}
	for _, s := range found {
		means.Points[s.index].Value, maxima.Points[s.index].Value = fleet.Known(s.mean), fleet.Known(s.max)
		if s.onlyNotable {
			means.Points[s.index].Value = fleet.Reading{}
		}
	}
	return []fleet.Series{means, maxima}, err
}
