package finding

import (
	"fmt"

	"servescope/collector/fleet"
)

func gpuHot(e evidence) fleet.Finding {
	var hottest fleet.GPU
	for _, gpu := range e.Machine.GPUs.Devices {
		if soFar, _ := hottest.TemperatureC.Get(); gpu.TemperatureC.AtLeast(soFar) {
			hottest = gpu
		}
	}
	severity := hottest.Heat()
	if !e.Reporting() || severity == fleet.Healthy {
		return fleet.Finding{}
	}
	degrees, _ := hottest.TemperatureC.Get()
	limit := fleet.GPUWarmC
	if severity == fleet.Critical {
		limit = fleet.GPUHotC
	}
	return fleet.Finding{
		Rule: "gpu_hot", Severity: severity, Label: "hot GPU",
		Summary: fmt.Sprintf("GPU %d is at %.0f °C (limit %d)", hottest.Index, degrees, limit),
	}
}

func gpuLost(e evidence) fleet.Finding {
	for _, gpu := range e.Machine.GPUs.Devices {
		if gpu.Lost && e.Reporting() {
			return fleet.Finding{
				Rule: "gpu_fault", Severity: fleet.Critical, Label: "GPU lost",
				Summary: fmt.Sprintf("GPU %d no longer answers", gpu.Index),
			}
		}
	}
	return fleet.Finding{}
}
