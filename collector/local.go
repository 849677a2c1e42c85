package collector

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/host"
)

// localMachine is the source that reads the machine on which servescope runs.
type localMachine struct {
	collector *host.Collector
	latest    atomic.Pointer[localSample]
}

type localSample struct {
	fleet.Machine
	at time.Time
}

func (l *localMachine) poll(ctx context.Context) {
	l.latest.Store(&localSample{l.collector.Sample(ctx), time.Now()})
}

// instance presents the machine as an Instance of its own.
func (s *localSample) instance() *fleet.Instance {
	return &fleet.Instance{
		Key:      fleet.Key{ID: cmp.Or(s.Hostname, "localhost")},
		Origin:   fleet.FromHost,
		State:    fleet.Alive,
		Machine:  s.Machine,
		Liveness: fleet.Liveness{ReadAt: s.at, LastSeenAt: s.at, AgeS: fleet.Known(0)},
		Report: fleet.Report{
			At: s.at, AgeS: fleet.Known(0), Stamp: s.at.UnixMilli(),
			DevicesStamp: s.at.UnixMilli(), DevicesReadAt: s.at,
			GPUPct: s.GPUUsagePct().Mean(), GPUMemory: s.GPUMemory(),
		},
	}
}

// complete adds what the stock agent does not send to an Instance that runs on this machine.
func (s *localSample) complete(in *fleet.Instance) {
	m := &in.Machine
	if s == nil || m.CPU.Model != "" && m.NICs.Known || !s.isReportedBy(*m) {
		return
	}
	in.Colocated = true
	completeHardware(m, s.Machine)
}

// completeHardware fills what m lacks from another report of the same host.
func completeHardware(m *fleet.Machine, from fleet.Machine) {
	m.Hostname, m.CPU.Model = cmp.Or(m.Hostname, from.Hostname), cmp.Or(m.CPU.Model, from.CPU.Model)
	m.CPU.Cores, m.CPU.Threads = m.CPU.Cores.Or(from.CPU.Cores), m.CPU.Threads.Or(from.CPU.Threads)
	if !m.NICs.Known && from.NICs.Known {
		m.NICs, m.RDMA = from.NICs, from.RDMA
	}
}

// isReportedBy reports whether a resource report evidently describes this machine. Its address is
// no evidence: loopback may be a tunnel.
func (s *localSample) isReportedBy(m fleet.Machine) bool {
	if m.Hostname != "" && m.Hostname != s.Hostname {
		return false
	}
	// GPUs decide where both sides know theirs, since a rack of equal hosts agrees on everything else.
	if len(m.GPUs.Devices) > 0 && s.GPUs.Known {
		return slices.ContainsFunc(m.GPUs.Devices, func(theirs fleet.GPU) bool {
			return slices.ContainsFunc(s.GPUs.Devices, func(ours fleet.GPU) bool { return ours.UUID != "" && ours.UUID == theirs.UUID })
		})
	}
	ours, known := s.Memory.TotalMiB.Get()
	theirs, _ := m.Memory.TotalMiB.Get()
	// The agent rounds to whole MiB.
	return known && math.Abs(ours-theirs) < 1 && len(m.Interfaces) > 0 && slices.Contains(s.Interfaces, m.Interfaces[0])
}
