package handlers

import (
	"context"
	"io"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/promsource"
	"servescope/collector/timeseries"
	"servescope/handlers/trend"
	"servescope/views"
)

// DiagnosisReport is what a report of a Diagnosis needs.
type DiagnosisReport struct {
	*promsource.Diagnosis
	// Past supplies the charts, and Store names where it reads them.
	Past           *promsource.Past
	Store, Version string
	Zone           *time.Location
	Now            time.Time
}

// Write writes the report as one HTML file.
func (d DiagnosisReport) Write(ctx context.Context, w io.Writer) error {
	report := views.Report{Zone: d.Zone, MadeAt: d.Now, Version: d.Version, Source: "the samples in " + d.Store}
	if err := buildReport(ctx, &report, d.Diagnosis, fleet.Place{}, d); err != nil {
		return err
	}
	return views.ReportPage(report).Render(ctx, w)
}

func (d DiagnosisReport) snapshotAt(_ context.Context, at time.Time) *fleet.Snapshot {
	return d.SnapshotAt(at)
}

// readCharts puts a failure of the store into the charts, since the rest of the report still holds.
func (d DiagnosisReport) readCharts(ctx context.Context, specs []trend.Spec, subject trend.Subject, from, to time.Time) ([]trend.Result, error) {
	if to.After(d.Now) {
		to = d.Now
	}
	window, results := timeseries.NewWindow(from, to, reportChart.points), make([]trend.Result, len(specs))
	period, err := d.Past.Charts(window)
	var stores promsource.Stores
	if err == nil {
		defer period.Release()
		stores, err = period.Await(ctx, to)
	}
	for i, spec := range specs {
		failure := err
		if failure == nil {
			results[i], failure = spec.Read(ctx, stores.History, subject, window)
		}
		if failure != nil {
			results[i] = trend.Result{Title: spec.Name, Empty: []string{"It could not be read: " + failure.Error() + "."}}
		}
	}
	return results, ctx.Err()
}
