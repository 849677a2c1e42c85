package notify

import (
	"context"
	"errors"
	"fmt"
	"time"

	"servescope/collector/datadir"
	"servescope/collector/fleet"
)

// Kind is a kind of receiver, by its name in JSON and metrics.
type Kind string

// The kinds.
const (
	Alertmanager Kind = "alertmanager"
	Webhook      Kind = "webhook"
)

// Status is how delivery to one receiver goes. It holds no secret. Its counts begin with this run.
type Status struct {
	Kind Kind
	// Name is an Alertmanager's URL, or a webhook's alias.
	Name string
	// Error is that of the last request, which is tried again at RetryAt.
	Error   string
	RetryAt time.Time
	// SentAt is when a request was last accepted.
	SentAt time.Time
	// Sent and Failed count requests. Waiting and Dropped count alerts.
	Sent, Failed, Waiting, Dropped int
	// TestedAt and TestError are those of the last test message.
	TestedAt  time.Time
	TestError string
}

// Tried reports whether anything is known of the receiver's health.
func (s Status) Tried() bool { return s.Sent+s.Failed > 0 }

// Statuses returns the receivers' in the order of their flags. A nil Notifier has none.
func (n *Notifier) Statuses() (all []Status) {
	if n == nil {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range n.receivers {
		status := r.status
		status.Waiting = len(r.queue) + r.protocol.unsent()
		all = append(all, status)
	}
	return all
}

// Open counts the incidents that have begun and not ended. A nil Notifier has none.
func (n *Notifier) Open() int {
	if n == nil {
		return 0
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.incidents.open)
}

// Warnings names the receivers that fail. The sentences hold no counts, since each new one is logged.
func (n *Notifier) Warnings() (warnings []string) {
	if n.recallErr != nil {
		warnings = append(warnings, fmt.Sprintf("Earlier alerts could not be recalled, so some may be repeated or never end: %s", n.recallErr))
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	// The loop reports any other failure of Write, but has only one warning for all that a full disk stops.
	if datadir.IsUnwritable(n.saveErr) {
		warnings = append(warnings, n.Failure()+".")
	}
	for _, r := range n.receivers {
		if r.status.Error != "" {
			warnings = append(warnings, fmt.Sprintf("Alerts are not being delivered, and will be tried again: %s", r.status.Error))
		}
	}
	return warnings
}

const testSentence = "This is a test message from servescope. It needs no action."

// ErrTesting refuses a test while another is under way.
var ErrTesting = errors.New("a test message is still on its way")

// Test sends each receiver a test message, once and past its queue. The outcomes are in their Statuses.
func (n *Notifier) Test(ctx context.Context, severity fleet.Severity) error {
	if !n.testing.TryLock() {
		return ErrTesting
	}
	defer n.testing.Unlock()
	n.forEachReceiver(func(r *receiver) {
		now := n.config.Now()
		err := r.post(ctx, n.config.Client, r.protocol.test(now, severity))
		n.mu.Lock()
		defer n.mu.Unlock()
		if r.status.TestedAt, r.status.TestError = now, ""; err != nil {
			r.status.TestError = err.Error()
		}
	})
	return nil
}
