package intake

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"servescope/collector/finding"
	"servescope/collector/fleet"
	"servescope/collector/internal/format"
	"servescope/collector/run"
	"servescope/collector/run/library"
)

// Runs is the Kind of benchmark results. Several files may make one run, and one file several.
func Runs(store *library.Library, limits *finding.Thresholds) Kind {
	return withDeprecatedFields(Kind{
		Formats: format.RunNames(),
		takes:   func(file format.File) bool { return file.Run != nil },
		store: func(ctx context.Context, found []format.File, progress progressFunc) (receipts []fleet.ImportReceipt, err error) {
			results, err := store.Store(ctx, found, progress)
			for _, result := range results {
				receipts = append(receipts, runReceipt(result, limits))
			}
			return receipts, err
		},
	})
}

func runReceipt(result library.Result, limits *finding.Thresholds) fleet.ImportReceipt {
	verdict := finding.OfBenchmark(result.Summary.Client, result.Targets, limits)
	receipt := fleet.ImportReceipt{
		Page: "/runs/" + result.ID, Summary: describeRun(result, verdict),
		Report: func(url string) any { return runReport{result.Report(url), verdict} },
	}
	if result.Known {
		receipt.KnownAs = result.Name
	}
	return receipt
}

// runReport is the line that an import prints.
type runReport struct {
	run.Report
	Verdict fleet.Verdict `json:"verdict"`
}

func describeRun(result library.Result, verdict fleet.Verdict) string {
	report := result.Report("")
	parts := []string{report.Tool + " run"}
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
	if result.Summary.Client.AllFailed() {
		parts = append(parts, verdict.Summary)
	} else if verdict.Bottleneck != fleet.NoBottleneck {
		parts = append(parts, verdict.Bottleneck.Title())
	}
	if result.Known {
		parts = append(parts, "imported before")
	}
	return strings.Join(slices.Insert(slices.Clone(report.Warnings), 0, result.Name+": "+strings.Join(parts, ", ")), "\n  Warning: ")
}
