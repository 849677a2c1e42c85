package finding

import (
	"cmp"
	"time"

	"servescope/collector/fleet"
)

// A latch stands between one rule and people. It exists only while the rule has something to say.
type latch struct {
	found  fleet.Finding
	raised bool
	// firstRead is the read that began it. held and severe are when the condition last held, and
	// last held at this Severity.
	firstRead, held, severe time.Time
}

// latches are one place's, by rule. A healthy place has none.
type latches map[int]*latch

// pace is when a check was made, and the delays that apply to it.
type pace struct {
	now, readAt           time.Time
	fireAfter, clearAfter time.Duration
}

func (t *Thresholds) pace(now, readAt time.Time) pace {
	return pace{now, readAt, duration(t.fireAfterS), duration(t.clearAfterS)}
}

// pastBurst makes a condition outlast a burst of traffic. One that was there when the watch
// began may have done so already, and whoever opens the console in an incident should not wait.
func (t *Thresholds) pastBurst(p pace, l *latch, started time.Time) pace {
	if l == nil || l.found.Since.Sub(started) > p.fireAfter/2 {
		p.fireAfter = max(p.fireAfter, duration(t.burstS))
	}
	return p
}

// forgivenDip says that a condition may lapse for a sixth of its delay without starting again.
const forgivenDip = 6

// raised returns the rule's Finding, or nil while it has not fired.
func (ls latches) raised(index int) *fleet.Finding {
	if l := ls[index]; l != nil && l.raised {
		return &l.found
	}
	return nil
}

func (ls latches) severity(index int) fleet.Severity {
	if found := ls.raised(index); found != nil {
		return found.Severity
	}
	return fleet.Healthy
}

// step takes the outcome of one check.
func (ls *latches) step(index int, found fleet.Finding, p pace) {
	l := (*ls)[index]
	if found.Severity == fleet.Healthy {
		if l != nil && l.over(p) {
			delete(*ls, index)
		}
		return
	}
	if l == nil {
		if *ls == nil {
			*ls = latches{}
		}
		l = &latch{firstRead: p.readAt}
		(*ls)[index] = l
	}
	if l.raised && found.Severity < l.found.Severity && p.now.Sub(l.severe) < p.clearAfter {
		found.Severity = l.found.Severity
	} else {
		l.severe = p.now
	}
	found.Since = cmp.Or(l.found.Since, found.Since, p.now)
	found.Rank = max(found.Rank, l.found.Rank) // or the order of a list would follow every wobble
	l.found, l.held = found, p.now
	// A slow source is not read at every poll, and one reading seen twice confirms nothing.
	l.raised = l.raised || p.fireAfter == 0 || p.now.Sub(found.Since) >= p.fireAfter && p.readAt.After(l.firstRead)
}

// over reports whether a condition that does not hold now has been gone for long enough.
func (l *latch) over(p pace) bool {
	if l.raised {
		return p.now.Sub(l.held) >= p.clearAfter
	}
	return p.now.Sub(l.held) > p.fireAfter/forgivenDip
}

// pending reports whether a condition holds that has not fired yet.
func (ls latches) pending() bool {
	for _, l := range ls {
		if !l.raised {
			return true
		}
	}
	return false
}
