package proxytrace

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/source"
)

const (
	outcomeWindow = time.Minute
	// lookBackBytes of old lines are read, to learn where the requests in flight went.
	lookBackBytes = 16 << 20
	// An Instance is forgotten once the log has not named it for namedFor, or for unlistedFor if it is not listed.
	// At most maxNamed are kept.
	namedFor, unlistedFor = 24 * time.Hour, 10 * time.Minute
	maxNamed              = 50_000
)

// LogSource is the source.Source of how a Proxy's requests end. It reads the log apart from any
// Follower, so that neither a long log nor a full disk delays a finding.
//
// The log has no timestamps. So a request counts as of the poll that read its end, and only if
// that line was written since the poll before.
type LogSource struct {
	now      func() time.Time
	tail     tail
	requests requestTracker

	mu     sync.Mutex
	health fleet.Health
	// readingSince is set during a Poll.
	readingSince time.Time
	// polls are those of the last outcomeWindow, oldest first.
	polls   []pollCounts
	namedAt map[string]time.Time
}

type pollCounts struct {
	at         time.Time
	byInstance map[string]counts
}

type counts struct{ ended, failed float64 }

// NewLogSource returns a LogSource that has read nothing yet. Close it after its last Poll.
func NewLogSource(path string, now func() time.Time) *LogSource {
	return &LogSource{now: now, tail: tail{path: path, backlogBytes: lookBackBytes}, namedAt: map[string]time.Time{}}
}

// Close closes the log.
func (s *LogSource) Close() error {
	s.tail.close()
	return nil
}

// Pollers implements source.Source.
func (s *LogSource) Pollers() []source.Poller { return []source.Poller{s} }

// Poll reads the lines that are new.
func (s *LogSource) Poll(ctx context.Context) {
	began, read := s.now(), map[string]counts{}
	s.mu.Lock()
	s.readingSince = began
	s.mu.Unlock()
	err := s.tail.poll(ctx, func(line logLine) error {
		effect := s.requests.read(line.text)
		if effect.request == nil || effect.instance == "" {
			return nil
		}
		c, named := read[effect.instance]
		if line.writtenBy.IsZero() {
			c = c.with(effect)
		}
		if named || len(read) < maxNamed {
			read[effect.instance] = c
		}
		return nil
	})
	if ctx.Err() != nil {
		return
	}
	at := s.now()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.health, s.readingSince = s.health.After(at, at.Sub(began), err), time.Time{}
	s.polls = slices.DeleteFunc(append(s.polls, pollCounts{at, read}), func(p pollCounts) bool { return at.Sub(p.at) >= outcomeWindow })
	for id := range read {
		if _, named := s.namedAt[id]; named || len(s.namedAt) < maxNamed {
			s.namedAt[id] = at
		}
	}
}

func (c counts) with(effect lineEffect) counts {
	if effect.ended {
		c.ended++
	}
	if effect.failed {
		c.failed++
	}
	return c
}

// Observe implements source.Source.
func (s *LogSource) Observe(now time.Time, known []*fleet.Instance) source.Observation {
	s.mu.Lock()
	defer s.mu.Unlock()
	health := s.health
	// A read of a file cannot be given a deadline, and a file server may hang.
	if waited := now.Sub(s.readingSince); !s.readingSince.IsZero() && waited >= outcomeWindow {
		health = health.After(now, waited, fmt.Errorf("%s: a read has not ended after %s", s.tail.path, fleet.FormatDuration(waited.Seconds())))
	}
	totals := map[string]counts{}
	for _, poll := range s.polls {
		for id, c := range poll.byInstance {
			totals[id] = counts{totals[id].ended + c.ended, totals[id].failed + c.failed}
		}
	}
	s.forget(now, known)
	outcomes := &source.RouterOutcomes{ByID: make(map[string]fleet.Outcomes, len(s.namedAt)), Others: counts{}.outcomes(health)}
	for id := range s.namedAt {
		outcomes.ByID[id] = outcomes.Others
	}
	for id, c := range totals {
		outcomes.ByID[id] = c.outcomes(health)
	}
	return source.Observation{Outcomes: outcomes, Statuses: []fleet.SourceStatus{{
		Source: fleet.Source{URL: s.tail.path, Health: health}, Kind: "proxy_log", Name: s.tail.path,
		Advice: "Check that the Proxy's standard error goes to this file, and that servescope may read it.",
	}}}
}

func (s *LogSource) forget(now time.Time, known []*fleet.Instance) {
	isListed := make(map[string]bool, len(known))
	for _, in := range known {
		isListed[in.ID] = true
	}
	maps.DeleteFunc(s.namedAt, func(id string, named time.Time) bool {
		return now.Sub(named) > namedFor || now.Sub(named) > unlistedFor && !isListed[id]
	})
}

func (c counts) outcomes(health fleet.Health) fleet.Outcomes {
	switch {
	case health.Down():
		return fleet.Outcomes{Ended: fleet.Missing(fleet.Failed), Failed: fleet.Missing(fleet.Failed)}
	case !health.Up():
		return fleet.Outcomes{Ended: fleet.Missing(fleet.Pending), Failed: fleet.Missing(fleet.Pending)}
	}
	// A stream may fail within the window, though its worker finished before.
	return fleet.Outcomes{Ended: fleet.Known(max(c.ended, c.failed)), Failed: fleet.Known(c.failed)}
}
