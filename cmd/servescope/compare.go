package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"servescope/cmd/internal/gate"
	"servescope/cmd/internal/program"
	"servescope/collector/archive"
	"servescope/collector/run"
	runlibrary "servescope/collector/run/library"
)

// conditionHolds is the exit status of a comparison that fails. One that could not tell has 1, like any error.
const conditionHolds = program.ExitStatus(2)

type compareFlags struct {
	failIf conditionTexts
	loads  []float64
	asJSON bool
}

// conditionTexts is a flag that repeats. It is no slice flag, whose variable would be split at spaces.
type conditionTexts []string

func (c *conditionTexts) String() string { return strings.Join(*c, ",") }
func (*conditionTexts) Type() string     { return "condition" }

func (c *conditionTexts) Set(text string) error {
	*c = append(*c, text)
	return nil
}

func newCompareCommand(s *settings) *cobra.Command {
	var given compareFlags
	command := &cobra.Command{
		Use:   "compare BASE NEW",
		Short: "Compare two benchmark runs or sweeps, and fail on a regression",
		Long: `BASE and NEW are files, folders or stored runs: an id, a name or a page's URL. Sweeps are
matched by load. It needs no server, and stores nothing.

It exits 2 if a condition holds, 1 if it could not tell, and 0 otherwise. A limit with a sign is
a change from BASE, and one without is a value of NEW.

` + gate.FigureList(),
		Example: `  servescope compare main.json branch.json
  servescope compare base/ new/ --fail-if 'ttft_p50>+10%' --fail-if 'output_tokens_per_s<-5%'
  servescope compare base/ new/ --fail-if 'e2e_p99 >= 2.5s' --fail-if 'error_rate>1%' --json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return fmt.Errorf("name two runs, BASE and NEW, and not %d. Put each condition in quotes, after its own --fail-if", len(args))
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			report, err := compare(command.Context(), s, given, args[0], args[1])
			if err != nil {
				report = gate.Report{Result: gate.Unknown, Doubts: []string{err.Error()}, Levels: []gate.Level{}}
			}
			switch err = errors.Join(err, printComparison(command.OutOrStdout(), report, given.asJSON)); {
			case err != nil:
				return err
			case report.Result == gate.Fail:
				return conditionHolds
			case report.Result == gate.Unknown:
				return errors.New("cannot tell: " + printable(strings.Join(report.Doubts, "; ")))
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.Var(&given.failIf, "fail-if", "exit 2 if this holds, such as 'ttft_p50>+10%' (repeats)")
	flags.Float64SliceVar(&given.loads, "load", nil, "compare only the runs with this concurrency or request `rate`, or inf for no limit (repeats)")
	flags.BoolVar(&given.asJSON, "json", false, "print JSON")
	flags.Var(program.Text(&s.dataDir), "data-dir", "`folder` that has the stored runs")
	flags.Lookup("load").DefValue = ""
	return command
}

func compare(ctx context.Context, s *settings, given compareFlags, base, next string) (gate.Report, error) {
	var conditions []gate.Condition
	for _, text := range given.failIf {
		parsed, err := gate.ParseConditions(text)
		if err != nil {
			return gate.Report{}, fmt.Errorf("--fail-if %q: %w", text, err)
		}
		conditions = append(conditions, parsed...)
	}
	var sides [2][]*run.Run
	for i, name := range []string{base, next} {
		runs, err := readRuns(ctx, s, name)
		if err == nil && len(given.loads) > 0 {
			if runs, err = gate.AtLoads(runs, given.loads); err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
		if err != nil {
			return gate.Report{}, err
		}
		sides[i] = runs
	}
	return gate.Decide(sides[0], sides[1], conditions), nil
}

// readRuns reads a path, or else the stored run of that name.
func readRuns(ctx context.Context, s *settings, name string) (runs []*run.Run, failures error) {
	if name == "" {
		return nil, errors.New("the name of a run is empty")
	}
	if _, err := os.Stat(name); !errors.Is(err, fs.ErrNotExist) {
		return readPath(ctx, name)
	}
	unknown := fmt.Errorf("%q is neither a path nor a run in %s", name, s.dataDir)
	// Opening the stores would create them.
	if _, err := os.Stat(filepath.Join(s.dataDir, archive.RunsFolder)); err != nil {
		return nil, unknown
	}
	var cleanup closers
	defer func() { failures = errors.Join(failures, cleanup.close()) }()
	lib, err := openLibrary(ctx, s, &cleanup)
	if err != nil {
		return nil, err
	}
	all, err := lib.runs.List(ctx)
	if err != nil {
		return nil, err
	}
	switch chosen, _ := chooseRuns(all, []string{name}, s.dataDir); len(chosen) {
	case 0:
		return nil, unknown
	case 1:
		stored, err := lib.runs.Load(ctx, chosen[0].ID)
		return []*run.Run{stored}, err
	default:
		return nil, fmt.Errorf("%d runs are called %q. Give the id of one, such as %s or %s", len(chosen), name, chosen[0].ID, chosen[1].ID)
	}
}

// readPath returns each run once, though "vllm bench sweep" repeats them in a summary. A single run is named
// by its path, since its folder may also hold the other side's.
func readPath(ctx context.Context, path string) ([]*run.Run, error) {
	runs, err := runlibrary.Read(ctx, path)
	seen := map[string]bool{}
	runs = slices.DeleteFunc(runs, func(r *run.Run) bool {
		repeated := seen[r.ID]
		seen[r.ID] = true
		return repeated
	})
	if len(runs) == 1 && !filepath.IsAbs(path) {
		runs[0].Name = filepath.Clean(path)
	}
	return runs, err
}

func printComparison(to io.Writer, report gate.Report, asJSON bool) error {
	if !asJSON {
		_, err := io.WriteString(to, report.Text())
		return err
	}
	encoder := json.NewEncoder(to)
	encoder.SetEscapeHTML(false) // conditions have > and <
	return encoder.Encode(report)
}
