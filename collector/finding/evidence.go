package finding

import (
	"fmt"
	"math"
	"time"

	"servescope/collector/fleet"
)

// evidence is what a rule may look at.
type evidence struct {
	*fleet.Instance
	*instanceState
	limits *limits
	// disabled is by position in rules.
	disabled []bool
	// started is when the Assessor saw its first Snapshot.
	now, started time.Time
	// firing is the Severity of the rule's own finding at the last poll.
	firing fleet.Severity
	// isSlow is set if a rule warns that its requests wait or are slow.
	isSlow bool
	// accountedFor is set for a vanished Instance that was replaced, or whose whole pool is empty.
	accountedFor bool
	// downSource is a source that reports on only this Instance and is down, or nil.
	downSource *fleet.SourceStatus
	// sharesGPUs is set if another Instance reports the same GPUs.
	sharesGPUs bool
	// folding is fold's buffer, which is reused from one Instance to the next.
	folding []firingRule
}

func (e *evidence) useLimits(l *limits) {
	if e.limits == l {
		return
	}
	e.limits, e.disabled = l, e.disabled[:0]
	for i := range rules {
		e.disabled = append(e.disabled, l.disabled[rules[i].name])
	}
}

// easing is how far a value must fall back before a finding that fires may clear.
const easing = 0.85

// threshold returns the limit that a value has to pass, which is lower once the finding fires.
func (e *evidence) threshold(limit float64) float64 {
	if e.firing != fleet.Healthy {
		return limit * easing
	}
	return limit
}

// recovered reports whether the latest read is back under a limit that the last minute's figure is
// still over. That keeps a finding from beginning, and leaves its end to the slower figure.
func (e *evidence) recovered(latest fleet.Reading, limit float64) bool {
	return e.firing == fleet.Healthy && latest.IsKnown() && !latest.AtLeast(easing*limit)
}

// works reports whether the Instance serves requests itself. A router's load is that of its workers.
func (e *evidence) works() bool { return e.Role() != fleet.RoleRouter }

func (e *evidence) lastMinute() *fleet.ActivityView { return e.Engine.Minute.View() }
func (e *evidence) lastRead() *fleet.ActivityView   { return e.Engine.Latest.View() }

// activeMinute returns the engines' last minute, or nil if they are unseen or have fallen idle.
func (e *evidence) activeMinute() *fleet.ActivityView {
	if e.Engine == nil {
		return nil
	}
	held, counted := inflightOf(e.Instance).Get()
	if counted && held == 0 && !e.lastRead().Increase(fleet.TTFT).AtLeast(1) {
		return nil
	}
	return e.lastMinute()
}

// magnitude ranks a value by its power of two, so that the order is stable while values fluctuate.
func magnitude(value float64) float64 { return min(max(math.Floor(math.Log2(value))/64, 0), 0.9) }

func percent(share float64) string {
	if share > 0 && share < 0.01 {
		return fmt.Sprintf("%.2g %%", 100*share)
	}
	return fmt.Sprintf("%.0f %%", 100*share)
}

func latency(seconds float64) string { return fleet.FormatLatency(seconds) }

func requests(n float64) string {
	if math.Round(n) == 1 {
		return "1 request"
	}
	return fmt.Sprintf("%.0f requests", n)
}

func requestsWait(n float64) string {
	if math.Round(n) == 1 {
		return "1 request waits"
	}
	return fmt.Sprintf("%.0f requests wait", n)
}
