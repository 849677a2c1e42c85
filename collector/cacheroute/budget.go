package cacheroute

import (
	"slices"
	"time"
)

// A Proxy answers on the event loop that forwards inference, so servescope may take 3 % of its
// time. The light routes and the heavy list have a share each, and neither can starve the other.
const (
	lightShare = 0.02
	listShare  = 0.01
	// Waiting for a Proxy that answers nothing says little about our cost, and recovery must be noticed.
	maxPauseInOutage = 15 * time.Second
)

// budget spaces rounds of requests so that they take at most a share of the time. A request's cost
// is how long it took, network included, which is more than the Proxy spent on it.
type budget struct {
	share   float64
	recent  map[string][]time.Duration
	started time.Time
	pause   time.Duration
}

func newBudget(share float64) *budget {
	return &budget{share: share, recent: map[string][]time.Duration{}}
}

func (b *budget) allows(now time.Time) bool { return now.Sub(b.started) >= b.pause }

func (b *budget) startRound(now time.Time) { b.started, b.pause = now, 0 }

// charge books a request at the median of its route's last three. One stall of the Proxy's own
// making would otherwise blind the console for minutes, just when it is needed.
func (b *budget) charge(route string, took time.Duration) {
	recent := slices.Concat(b.recent[route], []time.Duration{took})
	recent = recent[max(0, len(recent)-3):]
	b.recent[route] = recent
	b.pause += b.pauseFor(slices.Sorted(slices.Values(recent))[(len(recent)-1)/2])
}

func (b *budget) chargeOutage(took time.Duration) {
	b.pause += min(b.pauseFor(took), maxPauseInOutage)
}

func (b *budget) pauseFor(cost time.Duration) time.Duration {
	return time.Duration(float64(cost) / b.share)
}
