package handlers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"mime"
	"slices"
	"time"

	"github.com/labstack/echo/v4"

	"servescope/collector/archive"
	"servescope/collector/fleet"
	"servescope/collector/promsource"
	"servescope/collector/timeseries"
	"servescope/handlers/trend"
	"servescope/views"
)

const (
	reportPath         = "/report.html"
	defaultReportRange = time.Hour
	// maxReportedFindings are read from each archive, the worst first.
	maxReportedFindings = 2000
	// Before the last maxReportedSessions restarts, the range counts as unrecorded.
	maxReportedSessions = 200
	// What was checked is read from maxSamples earlier pages, or fewer above sampledInstances in all.
	maxSamples, sampledInstances = 12, 20_000
	// There is doubt if more than mostMissing of the range has no record.
	mostMissing = 0.1
)

// consoleReport reads a range of the console's records. It moves its request from time to time.
type consoleReport struct {
	*server
	promsource.Diagnosis
	r *request
	// live and horizon are the request's own.
	live    *fleet.Snapshot
	horizon time.Time
}

func (s *server) reportFile(ctx context.Context, r *request) (*document, error) {
	from, to, badRange := r.reportRange()
	download, badDownload := r.isOn("download")
	if err := cmp.Or(badRange, badDownload); err != nil {
		return nil, err
	}
	if s.Past != nil {
		r.store.deadline = time.Now().Add(storeWait)
	}
	focus := fleet.Place{Name: r.Params.Get("place"), Instance: fleet.Key{ID: r.Params.Get("instance"), Proxy: r.ProxyName(r.Params.Get("proxy"))}}
	report := views.Report{Zone: r.Zone, MadeAt: r.At, Version: s.Version, Demo: s.Demo, Source: "the console's records"}
	c := &consoleReport{server: s, Diagnosis: promsource.Diagnosis{From: from, To: to}, r: r, live: r.Snapshot, horizon: r.horizon}
	if err := c.read(ctx); err != nil {
		return nil, err
	}
	if err := buildReport(ctx, &report, &c.Diagnosis, focus, c); err != nil {
		return nil, err
	}
	doc, err := renderHTML(ctx, views.ReportPage(report))
	if err != nil {
		return nil, err
	}
	name := "servescope-report-" + from.In(r.Zone).Format("20060102-1504") + ".html"
	if doc.header.Set(echo.HeaderContentDisposition, mime.FormatMediaType("inline", map[string]string{"filename": name})); download {
		doc.offerAs(name)
	}
	return doc, nil
}

func (r *request) reportRange() (from, to time.Time, err error) {
	var badFrom, badTo error
	if to = r.At; r.Params.Get("to") != "" {
		to, _, badTo = r.time("to")
	}
	if to.After(r.At) {
		to = r.At
	}
	if from = to.Add(-defaultReportRange); r.Params.Get("from") != "" {
		from, _, badFrom = r.time("from")
	}
	switch err = cmp.Or(badFrom, badTo); {
	case err != nil:
	case r.Params.Get("at") != "" || r.Params.Get("label") != "":
		err = badRequest("A report is of the whole fleet, between from and to. It takes neither at nor label.")
	case from.After(r.At):
		err = badRequest("from is in the future. It is now %s.", r.Clock(r.At))
	case !from.Before(to):
		err = badRequest("from must be before to.")
	case to.Sub(from) > maxRange:
		err = badRequest("The range is over the limit of 400d.")
	}
	return from, to, err
}

// moveTo gives the request the Snapshot of a time. Without one it gives it the live Snapshot, and says why.
func (c *consoleReport) moveTo(ctx context.Context, at time.Time) error {
	r := c.r
	r.releaseStore()
	r.Snapshot, r.horizon, r.Past, r.store.rewound = c.live, c.horizon, nil, false
	if !at.Before(c.live.At) {
		return nil
	}
	r.Params.Set("at", views.Timestamp(at))
	err := c.rewind(ctx, r)
	if err != nil {
		r.Snapshot, r.store.rewound = c.live, false
	}
	return err
}

func (c *consoleReport) snapshotAt(ctx context.Context, at time.Time) *fleet.Snapshot {
	_ = c.moveTo(ctx, at) // the live Snapshot will do for choosing peers
	return c.r.Snapshot
}

func (c *consoleReport) readCharts(ctx context.Context, specs []trend.Spec, subject trend.Subject, from, to time.Time) ([]trend.Result, error) {
	if to.After(c.live.At) {
		to = c.live.At
	}
	if oldest := c.History.Oldest(c.live.At); c.Past == nil && oldest.After(from) && to.Sub(oldest) >= minRange {
		from = oldest
	}
	return c.server.readCharts(ctx, c.r, specs, subject, timeseries.NewWindow(from, to, reportChart.points))
}

// read fills the Diagnosis.
func (c *consoleReport) read(ctx context.Context) error {
	unrecorded, _ := errors.AsType[refusal](c.moveTo(ctx, c.To))
	set, err := c.recordsFor(ctx, c.r, true)
	if err != nil {
		return err
	}
	var recorded []archive.Period
	for _, part := range slices.Backward(set.parts) {
		if part.From = fleet.Later(part.From, c.From); part.To.After(c.To) {
			part.To = c.To
		}
		if part.From.After(part.To) {
			continue
		}
		sessions, err := sessionsIn(ctx, part)
		if err != nil {
			return err
		}
		if len(sessions) == 0 {
			continue
		}
		if err := c.readPart(ctx, part, sessions[len(sessions)-1].To); err != nil {
			return err
		}
		recorded = append(recorded, c.withoutPauses(ctx, part, sessions)...)
	}
	c.addCurrent()
	c.Incidents = promsource.FoldIncidents(c.Incidents, func(key fleet.Key) string {
		return cmp.Or(c.r.Instance(key), &fleet.Instance{}).ModelName()
	})
	c.findGaps(recorded)
	c.sample(ctx, recorded)
	if set.unread != nil {
		c.Notes = append(c.Notes, "Findings from before servescope ran are missing: "+set.unread.Error()+".")
	} else if c.Past != nil && unrecorded.message != "" {
		c.Notes = append(c.Notes, unrecorded.message)
	}
	trimmed, err := c.trimmedEvents(ctx, c.r, c.From)
	if trimmed != "" {
		c.Notes, c.Doubt = append(c.Notes, trimmed), cmp.Or(c.Doubt, "some findings of that time were deleted to stay within --retention-size")
	}
	return err
}

// sessionsIn returns the times that a part has a record of, in order.
func sessionsIn(ctx context.Context, part records) (sessions []archive.Period, err error) {
	for at := part.To; len(sessions) < maxReportedSessions; {
		session, _, err := part.SessionsAround(ctx, at)
		if err != nil || session.From.IsZero() || session.To.Before(part.From) {
			return sessions, err
		}
		if at = session.From.Add(-time.Millisecond); session.To.After(part.To) {
			session.To = part.To
		}
		session.From = fleet.Later(session.From, part.From)
		sessions = slices.Insert(sessions, 0, session)
	}
	return sessions, nil
}

// readPart adds a part's findings and events. Its record ends at a time.
func (c *consoleReport) readPart(ctx context.Context, part records, end time.Time) error {
	// A finding is raised some time after it began.
	found, total, err := part.FindingsDuring(ctx, archive.Period{From: part.From, To: part.To.Add(c.Thresholds.TimeToResume())}, maxReportedFindings)
	if err != nil {
		return err
	}
	c.Omitted += total - len(found)
	for _, record := range found {
		incident := promsource.Incident{Episode: record.Episode}
		switch {
		case !record.LastSeen.IsZero():
		case part.Archive == c.Archive:
			incident.LastSeen, incident.Ongoing = c.live.At, true
		default:
			incident.LastSeen, incident.Ongoing = end, end.Add(recordingLag).After(c.To)
		}
		c.addIncident(incident)
	}
	bursts, err := part.Bursts(ctx, fleet.Place{}, part.Period, max(c.To.Sub(c.From)/promsource.EventSteps, time.Second))
	c.Bursts = append(c.Bursts, slices.DeleteFunc(bursts, func(b fleet.Burst) bool { return b.Kind == fleet.FindingBegan || b.Kind == fleet.FindingEnded })...)
	return err
}

func (c *consoleReport) addIncident(incident promsource.Incident) {
	if !incident.Since.After(c.To) && !incident.End().Before(c.From) {
		c.Incidents = append(c.Incidents, incident)
	}
}

// addCurrent says which open findings are recovering or unconfirmed, and adds any that the archive lacks.
func (c *consoleReport) addCurrent() {
	open := map[fleet.FindingKey]int{}
	for i, incident := range c.Incidents {
		if incident.Ongoing {
			open[incident.Key()] = i
		}
	}
	for _, found := range firstOf(c.live.Findings, maxReportedFindings) {
		if i, isRecorded := open[found.Key()]; isRecorded {
			in := &c.Incidents[i]
			in.RecoveringSince, in.UnconfirmedSince, in.Ongoing = found.RecoveringSince, found.UnconfirmedSince, found.RecoveringSince.IsZero()
		} else if c.Omitted == 0 && found.RecoveringSince.IsZero() {
			found.Since = cmp.Or(found.Since, c.live.At)
			c.addIncident(promsource.Incident{Episode: fleet.Episode{Finding: found, Peak: c.live.At, LastSeen: c.live.At}, Ongoing: true})
		}
	}
}

func (c *consoleReport) findGaps(recorded []archive.Period) {
	var missing time.Duration
	reached := c.From
	for _, session := range append(slices.Clone(recorded), archive.Period{From: c.To, To: c.To}) {
		if length := session.From.Sub(reached); length > recordingLag {
			c.Gaps, missing = append(c.Gaps, fleet.Gap{From: reached, To: session.From}), missing+length
		}
		reached = fleet.Later(reached, session.To)
	}
	switch length := c.To.Sub(c.From); {
	case len(recorded) == 0:
		c.Doubt = "servescope has no record of that time"
	case missing.Seconds() > mostMissing*length.Seconds():
		c.Doubt = fmt.Sprintf("servescope has a record of only %s of the %s", fleet.FormatDuration((length - missing).Seconds()), fleet.FormatDuration(length.Seconds()))
	}
}

// sample reads what was checked from Snapshots that are spread evenly over the recorded time. There is doubt if
// the last of them, or a quarter, had neither a warning nor an all-clear.
func (c *consoleReport) sample(ctx context.Context, recorded []archive.Period) {
	var length time.Duration
	for _, session := range recorded {
		length += session.To.Sub(session.From)
	}
	count := min(max(sampledInstances/max(len(c.live.Instances), 1), 2), maxSamples)
	var read, doubted int
	var doubt, lastDoubt string
	for i := 1; i <= count && len(recorded) > 0; i++ {
		if c.moveTo(ctx, timeInto(recorded, length/time.Duration(count)*time.Duration(i))) != nil {
			continue
		}
		read, c.Instances = read+1, max(c.Instances, c.r.Summary.Listed())
		c.AddChecks(c.r.Checks, 1)
		if lastDoubt = c.r.Doubt(); lastDoubt != "" {
			doubted, doubt = doubted+1, fmt.Sprintf("at %s, %s", c.r.Clock(c.r.At), lastDoubt)
		}
	}
	switch {
	case read == 0:
		c.Doubt = cmp.Or(c.Doubt, "the pages of that time were not kept")
		return
	case lastDoubt != "" || 4*doubted >= read:
		c.Doubt = cmp.Or(c.Doubt, doubt)
	}
	c.Notes = append(c.Notes, fmt.Sprintf("The checks are as they stood at %d times, spread over the range.", read))
	if doubted > 0 && c.Doubt == "" {
		c.Notes = append(c.Notes, fmt.Sprintf("At %d of them there was no all-clear: %s.", doubted, doubt))
	}
}

// timeInto returns the time that lies so far into some Periods, not counting what is between them.
func timeInto(periods []archive.Period, offset time.Duration) time.Time {
	for _, period := range periods {
		length := period.To.Sub(period.From)
		if offset <= length {
			return period.From.Add(offset)
		}
		offset -= length
	}
	return periods[len(periods)-1].To
}
