package consoletest

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Receiver takes POSTs at any path, as a webhook or an Alertmanager does. It is safe for concurrent use.
type Receiver struct {
	// URL has no path.
	URL string

	t        testing.TB
	mu       sync.Mutex
	fault    func(w http.ResponseWriter, r *http.Request, body string) bool
	accepted []string
	requests int
}

// NewReceiver returns a Receiver that accepts everything.
func NewReceiver(t testing.TB) *Receiver {
	receiver := &Receiver{t: t}
	server := httptest.NewServer(http.HandlerFunc(receiver.serve))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	receiver.URL = server.URL
	return receiver
}

func (r *Receiver) serve(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	r.mu.Lock()
	r.requests++
	fault := r.fault
	r.mu.Unlock()
	if err != nil || fault != nil && fault(w, request, string(body)) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.accepted = append(r.accepted, string(body))
}

// Break shows each request to fault, which reports whether it has refused it. Break(nil) ends that.
func (r *Receiver) Break(fault func(w http.ResponseWriter, r *http.Request, body string) (refused bool)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault = fault
}

// Refuse answers every request with a status. Headers are pairs of names and values.
func (r *Receiver) Refuse(status int, headers ...string) {
	r.Break(func(w http.ResponseWriter, _ *http.Request, _ string) bool {
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		return true
	})
}

// Requests counts the requests so far, refused ones included.
func (r *Receiver) Requests() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests
}

// Accepted decodes each body that a Receiver has accepted.
func Accepted[T any](r *Receiver) []T {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	bodies := make([]T, len(r.accepted))
	for i, body := range r.accepted {
		Check(r.t, json.Unmarshal([]byte(body), &bodies[i]))
	}
	return bodies
}

// Message is what a webhook is sent.
type Message struct {
	Text            string
	Changes         []Change
	Dropped         int
	Simulated, Test bool
}

// Change is one entry of a Message.
type Change struct {
	Event, Incident, URL, Reason string
	MergedInto                   string `json:"merged_into"`
	Labels                       map[string]string
	Finding                      Finding
}

// Changes returns those of all the Messages that were accepted.
func (r *Receiver) Changes() (all []Change) {
	r.t.Helper()
	for _, message := range Accepted[Message](r) {
		all = append(all, message.Changes...)
	}
	return all
}

// Story sums the Changes up, as in "began instance_stale a, ended instance_stale a".
func (r *Receiver) Story() string {
	r.t.Helper()
	var told []string
	for _, c := range r.Changes() {
		told = append(told, c.Event+" "+c.Finding.Rule+" "+c.Finding.Place)
	}
	return strings.Join(told, ", ")
}
