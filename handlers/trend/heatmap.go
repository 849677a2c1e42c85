package trend

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/timeseries"
	"servescope/views/chart"
)

const (
	heatmapPrefix  = "replicas_"
	heatmapColumns = 60
	// leastReference is how many rows of the sample must be peers for the odd rows to be left out of their median.
	leastReference = 3
)

// heatmaps are in the order of the picker.
var heatmaps = func() (specs []Spec) {
	for _, spec := range []Spec{tpot, ttft, errorRate, throughput, queue, kvUsage, load, gpu, cpu} {
		specs = append(specs, Spec{Name: heatmapPrefix + spec.Name, title: measures[spec.Name].title, axis: spec.axis, isHeatmap: true})
	}
	return specs
}()

// HeatmapOf returns the heatmap of a chart's measure.
func HeatmapOf(chartName string) (Spec, bool) { return Named(heatmapPrefix + chartName) }

// HeatmapMeasures lists the charts that have a heatmap.
func HeatmapMeasures() (chartNames []string) {
	for _, spec := range heatmaps {
		chartNames = append(chartNames, strings.TrimPrefix(spec.Name, heatmapPrefix))
	}
	return chartNames
}

// IsHeatmap reports whether the chart has a row for each replica.
func (spec Spec) IsHeatmap() bool { return spec.isHeatmap }

// Measure returns the short name of what a heatmap shows, and the name of the chart that has it over time.
func (spec Spec) Measure() (title, chartName string) {
	chartName = strings.TrimPrefix(spec.Name, heatmapPrefix)
	return measures[chartName].name, chartName
}

func (spec Spec) measure() measure { return measures[strings.TrimPrefix(spec.Name, heatmapPrefix)] }

// ForReplicas returns the heatmaps of the measures that some replica of the Subject has now, or has when it is
// busy. The second result is the one that best shows the worst finding among them.
func ForReplicas(s Subject) (specs []Spec, telling Spec) {
	replicas := s.replicas(s.At)
	for _, spec := range heatmaps {
		if slices.ContainsFunc(replicas, spec.measure().isReportedBy) {
			specs = append(specs, spec)
		}
	}
	if len(specs) == 0 {
		return nil, heatmaps[0]
	}
	if worst := replicas[0].Worst(); worst.Severity >= fleet.Warning {
		for _, proof := range slices.Backward(ForFinding(worst)) {
			if spec, ok := HeatmapOf(cmp.Or(nearestMeasure[proof.Name], proof.Name)); ok && spec.measure().isReportedBy(replicas[0]) {
				return specs, spec
			}
		}
	}
	return specs, specs[0]
}

// nearestMeasure stands in for a chart that has no heatmap.
var nearestMeasure = map[string]string{
	"queue_time": "ttft", "stages": "ttft", "server_cpu": "ttft", "pd_queues": "ttft", "transfer_speed": "ttft",
	"requests": "throughput", "liveness": "throughput", "preemptions": "kv_usage",
}

func (spec Spec) readHeatmap(r reader) (Result, error) {
	m, window := spec.measure(), timeseries.NewWindow(r.window.From, r.window.To, heatmapColumns)
	all := r.subject.replicas(window.From)
	// One that does not report the measure would only be a blank row.
	replicas := preferring(all, func(in *fleet.Instance) bool { return m.isReportedBy(in) || in.Troubled() || in.Outdated() })
	result := Result{Title: spec.title + ", by replica", Unit: spec.axis.Unit, Window: r.window}
	rows := chooseRows(replicas, m, r.subject.TroubledEarlier)
	for i := range rows {
		line, err := m.of(r, rows[i].Instance, window)
		if err != nil {
			return result, err
		}
		rows[i].line, rows[i].hadFinding = withoutPartial(line), rows[i].Troubled() || slices.Contains(r.subject.TroubledEarlier, rows[i].Key)
	}
	if !slices.ContainsFunc(rows, func(row replicaRow) bool { return !isBlank(row.line) }) {
		result.Empty = []string{"No replica has samples of this in this range."}
		return result, nil
	}
	drawn := chart.Heatmap{From: window.From, To: window.To, Unit: spec.axis.Unit}
	for _, row := range rows {
		drawn.Rows = append(drawn.Rows, row.against(rows, m, window))
	}
	if len(rows) < len(replicas) {
		result.Note = fmt.Sprintf("%d of %d replicas: those that stand out, and a fixed sample", len(rows), len(all))
	} else {
		result.Note = partial(len(rows), len(all))
	}
	result.Chart = drawn
	return result, nil
}

// peersAmong returns the other rows that a row is compared with.
func (row replicaRow) peersAmong(rows []replicaRow) []replicaRow {
	peers := slices.DeleteFunc(slices.Clone(rows), func(other replicaRow) bool {
		return other.Key == row.Key || other.PeerGroup() != row.PeerGroup() || differ(other.Instance, row.Instance) || isBlank(other.line)
	})
	return preferring(peers, func(other replicaRow) bool { return areAlike(other.Instance, row.Instance) })
}

// referenceOf returns the rows of a group that stand for what is usual. Otherwise a healthy replica would be
// the odd one wherever half are in trouble.
func referenceOf(group []replicaRow) []replicaRow {
	healthy := preferring(group, func(row replicaRow) bool { return !row.hadFinding })
	if sampled := preferring(healthy, func(row replicaRow) bool { return row.sampled }); len(sampled) >= leastReference {
		return sampled
	}
	return healthy
}

func medianOf(rows []replicaRow) []fleet.Point {
	lines := make([]chart.Line, len(rows))
	for i := range rows {
		lines[i] = rows[i].line
	}
	return combine(lines, lowerMedian)
}

// against compares a row with its peers among the rows, or with its own median while none of them has samples.
func (row replicaRow) against(rows []replicaRow, m measure, w timeseries.Window) chart.HeatmapRow {
	drawn := chart.HeatmapRow{Instance: row.Key, Severity: row.Worst().Severity, Detail: row.detail(rows)}
	if isBlank(row.line) {
		return drawn
	}
	peers := row.peersAmong(rows)
	if len(peers) == 0 {
		drawn.Detail = strings.TrimPrefix(drawn.Detail+", against its past", ", ")
	}
	ofPeers, ofReference, ofItsPast := medianOf(peers), medianOf(referenceOf(append(peers, row))), medianOverTime(row.line)
	for from := w.From.Truncate(w.Step); from.Before(w.To); from = from.Add(w.Step) {
		to, usual := earlier(from.Add(w.Step), w.To), ofItsPast
		if others := pointAt(ofPeers, to).Value; others.IsKnown() {
			usual = pointAt(ofReference, to).Value.Or(others)
		}
		if value, known := pointAt(row.line.Points, to).Value.Get(); known {
			typical, _ := usual.Get()
			drawn.Cells = append(drawn.Cells, chart.HeatmapCell{From: from, To: to, Value: value, Ratio: m.ratio(value, typical)})
		}
	}
	return drawn
}

// ratio says how far a value is from the usual one.
func (m measure) ratio(value, usual float64) float64 {
	return max(value, m.floor) / max(usual, m.floor)
}

func medianOverTime(line chart.Line) fleet.Reading {
	var values []float64
	for _, point := range line.Points {
		if value, known := point.Value.Get(); known {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return lowerMedian(values)
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
