package handlers

import (
	"context"
	"time"
)

// trimmedEvents returns a sentence if events or past findings from after a time have been deleted to make room.
func (s *server) trimmedEvents(ctx context.Context, r *request, since time.Time) (string, error) {
	trimmed, err := s.Archive.Trimmed(ctx)
	if err != nil || !trimmed.Events.After(since) {
		return "", err
	}
	return "Events and findings from before " + r.Clock(trimmed.Events) + " were deleted to stay within --retention-size.", nil
}
