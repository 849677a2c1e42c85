package notify

import (
	"slices"
	"time"

	"servescope/collector/fleet"
)

// alert is an incident as receivers were last told of it. It never changes. Its fields, and those of
// change, are stored as JSON.
type alert struct {
	// Incident stays the same from the first message to the last.
	Incident string
	Finding  fleet.Finding
	// Labels identify it in Alertmanager.
	Labels fleet.Labels
	// At is the time of the Snapshot that had this Finding.
	At time.Time
}

// event is what happened to an incident. The names are stored, and are in a webhook's JSON.
type event string

const (
	began    event = "began"
	worsened event = "worsened"
	// eased is a fall from critical to warning, which only Alertmanager is told.
	eased event = "eased"
	// changed means that the incident has another rule or place, as when its cause has been found.
	changed event = "changed"
	// merged means that it has become a part of another open incident.
	merged event = "merged"
	ended  event = "ended"
)

// ending is why an incident ended. The names are stored, and are in a webhook's JSON.
type ending string

const (
	recovered ending = "recovered"
	gone      ending = "gone"
	// inTransition is for an Instance that is starting or terminating, to which few rules apply.
	inTransition ending = "in_transition"
	unwatched    ending = "unwatched"
	// notFoundAgain is for one that held when servescope stopped, and was not seen since.
	notFoundAgain ending = "not_found_again"
)

var endingSentences = map[ending]string{
	recovered:     "The condition no longer holds.",
	gone:          "It was not seen to recover: its source no longer lists it.",
	inTransition:  "The Instance is starting or stopping.",
	unwatched:     "servescope no longer watches it.",
	notFoundAgain: "It was not found again after a restart of servescope.",
}

// rulesOnThePast compare with earlier readings that a restart forgets, and so may not find again what still holds.
var rulesOnThePast = []string{"acceptance_drop", "cache_hit_drop", "cpu_starved", "gpu_fault", "link_degraded", "no_traffic", "slow_revision"}

// change is one entry of a receiver's queue. Once queued it never changes.
type change struct {
	Sequence int64
	Event    event
	At       time.Time
	// Before is the alert that stops firing, and is nil if the incident began. After is the one that
	// fires in its place, and is nil if the incident ended.
	Before, After *alert `json:",omitempty"`
	// Ending is set if the incident ended. Until is when its condition was last seen to hold.
	Ending ending    `json:",omitempty"`
	Until  time.Time `json:",omitzero"`
}

// subject returns the alert of the incident that the change is about.
func (c *change) subject() *alert {
	if c.isLast() {
		return c.Before
	}
	return c.After
}

// isLast reports whether the incident has no further changes.
func (c *change) isLast() bool { return c.Event == ended || c.Event == merged }

// whyEnded is empty unless the incident ended.
func (c *change) whyEnded() string {
	if c.Ending == notFoundAgain && slices.Contains(rulesOnThePast, c.Before.Finding.Rule) {
		return endingSentences[c.Ending] + " It may still hold: its rule compares with earlier readings, which a restart forgets."
	}
	return endingSentences[c.Ending]
}

// clock words a time for people in any zone.
func clock(t time.Time) string { return t.UTC().Format("Jan 2 15:04 UTC") }
