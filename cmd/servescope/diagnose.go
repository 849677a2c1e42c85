package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"

	"servescope/cmd/internal/program"
	"servescope/collector/fleet"
	"servescope/handlers"
)

const (
	// foundWarnings is the exit status of a diagnosis with any warning. One that could not tell has 1, like any error.
	foundWarnings = program.ExitStatus(2)
	maxDiagnosed  = 400 * 24 * time.Hour
)

type diagnoseFlags struct {
	since    duration
	from, to string
	asJSON   bool
	report   string
}

func newDiagnoseCommand(s *settings) *cobra.Command {
	given := diagnoseFlags{since: duration{model.Duration(12 * time.Hour)}}
	command := &cobra.Command{
		Use:   "diagnose",
		Short: "Say what went wrong in the past, from the samples in a Prometheus",
		Long: `diagnose runs the console's rules over a range of the past, and prints each incident.
It exits 0 with no warning, 2 with any, and 1 if it could not tell.`,
		Example: `  servescope diagnose --prometheus http://prometheus:9090 --since 12h
  servescope diagnose --prometheus http://prometheus:9090 --from 2026-03-14T02:00 --to 2026-03-14T04:00`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("since") && given.from != "" {
				return errors.New("give either --since or --from")
			}
			return diagnose(command.Context(), s, given, command.OutOrStdout(), command.ErrOrStderr())
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	s.registerStore(flags)
	flags.Var(&given.since, "since", "how far to look back")
	flags.StringVar(&given.from, "from", "", "`time` to begin at: Unix seconds, or RFC 3339, in local time if it has no offset")
	flags.StringVar(&given.to, "to", "", "`time` to end at (default now)")
	flags.BoolVar(&given.asJSON, "json", false, "print JSON")
	flags.Var(program.Text(&given.report), "report", "also write the incidents and their charts to this HTML `file`")
	flags.StringVar(&s.thresholds, "thresholds", s.thresholds, "YAML `file` that changes the thresholds of findings, or disables rules")
	return command
}

func diagnose(ctx context.Context, s *settings, given diagnoseFlags, stdout, stderr io.Writer) error {
	from, to, err := given.timeRange(time.Now())
	if err != nil {
		return err
	}
	thresholds, err := s.readThresholds()
	if err != nil {
		return err
	}
	if s.prometheus == "" {
		return errors.New("name the store to read with --prometheus URL")
	}
	if given.report != "" {
		if err := checkReportPath(given.report); err != nil {
			return err
		}
	}
	client, err := s.newClient()
	if err != nil {
		return err
	}
	defer client.Close()
	store, err := s.openStore(client)
	if err != nil {
		return err
	}

	progress := newProgress(stderr, fmt.Sprintf("Reading %s from %s", fleet.FormatDuration(to.Sub(from).Seconds()), store))
	found := store.Diagnose(ctx, from, to, thresholds, progress.show)
	progress.clear()
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted")
	case given.asJSON:
		err = handlers.WriteDiagnosis(stdout, found)
	case found.Instances > 0:
		_, err = io.WriteString(stdout, diagnosisText(found, time.Local))
	}
	if err == nil && given.report != "" {
		fmt.Fprintf(stderr, "Reading the charts for %s\n", given.report)
		if err = writeReport(ctx, given.report, store, found); err != nil {
			err = fmt.Errorf("--report: %w", err)
		}
	}
	switch {
	case err != nil:
		return err
	case found.Warnings() > 0:
		return foundWarnings
	case found.Doubt != "":
		return errors.New("cannot tell: " + printable(found.Doubt))
	}
	return nil
}

func (given diagnoseFlags) timeRange(now time.Time) (from, to time.Time, err error) {
	if to = now; given.to != "" {
		if to, _, err = fleet.ParseTime(given.to, time.Local); err != nil {
			return from, to, fmt.Errorf("--to: %w", err)
		}
	}
	if from = to.Add(-time.Duration(given.since.Duration)); given.from != "" {
		if from, _, err = fleet.ParseTime(given.from, time.Local); err != nil {
			return from, to, fmt.Errorf("--from: %w", err)
		}
	}
	if to.After(now) {
		to = now
	}
	switch {
	case from.After(now):
		err = errors.New("the range lies in the future")
	case !from.Before(to):
		err = errors.New("the range must begin before it ends")
	case to.Sub(from) > maxDiagnosed:
		err = errors.New("the range is over the limit of 400d")
	}
	return from, to, err
}

// progress rewrites one line on a terminal. Elsewhere it adds a line now and then.
type progress struct {
	to       io.Writer
	title    string
	terminal bool
	shownAt  time.Time
}

func newProgress(to io.Writer, title string) *progress {
	p := &progress{to: to, title: title}
	if file, ok := to.(*os.File); ok {
		info, err := file.Stat()
		p.terminal = err == nil && info.Mode()&os.ModeCharDevice != 0
	}
	p.show(0)
	return p
}

func (p *progress) show(share float64) {
	format, every := "%s: %.0f %%\n", 5*time.Second
	if p.terminal {
		format, every = "\r%s: %.0f %%", 100*time.Millisecond
	}
	if time.Since(p.shownAt) >= every {
		p.shownAt = time.Now()
		fmt.Fprintf(p.to, format, p.title, 100*share)
	}
}

func (p *progress) clear() {
	if p.terminal {
		fmt.Fprint(p.to, "\r\x1b[K")
	}
}
