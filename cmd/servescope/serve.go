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
	"servescope/collector/finding"
	"servescope/collector/promsource"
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
	access, badAccess := s.accessRules()
	alerts, badReceiver := s.alerts.receivers()
	if err := cmp.Or(badAccess, badReceiver); err != nil {
		return err
	}
	tuneGarbageCollector()
	var cleanup closers
	defer func() { err = errors.Join(err, cleanup.close()) }()

	log := slog.New(slog.NewTextHandler(stderr, nil))
	loop := collector.Options{Interval: s.poll, Retention: time.Duration(s.retention.Duration), Now: time.Now, Log: log}
	simulated := &simulation{}
	if s.demo > 0 {
		if simulated, err = startSimulation(s.demo); err != nil {
			return err
		}
		cleanup.add(simulated.Close)
	}
	thresholds, err := s.readThresholds()
	if err != nil {
		return err
	}
	client, err := s.newClient()
	if err != nil {
		return err
	}
	defer client.Close()
	store, err := s.openStore(client)
	if err := cmp.Or(err, connectSources(s, simulated.Fleet, client, &loop, &cleanup)); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.listen)
	if err != nil {
		return fmt.Errorf("%w (choose another address with --listen)", err)
	}
	defer listener.Close()
	if err := s.findRemoteStore(listener.Addr().(*net.TCPAddr).Port, client); err != nil {
		return err
	}
	stores, err := openStores(ctx, s, thresholds, log, &cleanup, stderr)
	if err != nil {
		return err
	}
	loop.Assessor = finding.NewAssessor(thresholds)
	stores.connect(ctx, s, &loop)
	if store != nil {
		followStore(ctx, store, stores, &loop)
	} else if s.demo > 0 {
		loop.Assessor.Adopt(simulated.learnPast(ctx, client, thresholds))
	}
	loop.Assessor.Resume(loop.Previous.Findings)
	alerts.Client, alerts.TimeToResume, alerts.Simulated = client, thresholds.TimeToResume(), s.demo > 0
	alerts.Link = handlers.AlertLinks(urlForOthers(access, listener.Addr().(*net.TCPAddr)))
	notifier, err := connectAlerts(ctx, alerts, stores.folder, &loop, &cleanup)
	if err != nil {
		return err
	}

	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	fleet := collector.New(loop)
	fleet.Start(ctx)
	var past *promsource.Past
	if store != nil {
		past = openPast(store, stores, thresholds, &loop, fleet.Snapshot())
		cleanup.add(past.Close)
	}
	background.Go(func() { fleet.Run(ctx) })
	if notifier != nil {
		background.Go(func() { notifier.Run(ctx) })
	}
	background.Go(func() { refreshRuns(ctx, stores.library, log) })
	tracing, err := startTracing(ctx, s, stores.traces, fleet.Snapshot, &background, log)
	if err != nil {
		return err
	}
	console := browsableURL(listener.Addr().(*net.TCPAddr))
	if s.demo > 0 {
		background.Go(func() { sendSimulatedTraces(ctx, simulated.Fleet, console, access.Token, log) })
	}
	if err := publishURL(stores.folder.Path, cmp.Or(access.PublicURL.String(), console), &cleanup); err != nil {
		log.Warn("import and open will not find this server", "error", err)
	}

	announce(stdout, console+s.firstPage)
	return program.Serve(ctx, listener, handlers.New(handlers.Config{
		Snapshot: fleet.Snapshot, History: stores.history, Archive: stores.archive, Retention: loop.Retention, Past: past,
		Tracing: tracing, Intake: stores.Intake, Runs: stores.runs, Thresholds: thresholds, Assessor: loop.Assessor, Notifier: notifier,
		ProxyUI: handlers.ProxyUI{SchedulerListPath: s.schedulerListPath, Poll: s.poll},
		Access:  access, Storage: s.storageCaption(stores.folder.Path), Demo: s.demo > 0, Version: program.Version(), Log: log,
	}))
}

func browsableURL(address *net.TCPAddr) string {
	if address.IP.IsUnspecified() {
		return fmt.Sprintf("http://localhost:%d", address.Port)
	}
	return fmt.Sprintf("http://%s", address)
}
