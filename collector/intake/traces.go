package intake

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"servescope/collector/archive"
	"servescope/collector/finding"
	"servescope/collector/fleet"
	"servescope/collector/importer"
	"servescope/collector/internal/format"
)

// Traces is the Kind of request traces, one per file.
func Traces(store *archive.Traces) Kind {
	return withDeprecatedFields(Kind{
		Formats: format.TraceNames(),
		takes:   func(file format.File) bool { return file.Trace != nil },
		scratch: store.Scratch,
		store: func(ctx context.Context, found []format.File, progress progressFunc) ([]fleet.ImportReceipt, error) {
			return storeTraces(ctx, importer.Importer{Traces: store}, found, progress)
		},
	})
}

// storeTraces records each file's folder, by which dumps form a training run. A browser does not tell the folder of
// single files. Several of them count as a folder of their own, or as that of one that was imported before.
func storeTraces(ctx context.Context, im importer.Importer, found []format.File, progress progressFunc) (receipts []fleet.ImportReceipt, _ error) {
	var unnamed string
	if len(found) > 1 {
		unnamed = "uploaded " + time.Now().Format("2006-01-02 15:04:05.000")
	}
	var failures []error
	for _, file := range found {
		if progress != nil {
			im.Progress = func(done float64) { progress(file.Path, done) }
		}
		folder := filepath.Dir(file.Path)
		isLoose := folder == "."
		if isLoose {
			folder = unnamed
		}
		result, err := im.Store(ctx, file, folder)
		if failures = append(failures, err); err == nil {
			receipts = append(receipts, traceReceipt(result))
		} else if ctx.Err() != nil {
			break
		}
		if isLoose && result.Known {
			unnamed = result.Folder
		}
	}
	return receipts, errors.Join(failures...)
}

func traceReceipt(result importer.Result) fleet.ImportReceipt {
	receipt := fleet.ImportReceipt{
		Page: "/traces/" + result.ID,
		Summary: fmt.Sprintf("%s: %s; rows: %d, spans: %d (%d open, %d failed), wall time: %.1f s; %s",
			result.File, result.Format, result.Rows, result.Spans, result.OpenSpans, result.ErrorSpans, result.Wall().Seconds(),
			finding.OfTrace(&result.Summary).Bottleneck.Title()),
		Report: func(url string) any { return finding.ReportTrace(&result.Summary, url) },
	}
	if result.Known {
		receipt.KnownAs = result.File
		receipt.Summary += "; imported before, as " + result.File
	}
	return receipt
}
