package handlers

import (
	"context"
	"slices"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/promsource"
	"servescope/collector/timeseries"
	"servescope/handlers/trend"
	"servescope/views"
	"servescope/views/chart"
)

// A report has maxDrawnIncidents in full, each with up to maxIncidentCharts, and a line for the others up to maxListedIncidents.
const maxDrawnIncidents, maxIncidentCharts, maxListedIncidents = 8, 6, 100

// reportChart is half of a printed page's width.
var reportChart = chartSize{440, 110, 180}

// The charts of the whole range. Those of hosts are for a fleet without engine metrics.
var (
	serviceCharts = []string{"requests", "errors", "ttft", "tpot"}
	hostCharts    = []string{"liveness", "load", "gpu", "cpu"}
)

// reportSource is where a report's charts come from: the console's stores, or a Prometheus.
type reportSource interface {
	// snapshotAt returns the fleet as it was, or else as near to that as is known. It may be nil.
	snapshotAt(ctx context.Context, at time.Time) *fleet.Snapshot
	// readCharts reads charts of the time of the last snapshotAt. It may shorten the Window to what is known.
	readCharts(ctx context.Context, specs []trend.Spec, subject trend.Subject, from, to time.Time) ([]trend.Result, error)
}

// buildReport adds a Diagnosis and its charts to a Report. The incidents of the Place in focus come first.
func buildReport(ctx context.Context, report *views.Report, d *promsource.Diagnosis, focus fleet.Place, source reportSource) error {
	report.From, report.To, report.Instances, report.Doubt = d.From, d.To, d.Instances, d.Doubt
	report.Events, report.Gaps, report.Notes, report.Omitted = d.Bursts, d.Gaps, d.Notes, d.Omitted
	report.Checked, report.InPart, report.Unchecked = d.Coverage()

	incidents := slices.Clone(d.Incidents)
	slices.SortStableFunc(incidents, func(a, b promsource.Incident) int { return focusRank(a.Finding, focus) - focusRank(b.Finding, focus) })
	for _, incident := range incidents {
		listed := views.ReportedIncident{Episode: incident.Episode, Ongoing: incident.Ongoing}
		isDrawn := len(report.Incidents) < maxDrawnIncidents && (incident.Severity >= fleet.Warning || focusRank(incident.Finding, focus) < 0)
		switch {
		case isDrawn:
			if err := drawIncident(ctx, report, &listed, source); err != nil {
				return err
			}
			report.Incidents = append(report.Incidents, listed)
		case len(report.Others) < maxListedIncidents:
			report.Others = append(report.Others, listed)
		default:
			report.Omitted++
		}
	}
	report.Warnings = d.Warnings()
	return drawFleet(ctx, report, source)
}

// focusRank is lowest for a warning in the Place, and negative for a note there. A Place's Instance may lack its Proxy.
func focusRank(found fleet.Finding, focus fleet.Place) int {
	isInFocus := func(key fleet.Key) bool {
		return key.ID != "" && key.ID == focus.Instance.ID && (focus.Instance.Proxy == "" || key.Proxy == focus.Instance.Proxy)
	}
	if isInFocus(found.Place.Instance) || slices.ContainsFunc(found.Instances, isInFocus) || focus.Name != "" && found.Place.Name == focus.Name {
		return -int(found.Severity)
	}
	return 0
}

func drawIncident(ctx context.Context, report *views.Report, incident *views.ReportedIncident, source reportSource) (err error) {
	snapshot := source.snapshotAt(ctx, incident.Peak)
	if snapshot == nil {
		return nil
	}
	end := incident.End()
	if end.After(report.To) {
		end = report.To
	}
	from, to := trend.Around(fleet.Later(incident.Since, report.From), end)
	subject := trend.SubjectOf(snapshot, incident.Finding, from)
	incident.Instance = subject.Instance
	marks := incident.Marks()
	for _, burst := range report.Events {
		if burst.Place == incident.Place {
			marks = append(marks, views.EventMarks([]fleet.Burst{burst}, false)...)
		}
	}
	incident.Charts, err = drawForReport(ctx, source, chartsOfIncident(incident.Finding), subject, timeseries.Window{From: from, To: to}, report.Zone, marks)
	return err
}

// chartsOfIncident returns those that prove it, those of its symptoms, and the traffic, which tells a fault from a surge.
func chartsOfIncident(found fleet.Finding) []trend.Spec {
	specs := trend.ForFinding(found)
	var names []string
	for _, symptom := range found.Symptoms {
		names = append(names, symptom.Chart)
	}
	for _, spec := range specsNamed(append([]string{"requests"}, names...)) {
		if !slices.ContainsFunc(specs, func(s trend.Spec) bool { return s.Name == spec.Name }) {
			specs = append(specs, spec)
		}
	}
	return firstOf(specs, maxIncidentCharts)
}

func specsNamed(names []string) (specs []trend.Spec) {
	for _, name := range names {
		if spec, ok := trend.Named(name); ok {
			specs = append(specs, spec)
		}
	}
	return specs
}

func drawFleet(ctx context.Context, report *views.Report, source reportSource) (err error) {
	snapshot := source.snapshotAt(ctx, report.To)
	if snapshot == nil {
		return nil
	}
	names := serviceCharts
	if snapshot.EngineGroup(fleet.WholeFleet) == nil {
		names = hostCharts
	}
	var marks []chart.Mark
	for _, incident := range report.Incidents {
		marks = append(marks, incident.Marks()...)
	}
	subject, window := trend.Subject{Snapshot: snapshot, Scope: fleet.WholeFleet}, timeseries.Window{From: report.From, To: report.To}
	report.Charts, err = drawForReport(ctx, source, specsNamed(names), subject, window, report.Zone, marks)
	return err
}

// drawForReport leaves out the charts that do not apply, and keeps those that say why they are empty.
func drawForReport(ctx context.Context, source reportSource, specs []trend.Spec, subject trend.Subject, w timeseries.Window, zone *time.Location, marks []chart.Mark) (charts []views.Trend, err error) {
	results, err := source.readCharts(ctx, specs, subject, w.From, w.To)
	if err != nil {
		return nil, err
	}
	for i, result := range results {
		if result.Inapplicable || result.Chart == nil && specs[i].OfEngines() && subject.Instance != nil && !subject.Instance.Can(fleet.ReportMetrics) {
			continue
		}
		drawn, err := draw(specs[i], result, chart.Options{Width: reportChart.width, PlotHeight: reportChart.plotHeight, Zone: zone, Marks: marks})
		if err != nil {
			return nil, err
		}
		charts = append(charts, drawn)
	}
	return charts, nil
}
