package demo

import (
	"net/http"
	"slices"
	"sync"
	"time"
)

// victim is anything that can have faults.
type victim struct {
	mu     sync.RWMutex
	faults []Fault
}

func (v *victim) add(fault Fault) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.faults = append(slices.Clip(v.faults), fault)
}

func (v *victim) spells(t time.Time) (all spells) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for i := range v.faults {
		fault := &v.faults[i]
		age := t.Sub(fault.Start)
		if fault.Every > 0 && age > 0 {
			age %= fault.Every
		}
		if age >= 0 && (fault.Length == 0 || age < fault.Length) {
			all = append(all, spell{fault, t.Add(-age), min(1, float64(age+1)/float64(fault.Onset+1))})
		}
	}
	return all
}

// unless makes routes fail while the victim has one of some mishaps, and at its blips.
func (v *victim) unless(paths routes, blips episodes, mishaps ...Mishap) routes {
	for path, answer := range paths {
		paths[path] = func(w http.ResponseWriter, r *http.Request, now time.Time) {
			all := v.spells(now)
			if blips.holds(now) || slices.ContainsFunc(mishaps, func(m Mishap) bool { return all.of(m).holds() }) {
				http.Error(w, "simulated outage", http.StatusServiceUnavailable)
				return
			}
			answer(w, r, now)
		}
	}
	return paths
}
