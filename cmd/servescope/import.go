package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"servescope/cmd/internal/program"
	"servescope/collector/fleet"
	"servescope/collector/intake"
)

func newImportCommand(s *settings) *cobra.Command {
	var asJSON bool
	var server string
	command := &cobra.Command{
		Use:   "import PATH…",
		Short: "Store files and folders, and print a summary of each",
		Long:  "Formats are recognised by content, and the same content is stored once. It works beside a running server.",
		Example: `  servescope import artifacts/ rollout_7.pt
  servescope import --json --server https://ops.example.com/servescope dumps/`,
		Args: somePaths,
		RunE: func(command *cobra.Command, paths []string) error {
			out := printer{command.OutOrStdout(), asJSON}
			if server != "" {
				return uploadPaths(command, s, server, paths, out)
			}
			console := runningConsole(s.dataDir)
			return importPaths(command, s, paths, func(r fleet.ImportReceipt) error {
				return out.print(r.Summary, console+r.Page, r.Report(console+r.Page))
			})
		},
	}
	flags := command.Flags()
	flags.Var(program.Text(&s.dataDir), "data-dir", "`folder` to store them in")
	flags.BoolVar(&asJSON, "json", false, "print one line of JSON for each import")
	flags.StringVar(&s.thresholds, "thresholds", s.thresholds, "YAML `file` of the thresholds by which runs are judged")
	flags.Var(program.Text(&server), "server", "upload them to the console at this `URL` instead")
	flags.StringVar(&s.access.Token, "token", "", "the `secret` of that console")
	s.registerHTTPConfig(flags)
	return command
}

func newOpenCommand(s *settings) *cobra.Command {
	command := &cobra.Command{
		Use:   "open PATH…",
		Short: "Import files and folders, and serve their page",
		Long:  "If the data folder's server is already running, it only prints the page's URL there.",
		Args:  somePaths,
		RunE: func(command *cobra.Command, paths []string) error {
			if s.demo > 0 {
				return errors.New("--demo keeps nothing, so it cannot open a file")
			}
			if err := s.validate(); err != nil {
				return err
			}
			var pages []string
			err := importPaths(command, s, paths, func(r fleet.ImportReceipt) error {
				pages = append(pages, r.Page)
				_, err := fmt.Fprintln(command.OutOrStdout(), r.Summary)
				return err
			})
			if err != nil {
				return err
			}
			if s.firstPage = pages[0]; len(slices.Compact(pages)) > 1 {
				s.firstPage = path.Dir(s.firstPage)
			}
			if console := runningConsole(s.dataDir); console != "" {
				announce(command.OutOrStdout(), console+s.firstPage)
				return nil
			}
			return command.Root().RunE(command, nil)
		},
	}
	s.register(command.Flags())
	return command
}

func somePaths(command *cobra.Command, paths []string) error {
	if len(paths) == 0 {
		return fmt.Errorf("name a file or a folder: servescope %s", command.Use)
	}
	return nil
}

// importPaths goes on after a bad path, and returns all failures at the end.
func importPaths(command *cobra.Command, s *settings, paths []string, stored func(fleet.ImportReceipt) error) (failures error) {
	var cleanup closers
	defer func() { failures = errors.Join(failures, cleanup.close()) }()
	lib, err := openLibrary(command.Context(), s, &cleanup)
	if err != nil {
		return err
	}
	return eachPath(command, paths, func(sources []intake.Item, done func()) error {
		receipts, err := lib.Import(command.Context(), sources...)
		done()
		for _, receipt := range receipts {
			err = errors.Join(err, stored(receipt))
		}
		return err
	})
}

// eachPath hands over each folder alone, and the files of one folder together, since they may be
// parts of one run. So is AIPerf's folder "phases". Calling done wipes the line that shows progress.
func eachPath(command *cobra.Command, paths []string, take func(sources []intake.Item, done func()) error) (failures error) {
	progress, done := progressLine(command)
	var batches [][]intake.Item
	places, seen := map[string]int{}, map[string]bool{}
	for _, path := range paths {
		key := filepath.Clean(path)
		if info, err := os.Stat(path); err == nil && (!info.IsDir() || info.Name() == "phases") {
			key = filepath.Dir(key) + "/*"
		}
		if _, ok := places[key]; !ok {
			places[key], batches = len(batches), append(batches, nil)
		}
		if batch := &batches[places[key]]; !seen[path] {
			*batch, seen[path] = append(*batch, intake.Item{Path: path, Progress: progress}), true
		}
	}
	for _, batch := range batches {
		if failures = errors.Join(failures, take(batch, done)); command.Context().Err() != nil {
			break
		}
	}
	return failures
}

// progressLine shows progress if standard error is a terminal.
func progressLine(command *cobra.Command) (show func(path string, done float64), wipe func()) {
	const blank, cells = "\r\x1b[K", 20
	terminal := io.Discard
	if file, ok := command.ErrOrStderr().(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			terminal = file
		}
	}
	show = func(path string, done float64) {
		fmt.Fprintf(terminal, blank+"[%-*s] %3.0f%% %.40q", cells, strings.Repeat("=", int(done*cells)), done*100, filepath.Base(path))
	}
	return show, func() { fmt.Fprint(terminal, blank) }
}

// printer writes what was imported, for people or for scripts.
type printer struct {
	io.Writer
	asJSON bool
}

func (p printer) print(summary, url string, report any) error {
	if p.asJSON {
		return json.NewEncoder(p).Encode(report)
	}
	_, err := fmt.Fprintf(p, "%s\n  %s\n", summary, url)
	return err
}
