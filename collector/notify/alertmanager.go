package notify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/upstream"
)

const (
	// Alertmanager keeps alerts only in memory, so each is sent again every resendEvery. So is a
	// resolved one, for resendResolvedFor.
	resendEvery, resendResolvedFor = time.Minute, 5 * time.Minute
	// expireAfter is how long Alertmanager keeps an alert firing without news, as while the console restarts.
	expireAfter   = 15 * time.Minute
	testAlertLife = 5 * time.Minute
	alertsPath    = "/api/v2/alerts"
)

// alertsPathOf takes Alertmanager's root, or the full path.
func alertsPathOf(address upstream.Address) string {
	return strings.TrimSuffix(address.Path(), alertsPath) + alertsPath
}

// postableAlert is an alert in Alertmanager's API. Its Labels are its identity.
type postableAlert struct {
	Labels       fleet.Labels      `json:"labels"`
	Annotations  map[string]string `json:"annotations"`
	StartsAt     time.Time         `json:"startsAt"`
	EndsAt       time.Time         `json:"endsAt"`
	GeneratorURL string            `json:"generatorURL"`
}

// alertmanager sends the open incidents as they are now. Its queue has only the alerts to resolve.
type alertmanager struct {
	config    *Config
	incidents *tracker
	// sentAt has the alerts that fire, and have been accepted. resolved has those that were resolved lately.
	sentAt   map[*alert]time.Time
	resolved []*resolution
	// postedAt is the time of the last request that was accepted.
	postedAt time.Time
}

type resolution struct {
	*change
	firstSentAt, sentAt time.Time
}

func newAlertmanager(config *Config, incidents *tracker) *alertmanager {
	return &alertmanager{config: config, incidents: incidents, sentAt: map[*alert]time.Time{}}
}

func (*alertmanager) wants(c *change) bool { return c.Before != nil }

func (a *alertmanager) unsent() (n int) {
	for _, in := range a.incidents.open {
		if a.sentAt[in.Alert].IsZero() {
			n++
		}
	}
	return n
}

// next sends new alerts before it resolves those that they replace, so that an incident is never without one.
// Repeats come last. With nothing to send, an empty list once a minute shows whether Alertmanager can be reached.
func (a *alertmanager) next(now time.Time, waiting backlog, limit int) *request {
	fresh, repeats := a.due(now)
	fresh = fresh[:min(len(fresh), limit)]
	queued := waiting.queue[:min(len(waiting.queue), limit-len(fresh))]
	repeats = repeats[:min(len(repeats), limit-len(fresh)-len(queued))]
	room := limit - len(fresh) - len(queued) - len(repeats)

	body := []postableAlert{}
	var firing []*alert
	for _, in := range slices.Concat(fresh, repeats) {
		body, firing = append(body, a.firing(in, now)), append(firing, in.Alert)
	}
	var resolved []*resolution
	for _, c := range queued {
		resolved = append(resolved, &resolution{change: c})
	}
	for _, r := range a.resolved {
		if room > 0 && now.Sub(r.sentAt) >= resendEvery {
			resolved, room = append(resolved, r), room-1
		}
	}
	if len(firing)+len(resolved) == 0 && now.Sub(a.postedAt) < resendEvery {
		return nil
	}
	for _, r := range resolved {
		if !a.firesAgain(r.Before) {
			body = append(body, a.resolve(r.change))
		}
	}
	return &request{
		body: body, alerts: len(firing) + len(resolved), covers: backlog{queued, waiting.dropped},
		settle: func(at time.Time) { a.settle(firing, resolved, at) },
	}
}

// due returns the open incidents that have not been sent yet, and those that are to be sent again.
func (a *alertmanager) due(now time.Time) (fresh, repeats []*incident) {
	for _, in := range a.incidents.inOrder(func(in *incident) bool { return now.Sub(a.sentAt[in.Alert]) >= resendEvery }) {
		if a.sentAt[in.Alert].IsZero() {
			fresh = append(fresh, in)
		} else {
			repeats = append(repeats, in)
		}
	}
	return fresh, repeats
}

func (a *alertmanager) settle(firing []*alert, resolved []*resolution, now time.Time) {
	a.postedAt = now
	for _, sent := range firing {
		a.sentAt[sent] = now
	}
	maps.DeleteFunc(a.sentAt, func(sent *alert, _ time.Time) bool {
		in := a.incidents.open[sent.Finding.Key()]
		return in == nil || in.Alert != sent
	})
	for _, r := range resolved {
		if r.sentAt = now; r.firstSentAt.IsZero() {
			r.firstSentAt, a.resolved = now, append(a.resolved, r)
		}
	}
	a.resolved = slices.DeleteFunc(a.resolved, func(r *resolution) bool { return now.Sub(r.firstSentAt) >= resendResolvedFor })
	a.resolved = a.resolved[max(0, len(a.resolved)-maxQueued):]
}

// firesAgain reports whether an open incident has an earlier alert's labels. Resolving that would resolve it too.
func (a *alertmanager) firesAgain(earlier *alert) bool {
	in := a.incidents.open[earlier.Finding.Key()]
	return in != nil && maps.Equal(in.Alert.Labels, earlier.Labels)
}

func (a *alertmanager) firing(in *incident, now time.Time) postableAlert {
	found, status := in.latest, ""
	switch {
	case in.isRecalled():
		status = "Unconfirmed since servescope restarted."
	case !found.UnconfirmedSince.IsZero():
		status = "Unconfirmed since " + clock(found.UnconfirmedSince) + ": its evidence cannot be read."
	case !found.RecoveringSince.IsZero():
		found, status = in.Alert.Finding, "Recovering since "+clock(found.RecoveringSince)+"."
	}
	return a.postable(in.Alert, found, status, now.Add(expireAfter))
}

func (a *alertmanager) resolve(c *change) postableAlert {
	status := c.whyEnded()
	if c.After != nil {
		next := c.After.Finding
		status = fmt.Sprintf("It is not over. It goes on as %s (%s) on %s.", next.Rule, next.Severity, next.Place.Title())
	}
	return a.postable(c.Before, c.Before.Finding, status, cmp.Or(c.Until, c.At))
}

func (a *alertmanager) postable(of *alert, found fleet.Finding, status string, endsAt time.Time) postableAlert {
	annotations := map[string]string{
		"summary": found.Summary, "evidence": found.Evidence, "advice": found.Advice, "symptoms": symptomsOf(found), "status": status,
	}
	maps.DeleteFunc(annotations, func(_, text string) bool { return text == "" })
	// Alertmanager refuses an alert that ends before it starts.
	startsAt := slices.MinFunc([]time.Time{cmp.Or(of.Finding.Since, of.At), of.At, endsAt}, time.Time.Compare)
	return postableAlert{a.marked(of.Labels), annotations, startsAt.UTC(), endsAt.UTC(), a.config.Link(found.Place, of.At)}
}

func (a *alertmanager) marked(labels fleet.Labels) fleet.Labels {
	if a.config.Simulated {
		labels = maps.Clone(labels)
		labels[simulatedLabel] = "true"
	}
	return labels
}

func symptomsOf(found fleet.Finding) string {
	sentences := make([]string, len(found.Symptoms))
	for i, symptom := range found.Symptoms {
		sentences[i] = symptom.Summary + "."
	}
	return strings.Join(sentences, " ")
}

// test has its time in a label, since Alertmanager would not notify again for the same labels.
func (a *alertmanager) test(now time.Time, severity fleet.Severity) any {
	labels := baseLabels("test", severity, "servescope")
	labels["sent_at"] = now.UTC().Format(time.RFC3339)
	return []postableAlert{{
		Labels: a.marked(labels), Annotations: map[string]string{"summary": testSentence},
		StartsAt: now.UTC(), EndsAt: now.Add(testAlertLife).UTC(), GeneratorURL: a.config.Link(fleet.Place{}, now),
	}}
}
