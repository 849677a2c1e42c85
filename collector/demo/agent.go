package demo

import (
	"math"
	"strconv"
	"time"
)

const (
	gpuSource        = "nvidia-smi"
	gpuWindowMs      = 5000
	gpuWindowSamples = 5
	accepting        = "accepting"
)

// snapshot is what a resource agent reports. Only a richer agent sends the omitempty keys.
type snapshot struct {
	SchemaVersion string `json:"schema_version"`
	AgentVersion  string `json:"agent_version"`
	InstanceID    string `json:"instance_id"`
	Hostname      string `json:"hostname,omitempty"`
	TimestampMs   int64  `json:"timestamp_ms"`
	Devices       struct {
		GPUs    []gpuRow     `json:"gpu"`
		CPU     cpuRow       `json:"cpu"`
		Memory  memoryRow    `json:"memory"`
		Network []networkRow `json:"network"`
	} `json:"devices"`
	Runtime  struct{} `json:"runtime"`
	Capacity struct {
		MemoryFreeRatio float64 `json:"memory_free_ratio"`
		Admission       string  `json:"admission_state"`
	} `json:"capacity_hint"`
}

type gpuRow struct {
	Index        int     `json:"index"`
	UUID         string  `json:"uuid"`
	Name         string  `json:"name"`
	Pct          float64 `json:"utilization_pct"`
	CurrentPct   float64 `json:"utilization_pct_current"`
	AveragePct   float64 `json:"utilization_pct_avg"`
	MaximumPct   float64 `json:"utilization_pct_max"`
	Samples      int     `json:"utilization_sample_count"`
	WindowMs     int     `json:"utilization_window_ms"`
	SampleOK     bool    `json:"utilization_sample_ok"`
	Source       string  `json:"utilization_source"`
	SampledAtMs  int64   `json:"utilization_sample_timestamp_ms"`
	RawValue     string  `json:"utilization_raw_value"`
	Error        null    `json:"utilization_error"`
	Quality      string  `json:"utilization_sample_quality"`
	UsedMiB      int     `json:"memory_used_mb"`
	TotalMiB     int     `json:"memory_total_mb"`
	FreeMiB      int     `json:"memory_free_mb"`
	TemperatureC float64 `json:"temperature_c"`
	PowerW       float64 `json:"power_w"`
	Health       string  `json:"health"`
}

type cpuRow struct {
	Pct     float64 `json:"utilization_pct"`
	Load1   float64 `json:"load1"`
	Load5   float64 `json:"load5"`
	Load15  float64 `json:"load15"`
	Model   string  `json:"model,omitempty"`
	Threads int     `json:"logical_cpus,omitempty"`
}

type memoryRow struct {
	UsedMiB  int `json:"used_mb"`
	TotalMiB int `json:"total_mb"`
	FreeMiB  int `json:"free_mb"`
}

type networkRow struct {
	Interface string  `json:"iface"`
	RxMbps    float64 `json:"rx_mbps"`
	TxMbps    float64 `json:"tx_mbps"`
	SpeedMbps int     `json:"speed_mbps"`
	Model     string  `json:"model,omitempty"`
}

func newSnapshot(in *instance, t time.Time) snapshot {
	m, a := in.machine, in.work.at(t)
	usage := m.usage(a, t)
	// A load average trails the CPU by about half its window.
	load := func(window time.Duration) float64 {
		then := t.Add(-window / 2)
		return round(m.usage(in.work.at(then), then).cpuPct/100*float64(m.threads), 2)
	}
	s := snapshot{SchemaVersion: "resource_snapshot_v1", AgentVersion: "0.1.0", InstanceID: in.id, TimestampMs: t.UnixMilli()}
	s.Devices.GPUs = newGPURows(in, t)
	s.Devices.CPU = cpuRow{Pct: round(usage.cpuPct, 3), Load1: load(time.Minute), Load5: load(5 * time.Minute), Load15: load(15 * time.Minute)}
	s.Devices.Memory = memoryRow{usage.memoryMiB, m.memoryMiB, m.memoryMiB - usage.memoryMiB}
	s.Capacity.MemoryFreeRatio = round(float64(s.Devices.Memory.FreeMiB)/float64(m.memoryMiB), 4)
	s.Capacity.Admission = accepting // admission ignores GPUs and queues, where this fleet's trouble is
	network := networkRow{Interface: m.interfaces[0], RxMbps: round(usage.rxMbps, 3), TxMbps: round(usage.txMbps, 3), SpeedMbps: m.linkMbps}
	if in.stockAgent {
		s.Devices.Network = []networkRow{network}
		return s
	}
	s.Hostname, s.Devices.CPU.Model, s.Devices.CPU.Threads = m.hostname, m.cpu, m.threads
	for _, name := range m.interfaces {
		network.Interface, network.Model = name, m.nic
		s.Devices.Network = append(s.Devices.Network, network)
	}
	return s
}

func newGPURows(in *instance, t time.Time) []gpuRow {
	// The signal is smooth, so the middle of the window stands for its average.
	middle := t.Add(-gpuWindowMs / 2 * time.Millisecond)
	latest, earlier := in.work.at(t), in.work.at(middle)
	gpus := make([]gpuRow, len(in.machine.cards))
	for i, c := range in.machine.cards {
		u := c.usage(latest, t)
		current, average := math.Round(u.busyPct), round(c.usage(earlier, middle).busyPct, 1)
		gpus[i] = gpuRow{
			Index: i, UUID: c.uuid, Name: c.name, Health: "ok",
			Pct: average, CurrentPct: current, AveragePct: average, MaximumPct: max(current, math.Ceil(average)),
			Samples: gpuWindowSamples, WindowMs: gpuWindowMs, SampleOK: true, Source: gpuSource,
			SampledAtMs: t.UnixMilli(), RawValue: strconv.Itoa(int(current)), Quality: "ok",
			UsedMiB: u.memoryMiB, TotalMiB: c.memoryMiB, FreeMiB: c.memoryMiB - u.memoryMiB,
			TemperatureC: math.Round(u.temperatureC), PowerW: round(u.powerW, 2),
		}
	}
	return gpus
}
