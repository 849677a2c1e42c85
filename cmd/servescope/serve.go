package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"servescope/cmd/internal/program"
	"servescope/collector"
	"servescope/collector/demo"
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
	lib, err := openStores(ctx, s, &config, &cleanup, stderr)
	if err != nil {
		return err
	}

	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	fleet := collector.Start(ctx, config)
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
	if err := publishURL(config.Folder.Path, cmp.Or(access.PublicURL.String(), console), &cleanup); err != nil {
		config.Log.Warn("import and open will not find this server", "error", err)
	}

	announce(stdout, console+s.firstPage)
	return program.Serve(ctx, listener, handlers.New(handlers.Config{
		Snapshot: fleet.Snapshot, History: config.History, Archive: config.Archive, Retention: config.Retention,
		Tracing: tracing, Intake: lib.Intake, Runs: lib.runs, Thresholds: config.Thresholds,
		ProxyUI: handlers.ProxyUI{SchedulerListPath: s.schedulerListPath, Poll: s.poll},
		Access:  access, Storage: s.storageCaption(config.Folder.Path), Demo: s.demo > 0, Version: program.Version(), Log: config.Log,
	}))
}

func browsableURL(address *net.TCPAddr) string {
	if address.IP.IsUnspecified() {
		return fmt.Sprintf("http://localhost:%d", address.Port)
	}
	return fmt.Sprintf("http://%s", address)
}
