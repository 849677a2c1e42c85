// Package notify is the sink that tells Alertmanagers and webhooks about warnings and critical findings.
//
// It compares each Snapshot with the incidents that are open, and queues what has changed for each
// receiver. Incidents and queues are stored before anything is sent, so a restart repeats nothing
// and forgets nothing. Each receiver is served by a goroutine of its own.
package notify

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/source"
	"servescope/collector/upstream"
)

// Config is what a Notifier is made of.
type Config struct {
	Alertmanagers, Webhooks []upstream.Address
	Client                  *upstream.Client
	Store                   Store
	// TimeToResume is how long after a start the rules may take to find again what still holds.
	TimeToResume time.Duration
	// Link returns the URL of a Place's page as of a time. That of the zero Place lists all findings.
	Link func(fleet.Place, time.Time) string
	// Describe returns what encodes as a finding's JSON.
	Describe func(e fleet.Episode, isOver bool) any
	// Simulated marks every message as one of the demo.
	Simulated bool
	Now       func() time.Time
	Log       *slog.Logger
}

// Notifier is a source.Sink. It is safe for concurrent use.
type Notifier struct {
	config    Config
	receivers []*receiver
	recallErr error
	// testing is held while test messages are on their way.
	testing sync.Mutex

	// saving is held during a write to the Store, and guards saved. Take it before mu.
	saving sync.Mutex
	saved  records

	// mu guards these and the receivers. It is never held during I/O.
	mu        sync.Mutex
	incidents *tracker
	// sequence numbers the queued changes.
	sequence int64
	unsaved  bool
	// saveErr is that of the last write to the Store.
	saveErr error
}

// New returns a Notifier that goes on from the previous run. It works even if the Store cannot be
// read, and says so in its Warnings. Nothing is sent until Run or Deliver is called.
func New(ctx context.Context, config Config) *Notifier {
	n := &Notifier{config: config, incidents: newTracker(config.TimeToResume), unsaved: true}
	for _, address := range config.Alertmanagers {
		n.add(Alertmanager, address.WithPath(alertsPathOf(address)), address.String(), newAlertmanager(&n.config, n.incidents))
	}
	for _, address := range config.Webhooks {
		n.add(Webhook, address, address.String(), &webhook{config: &n.config})
	}
	n.recallErr = n.recall(ctx)
	return n
}

// add leaves out a receiver that was named twice.
func (n *Notifier) add(kind Kind, address upstream.Address, name string, p protocol) {
	key := string(kind) + "-" + address.Fingerprint()
	if !slices.ContainsFunc(n.receivers, func(r *receiver) bool { return r.key == key }) {
		n.receivers = append(n.receivers, newReceiver(key, address, p, Status{Kind: kind, Name: name}))
	}
}

// Failure implements source.Sink.
func (*Notifier) Failure() string {
	return "Alerts are not being recorded, so a restart may repeat or forget some"
}

// Write implements source.Sink. What cannot be stored is sent all the same.
func (n *Notifier) Write(ctx context.Context, update source.Update) error {
	n.mu.Lock()
	changes, modified := n.incidents.observe(update.Snapshot)
	n.enqueue(changes, n.receivers...)
	n.unsaved = n.unsaved || modified
	n.mu.Unlock()
	return n.save(ctx)
}

func (n *Notifier) enqueue(changes []*change, to ...*receiver) {
	for _, c := range changes {
		n.sequence++
		c.Sequence = n.sequence
	}
	for _, r := range to {
		if dropped := r.enqueue(changes); dropped > 0 {
			n.config.Log.Warn("a queue of alerts is full, and its oldest are dropped", "receiver", r.status.Name, "dropped", dropped)
		}
	}
}

const (
	// checkEvery is how often a receiver's goroutine looks for something to send.
	checkEvery = 250 * time.Millisecond
	// shutdownGrace lets a request in flight finish, since one that is cut short is sent again at the next start.
	shutdownGrace = 3 * time.Second
)

// Run sends to each receiver until ctx ends, and returns once nothing is in flight.
func (n *Notifier) Run(ctx context.Context) {
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(shutdownGrace, cancel) })()
	n.forEachReceiver(func(r *receiver) {
		for ticks := time.Tick(checkEvery); ctx.Err() == nil; {
			if !n.sendNext(sending, r) {
				select {
				case <-ticks:
				case <-ctx.Done():
				}
			}
		}
	})
}

// Deliver sends all that is due. It takes the place of Run where the clock is not the real one.
func (n *Notifier) Deliver(ctx context.Context) {
	n.forEachReceiver(func(r *receiver) {
		for sent := true; sent && ctx.Err() == nil; {
			sent = n.sendNext(ctx, r)
		}
	})
}

func (n *Notifier) forEachReceiver(work func(*receiver)) {
	var all sync.WaitGroup
	for _, r := range n.receivers {
		all.Go(func() { work(r) })
	}
	all.Wait()
}

// sendNext makes one request, if one is due, and reports whether it did.
func (n *Notifier) sendNext(ctx context.Context, r *receiver) bool {
	n.mu.Lock()
	next := r.next(n.config.Now())
	n.mu.Unlock()
	if next == nil {
		return false
	}
	_ = n.save(ctx) // Write tries again at the next poll, and reports the error
	err := r.post(ctx, n.config.Client, next.body)
	if err != nil && ctx.Err() != nil {
		return false
	}

	n.mu.Lock()
	if givenUp := r.finish(next, err, n.config.Now()); givenUp {
		n.config.Log.Warn("a receiver keeps refusing one alert, which is dropped", "error", r.status.Error)
	}
	n.unsaved = true
	n.mu.Unlock()
	_ = n.save(ctx)
	return true
}
