package notify

import (
	"cmp"
	"time"

	"servescope/collector/fleet"
)

const (
	// minGap is Slack's limit.
	minGap = time.Second
	// After burstMessages in quick succession there is one every sustainedGap, with all that changed meanwhile.
	burstMessages, sustainedGap = 5, 20 * time.Second
)

// message is what a webhook is sent.
type message struct {
	Text    string       `json:"text"`
	Changes []changeJSON `json:"changes"`
	// Dropped counts earlier changes that will never come.
	Dropped   int  `json:"dropped"`
	Simulated bool `json:"simulated"`
	Test      bool `json:"test"`
}

type changeJSON struct {
	Event    event        `json:"event"`
	Incident string       `json:"incident"`
	AtS      float64      `json:"at_s"`
	URL      string       `json:"url"`
	Labels   fleet.Labels `json:"labels"`
	Finding  any          `json:"finding"`
	// Reason is set if it ended, and MergedInto if it was merged.
	Reason     ending `json:"reason,omitempty"`
	MergedInto string `json:"merged_into,omitempty"`
}

// webhook sends everything that waits as one message.
type webhook struct {
	config *Config
	sentAt time.Time
	// busyUntil moves sustainedGap into the future with each message.
	busyUntil time.Time
}

func (*webhook) wants(c *change) bool { return c.Event != eased }
func (*webhook) unsent() int          { return 0 }

func (w *webhook) next(now time.Time, waiting backlog, limit int) *request {
	if len(waiting.queue) == 0 || now.Sub(w.sentAt) < minGap || w.busyUntil.Sub(now) > (burstMessages-1)*sustainedGap {
		return nil
	}
	covers := backlog{waiting.queue[:min(len(waiting.queue), limit)], waiting.dropped}
	remaining := len(waiting.queue) - len(covers.queue)
	body := message{Text: slackText(w.config, covers, remaining), Dropped: covers.dropped, Simulated: w.config.Simulated}
	for _, c := range covers.queue {
		body.Changes = append(body.Changes, w.describe(c))
	}
	return &request{body: body, alerts: len(covers.queue), covers: covers, settle: func(at time.Time) {
		// A backlog that needs several requests counts as one message.
		if w.sentAt = at; remaining == 0 {
			w.busyUntil = fleet.Later(w.busyUntil, at).Add(sustainedGap)
		}
	}}
}

func (w *webhook) describe(c *change) changeJSON {
	subject := c.subject()
	episode := fleet.Episode{Finding: subject.Finding, LastSeen: cmp.Or(c.Until, c.At), Interrupted: c.Ending == notFoundAgain}
	if c.Event == ended {
		episode.UnconfirmedSince = time.Time{}
	}
	described := changeJSON{
		Event: c.Event, Incident: subject.Incident, AtS: float64(c.At.UnixMilli()) / 1000, Reason: c.Ending,
		URL: w.config.Link(subject.Finding.Place, subject.At), Labels: subject.Labels, Finding: w.config.Describe(episode, c.Event == ended),
	}
	if c.Event == merged {
		described.MergedInto = c.After.Incident
	}
	return described
}

func (w *webhook) test(now time.Time, _ fleet.Severity) any {
	text := testSentence + " " + slackLink(w.config.Link(fleet.Place{}, now), "Open servescope")
	return message{Text: text, Changes: []changeJSON{}, Simulated: w.config.Simulated, Test: true}
}
