package notify

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/source"
	"servescope/collector/upstream"
	"servescope/handlers/consoletest"
)

const (
	poll         = 5 * time.Second
	timeToResume = 3 * time.Minute
)

type memoryStore struct {
	records map[string][]byte
	err     error
}

func (m *memoryStore) Load(context.Context) (map[string][]byte, error) {
	return maps.Clone(m.records), nil
}

func (m *memoryStore) Save(_ context.Context, records map[string][]byte) error {
	if m.err == nil {
		maps.Copy(m.records, records)
		maps.DeleteFunc(m.records, func(_ string, record []byte) bool { return record == nil })
	}
	return m.err
}

// rig is a Notifier with one receiver of each kind, which is shown Snapshots made by hand.
type rig struct {
	*Notifier
	t                *testing.T
	now              time.Time
	store            *memoryStore
	webhook, manager *consoletest.Receiver
	// instances are listed in every Snapshot, besides any that a finding names.
	instances map[string]fleet.Instance
	statuses  []fleet.SourceStatus
}

func newRig(t *testing.T) *rig {
	r := &rig{
		t: t, now: time.Date(2026, 3, 14, 12, 0, 0, 0, time.UTC), store: &memoryStore{records: map[string][]byte{}},
		webhook: consoletest.NewReceiver(t), manager: consoletest.NewReceiver(t), instances: map[string]fleet.Instance{},
	}
	r.restart()
	return r
}

func (r *rig) restart() {
	client := upstream.NewClient()
	r.t.Cleanup(client.Close)
	r.Notifier = New(r.t.Context(), Config{
		Alertmanagers: []upstream.Address{consoletest.Must(upstream.ParseAddress(r.manager.URL))(r.t)},
		Webhooks:      []upstream.Address{consoletest.Must(upstream.ParseSecretAddress(r.webhook.URL, "Webhook"))(r.t)},
		Client:        client, Store: r.store, TimeToResume: timeToResume, Now: func() time.Time { return r.now }, Log: slog.New(slog.DiscardHandler),
		Link: func(fleet.Place, time.Time) string { return "http://console/?a=1&b=2" },
		Describe: func(e fleet.Episode, _ bool) any {
			return consoletest.Finding{Rule: e.Rule, Place: e.Place.Title(), Severity: e.Severity.String()}
		},
	})
}

func on(id, rule string, severity fleet.Severity, symptoms ...fleet.Finding) fleet.Finding {
	return fleet.Finding{Rule: rule, Place: fleet.Place{Instance: fleet.Key{ID: id}}, Severity: severity, Summary: "Summary of " + rule, Symptoms: symptoms}
}

func (r *rig) snapshot(findings []fleet.Finding) *fleet.Snapshot {
	s, byID := &fleet.Snapshot{At: r.now, Reported: append([]fleet.SourceStatus{}, r.statuses...)}, map[string][]fleet.Finding{}
	for _, found := range findings {
		id := found.Place.Instance.ID
		if id == "" {
			s.Findings = append(s.Findings, found)
			continue
		}
		if byID[id] = append(byID[id], found); r.instances[id].State == "" {
			r.instances[id] = fleet.Instance{State: fleet.Alive}
		}
	}
	for id, in := range r.instances {
		in.ID, in.Findings = id, byID[id]
		s.Instances = append(s.Instances, &in)
	}
	s.Seal(fleet.Engines{})
	return s
}

// show polls for a while with these findings, and delivers after each poll.
func (r *rig) show(length time.Duration, findings ...fleet.Finding) {
	r.t.Helper()
	for end := r.now.Add(length); r.now.Before(end); {
		r.now = r.now.Add(poll)
		if err := r.Write(r.t.Context(), source.Update{Snapshot: r.snapshot(findings)}); (err != nil) != (r.store.err != nil) {
			r.t.Fatalf("Write: %v", err)
		}
		r.Deliver(r.t.Context())
	}
}

func (r *rig) wantStory(want string) {
	r.t.Helper()
	if got := r.webhook.Story(); got != want {
		r.t.Errorf("the webhook was told %q, want %q", got, want)
	}
}

// firing returns the alerts whose last post has not ended, in the order of their labels.
func (r *rig) firing() (alerts []postableAlert) {
	last := map[string]postableAlert{}
	for _, alert := range slices.Concat(consoletest.Accepted[[]postableAlert](r.manager)...) {
		last[fmt.Sprint(alert.Labels)] = alert
	}
	for _, labels := range slices.Sorted(maps.Keys(last)) {
		if last[labels].EndsAt.After(r.now) {
			alerts = append(alerts, last[labels])
		}
	}
	return alerts
}

func (r *rig) wantFiring(want string) {
	r.t.Helper()
	var got []string
	for _, alert := range r.firing() {
		got = append(got, alert.Labels["rule"]+" "+alert.Labels["place"]+" "+alert.Labels["severity"])
	}
	if strings.Join(got, ", ") != want {
		r.t.Errorf("Alertmanager has %q, want %q", got, want)
	}
}

func (r *rig) lastText() string {
	messages := consoletest.Accepted[consoletest.Message](r.webhook)
	return messages[len(messages)-1].Text
}
