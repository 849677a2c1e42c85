package otlp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"
	"weak"

	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"

	"servescope/collector/fleet"
	"servescope/collector/internal/spans"
	"servescope/collector/trace"
)

const (
	maxRequestBytes = 32 << 20
	// maxExports is how many exports may be processed at once. Past it, senders are told to retry.
	maxExports = 16
	retryAfter = time.Second
	maxSenders = 10_000
)

var (
	errBusy  = errors.New("too many exports at once: retry later")
	errToken = errors.New("the token is missing or wrong: set OTEL_EXPORTER_OTLP_HEADERS=authorization=Bearer%20TOKEN")
)

// Store keeps live requests.
type Store interface {
	// Merge joins Pieces with those that it has, and returns once that is committed. It leaves
	// out the Pieces of a request that cannot be assembled, and says how many and why.
	Merge(ctx context.Context, pieces []trace.Piece, assemble trace.Assembler) (refused int, why string, err error)
}

// Receiver takes OTLP trace exports over HTTP (it is the handler for POST /v1/traces) and gRPC.
// It acknowledges spans only after the Store has committed them.
type Receiver struct {
	store    Store
	allow    func(authorization string) bool
	exports  chan struct{}
	snapshot func() *fleet.Snapshot

	mu      sync.Mutex
	senders map[string]trace.Sender
	// ids are those of the Snapshot indexed, which must not stay in memory after the last export.
	ids     instanceIDs
	indexed weak.Pointer[fleet.Snapshot]
}

// NewReceiver returns a Receiver. allow checks each export's Authorization header; nil allows all.
func NewReceiver(store Store, allow func(authorization string) bool) *Receiver {
	if allow == nil {
		allow = func(string) bool { return true }
	}
	return &Receiver{store: store, allow: allow, exports: make(chan struct{}, maxExports), senders: map[string]trace.Sender{}}
}

// Senders lists the Senders by address.
func (r *Receiver) Senders() []trace.Sender {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.senders), func(a, b trace.Sender) int { return cmp.Compare(a.Address, b.Address) })
}

func (r *Receiver) updateSender(address string, change func(*trace.Sender)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, ok := r.senders[address]; !ok && len(r.senders) >= maxSenders {
		address = "others"
	}
	s := r.senders[address]
	s.Address, s.Last = address, time.Now()
	change(&s)
	r.senders[address] = s
}

func (r *Receiver) recordRejection(address, why string) {
	r.updateSender(address, func(s *trace.Sender) { s.Rejections, s.LastRejection = s.Rejections+1, trace.Clip(why, maxNameBytes) })
}

// acquireSlot reports whether another export may start. If so, the caller must call releaseSlot.
func (r *Receiver) acquireSlot() bool {
	select {
	case r.exports <- struct{}{}:
		return true
	default:
		return false
	}
}

func (r *Receiver) releaseSlot() { <-r.exports }

// accept stores an export. An error means that the sender should try again.
func (r *Receiver) accept(ctx context.Context, address string, traces ptrace.Traces) (ptraceotlp.ExportResponse, error) {
	const listedServices = 8
	response := ptraceotlp.NewExportResponse()
	found, invalid := flattenExport(traces, address, r.knownInstances())
	refused, why, err := r.store.Merge(ctx, found, spans.Assemble)
	if err != nil {
		return response, fmt.Errorf("could not store the spans: %w", err)
	}
	r.updateSender(address, func(s *trace.Sender) {
		s.Spans += len(found) - refused
		for i := range found {
			if service := found[i].Service; len(s.Services) < listedServices && service != "" && !slices.Contains(s.Services, service) {
				s.Services = append(slices.Clip(s.Services), service)
			}
		}
	})
	if invalid+refused > 0 {
		why = cmp.Or(why, "a span lacks a trace id, a span id or a start time")
		response.PartialSuccess().SetRejectedSpans(int64(invalid + refused))
		response.PartialSuccess().SetErrorMessage(why)
		r.recordRejection(address, why)
	}
	return response, nil
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return cmp.Or(host, address)
}
