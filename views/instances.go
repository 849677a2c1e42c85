package views

import (
	"cmp"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"servescope/collector/fleet"
)

// InstanceList is one page of the Instances that a Query selects.
type InstanceList struct {
	Paged[*fleet.Instance]
	Query   fleet.Query
	AsTable bool
}

// sortURL sorts by a column, or turns the order round if it is sorted by that already.
func (l InstanceList) sortURL(v View, by fleet.Sort) templ.SafeURL {
	order := ""
	if l.sortedBy(by) && !l.Query.Reverse {
		order = "reverse"
	}
	return v.filterURL("sort", string(by), "order", order)
}

// instanceColumns says which of the table's columns some source can fill.
type instanceColumns struct{ load, engines, hardware, admission, labels bool }

func (v View) columns(list InstanceList) instanceColumns {
	engines := len(v.EngineGroups) > 0
	return instanceColumns{
		load: engines || len(v.Proxies) > 0, engines: engines, hardware: v.hasHardware(), admission: len(v.Proxies) > 0,
		labels: slices.ContainsFunc(list.Shown(), func(in *fleet.Instance) bool { return len(in.Labels) > 0 }),
	}
}

// sorts leaves out the orders by hardware if no source reports on any.
func (v View) sorts() []fleet.Sort {
	byHardware := []fleet.Sort{fleet.ByCPU, fleet.ByMemory, fleet.ByGPU, fleet.ByReport}
	return slices.DeleteFunc(slices.Clone(fleet.Sorts), func(by fleet.Sort) bool {
		return slices.Contains(byHardware, by) && !v.hasHardware() && v.Params.Get("sort") != string(by)
	})
}

func (l InstanceList) sortedBy(by fleet.Sort) bool {
	return cmp.Or(l.Query.Sort, fleet.ByTrouble) == by
}

// direction is the aria-sort of a column. Only ids start with the least.
func (l InstanceList) direction(by fleet.Sort) string {
	switch {
	case !l.sortedBy(by):
		return "none"
	case l.Query.Reverse == (by == fleet.ByID):
		return "descending"
	}
	return "ascending"
}

var sortTitles = map[fleet.Sort]string{
	fleet.ByTrouble:  "trouble first",
	fleet.ByLoad:     "load",
	fleet.ByBacklog:  "backlog",
	fleet.ByState:    "state",
	fleet.ByLastSeen: "last seen",
	fleet.ByCPU:      "CPU",
	fleet.ByMemory:   "memory",
	fleet.ByGPU:      "GPU",
	fleet.ByReport:   "report age",
	fleet.ByKV:       "KV cache",
	fleet.ByTTFT:     "TTFT",
	fleet.ByID:       "id",
}

// toggled returns the value that switches an on/off parameter over.
func toggled(on bool) string {
	if on {
		return ""
	}
	return "1"
}

// lastSeen counts the time since the read once that is old, as it is on a Proxy that is read rarely.
func (v View) lastSeen(in *fleet.Instance) Figure {
	if sinceRead := v.At.Sub(in.Liveness.ReadAt); in.Can(fleet.ReportHeartbeats) && sinceRead >= oldData && in.Liveness.AgeS.IsKnown() {
		return ago(in.Liveness.AgeS.Plus(fleet.Known(sinceRead.Seconds())))
	}
	return ago(in.AgeAt(in.Liveness.AgeS, v.At))
}

func (v View) reportAge(in *fleet.Instance) fleet.Reading { return in.AgeAt(in.Report.AgeS, v.At) }

// freshness gives the age of the resource report, with a word for one that is late or old.
func (v View) freshness(in *fleet.Instance) string {
	switch age := v.reportAge(in); {
	case !in.Report.Exists():
		return "no resource report"
	case age.AtLeast(fleet.ReportOldS):
		return "old report, " + ago(age).Text
	case age.AtLeast(fleet.ReportLateS + 1):
		return "late report, " + ago(age).Text
	default:
		return "report " + ago(age).Text
	}
}

// location says where an Instance runs.
func (v View) location(in *fleet.Instance) string {
	if in.Origin == fleet.FromHost {
		return "this machine"
	}
	return in.Address()
}

// whereAndWhen leaves out what a pod does not have before it runs.
func (v View) whereAndWhen(in *fleet.Instance) string {
	if in.Pod != nil && in.Liveness.ReadAt.IsZero() {
		return strings.TrimPrefix(v.location(in)+" · created "+v.since(in.Pod.CreatedAt).Short(), " · ")
	}
	if v.location(in) == in.ID {
		return "seen " + v.lastSeen(in).Short()
	}
	return v.location(in) + " · seen " + v.lastSeen(in).Short()
}

// context names an Instance's engine, and its Proxy where there are several.
func (v View) context(in *fleet.Instance) string {
	var parts []string
	if in.Engine != nil {
		parts = append(parts, engineLine(in))
	}
	if in.Proxy != "" && len(v.ObservedProxies()) > 1 {
		parts = append(parts, "via "+v.proxyTitle(in.Proxy))
	}
	return strings.Join(parts, " · ")
}

// severityClass is the class that marks an Instance's card or row.
func severityClass(in *fleet.Instance) string {
	if in.State != fleet.Alive {
		return in.Worst().Severity.String() + " dated"
	}
	return in.Worst().Severity.String()
}

// gpuGauge falls back to the heartbeat's figure, and says so, since that one never expires.
func gpuGauge(in *fleet.Instance) (label string, pct fleet.Reading) {
	if !in.Report.GPUPct.IsKnown() && in.Load.HeartbeatGPUPct.IsKnown() {
		return "GPU (heartbeat)", in.Load.HeartbeatGPUPct
	}
	return "GPU", in.Report.GPUPct
}
