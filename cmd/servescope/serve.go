package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"servescope/cmd/internal/program"
	"servescope/collector"
	"servescope/collector/archive"
	"servescope/collector/history"
	"servescope/collector/replay"
	"servescope/handlers"
)

// closers undoes a start-up, in reverse.
type closers []func() error

func (c *closers) add(undo func() error) { *c = append(*c, undo) }

func (c *closers) close() (err error) {
	for _, undo := range slices.Backward(*c) {
		err = errors.Join(err, undo())
	}
	return err
}

// serve builds and connects everything, prints the URL, and runs until ctx ends.
func serve(ctx context.Context, s *settings, stdout, stderr io.Writer) (err error) {
	if err := s.validate(); err != nil {
		return err
	}
	access, err := s.accessRules()
	if err != nil {
		return err
	}
	var cleanup closers
	defer func() { err = errors.Join(err, cleanup.close()) }()

	config := collector.Config{
		Interval:  s.poll,
		Retention: time.Duration(s.retention.Duration),
		Log:       slog.New(slog.NewTextHandler(stderr, nil)),
	}
	if err := connectSources(s, &config, &cleanup); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.listen)
	if err != nil {
		return fmt.Errorf("%w (choose another address with --listen)", err)
	}
	defer listener.Close()
	storage, err := openStores(ctx, s, &config, &cleanup, stderr)
	if err != nil {
		return err
	}

	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	fleet, err := collector.Start(ctx, config)
	if err != nil {
		return err
	}
	background.Go(func() { fleet.Run(ctx) })

	fmt.Fprintf(stdout, "servescope is ready at %s\n", browsableURL(listener.Addr().(*net.TCPAddr)))
	return program.Serve(ctx, listener, handlers.New(handlers.Config{
		Snapshot: fleet.Snapshot, History: config.History, Archive: config.Archive, Retention: config.Retention,
		ProxyUI: handlers.ProxyUI{SchedulerListPath: s.schedulerListPath, Poll: s.poll},
		Access:  access, Storage: storage, Demo: s.demo > 0, Version: program.Version(), Log: config.Log,
	}))
}

// openStores opens the data folder, and returns the sentence that tells viewers about it.
func openStores(ctx context.Context, s *settings, config *collector.Config, cleanup *closers, stderr io.Writer) (string, error) {
	dir, err := filepath.Abs(s.dataDir)
	if err != nil {
		return "", err
	}
	storage := fmt.Sprintf("History is kept in %s for %s, up to %s.", dir, &s.retention, s.retentionSize.Base2Bytes)
	if s.demo > 0 {
		if dir, err = os.MkdirTemp("", "servescope-demo-"); err != nil {
			return "", err
		}
		cleanup.add(func() error { return os.RemoveAll(dir) })
		storage = "Simulated history is kept in a temporary folder until the demo stops."
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", fmt.Errorf("%w (choose another folder with --data-dir)", err)
	}

	// The archive goes first: if a newer version wrote this folder, nothing may touch it.
	if config.Archive, err = archive.Open(ctx, filepath.Join(dir, "archive.db")); err != nil {
		return "", err
	}
	cleanup.add(config.Archive.Close)
	// Frames get a quarter of the room, and time series the rest.
	frameBytes := int64(s.retentionSize.Base2Bytes) / 4
	config.Replay = replay.NewRecorder(ctx, config.Archive, replay.Limits{Poll: s.poll, Retention: config.Retention, Bytes: frameBytes})
	cleanup.add(config.Replay.Close)
	quiet := slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	limits := history.Limits{Retention: config.Retention, Bytes: int64(s.retentionSize.Base2Bytes) - frameBytes}
	if config.History, err = history.Open(filepath.Join(dir, "history"), limits, quiet); err != nil {
		return "", err
	}
	cleanup.add(config.History.Close)
	return storage, nil
}

func browsableURL(address *net.TCPAddr) string {
	if address.IP.IsUnspecified() {
		return fmt.Sprintf("http://localhost:%d/", address.Port)
	}
	return fmt.Sprintf("http://%s/", address)
}
