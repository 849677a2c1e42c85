package main

import (
	"cmp"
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
	"servescope/collector/demo"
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
	var simulated *demo.Fleet
	if s.demo > 0 {
		if simulated, err = demo.Start(demo.Config{Instances: s.demo, Tour: true}); err != nil {
			return fmt.Errorf("start the demo: %w", err)
		}
		cleanup.add(simulated.Close)
	}
	if config.Thresholds, err = s.readThresholds(); err != nil {
		return err
	}
	if err := connectSources(s, simulated, &config, &cleanup); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.listen)
	if err != nil {
		return fmt.Errorf("%w (choose another address with --listen)", err)
	}
	defer listener.Close()
	if err := s.findRemoteStore(listener.Addr().(*net.TCPAddr).Port); err != nil {
		return err
	}
	dir, storage, err := dataFolder(s, &cleanup)
	if err != nil {
		return err
	}
	lib, err := openStores(ctx, s, dir, &config, &cleanup, stderr)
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
	background.Go(func() { refreshRuns(ctx, lib, config.Log) })
	tracing, err := startTracing(ctx, s, lib.traces, &background, config.Log)
	if err != nil {
		return err
	}
	console := browsableURL(listener.Addr().(*net.TCPAddr))
	if simulated != nil {
		background.Go(func() { sendSimulatedTraces(ctx, simulated, console, access.Token, config.Log) })
	}
	if err := publishURL(dir, cmp.Or(access.PublicURL.String(), console), &cleanup); err != nil {
		return err
	}

	announce(stdout, console+s.firstPage)
	return program.Serve(ctx, listener, handlers.New(handlers.Config{
		Snapshot: fleet.Snapshot, History: config.History, Archive: config.Archive, Retention: config.Retention,
		Tracing: tracing, Intake: lib.Intake, Runs: lib.runs, Thresholds: config.Thresholds,
		ProxyUI: handlers.ProxyUI{SchedulerListPath: s.schedulerListPath, Poll: s.poll},
		Access:  access, Storage: storage, Demo: s.demo > 0, Version: program.Version(), Log: config.Log,
	}))
}

// dataFolder makes the data folder, and the sentence that tells viewers about it.
func dataFolder(s *settings, cleanup *closers) (dir, storage string, err error) {
	if dir, err = filepath.Abs(s.dataDir); err != nil {
		return "", "", err
	}
	storage = fmt.Sprintf("History is kept in %s for %s, up to %s.", dir, &s.retention, s.retentionSize.Base2Bytes)
	if s.demo > 0 {
		if dir, err = os.MkdirTemp("", "servescope-demo-"); err != nil {
			return "", "", err
		}
		cleanup.add(func() error { return os.RemoveAll(dir) })
		storage = "Simulated history is kept in a temporary folder until the demo stops."
	}
	if remote := s.remote.store; remote != nil {
		storage = fmt.Sprintf("History is kept in the remote store at %s, and shown for %s.", remote.Query, &s.retention)
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", "", fmt.Errorf("%w (choose another folder with --data-dir)", err)
	}
	return dir, storage, nil
}

func openStores(ctx context.Context, s *settings, dir string, config *collector.Config, cleanup *closers, stderr io.Writer) (lib library, err error) {
	// The archive goes first: if a newer version wrote this folder, nothing may touch it.
	if config.Archive, err = archive.Open(ctx, filepath.Join(dir, "archive.db")); err != nil {
		return lib, err
	}
	cleanup.add(config.Archive.Close)
	config.Replay = replay.NewRecorder(ctx, config.Archive, replay.Limits{Poll: s.poll, Retention: config.Retention, Bytes: s.frameBytes()})
	cleanup.add(config.Replay.Close)
	quiet := slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	limits := history.Limits{Retention: config.Retention, Bytes: int64(s.retentionSize.Base2Bytes) - s.liveBytes() - s.frameBytes()}
	if config.History, err = s.openHistory(filepath.Join(dir, "history"), limits, quiet); err != nil {
		return lib, err
	}
	cleanup.add(config.History.Close)
	if lib, err = openLibrary(ctx, dir, cleanup); err != nil {
		return lib, err
	}
	// The history admits one server, so any upload that lies here was left by one that was killed.
	return lib, os.RemoveAll(lib.Spool)
}

// frameBytes is the share of --retention-size that goes to showing pages at an earlier time.
func (s *settings) frameBytes() int64 { return int64(s.retentionSize.Base2Bytes) / 5 }

func browsableURL(address *net.TCPAddr) string {
	if address.IP.IsUnspecified() {
		return fmt.Sprintf("http://localhost:%d", address.Port)
	}
	return fmt.Sprintf("http://%s", address)
}
