// Package run is a benchmark run, or a saved range of live history: the client's requests beside
// the server's signals. It reads no files: each format's package does, and package library imports,
// keeps, changes and rebuilds runs.
//
// An [Info] is what a list, a sweep and a comparison need. A [Run] adds the [Data], and gives a
// [View] of each [Phase]. A page takes everything from one View:
//
//	summary, aggregates, errors  View.Summary
//	worker picker                View.Groups, each with the Scope that the server charts take
//	endpoints, roles, mirrors    View.Targets; a merged one has MirrorOf
//	KV usage, queue depth        View.Read
//	throughput, sources          View.Rate, View.RunningThroughput, View.SourceShares
//	hit rate                     View.Ratio; EngineGroup.OnlyCombined says how to title it
//	completed, unique tokens     View.Cumulative, View.UniqueTokens
//	ISL, OSL                     Records.Distribution, Records.MeanInFlight
//	TTFT, E2E, interactivity     Records.Percentile, Records.Interactivity
//	unique tokens in flight      Records.UniqueInFlight
//	timeline                     Records.Rows
//
// Read, Rate, Ratio, Mean, Quantiles and Histogram have the signatures of history.Store's, so one
// interface lets the live charts draw a run. Give them View.Window, and a Snapshot whose
// EngineGroups are View.Groups. Points carry absolute times; View.Elapsed lines runs up for an
// overlay. [Compare] gives the table of differences, and [Siblings] a sweep.
//
// The JSON tags of Info and the exported fields of Data, and what Records write, are the storage format.
package run

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"servescope/collector/fleet"
)

// ErrUnreadable means that what is stored of a run is damaged or missing. The rest of the message says what to do.
var ErrUnreadable = errors.New("run cannot be read")

// Phase is a part of a run. Nothing ever adds the two together.
type Phase uint8

// The phases. Saved history has only Profiling.
const (
	Profiling Phase = iota
	Warmup
	phaseCount
)

func (p Phase) String() string { return [...]string{"profiling", "warmup"}[p] }

// Info describes a stored run.
type Info struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Aliases are further ids that lead to the run: those it had, or would have had, with fewer of its files.
	Aliases []string `json:"aliases"`
	// Sweep names the folder that the run shares with its siblings, if any.
	Sweep    string    `json:"sweep"`
	Imported time.Time `json:"imported"`
	// Originals are the stored copies of the imported files. Saved history has none.
	Originals []Original `json:"originals"`
	Settings  Settings   `json:"settings"`

	Benchmark Benchmark `json:"benchmark"`
	// Parameters are the load generator's settings, the model and the load first.
	Parameters []Parameter `json:"parameters"`
	// Summary is that of the profiling phase.
	Summary  Summary  `json:"summary"`
	Warnings []string `json:"warnings"`
	// Incomplete means that the figures lack a part of the benchmark. One of the Warnings says why.
	Incomplete bool `json:"incomplete"`

	// Derived is the name of the file that holds the Data. Computed and Version say when and how it was derived.
	Derived  string    `json:"derived"`
	Computed time.Time `json:"computed"`
	Version  int       `json:"version"`
	// Revision grows with every change, and so tells when a cached chart is out of date.
	Revision int `json:"revision"`
	// RebuildError says why the last rebuild, under TriedVersion, failed and left the old result.
	RebuildError string `json:"rebuild_error"`
	TriedVersion int    `json:"tried_version"`
}

// IsSavedHistory reports whether the run is a range of live history.
func (in Info) IsSavedHistory() bool { return len(in.Originals) == 0 }

// Original is a file as it was imported.
type Original struct {
	Name   string `json:"name"`
	Format string `json:"format"`
	// Hash and Bytes are those of the unpacked content.
	Hash  string `json:"hash"`
	Bytes int64  `json:"bytes"`
	// Head is the hash of the content's beginning, by which a copy that is cut off is found. Only files that
	// grow line by line have one.
	Head string `json:"head"`
	// Kept is the file name of the stored, gzipped copy.
	Kept string `json:"kept"`
}

// Benchmark is how the load was generated.
type Benchmark struct {
	ID          string        `json:"id"`
	Model       string        `json:"model"`
	Concurrency fleet.Reading `json:"concurrency"`
	RequestRate fleet.Reading `json:"request_rate"`
	Tool        Tool          `json:"tool"`
	Definitions Definitions   `json:"definitions"`
}

// Load describes the load, such as "concurrency 8", or is empty.
func (b Benchmark) Load() string {
	var parts []string
	if n, ok := b.Concurrency.Get(); ok {
		parts = append(parts, fmt.Sprintf("concurrency %.0f", n))
	}
	if rate, ok := b.RequestRate.Get(); ok {
		parts = append(parts, fmt.Sprintf("%g requests/s", rate))
	}
	return strings.Join(parts, ", ")
}

// Settings are the operator's overrides for a run. The zero value keeps everything as it was inferred.
type Settings struct {
	// Roles overrides the role of endpoints, by Target URL.
	Roles map[string]fleet.Role `json:"roles"`
	// Offload says whether the engines keep KV state in CPU memory.
	Offload *bool `json:"offload"`
	// Unmerged lists the Target URLs that are replicas, however much they look like mirrors.
	Unmerged []string `json:"unmerged"`
}

// Data is everything that is derived from a run's files. No Settings have been applied to it.
type Data struct {
	Benchmark  Benchmark
	Parameters []Parameter
	// Requests and Untimed are how earlier versions stored the requests. Readers call SetRecords instead, and
	// without that a Run makes its Records of these. Untimed are the profiling requests of a tool that does not
	// record when each was sent, in the order in which they were sent.
	Requests [phaseCount]Requests
	Untimed  Requests
	Servers  [phaseCount]Server
	// Reported is the load generator's own summary. It gives what the requests do not.
	Reported [phaseCount]ClientSummary
	// ErrorsUnknown means that the tool records only the requests that succeeded.
	ErrorsUnknown bool
	// Incomplete is as in Info.
	Incomplete bool
	Warnings   []string

	records [phaseCount]*Records
}

// SetRecords sets a phase's requests.
func (d *Data) SetRecords(phase Phase, rs *Records) { d.records[phase] = rs }

// Records returns a phase's requests. They are empty if there is only a summary.
func (d *Data) Records(phase Phase) *Records {
	switch {
	case d.records[phase] != nil:
		return d.records[phase]
	case phase == Profiling && len(d.Untimed) > 0:
		return recordsOf(d.Untimed)
	}
	return recordsOf(d.Requests[phase])
}

// Run is a run with its Data. It never changes, and is safe for concurrent use.
type Run struct {
	Info
	Data  *Data
	views [phaseCount]func() *View
	// combinedBytes is the size of the series that the Views have added up.
	combinedBytes *atomic.Int64
}

// New applies the Info's Settings to the Data.
func New(info Info, data *Data) *Run {
	r := &Run{Info: info, Data: data, combinedBytes: new(atomic.Int64)}
	withRecords := sync.OnceValue(func() *Data {
		complete := *data
		for phase := range phaseCount {
			complete.SetRecords(phase, data.Records(phase))
		}
		return &complete
	})
	for phase := range phaseCount {
		r.views[phase] = sync.OnceValue(func() *View { return newView(withRecords(), phase, info, r.combinedBytes) })
	}
	return r
}

// View returns one phase.
func (r *Run) View(phase Phase) *View { return r.views[phase]() }

// Size returns roughly how many bytes of memory the Run holds. It grows as more of the Run is viewed.
func (r *Run) Size() int {
	// These cover the Info and the summaries, and an endpoint's totals and Target.
	const runBytes, endpointBytes = 64 << 10, 16 << 10
	size := runBytes + int(r.combinedBytes.Load())
	for phase, server := range r.Data.Servers {
		for _, e := range server.Endpoints {
			size += endpointBytes + e.Track.size()
		}
		if rs := r.Data.records[phase]; rs != nil {
			size += rs.size()
		}
	}
	return size
}

// Endpoints returns the endpoints that Settings can name: those of the profiling phase, or else of the warmup.
func (r *Run) Endpoints() []fleet.Target {
	if targets := r.View(Profiling).Targets; len(targets) > 0 {
		return targets
	}
	return r.View(Warmup).Targets
}

// Has reports whether anything is known about a phase.
func (r *Run) Has(phase Phase) bool {
	d := r.Data
	return d.hasRequests(phase) || len(d.Servers[phase].Endpoints) > 0 ||
		d.Reported[phase].Requests.IsKnown() || d.Reported[phase].E2E.Mean.IsKnown()
}

func (d *Data) hasRequests(phase Phase) bool {
	rs := d.records[phase]
	return rs != nil && rs.Len() > 0 || len(d.Requests[phase]) > 0 || phase == Profiling && len(d.Untimed) > 0
}
