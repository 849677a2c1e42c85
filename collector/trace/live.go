package trace

import "time"

// LiveRows is the most requests that one live view holds.
const LiveRows = 2000

// Kept says how far back the live requests reach, by when they came. Since is zero if there are none.
type Kept struct {
	Since time.Time
	// Up to SampledUntil, only the failed, the slow and a sample of the rest are kept. It is zero if all are.
	SampledUntil time.Time
}

// Served is a request as one Instance saw it. Row is the request's Row ID in a live view.
type Served struct {
	Visit
	Row         int64
	Name, Error string
}

// Sender is the totals of the OTLP exports from one address since the server started.
type Sender struct {
	Address string
	// Services are the first few service names that it used.
	Services []string
	Spans    int
	// Last is the time of its last export, accepted or not.
	Last time.Time
	// Rejections counts exports that were refused in whole or in part.
	Rejections    int
	LastRejection string
}
