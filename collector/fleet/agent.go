package fleet

import (
	"math"
	"slices"
)

// Agent is a resource agent that servescope reads directly. While it is down it keeps its last data.
type Agent struct {
	Source
	HostPort string
	// InstanceID is the Instance that the agent says it reports for, or empty.
	InstanceID string
	Machine    Machine
	Report     Report
	// Serves are the Instances that it joined or became.
	Serves []Key
}

// Contradicts reports whether two reports cannot be of one host. GPUs decide where both know theirs,
// since containers on one host differ in name.
func (m Machine) Contradicts(other Machine) bool {
	if ours, theirs := m.GPUUUIDs(), other.GPUUUIDs(); len(ours) > 0 && len(theirs) > 0 {
		return !slices.ContainsFunc(ours, func(uuid string) bool { return slices.Contains(theirs, uuid) })
	}
	if m.Hostname != "" && other.Hostname != "" && m.Hostname != other.Hostname {
		return true
	}
	ours, known := m.Memory.TotalMiB.Get()
	theirs, alsoKnown := other.Memory.TotalMiB.Get()
	return known && alsoKnown && math.Abs(ours-theirs) > 1 // agents round to whole MiB
}

// GPUUUIDs returns the UUIDs that are known.
func (m Machine) GPUUUIDs() []string {
	var uuids []string
	for _, gpu := range m.GPUs.Devices {
		if gpu.UUID != "" {
			uuids = append(uuids, gpu.UUID)
		}
	}
	return uuids
}
