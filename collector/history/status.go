package history

import (
	"fmt"
	"sync"
	"time"

	"servescope/collector/timeseries"
)

// Status returns how recording has gone since the Store was opened.
func (s *Store) Status() timeseries.Status {
	status, now := s.tracker.current(), s.tracker.time()
	if !status.Remote && !now.IsZero() {
		status.Held = max(0, now.Sub(s.Oldest(now)))
	}
	return status
}

// warningLifetime is how long a warning about an event stays after that event last happened.
const warningLifetime = time.Hour

// The kinds of event that cause a warning. Each has its own, so that none hides another.
const (
	bufferFullWarning = iota
	refusedWarning
	duplicateNameWarning
	rewindWarning
	compactionWarning
	totalsOnlyWarning
	warningKinds
)

// Warnings describes the problems that Append does not return. The sentences contain no counts, so
// each stays the same while its problem lasts, and the log can tell when a problem begins and ends.
func (s *Store) Warnings() []string {
	t := s.tracker
	t.mutex.Lock()
	defer t.mutex.Unlock()
	var warnings []string
	if err := t.status.WriteErr; err != nil {
		warnings = append(warnings, fmt.Sprintf("Samples are waiting for the remote store: %s.", err))
	}
	if err := t.status.ReadErr; err != nil {
		warnings = append(warnings, fmt.Sprintf("The remote store cannot be read: %s.", err))
	}
	for _, w := range t.warnings {
		if w.text != "" && t.now.Sub(w.at) < warningLifetime {
			warnings = append(warnings, w.text)
		}
	}
	return warnings
}

// statusTracker holds the Status and the warnings, which a Store and its backend both update.
type statusTracker struct {
	mutex    sync.Mutex
	status   timeseries.Status
	warnings [warningKinds]warning
	// now is the last time given to Append. Warnings are dated by it, not by the wall clock.
	now time.Time
}

type warning struct {
	text string
	at   time.Time
}

func (t *statusTracker) current() timeseries.Status {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.status
}

func (t *statusTracker) update(change func(*timeseries.Status)) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	change(&t.status)
}

func (t *statusTracker) countLost(why timeseries.Loss, samples int) {
	t.update(func(s *timeseries.Status) { s.Lost[why] += samples })
}

func (t *statusTracker) time() time.Time {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.now
}

func (t *statusTracker) setTime(now time.Time) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.now = now
}

func (t *statusTracker) warn(kind int, text string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.warnings[kind] = warning{text, t.now}
}
