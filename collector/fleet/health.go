package fleet

import (
	"errors"
	"time"
)

// Health is the outcome of the latest attempt to read a source. The zero value is a source that
// has not been tried yet.
type Health struct {
	CheckedAt time.Time `json:"checked_at"`
	// ReadAt is the time of the last success, which is the age of the data on show.
	ReadAt time.Time     `json:"read_at"`
	Took   time.Duration `json:"took_ns"`
	// Error names the address and the cause, in words for the operator.
	Error string `json:"error,omitempty"`
	// Status is the HTTP status that caused the Error, if one did.
	Status int `json:"status,omitempty"`
}

// Up reports whether the latest attempt succeeded.
func (h Health) Up() bool { return !h.CheckedAt.IsZero() && h.Error == "" }

// Down reports whether the latest attempt failed.
func (h Health) Down() bool { return h.Error != "" }

// After returns the Health that follows an attempt.
func (h Health) After(at time.Time, took time.Duration, err error) Health {
	if err != nil {
		failed := Health{CheckedAt: at, ReadAt: h.ReadAt, Took: took, Error: err.Error()}
		var reply interface{ HTTPStatus() int }
		if errors.As(err, &reply) {
			failed.Status = reply.HTTPStatus()
		}
		return failed
	}
	return Health{CheckedAt: at, ReadAt: at, Took: took}
}
