package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"servescope/cmd/internal/program"
	"servescope/collector/fleet"
	"servescope/collector/promsource"
	"servescope/handlers"
)

// checkReportPath refuses a path that cannot be a file, before the store is read.
func checkReportPath(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("--report: %s is a folder: name a file, such as report.html", path)
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("--report: %w", err)
	}
	return nil
}

// writeReport reads the charts of a Diagnosis into a temporary folder, and touches the file only once it has them all.
func writeReport(ctx context.Context, path string, store *promsource.Store, found *promsource.Diagnosis) (err error) {
	dir, err := os.MkdirTemp("", "servescope-report-")
	if err != nil {
		return err
	}
	now := time.Now()
	past := store.OpenCharts(promsource.PastConfig{Dir: dir, First: &fleet.Snapshot{At: now}, Log: slog.New(slog.DiscardHandler)})
	defer func() { err = errors.Join(err, past.Close()) }()

	var page bytes.Buffer
	report := handlers.DiagnosisReport{Diagnosis: found, Past: past, Store: store.String(), Version: program.Version(), Zone: time.Local, Now: now}
	if err := report.Write(ctx, &page); err != nil {
		return err
	}
	return os.WriteFile(path, page.Bytes(), 0o644)
}
