package notify

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/internal/promapi"
	"servescope/collector/upstream"
)

const (
	// maxQueued is two changes for each Instance of the largest fleet. maxBatch is about 700 kB.
	maxQueued, maxBatch = 20_000, 500
	requestTimeout      = 10 * time.Second
	// maxRefusals is how often one alert may be refused by itself, before it makes way for the others.
	maxRefusals = 5
)

// A protocol is one kind of receiver. But for test, its methods need the Notifier's mutex.
type protocol interface {
	// wants reports whether a change belongs in the queue.
	wants(*change) bool
	// next returns the request that is due, of at most limit alerts, or nil.
	next(now time.Time, waiting backlog, limit int) *request
	// unsent counts the alerts that wait outside the queue.
	unsent() int
	// test returns the body of a test message.
	test(now time.Time, severity fleet.Severity) any
}

// backlog is what a receiver has yet to be told.
type backlog struct {
	queue []*change
	// dropped counts the changes that it will never get, and does not know of.
	dropped int
}

// request is one POST.
type request struct {
	body any
	// alerts counts what is in it, and covers is the part of the backlog that it deals with.
	alerts int
	covers backlog
	// settle is called once it has been accepted or given up.
	settle func(now time.Time)
}

// receiver is one address, with its queue and its retries.
type receiver struct {
	// key names its records in the Store.
	key      string
	address  upstream.Address
	protocol protocol
	backlog
	status  Status
	retries promapi.BackOff
	// refusals counts those in a row of one alert by itself.
	refusals int
	// batch is how many alerts the next request may have, and largestBatch how many the receiver has room for.
	batch, largestBatch int
}

func newReceiver(key string, address upstream.Address, p protocol, status Status) *receiver {
	return &receiver{key: key, address: address, protocol: p, status: status, batch: maxBatch, largestBatch: maxBatch}
}

// enqueue returns how many of the oldest changes it dropped for lack of room.
func (r *receiver) enqueue(changes []*change) (dropped int) {
	for _, c := range changes {
		if r.protocol.wants(c) {
			r.queue = append(r.queue, c)
		}
	}
	dropped = max(0, len(r.queue)-maxQueued)
	r.queue, r.dropped, r.status.Dropped = r.queue[dropped:], r.dropped+dropped, r.status.Dropped+dropped
	return dropped
}

func (r *receiver) next(now time.Time) *request {
	if now.Before(r.status.RetryAt) {
		return nil
	}
	return r.protocol.next(now, r.backlog, r.batch)
}

// post needs no lock.
func (r *receiver) post(ctx context.Context, client *upstream.Client, body any) error {
	document, err := json.Marshal(body)
	if err != nil {
		return err
	}
	_, err = client.Post(ctx, upstream.Request{Address: r.address, Accept: "*/*", Timeout: requestTimeout}, document, nil)
	if err == nil {
		return nil
	}
	return promapi.Classify(err)
}

// finish takes the outcome of a request, and reports whether its one alert is given up.
func (r *receiver) finish(sent *request, err error, now time.Time) (givenUp bool) {
	if err == nil {
		r.status.Sent, r.status.SentAt, r.status.Error, r.status.RetryAt = r.status.Sent+1, now, "", time.Time{}
		r.retries, r.batch = promapi.BackOff{}, min(2*r.batch, r.largestBatch)
		r.remove(sent, now)
		r.dropped -= sent.covers.dropped
		return false
	}
	r.status.Failed, r.status.Error = r.status.Failed+1, err.Error()
	status, _ := errors.AsType[upstream.StatusError](err)
	refusesContent := slices.Contains([]int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}, status.Code)
	// A batch that is refused is halved, until it fits or the alert at fault stands alone.
	if refusesContent && sent.alerts > 1 {
		r.batch, r.status.RetryAt = sent.alerts/2, now.Add(minGap)
		if status.Code == http.StatusRequestEntityTooLarge {
			r.largestBatch = r.batch
		}
		return false
	}
	r.status.RetryAt = now.Add(r.retries.After(err))
	if refusesContent && sent.alerts == 1 {
		r.refusals++
	}
	if r.refusals < maxRefusals {
		return false
	}
	r.remove(sent, now)
	r.dropped, r.status.Dropped, r.batch = r.dropped+1, r.status.Dropped+1, r.largestBatch
	return true
}

// remove takes a request's changes out of the queue, which may have lost some of them meanwhile.
func (r *receiver) remove(sent *request, now time.Time) {
	if covered := sent.covers.queue; len(covered) > 0 {
		last := covered[len(covered)-1].Sequence
		// A new slice, since the request shares the old one.
		r.queue = slices.DeleteFunc(slices.Clone(r.queue), func(c *change) bool { return c.Sequence <= last })
	}
	r.refusals = 0
	sent.settle(now)
}
