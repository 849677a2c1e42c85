package cacheroute

import (
	"cmp"
	"fmt"

	"servescope/collector/fleet"
)

// agentSnapshot is resource_snapshot_v1, which the Proxy passes on unvalidated. The stock agent
// sends no hostname and no CPU or NIC model; the spellings here are those of richer agents.
type agentSnapshot struct {
	Hostname string `json:"hostname"`
	Devices  *struct {
		CPU struct {
			Model       string `json:"model"`
			ModelName   string `json:"model_name"`
			Name        string `json:"name"`
			LogicalCPUs number `json:"logical_cpus"`
			Cores       number `json:"cores"`
			Load1       number `json:"load1"`
		} `json:"cpu"`
		GPUs    []gpuRow     `json:"gpu"`
		Network []networkRow `json:"network"`
	} `json:"devices"`
}

type gpuRow struct {
	Index       number `json:"index"`
	UUID        string `json:"uuid"`
	Name        string `json:"name"`
	Usage       number `json:"utilization_pct"`
	UsageError  string `json:"utilization_error"`
	MemoryUsed  number `json:"memory_used_mb"`
	MemoryTotal number `json:"memory_total_mb"`
	Temperature number `json:"temperature_c"`
	Power       number `json:"power_w"`
	Health      string `json:"health"`
}

type networkRow struct {
	Interface string `json:"iface"`
	Model     string `json:"model"`
	Name      string `json:"name"`
	Driver    string `json:"driver"`
	Rx        number `json:"rx_mbps"`
	Tx        number `json:"tx_mbps"`
	Speed     number `json:"speed_mbps"`
}

func (s agentSnapshot) machine(bad *problems) fleet.Machine {
	m := fleet.Machine{Hostname: s.Hostname}
	if s.Devices == nil {
		m.GPUs.Why = "no resource report: start a resource agent for this Instance"
		m.NICs.Why = m.GPUs.Why
		return m
	}
	cpu := s.Devices.CPU
	m.CPU = fleet.CPU{
		Model:   cmp.Or(cpu.Model, cpu.ModelName, cpu.Name),
		Threads: cpu.LogicalCPUs.Or(cpu.Cores.Reading),
		Load1:   cpu.Load1.Reading,
	}
	m.GPUs = gpus(s.Devices.GPUs, bad)
	addNetwork(&m, s.Devices.Network)
	return m
}

func gpus(rows []gpuRow, bad *problems) fleet.Inventory[fleet.GPU] {
	// Older agents send an empty list when nvidia-smi is missing, so it does not prove "no GPU".
	inventory := fleet.Inventory[fleet.GPU]{Why: "the agent lists no GPU: there is none, or nvidia-smi is missing"}
	for i, row := range rows {
		if row.UUID == "unknown" {
			row.UUID = ""
		}
		if row.UUID == "" && (row.Name == "" || row.Name == "unknown GPU") {
			// The agent's placeholder for a failed nvidia-smi, which is not one GPU.
			inventory.Why = "nvidia-smi failed on the host: " + cmp.Or(row.UsageError, "no reason given")
			continue
		}
		field := func(name string) string { return fmt.Sprintf("devices.gpu[%d].%s", i, name) }
		gpu := fleet.GPU{
			Index:        i,
			UUID:         row.UUID,
			Model:        row.Name,
			UsagePct:     bad.percent(field("utilization_pct"), row.Usage),
			Memory:       memory(bad.amount(field("memory_used_mb"), row.MemoryUsed), bad.amount(field("memory_total_mb"), row.MemoryTotal)),
			TemperatureC: bad.amount(field("temperature_c"), row.Temperature),
			PowerW:       bad.amount(field("power_w"), row.Power),
			Note:         row.UsageError,
		}
		if row.Index.IsKnown() {
			gpu.Index = int(row.Index.whole())
		}
		if row.Health == "error" {
			gpu.Note = cmp.Or(gpu.Note, "the agent reports an error")
		}
		inventory.Devices = append(inventory.Devices, gpu)
	}
	if len(inventory.Devices) > 0 {
		inventory.Known, inventory.Why = true, ""
	}
	return inventory
}

func addNetwork(m *fleet.Machine, rows []networkRow) {
	m.NICs.Why = "the stock agent names one interface, which may be virtual, and no model"
	for _, row := range rows {
		port := fleet.Port{Interface: row.Interface, Network: fleet.Traffic{RxMbps: row.Rx.Reading, TxMbps: row.Tx.Reading}}
		// A speed of 0 means unknown.
		if row.Speed.AtLeast(1) {
			port.SpeedMbps = row.Speed.Reading
		}
		nic := fleet.NIC{Model: cmp.Or(row.Model, row.Name), Driver: row.Driver, Ports: []fleet.Port{port}}
		if nic.Model != "" || nic.Driver != "" {
			m.NICs.Known, m.NICs.Why = true, ""
		}
		m.NICs.Devices = append(m.NICs.Devices, nic)
		m.Interfaces = append(m.Interfaces, row.Interface)
		m.Network = m.Network.Plus(port.Network)
	}
}
