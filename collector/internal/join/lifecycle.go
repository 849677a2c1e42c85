package join

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/source"
)

// startLimit is how long an engine that has never answered may be loading its model.
const startLimit = 20 * time.Minute

// lifecycles tells the engines that are starting or stopping from those that are down.
type lifecycles struct {
	// addedAt has the time at which each target that has not answered was first listed. It is zero for
	// those of the first round, which may as well be mistyped.
	addedAt map[string]time.Time
	// readyAt has the pods that were starting and have not been scraped since: zero while one still is, and
	// then the first poll at which it was not.
	readyAt map[string]time.Time
}

// apply sets the Lifecycle of the placeholders, adds the pods that have no target, and returns the targets
// without those that need not answer.
func (l *lifecycles) apply(s *fleet.Snapshot, targets []fleet.Target, discoveries []source.Discovery) []fleet.Target {
	l.noteAdded(s.At, targets)
	pods := map[string]*source.Pod{}
	for _, found := range discoveries {
		for i := range found.Pods {
			pods[found.Pods[i].InstanceID] = &found.Pods[i]
		}
	}
	excused, readyAt := map[string]bool{}, map[string]time.Time{}
	for _, in := range s.Instances {
		if in.Origin != fleet.FromEngine || in.Engine == nil {
			continue
		}
		at, awaitsScrape := l.awaitsScrape(in, pods[in.ID], s.At)
		if awaitsScrape {
			readyAt[in.ID] = at
		}
		if l.excuse(in, pods[in.ID], awaitsScrape, s.At) {
			excused[in.ID] = true
		}
		delete(pods, in.ID)
	}
	l.readyAt = readyAt
	for _, pod := range pods {
		in := &fleet.Instance{
			Key: fleet.Key{ID: pod.InstanceID}, Origin: fleet.FromEngine, Abilities: []fleet.Ability{fleet.ReportMetrics},
			Labels: pod.Labels, Lifecycle: pod.Lifecycle, Pod: pod.Status, State: fleet.Unknown,
		}
		if in.Lifecycle == fleet.Finished {
			in.State = fleet.Gone
		}
		s.Instances = append(s.Instances, in)
	}
	if len(excused) == 0 {
		return targets
	}
	return slices.DeleteFunc(targets, func(t fleet.Target) bool { return t.Proxy == "" && excused[t.InstanceID] })
}

// awaitsScrape reports whether a pod's last scrape failed while it was still starting, and says nothing about it now.
func (l *lifecycles) awaitsScrape(in *fleet.Instance, pod *source.Pod, now time.Time) (readyAt time.Time, awaits bool) {
	if pod == nil || in.Engine.Up > 0 {
		return time.Time{}, false
	}
	readyAt, wasStarting := l.readyAt[in.ID]
	if pod.Lifecycle != fleet.PhaseRunning || !wasStarting {
		return time.Time{}, pod.Lifecycle == fleet.Starting
	}
	health := in.Engine.Members[0].Health
	readyAt = cmp.Or(readyAt, now)
	return readyAt, !health.CheckedAt.Add(-health.Took).After(readyAt)
}

// excuse sets a placeholder's Lifecycle, and reports whether its engine is down and need not answer. pod may be nil.
func (l *lifecycles) excuse(in *fleet.Instance, pod *source.Pod, awaitsScrape bool, now time.Time) bool {
	health, since := in.Engine.Members[0].Health, l.addedAt[in.Engine.Members[0].URL]
	if pod != nil {
		in.Lifecycle, in.Pod, since = pod.Lifecycle, pod.Status, cmp.Or(pod.Status.StartedAt, pod.Status.CreatedAt)
	}
	mayBeLoading := pod == nil || pod.Lifecycle == fleet.PhaseRunning && !pod.Status.Probed
	if awaitsScrape || mayBeLoading && in.Engine.Up == 0 && in.Engine.ReadAt().Before(since) && now.Sub(since) < startLimit && isNotReady(health) {
		in.Lifecycle = fleet.Starting
	}
	if !in.InTransition() || in.Engine.Up > 0 {
		return false
	}
	in.State, in.Engine, in.LastError = fleet.Unknown, nil, health.Error
	// A loading engine refuses at once. Without a probe, nothing tells one that is silent from one that hangs.
	if mayBeLoading && pod != nil && health.Status == 0 && health.Took > time.Second {
		in.Lifecycle = fleet.PhaseRunning
	}
	return true
}

// isNotReady reports whether a failure is one that a loading engine gives. A 401 or a 404 is not.
func isNotReady(h fleet.Health) bool {
	return h.Status == 0 || h.Status == http.StatusServiceUnavailable || h.Status == http.StatusBadGateway
}

func (l *lifecycles) noteAdded(now time.Time, targets []fleet.Target) {
	addedAt := map[string]time.Time{}
	for i := range targets {
		// A store's targets have been through their start before they are listed.
		if t := &targets[i]; t.Health.ReadAt.IsZero() && !t.Stored {
			at, known := l.addedAt[t.URL]
			if !known && l.addedAt != nil {
				at = now
			}
			addedAt[t.URL] = at
		}
	}
	l.addedAt = addedAt
}
