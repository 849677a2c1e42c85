package timeseries

import "time"

// Loss is why samples were not recorded.
type Loss int

// The kinds of Loss.
const (
	BufferFull Loss = iota
	Refused
	ClockSetBack
	lossKinds
)

// String returns the name for metrics.
func (l Loss) String() string { return [...]string{"buffer_full", "refused", "clock_set_back"}[l] }

// Status is how recording has gone since the history store was opened.
type Status struct {
	// Lost counts samples, by Loss.
	Lost [lossKinds]int
	// Held is how far the embedded store reaches back from its latest sample, within the retention.
	Held time.Duration
	// The rest is about a remote store. Waiting samples take up WaitingBytes of BufferBytes.
	Remote                    bool
	Sent, Waiting             int
	WaitingBytes, BufferBytes int
	// WriteErr and ReadErr are nil while the store answers.
	WriteErr, ReadErr error
}

// TotalLost returns the number of samples that were not recorded, for any reason.
func (s Status) TotalLost() (total int) {
	for _, n := range s.Lost {
		total += n
	}
	return total
}
