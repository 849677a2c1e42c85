package history

import (
	"fmt"
	"sync"
	"time"
)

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

// Status is how recording has gone since the Store was opened.
type Status struct {
	// Lost counts samples, by Loss.
	Lost [lossKinds]int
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

// Status returns the counts so far.
func (s *Store) Status() Status { return s.ledger.read() }

// remarkFor is how long a loss stays among the Warnings.
const remarkFor = time.Hour

// Warnings words the troubles that Append does not return. They hold no counts, so each stays the
// same sentence while it lasts.
func (s *Store) Warnings() []string {
	l := s.ledger
	l.mutex.Lock()
	defer l.mutex.Unlock()
	var warnings []string
	if err := l.status.WriteErr; err != nil {
		warnings = append(warnings, fmt.Sprintf("Samples are waiting for the remote store: %s.", err))
	} else if err := l.status.ReadErr; err != nil {
		warnings = append(warnings, fmt.Sprintf("The remote store cannot be read: %s.", err))
	}
	if l.lastRemark != "" && l.now.Sub(l.remarkedAt) < remarkFor {
		warnings = append(warnings, l.lastRemark)
	}
	return warnings
}

// ledger is the Status that a Store shares with its backend.
type ledger struct {
	mutex      sync.Mutex
	status     Status
	lastRemark string
	// These go by the times given to Append.
	now, remarkedAt time.Time
}

func (l *ledger) read() Status {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.status
}

func (l *ledger) update(change func(*Status)) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	change(&l.status)
}

func (l *ledger) lose(why Loss, samples int) { l.update(func(s *Status) { s.Lost[why] += samples }) }

func (l *ledger) tick(now time.Time) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.now = now
}

func (l *ledger) remark(sentence string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.lastRemark, l.remarkedAt = sentence, l.now
}
