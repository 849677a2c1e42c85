package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/source"
)

// warningLifetime is how long a warning is shown after its cause, so that people get to see it.
const warningLifetime = time.Minute

// endpoint is the state of one target. Only one goroutine scrapes it.
type endpoint struct {
	// These four are guarded by the Scraper's mutex.
	target   source.Target
	location location
	owners   []fleet.Owner
	stop     context.CancelFunc

	route route

	mu     sync.Mutex
	health fleet.Health
	// waitingSince is when the oldest request without an answer was sent, or zero.
	waitingSince time.Time

	tracker  tracker
	stats    pageStats
	adapter  *adapter
	info     targetInfo
	settings map[string]string
	warnings [warningKindCount]warning

	latest *signalValues
	window window
	minute fleet.Activity
	// uncollected is the activity since the last call of collect.
	uncollected fleet.Activity
	backends    backendTracker

	// offloads and vanished are kept until the engine restarts. A CPU cache can be empty for a while.
	offloads bool
	vanished []fleet.Signal

	restartedAt time.Time
	// newestStartTime is the latest process_start_time_seconds on any page so far.
	newestStartTime float64
}

type warning struct {
	text string
	at   time.Time
}

const (
	restartWarning = iota
	skippedWarning
	badValueWarning
	vanishedWarning
	backendsWarning
	warningKindCount
)

// readPage updates the endpoint from a page. If the last good page is older than maxGap, counting
// starts again, so that the outage stays a gap.
func (e *endpoint) readPage(page metricsPage, at time.Time, maxGap time.Duration) error {
	afterGap := at.Sub(e.health.ReadAt) > maxGap
	if afterGap {
		e.tracker, e.window, e.uncollected = tracker{}, window{}, fleet.Activity{}
		e.backends.windows = nil
	}
	// This searches the whole page, so it is skipped while the endpoint is known to be an engine.
	if !e.health.Up() || !e.adapter.hasKVCache || e.adapter == dynamoWorker {
		e.tracker.frontendPrefix = page.frontendPrefix()
	}
	d, stats, err := e.tracker.read(page, at)
	if err != nil {
		return err
	}
	adapter := detectAdapter(d)
	hasSamples := adapter != nil
	if !hasSamples {
		if adapter, err = page.idleAdapter(); err != nil {
			return err
		}
	}

	restarted := e.hasRestarted(stats, at, afterGap)
	if restarted {
		e.restartedAt = at
	}
	previous := e.latest
	if restarted || stats.isFromAnotherProcess() || adapter != e.adapter {
		previous, e.offloads, e.vanished = nil, false, nil
	}
	if hasSamples || adapter != e.adapter {
		e.info = targetInfoOf(d, adapter)
	}
	e.settings = adapter.readSettings(d, e.settings)
	d.heldBefore = fleet.Missing(fleet.Pending)
	if previous != nil {
		d.heldBefore = previous.held().Or(d.heldBefore)
	}
	e.adapter, e.stats, e.latest = adapter, stats, adapter.evaluate(d)
	e.newestStartTime = max(e.newestStartTime, stats.startTime)
	e.offloads = e.offloads || e.latest.offloads
	e.updateVanished(previous, d)
	e.updateMinute()
	e.uncollected.Extend(&e.latest.activity)
	if adapter.backends == nil {
		e.backends = backendTracker{}
	} else {
		e.backends.read(adapter.backends, d)
		stats.vanished = "" // backends come and go
	}
	e.warn(stats, at)
	return nil
}

func (e *endpoint) hasRestarted(stats pageStats, at time.Time, afterGap bool) bool {
	switch {
	case e.newestStartTime > 0 && stats.startTime > e.newestStartTime+startTimeJitter:
		return true
	case afterGap:
		return stats.total < e.stats.total
	}
	// If this happens again and again, the address leads to several engines, and none has restarted.
	return stats.isFromAnotherProcess() && at.Sub(e.warnings[restartWarning].at) > warningLifetime
}

// updateVanished keeps the list of the Signals that this process has stopped reporting.
func (e *endpoint) updateVanished(previous *signalValues, d *scrapeDelta) {
	if previous == nil {
		return
	}
	var vanished []fleet.Signal
	for _, s := range allSignals {
		if e.latest.foundIn[s] == "" && (slices.Contains(e.vanished, s) || previous.foundIn[s] != "" && e.adapter.needsVanishedMetric(s, d)) {
			vanished = append(vanished, s)
		}
	}
	e.vanished = vanished
}

func (e *endpoint) updateMinute() {
	e.minute = e.window.add(e.latest.activity)
	// Derived arrivals can sum to less than 0 if requests leave without being counted.
	if arrived, _ := e.minute.Increase(fleet.RequestsArrived).Get(); arrived < 0 {
		e.minute.SetIncrease(fleet.RequestsArrived, fleet.Known(0))
	}
	for _, s := range e.vanished {
		if !s.IsGauge() {
			e.minute.SetMissing(s, fleet.NotReported)
			e.latest.activity.SetMissing(s, fleet.NotReported)
		}
	}
}

func (e *endpoint) warn(stats pageStats, at time.Time) {
	set := func(kind int, format string, args ...any) {
		e.warnings[kind] = warning{fmt.Sprintf(format, args...), at}
	}
	if stats.counterReset != "" {
		set(restartWarning, "%s fell, so the engine restarted or this address leads to several. That interval has no rates.", stats.counterReset)
	} else if stats.startTimeChanged {
		set(restartWarning, "%s changed, so the engine restarted or this address leads to several. That interval has no rates.", startTimeMetric)
	}
	if stats.skipped > 0 {
		set(skippedWarning, "Unreadable lines were skipped: %d, starting at line %d.", stats.skipped, stats.firstSkipped)
	}
	if stats.badValue != "" {
		set(badValueWarning, "A sample of %s was dropped: it was NaN, out of range or incomplete.", stats.badValue)
	}
	if stats.vanished != "" {
		set(vanishedWarning, "A series of %s vanished from the page.", stats.vanished)
	}
	if e.backends.omitted > 0 {
		set(backendsWarning, "Backends past the limit of %d were left out: %d.", maxBackends, e.backends.omitted)
	}
}

// collect fills in a Target, and returns what is needed to link it to the others. The target is down
// if a request has had no answer for timeout, although that request is still open.
func (e *endpoint) collect(t *fleet.Target, now time.Time, timeout time.Duration) linkInfo {
	e.mu.Lock()
	defer e.mu.Unlock()
	health := e.health
	if waited := now.Sub(e.waitingSince); !e.waitingSince.IsZero() && waited >= timeout {
		health = health.After(now, waited, fmt.Errorf("%s: timed out: no answer for %s", e.location.page, fleet.FormatDuration(waited.Seconds())))
	}
	return e.describe(t, health)
}

// describe is collect for a target whose Health is known.
func (e *endpoint) describe(t *fleet.Target, health fleet.Health) linkInfo {
	*t = fleet.Target{
		URL: e.location.page.String(), HostPort: e.location.page.HostPort(), Health: health, RestartedAt: e.restartedAt,
		Owner: fleet.Owner{InstanceID: e.location.page.HostPort()},
		Role:  cmp.Or(e.target.Role, e.info.role), Model: e.info.model, AllModels: e.info.allModels, Labels: e.target.Labels,
		Dynamo: e.info.dynamo, WorkerID: strings.Join(e.info.workers, ", "), Settings: e.settings, Vanished: e.vanished,
	}
	if len(e.owners) > 0 {
		t.Owner, t.OtherOwners = e.owners[0], e.owners[1:]
	}
	if e.adapter != nil {
		t.Kind, t.Sought = e.adapter.kind, e.adapter.sought
	}
	if t.Kind.ListsBackends() {
		t.Role = fleet.RoleRouter // whatever its labels say
	}
	link := linkInfo{key: e.location.key(), mirrorOf: e.target.MirrorOf, info: e.info}
	if t.Health.Up() {
		e.addFigures(t)
		link.stats = e.stats
	} else {
		t.Backends = e.backends.names()
	}
	return link
}

func (e *endpoint) addFigures(t *fleet.Target) {
	e.latest.copyTo(t)
	t.Latest, t.Minute, t.New = e.latest.activity, e.minute, e.uncollected
	e.uncollected, t.Backends = fleet.Activity{}, e.backends.latest

	if t.Role != fleet.RoleRouter {
		t.Pools = slices.Clone(e.latest.pools)
	}
	for i := range t.Pools {
		pool := &t.Pools[i]
		pool.WorkerID = cmp.Or(pool.WorkerID, t.WorkerID)
		if len(e.info.workers) > 1 {
			pool.Name += " (" + pool.WorkerID + ")"
		}
	}
	offloads := e.offloads
	if e.target.Offload != nil {
		offloads = *e.target.Offload && len(e.adapter.offloadSigns) > 0
	}
	t.Combined = offloads && !e.latest.separatesTiers()
	for _, w := range e.warnings {
		if w.text != "" && e.health.ReadAt.Sub(w.at) < warningLifetime {
			t.Warnings = append(t.Warnings, w.text)
		}
	}
}
