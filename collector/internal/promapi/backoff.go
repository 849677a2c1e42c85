package promapi

import (
	"errors"
	"time"
)

// BackOff counts the failures in a row.
type BackOff struct{ Failures int }

// After counts a failure, and returns how long to wait: 1 s, doubling up to 16 s, unless the server asks for more.
func (b *BackOff) After(err error) time.Duration {
	const mostDoublings = 4
	failure, _ := errors.AsType[Error](err)
	b.Failures++
	return max(failure.Wait, time.Second<<min(b.Failures-1, mostDoublings))
}
