package promsource

import (
	"cmp"
	"slices"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/source"
)

const (
	// EventSteps is the number of parts of a range, within each of which the events of one kind make one Burst.
	EventSteps = 60
	// Snapshots are large, so those of at most maxPeaks findings are kept, and fewer above peakInstances in all.
	maxPeaks, peakInstances = 20, 2000
)

// moments is what a report needs of a range, besides its incidents.
type moments struct {
	// Bursts are the events of Instances, in time order.
	Bursts []fleet.Burst
	peaks  []peak
	last   *fleet.Snapshot
}

// peak is the Snapshot in which one occurrence of a finding read worst.
type peak struct {
	fleet.FindingRecord
	snapshot *fleet.Snapshot
}

// SnapshotAt returns the Snapshot of an Incident's Peak, if that was kept, or else the last. It is nil if there was none.
func (m *moments) SnapshotAt(at time.Time) *fleet.Snapshot {
	if i := slices.IndexFunc(m.peaks, func(p peak) bool { return p.Peak.Equal(at) }); i >= 0 {
		return m.peaks[i].snapshot
	}
	return m.last
}

func (m *moments) keepPeaks(update source.Update, from time.Time) {
	for _, record := range update.Findings {
		isSame := func(p peak) bool { return p.Key() == record.Key() && p.Raised.Equal(record.Raised) }
		switch {
		case !record.LastSeen.IsZero() && record.LastSeen.Before(from):
			m.peaks = slices.DeleteFunc(m.peaks, isSame)
		case record.Severity >= fleet.Warning && record.Peak.Equal(update.Snapshot.At):
			m.peaks = append(slices.DeleteFunc(m.peaks, isSame), peak{record, update.Snapshot})
			slices.SortStableFunc(m.peaks, func(a, b peak) int { return cmp.Or(cmp.Compare(b.Severity, a.Severity), cmp.Compare(b.Rank, a.Rank)) })
			room := min(max(peakInstances/max(len(update.Snapshot.Instances), 1), 1), maxPeaks)
			m.peaks = slices.Delete(m.peaks, min(len(m.peaks), room), len(m.peaks))
		}
	}
}

func (m *moments) addEvents(events []fleet.Event, from time.Time, step time.Duration) {
	for _, event := range events {
		if event.Kind == fleet.FindingBegan || event.Kind == fleet.FindingEnded || event.At.Before(from) {
			continue
		}
		i := slices.IndexFunc(m.Bursts, func(b fleet.Burst) bool {
			return b.Kind == event.Kind && b.At.Sub(from)/step == event.At.Sub(from)/step
		})
		if i < 0 {
			m.Bursts = append(m.Bursts, fleet.Burst{Event: event, Count: 1})
		} else if m.Bursts[i].Count++; event.Severity > m.Bursts[i].Severity {
			m.Bursts[i].Event = event
		}
	}
}
