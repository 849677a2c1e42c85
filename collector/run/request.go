package run

import (
	"time"

	"servescope/collector/fleet"
)

// Request is one request as the client saw it. Its strings are untrusted input: escape them.
type Request struct {
	ID, Conversation string
	// Turn counts within the Conversation. Depth is above 0 for a sub-agent.
	Turn, Depth int
	Start, End  time.Time
	// ISL and OSL are in tokens, the others in milliseconds. TPOT is the request's mean.
	ISL, OSL, TTFT, TPOT, E2E fleet.Reading
	Cancelled                 bool
	// Failure is nil if the request succeeded.
	Failure *Failure
}

// Failure is why a request failed. The Message may be a whole page of HTML.
type Failure struct {
	Code    int    `json:"code"`
	Type    string `json:"type"`
	Message string `json:"message"`
}

// Requests are ordered by Start. A run keeps them as [Records].
type Requests []*Request
