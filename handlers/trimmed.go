package handlers

import (
	"context"
	"strings"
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

// missingFindings returns a sentence if the list of past findings lacks some.
func (s *server) missingFindings(ctx context.Context, r *request) (string, error) {
	missing, err := s.trimmedEvents(ctx, r, r.horizon)
	if len(r.Selector) > 0 && !r.GoneOmittedUntil.IsZero() {
		missing = strings.TrimSpace(missing + " Labels do not find all Instances that went by " + r.Clock(r.GoneOmittedUntil) + ". Clear them to see the findings of those.")
	}
	return missing, err
}
