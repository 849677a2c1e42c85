package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"servescope/cmd/internal/program"
	"servescope/collector/run"
)

func newRecomputeCommand(s *settings) *cobra.Command {
	command := &cobra.Command{
		Use:   "recompute [RUN…]",
		Short: "Rebuild the series of runs from their kept files",
		Long: `A RUN is an id, a name or a page's URL. Without one, every run is rebuilt. A run
whose rebuild fails keeps its old result. It works beside a running server.`,
		RunE: func(command *cobra.Command, names []string) (failures error) {
			var cleanup closers
			defer func() { failures = errors.Join(failures, cleanup.close()) }()
			lib, err := openLibrary(command.Context(), s, &cleanup)
			if err != nil {
				return err
			}
			all, err := lib.runs.List(command.Context())
			if err != nil {
				return err
			}
			chosen, failures := chooseRuns(all, names, s.dataDir)
			progress, wipe := progressLine(command)
			for _, info := range chosen {
				_, err := lib.runs.Recompute(command.Context(), info.ID, func(done float64) { progress(info.Name, done) })
				if wipe(); err == nil {
					_, err = fmt.Fprintf(command.OutOrStdout(), "Rebuilt %s (%s)\n", info.Name, info.ID)
				}
				if failures = errors.Join(failures, err); command.Context().Err() != nil {
					break
				}
			}
			if len(all) == 0 && failures == nil {
				fmt.Fprintf(command.OutOrStdout(), "There are no runs in %s.\n", s.dataDir)
			}
			return failures
		},
	}
	command.Flags().Var(program.Text(&s.dataDir), "data-dir", "`folder` that has the runs")
	return command
}

// chooseRuns returns the runs that are named, or all if none is.
func chooseRuns(all []run.Info, names []string, dir string) (chosen []run.Info, unknown error) {
	calls := func(name string, info run.Info) bool {
		address, _, _ := strings.Cut(name, "?")
		return name == info.Name || path.Base(address) == info.ID || slices.Contains(info.Aliases, path.Base(address))
	}
	for _, name := range names {
		if !slices.ContainsFunc(all, func(info run.Info) bool { return calls(name, info) }) {
			unknown = errors.Join(unknown, fmt.Errorf("there is no run %q in %s", name, dir))
		}
	}
	for _, info := range all {
		if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return calls(name, info) }) {
			chosen = append(chosen, info)
		}
	}
	return chosen, unknown
}

// refreshRuns rebuilds the runs that an older version derived.
func refreshRuns(ctx context.Context, lib library, log *slog.Logger) {
	if err := lib.runs.Refresh(ctx); err != nil && ctx.Err() == nil {
		log.Warn("could not rebuild the stale runs", "error", err)
	}
}
