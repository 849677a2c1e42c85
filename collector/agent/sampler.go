// Package agent is the work of servescope-agent: it keeps sampling one host, and may push each
// sample to a CacheRoute Proxy.
package agent

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"servescope/collector/cacheroute"
	"servescope/collector/fleet"
)

// warmUp separates the two reads that the first Sample's rates need.
const warmUp = 200 * time.Millisecond

// Config says what a Sampler reads and how often.
type Config struct {
	// Read measures the host. It stops waiting for the GPU driver when its context ends.
	Read                func(context.Context) fleet.Machine
	InstanceID, Version string
	Interval            time.Duration
	// GPU utilisation is averaged over the last GPUWindow, but over no more than GPUSamples.
	GPUWindow  time.Duration
	GPUSamples int
	Log        *slog.Logger
}

// Sampler measures the host at every interval, however often it is asked.
type Sampler struct {
	config     Config
	usage      usageWindow
	ports      portRanking
	gpuTrouble string
	latest     atomic.Pointer[cacheroute.Sample]
	taken      chan struct{}
}

// Start takes the first Sample. Call Run for more.
func Start(ctx context.Context, config Config) *Sampler {
	s := &Sampler{config: config, usage: usageWindow{span: config.GPUWindow, limit: config.GPUSamples}, taken: make(chan struct{}, 1)}
	config.Read(ctx)
	time.Sleep(warmUp)
	s.sample(ctx, time.Now())
	return s
}

// Run samples until ctx ends.
func (s *Sampler) Run(ctx context.Context) {
	ticker := time.NewTicker(s.config.Interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			// A GPU driver that hangs must not cost the other readings their turn.
			patience, cancel := context.WithTimeout(ctx, s.config.Interval/2)
			s.sample(patience, time.Now())
			cancel()
		}
	}
}

// Latest returns the latest Sample. It never waits.
func (s *Sampler) Latest() *cacheroute.Sample { return s.latest.Load() }

func (s *Sampler) sample(ctx context.Context, now time.Time) {
	m := s.config.Read(ctx)
	s.logGPUs(m.GPUs)
	s.latest.Store(&cacheroute.Sample{
		InstanceID: s.config.InstanceID, AgentVersion: s.config.Version, At: now, Machine: m,
		GPUUsage: s.usage.add(now, m.GPUs.Devices), GPUWindow: s.config.GPUWindow,
		MainInterface: s.ports.add(now, m.NICs.Devices),
	})
	select {
	case s.taken <- struct{}{}:
	default:
	}
}

// logGPUs logs a trouble when it begins and when it ends, not at every sample.
func (s *Sampler) logGPUs(gpus fleet.Inventory[fleet.GPU]) {
	trouble := gpus.Why
	for _, gpu := range gpus.Devices {
		if gpu.Lost || !gpu.SilentSince.IsZero() {
			trouble = gpu.Note
		}
	}
	if trouble != s.gpuTrouble && trouble != "" {
		s.config.Log.Warn("GPUs cannot be read", "cause", trouble)
	} else if trouble != s.gpuTrouble {
		s.config.Log.Info("GPUs can be read again")
	}
	s.gpuTrouble = trouble
}
