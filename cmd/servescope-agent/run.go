package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"servescope/cmd/internal/program"
	"servescope/collector/agent"
	"servescope/collector/cacheroute"
	"servescope/collector/host"
	"servescope/collector/upstream"
	"servescope/handlers/agentapi"
)

// run builds and connects everything, prints the URL, and runs until ctx ends.
func run(ctx context.Context, s *settings, stdout, stderr io.Writer) error {
	log := slog.New(slog.NewTextHandler(stderr, nil))
	machine := host.New(host.Config{})
	defer func() {
		if err := machine.Close(); err != nil {
			log.Warn("the GPU driver was not released", "cause", err)
		}
	}()
	config := agent.Config{
		Read: machine.Sample, InstanceID: s.instanceID, Version: program.Version(), GPUSamples: s.gpuSamples,
		Interval: time.Duration(s.intervalMs) * time.Millisecond, GPUWindow: time.Duration(s.windowMs) * time.Millisecond,
		Log: log,
	}
	if s.once {
		return json.NewEncoder(stdout).Encode(agent.Start(ctx, config).Latest())
	}

	pusher, err := newPusher(s, log)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.listen)
	if err != nil {
		return fmt.Errorf("%w (choose another address with --listen)", err)
	}
	defer listener.Close()

	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sampler := agent.Start(ctx, config)
	background.Go(func() { sampler.Run(ctx) })
	if pusher != nil {
		background.Go(func() { pusher.Run(ctx, sampler) })
	}
	fmt.Fprintf(stdout, "servescope-agent is ready at http://%s%s\n", listener.Addr(), cacheroute.SnapshotRoute)
	return program.Serve(ctx, listener, agentapi.New(agentapi.Config{Latest: sampler.Latest, Pusher: pusher, Access: s.access}))
}

// newPusher returns nil if no Proxy was given.
func newPusher(s *settings, log *slog.Logger) (*agent.Pusher, error) {
	if s.proxy == "" {
		return nil, nil
	}
	proxy, err := upstream.ParseAddress(s.proxy)
	if err != nil {
		return nil, fmt.Errorf("--proxy-cp-url: %w", err)
	}
	instance, err := upstream.ParseAddress(s.instanceAddress)
	if err != nil {
		return nil, fmt.Errorf("--instance-addr: %w", err)
	}
	if _, port, _ := net.SplitHostPort(instance.HostPort()); port == "" {
		return nil, errors.New("--instance-addr needs a port, as in 127.0.0.1:9001")
	}
	return &agent.Pusher{Reporter: cacheroute.NewReporter(proxy, upstream.NewClient()), InstanceAddress: instance.HostPort(), Log: log}, nil
}
