package run

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/timeseries"
)

// WorkerScope is one endpoint of a run. The Scope's Name is the Target's URL.
const WorkerScope fleet.ScopeKind = "worker"

// View is one phase of a run, under its Settings. Treat its fields as read-only; the series that
// its methods return are the caller's.
type View struct {
	// From and To span the requests and the time slices. They are zero if there are neither.
	From, To time.Time
	Records  *Records
	// Targets has every endpoint. Gauges are means, and each Activity covers the whole phase.
	Targets []fleet.Target
	// Groups are the whole server, each role if there are several, and each endpoint that is not
	// a mirror if there are several. It is empty without server metrics.
	Groups []*fleet.EngineGroup

	// Deprecated: Use Records. This is the Data's Requests.
	Requests Requests
	// Deprecated: Use Records.Rows. This indexes the Requests when it is first called.
	Timeline func() *Timeline

	server *Server
	saved  bool
	tool   string
	client func() ClientSummary
	tracks map[fleet.Scope]func() *Track
	// batches returns nil if there are too few requests.
	batches func() *batches
	// combinedBytes grows as the tracks are made. It is shared by the Views of a Run.
	combinedBytes *atomic.Int64
}

func newView(data *Data, phase Phase, info Info, combinedBytes *atomic.Int64) *View {
	settings := info.Settings
	v := &View{
		saved: info.IsSavedHistory(), tool: data.Benchmark.Tool.Name,
		Requests: data.Requests[phase], Records: data.Records(phase), server: &data.Servers[phase],
		tracks: map[fleet.Scope]func() *Track{}, combinedBytes: combinedBytes,
	}
	v.client = sync.OnceValue(func() ClientSummary { return data.clientSummary(phase) })
	v.batches = sync.OnceValue(v.Records.batches)
	v.Timeline = sync.OnceValue(func() *Timeline { return newTimeline(v.Requests) })
	v.From, v.To = v.Records.digest.From, v.Records.digest.To
	if start, end := v.server.Start, v.server.time(v.server.Ticks); v.Sliced() {
		if v.From.IsZero() || start.Before(v.From) {
			v.From = start
		}
		if end.After(v.To) {
			v.To = end
		}
	}

	// Mirrors are detected in the profiling phase and applied to both, so that switching phase never
	// changes what is merged.
	mirrors := info.mirrors(data)
	v.Targets = settings.targets(v.server.Endpoints)
	var roles, workers []fleet.Scope
	for i := range v.Targets {
		t := &v.Targets[i]
		if t.MirrorOf = mirrors[t.URL]; t.MirrorOf == "" {
			workers = append(workers, fleet.Scope{Kind: WorkerScope, Name: t.URL})
		}
	}
	for _, role := range fleet.Roles() {
		if slices.ContainsFunc(v.Targets, func(t fleet.Target) bool { return t.Role == role }) {
			roles = append(roles, fleet.Scope{Kind: fleet.RoleScope, Name: string(role)})
		}
	}
	v.addGroup(fleet.WholeFleet)
	for _, scopes := range [][]fleet.Scope{roles, workers} {
		if len(scopes) > 1 {
			for _, scope := range scopes {
				v.addGroup(scope)
			}
		}
	}
	return v
}

func (v *View) addGroup(scope fleet.Scope) {
	var members []fleet.Target
	var tracks []*Track
	for i, t := range v.Targets {
		if scope == fleet.WholeFleet || scope.Name == t.URL || scope.Name == string(t.Role) {
			members, tracks = append(members, t), append(tracks, &v.server.Endpoints[i].Track)
		}
	}
	if len(members) > 0 {
		v.Groups = append(v.Groups, fleet.NewEngineGroup(scope, members))
		v.tracks[scope] = sync.OnceValue(func() *Track { return v.combine(members, tracks) })
	}
}

// combine adds up the members at every tick, as a poll does for live targets.
func (v *View) combine(members []fleet.Target, tracks []*Track) *Track {
	members = slices.Clone(members)
	for i := range members {
		members[i].EngineFigures = fleet.EngineFigures{Pools: slices.Clone(members[i].Pools)}
	}
	combined := &Track{}
	for tick := range v.server.Ticks {
		for i, track := range tracks {
			track.load(tick, v.server.Step.Seconds(), &members[i].EngineFigures)
		}
		totals := fleet.Combine(members)
		combined.Append(&totals.EngineFigures)
	}
	v.combinedBytes.Add(int64(combined.size()))
	return combined
}

func (v *View) track(scope fleet.Scope) *Track {
	if track, ok := v.tracks[scope]; ok {
		return track()
	}
	return &Track{}
}

// Group returns the Group of a Scope, or nil.
func (v *View) Group(scope fleet.Scope) *fleet.EngineGroup {
	if i := slices.IndexFunc(v.Groups, func(g *fleet.EngineGroup) bool { return g.Scope == scope }); i >= 0 {
		return v.Groups[i]
	}
	return nil
}

// Sliced reports whether there are server series to chart.
func (v *View) Sliced() bool { return v.server.Ticks > 0 }

// NoServerSeries says why the server charts are empty and how to fill them. It returns "" if they have data.
func (v *View) NoServerSeries() string {
	switch {
	case v.Sliced():
		return ""
	case len(v.Groups) > 0:
		return "These server metrics are statistics without time slices. Run AIPerf with --slice-duration 1, and import its server_metrics_export.json."
	case v.tool != "" && v.tool != aiperf:
		return v.tool + " saves no server metrics, so there are no server charts and no verdict."
	}
	return "There are no engine metrics here, and so no verdict. Run AIPerf with --server-metrics URL and --slice-duration 1, and import its server_metrics_export.json."
}

// NoRequests says why the request charts are empty. It returns "" if they have data.
func (v *View) NoRequests() string {
	switch {
	case v.saved:
		return "Live history has the engines' metrics, and no per-request records."
	case v.Records.Len() == 0:
		return strings.TrimSpace("There are no per-request records here. " + recordHints[cmp.Or(v.tool, aiperf)])
	case v.Records.digest.Succeeded == 0:
		return "Every request failed."
	case !v.Records.Timed():
		return "These records do not say when each request was sent."
	}
	return ""
}

const aiperf = "AIPerf"

// recordHints say how each tool is made to save its requests.
var recordHints = map[string]string{
	aiperf:                 "Import the profile_export.jsonl that AIPerf writes with --export-level records.",
	"vllm bench serve":     "Add --save-detailed to get them.",
	"sglang.bench_serving": "Add --output-details to get them.",
	"GuideLLM":             "Run it without sampling its requests to get them.",
	"genai-perf":           "Import the profile_export.json that lies beside its summary.",
}

// Window covers the whole phase. It has no Step, since every tick is read and the charts thin them.
func (v *View) Window() timeseries.Window {
	return timeseries.Window{From: v.From, To: v.To}
}

// Elapsed moves points, in place, so that the phase starts at origin, and returns them.
func (v *View) Elapsed(points []fleet.Point, origin time.Time) []fleet.Point {
	for i := range points {
		points[i].At = origin.Add(points[i].At.Sub(v.From))
	}
	return points
}
