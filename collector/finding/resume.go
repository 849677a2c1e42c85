package finding

import (
	"cmp"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/internal/transition"
)

// resumedFinding is a finding that held when the previous run stopped.
type resumedFinding struct {
	since time.Time
	gaps  []fleet.Gap
	// stoppedAt is the previous run's last poll, and listedAt the last poll of this run that had it.
	stoppedAt, listedAt time.Time
}

// Resume begins a run, with the findings of the previous one. Those that hold again keep their first Since.
func (a *Assessor) Resume(records []fleet.FindingRecord) {
	a.started = time.Time{}
	a.resumed = map[fleet.FindingKey]*resumedFinding{}
	for _, record := range records {
		for _, found := range append([]fleet.Finding{record.Finding}, record.Symptoms...) {
			a.resumed[found.Key()] = &resumedFinding{since: found.Since, gaps: found.Gaps, stoppedAt: record.LastSeen}
		}
	}
}

// resumeFindings reports whether any finding of the previous run has yet to be found again.
func (a *Assessor) resumeFindings(s *fleet.Snapshot) (waiting bool) {
	if len(a.resumed) == 0 {
		return false
	}
	a.resumeEach(s.Findings, s.At)
	for _, in := range s.Instances {
		a.resumeEach(in.Findings, s.At)
	}
	for key, earlier := range a.resumed {
		switch {
		case earlier.listedAt.Equal(s.At):
		case earlier.listedAt.IsZero() && s.At.Sub(a.started) <= transition.ResumeWindow+duration(a.limits.Delays.BurstS):
			waiting = true
		default:
			delete(a.resumed, key)
		}
	}
	return waiting
}

// awaitsSlowRule reports whether a finding of the previous run may still hold, and its rule needs minutes to say so.
func (a *Assessor) awaitsSlowRule() bool {
	for key, earlier := range a.resumed {
		if earlier.listedAt.IsZero() && (key.Rule == slowForLoad || key.Rule == stalled) {
			return true
		}
	}
	return false
}

func (a *Assessor) resumeEach(findings []fleet.Finding, now time.Time) {
	for i := range findings {
		found := &findings[i]
		a.resumeEach(found.Symptoms, now)
		earlier := a.resumed[found.Key()]
		if earlier == nil || found.Since.Sub(a.started) > transition.ResumeWindow {
			continue
		}
		if earlier.listedAt.IsZero() {
			earlier.gaps = appendGap(earlier.gaps, fleet.Gap{From: earlier.stoppedAt, To: fleet.Later(a.started, found.Since)})
		}
		found.Since, found.Gaps, earlier.listedAt = cmp.Or(earlier.since, found.Since), appendGap(earlier.gaps, found.Gaps...), now
	}
}
