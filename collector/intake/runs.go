package intake

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"servescope/collector/finding"
	"servescope/collector/fleet"
	"servescope/collector/run"
	"servescope/collector/run/library"
)

// Runs is the Kind of AIPerf's results, of which several files make one run.
func Runs(store *library.Library, limits *finding.Thresholds) Kind {
	return Kind{
		Formats: "AIPerf's server metrics, request records and statistics",
		Gather: func(ctx context.Context, items []Item) (receipts []fleet.ImportReceipt, taken []string, failures error) {
			files, paths := filesOf(items)
			jobs, others := library.Plan(ctx, files)
			for _, other := range others {
				delete(paths, other.Path)
			}
			for _, path := range paths {
				taken = append(taken, path)
			}
			for _, job := range jobs {
				result, err := store.Import(ctx, job, func(done float64) {
					if report := items[0].Progress; report != nil {
						report(job.Name, done)
					}
				})
				if failures = errors.Join(failures, err); err == nil {
					verdict := finding.OfBenchmark(result.Summary.Client, result.Targets, limits)
					report := func(url string) any { return runReport{result.Report(url), verdict} }
					receipts = append(receipts, fleet.ImportReceipt{Page: "/runs/" + result.ID, Summary: describeRun(result, verdict), Report: report})
				} else if ctx.Err() != nil {
					break
				}
			}
			return receipts, taken, failures
		},
	}
}

// runReport is the line that an import prints.
type runReport struct {
	run.Report
	Verdict fleet.Verdict `json:"verdict"`
}

// filesOf lists the files in the Items, and maps each File's Path to its path on disk.
func filesOf(items []Item) (files []library.File, paths map[string]string) {
	paths = map[string]string{}
	for _, item := range items {
		found, _ := library.Find(item.Path) // Intake.search reports unreadable paths later
		for _, file := range found {
			path := file.Path
			if item.Uploaded {
				file.Path = strings.TrimPrefix(path, filepath.Dir(absolute(item.Path))+string(filepath.Separator))
			}
			if _, twice := paths[file.Path]; !twice {
				files, paths[file.Path] = append(files, file), path
			}
		}
	}
	return files, paths
}

func describeRun(result library.Result, verdict fleet.Verdict) string {
	report := result.Report("")
	parts := []string{"AIPerf run"}
	for _, figure := range []struct {
		format string
		value  fleet.Reading
	}{
		{"%.0f requests", report.Requests}, {"%.0f failed", report.Errors}, {"TTFT p90 %.0f ms", report.TTFT.P90},
		{"%.0f output tokens/s", result.Summary.OutputRate()}, {"KV usage %.0f %%", report.KVUsageMean.Times(100)},
	} {
		if v, ok := figure.value.Get(); ok {
			parts = append(parts, fmt.Sprintf(figure.format, v))
		}
	}
	if verdict.Bottleneck != fleet.NoBottleneck {
		parts = append(parts, verdict.Bottleneck.Title())
	}
	if result.Known {
		parts = append(parts, "imported before")
	}
	return strings.Join(slices.Insert(slices.Clone(result.Warnings), 0, result.Name+": "+strings.Join(parts, ", ")), "\n  Warning: ")
}
