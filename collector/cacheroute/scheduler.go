package cacheroute

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"servescope/collector/fleet"
)

const (
	// DefaultProxyListPath is the Scheduler's list of Proxies.
	DefaultProxyListPath = "/v1/proxy/list"

	includeDeadQuery = "?include_dead=true"
	kdnsRoute        = "/v1/kdn/list" + includeDeadQuery
)

// Scheduler polls the Scheduler's registries. Poll is for one goroutine at a time; Latest is for any.
type Scheduler struct {
	endpoint
	latest atomic.Pointer[fleet.Scheduler]
}

// NewScheduler returns a Scheduler that has not been read yet.
func NewScheduler(config Config) *Scheduler {
	s := &Scheduler{endpoint: newEndpoint(config)}
	s.latest.Store(&fleet.Scheduler{Source: s.source(fleet.Health{}, nil)})
	return s
}

// Latest returns the last good data, with the outcome of the last attempt.
func (s *Scheduler) Latest() fleet.Scheduler { return *s.latest.Load() }

// Poll reads both registries.
func (s *Scheduler) Poll(ctx context.Context) {
	started, next := s.Now(), s.Latest()
	problems, err := s.read(ctx, &next)
	if ctx.Err() != nil {
		return
	}
	now := s.Now()
	next.Source = s.source(next.Health.After(now, now.Sub(started), err), problems)
	s.latest.Store(&next)
}

func (s *Scheduler) read(ctx context.Context, scheduler *fleet.Scheduler) (problems, error) {
	var proxies, kdns rawRows
	if err := s.get(ctx, cmp.Or(s.ProxyListPath, DefaultProxyListPath)+includeDeadQuery, &proxies); err != nil {
		return nil, withPortHint(err, "Scheduler", 7001, 7002)
	}
	if err := s.get(ctx, kdnsRoute, &kdns); err != nil {
		return nil, err
	}
	var bad problems
	scheduler.Proxies = decodeRegistry(proxies, "Proxy", &bad, registrationRow.registration)
	scheduler.KDNs = decodeRegistry(kdns, "KDN", &bad, kdnRow.kdn)
	return bad, nil
}

// decodeRegistry converts rows in id order, since the Scheduler's own order changes with every heartbeat.
func decodeRegistry[Row interface{ id() string }, Entry any](raws rawRows, kind string, bad *problems, convert func(Row) Entry) []Entry {
	var rows []Row
	for i, raw := range raws {
		var row Row
		bad.decode(raw, &row)
		switch {
		case tooDeep(raw):
			*bad = append(*bad, fmt.Sprintf("%s row %d nests past the limit of %d levels and is left out", kind, i+1, maxNesting))
		case row.id() == "":
			*bad = append(*bad, fmt.Sprintf("%s row %d has no usable id and is left out", kind, i+1))
		default:
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Compare(a.id(), b.id()) })
	entries := make([]Entry, len(rows))
	for i, row := range rows {
		entries[i] = convert(row)
	}
	return entries
}

// registrationRow leaves out instance_count and max_capacity, which are configuration, and qps_1m
// and gpu_util, which are 0 for "never sent".
type registrationRow struct {
	ID           string `json:"proxy_id"`
	Host         string `json:"host"`
	Port         number `json:"port"`
	IsAlive      flag   `json:"is_alive"`
	RegisteredAt number `json:"registered_at"`
	LastSeenAt   number `json:"last_seen_at"`
	Inflight     number `json:"inflight"`
	Meta         struct {
		Links object `json:"kdn_links"`
	} `json:"meta"`
	Pool struct {
		Admission string `json:"pool_admission_state"`
		Instances struct {
			Alive number `json:"alive"`
			Total number `json:"total"`
		} `json:"instances"`
	} `json:"pool_resource"`
}

func (row registrationRow) id() string { return row.ID }

func (row registrationRow) registration() fleet.Registration {
	return fleet.Registration{
		ID:           row.ID,
		Host:         row.Host,
		Port:         int(row.Port.whole()),
		State:        row.IsAlive.state(),
		RegisteredAt: row.RegisteredAt.unixTime(),
		LastSeenAt:   row.LastSeenAt.unixTime(),
		Inflight:     row.Inflight.Reading,
		Alive:        row.Pool.Instances.Alive.Reading,
		Total:        row.Pool.Instances.Total.Reading,
		Admission:    row.Pool.Admission,
		Links:        decodeLinks(row.Meta.Links),
	}
}

type kdnRow struct {
	ID      string `json:"kdn_id"`
	Host    string `json:"host"`
	Port    number `json:"port"`
	IsAlive flag   `json:"is_alive"`
	Items   number `json:"items"`
	QPS     number `json:"qps_1m"`
	Pending number `json:"pending_transfers"`
	Active  number `json:"active_transfers"`
	QueueMs number `json:"network_queue_ms_ema"`
}

func (row kdnRow) id() string { return row.ID }

func (row kdnRow) kdn() fleet.KDN {
	kdn := fleet.KDN{ID: row.ID, Address: fleet.JoinAddress(row.Host, int(row.Port.whole())), State: row.IsAlive.state()}
	// The stock KDN sends no load, and the Scheduler then shows zeros throughout.
	if sum, _ := row.Items.Plus(row.QPS.Reading).Plus(row.Pending.Reading).Plus(row.Active.Reading).Plus(row.QueueMs.Reading).Get(); sum > 0 {
		kdn.Items, kdn.QPS, kdn.QueueMs = row.Items.Reading, row.QPS.Reading, row.QueueMs.Reading
		kdn.PendingTransfers, kdn.ActiveTransfers = row.Pending.Reading, row.Active.Reading
	}
	return kdn
}
